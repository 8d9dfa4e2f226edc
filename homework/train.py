"""Train the model and save its weights as homework/fconvnet.th."""

if not __package__:  # an editor's Run button starts it as a lone file, which finds no toolbox
    raise SystemExit("In the folder that holds homework/, run: python -m homework.train")

import argparse
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor
from torch.optim import Optimizer

from grader.check import check_model
from upconv import cli, data, training

from . import losses
from .models import FConvNetModel
from .utils import CHECKPOINT, HOMEWORK, WEIGHTS

SECONDS = 60
MAX_VALID_FRAMES = 1000  # the most that are scored after training
# BEGIN SOLUTION
FINISH = 0.87  # from this progress on, training is made to resemble grading
# END SOLUTION


def make_model(frequencies: Tensor) -> FConvNetModel:
    """`frequencies` [C] has the fraction of the training pixels that each class has."""
    model = FConvNetModel()
    # BEGIN SOLUTION
    model.classify = torch.nn.ConvTranspose2d(32, len(frequencies), 2, stride=2)  # for any data set
    # Starting near the frequencies saves the first hundred steps, which would only learn them.
    model.classify.bias = torch.nn.Parameter((frequencies**0.75 + 1e-6).log())
    # END SOLUTION
    return model


def crop_chances(frequencies: Tensor) -> dict[int, float]:
    """For some class ids, the chance that a crop is put on that class. The rest go anywhere."""
    # BEGIN SOLUTION
    rare = {i: f**0.2 for i, f in enumerate(frequencies.tolist()) if 0 < f < 0.1}
    return {i: min(0.88 * value / sum(rare.values()), 0.4) for i, value in rare.items()}
    # END SOLUTION
    """ # BEGIN PROMPT
    return {}  # exercise 6: for example, {1: 0.2} puts a fifth of the crops on class 1
    """  # END PROMPT


def batch_shape(progress: float) -> tuple[int, int]:
    """The number of crops in a batch, and their size. `progress` runs from 0 to 1."""
    # BEGIN SOLUTION
    # Small crops hold more rare things. Large ones, at the end, look more like whole frames.
    return (64, 32) if progress < FINISH else (4, 128)
    # END SOLUTION
    """ # BEGIN PROMPT
    return 16, 64
    """  # END PROMPT


def loss_function(logits: Tensor, labels: Tensor, weights: Tensor, progress: float) -> Tensor:
    """One number from logits [B, C, H, W], labels [B, H, W] and class weights [C]."""
    # BEGIN SOLUTION
    # Weights get the rare classes started, but they also fatten their masks, so they fade out.
    weights = weights ** max(1 - progress / 0.6, 0)
    cross_entropy = losses.weighted_cross_entropy(logits, labels, weights)
    return cross_entropy + 2 * losses.soft_iou_loss(logits, labels)
    # END SOLUTION
    """ # BEGIN PROMPT
    return losses.weighted_cross_entropy(logits, labels, weights)  # exercise 5 adds a second loss
    """  # END PROMPT


def make_optimisers(model: FConvNetModel) -> list[Optimizer]:
    """Between them they must hold every parameter. training.Muon is one more to try."""
    # BEGIN SOLUTION
    kernels = [p for p in model.parameters() if p.ndim == 4 and p is not model.classify.weight]
    others = [p for p in model.parameters() if p.ndim < 4 or p is model.classify.weight]
    return [
        training.Muon(kernels, lr=0.022, momentum=0.85, weight_decay=0.1),
        torch.optim.AdamW(others, lr=0.015, betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]
    # END SOLUTION
    """ # BEGIN PROMPT
    return [torch.optim.Adam(model.parameters(), lr=0.003)]
    """  # END PROMPT


def train(
    run: training.Run, frames: data.Frames, valid: data.Frames, board: training.Board
) -> None:
    """`run` counts the steps, shows the progress bar and saves checkpoints."""
    model, device, info = run.model.train(), training.device_of(run.model), frames.info
    frequencies = torch.tensor(frames.class_frequencies, dtype=torch.float32)
    weights, chances = losses.class_weights(frequencies).to(device), crop_chances(frequencies)
    cropper, bfloat16 = data.Cropper(frames), training.has_fast_bfloat16(device)
    for progress in run:
        # BEGIN SOLUTION
        factor = training.warm_up_then_decay(progress, warm_up=0.01) ** 1.5  # longer at low rates
        model.train(progress < FINISH)  # then BatchNorm keeps its statistics, as in grading
        # END SOLUTION
        """ # BEGIN PROMPT
        factor = training.warm_up_then_decay(progress)
        """  # END PROMPT
        training.scale_learning_rates(run.optimisers, factor)
        count, size = batch_shape(progress)
        images, labels = cropper.crop(run.rng, cropper.random_pixels(run.rng, count, chances), size)
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):  # faster where it is on
            logits = model(training.to_input(images, info.mean, info.std, device))
        logits = logits.contiguous().float()  # the fastest layout for a softmax
        loss = loss_function(logits, training.to_target(labels, device), weights, progress)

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
    args, history = parser.parse_args(), training.History(HOMEWORK)

    device, folder = training.pick_device(args.device), cli.find_data(args.data)
    frames, valid = data.load_frames(folder, "train"), data.load_frames(folder, "valid")
    torch.manual_seed(args.seed)
    model = make_model(torch.tensor(frames.class_frequencies, dtype=torch.float32))
    print(f"Training on {folder} ({len(frames):,} frames), on {device}.")
    facts, _ = check_model(model, valid.images, valid.info)
    model = training.to_device(model, device)

    budget = training.Budget(args.steps, None if args.steps else args.seconds or SECONDS)
    settings = {"--data": str(folder.resolve())}
    run = training.Run(model, make_optimisers(model), budget, args.seed, CHECKPOINT, settings)
    if args.resume:
        run.resume(keep_budget=not (args.steps or args.seconds))
    with closing(training.Board(args.logdir)) as board:
        train(run, frames, valid, board)
        run.finish(WEIGHTS, history.model_source)
        confusion = training.evaluate(model, scored := valid.subsample(MAX_VALID_FRAMES))
        board.scores("valid", confusion, run.step)
        board.examples(model, valid, run.step)
    where = f"{len(scored):,} frames of {folder / 'valid'}"
    print(f"After {run.step:,} steps in {run.seconds:.0f} s, IoU on {where}:\n{confusion.table()}")
    settings |= {"--seed": args.seed, "budget": str(run.budget)}
    number = history.add_run(settings, run.step, facts.parameters, confusion)
    same = f' --data "{args.data}"' if args.data else ""
    print(f"Saved {WEIGHTS}, as run {number}.\nTo see its masks: python -m homework.test{same}")
    print(f"To see its score: python -m grader homework{same}")


if __name__ == "__main__":
    cli.run(main)
