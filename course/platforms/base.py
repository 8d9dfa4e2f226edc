"""What each course platform provides, and the records that they all use."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from course.tables import Cells, Table, read_number
from upconv.errors import UserError

EXPORT = "Export it again, and give that file as it comes."


@dataclass(frozen=True)
class Upload:
    """One file or folder of a download."""

    student: str
    id: str
    path: Path
    name: str  # as the student called it
    order: float | None = None  # a later upload has a larger one
    time: datetime | None = None
    late: bool | None = None  # as the platform marked it
    entry: str = ""  # its name at the top of the download


@dataclass(frozen=True)
class Person:
    """One student's row in an export."""

    name: str
    id: str
    cells: Cells
    logins: Sequence[str] = ()
    group: str = ""
    time: datetime | None = None  # of the last upload


@dataclass(frozen=True)
class Gradebook:
    table: Table
    column: str  # the assignment's heading
    points: float
    people: list[Person] = field(repr=False)

    def __post_init__(self) -> None:
        seen = set()
        for person in self.people:
            if not person.id or person.id in seen:
                problem = f"{person.name!r} has no id, or the same as another row"
                raise UserError(f"{self.table.path}: {problem}. {EXPORT}")
            seen.add(person.id)


Scores = Sequence[tuple[Person, float]]
Rows = list[list[object]]


def letters(name: str) -> str:
    """The same for "Doe, Jane", "Jane Doe" and "doejane", and with or without accents."""
    return "".join(sorted(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())))


def words(name: str) -> list[str]:
    """The same for "Doe, Jane" and "Jane Doe"."""
    return sorted(re.findall(r"\w+", unicodedata.normalize("NFC", name).casefold()))


def find_column(table: Table, names: Mapping[str, Sequence[str]], wanted: str | None) -> str:
    """The assignment's heading. `names` has what each assignment's column may be called."""
    matches = [
        column
        for column, aliases in names.items()
        if wanted is None or wanted.strip().casefold() in map(str.casefold, (column, *aliases))
    ]
    if len(matches) != 1:
        raise UserError(
            f"{table.path}: name one assignment with --assignment, by its title or its id. "
            f"It has: {'; '.join(matches or names) or 'none; create the assignment first'}."
        )
    return matches[0]


def maximum(table: Table, text: str, given: float | None) -> float:
    """The assignment's points, from the export or else from --points."""
    points = read_number(text)
    if points and given and points != given:
        raise UserError(f"--points is {given:g}, but {table.path} says {points:g}. Leave it out.")
    if not (points := points or given) or points < 0:
        raise UserError(f"{table.path} does not give the assignment's points. Add --points N.")
    return points


class Platform:
    """A folder of zips or folders, each named after its student. The platforms build on it."""

    name = "plain"
    takes_extra_credit = True  # does it accept a score above the maximum?

    def uploads(self, entries: Sequence[Path], gradebook: Gradebook | None) -> list[Upload]:
        """Those of the download's entries that are named in this platform's way."""
        return []

    def is_header(self, row: list[str], next_row: list[str]) -> bool:
        """Is this the row of headings of this platform's export?"""
        return False

    def gradebook(self, table: Table, assignment: str | None, points: float | None) -> Gradebook:
        raise NotImplementedError

    def people_of(self, upload: Upload, gradebook: Gradebook) -> list[Person]:
        """Whose work this is: one person, or the members of a group."""
        return [person for person in gradebook.people if person.id == upload.id]

    def import_rows(self, gradebook: Gradebook, scores: Scores) -> Rows:
        """The file that the platform takes back. It changes no other assignment."""
        raise NotImplementedError

    def feedback_name(self, upload: Upload) -> str | None:
        """The page's name in a zip that the platform hands back, if it takes one."""
        return None
