"""The labs' default recipe against the peer, which gets several times as long."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.peer import Peer
from labs.recipe import Recipe, make_recipe
from labs.records import best_check
from labs.semantic import SemanticTask
from labs.tracking import Tracker
from labs.training import Job, train
from upconv import cli
from upconv.data.dataset import Dataset
from upconv.data.layouts import DataOptions, open_dataset
from upconv.training import Budget, Run, has_fast_bfloat16, to_device
from upconv.training.run import fit

CPU = torch.device("cpu")
# The peer's settings are its own, and do not follow our defaults. With crops of 128 that go
# anywhere, it loses 15 points on CamVid.
PEER = Recipe(loss="ce+dice", batch=8, size=96, scale=1, rare=0.5, augment="flip", lr=1e-3)


def peer_iou(dataset: Dataset, seconds: float, seed: int) -> float:
    torch.manual_seed(seed)
    task = SemanticTask(PEER, dataset.info.classes, dataset.info.colours, download=False)
    task.model = peer = to_device(Peer(len(dataset.info.classes)), CPU)
    optimiser = torch.optim.AdamW(peer.parameters(), PEER.lr, fused=True)
    run = Run(peer, [optimiser], Budget(seconds=seconds), seed)
    sampler = task.prepare(dataset.splits["train"], run)

    def next_loss() -> Tensor:
        with torch.autocast("cpu", enabled=has_fast_bfloat16(CPU)):
            return task.loss(peer, sampler.batch(run.rng, PEER.batch, PEER.size))

    fit(run, next_loss)
    print(f"The peer took {run.step:,} steps.")
    peer.eval()
    return float(task.validate(dataset.splits["valid"])["mean IoU"])


def our_iou(dataset: Dataset, seconds: float, seed: int) -> float:
    """With one validation, at the end: like the peer, ours may not pick its best moment."""
    job = Job(make_recipe({"checks": 1}, "the default"), dataset, "", Budget(seconds=seconds), seed)
    with tempfile.TemporaryDirectory() as folder:
        record = train(job, Path(folder), CPU, Tracker())
    assert record is not None
    return float(best_check(record)["mean IoU"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.labs_race", description=__doc__)
    add = parser.add_argument
    add("data", type=Path)
    cli.add_layout_options(parser)
    add("--seconds", type=cli.positive, default=300, help="the peer's (300)")
    add("--our-seconds", type=cli.positive, default=30, help="ours (30)")
    add("--seeds", type=cli.count, default=3)
    args = parser.parse_args()
    dataset = open_dataset(args.data, DataOptions.from_arguments(args)).with_split("valid")
    for name, iou, seconds in (
        ("ours", our_iou, args.our_seconds),
        ("peer", peer_iou, args.seconds),
    ):
        ious = []
        for seed in range(args.seeds):
            ious.append(100 * iou(dataset, seconds, seed))
            print(f"  seed {seed}: {ious[-1]:.1f}%", flush=True)
        print(f"{name}, {seconds:g} s: {np.mean(ious):.1f}% mean IoU", flush=True)


if __name__ == "__main__":
    cli.run(main)
