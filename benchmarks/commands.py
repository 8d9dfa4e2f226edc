"""Time every command as a whole process, the first time and again, with its peak memory."""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.timing import PROJECT, python
from upconv import cli

# Training is cut to a few steps: what is left is what a command costs beside its budget.
COMMANDS = (
    "homework.train -i 1",
    "homework.test",
    "grader homework",
    "homework.bundle",
    "course handout handout{n}.zip",
    "course gradescope autograder.zip",
    "course grade class -o grades",
    "course calibrate -i 1 --seeds 1",
    "labs inspect",
    "labs train -i 1 --valid-images 8 -o run{n}",
    "labs run losses -i 1",
)
HELP = ("grader", "course", "labs", "homework.bundle", "homework.train", "homework.test")


def show(command: str, work: Path, *options: object, times: int = 2) -> None:
    runs = [command.format(n=n).split() for n in range(times)]
    costs = [python("-m", *words, *options, cwd=work, watch=True) for words in runs]
    seconds = ", then ".join(f"{cost.seconds:.1f} s" for cost in costs)
    print(f"  {command:<44}{seconds:<24}{max(c.megabytes for c in costs):5.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    add = parser.add_argument
    add("--scales", type=cli.positive, nargs="+", default=[0.1, 1, 10], help="of the usual data")
    add("--skip", nargs="+", default=[], metavar="WORD", help="commands to leave out")
    args = parser.parse_args()
    for module in HELP:
        seconds = min(python("-m", module, "--help", cwd=PROJECT).seconds for _ in range(3))
        print(f"{module} --help: {seconds:.2f} s")
    for scale in args.scales:
        with tempfile.TemporaryDirectory() as name:
            work, train, other = Path(name), round(1600 * scale), round(400 * scale)
            print(f"{train} + {other} + {other} frames")
            shutil.copytree(PROJECT / "homework", work / "homework")
            sizes = ("--train", train, "--valid", other, "--test", other)
            show("course data set --seed timing", work, *sizes, times=1)
            for command in COMMANDS:
                if command.startswith("course grade "):  # a class of two
                    for student in "ab":
                        shutil.copytree(work / "homework", work / "class" / student)
                if set(args.skip).isdisjoint(command.split()):
                    show(command, work, "--data", "set")
            (work / "photos").mkdir()
            for path in sorted(work.glob("set/valid/*-img.png"))[: other // 20]:
                shutil.copy(path, work / "photos")
            show("labs predict run0 photos", work)


if __name__ == "__main__":
    cli.run(main)
