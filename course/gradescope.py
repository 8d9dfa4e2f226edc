"""python -m course gradescope: the zip to upload as Gradescope's autograder."""

import argparse
import math
import zipfile

from course.packing import PROJECT, TEMPLATES, Files, data_files, grader_files, write_zip
from grader.official import hidden_split
from grader.retrain import hard_limit
from grader.rubric import Rubric, load_rubric
from upconv.cli import find_data
from upconv.data.dataset import open_split
from upconv.errors import UserError

# Gradescope's defaults, and the most time that it can be given.
CPUS, MEMORY_MB, SECONDS, MAX_SECONDS = 0.5, 768, 600, 2400
OWN_SECONDS, OWN_MB = 90, 318  # what Python, PyTorch and the grader take there


def deadline(rubric: Rubric) -> int:
    """The seconds by the clock that a submission needs in order to get all of its CPU time."""
    seconds = rubric.limits.seconds
    if rubric.retrain.counts:
        seconds += hard_limit(rubric) + rubric.limits.seconds
    return math.ceil(seconds / CPUS) + OWN_SECONDS


def main(args: argparse.Namespace) -> None:
    target = args.target
    if target.suffix.lower() != ".zip":
        raise UserError(f"Gradescope takes a zip: name it {target.stem}.zip.")
    if target.exists() and not (
        zipfile.is_zipfile(target) and zipfile.Path(target, "run_autograder").exists()
    ):
        raise UserError(f"{target} already exists and is not an autograder. Give another name.")
    rubric, data = load_rubric(args.rubric), find_data(args.data)
    if (seconds := deadline(rubric)) + 10 > MAX_SECONDS:
        raise UserError(
            f"This rubric needs {seconds} s on Gradescope's half a CPU, and it allows at most "
            f"{MAX_SECONDS} s. Lower `seconds` under [limits], and build the handout again."
        )
    splits = [split for split in (open_split(data, "valid"), hidden_split(data, rubric)) if split]
    if args.retrain or rubric.retrain.counts:
        splits.append(open_split(data, "train"))
    script = (TEMPLATES / "run_autograder").read_text(encoding="utf-8")
    files: Files = {
        "setup.sh": (TEMPLATES / "setup.sh").read_text(encoding="utf-8"),  # with Unix line ends
        "run_autograder": script.replace("@DEADLINE@", str(seconds)),
        "autograder.py": PROJECT / "course" / "autograder.py",
        "data/name.txt": data.resolve().name,
        **grader_files(rubric),
        **data_files(*splits),
    }
    write_zip(files, target)
    print(f"Wrote {target}, with {' and '.join(f'{s.folder.name}/' for s in splits)} of {data}.")
    print("It holds the labels: upload it to Gradescope and give it to nobody else.")
    if seconds + 10 > SECONDS:
        print(f"Raise Gradescope's time limit to {math.ceil(seconds / 60) + 1} minutes or more.")
    if (memory := rubric.limits.memory_mb + OWN_MB) > MEMORY_MB:
        print(f"Choose a container with {memory:,g} MB or more in Gradescope's settings.")
