"""The instructor's commands. docs/instructor.md goes through them in order."""

import argparse
import importlib
from pathlib import Path

from upconv import cli
from upconv.game import SPLIT_SIZES

NAMINGS = ("canvas", "canvas-groups", "moodle", "blackboard", "brightspace", "plain")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m course", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose)
        if name != "data":
            cli.add_data_option(sub)
            cli.add_rubric_option(sub)
        return sub

    data = command("data", "generate or convert a data set: train/, valid/ and a hidden test/")
    add = data.add_argument
    add("folder", type=Path, metavar="DIR")
    add("--from", dest="source", type=Path, metavar="SOURCE", help="your own data, in any layout")
    add("--size", metavar="WxH", help="with --from: the size of every frame")
    add(
        "--seed",
        metavar="TEXT",
        help="a name for generated frames; with the secret, it decides them",
    )
    for split, size in SPLIT_SIZES.items():
        add(f"--{split}", type=cli.count, metavar="N", help=f"frames ({size}; with --from, all)")
    add("--secret", type=Path, metavar="FILE", help="an earlier test-secret.txt, to repeat a set")
    add("-j", "--jobs", type=cli.count, metavar="N", help="processes (default: one a core)")
    cli.add_layout_options(data)

    add = command(
        "new", "make an assignment to edit: homework/, the text and the rubric"
    ).add_argument
    add("folder", type=Path, metavar="DIR")

    calibrate = command("calibrate", "train six recipes to see what the thresholds ask for")
    cli.add_device_option(calibrate)
    add = calibrate.add_argument
    add("--seeds", type=cli.count, default=3, metavar="N", help="runs of each recipe (3)")
    add("-i", "--steps", type=cli.count, help="steps of each run (3000 or 4000)")
    add("-o", "--output", type=Path, default=Path("calibration.png"), metavar="FILE")
    add("--write-rubric", type=Path, metavar="FILE", help="write the proposed thresholds here")

    add = command("handout", "build what students get").add_argument
    add("target", type=Path, metavar="DIR", help="a new folder, or a name that ends in .zip")

    add = command("gradescope", "build the Gradescope autograder").add_argument
    add("target", type=Path, metavar="FILE.zip")
    add("--retrain", action="store_true", help="add a leaderboard column at equal compute")

    add = command("grade", "grade a whole class").add_argument
    add("submissions", type=Path, help="a platform's bulk download, or a folder of zips")
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add("--gradebook", type=Path, metavar="FILE", help="the platform's export, to be filled in")
    add("--assignment", metavar="TITLE", help="the assignment's title or id on the platform")
    add("--points", type=cli.positive, help="its points there, if no export says so")
    add("--adjustments", type=Path, metavar="FILE", help="a CSV of extensions, overrides and more")
    add("--naming", choices=NAMINGS, help="how the files are named (default: recognised)")
    add(
        "--earlier", type=Path, action="append", metavar="DIR", help="work to compare the code with"
    )
    add("--retrain", action="store_true", help="also train each submission again from its code")
    add("-j", "--jobs", type=cli.count, metavar="N", help="at a time (default: one a core)")
    add("--trust", action="store_true", help="run submissions unconfined, with all your rights")
    return parser.parse_args()


def main() -> int | None:
    args = parse_arguments()
    status: int | None = importlib.import_module(f"course.{args.command}").main(args)
    return status


if __name__ == "__main__":
    cli.run(main)
