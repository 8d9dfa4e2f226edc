"""Canvas. A download names files <name>[_LATE]_<user id>_<attachment id>_<file>."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from course.platforms.base import (
    EXPORT,
    Gradebook,
    Person,
    Platform,
    Rows,
    Scores,
    Upload,
    find_column,
    letters,
    maximum,
)
from course.tables import Table
from upconv.errors import UserError

POINTS_POSSIBLE, DEFAULT_TITLE = "Points Possible", "Semantic segmentation"
FILE = r"(?:(?P<order>\d+)_(?P<file>.+)|(?:text|link)\.html)"
ANONYMOUS = re.compile(rf"(?P<late>LATE_)?(?P<name>anon)_(?P<id>[^_]+)_{FILE}", re.DOTALL)
AFTER_NAME = re.compile(rf"(?P<late>_LATE)?_(?P<id>\d+)_{FILE}", re.DOTALL)
RENAMED = re.compile(r"(-\d+|-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})+(?=\.\w+$)")
NAMING = "Say which it is: --naming canvas, canvas-groups or plain. Or give --gradebook."


def _readings(entry: Path) -> list[Upload]:
    """Every way to read a name. A name or a file name with numbers in it allows several."""

    def upload(name: str, match: re.Match[str]) -> Upload:
        file = RENAMED.sub("", match["file"] or entry.name)  # a second models.py is models-1.py
        order, late = int(match["order"] or 0), bool(match["late"])
        return Upload(name, match["id"], entry, file, order, None, late, entry.name)

    if match := ANONYMOUS.fullmatch(entry.name):
        return [upload("anon", match)]
    matches = (AFTER_NAME.fullmatch(entry.name, start) for start in range(len(entry.name)))
    found = [upload(entry.name[: match.start()], match) for match in matches if match]
    return [reading for reading in found if reading.late][:1] or found


class Canvas(Platform):
    name = "canvas"

    def __init__(self, naming: str | None = None) -> None:
        """`naming` is what the instructor has said, which settles every doubt."""
        self.naming = naming

    def _choose(self, readings: list[Upload], clear: list[Upload], names: dict[str, str]) -> Upload:
        """By the gradebook, or else by the attachment ids, which are close within one download."""
        orders = [upload.order for upload in clear if upload.order]
        low, high = min(orders, default=0) / 2, max(orders, default=0) * 2
        enrolled = [r for r in readings if r.id in names]
        for fitting in (
            [r for r in enrolled if letters(r.student) == letters(names[r.id])],
            [r for r in readings if any((r.student, r.id) == (u.student, u.id) for u in clear)],
            enrolled,
        ):
            if len(fitting) == 1:
                return fitting[0]
        if self.naming:  # a group's name may end in a number, and a person's does not
            return readings[self.naming == "canvas-groups"]
        if len(fitting := [r for r in readings if low <= (r.order or 0) <= high]) == 1:
            return fitting[0]
        ids = " or ".join(f"{reading.student!r} with the id {reading.id}" for reading in readings)
        raise UserError(f"{readings[0].entry} can be read as {ids}. {NAMING}")

    def uploads(self, entries: Sequence[Path], gradebook: Gradebook | None) -> list[Upload]:
        names = {person.id: person.name for person in gradebook.people} if gradebook else {}
        every = list(filter(None, map(_readings, entries)))
        clear = [readings[0] for readings in every if len(readings) == 1]
        found = clear + [self._choose(readings, clear, names) for readings in every if readings[1:]]
        if self.naming:
            return found
        # Two names with one id, as in ann_2027_01_hw.zip and bo_2027_01_hw.zip, are not Canvas's.
        called, zips = defaultdict(set), defaultdict(set)
        for upload in found:
            called[upload.id].add(upload.student)
        found = [upload for upload in found if len(called[upload.id]) == 1]
        for upload in found:
            if upload.path.is_dir() or upload.name.lower().endswith(".zip"):
                zips[upload.student, upload.id].add(upload.name)
        for (name, user), files in zips.items():
            alone = len({other for other, _ in zips}) == 1 and name != "anon"
            doubtful = len(files) > 1 and (alone or len(files) > max(len(zips), 3))
            if doubtful and letters(name) != letters(names.get(user, "")):
                first, second, *_ = (f"{name}_{user}_..._{file}" for file in sorted(files))
                raise UserError(
                    f"{first} and {second} could be one Canvas student's uploads, or the work of "
                    f"different students. {NAMING}"
                )
        return found

    def is_header(self, row: list[str], next_row: list[str]) -> bool:
        headings = {cell.casefold() for cell in row}
        return "id" in headings and not headings.isdisjoint(("student", "lastname"))

    def gradebook(self, table: Table, assignment: str | None, points: float | None) -> Gradebook:
        titles = {h: m.groups() for h in table.header if (m := re.fullmatch(r"(.*) \((\d+)\)", h))}
        column, people, possible = find_column(table, titles, assignment), [], ""
        name_columns = [table.column(heading) for heading in ("Student", "LastName", "FirstName")]
        for number, cells in table.rows.items():
            name = ", ".join(filter(None, (cells[c] for c in name_columns if c)))
            user = cells[table.column("ID")].removesuffix(".0")
            if name.casefold() == POINTS_POSSIBLE.casefold():
                possible = cells[column]
            elif name or user:  # or else it is the row with the posting policy
                if not re.fullmatch("[1-9][0-9]*", user):
                    raise UserError(f"{table.path}, row {number}: {user!r} is no ID. {EXPORT}")
                logins = [
                    cells[c] for h in ("SIS User ID", "SIS Login ID") if (c := table.column(h))
                ]
                people += [Person(name, user, cells, logins)] * (name != "Student, Test")
        return Gradebook(table, column, maximum(table, possible, points), people)

    def import_rows(self, gradebook: Gradebook, scores: Scores) -> Rows:
        section = gradebook.table.column("Section")
        return [
            ["Student", "ID", "Section", gradebook.column],
            [f"    {POINTS_POSSIBLE}", "", "", f"{gradebook.points:g}"],
            *([p.name, p.id, section and p.cells[section], score] for p, score in scores),
        ]

    def feedback_name(self, upload: Upload) -> str | None:
        """Canvas takes the first two parts that are all digits for the two ids."""
        name = re.sub(r"[\W\d_]", "", upload.student) or "student"
        known = upload.order and upload.id.isdecimal() and upload.student != "anon"
        return f"{name}_{upload.id}_{upload.order:d}_feedback.html" if known else None


def new_gradebook(
    people: list[Person], title: str | None, points: float | None, rubric_points: float
) -> Gradebook:
    """For want of an export. An assignment that exists keeps its own points, whatever a file says,
    so unless --points gives them, the column gets a title that no such assignment has.
    """
    column = (title or DEFAULT_TITLE) + ("" if points else f", out of {rubric_points:g}")
    return Gradebook(Table(Path(), [], {}, ","), column, points or rubric_points, people)
