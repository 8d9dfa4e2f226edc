"""From what the user asked for to a finished run: its data, its recipe and its folder."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from labs import ranks
from labs.buckets import fetch, fetch_data
from labs.recipe import Recipe, make_recipe, needs_trainable_encoder, with_architecture
from labs.records import CHECKPOINT, Record, read_record
from labs.tracking import Tracker
from labs.training import Job, train
from upconv.data.dataset import Dataset
from upconv.data.layouts import DataOptions, open_dataset
from upconv.errors import UserError
from upconv.files import scratch_folder


def recipe_for(settings: Mapping[str, Any], source: object) -> Recipe:
    if start := settings.get("start"):
        settings = with_architecture(settings, read_record(fetch(start))["recipe"], start)
    elif "network" not in settings and (name := needs_trainable_encoder(settings)):
        print(
            f"{name} = {settings[name]} needs an encoder that runs in every step, so this is fast."
        )
    return make_recipe(settings, source)


def dataset_for(recipe: Recipe, address: object | None, options: DataOptions) -> Dataset:
    """With the splits that it has. For Mask R-CNN, see labs/instances.py."""
    if recipe.network == "mask-rcnn":
        from labs.instances import open_instances

        return open_instances(fetch_data(address), options)
    return open_dataset(fetch_data(address), options)


def training_dataset(recipe: Recipe, address: object | None, options: DataOptions) -> Dataset:
    dataset = dataset_for(recipe, address, options).with_split("valid")
    if "valid" not in dataset.splits:
        raise UserError(f"{dataset.folder} has no image to validate on. It needs two or more.")
    return dataset


def new_folder(parent: Path, name: str) -> Path:
    """NAME-1, or the first after it that is free. Of two commands, only one can make a folder."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := parent / f"{name}-{number}").mkdir()
            break
    return folder


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """No other command can use the folder meanwhile. A kill gives it up."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another command is using {folder}. Wait, or name a new folder.") from None
    with lock:
        yield
    with suppress(OSError):
        (folder / ".lock").unlink()


def run_job(
    job: Job,
    folder: Path | None,
    device: torch.device,
    logs: tuple[Path | None, str | None],
    after_save: Callable[[], None],
) -> Record | None:
    """Only rank 0 has a `folder`. The others get a copy of its checkpoint, and write nothing."""
    with ExitStack() as stack:
        tracker = stack.enter_context(closing(Tracker(*logs) if folder else Tracker()))
        if ranks.count() > 1:
            saved = folder and (folder / CHECKPOINT).exists() and (folder / CHECKPOINT).read_bytes()
            checkpoint = ranks.gather(saved)[0]
            if folder is None:
                folder = stack.enter_context(scratch_folder())
                if checkpoint:
                    (folder / CHECKPOINT).write_bytes(checkpoint)
        assert folder is not None
        return train(job, folder, device, tracker, after_save)
