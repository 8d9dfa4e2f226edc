"""Time every command as a whole process, cold and warm, with its peak memory. It needs Linux."""

import argparse
import os
import shutil
import sysconfig
import tempfile
from pathlib import Path

from benchmarks.timing import PROJECT, python
from upconv import cli
from upconv.game import SPLIT_SIZES

# Training is cut to a step or two seconds: what is left is what a command costs beside its budget.
# {run} is 0 when cold and 1 when warm, for commands that would refuse or skip a second time.
COMMANDS = {
    "course data": "set{run} --seed timing {sizes}",
    "course data --from": "set0 converted{run}",
    "course new": "new{run} --data set0",
    "homework.train": "-i 1 --data set0",
    "homework.check": "",
    "homework.runs": "",
    "homework.test": "--data set0",
    "grader": "homework --data set0",
    "grader --official": "homework --data set0",
    "homework.bundle": "--data set0",
    "course calibrate": "-i 1 --seeds 1 --data set0",
    "course handout": "handout{run}.zip --data set0",
    "course gradescope": "autograder.zip --data set0",
    "course grade": "class -o grades{run} --data set0",
    "labs list": "",
    "labs inspect": "--data set0",
    "labs train": "--seconds 2 --valid-images 8 -o run{run} --data set0",
    "labs run": "study.toml -i 1 -o study{run} --data set0",
    "labs predict": "run0 photos",
    "labs evaluate": "run0 --data set0 --precision mixed",
    "labs compare": "run0 run1",
    "labs export": "run0 model.onnx",
}
STUDY = (
    '[base]\nnetwork = "unet"\nscale = 0.5\nvalid_images = 8\n[variants]\nplain = { loss = "ce" }\n'
)
HELP = ("grader", "course", "labs", "homework.bundle", "homework.train", "homework.test")


def make_cold(work: Path) -> None:
    """Drop the data and all packages from the system's file cache, as after a restart."""
    os.sync()  # pages that have not been written yet would stay
    for top in (work, sysconfig.get_path("purelib")):
        for folder, _, names in os.walk(top):
            for name in names:
                with open(Path(folder, name), "rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def prepare(command: str, work: Path) -> None:
    """Make what this command needs from what the earlier ones wrote."""
    if command == "homework.train":
        shutil.copytree(PROJECT / "homework", work / "homework")
    elif command == "course grade":
        for student in "ab":
            shutil.copytree(work / "homework", work / "class" / student)
    elif command == "labs run":
        (work / "study.toml").write_text(STUDY)
    elif command == "labs predict":
        (work / "photos").mkdir()
        for path in sorted(work.glob("set0/valid/*-img.png"))[::10]:
            shutil.copy(path, work / "photos")


def time_commands(scale: float, work: Path) -> None:
    sizes = " ".join(f"--{name} {max(round(n * scale), 1)}" for name, n in SPLIT_SIZES.items())
    print(f"\n{sizes:<44}cold    warm   memory")
    for command, options in COMMANDS.items():
        first, second = (f"{command} {options}".format(run=n, sizes=sizes).split() for n in (0, 1))
        prepare(command, work)
        make_cold(work)
        cold = python("-m", *first, cwd=work, watch=True)
        warm = python("-m", *second, cwd=work)
        row = f"{cold.seconds:6.1f} s{warm.seconds:6.1f} s{cold.megabytes:6.0f} MB"
        print(f"  {command:<38}{row}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    add = parser.add_argument
    add("--scales", type=cli.positive, nargs="+", default=[0.1, 1, 10], help="of the usual data")
    args = parser.parse_args()
    for module in HELP:
        seconds = min(python("-m", module, "--help", cwd=PROJECT).seconds for _ in range(3))
        print(f"{module} --help: {seconds:.2f} s")
    for scale in args.scales:
        with tempfile.TemporaryDirectory() as work:
            time_commands(scale, Path(work))


if __name__ == "__main__":
    cli.run(main)
