"""What official grading adds: the hidden test frames, and a confined worker."""

from collections.abc import Sequence
from pathlib import Path

from grader.launch import ConfinedLauncher, Launcher
from grader.rubric import Rubric
from upconv.data.cache import CACHE
from upconv.data.dataset import Split, open_split
from upconv.errors import UserError


def hidden_split(data: Path, rubric: Rubric) -> Split | None:
    if (data / "test").is_dir():
        return open_split(data, "test")
    if rubric.score.test_weight > 0:
        raise UserError(
            f"{data} has no test/ folder, and official grading needs one. Make a data set with "
            "python -m course data DIR and give it with --data, or set test_weight = 0 under "
            "[score] in a --rubric file to grade on valid/ alone."
        )
    return None


def official_launcher(data: Path, private: Sequence[Path], trust: bool) -> Launcher:
    """Its workers prove that they cannot open the data, nor anything in `private`."""
    if trust:
        return Launcher(threads=1)
    labels = [next((data / split).glob("*-lbl.png"), data) for split in ("valid", "test")]
    return ConfinedLauncher([data, *labels, CACHE, Path("homework"), *private], threads=1)
