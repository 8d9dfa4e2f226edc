"""Score a submission. Exits 0 if it was scored, 1 if it failed, 2 if the fault is not its own."""

import argparse
import json
from contextlib import closing
from itertools import islice
from pathlib import Path

from upconv import cli


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m grader", description=__doc__)
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="homework, any other folder, or a zip")
    cli.add_data_option(parser)
    add("--json", type=Path, metavar="FILE", help="also write the result as JSON")
    add("--html", type=Path, metavar="FILE", help="also write a page with the worst frames")
    add("-v", "--verbose", action="store_true", help="show the end of what the model printed")
    cli.add_rubric_option(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="only check that it loads and runs")
    mode.add_argument("--official", action="store_true", help="confine it, and score test/ too")
    add("--trust", action="store_true", help="with --official: do not confine it")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    # Imported here so that --help is instant.
    from tqdm import tqdm

    from grader.feedback import advice
    from grader.launch import Launcher
    from grader.measure import BATCH, measure
    from grader.official import hidden_split, official_launcher
    from grader.report import text_report
    from grader.rubric import load_rubric
    from grader.scoring import judge
    from upconv.dataset import Split, find_data
    from upconv.files import write_text
    from upconv.frames import stream_frames

    if not args.path.exists():
        raise cli.UserError(
            f"There is no folder or zip {args.path}. To start one, run python -m homework.train."
        )
    rubric, data = load_rubric(args.rubric), find_data(args.data)
    valid = Split(data, "valid")
    test = hidden_split(data, rubric) if args.official else None
    launcher = official_launcher(data, [args.path], args.trust) if args.official else Launcher()
    count = min(BATCH, len(valid)) if args.check else len(valid)
    # An official score rests on the files themselves, and not on a cache in the current folder.
    frames = iter(valid) if args.official or args.check else stream_frames(valid)
    bar = tqdm(islice(frames, count), "Grading", count, unit="frame", leave=False, disable=None)
    with closing(launcher), bar:
        evidence = measure(args.path, bar, test, rubric.limits, launcher)
    result = judge(evidence, rubric, f"{data} ({count} validation frames)", args.official)

    if args.verbose and evidence.output:
        print(f"The model printed:\n{evidence.output}\n")
    if args.check:
        failure = f"FAILED ({result.status}): {result.message}\n{evidence.traceback}".strip()
        print("It loads, runs and keeps the rules." if result.status == "ok" else failure)
    else:
        print(text_report(result))
        if args.json:
            content = {**result.as_json(), "feedback": advice(result)}
            write_text(args.json, json.dumps(content, indent=2, allow_nan=False) + "\n")
        if args.html:
            from grader.page import html_report

            write_text(args.html, html_report(result, valid, f"Feedback on {args.path.name}"))
    return 0 if result.status == "ok" else 1


if __name__ == "__main__":
    cli.run(main)
