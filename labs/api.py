"""What `labs.load`, `labs.train` and the commands of the same names do."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from labs import ranks
from labs.buckets import Output, fetch, open_output
from labs.jobs import claimed, dataset_for, new_folder, recipe_for, run_job, training_dataset
from labs.recipe import SECONDS, Recipe
from labs.records import CHECKPOINT, RECORD, read_record
from labs.report import summary
from labs.semantic import SemanticTask
from labs.store import interrupted_settings, load_task
from labs.training import Job
from upconv.data.dataset import Split
from upconv.data.images import Pixels, as_rgb, read_rgb
from upconv.data.layouts import DataOptions
from upconv.errors import UserError
from upconv.training.run import Budget
from upconv.training.tensors import pick_device, to_device
from upconv.viz.worst import WorstFrames


class Model:
    """A finished run. `classes`, `colours` and `record` describe it; `network` is the nn.Module."""

    def __init__(self, run: Any, device: str | None = None, precision: str = "float32") -> None:
        self.folder = fetch(run)
        self.record, self.task = read_record(self.folder), load_task(self.folder)
        self.classes, self.colours = self.record["classes"], self.task.colours
        self.network = to_device(self.task.model, pick_device(device))
        self.task.mixed = precision == "mixed"

    def predict(self, image: Any) -> Pixels:
        """Class ids [H, W], for a path, a PIL image or a uint8 array [H, W, 3]."""
        if isinstance(image, str | PathLike):
            return self.task.predict(read_rgb(Path(image)))
        if not isinstance(image, Image.Image):
            array = np.asarray(image)
            if array.dtype != np.uint8 or array.shape[2:] not in ((), (3,), (4,)) or array.ndim < 2:
                raise UserError(
                    f"predict() takes uint8 [H, W, 3], not {array.dtype} {array.shape}."
                )
            image = Image.fromarray(array)
        return self.task.predict(as_rgb(image))

    def open_split(self, data: Any, split: str | None, options: DataOptions) -> tuple[str, Split]:
        """The named split, or else test, or else the only one, or else valid."""
        recipe, dataset = self.record["recipe"], None
        if options == DataOptions():  # the run's own will do if this is the same kind of folder
            with suppress(UserError):
                dataset = dataset_for(
                    recipe, data, DataOptions(**self.record.get("data_options", {}))
                )
        dataset = dataset or dataset_for(
            recipe, data, replace(options, usual_names=tuple(self.classes))
        )
        if split in ("train", "valid"):
            dataset = dataset.with_split("valid") if "train" in dataset.splits else dataset
        name = split or next(name for name in ("test", "valid", "train") if name in dataset.splits)
        if name not in dataset.splits:
            raise UserError(
                f"{dataset.folder} has no {name} split, only {', '.join(dataset.splits)}."
            )
        theirs, ours = list(dataset.info.classes), self.classes
        named = not any(names[-1].startswith(("class ", "foreground")) for names in (theirs, ours))
        same = sum(a == b for a, b in zip(theirs, ours, strict=False))
        if len(theirs) != len(ours) or (named and same < 0.9 * len(ours)):
            raise UserError(
                f"The run has the classes {', '.join(ours)}, but {dataset.folder} has "
                f"{', '.join(theirs)}. Give the --classes and --void that it was trained with."
            )
        return "all" if not split and list(dataset.splits) == ["train"] else name, dataset.splits[
            name
        ]

    def score(self, split: Split, worst: WorstFrames | None = None) -> dict[str, Any]:
        if not isinstance(self.task, SemanticTask):
            return self.task.validate(split)
        scores = self.task.validate(split, worst)
        names = {"miou": "mean IoU", "mean_dice": "mean Dice", "class_iou": "classes"}
        names |= {name: name for name in ("accuracy", "loss", "confusion")}
        return {ours: scores[theirs] for ours, theirs in names.items()}

    def evaluate(self, data: Any, split: str | None = None, **options: Any) -> dict[str, Any]:
        """What python -m labs evaluate writes as JSON. `options` are the data options."""
        return self.score(self.open_split(data, split, _data_options(**options))[1])


def _data_options(
    classes: Any = None,
    void: int | None = None,
    images: str | None = None,
    masks: str | None = None,
) -> DataOptions:
    names = ",".join(classes) if isinstance(classes, list | tuple) else classes
    return DataOptions(None if names is None else str(names), void, images, masks)


def _last_interrupted(network: str | None) -> Path:
    found = Path("runs").glob(f"{network or '*'}-*/{CHECKPOINT}")
    if not (checkpoint := max(found, key=lambda path: path.stat().st_mtime, default=None)):
        raise UserError("runs has no interrupted run. Leave out --resume.")
    return checkpoint.parent


def _require_unused(folder: Path, name: object) -> None:
    if (folder / CHECKPOINT).exists():
        raise UserError(f"{name} has an interrupted run. Add --resume, or name a new folder.")
    if folder.is_file() or any(path.name != "samples" for path in folder.glob("[!.]*")):
        raise UserError(f"{name} already exists and is not empty. Name a new folder, or move it.")


def train_run(
    data: Any = None,
    *,
    output: Any = None,
    steps: int | None = None,
    seconds: float | None = None,
    epochs: int | None = None,
    seed: int = 0,
    resume: bool = False,
    device: str | None = None,
    logdir: Any = None,
    wandb: str | None = None,
    **settings: Any,
) -> Any:
    """Returns the run's folder or address."""
    names = ("classes", "void", "images", "masks")
    options = _data_options(**{name: settings.pop(name, None) for name in names})
    with ranks.joined(pick_device(device)) as place, ExitStack() as stack:
        out: Output | None = None
        stored: dict[str, Any] | None = {}
        if ranks.rank() == 0 and (output or resume):
            output = output or _last_interrupted(settings.get("network"))
            out = stack.enter_context(open_output(output))
            if resume and (out.folder / RECORD).exists():
                stored = None
            elif resume and (out.folder / CHECKPOINT).exists():
                stored = interrupted_settings(out.folder)
            else:
                _require_unused(out.folder, output)
        if (stored := ranks.gather(stored)[0]) is None:
            print(f"{output} is finished already.")
            return output

        earlier = {name: stored[name] for name in Recipe.__struct_fields__ if name in stored}
        recipe = recipe_for(earlier | settings, "the options")
        budget = Budget(steps, seconds or SECONDS, epochs)
        if stored and not (steps or seconds or epochs):
            budget = Budget(stored["steps"], stored["seconds"], stored["epochs"])
        dataset = training_dataset(recipe, data, options)
        if ranks.rank() == 0:
            output = output or new_folder(Path("runs"), recipe.network)
            out = out or Output(output)
            stack.enter_context(claimed(out.folder))
        seed = seed or stored.get("seed", 0)
        job = Job(recipe, dataset, str(data or dataset.folder), budget, seed, options)
        sizes = " and ".join(f"{len(dataset.splits[s])} {s}" for s in ("train", "valid"))
        where = f"{place}" + f" in {ranks.count()} processes" * (ranks.count() > 1)
        print(
            f"Training {recipe.network} on {job.data} ({sizes} images), on {where}, into {output}.",
            flush=True,
        )
        logs = logdir and Path(logdir), wandb
        if record := run_job(
            job, out.folder if out else None, place, logs, out.push if out else lambda: None
        ):
            print(f"{summary(record)}\nTo use it: python -m labs predict {output} IMAGES")
    return output
