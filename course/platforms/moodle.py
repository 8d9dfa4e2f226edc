"""Moodle. A download has <Full Name>_<participant id>_assignsubmission_file for each student."""

import re
from collections.abc import Sequence
from pathlib import Path

from course.platforms.base import EXPORT, Gradebook, Person, Platform, Rows, Scores, Upload, maximum
from course.tables import Table, read_number, read_time
from upconv.errors import UserError

ENTRY = re.compile(r"(.+?)_(\d+)_assignsubmission_(?:file|onlinetext)_?(.*)", re.DOTALL)
IDENTIFIER = re.compile(r"\D+?(\d+)")  # "Participant 12", in the user's language


class Moodle(Platform):
    name = "moodle"
    takes_extra_credit = False  # it skips such a row without a word

    def uploads(self, entries: Sequence[Path], gradebook: Gradebook | None) -> list[Upload]:
        found = []
        for entry in entries:
            if match := ENTRY.fullmatch(entry.name):
                inside = [(p, p.name) for p in sorted(entry.glob("[!.]*"))]
                for path, name in inside or [(entry, match[3] or entry.name)]:
                    found.append(Upload(match[1], match[2], path, name, entry=entry.name))
        return found

    def is_header(self, row: list[str], next_row: list[str]) -> bool:
        if len(row) < 4 or row[0].casefold() in ("student", "lastname"):  # as Canvas's begins
            return False
        fits = len(next_row) >= 4 and IDENTIFIER.fullmatch(next_row[0])
        return "identifier" in map(str.casefold, row) or bool(
            fits and not re.search(r"\d", "".join(row))
        )

    def gradebook(self, table: Table, assignment: str | None, points: float | None) -> Gradebook:
        """In any language, the grade stands before the maximum, which is the same in every row."""
        same = [h for h in table.header[2:] if len({row[h] for row in table.rows.values()}) == 1]
        first = next(iter(table.rows.values()), {})
        most = table.column("Maximum Grade") or next(
            (h for h in same[::-1] if read_number(first[h])), ""
        )
        if not most or not first:
            raise UserError(
                f"{table.path} has no students, or no maximum grade in points. {EXPORT}"
            )
        column = table.column("Grade") or table.header[table.header.index(most) - 1]
        people = []
        for number, cells in table.rows.items():
            if not (
                identifier := IDENTIFIER.fullmatch(
                    cells[table.column("Identifier") or table.header[0]]
                )
            ):
                raise UserError(f"{table.path}, row {number} has no participant id. {EXPORT}")
            email, login, group, time = (
                cells[table.column(heading)] if table.column(heading) else ""
                for heading in ("Email address", "ID number", "Group", "Last modified (submission)")
            )
            hidden = table.header[1] == table.column("Status")  # marking is anonymous
            name = identifier[0] if hidden else cells[table.column("Full name") or table.header[1]]
            logins = [email, email.partition("@")[0], login]
            people.append(Person(name, identifier[1], cells, logins, group, read_time(time)))
        return Gradebook(table, column, maximum(table, first[most], points), people)

    def people_of(self, upload: Upload, gradebook: Gradebook) -> list[Person]:
        """A team's folder has the group's name and the group's id."""
        team = [person for person in gradebook.people if person.group == upload.student]
        return team or super().people_of(upload, gradebook)

    def import_rows(self, gradebook: Gradebook, scores: Scores) -> Rows:
        header, rows = gradebook.table.header, []
        for person, score in scores:
            cells: dict[str, object] = {
                **person.cells,
                gradebook.column: min(score, gradebook.points),
            }
            comments = gradebook.table.column("Feedback comments")
            if score > gradebook.points and comments and not cells[comments]:
                cells[comments] = f"With extra credit: {score:g} of {gradebook.points:g}."
            rows.append([cells[heading] for heading in header])
        return [list(header), *rows]

    def feedback_name(self, upload: Upload) -> str | None:
        name = re.sub(r"[_/\\]", " ", upload.student)
        return f"{name}_{upload.id}_assignsubmission_file/feedback.html"
