"""Write files and folders so that a reader sees the old one or the new one, never half of one."""

import hashlib
import os
import platform
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath

import psutil

from upconv.errors import UserError

MODEL_FILE, WEIGHTS_FILE = "models.py", "fconvnet.th"
RENAME_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)  # seconds


def is_stray(path: PurePath) -> bool:
    """Is this something that an operating system or a tool left, such as .DS_Store or ._x.png?"""
    return any(part.startswith(".") or part in ("__MACOSX", "__pycache__") for part in path.parts)


def is_by_product(path: PurePath) -> bool:
    """Is this a cache, a data file, a log or a backup, and so no part of a submission?"""
    endings = ("-img.png", "-lbl.png", "-ins.png", ".pyc", ".bak", ".ckpt", ".log")
    return (
        is_stray(path)
        or path.name.endswith(endings)
        or path.name.startswith("events.out.tfevents")
        or "site-packages" in path.parts
        or "/data/cache/" in f"/{path.as_posix()}/"
    )


def walk_source(folder: Path) -> Iterator[Path]:
    """The files under `folder` that belong in a submission. Links to folders are not followed."""
    for parent, folders, files in os.walk(folder):
        here = Path(parent).relative_to(folder)
        folders[:] = [
            name
            for name in sorted(folders)
            if not is_by_product(here / name) and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in sorted(files) if not is_by_product(here / name))


def walk_visible(folder: Path) -> Iterator[Path]:
    """The files under `folder`, without stray ones. Each linked folder is followed once."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in folders
            if not is_stray(PurePath(name)) and os.path.realpath(Path(parent, name)) not in seen
        ]
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def short_hash(thing: object) -> str:
    return hashlib.sha256(ascii(thing).encode()).hexdigest()[:16]


@cache
def _remove_leftovers(folder: Path, prefix: str) -> None:
    """Delete what killed commands left in `folder`. Its name holds the owner's process id."""
    for path in folder.glob(f"{prefix}-*"):
        pid = path.name.removeprefix(prefix).split("-")[1]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            with suppress(OSError, RecursionError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _temporary_name(folder: Path, kind: str) -> str:
    prefix = f"{kind}-{short_hash(platform.node())[:4]}"  # other computers may share the folder
    _remove_leftovers(folder.resolve(), prefix)
    return f"{prefix}-{os.getpid()}-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder. After a kill, the next command removes it."""
    prefix = _temporary_name(Path(tempfile.gettempdir()), "upconv")
    folder = tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)
    try:
        yield Path(folder.name).resolve()
    finally:
        with suppress(RecursionError):  # folders nested by the thousand
            folder.cleanup()


def _draft_of(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    start = _temporary_name(path.parent, ".draft")
    return path.with_name(f"{start}{secrets.token_hex(2)}{path.suffix}")


def unused_name(path: Path, word: str) -> Path:
    """NAME.WORD-1.EXT, or the first such name after it that no file has."""
    number = 1
    while (other := path.with_name(f"{path.stem}.{word}-{number}{path.suffix}")).exists():
        number += 1
    return other


def rename(source: Path, target: Path) -> None:
    """Windows refuses a rename for a moment while a virus scanner or OneDrive holds the file."""
    for pause in RENAME_PAUSES:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    os.replace(source, target)


@contextmanager
def atomic_file(path: Path, keep_draft: bool = False) -> Iterator[Path]:
    """Give a path to write to. It replaces `path` only if the block ends without an error.

    With `keep_draft`, a finished file that cannot replace `path` is kept under another name.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file.")
    draft, finished = _draft_of(path), False
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        finished = True
        rename(draft, path)
    except OSError as error:
        if error.filename and not finished and Path(error.filename) != draft:
            raise  # about another file
        advice = "Close any program that has it open, and check that the disk has room."
        if finished and keep_draft:
            shutil.copyfile(draft, kept := unused_name(path, "new"))
            advice += f" The new file is saved as {kept}: rename it to {path.name}."
        raise UserError(f"Cannot write {path}: {error.strerror or error}. {advice}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_bytes(path: Path, content: bytes, keep_draft: bool = False) -> None:
    with atomic_file(path, keep_draft) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", errors="replace"))


def require_free(path: Path) -> None:
    if path.is_file():
        raise UserError(f"{path} already exists. Give another name, or move it.")
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UserError(f"{path} already exists and is not empty. Name a new folder, or move it.")


@contextmanager
def atomic_folder(path: Path, shared: bool = False) -> Iterator[Path]:
    """Give a folder to fill. It becomes `path`, which must be absent or empty, at the end.

    `shared` says that another command may be making the same folder; the first to finish wins.
    """
    require_free(path)
    draft = _draft_of(path.resolve())
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            if shared and any(path.iterdir()):
                return
            path.rmdir()  # fails if something has been put there meanwhile
        rename(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def content_hash(paths: Iterable[Path]) -> str:
    """One SHA-256 over the contents of these files."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
