"""Brightspace. A download has <number>-<number> - First Last - <time> for each attempt."""

import re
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
    maximum,
    words,
)
from course.tables import Table, read_time
from upconv.errors import UserError

ENTRY = re.compile(
    r"(\d+)-\d+ - (.+?) - (\w+\.? \d+, \d{4}) (\d\d?)[_:]?(\d\d)(\s?[AP]M)?(?: - (.+))?.*"
)
HEADING = re.compile(
    r"(.*) Points Grade(?: <(.*)>)?", re.IGNORECASE
)  # Quiz Points Grade <Numeric MaxPoints:10>


class Brightspace(Platform):
    name = "brightspace"

    def uploads(self, entries: Sequence[Path], gradebook: Gradebook | None) -> list[Upload]:
        found = []
        for entry in entries:
            if match := ENTRY.fullmatch(entry.name):
                time = read_time(f"{match[3]} {match[4]}:{match[5]} {(match[6] or '').strip()}")
                order = int(f"{time:%Y%m%d%H%M}") if time else None
                inside = [(p, p.name) for p in sorted(entry.glob("[!.]*"))]
                for path, name in inside or [(entry, match[7] or entry.name)]:
                    found.append(
                        Upload(match[2], match[1], path, name, order, time, None, entry.name)
                    )
        return found

    def is_header(self, row: list[str], next_row: list[str]) -> bool:
        has_key = not {"orgdefinedid", "username"}.isdisjoint(map(str.casefold, row))
        return has_key and any(map(HEADING.fullmatch, row))

    def gradebook(self, table: Table, assignment: str | None, points: float | None) -> Gradebook:
        matches = {h: match for h in table.header if (match := HEADING.fullmatch(h))}
        column = find_column(table, {h: [match[1]] for h, match in matches.items()}, assignment)
        keys, names = (
            list(filter(None, map(table.column, headings)))
            for headings in (("Username", "OrgDefinedId"), ("First Name", "Last Name"))
        )
        people = []
        for number, cells in table.rows.items():
            if cells.get(table.column("End-of-Line Indicator") or "#", "#") != "#":
                raise UserError(f"{table.path}, row {number} does not end in #. {EXPORT}")
            logins = [cells[key].lstrip("#") for key in keys if cells[key]] or [""]
            name = " ".join(cells[heading] for heading in names) or logins[0]
            people.append(Person(name, logins[0], cells, logins))
        most = re.search(r"MaxPoints:\s*([\d.,]+)", column, re.IGNORECASE)
        return Gradebook(table, column, maximum(table, most[1] if most else "", points), people)

    def people_of(self, upload: Upload, gradebook: Gradebook) -> list[Person]:
        """The download has no username. Of two students with one name, neither is chosen."""
        name = words(upload.student)
        same = [person for person in gradebook.people if words(person.name) == name]
        return same if len(same) == 1 else []

    def import_rows(self, gradebook: Gradebook, scores: Scores) -> Rows:
        keys = list(filter(None, map(gradebook.table.column, ("OrgDefinedId", "Username"))))
        rows: Rows = [
            [*(person.cells[key] for key in keys), score, "#"] for person, score in scores
        ]
        return [[*keys, gradebook.column.partition(" <")[0], "End-of-Line Indicator"], *rows]

    def feedback_name(self, upload: Upload) -> str | None:
        """It goes by the two numbers at the start of the folder's name."""
        return f"{upload.entry.removesuffix(f' - {upload.name}')}/feedback.html"
