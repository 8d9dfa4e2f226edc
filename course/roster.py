"""Work out who handed in what, from the names in a folder or in a bulk download."""

import os
import re
import shutil
import time
import zipfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from grader.submission import ZIP_ERRORS
from upconv.cli import UserError
from upconv.contract import MODEL_FILE
from upconv.files import is_stray

CANVAS_FILE = r"(?:(?P<order>\d+)_(?P<file>.+)|(?:text|link)\.html)"
NAMINGS = (
    ("moodle", r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_(?:file|onlinetext)_?(?P<file>.*)"),
    ("anonymous", rf"(?P<late>LATE_)?(?P<name>anon)_(?P<id>[^_]+)_{CANVAS_FILE}"),
    ("canvas", rf"(?P<name>.*?)(?P<late>_LATE)?_(?P<id>\d+)_{CANVAS_FILE}"),
)
NOT_HOMEWORK = (".csv", ".txt", ".md", ".toml", ".ini", ".db")
MAX_DOWNLOAD = 50 * 2**30


@dataclass(frozen=True)
class Upload:
    path: Path
    name: str  # as the student called it
    order: float  # a later upload has a larger one
    late: bool


@dataclass(frozen=True)
class Student:
    name: str
    id: str
    system: str  # canvas, anonymous, moodle, or "" for a plain file
    late: bool = False
    file: str = ""  # what is graded, as the instructor knows it
    path: Path | None = None  # and where it lies now
    note: str = ""


def unpack_download(download: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(download) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_DOWNLOAD:
                raise ValueError(f"it unpacks to more than {MAX_DOWNLOAD >> 30} GB")
            for entry in archive.infolist():
                uploaded = time.mktime((*entry.date_time, 0, 0, -1))
                os.utime(archive.extract(entry, folder), (uploaded, uploaded))
    except ZIP_ERRORS as error:
        raise UserError(f"Cannot unpack {download}: {error}. Download it again.") from error
    return folder


def _entries(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not is_stray(PurePosixPath(path.name))]


def _recognise(entry: Path) -> tuple[Student, list[Upload]] | None:
    for system, pattern in NAMINGS:
        if match := re.fullmatch(pattern, entry.name, re.DOTALL):
            part = match.groupdict()
            if system == "moodle" and entry.is_dir():
                uploads = [Upload(p, p.name, p.lstat().st_mtime, False) for p in _entries(entry)]
            else:
                order = entry.lstat().st_mtime if system == "moodle" else int(part["order"] or 0)
                uploads = [Upload(entry, part["file"] or entry.name, order, bool(part.get("late")))]
            return Student(part["name"], part["id"], system), uploads
    return None


def _own_name(upload: Upload) -> str:
    """Canvas calls a second models.py models-1.py."""
    return re.sub(r"-\d+(?=\.(py|th)$)", "", upload.name)


def _choose(student: Student, uploads: list[Upload], scratch: Path) -> Student:
    """The latest zip counts, or the loose files if a models.py is later. A PDF is ignored."""
    uploads = sorted(uploads, key=lambda upload: (upload.order, upload.name))
    # A zip, or a folder that holds a whole homework.
    is_zip = {u: u.name.lower().endswith(".zip") or any(u.path.rglob(MODEL_FILE)) for u in uploads}
    homework = [u for u in uploads if is_zip[u] or _own_name(u) == MODEL_FILE]
    latest = (homework or uploads)[-1]
    note = f"{len(uploads)} files; the latest homework counts" if len(uploads) > 1 else ""
    if len(homework) > 1 and homework[-2].order == latest.order:
        note = f"{len(uploads)} files, two with the same time; check that the right one counts"
    path = latest.path
    if not is_zip[latest]:
        path = scratch / f"{student.system}-{student.id}"
        path.mkdir()
        for upload in uploads:
            if not is_zip[upload] and upload.path.is_file() and not upload.path.is_symlink():
                shutil.copyfile(upload.path, path / (_own_name(upload).strip(".") or "file"))
        note = f"{len(uploads)} loose files, graded together" if len(uploads) > 1 else ""
    return replace(student, late=latest.late, file=latest.path.name, path=path, note=note)


def read_roster(submissions: Path, scratch: Path) -> list[Student]:
    """One Student for each person. `scratch` takes whatever must be unpacked or gathered."""
    if not submissions.exists():
        raise UserError(f"There is no folder or zip {submissions}.")
    folder = submissions if submissions.is_dir() else unpack_download(submissions, scratch / "all")
    entries = _entries(folder) if folder.exists() else []
    if len(entries) == 1 and entries[0].is_dir() and not _recognise(entries[0]):
        inside = _entries(entries[0])  # the folder that unpacking or zipping a download adds
        if any(map(_recognise, inside)) or sum(path.suffix == ".zip" for path in inside) > 1:
            entries = inside
    if any(entry.name == MODEL_FILE for entry in entries):
        raise UserError(f"{submissions} is one submission. Give the folder that holds them all.")

    known = {entry: found for entry in entries if (found := _recognise(entry))}
    names = defaultdict(set)
    for student, _ in known.values():
        names[student.system, student.id].add(student.name)
    students = []
    uploads: dict[Student, list[Upload]] = defaultdict(list)
    for entry in entries:
        # Two names with one id, as in ann_2027_01_hw.zip and bo_2027_01_hw.zip, are not Canvas's.
        if entry in known and len(names[known[entry][0].system, known[entry][0].id]) == 1:
            uploads[known[entry][0]] += known[entry][1]
        elif entry.is_dir() or entry.suffix.lower() not in NOT_HOMEWORK:
            name = entry.name if entry.is_dir() else entry.stem
            students.append(Student(name, "", "", file=entry.name, path=entry))
    students += [_choose(who, what, scratch) if what else who for who, what in uploads.items()]
    if not students:
        raise UserError(f"{submissions} holds no submissions.")
    return students
