"""Move between uint8 frames and what a network takes and gives."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from upconv.cli import UserError
from upconv.contract import MEAN, STD
from upconv.images import Pixels
from upconv.machine import keep_freed_memory


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, whichever is there first."""
    keep_freed_memory()
    if name is None:
        has_mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0][:100]
        raise UserError(f"Cannot use --device {name}: {reason}. Try --device cpu.") from error
    return torch.device(name)


def to_input(
    images: Pixels,
    device: torch.device | str = "cpu",
    mean: Sequence[float] = MEAN,
    std: Sequence[float] = STD,
) -> Tensor:
    """uint8 [B, H, W, 3] to normalised float32 [B, 3, H, W], laid out as the grader lays it out."""
    x = torch.from_numpy(images.transpose(0, 3, 1, 2).copy()).to(device).float()
    centre, spread = torch.tensor((mean, std), device=device).view(2, 3, 1, 1)
    return x.div_(255).sub_(centre).div_(spread)


def to_target(labels: Pixels, device: torch.device | str = "cpu") -> Tensor:
    """uint8 [B, H, W] to the int64 class ids that losses take."""
    return torch.from_numpy(labels.astype(np.int64)).to(device)


def to_classes(logits: Tensor) -> Pixels:
    """The arg-max of logits [B, C, H, W] as uint8 [B, H, W]. The first of equal classes wins."""
    # One pass for each class is several times faster than argmax(1) on a CPU.
    scores = logits.detach().float().cpu().contiguous().numpy()
    best = scores[:, 0].copy()
    ids = np.zeros(best.shape, np.uint8)
    for class_id in range(1, scores.shape[1]):
        wins = scores[:, class_id] > best
        np.maximum(ids, wins.view(np.uint8) * np.uint8(class_id), out=ids)
        np.maximum(best, scores[:, class_id], out=best)
    return ids


def trim(x: Tensor, height: int, width: int) -> Tensor:
    """The top left of a map. Even a slice that keeps everything costs a copy on the way back."""
    return x if x.shape[2:] == (height, width) else x[..., :height, :width]


def shape_problem(output: object, wanted: tuple[int, ...]) -> str | None:
    """What is wrong with a network's output and how to mend it, or None if nothing is."""
    if not isinstance(output, Tensor):
        return f"forward() returned a {type(output).__name__}. Return one tensor of logits."
    if output.shape == wanted:
        return None
    problem = f"forward() returned shape {list(output.shape)}, but it must be {list(wanted)}."
    if output.ndim != 4 or output.shape[0] != wanted[0]:
        return f"{problem} Return logits for the whole batch, without argmax() or squeeze()."
    if output.shape[1] != wanted[1]:
        return f"{problem} Dimension 1 holds the classes: end with {wanted[1]} output channels."
    return f"{problem} Undo each stride with an up-convolution, and check the padding."


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters(), torch.zeros(0)).device
