"""A result as plain text."""

import textwrap

from grader.feedback import advice
from grader.scoring import Result
from upconv.metrics import percent


def score_line(result: Result) -> str:
    scale, miou = result.rubric.score, result.miou()
    line = f"Score: {result.score:g} / {scale.points:g}"
    more = f"; {result.retrain_points:g} more for retraining" if result.retrain_points else ""
    if "test" in result.scores:
        valid, test = result.scores["valid"], result.scores["test"]
        return f"{line}  (valid {valid:g}; test {test:g}, weighted {scale.test_weight:.0%}{more})"
    if miou is not None and result.status == "ok":
        return f"{line}  ({scale.base(miou):g} points + {scale.extra(miou):g} extra credit{more})"
    return line


def failure_text(result: Result) -> str:
    lines = textwrap.indent(result.evidence.traceback, "    ")
    return f"FAILED ({result.status}): {result.message}\n{lines}".strip()


def retraining_text(result: Result) -> str:
    """Empty if the submission was not trained again."""
    if (again := result.retrained) is None:
        return ""
    start = f"Trained again from the code for {result.rubric.retrain.seconds:g} s"
    if again.final_miou is None:
        printed = again.evidence.output if again.status == "cannot_train" else ""
        return f"{start}: {failure_text(again)}\n{printed}".strip()
    graded = " These weights are the ones that are graded." * result.rubric.retrain.graded
    split = "test" if "test" in again.confusions else "validation"
    return f"{start}: mean IoU {again.final_miou:.1%} on the {split} frames.{graded}"


def text_report(result: Result) -> str:
    evidence, lines = result.evidence, [f"Data: {result.data}"]
    if valid := result.confusions.get("valid"):
        lines += ["IoU on the validation frames:", valid.table()]
    if "test" in result.confusions:
        lines.append(f"Mean IoU on the test frames: {percent(result.miou('test'))}")
    if facts := evidence.facts:
        lines.append(f"Parameters: {facts.parameters:,} of {result.rubric.rules.max_parameters:,}")
        lines.append(f"Skip connections: {'yes' if facts.skip_connections else 'none'}")
    if result.status != "ok":
        lines += ["", failure_text(result)]
    if result.retrained:
        lines += ["", retraining_text(result)]
    if tips := advice(result):
        lines += [
            "",
            *(
                textwrap.fill(tip, 96, subsequent_indent="  ", break_on_hyphens=False)
                for tip in tips
            ),
        ]
    return "\n".join([*lines, "", score_line(result)])
