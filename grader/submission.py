"""Find the homework in a folder or a zip, and copy it to where the worker will import it."""

import io
import lzma
import os
import posixpath
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from grader.evidence import Failure
from grader.rubric import Limits
from upconv.contract import MODEL_FILE, WEIGHTS_FILE
from upconv.files import is_by_product, walk_source

BUNDLE = "Make the zip with python -m homework.bundle."
OURS = ("grader", "upconv", "grader.py", "upconv.py")  # a submission's own copies are left behind
MAX_DEPTH = 32
# What zipfile raises for a damaged, encrypted or oddly compressed archive.
ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, OverflowError, RuntimeError, ValueError),
)


@dataclass(frozen=True)
class Member:
    size: int
    open: Callable[[], IO[bytes]]


Members = dict[PurePosixPath, Member]


@contextmanager
def _zip_faults() -> Iterator[None]:
    try:
        yield
    except ZIP_ERRORS as error:
        message = f"This is not a zip that can be read ({error}). {BUNDLE}"
        raise Failure("corrupt_zip", message) from error


def _require_small(files: int, size: int, limits: Limits) -> None:
    if files > limits.files or size > limits.size_mb * 2**20:
        raise Failure(
            "too_large",
            f"The submission is over the limit of {limits.size_mb:g} MB unpacked and "
            f"{limits.files:,} files. Leave out data, logs and environments. {BUNDLE}",
        )


def _leads_outside(name: object) -> Failure:
    message = f"{name} leads outside the submission. Hand in the files themselves. {BUNDLE}"
    return Failure("unsafe_path", message)


def _inside(name: str, shown: str) -> PurePosixPath:
    path = PurePosixPath(posixpath.normpath(name))
    if path.is_absolute() or ".." in path.parts or name[1:2] == ":":
        raise _leads_outside(shown)
    return path


def _zip_members(file: IO[bytes], limits: Limits) -> Members:
    _require_small(0, file.seek(0, os.SEEK_END), limits)
    members, links = {}, {}
    with _zip_faults():
        archive = zipfile.ZipFile(file)
        entries = archive.infolist()
        _require_small(len(entries), sum(entry.file_size for entry in entries), limits)
        for entry in entries:
            name = entry.filename.replace("\\", "/")  # as some Windows tools write it
            path = _inside(name, name)
            if name.endswith("/") or not path.parts or is_by_product(path):
                continue
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # The others cannot be unpacked a bounded piece at a time.
                raise ValueError(f"{name} uses a compression method other than Deflate")
            if stat.S_ISLNK(entry.external_attr >> 16):
                target = archive.open(entry).read(4096).decode(errors="replace")
                links[path] = _inside(str(path.parent / target), f"The link {name}")
            else:
                members[path] = Member(entry.file_size, partial(archive.open, entry))
    return members | {link: members[target] for link, target in links.items() if target in members}


def _open_bytes(path: Path) -> IO[bytes]:
    return path.open("rb")


def _folder_members(folder: Path, limits: Limits) -> Members:
    members = {}
    for path in walk_source(folder):
        name = PurePosixPath(path.relative_to(folder).as_posix())
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder):
            raise _leads_outside(f"The link {name}")
        if path.is_file():  # not a pipe or a broken link
            members[name] = Member(path.stat().st_size, partial(_open_bytes, path))
            _require_small(len(members), 0, limits)
    return members


def _find_homework(members: Members) -> PurePosixPath:
    """The one folder that holds the model and its weights."""
    with_code = sorted(path.parent for path in members if path.name == MODEL_FILE)
    if not with_code:
        raise Failure("missing_model", f"The submission has no {MODEL_FILE}. {BUNDLE}")
    complete = {folder for folder in with_code if folder / WEIGHTS_FILE in members}
    if not complete:
        raise Failure(
            "missing_weights",
            f"There is no {WEIGHTS_FILE} beside {MODEL_FILE}. Run python -m homework.train to "
            "make it, and hand in both.",
        )
    # An old copy kept inside the homework is not a rival to it.
    outermost = sorted(folder for folder in complete if complete.isdisjoint(folder.parents))
    if len(outermost) > 1:
        raise Failure(
            "ambiguous",
            f"Both {outermost[0]}/ and {outermost[1]}/ hold a model and weights. Hand in only "
            "the one that is to be graded.",
        )
    return outermost[0]


def _copy(member: Member, target: IO[bytes]) -> None:
    """A fault in reading is the submission's; one in writing, such as a full disk, is not."""
    with _zip_faults():
        source = member.open()
    with source:
        while True:
            with _zip_faults():
                block = source.read(1 << 20)
            if not block:
                return
            target.write(block)


def _stage(members: Members, destination: Path, limits: Limits, may_unwrap: bool = True) -> str:
    zips = [path for path in members if path.suffix.lower() == ".zip"]
    if may_unwrap and zips and not any(path.name == MODEL_FILE for path in members):
        if len(zips) > 1:
            raise Failure("ambiguous", f"There is both {zips[0]} and {zips[1]}. Hand in only one.")
        _require_small(0, members[zips[0]].size, limits)
        _copy(members[zips[0]], inner := io.BytesIO())
        return _stage(_zip_members(inner, limits), destination, limits, may_unwrap=False)

    root = _find_homework(members)
    wanted = {
        path.relative_to(root): member
        for path, member in members.items()
        if root in path.parents and path.relative_to(root).parts[0] not in OURS
    }
    _require_small(len(wanted), sum(member.size for member in wanted.values()), limits)
    for path, member in wanted.items():
        too_long = len(path.parts) > MAX_DEPTH or len(str(path).encode(errors="replace")) > 250
        if too_long or not wanted.keys().isdisjoint(path.parents):
            raise Failure("corrupt_zip", f"No file can have the name {path}. {BUNDLE}")
        if os.name == "nt" and ":" in str(path):
            raise _leads_outside(path)
        (destination / path).parent.mkdir(parents=True, exist_ok=True)
        with (destination / path).open("wb") as target:
            _copy(member, target)
    return root.name


def stage_submission(path: Path, destination: Path, limits: Limits) -> str:
    """Copy the homework's files to `destination`. Returns the name that its folder had."""
    if path.is_dir():
        folder = path.resolve()
        return _stage(_folder_members(folder, limits), destination, limits) or folder.name
    with path.open("rb") as file:
        return _stage(_zip_members(file, limits), destination, limits)
