"""The history of a homework's training runs: one zip for each, in homework/.history/."""

import difflib
import json
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upconv.errors import UserError
from upconv.files import MODEL_FILE, WEIGHTS_FILE, atomic_file, walk_source, write_bytes

if TYPE_CHECKING:
    from upconv.metrics import Confusion

HISTORY_FORMAT, RECORD = 1, "run.json"
MAX_RUNS, MAX_BYTES = 100, 100 * 2**20
MAX_SOURCE_BYTES = 2**20  # a larger file is data, not source
Files = dict[str, bytes]


class History:
    def __init__(self, homework: Path) -> None:
        """It reads the source now, so that edits made during training are not taken for it."""
        self.homework, self.folder = homework, homework / ".history"
        self.source: Files = {
            path.relative_to(homework).as_posix(): path.read_bytes()
            for path in walk_source(homework)
            if path.is_file() and path.stat().st_size <= MAX_SOURCE_BYTES
            if path.suffix not in (".th", ".zip", ".md", ".png", ".pdf")  # a report is never undone
        }

    @property
    def model_source(self) -> str:
        return self.source[MODEL_FILE].decode("utf-8-sig", errors="replace")

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.zip"

    def _numbers(self) -> list[int]:
        return sorted(int(p.stem) for p in self.folder.glob("*.zip") if p.stem.isdecimal())

    def records(self) -> dict[int, dict[str, Any]]:
        """By number. A damaged run is left out."""
        found = {}
        for number in self._numbers():
            if zipfile.is_zipfile(self._path(number)):
                with zipfile.ZipFile(self._path(number)) as archive:
                    found[number] = json.loads(archive.read(RECORD))
        return found

    def files(self, number: int) -> Files:
        try:
            with zipfile.ZipFile(self._path(number)) as archive:
                names = [name for name in archive.namelist() if name != RECORD]
                return {name.removeprefix("homework/"): archive.read(name) for name in names}
        except (FileNotFoundError, zipfile.BadZipFile) as error:
            raise UserError(
                f"Run {number} is not in {self.folder}, or it is damaged. "
                "python -m homework.runs lists the runs."
            ) from error

    def add_run(
        self, settings: Mapping[str, object], steps: int, parameters: int, scores: "Confusion"
    ) -> int:
        """Keep the source and the weights, with these settings and scores. Returns its number."""
        iou = {"miou": scores.miou, "class_iou": scores.class_iou()}
        return self._add(settings=settings, steps=steps, parameters=parameters, **iou)

    def _add(self, **record: object) -> int:
        number = max(self._numbers(), default=0) + 1
        record = {"format": HISTORY_FORMAT, "time": time.strftime("%Y-%m-%d %H:%M"), **record}
        with (
            atomic_file(self._path(number)) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
        ):
            archive.writestr(RECORD, json.dumps(record))
            for name, content in self.source.items():
                archive.writestr(f"homework/{name}", content)
            if (self.homework / WEIGHTS_FILE).exists():
                archive.write(self.homework / WEIGHTS_FILE, f"homework/{WEIGHTS_FILE}")
        self._prune()
        return number

    def _prune(self) -> None:
        """Drop the oldest runs that do not fit, but never the best or the newest."""
        records = self.records()
        sizes = {number: self._path(number).stat().st_size for number in records}
        best = max(records, key=lambda number: records[number].get("miou", 0))
        for number in list(records)[:-1]:
            if number != best and (len(sizes) > MAX_RUNS or sum(sizes.values()) > MAX_BYTES):
                self._path(number).unlink()
                del sizes[number]

    def restore(self, number: int) -> int:
        """Bring a run back. The present state is kept first; returns its number."""
        files = self.files(number)
        kept = self._add(note=f"your files before --restore {number}")
        for name, content in files.items():
            write_bytes(self.homework / name, content)
        for name in self.source.keys() - files.keys():
            if name.endswith(".py"):
                (self.homework / name).unlink()
        return kept

    def table(self) -> str:
        lines = [f"{'run':>3}  {'time':<16}  {'mean IoU':>8}  {'parameters':>10}  {'steps':>6}"]
        before: tuple[Files, Mapping[str, Any]] | None = None
        for number, record in self.records().items():
            start = f"{number:>3}  {record['time']}"
            if "note" in record:
                lines.append(f"{start}  {record['note']}")
                continue
            now = self.files(number), record["settings"]
            scores = f"{record['miou']:>8.1%}  {record['parameters']:>10,}  {record['steps']:>6}"
            lines += [f"{start}  {scores}", *(f"{'':7}{x}"[:100] for x in _changes(before, now))]
            before = now
        return "\n".join(lines)


def _changes(
    before: tuple[Files, Mapping[str, Any]] | None, now: tuple[Files, Mapping[str, Any]]
) -> list[str]:
    """The settings that differ, and for each changed file its first changed line."""
    if before is None:
        return []
    changes = [
        f"{name} {before[1].get(name)} -> {value}"
        for name, value in now[1].items()
        if before[1].get(name) != value
    ]
    for name in sorted((before[0].keys() | now[0].keys()) - {WEIGHTS_FILE}):
        old, new = (
            f.get(name, b"").decode(errors="replace").splitlines() for f, _ in (before, now)
        )
        diff = list(difflib.unified_diff(old, new, n=0))[2:]
        added, removed = ([x[1:].strip() for x in diff if x[0] == sign] for sign in "+-")
        if added or removed:
            changes.append(f"{name} (+{len(added)} -{len(removed)}): {(added or removed)[0]}")
    return changes
