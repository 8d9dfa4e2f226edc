"""What the training loop needs from a kind of problem."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from labs.recipe import Recipe
from labs.sampling import Batch, PixelPicker
from upconv.data.dataset import Sample, Split
from upconv.data.images import Colour, Pixels
from upconv.training.run import Run

Scores = dict[str, Any]  # "score" picks the best weights; "classes" has one value for each class
# How the names of the last layers begin. Their shape depends on the classes.
CLASSIFIERS = (
    "classifier.",
    "head.classifier.",
    "roi_heads.box_predictor.",
    "roi_heads.mask_predictor.",
)


class Batches(Protocol):
    image_count: int
    picker: PixelPicker

    def batch(self, rng: np.random.Generator, count: int, size: int) -> Batch: ...


class Task(Protocol):
    model: nn.Module
    learner: nn.Module  # the part of it that training runs and checkpoints hold
    colours: Sequence[Colour]  # of the ids that it predicts
    encoder: list[nn.Module]  # the model's parts from input to output, for freezing
    decoder: list[nn.Module]
    mixed: bool  # does it predict in mixed precision?

    def prepare(self, train: Split, run: Run) -> Batches:
        """Get ready to train on these images."""

    def loss(self, learner: nn.Module, batch: Batch) -> Tensor: ...

    def validate(self, split: Split) -> Scores:
        """The ranks share the work, and each gets the whole result."""

    def predict(self, image: Pixels) -> Pixels:
        """The ids [H, W]."""

    def truth(self, split: Split, sample: Sample) -> Pixels:
        """The ids that it should predict."""


def frozen_parts(task: Task, recipe: Recipe) -> list[nn.Module]:
    """`most` keeps the first two stages as they are, provided that they have been trained."""
    has_weights = recipe.encoder or recipe.network not in ("fcn", "deep-fcn", "unet")
    trained = recipe.start or (has_weights and recipe.pretrained)
    return {
        "all": [],
        "most": task.encoder[:2] if trained else [],
        "decoder": task.encoder,
        "top": task.encoder + task.decoder[:-2],
        "last": task.encoder + task.decoder,
    }[recipe.tune]
