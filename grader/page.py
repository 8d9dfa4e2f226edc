"""A result as one self-contained web page."""

import base64
import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from grader.feedback import advice
from grader.report import retraining_text, score_line
from grader.scoring import Result
from upconv.data.dataset import Split
from upconv.data.images import Pixels
from upconv.metrics import percent
from upconv.viz.masks import PANELS, panels

LARGEST = 4096  # pixels along either side of a picture


@cache
def templates(*more_folders: Path) -> jinja2.Environment:
    """Escapes every value, so that a student's text stays text."""
    loader = jinja2.FileSystemLoader([Path(__file__).parent / "templates", *more_folders])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = percent
    return environment


def _strip(pictures: list[Pixels]) -> str:
    gap = np.full((len(pictures[0]), 4, 3), 128, np.uint8)
    strip = Image.fromarray(np.hstack([p for picture in pictures for p in (picture, gap)][:-1]))
    strip.thumbnail((LARGEST, LARGEST))
    # A PNG would take several times as long, which a class of 300 notices.
    strip.save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()


def html_report(
    result: Result, valid: Split, title: str, account: Sequence[tuple[str, str]] = ()
) -> str:
    """`account` has the steps from the grader's score to the final one."""
    worst, samples = {}, {sample.name: sample for sample in valid.samples}
    for name, png in result.evidence.worst.items():
        frame, prediction = valid.read(samples[name]), Image.open(io.BytesIO(base64.b64decode(png)))
        worst[name] = _strip(
            panels(frame.image, frame.label, np.asarray(prediction), valid.info.colours)
        )
    return (
        templates()
        .get_template("feedback.html")
        .render(
            title=title,
            result=result,
            score=score_line(result),
            advice=advice(result),
            valid=result.confusions.get("valid"),
            colours=valid.info.colours,
            account=account,
            retraining=retraining_text(result),
            panels=PANELS,
            worst=worst,
        )
    )
