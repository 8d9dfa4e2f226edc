"""Turn an exception in submitted code into a status, advice and the student's own lines."""

import bdb
import importlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from grader.evidence import MAX_TEXT, Failure
from grader.protocol import MISSING_PACKAGE
from grader.requirements import importable_names
from upconv.training.weights import WeightsError

GPU = re.compile(r"\b(cuda|nvidia|mps)\b", re.IGNORECASE)
MEMORY = re.compile(r"can't allocate memory|not enough memory|bad_alloc")
ADVICE = {
    "import_error": "Hand in every module that you import, use only the packages in "
    'requirements.txt, and put scripts under if __name__ == "__main__".',
    "constructor_error": "Give every argument a default, and load no files or downloads there.",
    "cannot_train": "It must run from the Python files alone, and take --data and --seconds.",
    "forward_error": "Run python -m homework.test to see it happen on your own machine.",
}
Blame = Callable[[str, str], AbstractContextManager[None]]


def _own_lines(error: BaseException, home: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(home)]
    lines = [f"{frame.filename}:{frame.lineno}: {frame.line}" for frame in own[-8:]]
    if isinstance(error, SyntaxError):
        lines.append(f"{error.filename}:{error.lineno}: {(error.text or '').strip()}")
    return "\n".join(lines)


def _broken_package(error: BaseException) -> str | None:
    """A package of requirements.txt that this error came from, and that fails by itself too."""
    if not isinstance(error, ImportError | OSError | RuntimeError):
        return None
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    names = [str(getattr(error, "name", "")), *(str(f.f_globals.get("__name__")) for f in frames)]
    for name in dict.fromkeys(name.partition(".")[0] for name in names):
        if name not in sys.modules and name in importable_names():
            try:
                importlib.import_module(name)
            except Exception:
                return name
    return None


def _diagnose(error: BaseException, text: str, status: str) -> tuple[str, str]:
    if package := _broken_package(error):
        advice = f"The package {package} is missing or broken on this machine."
        return MISSING_PACKAGE, f"{advice} Run pip install -r requirements.txt."
    if isinstance(error, SyntaxError):
        return "syntax_error", "Fix the line shown."
    if isinstance(error, SystemExit):
        return "called_exit", 'Remove exit(), or put it under if __name__ == "__main__".'
    if isinstance(error, bdb.BdbQuit) or "EOF when reading a line" in text:
        return "waits_for_input", "Nobody can type to the grader: remove input() and breakpoint()."
    if "he grader " in text:  # the guard's own words say what to do
        return status, ""
    if isinstance(error, MemoryError) or MEMORY.search(text):
        return "out_of_memory", "Use fewer channels at full resolution."
    if isinstance(error, AssertionError | RuntimeError) and GPU.search(text):
        return "needs_gpu", "The grader has only a CPU. Remove .cuda(), and use x.device instead."
    return status, ADVICE.get(status, "Train again with python -m homework.train.")


@contextmanager
def blamed(status: str, doing: str, home: Path) -> Iterator[None]:
    """Whatever goes wrong in the block becomes a Failure: of `status`, unless a better one fits."""
    try:
        yield
    except Failure:
        raise
    except WeightsError as error:
        raise Failure(error.status, str(error)) from error
    except BaseException as error:
        text = traceback.format_exception_only(error)[-1].strip()[:1000]
        status, advice = _diagnose(error, text, status)
        message, lines = (
            part.replace(f"{home}{os.sep}", "")
            .replace(str(home.parent), ".")[-MAX_TEXT:]
            .encode(errors="replace")
            .decode()
            .strip()
            for part in (f"{doing} failed with {text}\n{advice}", _own_lines(error, home))
        )
        raise Failure(status, message, lines) from error
