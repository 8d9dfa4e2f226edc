"""A data set as lists of files, and the course's own format. data/README.md gives that format."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from upconv.cli import progress_bar
from upconv.data.images import Pixels, read_rgb
from upconv.data.info import DatasetInfo, read_info
from upconv.data.masks import Legend
from upconv.errors import UserError
from upconv.files import short_hash
from upconv.machine import thread_map

T = TypeVar("T")
IMAGE_END, LABEL_END, INSTANCE_END = "-img.png", "-lbl.png", "-ins.png"


class Sample(NamedTuple):
    name: str
    image: Path
    mask: Path


@dataclass(frozen=True)
class Frame:
    name: str
    image: Pixels  # [H, W, 3]
    label: Pixels  # [H, W] class ids, and VOID


def subsample(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items from all over the list, since neighbours often look alike."""
    return [items[int(i)] for i in np.linspace(0, len(items) - 1, min(count, len(items)))]


def require_same_size(image: Pixels, image_path: Path, mask: Pixels, mask_path: Path) -> None:
    if image.shape[:2] != mask.shape[:2]:
        turned = image.shape[1::-1] == mask.shape[:2]
        raise UserError(
            f"{mask_path} is {mask.shape[1]}x{mask.shape[0]}, but {image_path} is "
            f"{image.shape[1]}x{image.shape[0]}. They must have the same size."
            + " Images are turned upright by their EXIF tag; draw masks on upright images."
            * turned
        )


@dataclass(frozen=True)
class Split:
    """The images and masks of train, valid or test. Nothing is decoded until it is read."""

    folder: Path
    info: DatasetInfo
    samples: Sequence[Sample]
    read_mask: Callable[[Sample], Pixels]
    size: tuple[int, ...] | None = None  # (H, W), if every frame must have it

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.read, self.samples)

    def subsample(self, count: int) -> "Split":
        return replace(self, samples=subsample(self.samples, count))

    def read_all(self) -> Iterator[Frame]:
        """Like iterating, but on every core and with a progress bar."""
        frames = thread_map(self.read, self.samples)
        yield from progress_bar(frames, f"Reading {self.folder}", len(self), unit="frame")

    def files(self) -> list[Path]:
        return [path for sample in self.samples for path in (sample.image, sample.mask)]

    def fingerprint(self) -> str:
        """Changes when a file or the list of classes does."""
        stats = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, self.files())]
        meaning = self.info.classes, self.info.colours, self.info.void
        return short_hash((meaning, [sample.name for sample in self.samples], stats))

    def read(self, sample: Sample) -> Frame:
        image, label = read_rgb(sample.image), self.read_mask(sample)
        require_same_size(image, sample.image, label, sample.mask)
        if self.size and label.shape != self.size:
            raise UserError(
                f"{sample.image} is {label.shape[1]}x{label.shape[0]}, but the first frame beside "
                f"it is {self.size[1]}x{self.size[0]}. All frames of a split must have one size."
            )
        return Frame(sample.name, image, label)


def course_legend(info: DatasetInfo) -> Legend:
    return Legend.of_colours(info.classes, info.colours, [info.void] if info.void else [])


def course_samples(folder: Path) -> list[Sample]:
    files = [file for file in os.listdir(folder) if not file.startswith(".")]
    images, labels = (
        {file[: -len(end)]: folder / file for file in files if file.lower().endswith(end)}
        for end in (IMAGE_END, LABEL_END)
    )
    if unpaired := images.keys() ^ labels.keys():
        stem = min(unpaired)
        has, lacks = (IMAGE_END, LABEL_END) if stem in images else (LABEL_END, IMAGE_END)
        raise UserError(f"{folder / (stem + lacks)} is missing. Add it, or remove {stem + has}.")
    if not images:
        raise UserError(
            f"{folder} has no *{IMAGE_END} and *{LABEL_END} pairs. An instructor can convert other "
            f"layouts with python -m course data NEW --from {folder.parent}."
        )
    return [Sample(name, images[name], labels[name]) for name in sorted(images)]


def open_split(data: Path, name: str) -> Split:
    """train/, valid/ or test/ of a data set in the course's format."""
    if not (data / name).is_dir():
        raise UserError(f"{data} has no {name}/ folder. Give --data the folder that holds it.")
    info, samples = read_info(data), course_samples(data / name)
    legend, size = course_legend(info), read_rgb(samples[0].image).shape[:2]
    return Split(data / name, info, samples, lambda sample: legend.read(sample.mask), size)


@dataclass(frozen=True)
class Dataset:
    folder: Path
    layout: str
    info: DatasetInfo
    splits: dict[str, Split]  # those of train, valid and test that it has

    def with_split(self, name: str) -> "Dataset":
        """If that split is missing, every fifth training image is moved into it."""
        if "train" not in self.splits:
            raise UserError(f"{self.folder} has no training images.")
        train = self.splits["train"]
        # Roboflow's augmented copies of one photo stay together.
        photos = [sample.name.partition(".rf.")[0] for sample in train.samples]
        if name in self.splits or len(set(photos)) < 2:
            return self
        moved = set(list(dict.fromkeys(photos))[::5])
        kept, held = (
            [s for s, photo in zip(train.samples, photos, strict=True) if (photo in moved) == out]
            for out in (False, True)
        )
        parts = {"train": replace(train, samples=kept), name: replace(train, samples=held)}
        return replace(self, splits=self.splits | parts)


def absent_classes(info: DatasetInfo, counts: Iterable[int], where: str) -> str:
    """A sentence about the classes without a pixel in `counts`, or an empty text."""
    absent = [name for name, count in zip(info.classes, counts, strict=False) if not count]
    return f"No mask {where} holds these classes: {', '.join(absent)}." if absent else ""
