"""Cut training batches out of frames."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from upconv.data.cache import Frames
from upconv.data.images import Pixels
from upconv.data.info import VOID
from upconv.errors import UserError

Position = tuple[int, int, int]  # frame, y, x
KEPT_PIXELS = 8_000_000  # positions of rare classes that are remembered once found


def window_around(
    rng: np.random.Generator, y: int, x: int, size: int, shape: Sequence[int]
) -> tuple[slice, slice]:
    """A square that holds (y, x) at a random place, cut down if the image is smaller.

    One that would stick out is pushed back in, so the edges of an image, where a game has its
    score display, are seen no less than the middle.
    """
    down, across = rng.random(2).tolist()
    top = max(min(y - int(down * size), shape[0] - size), 0)
    left = max(min(x - int(across * size), shape[1] - size), 0)
    return slice(top, top + size), slice(left, left + size)


class PixelIndex:
    """Finds a random pixel of a class, among labels of any sizes."""

    def __init__(self, counts: NDArray[np.int64], label_of: Callable[[int], Pixels]) -> None:
        """`counts` [frames, classes] has each frame's pixels of each class."""
        self.label_of, self.room = label_of, KEPT_PIXELS
        self.kept: dict[
            tuple[int, int], tuple[NDArray[np.intp], int]
        ] = {}  # with the frame's width
        # Number a class's pixels through all frames; a random number then picks one of them.
        self.running_counts = np.ascontiguousarray(counts.cumsum(0).T)
        self.present: list[int] = np.flatnonzero(counts.any(0)).tolist()

    def random_pixel(self, rng: np.random.Generator, class_id: int) -> Position:
        running = self.running_counts[class_id]
        number = rng.integers(running[-1])
        frame = int(running.searchsorted(number, side="right"))
        if (found := self.kept.get((frame, class_id))) is None:
            label = self.label_of(frame)
            found = np.flatnonzero(label == class_id), label.shape[1]
            if len(found[0]) <= min(
                label.size // 10, self.room
            ):  # searching costs more than a crop
                self.kept[frame, class_id], self.room = found, self.room - len(found[0])
        return frame, *divmod(int(found[0][number - running[frame]]), int(found[1]))


def check_chances(chances: Mapping[int, float], classes: Sequence[str]) -> None:
    for class_id, chance in chances.items():
        if class_id not in range(len(classes)):
            ids = ", ".join(f"{i} ({name})" for i, name in enumerate(classes))
            raise UserError(f"The crop chances name {class_id!r}, which is no class. Use {ids}.")
        if not chance >= 0:
            raise UserError(f"The crop chance of class {class_id} is {chance}. Use 0 or more.")
    if (total := sum(chances.values())) > 1 + 1e-6:
        raise UserError(f"The crop chances add up to {total:g}. They may add up to 1 at most.")


class Cropper:
    """Picks pixels in a split and cuts crops around them."""

    def __init__(self, frames: Frames) -> None:
        self.frames, self.index = frames, PixelIndex(frames.counts, frames.labels.__getitem__)
        self.height, self.width = frames.labels.shape[1:]
        # Touch each page of the mapped frames now, in order, and not one by one during training.
        frames.images.reshape(-1)[::4096].max()

    def random_pixel(self, rng: np.random.Generator, class_id: int | None = None) -> Position:
        """A pixel of this class; any pixel if no class is given or the split lacks it."""
        if class_id is not None and class_id in self.index.present:
            return self.index.random_pixel(rng, class_id)
        frame, pixel = divmod(int(rng.integers(self.frames.labels.size)), self.height * self.width)
        y, x = divmod(pixel, self.width)
        if self.frames.labels[frame, y, x] == VOID:  # a batch of void alone would have no loss
            frequencies = self.frames.class_frequencies
            return self.index.random_pixel(rng, rng.choice(len(frequencies), p=frequencies))
        return frame, y, x

    def random_pixels(
        self, rng: np.random.Generator, count: int, chances: Mapping[int, float]
    ) -> list[Position]:
        """`count` pixels, each on a class with the chance given for it, and else anywhere."""
        check_chances(chances, self.frames.info.classes)
        classes = [*map(int, chances), None]
        picks = np.cumsum(list(chances.values())).searchsorted(rng.random(count), side="right")
        return [self.random_pixel(rng, classes[pick]) for pick in picks]

    def crop(
        self, rng: np.random.Generator, pixels: Sequence[Position], size: int, flip: bool = False
    ) -> tuple[Pixels, Pixels]:
        """Images [B, size, size, 3] and labels [B, size, size], or whole frames if smaller.

        Each crop holds its pixel somewhere. `flip` mirrors half of the crops.
        """
        height, width = min(size, self.height), min(size, self.width)
        images = np.empty((len(pixels), height, width, 3), np.uint8)
        labels = np.empty((len(pixels), height, width), np.uint8)
        for i, (frame, y, x) in enumerate(pixels):
            window = (frame, *window_around(rng, y, x, size, (self.height, self.width)))
            way = -1 if flip and rng.random() < 0.5 else 1
            images[i] = self.frames.images[window][:, ::way]
            labels[i] = self.frames.labels[window][:, ::way]
        return images, labels
