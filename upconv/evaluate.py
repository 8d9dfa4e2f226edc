"""Run a network over whole frames."""

import torch
from torch import nn

from upconv.cli import UserError
from upconv.contract import CLASSES
from upconv.frames import Frames
from upconv.images import Pixels
from upconv.metrics import Confusion
from upconv.tensors import device_of, shape_problem, to_classes, to_input

BATCH = 4  # small batches stay in the CPU's cache


@torch.no_grad()
def predict(model: nn.Module, images: Pixels) -> Pixels:
    """Class ids [B, H, W] for uint8 images [B, H, W, 3], in eval mode."""
    was_training = model.training
    logits = model.eval()(to_input(images, device_of(model)))
    model.train(was_training)
    if problem := shape_problem(logits, (len(images), len(CLASSES), *images.shape[1:3])):
        raise UserError(problem)
    return to_classes(logits)


def evaluate(model: nn.Module, frames: Frames) -> Confusion:
    confusion = Confusion()
    for start in range(0, len(frames), BATCH):
        batch = frames[start : start + BATCH]
        confusion.add(batch.labels, predict(model, batch.images))
    return confusion
