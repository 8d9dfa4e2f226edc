"""Train the model and save its weights as homework/fconvnet.th."""

if not __package__:  # an editor's Run button starts it as a lone file, which finds no toolbox
    raise SystemExit("In the folder that holds homework/, run: python -m homework.train")

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from upconv import cli, contract, losses, optim
from upconv.board import Board
from upconv.checks import check_model
from upconv.crops import Cropper
from upconv.dataset import find_data
from upconv.evaluate import evaluate
from upconv.frames import Frames, load_frames
from upconv.images import Pixels
from upconv.runs import Budget, Run
from upconv.tensors import device_of, pick_device, to_input, to_target

from .models import FConvNetModel
from .utils import CHECKPOINT, WEIGHTS

SECONDS = 60
LAST_LOOK = 1000  # the most validation frames that are scored after training
# The chance that a crop is put on a class, such as {contract.ENEMY: 0.1}. The rest go anywhere.
# BEGIN SOLUTION
CHANCES = {
    contract.ENEMY: 0.32,
    contract.OBJECT: 0.32,
    contract.POWER_UP: 0.12,
    contract.PLAYER: 0.12,
}
FINISH = 0.87  # from this progress on, training is made to resemble grading
# END SOLUTION
""" # BEGIN PROMPT
CHANCES: dict[int, float] = {}
"""  # END PROMPT
Shares = NDArray[np.float64]  # [6]: the share of the training pixels that each class has


def make_model(shares: Shares) -> FConvNetModel:
    model = FConvNetModel()
    # BEGIN SOLUTION
    # Starting near the class shares saves the first hundred steps, which would only learn them.
    losses.start_from_shares(model.classify, shares**0.75)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    # END SOLUTION
    return model


def sample_batch(
    cropper: Cropper, rng: np.random.Generator, progress: float
) -> tuple[Pixels, Pixels]:
    """Images [B, H, W, 3] and labels [B, H, W]. `progress` runs from 0 to 1 during training."""
    # BEGIN SOLUTION
    # Small crops pack in more sprites. Large ones, at the end, look more like whole frames.
    count, size = (64, 32) if progress < FINISH else (4, 128)
    # END SOLUTION
    """ # BEGIN PROMPT
    count, size = 16, 64
    """  # END PROMPT
    return cropper.cut(rng, cropper.spots(rng, count, CHANCES), size)


def loss_function(logits: Tensor, labels: Tensor, shares: Shares, progress: float) -> Tensor:
    """One number from logits [B, 6, H, W] and labels [B, H, W]. upconv/losses.py has parts."""
    batch = losses.Losses(logits, labels)
    # BEGIN SOLUTION
    # Weights get the rare classes started, but they also fatten their masks, so they fade out.
    weights = losses.class_weights(shares, power=0.2 * max(1 - progress / 0.6, 0))
    return batch.cross_entropy(weights) + batch.iou()
    # END SOLUTION
    """ # BEGIN PROMPT
    weights = torch.ones(len(contract.CLASSES))  # every pixel counts the same. Should it?
    return batch.cross_entropy(weights)
    """  # END PROMPT


def make_optimisers(model: FConvNetModel) -> list[Optimizer]:
    """Between them they must hold every parameter. upconv/optim.py has one more to try."""
    # BEGIN SOLUTION
    kernels = [p for p in model.parameters() if p.ndim == 4 and p is not model.classify.weight]
    others = [p for p in model.parameters() if p.ndim < 4 or p is model.classify.weight]
    return [
        optim.Muon(kernels, lr=0.032, momentum=0.85, weight_decay=0.1),
        torch.optim.AdamW(others, lr=0.015, betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]
    # END SOLUTION
    """ # BEGIN PROMPT
    return [torch.optim.Adam(model.parameters(), lr=0.01)]
    """  # END PROMPT


def train(run: Run, frames: Frames, valid: Frames, board: Board) -> None:
    """`run` counts the steps, shows the progress bar and saves checkpoints."""
    model, device = run.model.train(), device_of(run.model)
    cropper, shares = Cropper(frames), frames.shares
    for progress in run:
        # BEGIN SOLUTION
        factor = optim.warm_up_then_decay(progress, warm_up=0.01) ** 1.5  # longer at low rates
        model.train(progress < FINISH)  # then BatchNorm keeps its statistics, as in grading
        # END SOLUTION
        """ # BEGIN PROMPT
        factor = optim.warm_up_then_decay(progress)
        """  # END PROMPT
        optim.scale_learning_rates(run.optimisers, factor)
        images, labels = sample_batch(cropper, run.rng, progress)
        logits = model(to_input(images, device))
        loss = loss_function(logits, to_target(labels, device), shares, progress)

        model.zero_grad()
        loss.backward()
        run.report(loss)  # stops before a NaN reaches the weights
        for optimiser in run.optimisers:
            optimiser.step()
        board.watch(run, valid)


def main() -> None:
    parser = argparse.ArgumentParser("python -m homework.train", description=__doc__)
    cli.add_data_option(parser)
    cli.add_budget_options(parser, SECONDS)
    cli.add_device_option(parser)
    parser.add_argument("-l", "--logdir", type=Path, help="log to TensorBoard here")
    args = parser.parse_args()

    device, data = pick_device(args.device), find_data(args.data)
    frames, valid = load_frames(data, "train"), load_frames(data, "valid")
    torch.manual_seed(args.seed)
    model = make_model(frames.shares).to(device)
    print(f"Training on {data} ({len(frames):,} frames), on {device}.")
    check_model(model, valid)

    budget = Budget(args.steps, args.seconds or SECONDS)
    run = Run(
        model,
        make_optimisers(model),
        budget,
        args.seed,
        CHECKPOINT,
        {"--data": str(data.resolve())},
    )
    if args.resume:
        run.resume(keep_budget=not (args.steps or args.seconds))
    with closing(Board(args.logdir)) as board:
        train(run, frames, valid, board)
        run.finish(WEIGHTS)
        confusion = evaluate(model, scored := valid.spread(LAST_LOOK))
        board.scores("valid", confusion, run.step)
        board.examples(model, valid, run.step)
    where = f"{len(scored):,} frames of {data / 'valid'}"
    print(f"After {run.step:,} steps in {run.seconds:.0f} s, IoU on {where}:")
    print(confusion.table())
    same = f' --data "{args.data}"' if args.data else ""
    print(f"Saved {WEIGHTS}.\nTo see its masks: python -m homework.test{same}")
    print(f"To see its score: python -m grader homework{same}")


if __name__ == "__main__":
    cli.run(main)
