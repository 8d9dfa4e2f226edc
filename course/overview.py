"""The instructor's page about a whole class."""

import base64
import io
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from course.packing import TEMPLATES
from course.sheets import Row
from grader.page import templates
from grader.rubric import Rubric
from upconv import plots

SUSPICIOUS_GAP = 0.10  # of mean IoU between valid and test


def _grouped(rows: Sequence[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    """By key, the largest group first, leaving out rows whose key is empty."""
    groups = defaultdict(list)
    for row in rows:
        if key(row):
            groups[key(row)].append(row)
    return dict(sorted(groups.items(), key=lambda item: -len(item[1])))


def _charts(rows: Sequence[Row], scores: list[float], rubric: Rubric) -> str:
    figure = plots.new_figure(10.5, 3.6)
    left, right = figure.subplots(1, 2)
    left.hist(
        scores, np.linspace(0, rubric.score.total(1), 14).tolist(), color="#8db8f2", ec="white"
    )
    left.set(title="Scores", xlabel="points", ylabel="students")
    left.yaxis.get_major_locator().set_params(integer=True)
    for label, ok, style in (("scored", True, "C0o"), ("broke a rule or failed", False, "C3x")):
        dots = [
            (max(row.parameters or 0, 1), 100 * row.valid_iou)
            for row in rows
            if row.valid_iou is not None and (row.status == "ok") == ok
        ]
        right.plot(*np.reshape(dots, (-1, 2)).T, style, alpha=0.6, markersize=5, label=label)
    right.axvline(rubric.rules.max_parameters, color="grey", linestyle="--", label="budget")
    right.set(title="IoU against size", xscale="log", xlabel="parameters")
    right.set(ylabel="mean IoU on valid (%)", ylim=(0, 100))
    right.xaxis.set_major_formatter("{x:,.0f}")  # the default needs maths text, which is off
    right.xaxis.set_minor_formatter("")
    right.legend(fontsize=8)
    figure.savefig(png := io.BytesIO(), format="png")
    return base64.b64encode(png.getvalue()).decode()


def overview_page(rows: Sequence[Row], rubric: Rubric, data: str) -> str:
    scores = [row.score for row in rows if row.score is not None]
    twins = [group for group in _grouped(rows, lambda row: row.weights_hash).values() if group[1:]]
    gaps = [
        row
        for row in rows
        if row.valid_iou is not None
        and row.test_iou is not None
        and row.valid_iou - row.test_iou > SUSPICIOUS_GAP
    ]
    return (
        templates(TEMPLATES)
        .get_template("overview.html")
        .render(
            title="The class at a glance",
            data=data,
            rows=rows,
            scored=len(scores),
            median=np.median(scores) if scores else None,
            charts=_charts(rows, scores, rubric),
            failures=_grouped(rows, lambda row: "" if row.status == "ok" else row.status),
            twins=twins,
            gaps=gaps,
            gap=round(100 * SUSPICIOUS_GAP),
        )
    )
