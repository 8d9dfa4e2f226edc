"""A finished run: run.json says what it was and how it did, and weights.th is its best state."""

import json
from pathlib import Path
from typing import Any

from labs.recipe import make_recipe
from labs.task import Task, make_task
from upconv.cli import UserError
from upconv.weights import fit_weights, read_weights

RUN_FORMAT = 1
RECORD, WEIGHTS, CHECKPOINT = "run.json", "weights.th", "interrupted.ckpt"


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.exists():
        raise UserError(f"{folder} is not a finished run: it has no {RECORD}. Train it first.")
    try:
        record: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        if record["format"] > RUN_FORMAT:
            raise UserError(f"{path} comes from a newer Upconv. Upgrade to open it.")
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}. Copy it again.") from error
    return record


def load_task(folder: Path) -> Task:
    """The trained model, from its folder alone: no data set and no download."""
    record = read_record(folder)
    recipe = make_recipe(record["recipe"], str(folder / RECORD))
    task = make_task(recipe, record["classes"], record["colours"], download=False)
    fit_weights(task.model, read_weights(folder / WEIGHTS))
    task.model.eval()
    return task
