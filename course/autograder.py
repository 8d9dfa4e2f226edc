"""Grade one Gradescope submission. This file runs on Gradescope, in /autograder."""

import json
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from grader.evidence import Evidence
from grader.measure import measure
from grader.official import hidden_split, official_launcher
from grader.report import retraining_text, text_report
from grader.retrain import retrain, training_data
from grader.rubric import Late, Rubric, load_rubric
from grader.scoring import Result, judge, with_retraining
from upconv import cli
from upconv.data.dataset import open_split
from upconv.data.info import DatasetInfo
from upconv.files import write_text

Json = dict[str, Any]
DATA, SUBMISSION = Path("source/data"), Path("submission")
RESULTS, METADATA = Path("results/results.json"), Path("submission_metadata.json")


def days_late(metadata: Json, late: Late) -> int:
    """By Gradescope's own due time, which includes the extension of anyone in the group."""

    def moment(text: str) -> datetime:
        return datetime.fromisoformat(text.replace("Z", "+00:00"))

    assignments = [user.get("assignment") for user in metadata.get("users", ())]
    dues = [a["due_date"] for a in assignments if a and a.get("due_date")]
    dues = dues or [metadata.get("assignment", {}).get("due_date")]
    if not (dues[0] and metadata.get("created_at")):
        return 0
    return late.days((moment(metadata["created_at"]) - max(map(moment, dues))).total_seconds())


def _test(name: str, score: float, out_of: float, text: str, hidden: bool = False) -> Json:
    shown = {"output": text, "output_format": "text"}
    visibility = "after_published" if hidden else "visible"
    return {
        "name": name,
        "score": round(score, 2),
        "max_score": out_of,
        "visibility": visibility,
    } | shown


def gradescope_results(
    evidence: Evidence,
    retrained: Evidence | None,
    rubric: Rubric,
    info: DatasetInfo,
    name: str,
    metadata: Json,
) -> Json:
    def result(official: bool) -> Result:
        judged = partial(judge, rubric=rubric, info=info, data=name, official=official)
        return (
            with_retraining(judged(evidence), judged(retrained)) if retrained else judged(evidence)
        )

    # All that is visible before grades are published comes from `public`, which ignores test.
    public, official = result(False), result(True)
    weight, points = rubric.score.test_weight, rubric.score.points

    def part(title: str, split: str, fraction: float, text: str) -> Json:
        title, score = f"{title} ({fraction:.0%} of the grade)", fraction * official.scores[split]
        return _test(title, score, fraction * points, text, hidden=split == "test")

    printed = f"\n\nYour code printed:\n{evidence.output}" if evidence.output else ""
    tests = [part("Validation frames", "valid", 1 - weight, text_report(public) + printed)]
    if weight:
        text = f"Mean IoU: {miou:.1%}" if (miou := official.miou("test")) is not None else ""
        text = text if official.status == "ok" else f"{text}\n{official.message}".strip()
        tests.append(part("Hidden test frames", "test", weight, text))
    if rubric.retrain.extra_credit:
        text = (
            retraining_text(official)
            if official.retrained and official.retrained.final_miou
            else ""
        )
        tests.append(_test("Retraining", official.retrain_points, 0, text, hidden=True))
    if official.flags:
        tests.append(_test("Flags", 0, 0, "\n".join(official.flags)) | {"visibility": "hidden"})

    output = f"Validation score: {public.score:g} / {points:g}"
    days = days_late(metadata, rubric.late)
    if penalty := rubric.late.penalty(days):
        text = f"This submission is {days} day{'s' * (days > 1)} late: {penalty:g} points less."
        tests.append(_test("Late penalty", -min(penalty, official.score), 0, text, hidden=True))
        output += f"\n{text}"
    if (penalty or public.status != "ok") and metadata.get("previous_submissions"):
        output += (
            "\nThis submission now counts in place of your earlier ones. To keep an earlier one, "
            "open Submission History and activate it."
        )
    leaderboard: list[Json] = []
    if public.status == "ok":
        leaderboard = [
            {"name": "Mean IoU (%)", "value": round(100 * public.confusions["valid"].miou, 2)},
            {"name": "Parameters", "value": public.parameters, "order": "asc"},
        ]
        if public.retrained and (miou := public.retrained.final_miou) is not None:
            leaderboard.append({"name": "Retrained IoU (%)", "value": round(100 * miou, 2)})
    return {
        "score": round(max(official.score - penalty, 0), 2),
        "output": output,
        "output_format": "text",
        "stdout_visibility": "hidden",
        "tests": tests,
        "leaderboard": leaderboard,
    }


def main() -> None:
    rubric, valid = load_rubric(), open_split(DATA, "valid")
    name = (DATA / "name.txt").read_text(encoding="utf-8")
    metadata = json.loads(METADATA.read_bytes()) if METADATA.exists() else {}

    def write(evidence: Evidence, retrained: Evidence | None) -> None:
        results = gradescope_results(evidence, retrained, rubric, valid.info, name, metadata)
        write_text(RESULTS, json.dumps(results, allow_nan=False))

    with closing(official_launcher(DATA, [SUBMISSION, RESULTS, METADATA], trust=False)) as launcher:
        test = hidden_split(DATA, rubric)
        score = partial(measure, valid=valid, test=test, limits=rubric.limits, launcher=launcher)
        evidence = score(SUBMISSION)
        if not rubric.retrain.counts:  # this stands if the deadline cuts the retraining short
            write(evidence, None)
        if (DATA / "train").exists():
            with training_data(DATA) as prepared:
                write(evidence, retrain(SUBMISSION, prepared, rubric, launcher, score))


if __name__ == "__main__":
    cli.run(main)
