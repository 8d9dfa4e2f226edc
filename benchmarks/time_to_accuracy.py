"""Mean IoU against seconds of training: the reference solution beside the peer."""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks.peer import Peer
from course.ladder import Rung, train_rung
from homework import train as homework
from upconv import cli
from upconv.data import Frames, load_frames
from upconv.training import Board, Budget, Run, evaluate, to_device
from upconv.viz import figures

OURS, PEER = "reference solution", "U-Net on a pretrained ResNet-18"
CPU = torch.device("cpu")
# The peer's settings are its own, and do not follow the reference's: class weights of
# frequency ** -0.25, a soft IoU loss, 16 crops of 64 with 70% on rare classes, and AdamW at 1e-3.
PEER_RECIPE = Rung(PEER, Peer, weight_power=0.25, iou_loss=True, rare_crops=True)


def trained_iou(name: str, seconds: float, seed: int, frames: Frames, valid: Frames) -> float:
    torch.manual_seed(seed)
    if name == OURS:
        model = to_device(homework.make_model(torch.tensor(frames.class_frequencies).float()), CPU)
        run = Run(model, homework.make_optimisers(model), Budget(seconds=seconds), seed)
        homework.train(run, frames, valid, Board(None))
    else:
        run = train_rung(PEER_RECIPE, frames, Budget(seconds=seconds), seed, CPU, lr=1e-3)
    iou = evaluate(run.model, valid).miou
    print(f"{name}, {seconds:g} s, seed {seed}: {iou:.1%} after {run.step} steps", flush=True)
    return 100 * iou


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.time_to_accuracy", description=__doc__)
    cli.add_data_option(parser)
    add = parser.add_argument
    add("--seeds", type=cli.count, default=3)
    add("--seconds", type=cli.positive, nargs="+", default=[5, 20, 60], help="ours")
    add("--peer-seconds", type=cli.positive, nargs="+", default=[30, 120])
    add("-o", "--output", type=Path, default=Path("time-to-accuracy.png"))
    args = parser.parse_args()
    data = cli.find_data(args.data)
    frames, valid = load_frames(data, "train"), load_frames(data, "valid")

    figure = figures.new_figure(7, 4)
    axes = figure.subplots()
    for colour, name, budgets in (("C0", OURS, args.seconds), ("C1", PEER, args.peer_seconds)):
        # A run of its own for each budget, since the learning rate decays to the end of it.
        ious = np.array(
            [
                [trained_iou(name, s, seed, frames, valid) for seed in range(args.seeds)]
                for s in budgets
            ]
        )
        for seconds, row in zip(budgets, ious, strict=True):
            print(
                f"MEAN {name}, {seconds:g} s: {row.mean():.1f}% ({row.min():.1f}-{row.max():.1f})"
            )
        axes.plot(budgets, ious.mean(1), "o-", color=colour, label=name)
        axes.plot(budgets, ious, "_", color=colour)
    ticks = sorted({*args.seconds, *args.peer_seconds})
    axes.set(xscale="log", xlabel="seconds of training", ylabel="mean IoU on valid (%)")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set_title(f"{data.resolve().name} frames; the mean and each of {args.seeds} seeds")
    axes.grid(alpha=0.3)
    axes.legend()
    figures.save(figure, args.output)


if __name__ == "__main__":
    cli.run(main)
