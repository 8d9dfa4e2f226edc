"""The whole grader command against the work that no grader can avoid, and against a plain loop."""

import argparse
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from benchmarks.timing import PROJECT, python
from course.markers import split_source
from grader.measure import BATCH
from upconv import cli
from upconv.data.dataset import Split, open_split
from upconv.training import to_input, to_target

REFERENCE = (PROJECT / "homework" / "models.py").read_text()
MODELS = {
    "starter": split_source(REFERENCE, "models.py")[0],
    "reference": REFERENCE,
    "heavy": (PROJECT / "benchmarks" / "heavy_model.py").read_text(),
}
FILL_CACHE = (
    "import sys; from pathlib import Path; from upconv.data import load_frames; "
    "load_frames(Path(sys.argv[1]), 'valid')"
)


class Pairs(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, split: Split) -> None:
        self.split = split

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        frame = self.split.read(self.split.samples[index])
        return to_input(frame.image[None], self.split.info.mean, self.split.info.std)[0], to_target(
            frame.label
        )


def build(folder: Path) -> nn.Module:
    model: nn.Module = runpy.run_path(str(folder / "models.py"))["FConvNetModel"]()
    return model.eval()


def plain_loop(split: Split) -> None:
    """What one would write first: in one process, batches of 32, four workers, gradients on."""
    model, counts = build(Path.cwd()), torch.zeros(36)
    for images, labels in DataLoader(Pairs(split), 32, num_workers=4):
        counts += torch.bincount((6 * labels + model(images).argmax(1)).flatten(), minlength=36)


def seconds_of(work: Iterable[object]) -> float:
    began = time.perf_counter()
    for _ in work:
        pass
    return time.perf_counter() - began


@torch.no_grad()
def compare(name: str, data: Path, folder: Path, repeats: int) -> None:
    (folder / "models.py").write_text(MODELS[name])
    split, model = open_split(data, "valid"), build(folder)
    torch.save(model.state_dict(), folder / "fconvnet.th")
    batch = to_input(
        np.stack([f.image for f in split.subsample(BATCH)]), split.info.mean, split.info.std
    )
    command = ("-m", "grader", folder, "--data", data)
    (trained := folder / ".trained").mkdir()  # a folder in which training has filled data/cache/
    python("-c", FILL_CACHE, data, cwd=trained)
    timers: dict[str, Callable[[], float]] = {
        "import torch": lambda: python("-c", "import os, torch; os._exit(0)", cwd=folder).seconds,
        "decoding": lambda: seconds_of(split),
        "forward passes": lambda: seconds_of(model(batch) for _ in range(0, len(split), BATCH)),
        "grader": lambda: python(*command, cwd=folder).seconds,
        "after training": lambda: python(*command, cwd=trained).seconds,
    }
    if name != "heavy":
        plain = ("-m", "benchmarks.grader_cost", data, "--plain")
        timers["plain loop"] = lambda: python(*plain, cwd=folder).seconds
    rounds = [{key: timer() for key, timer in timers.items()} for _ in range(repeats)]
    times = {key: statistics.median(one[key] for one in rounds) for key in timers}
    print(f"{name}, {sum(p.numel() for p in model.parameters()):,} parameters, {len(split)} frames")
    for key, seconds in times.items():
        print(f"  {key:<16}{seconds:6.2f} s  ({seconds / times['grader']:.2f} of the grader's)")
    print(
        f"  grader / sum of the first three: {times['grader'] / sum(list(times.values())[:3]):.2f}"
    )
    print(f"  peak memory: {python(*command, cwd=folder, watch=True).megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.grader_cost", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--repeats", type=cli.count, default=3)
    parser.add_argument(
        "--plain", action="store_true", help="only run the plain loop, on ./models.py"
    )
    args = parser.parse_args()
    if args.plain:
        return plain_loop(open_split(args.data, "valid"))
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, args.data.resolve(), Path(folder), args.repeats)


if __name__ == "__main__":
    cli.run(main)
