"""What each choice in the reference solution is worth, on frames held out from train/."""

import argparse
import importlib
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import PROJECT
from upconv import cli
from upconv.data import load_frames
from upconv.errors import UserError
from upconv.machine import keep_freed_memory, process_map
from upconv.training import Board, Budget, Run, evaluate, to_device

# Each variant undoes one choice, by replacing one piece of text in homework/.
VARIANTS = {
    "the reference": ("", ""),
    "crops anywhere": ("count, chances)", "count, {})"),
    "16 crops of 64, not 64 of 32": ("(64, 32) if", "(16, 64) if"),
    "no large crops at the end": ("else (4, 128)", "else (64, 32)"),
    "BatchNorm never frozen": ("model.train(progress < FINISH)", "model.train()"),
    "no soft IoU loss": (" + 2 * losses.soft_iou_loss(logits, labels)", ""),
    "no class weights": ("** -0.2", "** 0"),
    "AdamW for Muon": (
        "training.Muon(kernels, lr=0.022, momentum=0.85,",
        "torch.optim.AdamW(kernels, lr=0.01,",
    ),
}


def changed_homework(variant: str) -> dict[str, str]:
    """The text of each file, by name."""
    old, new = VARIANTS[variant]
    files = {path.name: path.read_text("utf-8") for path in PROJECT.glob("homework/*.py")}
    if old and sum(text.count(old) for text in files.values()) != 1:
        raise UserError(f"{old!r} is not in homework/ exactly once. Fix VARIANTS.")
    return {name: text.replace(old, new) for name, text in files.items()}


def held_out_iou(data: Path, steps: int, job: tuple[str, int]) -> float:
    variant, seed = job
    torch.set_num_threads(1)
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        (package := Path(folder, Path(folder).name)).mkdir()  # a name not yet imported
        for name, text in changed_homework(variant).items():
            (package / name).write_text(text, "utf-8")
        sys.path.append(folder)
        homework = importlib.import_module(f"{package.name}.train")
    everything = load_frames(data, "train")
    is_held_out = np.arange(len(everything)) % 5 == 3
    frames, held_out = everything[~is_held_out], everything[is_held_out]
    torch.manual_seed(seed)
    model = homework.make_model(torch.tensor(frames.class_frequencies).float())
    to_device(model, torch.device("cpu"))
    run = Run(model, homework.make_optimisers(model), Budget(steps), seed)
    homework.train(run, frames, held_out, Board(None))
    return 100 * evaluate(model, held_out).miou


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablation", description=__doc__)
    cli.add_data_option(parser)
    parser.add_argument("--seeds", type=cli.count, default=3)
    parser.add_argument("-i", "--steps", type=cli.count, default=1000)
    args = parser.parse_args()
    data = cli.find_data(args.data)
    load_frames(data, "train")  # decoded here once
    ious = process_map(
        partial(held_out_iou, data, args.steps), product(VARIANTS, range(args.seeds))
    )
    for variant in VARIANTS:
        row = [next(ious) for _ in range(args.seeds)]
        print(f"{variant:<32}{np.mean(row):.1f}% ({min(row):.1f}-{max(row):.1f})", flush=True)


if __name__ == "__main__":
    cli.run(main)
