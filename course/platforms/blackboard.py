"""Blackboard Learn. A download names files <assignment>_<username>_attempt_<time>_<file>."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from course.platforms.base import (
    Gradebook,
    Person,
    Platform,
    Rows,
    Scores,
    Upload,
    find_column,
    maximum,
)
from course.tables import Table
from upconv.errors import UserError

ENTRY = re.compile(r"(.+?_attempt_(\d{4}(?:-\d\d){5}))(?:_(.+)|\.txt)", re.DOTALL)
HEADING = re.compile(r"(.*?)\s*(?:\[(.*)\])?\s*\|(\d+)")  # Quiz 3 [Total Pts: 10] |664617


class Blackboard(Platform):
    name = "blackboard"

    def uploads(self, entries: Sequence[Path], gradebook: Gradebook | None) -> list[Upload]:
        found = []
        for entry in entries:
            if match := ENTRY.fullmatch(entry.name):
                # The title and the username can both hold a _, so only this note tells them apart.
                note = entry.with_name(match[1] + ".txt")
                text = note.read_text("utf-8-sig", errors="replace") if note.is_file() else ""
                if not (who := re.search(r"(?m)^\w+ ?: *(.*) \((\S+)\)\s*$", text)):
                    raise UserError(
                        f"{entry.name} needs {note.name} beside it, with the line `Name: Full Name "
                        "(username)`. Download the assignment's files again."
                    )
                time = datetime(*map(int, match[2].split("-")))  # type: ignore[arg-type]
                order, name = int(match[2].replace("-", "")), match[3] or entry.name
                found.append(Upload(who[1], who[2], entry, name, order, time, entry=entry.name))
        return found

    def is_header(self, row: list[str], next_row: list[str]) -> bool:
        return "username" in map(str.casefold, row) and any(map(HEADING.fullmatch, row))

    def gradebook(self, table: Table, assignment: str | None, points: float | None) -> Gradebook:
        matches = {h: match for h in table.header if (match := HEADING.fullmatch(h))}
        column = find_column(table, {h: (m[1], m[3]) for h, m in matches.items()}, assignment)
        last, first, user, number = map(
            table.column, ("Last Name", "First Name", "Username", "Student ID")
        )
        people = []
        for cells in table.rows.values():
            name = " ".join(cells[heading] for heading in (first, last) if heading)
            people.append(
                Person(name or cells[user], cells[user], cells, [number and cells[number]])
            )
        most = re.search(r"\d+([.,]\d+)*", matches[column][2] or "")
        return Gradebook(table, column, maximum(table, most[0] if most else "", points), people)

    def import_rows(self, gradebook: Gradebook, scores: Scores) -> Rows:
        kept = list(
            filter(None, map(gradebook.table.column, ("Last Name", "First Name", "Username")))
        )
        rows: Rows = [[*(person.cells[h] for h in kept), score] for person, score in scores]
        return [[*kept, gradebook.column], *rows]
