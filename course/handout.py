"""python -m course handout: what students get."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from course.data import SECRET_FILE, read_secret
from course.markers import split_source
from course.new import with_classes
from course.packing import (
    KIT,
    TEMPLATES,
    Files,
    content,
    data_files,
    grader_files,
    homework_files,
    write_folder,
    write_zip,
)
from course.text import assignment_files
from grader.manifest import MANIFEST, manifest_of
from grader.rubric import load_rubric
from upconv.cli import BUILTIN, find_data
from upconv.data.dataset import IMAGE_END, open_split
from upconv.data.info import INFO_FILE
from upconv.errors import UserError
from upconv.files import require_free, scratch_folder
from upconv.settings import read_text

WITH_ANSWERS = ("homework/models.py", "homework/train.py")
TEXTS = tuple(".py .md .txt .toml .json .yaml .yml .csv .tex .html .ipynb .svg".split())
PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".pdf", ".docx")
TELLING = 30  # a shorter line, such as `return x`, gives nothing away


def starter_files() -> tuple[dict[str, str | Path], list[str]]:
    """The homework as students get it, and the lines that were taken out."""
    files: dict[str, str | Path] = {}
    answers = []
    for name, path in homework_files().items():
        files[name], hidden = path, list[str]()
        if name.endswith(TEXTS):
            files[name], hidden = split_source(read_text(path), str(path))
        if name in WITH_ANSWERS and not hidden:
            raise UserError(f"{path} has no solution markers, so all of it would go out.")
        answers += hidden
    return files, answers


def check_for_leaks(files: Files, answers: list[str], data: Path) -> None:
    """A second line of defence, which looks at the result and not at how it was made."""
    telling = {line.strip() for line in answers if len(line.strip()) >= TELLING}
    telling = {line for line in telling if not line.startswith(("import ", "from "))}
    if (data / SECRET_FILE).exists():
        telling.add(read_secret(data / SECRET_FILE))
    test_frames = {
        hashlib.sha256(path.read_bytes()).digest(): path for path in data.glob(f"test/*{IMAGE_END}")
    }
    for name, source in files.items():
        if name.lower().endswith(PICTURES):
            if twin := test_frames.get(hashlib.sha256(content(source)).digest()):
                raise UserError(f"{source!s} is the test frame {twin}. Remove one of the two.")
        elif not name.endswith(TEXTS):
            raise UserError(
                f"{name} is not a kind of file that belongs in a handout. Move it away."
            )
        elif leaks := [line for line in telling if line.encode() in content(source)]:
            raise UserError(f"{name} would give away {min(leaks)!r}. Remove it there.")


def prove_starter(files: Files, data: Path) -> None:
    """Train and grade it on a few frames, as a student would, with nothing but the handout."""
    few = data_files(*(open_split(data, name).subsample(4) for name in ("train", "valid")))
    code = {name: source for name, source in files.items() if not name.startswith("data/")}
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with scratch_folder() as folder:
        write_folder(code | few, trial := folder / "trial")
        for command in ("homework.train -i 2 --device cpu", "grader homework --json result.json"):
            done = subprocess.run(
                [sys.executable, "-X", "utf8", "-m", *command.split()],
                cwd=trial,
                env=settings,
                capture_output=True,
                encoding="utf-8",
            )
            # A rule that the starter breaks is the student's work. Any other failure is not.
            result = trial / "result.json"
            if done.returncode and not (
                result.exists() and json.loads(result.read_bytes())["miou"]
            ):
                output = (done.stdout + done.stderr)[-1500:].replace(f"{trial}{os.sep}", "")
                raise UserError(
                    f"The starter code does not run: python -m {command} failed. Fix the code "
                    f"outside the solution markers.\n{output}"
                )


def main(args: argparse.Namespace) -> None:
    require_free(args.target)
    rubric, data = load_rubric(args.rubric), find_data(args.data)
    (starter, answers), train = starter_files(), open_split(data, "train")
    starter["homework/models.py"] = with_classes(
        str(starter["homework/models.py"]), train.info.classes
    )
    files: Files = grader_files(rubric)
    fixed = dict(files)
    if data != BUILTIN:  # which students generate from its seed
        hidden = open_split(data, "test") if (data / "test").is_dir() else None
        files |= data_files(train, open_split(data, "valid"), hidden=hidden)
        fixed[f"data/{INFO_FILE}"] = files[f"data/{INFO_FILE}"]
    files |= {
        MANIFEST: manifest_of({name: content(source) for name, source in fixed.items()}),
        "colab.ipynb": TEMPLATES / "colab.ipynb",
        "bundle.py": KIT / "bundle.py",
        "data/README.md": KIT / "data" / "README.md",
        **assignment_files(data, rubric),
        **starter,
    }
    check_for_leaks(files, answers, data)
    prove_starter(files, data)

    if args.target.suffix.lower() == ".zip":
        write_zip({f"{args.target.stem}/{name}": file for name, file in files.items()}, args.target)
    else:
        write_folder(files, args.target)
    print(
        f"Wrote {args.target}, with train/ and valid/ of {data}. Its starter trains and is graded."
    )
    print(f"It has {', '.join(sorted(starter))}.")
    print("It has no solution, but the Upconv repository does, and students may find it there.")
