"""What the handout and the autograder are made from, and how either is written out."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from grader.requirements import student_requirements
from grader.rubric import Rubric
from upconv.data.dataset import Split
from upconv.data.info import INFO_FILE, info_json
from upconv.files import MODEL_FILE, atomic_file, atomic_folder, walk_source

PROJECT = Path(__file__).parents[1]
TEMPLATES = Path(__file__).with_name("templates")
# An installed copy has no repository around it, so its wheel carries these files in course/kit/.
KIT = PROJECT / "course" / "kit" if (PROJECT / "course" / "kit").is_dir() else PROJECT

STORED = (".png", "feedback.html")  # these are mostly pictures, which do not get smaller
Source = Path | str | bytes  # a file to copy, or the content itself
Files = dict[str, Source]  # by name in the package


def grader_files(rubric: Rubric) -> Files:
    """The toolbox and the grader, with this rubric as their own."""
    files: Files = {
        path.relative_to(PROJECT).as_posix(): path
        for pattern in ("upconv/**/*.py", "grader/**/*.py", "grader/templates/*.html")
        for path in sorted(PROJECT.glob(pattern))
    }
    header = "# The rubric in force. Official grading uses the instructor's copy.\n\n"
    files["grader/rubric.toml"] = header + rubric.as_toml()
    files["requirements.txt"] = student_requirements()
    return files


def data_files(*splits: Split, hidden: Split | None = None) -> Files:
    """Their frames and dataset.json. A damaged one is found now, not by 300 students."""
    for split in splits:
        for _ in split.read_all():
            pass
    files: Files = {f"data/{s.folder.name}/{path.name}": path for s in splits for path in s.files()}
    sizes = {split.folder.name: len(split) for split in (*splits, hidden) if split}
    return files | {
        f"data/{INFO_FILE}": info_json(replace(splits[0].info, frames=sizes, seed=None))
    }


def content(source: Source) -> bytes:
    if isinstance(source, Path):
        return source.read_bytes()
    return source.encode() if isinstance(source, str) else source


def homework_files(folder: Path = Path("homework")) -> dict[str, Path]:
    """The instructor's own homework, or else the one that came with Upconv, without weights."""
    folder = folder if (folder / MODEL_FILE).exists() else KIT / "homework"
    paths = [path for path in walk_source(folder) if path.suffix not in (".th", ".pt", ".pth")]
    files = {f"homework/{path.relative_to(folder).as_posix()}": path for path in paths}
    # Inside homework/, a report is handed in with the code.
    return {f"homework/{path.name}": path for path in Path().glob("REPORT.md")} | files


def write_zip(files: Mapping[str, Source], target: Path) -> None:
    with atomic_file(target) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, source in files.items():
            entry, data = zipfile.ZipInfo(name), content(source)
            entry.create_system = 3  # Unix, so that the next line counts on Windows too
            entry.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            entry.compress_type = (
                zipfile.ZIP_STORED if name.endswith(STORED) else zipfile.ZIP_DEFLATED
            )
            archive.writestr(entry, data)


def write_folder(files: Files, target: Path) -> None:
    with atomic_folder(target) as draft:
        for name, source in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content(source))
