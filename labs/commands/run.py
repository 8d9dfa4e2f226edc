"""python -m labs run: train every variant of a study, then write its report."""

import argparse
import re
from pathlib import Path
from typing import Any

import msgspec

from labs.buckets import Output, open_output
from labs.jobs import claimed, new_folder, recipe_for, run_job, training_dataset
from labs.recipe import make_recipe
from labs.records import CHECKPOINT, RECORD, read_record
from labs.report import write_report
from labs.store import interrupted_settings
from labs.study import load_study
from labs.training import Job
from upconv.cli import DATA, generated_data
from upconv.data.layouts import DataOptions
from upconv.training.run import Budget
from upconv.training.tensors import pick_device


def _settings(folder: Path) -> dict[str, Any]:
    if (folder / RECORD).exists():
        record = read_record(folder)
        about = {name: record[name] for name in ("data", "fingerprint") if name in record}
        return {**msgspec.to_builtins(record["recipe"]), **record["plan"], **about}
    return interrupted_settings(folder) if (folder / CHECKPOINT).exists() else {}


def _finish(title: str, job: Job, out: Output, args: argparse.Namespace) -> Path:
    """The folder with this very job, finished. A change never reuses or replaces a folder."""
    name = "-".join([*re.findall(r"\w+", title.lower()), f"seed{job.seed}"])

    def comparable(settings: dict[str, Any]) -> dict[str, Any]:  # a study's folder may be moved
        return settings | {"data": None, "start": Path(settings.get("start", "")).name}

    wanted = comparable(job.settings())
    same = (f for f in sorted(out.folder.glob(f"{name}-*")) if comparable(_settings(f)) == wanted)
    folder = next(same, None) or new_folder(out.folder, name)
    done = (folder / RECORD).exists()
    print(f"{title}, seed {job.seed}{': finished earlier' * done}", flush=True)
    if not done:
        logs = args.logdir and args.logdir / folder.name, args.wandb
        with claimed(folder):
            run_job(job, folder, pick_device(args.device), logs, out.push)
    return folder


def main(args: argparse.Namespace) -> None:
    study = load_study(args.study, args.full)
    output = args.output or Path("runs", Path(args.study).stem)
    first = make_recipe(next(iter(study.variants.values())), args.study)
    options = DataOptions.from_arguments(args)
    dataset = training_dataset(first, args.data, options)

    def budget(factor: int) -> Budget:
        if args.full:
            return Budget(epochs=study.epochs)
        steps = args.steps or (None if args.seconds else study.steps)
        return Budget(steps and steps * factor, (args.seconds or study.seconds) * factor)

    results: dict[str, list[Path]] = {title: [] for title in study.variants}
    with open_output(output) as out:
        for seed in range(args.seeds):
            source = {}
            if study.source is not None:
                other = args.source or generated_data(DATA / "builtin-source", "another game")
                recipe = recipe_for(study.source, f"{args.study}, source")
                images = training_dataset(
                    recipe, other, DataOptions(args.source_classes, args.source_void)
                )
                job = Job(recipe, images, str(other), budget(study.source_factor), seed)
                source = {"start": str(_finish("source", job, out, args))}
            for title, settings in study.variants.items():
                settings = settings | (source if settings.get("start") == "source" else {})
                recipe = recipe_for(settings, f"{args.study}, {title}")
                job = Job(
                    recipe, dataset, str(args.data or dataset.folder), budget(1), seed, options
                )
                results[title].append(_finish(title, job, out, args))
        print(write_report(study.question, results, out.folder))
        out.push()
    print(f"Wrote report.md, curves.png, masks.png and progress.png in {output}.")
