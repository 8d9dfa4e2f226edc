"""Read and write CSV files as spreadsheets and course platforms save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from upconv.errors import UserError

MAX_BYTES = 50_000_000
Cells = dict[str, str]  # one row, by heading


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: dict[int, Cells]  # by the number that a spreadsheet shows
    separator: str

    def column(self, name: str) -> str:
        """The heading with this name, whatever its case; empty if there is none."""
        plain = {unicodedata.normalize("NFKC", h).casefold(): h for h in self.header}
        return plain.get(name.casefold(), "")


def _clean(cell: str) -> str:
    """Without padding, and without the apostrophe that keeps a formula from running."""
    return re.sub(
        r"^'(?=[=+\-@])", "", unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip()
    )


def read_table(path: Path, is_header: Callable[[list[str], list[str]], bool], wanted: str) -> Table:
    """`is_header` gets a row and the one after it. `wanted` says what it looks for."""
    from charset_normalizer import from_path

    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes. Is it the right file?")
    text = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise UserError(f"{path} is not a CSV file. In your spreadsheet, save it as CSV UTF-8.")
    found = []
    for separator in ",;\t":
        lines = io.StringIO(str(text).lstrip("\ufeff"), newline="")
        try:
            cells = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise UserError(f"{path} is not a CSV file: {error}.") from error
        rows = [
            (n, list(map(_clean, row))) for n, row in enumerate(cells, 1) if "".join(row).strip()
        ]
        for place, (_, row) in enumerate(rows[:20]):  # a title may stand above the headings
            if is_header(row, rows[place + 1][1] if rows[place + 1 :] else []):
                found.append((len(row), separator, row, rows[place + 1 :]))
                break
    if not found:
        raise UserError(f"{path} has no row of headings with {wanted}.")
    _, separator, header, body = max(found, key=lambda candidate: candidate[0])
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path} has two columns {twice[0]!r}. Remove one.")
    table = {}
    for number, row in body:
        if any(cell for i, cell in enumerate(row) if i >= len(header) or not header[i]):
            raise UserError(
                f"{path}, row {number}: there is a cell under no heading. If a cell holds a "
                f"{separator!r}, put it in quotes."
            )
        if row != header:
            table[number] = dict(zip(header, row + [""] * len(header), strict=False))
    return Table(path, list(filter(None, header)), table, separator)


def read_number(text: str) -> float | None:
    """With a decimal point or comma. None for anything else, and for 1,234, which is unclear."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if re.fullmatch(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(E[+-]\d\d)?", text) and not re.fullmatch(
        r".*[1-9]\d*,\d{3}", text
    ):
        return float(text.replace(",", "."))
    return None


def read_time(text: str) -> datetime | None:
    """A date whose month has a name, or whose year comes first. Others are unclear."""
    from dateutil import parser

    text = unicodedata.normalize("NFKC", text)
    if re.search(r"^\d{4}[-/]|\b[A-Z][a-z]{2,}\b.*\d{4}", text):
        try:
            return parser.parse(text)
        except (ValueError, OverflowError):
            pass
    return None


def _as_text(cell: object) -> object:
    """An apostrophe stops a formula: at the start, or after a `;`, where some Excels split."""
    if not isinstance(cell, str) or cell == "-":
        return cell
    return re.sub(r'(^|;)(?=[\s"]*[=+\-@])', r"\1'", re.sub(r"[^\S ]+|\0", " ", cell))


def csv_text(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    text = io.StringIO()
    text.write("\ufeff")  # tells Excel that this is UTF-8
    csv.writer(text, delimiter=separator).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()
