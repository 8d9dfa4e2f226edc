"""Train other networks on other data. docs/labs.md is the guide."""

import argparse
import importlib
from pathlib import Path

from labs.recipe import SECONDS, add_recipe_options
from upconv import cli
from upconv.errors import UserError

OPTIONAL = ("timm", "pycocotools", "onnx", "wandb", "s3fs", "gcsfs")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m labs", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    command("list", "show the studies and the networks")
    inspect = command("inspect", "show a data set's class frequencies, intensities and samples")
    train = command("train", "train one recipe")
    run = command("run", "train a study's variants and compare them")
    evaluate = command("evaluate", "score a finished run on a test split")
    compare = command("compare", "show how runs differ and what they scored")
    predict = command("predict", "write masks and overlays with a finished run")
    export = command("export", "write a finished run as an ONNX model")
    for sub in (evaluate, predict, export):
        sub.add_argument("run", metavar="RUN", help="the folder of a finished run")

    add = run.add_argument
    add("study", metavar="STUDY", help="a name from `list`, or a TOML file")
    add("--seeds", type=cli.count, default=1, metavar="N", help="runs of each variant (1)")
    add("--source", metavar="DIR", help="for transfer: the data to learn from first")
    add("--source-classes", metavar="CLASSES", help="--classes for the source")
    add("--source-void", type=cli.whole, metavar="ID", help="--void for the source")
    budget = run.add_mutually_exclusive_group().add_argument
    budget("--seconds", type=cli.positive, help="for each variant (default: the study's)")
    budget("-i", "--steps", type=cli.count, help="for each variant")
    budget("--full", action="store_true", help="the study's full size and epochs; needs a GPU")

    epochs = cli.add_budget_options(train, SECONDS).add_argument
    epochs(
        "--epochs", type=cli.count, help="train until each image is drawn this often, on average"
    )
    add_recipe_options(train)
    for sub in (run, train):
        add = sub.add_argument
        add("-o", "--output", metavar="DIR", help="a folder, gs:// or s3:// (default: under runs/)")
        add("-l", "--logdir", type=Path, help="log to TensorBoard here")
        add("--wandb", metavar="PROJECT", help="log to this Weights & Biases project")

    add = evaluate.add_argument
    add("--split", choices=("train", "valid", "test"), help="default: test, or the only one")
    add("--json", type=Path, metavar="FILE", help="also write the scores as JSON")
    add("-o", "--output", type=Path, default=Path("evaluation.png"), metavar="FILE")

    add = compare.add_argument
    add("runs", nargs="+", metavar="RUN", help="the folders of finished runs, or of a study")
    add("-o", "--output", type=Path, default=Path("compare.png"), metavar="FILE")

    add = predict.add_argument
    add("images", type=Path, nargs="+", metavar="IMAGES", help="files or folders")
    add("-o", "--output", type=Path, default=Path("predictions"), metavar="DIR")

    export.add_argument("output", type=Path, metavar="FILE.onnx")

    add = inspect.add_argument
    add("-i", "--images", dest="pictures", metavar="N|PATTERN", action="append", help="see below")
    add("-o", "--output", type=Path, default=Path("inspect.png"), metavar="FILE")
    inspect.epilog = "-i N reads at most N images (500). --images PATTERN is the data option."
    for sub in (run, train, inspect, evaluate):
        text = "any layout in docs/data.md, or a gs:// or s3:// address (default: built-in)"
        sub.add_argument("--data", metavar="DIR", help=text)
        cli.add_layout_options(sub, images=sub is not inspect)
    for sub in (run, train, predict, evaluate):
        cli.add_device_option(sub)
    for sub in (predict, evaluate):
        text = "mixed is faster on a GPU or with bfloat16, and changes a few pixels"
        sub.add_argument("--precision", choices=("float32", "mixed"), default="float32", help=text)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    try:
        importlib.import_module(f"labs.commands.{args.command}").main(args)
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        raise UserError(f"This needs {error.name}: run pip install {error.name}") from error


if __name__ == "__main__":
    cli.run(main)
