"""Write generated frames as a data set."""

from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import NamedTuple

from upconv.cli import progress_bar
from upconv.data.dataset import IMAGE_END, INSTANCE_END, LABEL_END
from upconv.data.info import DatasetInfo, write_info
from upconv.game.camera import take_frame
from upconv.game.levels import make_level
from upconv.game.worlds import make_art
from upconv.machine import process_map

INFO = DatasetInfo()  # the original course's classes, colours and normalisation
FRAMES_PER_LEVEL = 8
FRAMES_PER_POWER_UP = 19


class Job(NamedTuple):
    """One level. Its pixels depend on nothing but this, so any process may draw it."""

    folder: Path
    seed: str
    frames: range


def write_level(job: Job) -> None:
    art = make_art(job.seed)
    number = job.frames.start // FRAMES_PER_LEVEL
    rng = Random(f"{job.folder.name} {number} {job.seed}")  # hashed with SHA-512
    # Worlds, weather and power-ups come in turn, which keeps the class shares steady.
    visit, place = divmod(number, len(art.worlds))
    world = art.worlds[place]
    weather = world.theme.weather[visit % len(world.theme.weather)]
    level = make_level(world, rng)
    for step, index in enumerate(job.frames):
        along = (step + rng.random()) / FRAMES_PER_LEVEL
        shot = take_frame(level, art.cast, rng, along, weather, index % FRAMES_PER_POWER_UP == 0)
        shot.classes.putpalette([channel for colour in INFO.colours for channel in colour])
        for end, image in (
            (IMAGE_END, shot.image),
            (LABEL_END, shot.classes.convert("RGB")),
            (INSTANCE_END, shot.instances),
        ):
            image.save(job.folder / f"{index:05d}{end}", compress_level=2)


def write_splits(
    folder: Path,
    seed: str,
    sizes: Mapping[str, int],
    processes: int | None = None,
) -> None:
    """Fill `folder` with splits. The seed decides the art and the levels."""
    jobs = []
    for split, size in sizes.items():
        (folder / split).mkdir()
        for start in range(0, size, FRAMES_PER_LEVEL):
            frames = range(start, min(start + FRAMES_PER_LEVEL, size))
            jobs.append(Job(folder / split, seed, frames))
    draw = map(write_level, jobs) if processes == 1 else process_map(write_level, jobs, processes)
    for _ in progress_bar(draw, "Drawing frames", len(jobs), unit="level"):
        pass
    write_info(folder, DatasetInfo(frames=dict(sizes)))
