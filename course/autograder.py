"""Grade one Gradescope submission. This file runs on Gradescope, in /autograder."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from grader.evidence import Evidence
from grader.measure import measure
from grader.official import hidden_split, official_launcher
from grader.report import text_report
from grader.rubric import Rubric, load_rubric
from grader.scoring import judge
from upconv import cli
from upconv.dataset import Split
from upconv.files import write_text


def gradescope_results(evidence: Evidence, rubric: Rubric, data: str) -> dict[str, Any]:
    # All that is visible before grades are published comes from `public`, which ignores test.
    public, official = judge(evidence, rubric, data), judge(evidence, rubric, data, official=True)
    weight = rubric.score.test_weight

    def part(name: str, split: str, share: float, text: str, visibility: str) -> dict[str, Any]:
        return {
            "name": f"{name} ({share:.0%} of the grade)",
            "score": round(share * official.scores[split], 2),
            "max_score": share * rubric.score.points,
            "output": text,
            "output_format": "text",
            "visibility": visibility,
        }

    printed = f"\n\nYour code printed:\n{evidence.output}" if evidence.output else ""
    tests = [
        part("Validation frames", "valid", 1 - weight, text_report(public) + printed, "visible")
    ]
    if weight:
        text = f"Mean IoU: {miou:.1%}" if (miou := official.miou("test")) is not None else ""
        text = text if official.status == "ok" else f"{text}\n{official.message}".strip()
        tests.append(part("Hidden test frames", "test", weight, text, "after_published"))
    leaderboard = []
    if public.status == "ok":
        leaderboard = [
            {"name": "Mean IoU (%)", "value": round(100 * public.confusions["valid"].miou, 2)},
            {"name": "Parameters", "value": public.parameters, "order": "asc"},
        ]
    return {
        "score": official.score,
        "output": f"Validation score: {public.score:g} / {rubric.score.points:g}",
        "output_format": "text",
        "stdout_visibility": "hidden",
        "tests": tests,
        "leaderboard": leaderboard,
    }


def main() -> None:
    data, submission, results = (
        Path("source/data"),
        Path("submission"),
        Path("results/results.json"),
    )
    rubric, valid = load_rubric(), Split(data, "valid")
    with closing(official_launcher(data, [submission, results], trust=False)) as launcher:
        evidence = measure(submission, valid, hidden_split(data, rubric), rubric.limits, launcher)
    name = (data / "name.txt").read_text(encoding="utf-8")
    write_text(results, json.dumps(gradescope_results(evidence, rubric, name), allow_nan=False))


if __name__ == "__main__":
    cli.run(main)
