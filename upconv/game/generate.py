"""Write generated frames as a data set."""

import sys
from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import NamedTuple

from tqdm import tqdm

from upconv.contract import COLOURS, SPLIT_SIZES
from upconv.dataset import IMAGE_END, INSTANCE_END, LABEL_END
from upconv.files import atomic_folder
from upconv.game.camera import take_frame
from upconv.game.levels import make_level
from upconv.game.worlds import BUILTIN_SEED, make_art
from upconv.machine import core_count, process_pool

BUILTIN_SIZES = {split: SPLIT_SIZES[split] for split in ("train", "valid")}
FRAMES_PER_LEVEL = 8
FRAMES_PER_POWER_UP = 19


class Job(NamedTuple):
    """One level. Its pixels depend on nothing but this, so any process may draw it."""

    folder: Path
    art_seed: str
    level_seed: str
    frames: range


def write_level(job: Job) -> int:
    art = make_art(job.art_seed)
    number = job.frames.start // FRAMES_PER_LEVEL
    rng = Random(f"{job.folder.name} {number} {job.level_seed}")  # hashed with SHA-512
    # Worlds, weather and power-ups come in turn, which keeps the class shares steady.
    visit, place = divmod(number, len(art.worlds))
    world = art.worlds[place]
    weather = world.theme.weather[visit % len(world.theme.weather)]
    level = make_level(world, rng)
    for step, index in enumerate(job.frames):
        turn, wait = divmod(index, FRAMES_PER_POWER_UP)
        along = (step + rng.random()) / FRAMES_PER_LEVEL
        shot = take_frame(level, art.cast, rng, along, weather, None if wait else turn)
        shot.classes.putpalette([channel for colour in COLOURS for channel in colour])
        for end, image in (
            (IMAGE_END, shot.image.convert("RGB", art.tint)),
            (LABEL_END, shot.classes.convert("RGB")),
            (INSTANCE_END, shot.instances),
        ):
            image.save(job.folder / f"{index:05d}{end}", compress_level=2)
    return len(job.frames)


def write_splits(
    folder: Path,
    seed: str,
    sizes: Mapping[str, int],
    secret: str = "",
    processes: int | None = None,
) -> None:
    """Fill `folder` with splits. The seed makes the art and the levels; `secret` makes test's."""
    jobs = []
    for split, size in sizes.items():
        (folder / split).mkdir()
        for start in range(0, size, FRAMES_PER_LEVEL):
            frames = range(start, min(start + FRAMES_PER_LEVEL, size))
            jobs.append(Job(folder / split, seed, secret if split == "test" else seed, frames))
    workers = min(processes or min(core_count(), 8), len(jobs))
    with (
        process_pool(workers) as pool,
        tqdm(total=sum(sizes.values()), desc="Drawing frames", unit="frame", leave=False) as bar,
    ):
        for written in pool.imap_unordered(write_level, jobs):
            bar.update(written)


def builtin_data(folder: Path, seed: str = BUILTIN_SEED) -> Path:
    """`folder`, with a data set that is generated the first time."""
    if folder.exists():
        return folder
    print(f"Generating the built-in data set in {folder}. This happens once.", file=sys.stderr)
    with atomic_folder(folder, shared=True) as draft:
        write_splits(draft, seed, BUILTIN_SIZES)
    return folder
