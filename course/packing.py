"""What the handout and the autograder are made from, and how either is written out."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from grader.rubric import Rubric
from upconv.dataset import Split
from upconv.files import atomic_file, atomic_folder

PROJECT = Path(__file__).parents[1]
TEMPLATES = Path(__file__).with_name("templates")
# An installed copy has no repository around it, so its wheel carries these files in course/kit/.
KIT = PROJECT / "course" / "kit" if (PROJECT / "course" / "kit").is_dir() else PROJECT

Files = dict[str, Path | str]  # by name in the package: a file to copy, or the text itself


def grader_files(rubric: Rubric) -> Files:
    """The toolbox and the grader, with this rubric as their own."""
    files: Files = {
        path.relative_to(PROJECT).as_posix(): path
        for pattern in ("upconv/**/*.py", "grader/**/*.py", "grader/templates/*.html")
        for path in sorted(PROJECT.glob(pattern))
    }
    header = "# The rubric in force. Official grading uses the instructor's copy.\n\n"
    files["grader/rubric.toml"] = header + rubric.as_toml()
    files["requirements.txt"] = KIT / "requirements.txt"
    return files


def data_files(*splits: Split) -> Files:
    """Their frames and nothing else. A damaged one is found now, not by 300 students."""
    for split in splits:
        for _ in split.read_all():
            pass
    return {f"data/{s.folder.name}/{path.name}": path for s in splits for path in s.files()}


def content(source: Path | str) -> bytes:
    return source.read_bytes() if isinstance(source, Path) else source.encode()


def write_zip(files: Mapping[str, Path | str], target: Path) -> None:
    with atomic_file(target) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, source in files.items():
            entry, data = zipfile.ZipInfo(name), content(source)
            entry.create_system = 3  # Unix, so that the next line counts on Windows too
            entry.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            entry.compress_type = zipfile.ZIP_STORED if ".png" in name else zipfile.ZIP_DEFLATED
            archive.writestr(entry, data)


def write_folder(files: Files, target: Path) -> None:
    with atomic_folder(target) as draft:
        for name, source in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content(source))
