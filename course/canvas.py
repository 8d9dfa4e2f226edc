"""Read Canvas's export of the gradebook, and write the file that it imports."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from course.roster import Student
from course.sheets import Row, write_csv
from upconv.cli import UserError

DEFAULT_TITLE = "Semantic segmentation"
POINTS_POSSIBLE = "Points Possible"
EXPORT = "Export it again (Grades, Export) and give that file as it comes."
MAX_BYTES = 50_000_000


@dataclass(frozen=True)
class Gradebook:
    column: str  # "Title (id)"
    points: float
    students: dict[str, dict[str, str]]  # by Canvas id: the row's cells by heading


def _find_column(header: list[str], wanted: str | None, path: Path) -> str:
    titles = {cell: m.groups() for cell in header if (m := re.fullmatch(r"(.*) \((\d+)\)", cell))}
    matches = [
        column
        for column, names in titles.items()
        if wanted is None or wanted.strip().casefold() in map(str.casefold, (column, *names))
    ]
    if len(matches) != 1:
        raise UserError(
            f"{path}: name one assignment with --assignment, by its title or its id. "
            f"It has: {'; '.join(matches or titles) or 'none; create it in Canvas first'}."
        )
    return matches[0]


def _read_rows(path: Path) -> list[list[str]]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes. Is it the gradebook?")
    try:
        text = path.read_text(encoding="utf-8-sig")
        # Canvas takes its separator from the user's settings, and puts it after "Student".
        start = re.match(r'\s*"?Student"? *([,;\t])', text)
        if not start:
            raise UserError(f"{path} does not begin with Canvas's Student column. {EXPORT}")
        reader = csv.reader(io.StringIO(text), delimiter=start[1], skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} is not a UTF-8 CSV file: {error}. {EXPORT}") from error


def read_gradebook(path: Path, assignment: str | None) -> Gradebook:
    header, *rows = _read_rows(path)
    column = _find_column(header, assignment, path)
    for heading in ("ID", "Section", column):
        if header.count(heading) != 1:
            raise UserError(f"{path} needs exactly one column {heading}. {EXPORT}")
    students, points = {}, ""
    for row in rows:
        if len(row) <= header.index(column) or any(row[len(header) :]):
            raise UserError(f"{path}: the row {row[0]!r} does not fit the headings. {EXPORT}")
        cells = dict(zip(header, row, strict=False))
        if cells["Student"] == POINTS_POSSIBLE:
            points = cells[column]
        elif cells["Student"] or cells["ID"]:  # else the row with the posting policy
            if not re.fullmatch("[1-9][0-9]*", cells["ID"]) or cells["ID"] in students:
                problem = f"{cells['Student']!r} has the ID {cells['ID']!r}"
                raise UserError(f"{path}: {problem}, which is no id or is there twice. {EXPORT}")
            students[cells["ID"]] = cells
    if not re.fullmatch(r"[1-9][0-9]*([.,][0-9]{1,2})?", points):
        raise UserError(
            f"{path}: {POINTS_POSSIBLE} for {column} is {points!r}. Give the assignment its "
            f"points in Canvas. {EXPORT}"
        )
    return Gradebook(column, float(points.replace(",", ".")), students)


def enrol(students: Sequence[Student], gradebook: Gradebook) -> list[Student]:
    """The roster with the gradebook's names, and with everyone who handed in nothing."""
    logins = {
        cells[heading].casefold(): canvas_id
        for canvas_id, cells in gradebook.students.items()
        for heading in ("SIS User ID", "SIS Login ID")
        if cells.get(heading)
    }
    enrolled, seen = [], {student.id for student in students if student.system == "canvas"}
    for student in students:
        canvas_id = logins.get(student.name.casefold())  # a plain zip, named after the login
        if not student.system and canvas_id and canvas_id not in seen:
            student = replace(student, id=canvas_id, system="login")
            seen.add(canvas_id)
        if student.system in ("canvas", "login") and student.id in gradebook.students:
            enrolled.append(replace(student, name=gradebook.students[student.id]["Student"]))
        else:
            note = "; ".join(filter(None, (student.note, "not in the gradebook")))
            enrolled.append(replace(student, note=note))
    absent = [canvas_id for canvas_id in gradebook.students if canvas_id not in seen]
    return enrolled + [Student(gradebook.students[i]["Student"], i, "login") for i in absent]


def write_import(
    path: Path, rows: Sequence[Row], points: float, gradebook: Gradebook | None, title: str | None
) -> list[str]:
    """Students without a score are left out, so that Canvas keeps what it has. Returns remarks."""
    lines: list[list[object]] = []
    remarks, possible = [], gradebook.points if gradebook else points
    for row in rows:
        who = row.student
        if row.score is None or who.system not in ("canvas", "login"):
            continue
        cells = gradebook.students.get(who.id) if gradebook else {"Section": ""}
        if cells is None:
            continue
        if gradebook and cells[gradebook.column].upper() == "EX":
            remarks.append(f"{who.name} is excused in Canvas, so {path.name} leaves them out.")
        else:
            lines.append(
                [who.name, who.id, cells["Section"], round(row.score * possible / points, 2)]
            )
    if possible != points:
        remarks.append(f"{path.name} is scaled from {points:g} points to Canvas's {possible:g}.")
    if lines or path.exists():
        column = gradebook.column if gradebook else title or DEFAULT_TITLE
        header = [
            ["Student", "ID", "Section", column],
            [f"    {POINTS_POSSIBLE}", "", "", f"{possible:g}"],
        ]
        write_csv(path, [*header, *lines])
        remarks.append(f"{path.name} has {len(lines)} scores for Canvas, under {column!r}.")
    return remarks
