"""python -m course handout: what students get, built from a list of what may go in."""

import argparse
import hashlib
import re
from pathlib import Path

from course.data import SECRET_FILE, read_secret
from course.markers import split_source
from course.packing import (
    KIT,
    TEMPLATES,
    Files,
    content,
    data_files,
    grader_files,
    write_folder,
    write_zip,
)
from grader.rubric import Rubric, load_rubric
from upconv.cli import UserError
from upconv.dataset import BUILTIN, IMAGE_END, Split, find_data
from upconv.files import require_free

HOMEWORK = ("__init__.py", "models.py", "train.py", "test.py", "utils.py", "bundle.py")
WITH_ANSWERS = ("models.py", "train.py")
SUFFIXES = (".py", ".md", ".txt", ".toml", ".html", ".ipynb", ".png", ".svg")
TELLING = 30  # a shorter line, such as `return x`, gives nothing away


def describe(rubric: Rubric) -> str:
    """The rubric as the assignment text states it."""
    scale, rules, limits = rubric.score, rubric.rules, rubric.limits
    lines = [
        "| mean IoU | points |",
        "|---|---|",
        f"| {scale.zero_iou:g}% or less | 0 |",
        f"| {scale.zero_iou:g}% to {scale.full_iou:g}% | rising evenly |",
        f"| {scale.full_iou:g}% or more | {scale.points:g} |",
        *(
            f"| {t.iou:g}% or more | {t.points:g} more, as extra credit |"
            for t in scale.extra_credit
        ),
        "",
        f"The validation frames give {1 - scale.test_weight:.0%} of your grade, and hidden test "
        f"frames give {scale.test_weight:.0%}.",
        "A model that breaks one of these rules scores 0:",
        "",
        f"- It has at most {rules.max_parameters:,} parameters. Buffers and unused layers count.",
    ]
    for applies, rule in (
        (
            rules.fully_convolutional,
            "It is fully convolutional: no attention, no flattened frames.",
        ),
        (rules.up_convolution, "An up-convolution lies on the path to its output."),
        (rules.skip_connections, "It has a skip connection."),
    ):
        lines += [f"- {rule}"] * applies
    lines += [
        f"- On a CPU it takes at most {limits.seconds:g} s for all frames, "
        f"{limits.stall_seconds:g} s to load or for any two, and {limits.memory_mb:,g} MB.",
        f"- It prints at most {limits.output_mb:g} MB, and unpacks to at most "
        f"{limits.size_mb:g} MB in {limits.files:,} files.",
    ]
    return "\n".join(lines)


def assignment_text(rubric: Rubric) -> str:
    text = (KIT / "docs" / "assignment.md").read_text(encoding="utf-8")
    section = re.compile("(?<=<!-- rubric -->\n).*(?=\n<!-- end of rubric -->)", re.DOTALL)
    text, found = section.subn(describe(rubric), text)
    if not found:
        raise UserError("docs/assignment.md has lost its <!-- rubric --> lines. Put them back.")
    return text


def check_for_leaks(files: Files, answers: list[str], data: Path) -> None:
    """A second line of defence, which looks at the result and not at how it was made."""
    telling = {line.strip() for line in answers if len(line.strip()) >= TELLING}
    if (data / SECRET_FILE).exists():
        telling.add(read_secret(data / SECRET_FILE))
    test_frames = {
        hashlib.sha256(path.read_bytes()).digest(): path for path in data.glob(f"test/*{IMAGE_END}")
    }
    for name, source in files.items():
        if not name.endswith(SUFFIXES):
            raise UserError(f"{name} is not a kind of file that belongs in a handout.")
        if name.endswith(".png"):
            if twin := test_frames.get(hashlib.sha256(content(source)).digest()):
                raise UserError(f"{source} is the test frame {twin}. Remove one of the two.")
            continue
        text = content(source).decode()
        for line in sorted(telling):
            if line in text:
                raise UserError(f"{name} would give away {line!r}. Remove it there.")


def main(args: argparse.Namespace) -> None:
    require_free(args.target)
    rubric, data = load_rubric(args.rubric), find_data(args.data)
    files: Files = {
        "README.md": assignment_text(rubric),
        "img/task.png": KIT / "docs" / "img" / "task.png",
        "img/network.svg": KIT / "docs" / "img" / "network.svg",
        "colab.ipynb": TEMPLATES / "colab.ipynb",
        "bundle.py": KIT / "bundle.py",
        "data/README.md": KIT / "data" / "README.md",
        **grader_files(rubric),
    }
    homework = Path("homework") if Path("homework").is_dir() else KIT / "homework"
    answers = []
    for name in HOMEWORK:
        source = (homework / name).read_text(encoding="utf-8-sig")
        files[f"homework/{name}"], hidden = split_source(source, str(homework / name))
        if name in WITH_ANSWERS and not hidden:
            raise UserError(
                f"{homework / name} has no solution markers, so all of it would go out."
            )
        answers += hidden
    if data != BUILTIN:  # which students generate from its seed
        files |= data_files(Split(data, "train"), Split(data, "valid"))
    check_for_leaks(files, answers, data)

    if args.target.suffix.lower() == ".zip":
        write_zip({f"{args.target.stem}/{name}": file for name, file in files.items()}, args.target)
    else:
        write_folder(files, args.target)
    print(f"Wrote {args.target}, with train/ and valid/ of {data}.")
    print("It has no solution, but the Upconv repository does, and students may find it there.")
