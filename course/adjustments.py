"""The instructor's decisions about single students, from a CSV file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path

from course.platforms.base import words
from course.roster import Student
from course.tables import Cells, read_number, read_table, read_time
from upconv.errors import UserError

COLUMNS = ("student", "score", "add", "late_days", "submitted", "partner", "attempt", "note")


@dataclass
class Adjustment:
    score: float | None = None  # replaces the grader's, and any late penalty
    add: float = 0
    late_days: float = 0  # an extension
    submitted: datetime | None = None  # for a platform whose download has no times
    attempt: int | None = None  # counted from 1
    partners: set[str] = field(default_factory=set)  # by Student.key
    notes: list[str] = field(default_factory=list)


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.casefold())


def _exact(name: str) -> str:
    """A spreadsheet drops the zeros before an id, and may put .0 after it."""
    name = " ".join(name.casefold().split())
    return match[1] if (match := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)) else name


class _Directory:
    def __init__(self, students: Sequence[Student]) -> None:
        self.exact: dict[str, list[Student]] = defaultdict(list)
        self.loose: dict[str, list[Student]] = defaultdict(list)
        for student in students:
            names = [student.name, student.id, student.label, *(a.file for a in student.attempts)]
            names += [attempt.upload.student for attempt in student.attempts]
            names += student.person.logins if student.person else ()
            for name in set(map(_exact, filter(None, names))):
                self.exact[name].append(student)
            self.loose[" ".join(words(student.name))].append(student)

    def find(self, name: str) -> Student:
        found = self.exact.get(_exact(name)) or self.loose.get(" ".join(words(name)), [])
        if len(found) > 1:
            options = " or ".join(student.label for student in found)
            raise ValueError(f"{name!r} could be {options}. Use an id or a file name")
        if not found:
            close = get_close_matches(_exact(name), self.exact, 1)
            hint = f" Did you mean {self.exact[close[0]][0].label}?" if close else ""
            raise ValueError(
                f"there is no student {name!r}.{hint} Use a name or id from grades.csv"
            )
        return found[0]


def _number(cells: Cells, column: str) -> float:
    number = read_number(cells[column])
    if number is None or (number < 0 and column != "add"):
        raise ValueError(f"{column} must be a number such as 12.5, not {cells[column]!r}")
    return number


def _attempt(text: str, student: Student) -> int:
    for number, attempt in reversed(list(enumerate(student.attempts, 1))):
        if _exact(text) in map(_exact, (str(number), attempt.file)):
            return number
    known = "; ".join(f"{n} is {a.file}" for n, a in enumerate(student.attempts, 1)) or "none"
    raise ValueError(f"{student.label} has no attempt {text!r}. The attempts are: {known}")


def _apply(cells: Cells, directory: _Directory, adjustments: dict[str, Adjustment]) -> None:
    student = directory.find(cells.get("student", ""))
    own = adjustments[student.key]
    values: dict[str, object] = {n: _number(cells, n) for n in ("score", "late_days") if n in cells}
    if "attempt" in cells:
        values["attempt"] = _attempt(cells["attempt"], student)
    if "submitted" in cells:
        if (time := read_time(cells["submitted"])) is None:
            raise ValueError(f"write the time as 2027-03-01 23:59, not {cells['submitted']!r}")
        values["submitted"] = time
    for name, value in values.items():
        if getattr(own, name) not in (getattr(Adjustment(), name), value):
            raise ValueError(f"an earlier row gives {student.label} another {name}. Keep one")
        setattr(own, name, value)
    own.add += _number(cells, "add") if "add" in cells else 0
    own.notes += [cells["note"]] if "note" in cells else []
    if "partner" in cells:
        if (partner := directory.find(cells["partner"])) is student:
            raise ValueError(f"{student.label} cannot be their own partner")
        group = {student.key, partner.key, *own.partners, *adjustments[partner.key].partners}
        for key in group:
            adjustments[key].partners = group - {key}


def read_adjustments(path: Path | None, students: Sequence[Student]) -> dict[str, Adjustment]:
    """By Student.key, with an empty one for any other student. A student may have several rows."""
    adjustments: dict[str, Adjustment] = defaultdict(Adjustment)
    if path is None:
        return adjustments
    table = read_table(path, lambda row, _: "student" in map(_heading, row), "a column `student`")
    for heading in table.header:
        if _heading(heading) not in COLUMNS:
            raise UserError(f"{path} has the unknown column {heading!r}. Use {', '.join(COLUMNS)}.")
    directory = _Directory(students)
    for number, row in table.rows.items():
        try:
            _apply({_heading(h): cell for h, cell in row.items() if cell}, directory, adjustments)
        except ValueError as error:
            raise UserError(f"{path}, row {number}: {error}.") from error
    return adjustments
