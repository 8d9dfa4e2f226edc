"""What every command shares: its common options, and errors without a traceback."""

import argparse
import gc
import io
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn


class UserError(Exception):
    """A fault in the command line, the data or the settings. The message says what to do."""


def run(main: Callable[[], int | None]) -> NoReturn:
    """Run a command. Exit 2 with one line on a fault that the user can mend, 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has every letter
    # Importing torch makes many lasting objects. Searching them for garbage, on the way in and
    # again on the way out, would take up to a third of a short command's time.
    gc.set_threshold(20_000)
    try:
        sys.exit(main())
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()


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


def add_rubric_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rubric", type=Path, metavar="FILE", help="changes to the default rubric")


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or mps (default: the best one here)")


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
