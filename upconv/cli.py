"""What every command shares: common options, progress bars, and errors without a traceback."""

import argparse
import gc
import io
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from upconv.errors import UserError

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
DATA = Path("data")
BUILTIN = DATA / "builtin"


def run(main: Callable[[], int | None]) -> NoReturn:
    """Run a command. Exit 2 with one line on a fault that the user can fix, 130 on Ctrl-C."""
    from upconv.machine import keep_freed_memory

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has every letter
    # Importing torch makes many lasting objects. Searching them for garbage, on the way in and
    # again on the way out, would take up to a third of a short command's time.
    gc.set_threshold(20_000)
    keep_freed_memory()
    try:
        sys.exit(main())
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()


def progress_bar(items: Iterable[T], title: str, total: float, **options: Any) -> "tqdm[T]":
    """It is drawn only in a terminal, so a log file stays readable."""
    from tqdm import tqdm

    return tqdm(items, title, total, leave=False, disable=None, **options)


def find_data(path: Path | None) -> Path:
    """The data set that --data names, else the user's own in data/, else the built-in one."""
    if path is not None:
        if not path.is_dir():
            raise UserError(f"There is no folder {path}. Give --data the folder of a data set.")
        return path
    if (DATA / "train").exists() or (DATA / "valid").exists():
        return DATA
    return generated_data(BUILTIN)


def generated_data(folder: Path, *seed: str) -> Path:
    """`folder`, with generated frames that are drawn the first time."""
    if not folder.exists():
        print(f"Generating a data set in {folder}. This happens once.", file=sys.stderr)
        # A command of its own: each drawing worker imports the main module, and ours imports torch.
        command = [sys.executable, "-m", "upconv.game", str(folder.resolve()), *seed]
        if subprocess.run(command, cwd=Path(__file__).parents[1]).returncode:
            raise UserError(f"Could not generate {folder}. The cause is printed above.")
    return folder


def count(text: str) -> int:
    """An argparse type: a whole number above zero."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def whole(text: str) -> int:
    """An argparse type: a whole number, zero included."""
    if not text.isdecimal() or int(text) >= 2**63:
        raise argparse.ArgumentTypeError(f"needs a whole number, 0 or more, not {text!r}")
    return int(text)


def positive(text: str) -> float:
    """An argparse type: a finite number above zero."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"needs a number above 0, not {text!r}")
    return float(text)


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder with train/ and valid/ (default: data/ if it has them, else built-in data)",
    )


def add_layout_options(parser: argparse.ArgumentParser, images: bool = True) -> None:
    """For a data set in any layout. They are the fields of upconv.data.layouts.DataOptions."""
    add = parser.add_argument_group("data options").add_argument
    add("--classes", metavar="N|a,b,c", help="the number of classes, or their names")
    add("--void", type=whole, metavar="ID", help="the id of pixels that are ignored")
    if images:
        add("--images", metavar="PATTERN", help="for other layouts, such as '*/*_im.jpg'")
    add("--masks", metavar="PATTERN", help="such as '*/*_seg.png'; what * matches pairs the files")


def add_rubric_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rubric", type=Path, metavar="FILE", help="changes to the default rubric")


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or mps (default: cuda if there is one)")


def add_budget_options(
    parser: argparse.ArgumentParser, seconds: float
) -> argparse._ActionsContainer:
    """Returns the group of options that exclude one another."""
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("-i", "--steps", type=count, help="train for this many steps")
    budget.add_argument("--seconds", type=positive, help=f"train this long (default: {seconds:g})")
    parser.add_argument("--seed", type=whole, default=0, help="the random seed (default: 0)")
    parser.add_argument("--resume", action="store_true", help="go on with an interrupted run")
    return budget
