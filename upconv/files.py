"""Write files and folders so that a reader sees the old one or the new one, never half of one."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from upconv.cli import UserError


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


def _draft_of(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".draft-{secrets.token_hex(4)}-{path.name}")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Give a path to write to. It replaces `path` only if the block ends without an error."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file.")
    draft = _draft_of(path)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_bytes(text.encode("utf-8", errors="replace"))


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
        draft.rename(path)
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
