"""The pages about a whole class: the instructor's overview, and a leaderboard to show."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from random import Random

import numpy as np

from course import findings
from course.batch import GRADER_ERROR
from course.packing import TEMPLATES
from course.policy import Grade
from grader.page import templates
from grader.rubric import Rubric

ADJECTIVES = """Amber Brave Calm Clever Coral Eager Gentle Golden Happy Indigo Jolly Keen Lively
    Lucky Merry Mighty Nimble Proud Quiet Rapid Silver Sunny Swift Tidy Violet Wise""".split()
ANIMALS = """Badger Beaver Crane Dolphin Falcon Finch Fox Gecko Heron Ibis Koala Lemur Lynx Marten
    Moose Otter Owl Panda Puffin Raven Seal Swan Tiger Turtle Walrus Zebra""".split()


def give_aliases(grades: Sequence[Grade], salt: str) -> None:
    """The salt stays in the results folder, so nobody can work out another's alias."""
    names = list(map(" ".join, product(ADJECTIVES, ANIMALS)))
    for grade in grades:
        rng = Random(f"{salt} {grade.student.key}")
        grade.alias = f"{rng.choice(names)} {rng.randrange(100, 1000)}"


def _charts(grades: Sequence[Grade], rubric: Rubric) -> str:
    from upconv.viz import figures

    results = [grade.result for grade in grades if grade.result]
    pairs = [(r.retrained.final_miou, r.handed_in_miou) for r in results if r.retrained]
    figure = figures.new_figure(10.5, 3.4)
    left, right, *more = figure.subplots(1, 2 + bool(pairs))
    scores = [grade.score for grade in grades if grade.score is not None]
    bins = np.linspace(0, max([rubric.score.total(1), *scores]), 14).tolist()
    left.hist(scores, bins, color="#8db8f2", ec="white")
    left.set(title="Final scores", xlabel="points", ylabel="students")
    left.yaxis.get_major_locator().set_params(integer=True)
    for label, ok, style in (("scored", True, "C0o"), ("broke a rule or failed", False, "C3x")):
        dots = [
            (max(result.parameters or 0, 1), 100 * iou)
            for result in results
            if (iou := result.miou()) is not None and (result.status == "ok") == ok
        ]
        right.plot(*np.reshape(dots, (-1, 2)).T, style, alpha=0.6, markersize=5, label=label)
    right.axvline(rubric.rules.max_parameters, color="grey", linestyle="--", label="budget")
    right.set(title="IoU against size", xscale="log", xlabel="parameters")
    right.set(ylabel="mean IoU on valid (%)", ylim=(0, 102))
    right.xaxis.set_major_formatter("{x:,.0f}")  # the default needs maths text, which is off
    right.xaxis.set_minor_formatter("")
    right.legend(fontsize=8)
    for axes in more:
        both = np.array([pair for pair in pairs if None not in pair], float).reshape(-1, 2)
        axes.plot((0, 100), (0, 100), color="grey", linewidth=0.8)
        axes.plot(*100 * both.T, "C0o", alpha=0.6, markersize=5)
        axes.set(
            title="Handed in against retrained", xlabel="retrained (%)", ylabel="handed in (%)"
        )
    figure.savefig(png := io.BytesIO(), format="png")
    return base64.b64encode(png.getvalue()).decode()


def decisions(grades: Sequence[Grade]) -> list[tuple[Grade, str]]:
    found = []
    for grade in grades:
        texts = [*grade.doubts, *(grade.result.flags if grade.result else ())]
        for result in (grade.result, grade.result and grade.result.retrained):
            if result and result.status == GRADER_ERROR:
                texts.insert(0, f"not scored yet: {result.message}")
        found += [(grade, text) for text in dict.fromkeys(texts)]
    return found


def overview_page(
    grades: Sequence[Grade], copies: Sequence[findings.Copy], rubric: Rubric, data: str
) -> str:
    scores, failures = [g.score for g in grades if g.score is not None], defaultdict(list)
    for grade in grades:
        if grade.status != "ok":
            failures[grade.status].append(grade)
    page = templates(TEMPLATES).get_template("overview.html")
    return page.render(
        title="The class at a glance",
        data=data,
        grades=grades,
        scored=len(scores),
        median=np.median(scores) if scores else None,
        decisions=decisions(grades),
        charts=_charts(grades, rubric),
        failures=sorted(failures.items(), key=lambda item: -len(item[1])),
        copies=copies,
        twins=findings.same_weights(grades),
        gaps=findings.valid_above_test(grades),
        retrained=any(grade.result and grade.result.retrained for grade in grades),
        unreproduced=findings.above_retrained(grades),
        seconds=rubric.retrain.seconds,
    )


def leaderboard_page(grades: Sequence[Grade], rubric: Rubric) -> str:
    """It has aliases and retrained scores, and nothing else about anyone."""
    entries = [
        (iou, again.parameters, grade.alias)
        for grade in findings.own_work(grades)
        if grade.result and (again := grade.result.retrained) and (iou := again.final_miou)
    ]
    page = templates(TEMPLATES).get_template("leaderboard.html")
    seconds = rubric.retrain.seconds
    return page.render(title="Leaderboard", entries=sorted(entries, reverse=True), seconds=seconds)
