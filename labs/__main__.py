"""Train other networks on other data. docs/labs.md is the guide."""

import argparse
import importlib
from pathlib import Path

from labs.recipe import add_recipe_options
from upconv import cli

SECONDS = 150


def _add_dataset_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="any layout in docs/labs.md (default: built-in)")
    add("--classes", help="for plain images/ and masks/: a count, or names joined by commas")
    add("--void", type=cli.whole, metavar="ID", help="for the same: the id that counts nowhere")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m labs", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, purpose: str, module: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose)
        sub.set_defaults(module=f"labs.{module or name}")
        return sub

    command("list", "show the studies and the networks", module="study")
    run = command("run", "train a study's variants and compare them")
    train = command("train", "train one recipe")
    predict = command("predict", "write masks and overlays with a finished run")
    inspect = command("inspect", "show a data set's class shares, intensities and samples")

    add = run.add_argument
    add("study", metavar="STUDY", help="a name from `list`, or a TOML file")
    add("--seeds", type=cli.count, default=1, metavar="N", help="runs of each variant (1)")
    add("--source", type=Path, metavar="DIR", help="for transfer: the data to learn from first")
    add("--source-classes", metavar="CLASSES", help="--classes for the source")
    add("--source-void", type=cli.whole, metavar="ID", help="--void for the source")
    budget = run.add_mutually_exclusive_group().add_argument
    budget("--seconds", type=cli.positive, help="for each variant (default: the study's)")
    budget("-i", "--steps", type=cli.count, help="for each variant")
    budget("--full", action="store_true", help="the study's epochs; this wants a GPU")

    epochs = cli.add_budget_options(train, SECONDS).add_argument
    epochs(
        "--epochs", type=cli.count, help="train until each image is drawn this often, on average"
    )
    train.set_defaults(default_seconds=SECONDS)
    add_recipe_options(train)
    for sub in (run, train):
        sub.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: under runs/")
        sub.add_argument("-l", "--logdir", type=Path, help="log to TensorBoard here")

    add = predict.add_argument
    add("run", type=Path, metavar="RUN", help="the folder of a finished run")
    add("images", type=Path, nargs="+", metavar="IMAGES", help="files or folders")
    add("-o", "--output", type=Path, default=Path("predictions"), metavar="DIR")

    add = inspect.add_argument
    add("-i", "--images", type=cli.count, default=500, help="the most to read (500)")
    add("-o", "--output", type=Path, default=Path("inspect.png"), metavar="FILE")
    for sub in (run, train, inspect):
        _add_dataset_options(sub)
    for sub in (run, train, predict):
        cli.add_device_option(sub)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    try:
        importlib.import_module(args.module).main(args)
    except ModuleNotFoundError as error:
        if error.name not in ("timm", "pycocotools"):
            raise
        install = "pip install timm pycocotools"
        raise cli.UserError(f"This needs {error.name}: run {install}.") from error


if __name__ == "__main__":
    cli.run(main)
