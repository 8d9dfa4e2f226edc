"""From each attempt's result to a student's final score, with an account of every step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from course.adjustments import Adjustment
from course.batch import GRADER_ERROR
from course.roster import Attempt, Student
from grader.rubric import Late
from grader.scoring import Result

NOT_SUBMITTED = "not_submitted"


@dataclass(frozen=True)
class Work:
    """One attempt, as the grader and the late policy see it."""

    author: Student
    number: int
    attempt: Attempt
    result: Result
    time: datetime | None
    days_late: int | None  # None if that is not known
    penalty: float
    doubt: str = ""

    @property
    def score(self) -> float:
        return max(self.result.score - self.penalty, 0)


@dataclass
class Grade:
    student: Student
    adjustment: Adjustment
    work: Work | None = None
    score: float | None = None  # None if there is nothing to score, or the grader was at fault
    account: list[tuple[str, str]] = field(default_factory=list)  # the student sees it too
    doubts: list[str] = field(default_factory=list)  # only the instructor sees them
    page: str = ""
    alias: str = ""

    @property
    def result(self) -> Result | None:
        return self.work.result if self.work else None

    @property
    def status(self) -> str:
        return self.result.status if self.result else NOT_SUBMITTED


def _lateness(
    time: datetime | None, marked_late: bool | None, late: Late, extension: float
) -> tuple[int | None, str]:
    """The days late, and what is in doubt about them."""
    has_penalty = late.penalty(1) > 0
    if time and (due := late.due):
        if not (time.tzinfo and due.tzinfo):  # the download's times are in the due time's zone
            time, due = time.replace(tzinfo=None), due.replace(tzinfo=None)
        return late.days((time - due).total_seconds(), extension), ""
    if marked_late:
        days = int(not extension)
        unclear = has_penalty and (late.penalty_per_day or late.grace_minutes or extension)
        doubt = (
            f"late by an unknown time, counted as {days} day{'s' * (days != 1)}; give `submitted`"
        )
        return days, doubt if unclear else ""
    if marked_late is None:
        missing = "`due` in the rubric" if time else "`submitted` in the adjustments"
        return None, f"the late policy was not applied; it needs {missing}" * has_penalty
    return 0, ""


def _works(
    student: Student, own: Adjustment, extension: float, results: Mapping[Path, Result], late: Late
) -> list[Work]:
    works = []
    for number, attempt in enumerate(student.attempts, 1):
        time, is_last = attempt.upload.time, number == len(student.attempts)
        if is_last and student.person:
            time = time or student.person.time
        if number == (own.attempt or len(student.attempts)):
            time = own.submitted or time
        days, doubt = _lateness(time, attempt.upload.late, late, extension)
        penalty = late.penalty(days or 0)
        works.append(
            Work(student, number, attempt, results[attempt.path], time, days, penalty, doubt)
        )
    return works


def _choose(works: list[Work], own: Adjustment, late: Late) -> tuple[Work, str, str]:
    """The attempt that counts, the reason, and what is in doubt about it."""
    if own.attempt:
        return works[own.attempt - 1], "your instructor chose it", ""
    unordered = len(works) > 1 and any(work.attempt.upload.order is None for work in works)
    by_best = late.attempt == "best" or unordered
    if unscored := [
        w for w in (works if by_best else works[-1:]) if w.result.status == GRADER_ERROR
    ]:
        return unscored[0], "it has not been scored yet", ""
    if by_best:
        doubt = "the order of the uploads is unknown, so the best one counts" * unordered
        return max(works[::-1], key=lambda work: work.score), "it has the best score", doubt
    working = [work for work in works if work.result.status in ("ok", GRADER_ERROR)]
    chosen = works[-1] if late.attempt == "latest" else (working or works)[-1]
    if chosen is not works[-1]:
        reason = f"the latest one, {works[-1].attempt.file}, failed ({works[-1].result.status})"
        return chosen, reason, f"attempt {chosen.number} counts, because {reason}"
    best = max(works, key=lambda work: work.score)
    doubt = f"the latest attempt counts, but attempt {best.number} would score {best.score:g}"
    return chosen, "it is the latest", doubt * (best.score > chosen.score)


def _account(grade: Grade, reason: str) -> None:
    work, own, account = grade.work, grade.adjustment, grade.account
    if work is None:
        account.append(("Graded file", "none was handed in"))
    else:
        account.append(("Graded file", work.attempt.file))
        if work.author is not grade.student:
            account.append(("Handed in by", f"your partner, {work.author.name}"))
        if (count := len(work.author.attempts)) > 1:
            account.append(("Attempt", f"{work.number} of {count}, because {reason}"))
        when = f"{work.time:%Y-%m-%d %H:%M}" if work.time else "the download gives no time"
        if work.attempt.upload.late is not None and not work.time:
            when = "late" if work.attempt.upload.late else "on time"
        account.append(("Handed in", when))
        if work.result.status != GRADER_ERROR:
            grade.score = work.score
            account.append(("Grader's score", f"{work.result.score:g}"))
        if own.late_days:
            account.append(("Extension", f"{own.late_days:g} days"))
        if work.days_late:
            lost = f"-{work.penalty:g}" if work.penalty else "no penalty"
            account.append(("Late", f"{work.days_late} day{'s' * (work.days_late > 1)}: {lost}"))
    if own.score is not None:
        grade.score = own.score
        account.append(("Set by your instructor", f"{own.score:g}"))
    if own.add:
        account.append(("Added by your instructor", f"{own.add:+g}"))
        if grade.score is not None or work is None:
            grade.score = max((grade.score or 0) + own.add, 0)
    account += [("Note", note) for note in own.notes]
    if grade.score is not None:
        grade.score = round(float(grade.score), 2)
        account.append(("Final score", f"{grade.score:g}"))


def decide(
    students: Sequence[Student],
    results: Mapping[Path, Result],
    adjustments: Mapping[str, Adjustment],
    late: Late,
) -> list[Grade]:
    """Partners share the longest extension. One who handed in nothing gets the other's work."""
    choices, extensions = {}, {}
    for student in students:
        own = adjustments[student.key]
        days = extensions[student.key] = max(
            adjustments[k].late_days for k in (student.key, *own.partners)
        )
        if works := _works(student, own, days, results, late):
            choices[student.key] = _choose(works, own, late)
    grades = []
    for student in students:
        own = replace(adjustments[student.key], late_days=extensions[student.key])
        grade, reason = Grade(student, own, doubts=list(student.doubts)), ""
        shared = [choices[key] for key in sorted(own.partners) if key in choices]
        mine = choices.get(student.key)
        if mine is None or (mine[0].result.status == "missing_model" and shared):
            mine = max(shared, key=lambda choice: choice[0].score, default=None)
        if mine:
            grade.work, reason, doubt = mine
            if own.score is None:
                grade.doubts += filter(None, (doubt, grade.work.doubt))
                if any(work.score > grade.work.score for work, _, _ in shared):
                    grade.doubts.append("a partner handed in other work, which scores more")
        _account(grade, reason)
        grades.append(grade)
    return sorted(grades, key=lambda grade: (grade.student.name.casefold(), grade.student.key))
