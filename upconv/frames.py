"""A whole split as two uint8 arrays. The PNG files are decoded once and kept in data/cache/."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from upconv.contract import CLASSES
from upconv.dataset import DEFAULT, Frame, Split
from upconv.files import atomic_folder
from upconv.images import Pixels

CACHE = DEFAULT / "cache"
COUNTS = "counts.npy"


@dataclass(frozen=True)
class Frames:
    images: Pixels  # [N, H, W, 3]
    labels: Pixels  # [N, H, W]
    counts: NDArray[np.int64]  # [N, classes]: each frame's pixels of each class

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, which: slice | NDArray[np.int64] | NDArray[np.bool_]) -> "Frames":
        return Frames(self.images[which], self.labels[which], self.counts[which])

    def spread(self, count: int) -> "Frames":
        """Up to `count` frames from all over the split, since neighbours look alike."""
        if count >= len(self):
            return self
        return self[np.linspace(0, len(self) - 1, count).astype(np.int64)]

    @property
    def shares(self) -> NDArray[np.float64]:
        """The share of all pixels that each class has."""
        return np.asarray(self.counts.sum(0) / self.counts.sum())


def _short_hash(thing: object) -> str:
    return hashlib.sha256(ascii(thing).encode()).hexdigest()[:12]


def _decode(split: Split, folder: Path) -> None:
    counts = []
    with (folder / "images").open("wb") as images, (folder / "labels").open("wb") as labels:
        for frame in split.read_all():
            images.write(frame.image.data)
            labels.write(frame.label.data)
            counts.append([np.count_nonzero(frame.label == c) for c in range(len(CLASSES))])
    np.save(folder / COUNTS, np.array(counts, np.int64))


def _cache_of(split: Split) -> Path:
    """Changing, adding or removing a file gives another folder."""
    stats = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, split.files())]
    return CACHE / f"{_short_hash(str(split.folder.resolve()))}-{_short_hash((split.names, stats))}"


def _is_whole(folder: Path, split: Split) -> bool:
    """A full disk or a copy that was broken off can leave a part of a cache."""
    pixels = len(split) * split.size[0] * split.size[1]
    sizes = {path.name: path.stat().st_size for path in folder.glob("*")}
    return (sizes.get("images"), sizes.get("labels")) == (3 * pixels, pixels) and COUNTS in sizes


def stream_frames(split: Split) -> Iterator[Frame]:
    """One frame after another: from the cache if training has filled it, else from the files."""
    folder, (height, width) = _cache_of(split), split.size
    if not _is_whole(folder, split):
        yield from split
        return
    with (folder / "images").open("rb") as images, (folder / "labels").open("rb") as labels:
        for name in split.names:
            image = np.ndarray((height, width, 3), np.uint8, images.read(3 * height * width))
            label = np.ndarray((height, width), np.uint8, labels.read(height * width))
            yield Frame(name, image, label)


def load_frames(data: Path, name: str) -> Frames:
    """Load train, valid or test, decoding it the first time."""
    split = Split(data, name)
    folder = _cache_of(split)
    if not _is_whole(folder, split):
        place = folder.name.split("-")[0]
        for outdated in CACHE.glob(f"{place}-*"):
            shutil.rmtree(outdated, ignore_errors=True)
        with atomic_folder(folder, shared=True) as draft:
            _decode(split, draft)
    # Mapped, not read: the system loads the parts that are used, and shares them between runs.
    shape = (len(split), *split.size)
    return Frames(
        np.asarray(np.memmap(folder / "images", np.uint8, "r", shape=(*shape, 3))),
        np.asarray(np.memmap(folder / "labels", np.uint8, "r", shape=shape)),
        np.load(folder / COUNTS),
    )
