"""python -m labs run: train every variant of a study, then write its report."""

import argparse
import hashlib
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from labs.datasets import Dataset, open_dataset
from labs.recipe import Recipe
from labs.report import write_report
from labs.store import RECORD
from labs.study import load_study
from labs.train import dataset_for
from labs.training import Plan, train
from upconv.board import Board
from upconv.dataset import DEFAULT, find_data
from upconv.game.generate import builtin_data
from upconv.tensors import pick_device


def main(args: argparse.Namespace) -> None:
    study, device = load_study(args.study), pick_device(args.device)
    output = args.output or Path("runs", study.name)
    dataset = dataset_for(next(iter(study.variants.values())), args)
    epochs = study.epochs if args.full else None
    seconds = None if args.full else args.seconds or study.seconds

    def finished(name: str, recipe: Recipe, dataset: Dataset, plan: Plan) -> Path:
        """The folder's name depends on every setting, so a change never reuses or replaces it."""
        key = hashlib.sha256(ascii((recipe, plan, dataset.fingerprint())).encode()).hexdigest()[:8]
        folder: Path = output / "-".join([*re.findall(r"\w+", name), key])
        done = (folder / RECORD).exists()
        print(f"{name}, seed {plan.seed}{': finished earlier' * done}", flush=True)
        if not done:
            with closing(Board(args.logdir and args.logdir / folder.name)) as board:
                train(recipe, dataset, plan, folder, device, board)
        return folder

    results: dict[str, list[Path]] = {name: [] for name in study.variants}
    for seed in range(args.seeds):
        plan, source = Plan(args.steps, epochs, seconds, seed), ""
        if study.source:
            other = args.source or builtin_data(DEFAULT / "builtin-source", "another game")
            source_data = open_dataset(find_data(other), args.source_classes, args.source_void)
            factor = study.source_factor
            longer = Plan(
                args.steps and args.steps * factor, epochs, seconds and seconds * factor, seed
            )
            source = str(finished("source", study.source, source_data, longer))
        for name, recipe in study.variants.items():
            recipe = replace(recipe, start=source) if recipe.start == "source" else recipe
            results[name].append(finished(name, recipe, dataset, plan))
    print(write_report(study, results, output))
    print(f"Wrote report.md, curves.png, masks.png and progress.png in {output}.")
