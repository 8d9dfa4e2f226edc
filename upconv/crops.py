"""Cut training batches out of frames."""

from collections.abc import Mapping, Sequence

import numpy as np

from upconv.frames import Frames
from upconv.images import Pixels

Spot = tuple[int, int, int]  # frame, y, x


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


class Cropper:
    """Picks spots in a split and cuts crops around them."""

    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        self.height, self.width = frames.labels.shape[1:]
        # Touch each page of the mapped frames now, in order, and not one by one during training.
        frames.images.reshape(-1)[::4096].max()
        # Number a class's pixels through all frames; a random number then picks one of them.
        self.running_counts = np.ascontiguousarray(frames.counts.cumsum(0).T)

    def spot(self, rng: np.random.Generator, class_id: int | None = None) -> Spot:
        """A random pixel of this class; of any class if none is given or the split lacks it."""
        if class_id is None or self.running_counts[class_id, -1] == 0:
            frame, pixel = divmod(
                int(rng.integers(self.frames.labels.size)), self.height * self.width
            )
        else:
            running = self.running_counts[class_id]
            number = rng.integers(running[-1])
            frame = int(running.searchsorted(number, side="right"))
            pixels = np.flatnonzero(self.frames.labels[frame] == class_id)
            pixel = int(pixels[number - running[frame]])
        return frame, *divmod(pixel, self.width)

    def spots(
        self, rng: np.random.Generator, count: int, chances: Mapping[int, float] | None = None
    ) -> list[Spot]:
        """`count` spots, each on a class with the chance given for it, and else anywhere."""
        chances = chances or {}
        classes = [*chances, None]
        picks = np.cumsum(list(chances.values())).searchsorted(rng.random(count), side="right")
        return [self.spot(rng, classes[pick]) for pick in picks]

    def cut(
        self, rng: np.random.Generator, spots: Sequence[Spot], size: int, flip: bool = False
    ) -> tuple[Pixels, Pixels]:
        """Images [B, size, size, 3] and labels [B, size, size], or whole frames if smaller.

        Each crop holds its spot somewhere. `flip` mirrors half of the crops.
        """
        height, width = min(size, self.height), min(size, self.width)
        images = np.empty((len(spots), height, width, 3), np.uint8)
        labels = np.empty((len(spots), height, width), np.uint8)
        for i, (frame, y, x) in enumerate(spots):
            window = (frame, *window_around(rng, y, x, size, (self.height, self.width)))
            way = -1 if flip and rng.random() < 0.5 else 1
            images[i] = self.frames.images[window][:, ::way]
            labels[i] = self.frames.labels[window][:, ::way]
        return images, labels
