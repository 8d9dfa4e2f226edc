"""The one training loop of the labs."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from labs.datasets import Dataset, Pair, spread
from labs.recipe import Recipe
from labs.sampling import resize
from labs.store import CHECKPOINT, RECORD, RUN_FORMAT, WEIGHTS, read_record
from labs.task import Task, frozen_parts, make_task
from upconv.board import Board
from upconv.cli import UserError
from upconv.files import atomic_file, write_text
from upconv.images import Pixels, read_rgb
from upconv.optim import scale_learning_rates, warm_up_then_decay
from upconv.runs import Budget, Run
from upconv.weights import read_weights

SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": warm_up_then_decay,
}
OPTIMISERS: dict[str, Any] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "rmsprop": torch.optim.RMSprop,
}
CURVE_POINTS = 50
CHECK_IMAGES = 250  # enough to pick the best weights, which are then scored on all
SHOWN, THUMBNAIL = 3, (192, 256)


@dataclass(frozen=True)
class Plan:
    """How long to train: the first of steps, epochs and seconds that is given."""

    steps: int | None = None
    epochs: int | None = None
    seconds: float | None = None
    seed: int = 0


def _take_weights(model: nn.Module, source: Path, recipe: Recipe, dataset: Dataset) -> None:
    """Everything but the classifier, which is new unless the classes are the same."""
    record = read_record(source)
    if record["recipe"]["network"] != recipe.network:
        raise UserError(f"{source} is a {record['recipe']['network']}. Give that as --network.")
    state = read_weights(source / WEIGHTS)
    if record["classes"] != list(dataset.classes):
        last = ("classifier.", "roi_heads.box_predictor.", "roi_heads.mask_predictor.")
        state |= {
            name: value for name, value in model.state_dict().items() if name.startswith(last)
        }
    model.load_state_dict(state)


def _save_column(pictures: list[Pixels], path: Path) -> Pixels:
    column = np.vstack([resize(picture, THUMBNAIL, smooth=False) for picture in pictures])
    with atomic_file(path) as draft:
        Image.fromarray(column).save(draft)
    return column


def _check(
    task: Task, run: Run, dataset: Dataset, pairs: list[Pair], folder: Path, board: Board
) -> int:
    """Validate, and keep the weights if they are the best so far. Returns checks since those."""
    task.model.eval()
    scores = task.validate(dataset, pairs)
    history = run.notes.setdefault("history", [])
    if not all(math.isfinite(value) for value in scores.values() if isinstance(value, float)):
        raise UserError(f"Training diverged at step {run.step}. Lower --lr.")
    history.append({"step": run.step, "seconds": run.seconds, "train loss": run.loss, **scores})
    best = max(range(len(history)), key=lambda i: history[i]["score"])
    if best == len(history) - 1:
        run.notes["best"] = best, {k: v.cpu().clone() for k, v in task.model.state_dict().items()}

    images = [read_rgb(image) for image, _ in spread(dataset.valid, SHOWN)]
    path = folder / "samples" / f"check-{len(history)}.png"
    board.picture("masks", _save_column([task.predict(i)[1] for i in images], path), run.step)
    for name, value in scores.items():
        if isinstance(value, float):
            board.number(f"valid/{name}", value, run.step)
    return len(history) - 1 - best


def train(
    recipe: Recipe, dataset: Dataset, plan: Plan, folder: Path, device: torch.device, board: Board
) -> dict[str, Any]:
    """Train into `folder`, going on from a checkpoint if it has one. Returns the run's record."""
    if not dataset.valid:
        raise UserError(f"{dataset.folder} has no image to validate on. It needs two or more.")
    resuming = (folder / CHECKPOINT).exists()
    torch.manual_seed(plan.seed)
    download = recipe.pretrained and not recipe.start and not resuming
    task = make_task(recipe, dataset.classes, dataset.colours, download)
    model = task.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if recipe.start:
        _take_weights(model, Path(recipe.start), recipe, dataset)
    frozen = nn.ModuleList(frozen_parts(task, recipe)).requires_grad_(False)
    sampler = task.prepare(dataset)

    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    kernels = [parameter for parameter in learning if parameter.ndim > 1]
    groups = [
        {"params": kernels, "weight_decay": recipe.l2},
        {"params": [parameter for parameter in learning if parameter.ndim == 1], "weight_decay": 0},
    ]
    optimiser = OPTIMISERS[recipe.optimiser](groups, lr=recipe.lr)
    mixed = recipe.precision == "mixed" or (recipe.precision == "auto" and device.type == "cuda")
    scaler = torch.amp.GradScaler(device.type, enabled=mixed and device.type == "cuda")

    epoch = math.ceil(len(sampler.pairs) / recipe.batch)
    budget = Budget(plan.steps or (plan.epochs and plan.epochs * epoch), plan.seconds)
    checks = plan.epochs or recipe.checks
    scored = spread(dataset.valid, recipe.valid_images or len(dataset.valid))
    sampling_pays = checks * CHECK_IMAGES + len(scored) < checks * len(scored)
    checked = spread(scored, CHECK_IMAGES) if sampling_pays else scored
    data = f"{dataset.folder.resolve()} (with the fingerprint {dataset.fingerprint()})"
    settings = {**asdict(recipe), **asdict(plan), "data": data}
    run = Run(model, [optimiser], budget, plan.seed, folder / CHECKPOINT, settings)
    if resuming:
        run.resume()

    for progress in run:
        if progress * checks >= len(run.notes.get("history", [])) + 1 - 1e-9:
            with run.paused():
                if _check(task, run, dataset, checked, folder, board) >= recipe.patience:
                    break
        model.train()
        frozen.eval()  # or their BatchNorm statistics would drift
        scale_learning_rates([optimiser], SCHEDULES[recipe.schedule](progress))
        with torch.autocast(device.type, enabled=mixed):
            loss = task.loss(*sampler.batch(run.rng))
        run.report(loss)
        if recipe.l1:
            loss = loss + recipe.l1 * sum(kernel.abs().sum() for kernel in kernels)
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        board.number("train/loss", run.loss, run.step)
        if progress * CURVE_POINTS >= len(curve := run.notes.setdefault("curve", [])):
            curve.append({"step": run.step, "seconds": run.seconds, "train loss": run.loss})
    else:
        _check(task, run, dataset, checked, folder, board)

    shown = spread(dataset.valid, SHOWN)
    _save_column([read_rgb(image) for image, _ in shown], folder / "samples" / "image.png")
    _save_column([task.truth(dataset, pair) for pair in shown], folder / "samples" / "truth.png")
    best, state = run.notes["best"]
    model.load_state_dict(state)
    if sampling_pays:
        run.notes["history"][best] |= task.validate(dataset, scored)
    record = {
        "format": RUN_FORMAT,
        "recipe": asdict(recipe),
        "plan": asdict(plan),
        "data": str(dataset.folder),
        "classes": list(dataset.classes),
        "colours": list(dataset.colours),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "history": run.notes["history"],
        "curve": run.notes["curve"],
        "best": best,
    }
    run.finish(folder / WEIGHTS)
    write_text(folder / RECORD, json.dumps(record, indent=1))
    return record
