"""python -m labs train: one recipe on one data set."""

import argparse
import itertools
from contextlib import closing
from pathlib import Path

from labs.datasets import Dataset, open_dataset
from labs.recipe import Recipe, recipe_from
from labs.report import summary
from labs.store import CHECKPOINT
from labs.training import Plan, train
from upconv.board import Board
from upconv.cli import UserError
from upconv.dataset import find_data
from upconv.files import require_free
from upconv.tensors import pick_device


def dataset_for(recipe: Recipe, args: argparse.Namespace) -> Dataset:
    # A plain folder of instance masks has one kind of thing.
    classes = "background,thing" if recipe.network == "mask-rcnn" else args.classes
    return open_dataset(find_data(args.data), classes, args.void)


def _run_folder(args: argparse.Namespace, recipe: Recipe) -> Path:
    """-o, or else a new folder under runs/; with --resume, the one last interrupted there."""
    if args.resume:
        pattern = f"{recipe.network}-*/{CHECKPOINT}"
        found = args.output.glob(CHECKPOINT) if args.output else Path("runs").glob(pattern)
        if not (checkpoint := max(found, key=lambda path: path.stat().st_mtime, default=None)):
            raise UserError(f"{args.output or 'runs'} has no interrupted run. Leave out --resume.")
        return Path(checkpoint.parent)
    folders = (Path("runs", f"{recipe.network}-{number}") for number in itertools.count(1))
    folder = args.output or next(folder for folder in folders if not folder.exists())
    if (folder / CHECKPOINT).exists():
        raise UserError(f"{folder} has an interrupted run. Add --resume, or name a new folder.")
    require_free(folder)
    return folder


def main(args: argparse.Namespace) -> None:
    recipe = recipe_from(args)
    folder, device = _run_folder(args, recipe), pick_device(args.device)
    dataset = dataset_for(recipe, args)
    sizes = f"{len(dataset.train)} training and {len(dataset.valid)} validation images"
    print(f"Training {recipe.network} on {dataset.folder} ({sizes}), on {device}, into {folder}.")
    plan = Plan(args.steps, args.epochs, args.seconds or args.default_seconds, args.seed)
    with closing(Board(args.logdir)) as board:
        print(summary(train(recipe, dataset, plan, folder, device, board)))
    print(f"To use it: python -m labs predict {folder} IMAGES")
