"""python -m course calibrate: what mean IoU, and how many points, each rung of the ladder earns."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from course.ladder import RUNGS, Rung, train_rung
from grader.rubric import Scale, load_rubric
from upconv.dataset import find_data
from upconv.evaluate import evaluate
from upconv.frames import load_frames
from upconv.machine import core_count, keep_freed_memory, process_pool
from upconv.tensors import pick_device


def _score(data: Path, steps: int, device: torch.device, job: tuple[Rung, int]) -> float:
    torch.set_num_threads(1)  # one run on each core beats one run on all of them
    keep_freed_memory()
    model = train_rung(job[0], load_frames(data, "train"), steps, job[1], device)
    return evaluate(model, load_frames(data, "valid")).miou


def _plot(mious: NDArray[np.float64], scale: Scale, title: str, path: Path) -> None:
    from upconv import plots

    figure = plots.new_figure(9, 3.8)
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
    plots.save(figure, path)


def main(args: argparse.Namespace) -> None:
    scale, device = load_rubric(args.rubric).score, pick_device(args.device)
    data = find_data(args.data)
    for split in ("train", "valid"):
        load_frames(data, split)  # decoded here once, and then shared by the processes
    jobs = [(rung, seed) for rung in RUNGS for seed in range(args.seeds)]
    processes = min(core_count(), len(jobs), 8) if device.type == "cpu" else 1
    with process_pool(processes, "spawn") as pool:
        runs = pool.imap(partial(_score, data, args.steps, device), jobs)
        scores = list(tqdm(runs, total=len(jobs), desc="Training", unit="run", leave=False))
    mious = np.reshape(scores, (len(RUNGS), args.seeds))

    title = f"{data}: {args.steps:,} steps, {args.seeds} seed{'s' * (args.seeds > 1)}"
    print(f"{title}\n{'recipe':<30}{'mean IoU':>9}{'range':>14}{'points':>8}")
    for rung, row in zip(RUNGS, mious, strict=True):
        spread = f"{100 * row.min():.1f}-{row.max():.1%}"
        points = np.mean([scale.total(miou) for miou in row])
        print(f"{rung.name:<30}{row.mean():>9.1%}{spread:>14}{points:>8.0f}")
    _plot(mious, scale, title, args.output)
    print(f"Wrote {args.output}.")
