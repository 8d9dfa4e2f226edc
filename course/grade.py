"""python -m course grade: official grading of a whole class, from the download to the import."""

import argparse
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import psutil

from course import findings
from course.adjustments import read_adjustments
from course.batch import GRADER_ERROR, Batch
from course.ledger import Ledger
from course.overview import decisions, give_aliases, leaderboard_page, overview_page
from course.platforms import read_gradebook
from course.platforms.base import Gradebook, Person, Platform
from course.platforms.canvas import new_gradebook
from course.policy import NOT_SUBMITTED, Grade, decide
from course.returning import grades_csv, write_feedback_zip, write_import
from course.roster import Student, enrol, read_roster
from grader.evidence import Evidence
from grader.official import hidden_split, official_launcher
from grader.page import html_report
from grader.retrain import MEMORY_MB
from grader.rubric import Rubric, load_rubric
from grader.scoring import Result, judge, with_retraining
from upconv.cli import find_data
from upconv.data.dataset import Split, open_split
from upconv.errors import UserError
from upconv.files import scratch_folder, short_hash
from upconv.machine import core_count


def page_name(student: Student) -> str:
    """A file name that is safe everywhere, and that no other student has."""
    unique = student.id if re.fullmatch("[a-z0-9]+", student.id) else short_hash(student.key)[:6]
    name = re.sub(r"\W+", "-", f"{student.name[:40]}-{unique}").strip("-")
    return f"feedback/{name}.html"


def _read_class(
    args: argparse.Namespace, rubric: Rubric, scratch: Path
) -> tuple[Platform, Gradebook | None, list[Student]]:
    exporter, gradebook = None, None
    if args.gradebook:
        exporter, gradebook = read_gradebook(args.gradebook, args.assignment, args.points)
    platform, students = read_roster(
        args.submissions, scratch, rubric.limits, args.naming, gradebook
    )
    named = sum(student.on_platform for student in students)
    counts = [f"{platform.name} for {named}"] * bool(named)
    counts += [f"one file or folder each for {len(students) - named}"] * (named < len(students))
    print(f"Naming: {', and '.join(counts)} students. To change that, give --naming.", flush=True)
    if exporter and gradebook:
        if platform.name not in (exporter.name, Platform.name):
            raise UserError(f"{args.gradebook} is from {exporter.name}, and the download is not.")
        return exporter, gradebook, enrol(students, exporter, gradebook)
    if platform.name == "canvas":
        for student in students:
            if student.on_platform and student.name != "anon":
                student.person = Person(student.name, student.id, {})
        if people := [student.person for student in students if student.person]:
            gradebook = new_gradebook(people, args.assignment, args.points, rubric.score.points)
    return platform, gradebook, students


def _results(
    students: Sequence[Student], batch: Batch, data: str, retraining: bool
) -> dict[Path, Result]:
    """Every attempt is scored, so that choosing another one needs no new run."""
    paths = list(dict.fromkeys(attempt.path for s in students for attempt in s.attempts))
    judged = partial(judge, rubric=batch.rubric, info=batch.valid.info, data=data, official=True)
    results = {path: judged(evidence) for path, evidence in batch.score(paths).items()}
    for path, evidence in batch.retrain(paths).items() if retraining else ():
        if evidence.status == GRADER_ERROR and batch.rubric.retrain.counts:
            results[path] = judged(evidence)  # the score depends on it, so there is none yet
        else:
            results[path] = with_retraining(results[path], judged(evidence))
    return results


def _write_page(grade: Grade, batch: Batch, valid: Split, data: str, ledger: Ledger) -> None:
    nothing = Evidence(NOT_SUBMITTED, "Nothing was handed in.")
    result = grade.result or judge(nothing, batch.rubric, valid.info, data)
    grade.page, title = page_name(grade.student), f"Feedback for {grade.student.name}"
    account = [("Leaderboard alias", grade.alias)] * bool(result.retrained) + grade.account
    again = result.retrained and result.retrained.evidence
    inputs = batch.setting, batch.rubric, result.evidence, again, account, title, data
    ledger.write_page(grade.page, inputs, partial(html_report, result, valid, title, account))


def _changes(grades: Sequence[Grade], ledger: Ledger) -> list[str]:
    """Whose score differs from the last run's, and which steps of their account do."""
    before, lines = ledger.record.accounts, []
    now = ledger.record.accounts = {grade.student.key: dict(grade.account) for grade in grades}
    for grade in grades if before else ():
        old, new = before.get(grade.student.key, {}), now[grade.student.key]
        steps = {
            label: f"{old.get(label, 'none')} -> {new.get(label, 'none')}"
            for label in new | old
            if old.get(label) != new.get(label)
        }
        if final := steps.pop("Final score", None):
            why = "; ".join(f"{label}: {step}" for label, step in steps.items())
            lines.append(f"Changed: {grade.student.label}, {final} ({why if old else 'new'}).")
    return lines


def main(args: argparse.Namespace) -> int:
    if args.output.resolve().is_relative_to(args.submissions.resolve()):
        raise UserError(f"{args.output} lies among the submissions. Give -o a folder beside them.")
    rubric, data, ledger = load_rubric(args.rubric), find_data(args.data), Ledger(args.output)
    valid, name, store = open_split(data, "valid"), data.resolve().name, args.output / "evidence"
    retraining = args.retrain or rubric.retrain.counts
    if not args.adjustments and Path(ledger.record.adjustments).is_file():  # decisions last
        args.adjustments = Path(ledger.record.adjustments)
        print(f"Using the last run's adjustments, {args.adjustments}.")
    with scratch_folder() as scratch:
        platform, gradebook, students = _read_class(args, rubric, scratch)
        adjustments = read_adjustments(args.adjustments, students)
        earlier = dict(findings.earlier_work(args.earlier or (), rubric.limits))
        args.output.mkdir(mode=0o700, parents=True, exist_ok=True)
        # As many at a time as fit, even if each takes all the memory that it may.
        each = max(rubric.limits.memory_mb, MEMORY_MB * retraining) + 500
        jobs = args.jobs or max(
            min(core_count(), int(psutil.virtual_memory().total / 2**20 / each)), 1
        )
        launcher = partial(
            official_launcher, data, [args.submissions, args.output, scratch], args.trust
        )
        batch = Batch(valid, hidden_split(data, rubric), rubric, store, launcher, jobs)
        grades = decide(
            students, _results(students, batch, name, retraining), adjustments, rubric.late
        )

    remarks = []
    try:
        give_aliases(grades, ledger.record.salt)
        for grade in grades:
            if grade.score is not None:
                _write_page(grade, batch, valid, name, ledger)
        if gradebook:
            remarks += write_import(grades, rubric.score.points, platform, gradebook, ledger)
        if platform.name != Platform.name and not args.gradebook:
            remarks.append(
                "To fill in your assignment on the platform, give its export as --gradebook."
            )
        remarks += write_feedback_zip(grades, platform, ledger)
        ledger.write("grades.csv", grades_csv(grades, name, retraining))
        copies = findings.similar_code(grades, earlier, store)
        ledger.write("overview.html", overview_page(grades, copies, rubric, name))
        if retraining:
            ledger.write("leaderboard.html", leaderboard_page(grades, rubric))
        ledger.remove_outdated()
        remarks += _changes(grades, ledger)
        ledger.record.adjustments = str(args.adjustments.resolve()) if args.adjustments else ""
    finally:
        ledger.save()

    good, size = (
        sum(g.status == "ok" for g in grades),
        f"{len(grades)} student{'s' * (len(grades) != 1)}",
    )
    print(f"{size} on {data}: {good} graded normally, {len(grades) - good} not.")
    pages = "overview.html, leaderboard.html" if retraining else "overview.html"
    print(
        f"Wrote grades.csv, {pages} and feedback/ in {args.output}.",
        *remarks,
        *ledger.remarks,
        sep="\n",
    )
    if absent := [grade.student.name for grade in grades if grade.status == NOT_SUBMITTED]:
        print(f"Not submitted ({len(absent)}): {'; '.join(absent)}")
    for grade, text in decisions(grades):
        print(f"Needs a decision: {grade.student.label}: {text}")
    return 2 if any(grade.status == GRADER_ERROR for grade in grades) else 0
