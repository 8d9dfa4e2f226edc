"""What the training loop needs from a kind of problem, and what both kinds share."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from labs.datasets import Dataset, Pair
from labs.recipe import Recipe
from labs.sampling import Sampler
from upconv.images import Colour, Pixels

Scores = dict[str, Any]  # "score" picks the best weights; "classes" has one value for each class


class Task(Protocol):
    model: nn.Module
    colours: Sequence[Colour]  # of the ids that it predicts
    encoder: list[nn.Module]  # the model's parts from input to output, for freezing
    decoder: list[nn.Module]

    def prepare(self, dataset: Dataset) -> Sampler:
        """Get ready to train on this data set."""

    def loss(self, images: Pixels, masks: Pixels) -> Tensor: ...

    def validate(self, dataset: Dataset, pairs: Sequence[Pair]) -> Scores: ...

    def predict(self, image: Pixels) -> tuple[Pixels, Pixels]:
        """The ids [H, W], and the same as a picture [H, W, 3]."""

    def truth(self, dataset: Dataset, pair: Pair) -> Pixels:
        """The labels as a picture."""


def make_task(
    recipe: Recipe, classes: Sequence[str], colours: Sequence[Colour], download: bool
) -> Task:
    if recipe.network == "mask-rcnn":
        from labs.instances import InstanceTask

        return InstanceTask(recipe, classes, download)
    from labs.semantic import SemanticTask

    return SemanticTask(recipe, classes, colours, download)


def frozen_parts(task: Task, recipe: Recipe) -> list[nn.Module]:
    """`most` keeps the first two stages as they are, provided that they have been trained."""
    has_resnet = recipe.network not in ("fcn", "deep-fcn", "unet")
    trained = bool(recipe.start) or (has_resnet and recipe.pretrained)
    return {
        "all": [],
        "most": task.encoder[:2] if trained else [],
        "decoder": task.encoder,
        "top": task.encoder + task.decoder[:-2],
        "last": task.encoder + task.decoder,
    }[recipe.tune]


def overlay(image: Pixels, picture: Pixels) -> Pixels:
    return np.asarray(image // 2 + picture // 2)
