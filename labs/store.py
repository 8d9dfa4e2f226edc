"""Make a task from a recipe, or from what a run has stored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from labs.recipe import Recipe
from labs.records import CHECKPOINT, UNSAID, WEIGHTS, read_record
from labs.semantic import SemanticTask
from labs.task import Task
from upconv.data.images import Colour
from upconv.errors import UserError
from upconv.training.weights import load_weights, read_weights


def make_task(
    recipe: Recipe, classes: Sequence[str], colours: Sequence[Colour], download: bool
) -> Task:
    if recipe.network == "mask-rcnn":
        from labs.instances import InstanceTask  # torchvision's detection models are slow to import

        return InstanceTask(recipe, classes, download)
    return SemanticTask(recipe, classes, colours, download)


def load_task(folder: Path) -> Task:
    """The trained model, from its folder alone: no data set and no download."""
    record = read_record(folder)
    task = make_task(record["recipe"], record["classes"], record["colours"], download=False)
    load_weights(task.model, read_weights(folder / WEIGHTS))
    task.model.eval()
    return task


def interrupted_settings(folder: Path) -> dict[str, Any]:
    """What the interrupted run in `folder` was started with."""
    try:
        state = torch.load(folder / CHECKPOINT, "cpu", weights_only=True, mmap=True)
        settings: dict[str, Any] = UNSAID | state["settings"]
    except Exception as error:  # a damaged file can fail in almost any way
        raise UserError(f"{folder / CHECKPOINT} is damaged. Delete it to start again.") from error
    return settings
