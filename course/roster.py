"""Work out who handed in what, from the names in a folder or in a bulk download."""

import shutil
import zipfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from course.platforms import PLATFORMS
from course.platforms.base import Gradebook, Person, Platform, Upload, words
from course.platforms.canvas import Canvas
from grader.rubric import Limits
from grader.submission import ZIP_ERRORS, may_hold_homework
from upconv.errors import UserError
from upconv.files import MODEL_FILE, is_stray

NOT_HOMEWORK = (".csv", ".txt", ".md", ".toml", ".ini", ".db", ".html", ".xlsx", ".xls")
NOT_CODE = (".pdf", ".docx", ".doc", ".md", ".html", ".png", ".jpg", ".ipynb")
MAX_DOWNLOAD = 50 * 2**30


@dataclass(frozen=True)
class Attempt:
    path: Path  # a zip or a folder to grade
    upload: Upload  # its latest file

    @property
    def file(self) -> str:
        return self.upload.path.name


@dataclass
class Student:
    name: str
    id: str
    attempts: list[Attempt] = field(default_factory=list)  # the earliest first
    person: Person | None = None  # in the gradebook
    on_platform: bool = False  # or else the file is merely named after the student
    doubts: list[str] = field(default_factory=list)  # for the instructor to settle

    @property
    def key(self) -> str:
        return self.id or self.attempts[0].file

    @property
    def label(self) -> str:
        return f"{self.name} ({self.id})" if self.id else self.name


def _entries(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*")) if not is_stray(PurePosixPath(path.name))]


def open_download(download: Path, scratch: Path) -> tuple[list[Path], dict[Path, int]]:
    """Its entries, and for a zip each file's place in it."""
    if not download.exists():
        raise UserError(f"There is no folder or zip {download}.")
    places = {}
    if not download.is_dir():
        try:
            with zipfile.ZipFile(download) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_DOWNLOAD:
                    raise ValueError(f"it unpacks to more than {MAX_DOWNLOAD >> 30} GB")
                for place, entry in enumerate(archive.infolist()):
                    places[Path(archive.extract(entry, scratch))] = place
        except ZIP_ERRORS as error:
            raise UserError(f"Cannot unpack {download}: {error}. Download it again.") from error
    entries = _entries(download if download.is_dir() else scratch)

    def is_recognised(paths: list[Path]) -> bool:
        return any(p.uploads(paths, None) for p in (*PLATFORMS[:-1], Canvas("canvas")))

    if len(entries) == 1 and entries[0].is_dir() and not is_recognised(entries):
        inside = _entries(entries[0])  # the folder that unpacking or zipping a download adds
        works = [path for path in inside if path.suffix == ".zip" or (path / MODEL_FILE).exists()]
        if is_recognised(inside) or (len(works) > 1 and not (entries[0] / MODEL_FILE).exists()):
            entries = inside
    return entries, places


def _attempts(uploads: Sequence[Upload], scratch: Path, limits: Limits) -> list[Attempt]:
    """Each zip with a homework is one. Loose files are one until a name comes again."""
    uploads = sorted(uploads, key=lambda upload: (upload.order or 0, upload.name))
    whole = [u for u in uploads if u.path.is_dir() or u.name.lower().endswith(".zip")]
    found = [u for u in whole if len(uploads) == 1 or may_hold_homework(u.path, limits)]
    attempts = [Attempt(upload.path, upload) for upload in found]
    rounds: list[dict[str, Upload]] = [{}]
    for upload in uploads:
        if upload not in found and not upload.name.lower().endswith((*NOT_CODE, ".zip")):
            if upload.name in rounds[-1]:
                rounds.append({})
            rounds[-1][upload.name] = upload
    files: dict[str, Upload] = {}
    for number, new in enumerate(rounds):
        files |= new
        code = [upload for name, upload in new.items() if name.endswith((".py", ".th"))]
        if code and (MODEL_FILE in files or not found):
            (folder := scratch / str(number)).mkdir(parents=True)
            for name, upload in files.items():
                if not upload.path.is_symlink():
                    copy = shutil.copytree if upload.path.is_dir() else shutil.copyfile
                    copy(upload.path, folder / (name.strip(".") or "file"))  # type: ignore[operator]
            attempts.append(Attempt(folder, code[-1]))
    if not attempts:  # the grader then says what is missing
        (scratch / "empty").mkdir(parents=True)
        return [Attempt(whole[-1].path if whole else scratch / "empty", (whole or uploads)[-1])]
    return sorted(attempts, key=lambda attempt: attempt.upload.order or 0)


def _recognise(
    entries: list[Path], naming: str | None, gradebook: Gradebook | None
) -> tuple[Platform, list[Upload]]:
    named = [p for p in (*PLATFORMS[:-1], Canvas(naming)) if (naming or p.name).startswith(p.name)]
    for platform in named:
        if uploads := platform.uploads(entries, gradebook):
            return platform, uploads
    if named and naming:
        raise UserError(f"No file is named as --naming {naming} expects; one is {entries[0].name}.")
    return Platform(), []


def read_roster(
    download: Path, scratch: Path, limits: Limits, naming: str | None, gradebook: Gradebook | None
) -> tuple[Platform, list[Student]]:
    """One Student for each person. `scratch` takes whatever must be unpacked or gathered."""
    entries, places = open_download(download, scratch / "all")
    if any(entry.name == MODEL_FILE for entry in entries):
        raise UserError(f"{download} is one submission. Give the folder that holds them all.")
    platform, uploads = _recognise(entries, naming, gradebook) if entries else (Platform(), [])
    by_id = defaultdict(list)
    for upload in uploads:  # Moodle gives no times, but writes its zip in the order of upload
        order = places.get(upload.path) if upload.order is None else upload.order
        by_id[upload.id].append(replace(upload, order=order))
    students = [
        Student(own[0].student, key, _attempts(own, scratch / str(n), limits), on_platform=True)
        for n, (key, own) in enumerate(by_id.items())
    ]
    taken = {upload.entry for upload in uploads}
    for entry in entries:
        if entry.name not in taken and (entry.is_dir() or entry.suffix.lower() not in NOT_HOMEWORK):
            name = entry.name if entry.is_dir() else entry.stem
            students.append(
                Student(name, "", [Attempt(entry, Upload(name, "", entry, entry.name))])
            )
    if not students:
        raise UserError(f"{download} holds no submissions.")
    return platform, students


def enrol(students: list[Student], platform: Platform, gradebook: Gradebook) -> list[Student]:
    """The roster with the gradebook's names, and with everyone who handed in nothing."""
    called = defaultdict(list)  # a plain zip may be named after a login or a name
    for person in gradebook.people:
        for name in {" ".join(words(text)) for text in (person.name, person.id, *person.logins)}:
            called[name].append(person)

    def people_of(student: Student) -> list[Person]:
        if student.on_platform:
            return platform.people_of(student.attempts[0].upload, gradebook)
        same = (
            called[" ".join(words(student.name.replace("_", " ")))] or called[student.name.lower()]
        )
        return same if len(same) == 1 else []

    found = [(student, people_of(student)) for student in students]
    claims = Counter((p.id, student.on_platform) for student, people in found for p in people)
    enrolled = []
    for student, people in found:
        own = [p for p in people if claims[p.id, student.on_platform] == 1]
        own = [p for p in own if student.on_platform or not claims[p.id, True]]
        enrolled += [replace(student, name=p.name, id=p.id, person=p, doubts=[]) for p in own]
        if not own:
            student.doubts.append("not in the gradebook, or there twice; enter this score by hand")
            enrolled.append(student)
    seen = {student.person.id for student in enrolled if student.person}
    return enrolled + [
        Student(p.name, p.id, person=p) for p in gradebook.people if p.id not in seen
    ]
