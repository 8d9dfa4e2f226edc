"""The assignment's text, with the parts that come from the data and from the rubric."""

import io
import re
from pathlib import Path

import numpy as np

from course.packing import KIT, Files
from grader.rubric import ASSIGNMENT, Rubric
from upconv.data.cache import count_classes
from upconv.data.crops import PixelIndex
from upconv.data.dataset import INSTANCE_END, Split, open_split
from upconv.data.images import Pixels
from upconv.data.info import VOID
from upconv.errors import UserError
from upconv.settings import read_text
from upconv.viz.masks import VOID_COLOUR, colourise

SURVEY = 400  # frames, for the class frequencies
CLOSE_UPS = 12  # classes


def describe_rubric(rubric: Rubric) -> str:
    scale, rules, limits, late = rubric.score, rubric.rules, rubric.limits, rubric.late
    lines = [
        "| mean IoU | points |",
        "|---|---|",
        f"| {scale.zero_iou:g}% or less | 0 |",
        f"| {scale.zero_iou:g}% to {scale.full_iou:g}% | `{scale.points:g} * (IoU - "
        f"{scale.zero_iou:g}) / {scale.full_iou - scale.zero_iou:g}` |",
        f"| {scale.full_iou:g}% or more | {scale.points:g} |",
        *(
            f"| {t.iou:g}% or more | {t.points:g} more, as extra credit |"
            for t in scale.extra_credit
        ),
        "",
        f"The validation frames give {1 - scale.test_weight:.0%} of your grade, and hidden test "
        f"frames give {scale.test_weight:.0%}.",
        "A model that breaks one of these rules scores 0:",
        "",
        f"- It has at most {rules.max_parameters:,} parameters. Buffers and unused layers count.",
        *["- It is fully convolutional: no attention, and no `Linear` over a flattened frame."]
        * rules.fully_convolutional,
        *["- There is an up-convolution on the path to its output."] * rules.up_convolution,
        *["- It has a skip connection."] * rules.skip_connections,
        f"- On one CPU core, it takes at most {limits.stall_seconds:g} s to load, "
        f"{limits.stall_seconds:g} s for each batch, and {limits.seconds:g} s in all.",
        f"- It uses at most {limits.memory_mb:,g} MB of memory, and prints at most "
        f"{limits.output_mb:g} MB.",
        f"- Its zip unpacks to at most {limits.size_mb:g} MB in {limits.files:,} files.",
    ]
    if late.penalty(1):
        costs = [f"{late.flat_penalty:g} points"] * bool(late.flat_penalty)
        costs += [f"{late.penalty_per_day:g} points for each day"] * bool(late.penalty_per_day)
        due = f"The work is due at {late.due:%Y-%m-%d %H:%M}. " if late.due else ""
        grace = f", after {late.grace_minutes:g} minutes of grace" * bool(late.grace_minutes)
        lines += ["", f"{due}Late work loses {' and '.join(costs)}{grace}."]
    if rubric.retrain.counts:
        lines += [
            "",
            f"We train your code again from the start, for {rubric.retrain.seconds:g} s on one CPU "
            "core, with only your Python files and `train/`.",
            *["**Those new weights are graded, not the ones that you hand in.**"]
            * rubric.retrain.graded,
            *(
                f"If they reach {tier.iou:g}% mean IoU, you get {tier.points:g} more points."
                for tier in rubric.retrain.extra_credit
            ),
            "Try it with `python -m grader homework --retrain`.",
        ]
    return "\n".join(lines)


def _close_ups(train: Split, counts: np.ndarray, class_id: int) -> Pixels:
    """Four small squares, each with a pixel of the class in its middle."""
    rng, squares = np.random.default_rng(0), []
    index = PixelIndex(counts, lambda number: train.read_mask(train.samples[number]))
    for _ in range(4):
        number, y, x = index.random_pixel(rng, class_id)
        image = train.read(train.samples[number]).image
        side = max(min(image.shape[:2]) // 10, 4)
        padded = np.pad(image, [(side, side), (side, side), (0, 0)], "edge")
        square = padded[y + side // 2 :, x + side // 2 :][:side, :side]
        squares.append(np.pad(square, [(1, 1), (1, 1), (0, 0)], constant_values=255))
    return np.vstack([np.hstack(squares[:2]), np.hstack(squares[2:])])


def _picture(train: Split, counts: np.ndarray) -> bytes:
    """Two frames that hold many and rare classes, with their labels, and each class close up."""
    from upconv.viz import figures

    rarity = (counts > 0) @ (1 / np.maximum((counts > 0).sum(0), 1))
    chosen = np.argsort(-rarity, kind="stable")[[0, min(3, len(counts) - 1)]]
    frames, info = [train.read(train.samples[i]) for i in chosen], train.info
    row = [picture for f in frames for picture in (f.image, colourise(f.label, info.colours))]
    present = np.flatnonzero(counts.any(0)).tolist()[:CLOSE_UPS]
    heights = 1 + 3 * min(len(row[0]) / len(row[0][0]), 2), 0.4 + min(12 / len(present), 2)
    figure = figures.new_figure(12, sum(heights))
    above, below = figure.subfigures(2, squeeze=False, height_ratios=heights).flat
    figures.picture_grid(above, [row], ["image", "label"] * 2)
    colours = dict(zip(info.classes, info.colours, strict=True))
    if len(colours) <= figures.MAX_LEGEND:
        figures.legend(above, colours | ({"void": VOID_COLOUR} if info.void else {}))
    close_ups = [_close_ups(train, counts, class_id) for class_id in present]
    figures.picture_grid(below, [close_ups], [info.classes[class_id] for class_id in present])
    figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()


def describe_data(data: Path) -> tuple[str, bytes]:
    """The text and its picture."""
    train, valid = open_split(data, "train"), open_split(data, "valid")
    info, sample = train.info, train.subsample(SURVEY)
    counts = np.array(
        [count_classes(sample.read_mask(s), len(info.classes)) for s in sample.samples]
    )
    frequencies, (height, width) = counts.sum(0) / max(counts.sum(), 1), train.size or (0, 0)
    names = [re.sub(r"([\\`*_<>\[\]|])", r"\\\1", name) for name in info.classes]
    lines = [
        f"There are {len(train):,} training frames and {len(valid):,} validation frames, each "
        f"{width} pixels wide and {height} high, and {len(names)} classes.",
        "",
        "| id | class | frequency (% of the pixels) |",
        "|---|---|---|",
        *(f"| {i} | {name} | {100 * frequencies[i]:.2g} |" for i, name in enumerate(names)),
        "",
        f"The input is `(RGB / 255 - mean) / std`, with `mean = {info.mean}` and "
        f"`std = {info.std}`.",
    ]
    if info.void:
        lines.append(f"Some pixels are void: their label is {VOID}, and every score ignores them.")
    return "\n".join(lines), _picture(sample, counts)


def _fill(text: str, name: str, content: str) -> str:
    block = re.compile(f"(<!-- {name}\\b.*?-->\n).*?(<!-- end of {name} -->)", re.DOTALL)
    return block.sub(lambda match: f"{match[1]}{content}{match[2]}", text)


def assignment_files(data: Path, rubric: Rubric) -> Files:
    """The text under the name README.md, and its pictures. It is the instructor's, if any."""
    path = ASSIGNMENT if ASSIGNMENT.exists() else KIT / "docs" / "assignment.md"
    text, (description, picture) = read_text(path), describe_data(data)
    if "<!-- end of rubric -->" not in text:
        raise UserError(f"{path} has lost its <!-- rubric --> lines. Put them back.")
    text = _fill(_fill(text, "rubric", describe_rubric(rubric) + "\n"), "data", description + "\n")
    if not any(data.glob(f"train/*{INSTANCE_END}")):  # only generated frames have these
        text = _fill(text, "generated frames", "")
    linked = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)\)", text)
    files: Files = {}
    for name in set(linked) - {"img/task.png", "data/README.md"}:
        if (
            ".." in Path(name).parts
            or Path(name).is_absolute()
            or not (path.parent / name).is_file()
        ):
            raise UserError(f"{path} links to {name}, which is not a file in its folder.")
        files[name] = path.parent / name
    return files | {"README.md": text, "img/task.png": picture}
