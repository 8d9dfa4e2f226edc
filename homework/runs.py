"""Show your training runs, with what changed between them, or bring one back."""

if not __package__:
    raise SystemExit("In the folder that holds homework/, run: python -m homework.runs")

import argparse
from pathlib import Path

from upconv import cli
from upconv.history import History


def main() -> None:
    parser = argparse.ArgumentParser("python -m homework.runs", description=__doc__)
    parser.add_argument("--restore", type=cli.count, metavar="N", help="its code and its weights")
    number, history = parser.parse_args().restore, History(Path(__file__).parent)
    if number:
        kept = history.restore(number)
        print(f"Restored run {number}. To undo that: python -m homework.runs --restore {kept}")
    else:
        print(history.table() if history.records() else "No runs yet. Run python -m homework.train")


if __name__ == "__main__":
    cli.run(main)
