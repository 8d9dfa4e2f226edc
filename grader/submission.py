"""Find the homework in a folder or a zip, and copy it to where the worker will import it."""

import lzma
import os
import posixpath
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from grader.evidence import Failure
from grader.rubric import Limits
from upconv.files import MODEL_FILE, WEIGHTS_FILE, is_by_product, walk_source

BUNDLE = "Make the zip with python -m homework.bundle."
OURS = ("grader", "upconv", "grader.py", "upconv.py")  # a submission's own copies are left behind
MAX_DEPTH, MAX_INNER_ZIPS = 32, 8
# A zip may be far larger than the limits, since it can hold data and environments that are ignored.
MAX_ZIP_BYTES, MAX_ENTRIES = 16 * 2**30, 500_000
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


def _is_outside(name: str) -> bool:
    path = PurePosixPath(posixpath.normpath(name))
    return path.is_absolute() or ".." in path.parts or name[1:2] == ":"


def _refuse_link(name: object) -> IO[bytes]:
    raise _leads_outside(f"The link {name}")


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # The others cannot be unpacked a bounded piece at a time.
        raise ValueError(f"{entry.filename} uses a compression method other than Deflate")
    return archive.open(entry)


def _zip_members(file: IO[bytes], limits: Limits) -> Members:
    """Nothing is held against a member until it turns out to be a part of the homework."""
    if (size := file.seek(0, os.SEEK_END)) > MAX_ZIP_BYTES:
        _require_small(0, size, limits)
    members, links = {}, {}
    with _zip_faults():
        archive = zipfile.ZipFile(file)
        if len(archive.infolist()) > MAX_ENTRIES:
            _require_small(len(archive.infolist()), 0, limits)
        for entry in archive.infolist():
            name = entry.filename.replace("\\", "/")  # as some Windows tools write it
            if _is_outside(name):
                raise _leads_outside(name)
            path = PurePosixPath(posixpath.normpath(name))
            if not name.endswith("/") and path.parts and not is_by_product(path):
                members[path] = Member(entry.file_size, partial(_open_entry, archive, entry))
                if stat.S_ISLNK(entry.external_attr >> 16):
                    target = members.pop(path).open().read(4096).decode(errors="replace")
                    links[path] = posixpath.normpath(path.parent / target)
    for link, target in links.items():
        if _is_outside(target):
            members[link] = Member(0, partial(_refuse_link, link))
        elif PurePosixPath(target) in members:
            members[link] = members[PurePosixPath(target)]
    environments = {path.parent for path in members if path.name == "pyvenv.cfg" and path.parts[1:]}
    return {path: m for path, m in members.items() if environments.isdisjoint(path.parents)}


def _open_bytes(path: Path) -> IO[bytes]:
    return path.open("rb")


def _folder_members(folder: Path, limits: Limits) -> Members:
    members = {}
    for path in walk_source(folder):
        name = PurePosixPath(path.relative_to(folder).as_posix())
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder):
            members[name] = Member(0, partial(_refuse_link, name))
        elif path.is_file():  # not a pipe or a broken link
            members[name] = Member(path.stat().st_size, partial(_open_bytes, path))
        if len(members) > MAX_ENTRIES:
            _require_small(len(members), 0, limits)
    return members


def _find_homework(members: Members, needs_weights: bool) -> PurePosixPath:
    """The one folder that holds the model and its weights."""
    with_code = sorted(path.parent for path in members if path.name == MODEL_FILE)
    if not with_code:
        raise Failure("missing_model", f"The submission has no {MODEL_FILE}. {BUNDLE}")
    complete = {folder for folder in with_code if folder / WEIGHTS_FILE in members}
    complete = complete if complete or needs_weights else set(with_code)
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


def _has_model(members: Members) -> bool:
    return any(path.name == MODEL_FILE for path in members)


@contextmanager
def _opened(path: Path, limits: Limits) -> Iterator[Members]:
    """The members of a folder or a zip, or else of the one zip in it that holds a homework."""
    with ExitStack() as files:
        if path.is_dir():
            members = _folder_members(path.resolve(), limits)
        else:
            members = _zip_members(files.enter_context(path.open("rb")), limits)
        zips = [] if _has_model(members) else [n for n in members if n.suffix.lower() == ".zip"]
        inner, failure = {}, None
        for name in zips[:MAX_INNER_ZIPS]:
            try:
                if path.is_dir():
                    file = files.enter_context(members[name].open())
                else:
                    _require_small(0, members[name].size, limits)
                    _copy(members[name], file := files.enter_context(tempfile.TemporaryFile()))
                if _has_model(found := _zip_members(file, limits)):
                    inner[name] = found
            except Failure as error:
                failure = error
        if len(inner) > 1:
            first, second, *_ = inner
            raise Failure("ambiguous", f"There is both {first} and {second}. Hand in only one.")
        if failure and not inner:
            raise failure
        yield next(iter(inner.values()), members)


def may_hold_homework(path: Path, limits: Limits) -> bool:
    """False only for a sound zip or a folder without a models.py, such as a zip of logs."""
    try:
        with _opened(path, limits) as members:
            return _has_model(members)
    except (Failure, OSError):
        return True


def _stage(members: Members, destination: Path, limits: Limits, needs_weights: bool) -> str:
    root = _find_homework(members, needs_weights)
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


def stage_submission(
    path: Path, destination: Path, limits: Limits, needs_weights: bool = True
) -> str:
    """Copy the homework's files to `destination`. Returns the name that its folder had."""
    with _opened(path, limits) as members:
        name = _stage(members, destination, limits, needs_weights)
    name = name or (path.resolve().name if path.is_dir() else "")
    return name if name.isidentifier() else "homework"
