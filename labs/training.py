"""The one training loop of the labs."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from PIL import Image
from torch import nn

from labs import ranks
from labs.buckets import fetch
from labs.optimisers import SCHEDULES, make_optimisers
from labs.recipe import Recipe
from labs.records import CHECKPOINT, RECORD, RUN_FORMAT, WEIGHTS, Record, read_record
from labs.report import SHOWN, THUMBNAIL, plot_curves
from labs.sampling import training_samples
from labs.store import interrupted_settings, make_task
from labs.task import CLASSIFIERS, Task, frozen_parts
from labs.tracking import Tracker
from upconv.data.dataset import Dataset, Split, absent_classes
from upconv.data.images import Pixels, read_rgb, resize
from upconv.data.layouts import DataOptions
from upconv.errors import UserError
from upconv.files import atomic_file, short_hash, write_text
from upconv.training.optim import scale_learning_rates
from upconv.training.run import Budget, Run
from upconv.training.tensors import has_fast_bfloat16, to_device
from upconv.training.weights import read_weights, save_weights
from upconv.viz.masks import colourise

CURVE_POINTS = 50
CHECK_IMAGES = 250  # enough to pick the best weights, which are then scored on all


@dataclass(frozen=True)
class Job:
    """All that decides a run's result."""

    recipe: Recipe
    dataset: Dataset
    data: str  # what the user called it
    budget: Budget
    seed: int = 0
    options: DataOptions = field(default_factory=DataOptions)  # that the data was opened with

    def plan(self) -> dict[str, Any]:
        return {**asdict(self.budget), "seed": self.seed}

    def fingerprint(self) -> str:
        """Of the data, and the same for a copy of it on another machine."""
        splits = [self.dataset.splits[name] for name in ("train", "valid")]
        files = [(path.name, path.stat().st_size) for split in splits for path in split.files()]
        first = splits[0].subsample(3)
        masks = [first.read_mask(sample).tobytes()[::97] for sample in first.samples]
        return short_hash((self.dataset.info.classes, len(splits[1]), files, masks))

    def settings(self) -> dict[str, Any]:
        return {
            **msgspec.to_builtins(self.recipe),
            **self.plan(),
            "fingerprint": self.fingerprint(),
        }


class SharedRun(Run):
    """All ranks keep the slowest one's clock, so they stop on the same step. Rank 0 saves."""

    after_save: Callable[[], None]

    def _end_step(self, seconds: float) -> None:
        seconds, interrupted = ranks.largest(seconds, self._interrupted)
        self._interrupted = bool(interrupted)
        super()._end_step(seconds)

    def save(self) -> None:
        if ranks.rank() == 0:
            super().save()
            self.after_save()


def _take_weights(model: nn.Module, source: Path, dataset: Dataset) -> None:
    """Everything but the classifier, which is new unless the classes are the same."""
    state = read_weights(source / WEIGHTS)
    if read_record(source)["classes"] != list(dataset.info.classes):
        state |= {name: v for name, v in model.state_dict().items() if name.startswith(CLASSIFIERS)}
    model.load_state_dict(state)


def _save_column(pictures: list[Pixels], path: Path) -> Pixels:
    column = np.vstack([resize(picture, THUMBNAIL, smooth=False) for picture in pictures])
    with atomic_file(path) as draft:
        Image.fromarray(column).save(draft)
    return column


def _check(task: Task, run: Run, valid: Split, shown: Split, folder: Path, tracker: Tracker) -> int:
    """Validate, and keep the weights if they are the best so far. Returns checks since those."""
    ranks.share_buffers(task.learner)
    task.model.eval()
    scores = task.validate(valid)
    history = run.notes.setdefault("history", [])
    if not all(math.isfinite(value) for value in scores.values() if isinstance(value, float)):
        raise UserError(f"Training diverged at step {run.step}. Lower --lr.")
    history.append({"step": run.step, "seconds": run.seconds, "train loss": run.loss, **scores})
    best = max(range(len(history)), key=lambda i: history[i]["score"])
    if best == len(history) - 1:
        run.notes["best"] = best, {k: v.cpu().clone() for k, v in task.learner.state_dict().items()}
    if ranks.rank() == 0:
        masks = [colourise(task.predict(read_rgb(s.image)), task.colours) for s in shown.samples]
        path = folder / "samples" / f"check-{len(history)}.png"
        tracker.picture("masks", _save_column(masks, path), run.step)
    for name, value in scores.items():
        if isinstance(value, float):
            tracker.number(f"valid/{name}", value, run.step)
    return len(history) - 1 - best


def _steps(task: Task, run: Run, job: Job, check: Callable[[], int], tracker: Tracker) -> None:
    recipe, device = job.recipe, next(task.model.parameters()).device
    sampler = task.prepare(job.dataset.splits["train"], run)
    counts = np.sum(ranks.gather(sampler.picker.counts.sum(0)), axis=0)
    if recipe.network != "mask-rcnn" and (
        absent := absent_classes(job.dataset.info, counts, "that was read")
    ):
        print(f"WARNING: {absent}")
    learner, frozen = ranks.parallel(task.learner), frozen_parts(task, recipe)
    norms = [layer for layer in task.learner.modules() if isinstance(layer, nn.BatchNorm2d)]
    kernels = [p for p in task.learner.parameters() if p.requires_grad and p.ndim > 1]
    scaler = torch.amp.GradScaler(device.type, enabled=task.mixed and device.type == "cuda")
    checks, start, was_late = job.budget.epochs or recipe.checks, run.notes.get("start", 0), None
    for clock in run:
        progress = (clock - start) / (1 - start)  # of the part that is left after the features
        if progress * checks >= len(run.notes.get("history", [])) + 1 - 1e-9:
            with run.paused():
                if check() >= recipe.patience:
                    return
            was_late = None
        if (is_late := progress >= 1 - recipe.late) != was_late:
            task.learner.train()
            for part in [*frozen, *norms * is_late]:
                part.eval()  # their BatchNorm statistics then stay as they are
            ranks.share_buffers(task.learner)
            was_late = is_late
        count, size = recipe.batch, recipe.size
        if is_late and recipe.view == "crop":  # large crops look more like whole images
            count, size = max(count // 4, 1), 2 * size
        # Each step and rank has its own seed, so a resumed run draws what it would have drawn.
        rng = np.random.default_rng([job.seed, run.step, ranks.rank()])
        torch.manual_seed(rng.integers(2**62))
        scale_learning_rates(run.optimisers, SCHEDULES[recipe.schedule](progress))
        with torch.autocast(device.type, enabled=task.mixed):
            loss = task.loss(learner, sampler.batch(rng, count, size))
        run.report(loss)
        if recipe.l1:
            loss = loss + recipe.l1 * sum(kernel.abs().sum() for kernel in kernels)
        task.learner.zero_grad()
        scaler.scale(loss).backward()
        for optimiser in run.optimisers:
            scaler.step(optimiser)
        scaler.update()
        if progress * CURVE_POINTS >= len(curve := run.notes.setdefault("curve", [])):
            curve.append({"step": run.step, "seconds": run.seconds, "train loss": run.loss})
        if run.step % 10 == 0:
            tracker.number("train/loss", run.loss, run.step)
    check()


def train(
    job: Job,
    folder: Path,
    device: torch.device,
    tracker: Tracker,
    after_save: Callable[[], None] = lambda: None,
) -> Record | None:
    """Train into `folder`, going on from a checkpoint if it has one. Rank 0 gets the record."""
    recipe, info, valid = job.recipe, job.dataset.info, job.dataset.splits["valid"]
    resuming = (folder / CHECKPOINT).exists()
    torch.manual_seed(job.seed)
    # A checkpoint holds the whole model, except for dinov2's frozen transformer.
    download = (
        recipe.pretrained and not recipe.start and (not resuming or recipe.network == "dinov2")
    )
    task = make_task(recipe, info.classes, info.colours, download)
    if recipe.start and (not resuming or recipe.network == "dinov2"):
        _take_weights(task.model, fetch(recipe.start), job.dataset)
    to_device(task.model, device)
    nn.ModuleList(frozen_parts(task, recipe)).requires_grad_(False)
    is_faster = device.type == "cuda" or (
        has_fast_bfloat16(device) and recipe.network != "mask-rcnn"
    )
    task.mixed = recipe.precision == "mixed" or (recipe.precision == "auto" and is_faster)

    images = len(training_samples(job.dataset.splits["train"], recipe))
    epochs = job.budget.epochs and job.budget.epochs * math.ceil(
        images / recipe.batch / ranks.count()
    )
    budget = replace(job.budget, steps=job.budget.steps or epochs)
    settings = {**job.settings(), "data": job.data}
    if resuming:  # the fingerprint decides, since the data may lie elsewhere now
        stored = interrupted_settings(folder)
        if stored.get("fingerprint", settings["fingerprint"]) != settings["fingerprint"]:
            raise UserError(
                f"The interrupted run had other data, {stored['data']}. Give the same --data and "
                "data options, or name a new folder."
            )
        settings["data"] = stored["data"]
    run = SharedRun(
        task.learner, make_optimisers(task, recipe), budget, job.seed, folder / CHECKPOINT, settings
    )
    run.after_save = after_save
    if resuming:
        run.resume()
    tracker.start(folder.name, settings, run.notes)

    checks = job.budget.epochs or recipe.checks
    scored, shown = valid.subsample(recipe.valid_images or len(valid)), valid.subsample(SHOWN)
    sampling_pays = checks * CHECK_IMAGES + len(scored) < checks * len(scored)
    checked = scored.subsample(CHECK_IMAGES) if sampling_pays else scored
    _steps(task, run, job, partial(_check, task, run, checked, shown, folder, tracker), tracker)

    best, state = run.notes["best"]
    task.learner.load_state_dict(state)
    if sampling_pays:
        run.notes["history"][best] |= task.validate(scored)
    if ranks.rank():
        return None
    truths = [colourise(task.truth(shown, sample), task.colours) for sample in shown.samples]
    _save_column(
        [read_rgb(sample.image) for sample in shown.samples], folder / "samples" / "image.png"
    )
    _save_column(truths, folder / "samples" / "truth.png")
    record = {
        "format": RUN_FORMAT,
        "recipe": msgspec.to_builtins(recipe),
        "plan": job.plan(),
        "data": job.data,
        "data_options": asdict(job.options),
        "fingerprint": settings["fingerprint"],
        "classes": list(info.classes),
        "colours": list(info.colours),
        "parameters": sum(parameter.numel() for parameter in task.model.parameters()),
        "ranks": ranks.count(),
        "images": run.notes.get("images", images),
        "history": run.notes["history"],
        "curve": run.notes["curve"],
        "best": best,
    }
    save_weights(task.model, folder / WEIGHTS)
    plot_curves({folder.name: [record]}, folder / "curves.png")
    write_text(folder / RECORD, json.dumps(record))
    (folder / CHECKPOINT).unlink(missing_ok=True)
    after_save()
    return record
