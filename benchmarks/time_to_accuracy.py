"""Mean IoU against seconds of training: the reference solution beside the peer."""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks.peer import Peer
from homework import train as homework
from upconv import cli, plots
from upconv.board import Board
from upconv.contract import CLASSES
from upconv.crops import Cropper
from upconv.dataset import find_data
from upconv.evaluate import evaluate
from upconv.frames import Frames, load_frames
from upconv.optim import scale_learning_rates, warm_up_then_decay
from upconv.runs import Budget, Run
from upconv.tensors import pick_device, to_input, to_target

OURS, PEER = "reference solution", "U-Net on a pretrained ResNet-18"


def train_peer(seconds: float, seed: int, frames: Frames) -> Run:
    """With our rare-class crops and our loss. Its crops are 64 wide: it halves them five times."""
    peer, cropper, shares = Peer(len(CLASSES), crop=64), Cropper(frames), frames.shares
    optimiser = torch.optim.AdamW(peer.parameters(), 1e-3, fused=True)
    for progress in (run := Run(peer, [optimiser], Budget(seconds=seconds), seed)):
        scale_learning_rates([optimiser], warm_up_then_decay(progress))
        images, labels = cropper.cut(run.rng, cropper.spots(run.rng, 16, homework.CHANCES), 64)
        loss = homework.loss_function(peer(to_input(images)), to_target(labels), shares, progress)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return run


def trained_iou(name: str, seconds: float, seed: int, frames: Frames, valid: Frames) -> float:
    torch.manual_seed(seed)
    if name == OURS:
        model = homework.make_model(frames.shares)
        run = Run(model, homework.make_optimisers(model), Budget(seconds=seconds), seed)
        homework.train(run, frames, valid, Board(None))
    else:
        run = train_peer(seconds, seed, frames)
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
    pick_device("cpu")
    data = find_data(args.data)
    frames, valid = load_frames(data, "train"), load_frames(data, "valid")

    figure = plots.new_figure(7, 4)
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
    plots.save(figure, args.output)


if __name__ == "__main__":
    cli.run(main)
