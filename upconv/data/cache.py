"""A whole split as two uint8 arrays. The PNG files are decoded once and kept in data/cache/."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.lib.format import write_array_header_1_0
from numpy.typing import NDArray
from PIL import Image

from upconv.cli import DATA
from upconv.data.dataset import Frame, Split, open_split, subsample
from upconv.data.images import Pixels
from upconv.data.info import DatasetInfo
from upconv.errors import UserError
from upconv.files import atomic_folder, short_hash

CACHE = DATA / "cache"


def count_classes(label: Pixels, classes: int) -> list[int]:
    """The number of pixels of each class. VOID is left out."""
    return Image.fromarray(label).histogram()[:classes]


@dataclass(frozen=True)
class Frames:
    images: Pixels  # [N, H, W, 3]
    labels: Pixels  # [N, H, W]
    counts: NDArray[np.int64]  # [N, classes]: each frame's pixels of each class
    info: DatasetInfo

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, which: slice | list[int] | NDArray[np.bool_]) -> "Frames":
        return Frames(self.images[which], self.labels[which], self.counts[which], self.info)

    def subsample(self, count: int) -> "Frames":
        return self if count >= len(self) else self[subsample(range(len(self)), count)]

    def named_as(self, split: Split) -> Iterator[Frame]:
        return map(Frame, (sample.name for sample in split.samples), self.images, self.labels)

    @cached_property
    def class_frequencies(self) -> NDArray[np.float64]:
        """[classes]: the fraction of the labelled pixels that each class has."""
        return np.asarray(self.counts.sum(0) / self.counts.sum())


def _decode(split: Split, folder: Path) -> None:
    counts, shape = [], (len(split), *(split.size or ()))
    with (folder / "images.npy").open("wb") as images, (folder / "labels.npy").open("wb") as labels:
        for file, sizes in ((images, (*shape, 3)), (labels, shape)):
            write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": sizes})
        for frame in split.read_all():
            images.write(frame.image.data)
            labels.write(frame.label.data)
            counts.append(count_classes(frame.label, len(split.info.classes)))
    if not np.any(counts):
        raise UserError(f"Every pixel of {split.folder} is void.")
    np.save(folder / "counts.npy", np.array(counts, np.int64))


def _cache_of(split: Split, cache: Path) -> Path:
    """Changing, adding or removing a file gives another folder."""
    return cache / f"{short_hash(str(split.folder.resolve()))[:12]}-{split.fingerprint()}"


def _open(folder: Path, info: DatasetInfo) -> Frames | None:
    """Mapped, not read: the system loads the parts that are used, and shares them between runs."""
    try:
        images, labels, counts = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
            for name in ("images", "labels", "counts")
        )
    except (OSError, ValueError, EOFError):  # not there yet, or only a part of it
        return None
    return Frames(images, labels, counts, info)


def stream_frames(split: Split) -> Iterator[Frame]:
    """One frame after another: from the cache if training has filled it, else from the files."""
    frames = _open(_cache_of(split, CACHE), split.info)
    return iter(split) if frames is None else frames.named_as(split)


def load_frames(data: Path, name: str, cache: Path | None = None) -> Frames:
    """Load train, valid or test, decoding it the first time."""
    split, cache = open_split(data, name), cache or CACHE
    folder = _cache_of(split, cache)
    while (frames := _open(folder, split.info)) is None:
        for outdated in cache.glob(f"{folder.name.split('-')[0]}-*"):
            shutil.rmtree(outdated, ignore_errors=True)
        with atomic_folder(folder, shared=True) as draft:
            _decode(split, draft)
    return frames
