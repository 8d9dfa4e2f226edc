"""Move between uint8 frames and what a network takes and gives."""

from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from upconv.data.images import Pixels
from upconv.errors import UserError

Model = TypeVar("Model", bound=nn.Module)


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA if there is one, or else the CPU.

    A Mac's MPS is used only on request: many versions of PyTorch compute wrong BatchNorm
    gradients there when the input is channels_last.
    """
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0][:100]
        raise UserError(f"Cannot use --device {name}: {reason}. Try --device cpu.") from error
    return torch.device(name)


def to_device(model: Model, device: torch.device) -> Model:
    """Move a model, with its kernels in channels_last order where that is faster and safe."""
    for parameter in model.to(device).parameters():
        if device.type != "mps" and not nn.parameter.is_lazy(parameter) and parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return model


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Without hardware for it, bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def to_input(
    images: Pixels, mean: Sequence[float], std: Sequence[float], device: torch.device | str = "cpu"
) -> Tensor:
    """uint8 [B, H, W, 3] to float32 [B, 3, H, W]: (RGB / 255 - mean) / std."""
    x = torch.from_numpy(images.transpose(0, 3, 1, 2).copy()).to(device).float()
    means, stds = torch.tensor((mean, std), device=device).view(2, 3, 1, 1)
    return x.div_(255).sub_(means).div_(stds)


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
    """What is wrong with a network's output and how to fix it, or None if nothing is."""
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
