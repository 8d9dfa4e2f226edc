"""One row for each student, and CSV files that a spreadsheet opens as plain text."""

import csv
import io
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from course.roster import Student
from upconv.files import write_text

NOT_SUBMITTED = "not_submitted"
COLUMNS = "name id status late valid_iou test_iou parameters score file note message data".split()


@dataclass(frozen=True)
class Row:
    student: Student
    status: str
    message: str = ""
    score: float | None = None  # None if there is nothing to score, or the grader was at fault
    valid_iou: float | None = None
    test_iou: float | None = None
    parameters: int | None = None
    weights_hash: str = ""
    page: str = ""


def _as_text(cell: object) -> object:
    """An apostrophe stops a formula: at the start, or after a `;`, where some Excels split."""
    if not isinstance(cell, str):
        return cell
    return re.sub(r'(^|;)(?=[\s"]*[=+\-@])', r"\1'", re.sub(r"[^\S ]+|\0", " ", cell))


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """If it differs from the file that is there, which may have been edited, that becomes *.bak."""
    text = io.StringIO()
    text.write("\ufeff")  # tells Excel that this is UTF-8
    csv.writer(text).writerows([_as_text(cell) for cell in row] for row in rows)
    if path.exists() and path.read_bytes() != text.getvalue().encode(errors="replace"):
        shutil.copyfile(path, path.with_name(path.name + ".bak"))
    write_text(path, text.getvalue())


def write_grades(path: Path, rows: Sequence[Row], data: str) -> None:
    def cells(row: Row) -> list[object]:
        who = row.student
        late = ("yes" if who.late else "no") if who.system in ("canvas", "anonymous") else ""
        ious = [
            None if iou is None else round(100 * iou, 2) for iou in (row.valid_iou, row.test_iou)
        ]
        facts = [who.name, who.id, row.status, late, *ious, row.parameters, row.score]
        return [*facts, who.file, who.note, row.message, data]

    write_csv(path, [COLUMNS, *map(cells, rows)])
