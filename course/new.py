"""python -m course new: an assignment for the instructor to edit."""

import argparse
import re
from collections.abc import Sequence

from course.packing import Files, homework_files, write_folder
from course.text import assignment_files
from grader.rubric import ASSIGNMENT, OWN_RUBRIC, RUBRIC, load_rubric
from upconv.cli import BUILTIN, find_data
from upconv.data.info import INFO_FILE, read_info
from upconv.files import require_free


def with_classes(source: str, classes: Sequence[str]) -> str:
    """models.py with its line for the number of classes brought up to date."""
    names = " ".join(", ".join(classes).split())
    line = f"CLASSES = {len(classes)}" + f"  # {names}" * (len(names) < 80)
    return re.sub(r"(?m)^CLASSES = \d+.*", lambda _: line, source)


def main(args: argparse.Namespace) -> None:
    require_free(args.folder)
    rubric, data = load_rubric(args.rubric), find_data(args.data)
    files: Files = assignment_files(data, rubric)
    files[ASSIGNMENT.name] = files.pop("README.md")
    files[OWN_RUBRIC.name] = RUBRIC if rubric == load_rubric(RUBRIC) else rubric.as_toml()
    homework = homework_files()
    source = homework["homework/models.py"].read_text("utf-8-sig")
    files |= {**homework, "homework/models.py": with_classes(source, read_info(data).classes)}
    if data != BUILTIN:
        paths = [p for split in ("train", "valid", "test") for p in data.glob(f"{split}/*.png")]
        paths += data.glob(INFO_FILE)
        files |= {f"data/{path.relative_to(data).as_posix()}": path for path in paths}
    write_folder(files, args.folder)
    print(f"Wrote {args.folder}, with homework/, {ASSIGNMENT} and {OWN_RUBRIC} for you to edit.")
    print(f"Run the other commands in that folder. They then use its rubric and {data}.")
