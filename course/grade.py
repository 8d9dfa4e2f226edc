"""python -m course grade: official grading of a whole class."""

import argparse
import hashlib
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from course import canvas
from course.batch import GRADER_ERROR, Batch
from course.overview import overview_page
from course.roster import Student, read_roster
from course.sheets import NOT_SUBMITTED, Row, write_grades
from grader.official import hidden_split, official_launcher
from grader.page import html_report
from grader.rubric import Rubric, load_rubric
from grader.scoring import judge
from upconv.cli import UserError
from upconv.dataset import Split, find_data
from upconv.files import write_text
from upconv.machine import core_count


def page_name(student: Student) -> str:
    """A file name that is safe everywhere, and that no other student has."""
    unique = student.id or hashlib.sha256(ascii(student.file).encode()).hexdigest()[:6]
    name = re.sub(r"\W+", "-", f"{student.name[:40]}-{unique}").strip("-")
    return f"feedback/{name}.html"


def grade_students(
    students: list[Student], data: Path, rubric: Rubric, args: argparse.Namespace, scratch: Path
) -> Iterator[Row]:
    """Writes each student's feedback page on the way."""
    yield from (Row(student, NOT_SUBMITTED) for student in students if student.path is None)
    by_path = {student.path: student for student in students if student.path is not None}
    valid = Split(data, "valid")
    batch = Batch(valid, hidden_split(data, rubric), rubric.limits, args.output / "evidence")
    args.output.mkdir(parents=True, exist_ok=True)
    private = [args.submissions, args.output, scratch]
    # As many at a time as fit, even if each takes all the memory that it may.
    fitting = int(psutil.virtual_memory().total / 2**20 / (rubric.limits.memory_mb + 1000))
    jobs = args.jobs or max(min(core_count(), fitting), 1)
    make_launcher = partial(official_launcher, data, private, args.trust)
    for path, evidence in batch.run(list(by_path), make_launcher, jobs):
        student = by_path[path]
        if evidence.status == GRADER_ERROR:
            yield Row(student, evidence.status, evidence.message)
            continue
        result = judge(evidence, rubric, data.resolve().name, official=True)
        page = page_name(student)
        write_text(args.output / page, html_report(result, valid, f"Feedback for {student.name}"))
        if evidence.test_failure:
            note = f"{student.note}; on test: {evidence.test_failure}".lstrip("; ")
            student = replace(student, note=note)
        measured = (result.miou(), result.miou("test"), result.parameters, evidence.weights_hash)
        yield Row(student, result.status, result.message, result.score, *measured, page)
    print(f"Ran {batch.ran} of {len(by_path)} submissions; the others were unchanged.")


def main(args: argparse.Namespace) -> int:
    if args.output.resolve().is_relative_to(args.submissions.resolve()):
        raise UserError(f"{args.output} lies among the submissions. Give -o a folder beside them.")
    rubric, data = load_rubric(args.rubric), find_data(args.data)
    gradebook = canvas.read_gradebook(args.gradebook, args.assignment) if args.gradebook else None
    with tempfile.TemporaryDirectory(prefix="upconv-class-") as scratch:
        students = read_roster(args.submissions, Path(scratch))
        if gradebook:
            students = canvas.enrol(students, gradebook)
        rows = list(grade_students(students, data, rubric, args, Path(scratch)))
    rows.sort(key=lambda row: (row.student.name.casefold(), row.student.id, row.student.file))

    output, name = args.output, data.resolve().name
    for page in set(output.glob("feedback/*.html")) - {output / row.page for row in rows}:
        page.unlink()  # under an earlier name, it would show an earlier score
    write_grades(output / "grades.csv", rows, name)
    write_text(output / "overview.html", overview_page(rows, rubric, name))
    good = sum(row.status == "ok" for row in rows)
    size = f"{len(rows)} student{'s' * (len(rows) != 1)}"
    print(f"{size} on {data}: {good} graded normally, {len(rows) - good} not.")
    print(f"Wrote grades.csv, overview.html and feedback/ in {output}.")
    points = rubric.score.points
    for remark in canvas.write_import(
        output / "canvas.csv", rows, points, gradebook, args.assignment
    ):
        print(remark)
    for label, names in (
        ("Not submitted", [r.student.name for r in rows if r.status == NOT_SUBMITTED]),
        ("Not in the gradebook", [r.student.file for r in rows if "gradebook" in r.student.note]),
        (
            "No score yet; see grades.csv",
            [r.student.name for r in rows if r.status == GRADER_ERROR],
        ),
    ):
        if names:
            print(f"{label} ({len(names)}): {'; '.join(names)}")
    return 2 if any(row.status == GRADER_ERROR for row in rows) else 0
