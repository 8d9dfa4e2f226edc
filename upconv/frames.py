"""A whole split as two uint8 arrays. The PNG files are decoded once and kept in data/cache/."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from upconv.contract import CLASSES
from upconv.dataset import DEFAULT, Split
from upconv.files import atomic_folder
from upconv.images import Pixels

CACHE = DEFAULT / "cache"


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
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).astype(np.int64)]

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
    np.save(folder / "counts.npy", np.array(counts, np.int64))


def load_frames(data: Path, name: str) -> Frames:
    """Load train, valid or test. Changing, adding or removing a file makes it decode again."""
    split = Split(data, name)
    stats = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, split.files())]
    place = _short_hash(str(split.folder.resolve()))
    folder = CACHE / f"{place}-{_short_hash((split.names, stats))}"
    if not folder.exists():
        for outdated in set(CACHE.glob(f"{place}-*")) - {folder}:
            shutil.rmtree(outdated, ignore_errors=True)
        with atomic_folder(folder, shared=True) as draft:
            _decode(split, draft)
    # Mapped, not read: the system loads the parts that are used, and shares them between runs.
    shape = (len(split), *split.size)
    return Frames(
        np.asarray(np.memmap(folder / "images", np.uint8, "r", shape=(*shape, 3))),
        np.asarray(np.memmap(folder / "labels", np.uint8, "r", shape=shape)),
        np.load(folder / "counts.npy"),
    )
