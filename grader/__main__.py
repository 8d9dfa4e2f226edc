"""Score a submission. Exits 0 if it was scored, 1 if it failed, 2 if the fault is not its own."""

import argparse
import json
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from upconv import cli
from upconv.errors import UserError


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
    add("--retrain", action="store_true", help="also train it again from its code, and score that")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    # Imported here so that --help is instant.
    from grader.evidence import Evidence
    from grader.feedback import advice
    from grader.launch import Launcher
    from grader.measure import BATCH, measure
    from grader.official import hidden_split, official_launcher
    from grader.rehearsal import rehearsed
    from grader.report import failure_text, text_report
    from grader.retrain import retrain, training_data
    from grader.rubric import load_rubric
    from grader.scoring import judge, with_retraining
    from upconv.data.cache import stream_frames
    from upconv.data.dataset import Frame, Split, open_split
    from upconv.files import write_text

    if not args.path.exists():
        raise UserError(
            f"There is no folder or zip {args.path}. To start one, run python -m homework.train."
        )
    rubric, data = load_rubric(args.rubric), cli.find_data(args.data)
    valid = open_split(data, "valid")
    valid = valid.subsample(BATCH) if args.check else valid
    test = hidden_split(data, rubric) if args.official else None
    title = f"{data} ({len(valid)} validation frames)"

    def read(split: Split) -> Iterable[Frame]:
        # An official score rests on the files themselves, and not on a cache in the current folder.
        frames = split if args.official else stream_frames(split)
        return cli.progress_bar(frames, "Grading", len(split), unit="frame")

    def retrained(launcher: Launcher) -> Evidence:
        print(f"Training it again for {rubric.retrain.seconds:g} s of CPU time.", flush=True)
        with training_data(data) as prepared:
            score = partial(measure, valid=valid, test=test, limits=rubric.limits, read=read)
            return retrain(args.path, prepared, rubric, launcher, partial(score, launcher=launcher))

    launcher = official_launcher(data, [args.path], args.trust) if args.official else Launcher()
    with closing(launcher):
        evidence = measure(args.path, valid, test, rubric.limits, launcher, read)
        result = judge(evidence, rubric, valid.info, title, args.official)
        if args.retrain or (args.official and rubric.retrain.counts):
            again = retrained(launcher) if args.official else rehearsed(retrained)
            result = with_retraining(result, judge(again, rubric, valid.info, title, args.official))

    if args.verbose and evidence.output:
        print(f"The model printed:\n{evidence.output}\n")
    if args.check:
        print(
            "It loads, runs and keeps the rules." if result.status == "ok" else failure_text(result)
        )
    else:
        print(text_report(result))
        if args.official:
            print(*(f"For the instructor: {flag}\n" for flag in result.flags), sep="", end="")
        if args.json:
            content = {**result.as_json(), "feedback": advice(result)}
            write_text(args.json, json.dumps(content, indent=2, allow_nan=False) + "\n")
        if args.html:
            from grader.page import html_report

            write_text(args.html, html_report(result, valid, f"Feedback on {args.path.name}"))
    return 0 if result.status == "ok" else 1


if __name__ == "__main__":
    cli.run(main)
