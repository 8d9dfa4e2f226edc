"""The labs' default recipe against the peer, which gets twice the time."""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks.peer import Peer
from labs.datasets import Dataset, open_dataset
from labs.recipe import Recipe
from labs.semantic import SemanticTask
from labs.training import Plan, train
from upconv import cli
from upconv.board import Board
from upconv.optim import scale_learning_rates, warm_up_then_decay
from upconv.runs import Budget, Run


def peer_iou(dataset: Dataset, seconds: float) -> tuple[float, int]:
    """8 flipped crops of 128, cross-entropy plus Dice, AdamW at 1e-3; our sampler and scoring."""
    torch.manual_seed(0)
    recipe = Recipe(loss="ce+dice", batch=8, size=128, scale=1, rare=0, augment="flip")
    task = SemanticTask(recipe, dataset.classes, dataset.colours, download=False)
    task.model = model = Peer(len(dataset.classes), recipe.size)
    sampler, optimiser = (
        task.prepare(dataset),
        torch.optim.AdamW(model.parameters(), 1e-3, fused=True),
    )
    run = Run(model, [optimiser], Budget(seconds=seconds), seed=0)
    for progress in run:
        scale_learning_rates([optimiser], warm_up_then_decay(progress))
        loss = task.loss(*sampler.batch(run.rng))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        run.report(loss)
    model.eval()
    return task.validate(dataset, dataset.valid)["mean IoU"], run.step


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.labs_race", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--classes")
    parser.add_argument("--void", type=int)
    parser.add_argument("--seconds", type=cli.positive, default=300, help="the peer's (300)")
    args = parser.parse_args()
    dataset = open_dataset(args.data, args.classes, args.void)
    with tempfile.TemporaryDirectory() as folder:
        plan, cpu = Plan(seconds=args.seconds / 2), torch.device("cpu")
        # One validation, at the end: like the peer, ours may not pick its best moment.
        ours = train(Recipe(checks=1), dataset, plan, Path(folder), cpu, Board(None))["history"][-1]
    print(f"ours, {args.seconds / 2:g} s: {ours['mean IoU']:.1%} mean IoU in {ours['step']} steps")
    iou, steps = peer_iou(dataset, args.seconds)
    print(f"peer, {args.seconds:g} s: {iou:.1%} mean IoU in {steps} steps")


if __name__ == "__main__":
    cli.run(main)
