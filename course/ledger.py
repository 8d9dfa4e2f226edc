"""The results folder, and a record of what was written there, so that no hand edit is lost."""

import hashlib
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec

from upconv.errors import UserError
from upconv.files import unused_name, write_bytes

LEDGER, LEDGER_FORMAT = "ledger.json", 1


class Record(msgspec.Struct):
    format: int = LEDGER_FORMAT
    salt: str = msgspec.field(default_factory=secrets.token_hex)  # for the leaderboard's aliases
    files: dict[str, str] = {}  # the hash of each file as it was written
    inputs: dict[str, str] = {}  # the hash of what each page was made from
    sent: dict[str, list[float]] = {}  # by student: every score that went into an import file
    accounts: dict[str, dict[str, str]] = {}  # by student, from the last run
    adjustments: str = ""  # the file that the last run was given


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder, Record()
        self.written: set[str] = set()
        self.remarks: list[str] = []
        if (path := folder / LEDGER).exists():
            try:
                self.record = msgspec.json.decode(path.read_bytes(), type=Record)
            except msgspec.MsgspecError as error:
                raise UserError(f"{path} is damaged: {error}. Delete it and run again.") from error

    def _is_ours(self, name: str) -> bool:
        path = self.folder / name
        return path.is_file() and _hash(path.read_bytes()) == self.record.files.get(name)

    def write(self, name: str, text: str) -> None:
        """A file that someone else wrote or changed is first kept under a name of its own."""
        path, content = self.folder / name, text.encode(errors="replace")
        self.written.add(name)
        if path.exists() and path.read_bytes() != content:
            if not self._is_ours(name):
                kept = shutil.copy(path, unused_name(path, "edited"))
                self.remarks.append(
                    f"{path} was not as the last run left it, so it is kept as {kept}. To change a "
                    "score for good, use --adjustments."
                )
            if path.suffix == ".csv":
                shutil.copyfile(path, path.with_name(path.name + ".bak"))
        write_bytes(path, content)
        self.record.files[name] = _hash(content)

    def write_page(self, name: str, inputs: object, render: Callable[[], str]) -> None:
        """A page whose inputs are unchanged is left as it is."""
        key = _hash(msgspec.json.encode(inputs))
        if self.record.inputs.get(name) != key or not (self.folder / name).exists():
            self.write(name, render())
        self.record.inputs[name] = key
        self.written.add(name)

    def remove_outdated(self) -> None:
        """Our own files that this run did not write would show earlier scores."""
        for name in self.record.files.keys() - self.written:
            if self._is_ours(name):
                (self.folder / name).unlink()
            del self.record.files[name]

    def save(self) -> None:
        write_bytes(self.folder / LEDGER, msgspec.json.encode(self.record))
