"""A result as plain text."""

import textwrap

from grader.feedback import advice
from grader.scoring import Result
from upconv.metrics import percent


def score_line(result: Result) -> str:
    scale, miou = result.rubric.score, result.miou()
    line = f"Score: {result.score:g} / {scale.points:g}"
    if "test" in result.scores:
        valid, test = result.scores["valid"], result.scores["test"]
        return f"{line}  (valid {valid:g}; test {test:g}, weighted {scale.test_weight:.0%})"
    if miou is not None and result.status == "ok":
        return f"{line}  ({scale.base(miou):g} points + {scale.extra(miou):g} extra credit)"
    return line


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
        lines += ["", f"FAILED ({result.status}): {result.message}"]
    if evidence.traceback:
        lines.append(textwrap.indent(evidence.traceback, "    "))
    if tips := advice(result):
        lines += [
            "",
            *(
                textwrap.fill(tip, 96, subsequent_indent="  ", break_on_hyphens=False)
                for tip in tips
            ),
        ]
    return "\n".join([*lines, "", score_line(result)])
