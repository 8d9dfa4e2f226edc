"""The instructor's commands. docs/instructor.md goes through them in order."""

import argparse
import importlib
from pathlib import Path

from upconv import cli
from upconv.contract import SPLIT_SIZES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m course", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose)
        if name != "data":
            cli.add_data_option(sub)
            cli.add_rubric_option(sub)
        return sub

    add = command("data", "generate train/, valid/ and a hidden test/").add_argument
    add("folder", type=Path, metavar="DIR")
    add("--seed", metavar="TEXT", help="decides the art and the public levels (default: random)")
    for split, size in SPLIT_SIZES.items():
        add(f"--{split}", type=cli.count, default=size, metavar="N", help=f"frames ({size})")
    add("--secret", type=Path, metavar="FILE", help="an earlier test-secret.txt, to repeat test/")
    add("-j", "--jobs", type=cli.count, metavar="N", help="processes (default: one a core)")

    calibrate = command("calibrate", "train five recipes to see what the thresholds ask for")
    cli.add_device_option(calibrate)
    add = calibrate.add_argument
    add("--seeds", type=cli.count, default=3, metavar="N", help="runs of each recipe (3)")
    add("-i", "--steps", type=cli.count, default=1000, help="steps of each run (1000)")
    add("-o", "--output", type=Path, default=Path("calibration.png"), metavar="FILE")

    add = command("handout", "build what students get").add_argument
    add("target", type=Path, metavar="DIR", help="a new folder, or a name that ends in .zip")

    add = command("gradescope", "build the Gradescope autograder").add_argument
    add("target", type=Path, metavar="FILE.zip")

    add = command("grade", "grade a whole class").add_argument
    add("submissions", type=Path, help="a folder of zips, or a Canvas or Moodle bulk download")
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add("--gradebook", type=Path, metavar="FILE", help="Canvas's export of the gradebook")
    add("--assignment", metavar="TITLE", help="the assignment's title or id in Canvas")
    add("-j", "--jobs", type=cli.count, metavar="N", help="at a time (default: one a core)")
    add("--trust", action="store_true", help="run submissions unconfined, with all your rights")
    return parser.parse_args()


def main() -> int | None:
    args = parse_arguments()
    status: int | None = importlib.import_module(f"course.{args.command}").main(args)
    return status


if __name__ == "__main__":
    cli.run(main)
