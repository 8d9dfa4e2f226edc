"""Run a network over whole frames."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from upconv.data.cache import Frames
from upconv.data.images import Pixels
from upconv.data.info import DatasetInfo
from upconv.errors import UserError
from upconv.metrics import Confusion
from upconv.training.tensors import device_of, shape_problem, to_classes, to_input
from upconv.viz.masks import panels
from upconv.viz.worst import WorstFrames

BATCH = 4  # small batches stay in the CPU's cache


@torch.no_grad()
def predict(model: nn.Module, images: Pixels, info: DatasetInfo) -> Pixels:
    """Class ids [B, H, W] for uint8 images [B, H, W, 3], in eval mode."""
    was_training = model.training
    logits = model.eval()(to_input(images, info.mean, info.std, device_of(model)))
    model.train(was_training)
    if problem := shape_problem(logits, (len(images), len(info.classes), *images.shape[1:3])):
        raise UserError(problem)
    return to_classes(logits)


def _labels_and_masks(model: nn.Module, frames: Frames) -> Iterator[tuple[Pixels, Pixels]]:
    for start in range(0, len(frames), BATCH):
        batch = frames[start : start + BATCH]
        yield from zip(batch.labels, predict(model, batch.images, frames.info), strict=True)


def evaluate(model: nn.Module, frames: Frames) -> Confusion:
    confusion = Confusion(frames.info.classes)
    for label, mask in _labels_and_masks(model, frames):
        confusion.add(label, mask)
    return confusion


def show_mistakes(model: nn.Module, frames: Frames, count: int, title: str, path: Path) -> None:
    """Print the scores, and draw `count` frames in which the weakest classes fail."""
    from upconv.viz import figures  # matplotlib is slow to import

    info, scores = frames.info, WorstFrames(frames.info.classes, len(frames), count)
    for label, mask in _labels_and_masks(model, frames):
        scores.add(label, mask)
    print(f"IoU on {title}\n{scores.confusion.table()}\nThe picture goes to {path}.")
    rows = {
        f"frame {frame}: {info.classes[class_id]}": panels(
            frames.images[frame], frames.labels[frame], mask, info.colours
        )
        for _, class_id, frame, mask in scores.choose()
    }
    figures.show_predictions(
        rows, scores.confusion, info.colours, title, path, figures.has_screen()
    )
