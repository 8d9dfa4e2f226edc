"""A run's folder: run.json says what it was and how it did, and weights.th is its best state."""

import json
from pathlib import Path
from typing import Any

from labs.recipe import Recipe
from upconv.errors import UserError
from upconv.settings import convert

RUN_FORMAT = 3
RECORD, WEIGHTS, CHECKPOINT = "run.json", "weights.th", "interrupted.ckpt"
UNSAID = {"tile": 640, "layers": "12"}  # what recipes of earlier formats had, and did not say
Record = dict[str, Any]


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    if not path.exists():
        raise UserError(f"{folder} is not a finished run: it has no {RECORD}. Train it first.")
    try:
        record: Record = json.loads(path.read_text(encoding="utf-8-sig"))
        if record["format"] > RUN_FORMAT:
            raise UserError(f"{path} comes from a newer Upconv. Upgrade to open it.")
        record["recipe"] = convert(UNSAID | record["recipe"], Recipe, path)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}. Copy it again.") from error
    return record


def best_check(record: Record) -> Record:
    best: Record = record["history"][record["best"]]
    return best
