"""python -m course gradescope: the zip to upload as Gradescope's autograder."""

import argparse
import math
import zipfile

from course.packing import PROJECT, TEMPLATES, Files, data_files, grader_files, write_zip
from grader.official import hidden_split
from grader.rubric import load_rubric
from upconv.cli import UserError
from upconv.dataset import Split, find_data

SPARE_SECONDS = 90  # for starting Python and unpacking, on half a CPU
GRADESCOPE_SECONDS = 600


def main(args: argparse.Namespace) -> None:
    target = args.target
    if target.suffix.lower() != ".zip":
        raise UserError(f"Gradescope takes a zip: name it {target.stem}.zip.")
    if target.exists() and not (
        zipfile.is_zipfile(target) and zipfile.Path(target, "run_autograder").exists()
    ):
        raise UserError(f"{target} already exists and is not an autograder. Give another name.")
    rubric, data = load_rubric(args.rubric), find_data(args.data)
    splits = [split for split in (Split(data, "valid"), hidden_split(data, rubric)) if split]
    deadline = math.ceil(rubric.limits.seconds) + SPARE_SECONDS
    script = (TEMPLATES / "run_autograder").read_text(encoding="utf-8")
    files: Files = {
        "setup.sh": (TEMPLATES / "setup.sh").read_text(encoding="utf-8"),  # with Unix line ends
        "run_autograder": script.replace("@DEADLINE@", str(deadline)),
        "autograder.py": PROJECT / "course" / "autograder.py",
        "data/name.txt": data.resolve().name,
        **grader_files(rubric),
        **data_files(*splits),
    }
    write_zip(files, target)
    print(f"Wrote {target}, with {' and '.join(f'{s.folder.name}/' for s in splits)} of {data}.")
    print("It holds the labels: upload it to Gradescope and give it to nobody else.")
    if deadline + 10 > GRADESCOPE_SECONDS:
        print(f"Raise Gradescope's time limit to {math.ceil(deadline / 60) + 1} minutes or more.")
