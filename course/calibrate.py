"""python -m course calibrate: what mean IoU, and how many points, each rung of the ladder earns."""

import argparse
import contextlib
import io
import shutil
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray

from course.ladder import LESSONS, RUNGS, SHORTCUTS, Rung, train_rung
from grader.rubric import Scale, Tier, load_rubric
from upconv.cli import find_data, progress_bar
from upconv.data import load_frames
from upconv.files import unused_name, write_text
from upconv.machine import keep_freed_memory, process_map
from upconv.training import Budget, evaluate, pick_device

MAX_VALID_FRAMES = 1000


def _score(data: Path, steps: int | None, device: torch.device, job: tuple[Rung, int]) -> float:
    torch.set_num_threads(1)  # one run on each core beats one run on all of them
    keep_freed_memory()
    (rung, seed), frames = job, load_frames(data, "train")
    with contextlib.redirect_stderr(io.StringIO()):  # one progress bar is enough
        run = train_rung(rung, frames, Budget(steps or rung.steps), seed, device)
    return evaluate(run.model, load_frames(data, "valid").subsample(MAX_VALID_FRAMES)).miou


def out_of_order(ious: Sequence[float]) -> list[str]:
    """A sentence for each lesson that gains nothing, and each shortcut that beats the lessons."""
    iou = dict(zip(RUNGS, ious, strict=True))
    pairs = [*pairwise(LESSONS), (SHORTCUTS[0], LESSONS[1]), (SHORTCUTS[1], LESSONS[2])]
    return [
        f'"{better.name}" ({iou[better]:.1%}) is not above "{worse.name}" ({iou[worse]:.1%}).'
        for worse, better in pairs
        if iou[better] <= iou[worse]
    ]


def propose(ious: Sequence[float], scale: Scale) -> Scale:
    """Full points need the class weights, the first tier skips, and the others the last rung."""
    plain, weighted, skips, best = sorted(100 * iou for iou in ious[len(SHORTCUTS) :])
    marks = [(plain + weighted) / 2, (weighted + skips) / 2]
    marks += np.linspace(skips, best, len(scale.extra_credit) + 1)[1:-1].tolist()
    rising: list[float] = []
    for place, mark in enumerate(marks):  # whole percentages, each above the one before
        rising.append(
            min(max(round(mark), rising[-1] + 1 if rising else 4), 101 - len(marks) + place)
        )
    tiers = tuple(
        Tier(iou, t.points) for iou, t in zip(rising[1:], scale.extra_credit, strict=False)
    )
    return replace(scale, zero_iou=rising[0] // 2, full_iou=rising[0], extra_credit=tiers)


def _plot(mious: NDArray[np.float64], scale: Scale, title: str, path: Path) -> None:
    from upconv.viz import figures

    figure = figures.new_figure(9, 3.8)
    axes = figure.subplots()
    axes.barh([rung.name for rung in RUNGS], 100 * mious.mean(1), color="#8db8f2")
    for row, runs in enumerate(mious):
        axes.plot(100 * runs, [row] * len(runs), "k.")
    marks = [scale.zero_iou, scale.full_iou, *(tier.iou for tier in scale.extra_credit)]
    for mark in marks:
        axes.axvline(mark, color="grey", linewidth=0.8, linestyle="--")
    points = axes.secondary_xaxis("top")
    points.set_xticks(marks, [f"{scale.total(mark / 100):g}" for mark in marks])
    points.set_xlabel("points")
    axes.set(xlabel="mean IoU (%); a dot for each seed", title=title)
    axes.invert_yaxis()
    figures.save(figure, path)


def main(args: argparse.Namespace) -> None:
    target = args.write_rubric  # if it exists, all else in it stays
    rubric = load_rubric(args.rubric or (target if target and target.exists() else None))
    scale, device, data = rubric.score, pick_device(args.device), find_data(args.data)
    for split in ("train", "valid"):
        load_frames(data, split)  # decoded here once, and then shared by the processes
    jobs = list(product(RUNGS, range(args.seeds)))
    processes = None if device.type == "cpu" else 1
    runs = process_map(partial(_score, data, args.steps, device), jobs, processes)
    mious = np.reshape(list(progress_bar(runs, "Training", len(jobs))), (len(RUNGS), args.seeds))

    steps = f"{args.steps:,} steps, " if args.steps else ""
    title = f"{data}: {steps}{args.seeds} seed{'s' * (args.seeds > 1)}"
    print(f"{title}\n{'recipe':<30}{'mean IoU':>9}{'range':>14}{'points':>8}")
    for rung, row in zip(RUNGS, mious, strict=True):
        spread = f"{100 * row.min():.1f}-{row.max():.1%}"
        points = np.mean([scale.total(miou) for miou in row])
        print(f"{rung.name:<30}{row.mean():>9.1%}{spread:>14}{points:>8.0f}")
    _plot(mious, scale, title, args.output)
    print(f"Wrote {args.output}.")
    if problems := out_of_order(mious.mean(1).tolist()):
        print("The rungs do not come in order, so on this data a score may not take the lessons:")
        print(*(f"  {problem}" for problem in problems), sep="\n")
    proposed = propose(mious.mean(1).tolist(), scale)
    tiers = ", ".join(f"{tier.iou:g}%" for tier in proposed.extra_credit) or "none"
    print(
        f"Proposed: 0 points at {proposed.zero_iou:g}%, full points at {proposed.full_iou:g}%, "
        f"extra credit at {tiers}."
    )
    if target:
        if target.exists():
            print(f"The earlier {target} is now {shutil.copy(target, unused_name(target, 'old'))}.")
        write_text(target, replace(rubric, score=proposed).as_toml())
        print(f"Wrote {target}.")
