"""Draw augmented training examples from a data set of any size."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from labs.datasets import Dataset, Pair, spread
from labs.recipe import Recipe
from upconv.contract import VOID
from upconv.crops import window_around
from upconv.images import Pixels, pixel_count
from upconv.machine import core_count

MEMORY = 1500 * 2**20  # decoded images are kept up to this; the rest are read when drawn
SHARE_SAMPLE = 300

Example = tuple[
    Pixels, Pixels
]  # image [H, W, 3], mask [H, W]; for instances [H, W, 2], the class first


def working_size(height: int, width: int, recipe: Recipe) -> tuple[int, int]:
    """The size at which the network sees an image."""
    if recipe.view == "resize":
        return recipe.size, recipe.size
    return max(round(height * recipe.scale), 1), max(round(width * recipe.scale), 1)


def resize(pixels: Pixels, size: tuple[int, int], smooth: bool = True) -> Pixels:
    """Masks must not be smoothed, since a mean of ids means nothing."""
    if pixels.shape[:2] == size:
        return pixels
    if smooth:
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR))
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size, pixels.shape, strict=False)
    )
    return np.asarray(pixels.take(rows, 0).take(columns, 1))


def _classes(mask: Pixels) -> Pixels:
    return np.atleast_3d(mask)[..., 0]


def _square(pixels: Pixels, size: int, fill: int) -> torch.Tensor:
    """[H, W] or [H, W, C] as [C, size, size], padded if the image was small."""
    channels = np.atleast_3d(pixels).transpose(2, 0, 1)
    short = [(0, 0), *((0, size - side) for side in channels.shape[1:])]
    return torch.from_numpy(np.pad(channels, short, constant_values=fill))


def augmentation(recipe: Recipe) -> v2.Compose:
    zoom = [v2.CenterCrop(round(recipe.size * 180 / 224)), v2.Resize([recipe.size] * 2)]
    known = {
        "none": v2.Identity(),
        "flip": v2.RandomHorizontalFlip(),
        "vflip": v2.RandomVerticalFlip(),
        "rotate": v2.RandomRotation(
            5, InterpolationMode.BILINEAR, fill={tv_tensors.Image: 0, tv_tensors.Mask: VOID}
        ),
        "zoom": v2.RandomApply(zoom),  # half of the time, so that the true scale is seen too
        "colour": v2.ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3),
    }
    return v2.Compose([known[name] for name in recipe.augment.split("+")])


class Sampler:
    def __init__(
        self, dataset: Dataset, recipe: Recipe, read: Callable[[Pair], Example] | None = None
    ) -> None:
        self.recipe, self.read = recipe, read or dataset.read
        self.pairs = spread(dataset.train, max(round(len(dataset.train) * recipe.fraction), 1))
        self.augment = augmentation(recipe)
        # Scores count pixels, so a large image gives more crops than a small one.
        areas = np.array(
            [pixel_count(image) if recipe.view == "crop" else 1 for image, _ in self.pairs]
        )
        self.chances = areas / areas.sum()
        self.kept: dict[Pair, Example] = {}
        self.kept_bytes = 0
        # The class shares, and where the rare classes are, come from a sample of the images.
        self.surveyed = spread(self.pairs, SHARE_SAMPLE)
        with ThreadPoolExecutor(min(core_count(), 8)) as pool:
            self.counts = np.array(list(pool.map(self._count, self.surveyed)))[:, :VOID]

    def _count(self, pair: Pair) -> NDArray[np.int64]:
        return np.array(Image.fromarray(_classes(self.load(pair)[1])).histogram())

    def shares(self, classes: int) -> NDArray[np.float64]:
        return np.asarray(self.counts.sum(0)[:classes] / max(self.counts.sum(), 1))

    def load(self, pair: Pair) -> Example:
        if pair in self.kept:
            return self.kept[pair]
        image, mask = self.read(pair)
        size = working_size(mask.shape[0], mask.shape[1], self.recipe)
        example = resize(image, size), resize(mask, size, smooth=False)
        if self.kept_bytes + 4 * example[1].size <= MEMORY:
            self.kept[pair] = example
            self.kept_bytes += 4 * example[1].size
        return example

    def _spot(self, rng: np.random.Generator) -> tuple[Example, int]:
        """An image and the number of one of its pixels."""
        present = np.flatnonzero(self.counts.any(0))
        if self.recipe.view == "crop" and len(present) and rng.random() < self.recipe.rare:
            counts = self.counts[:, class_id := rng.choice(present)]
            example = self.load(self.surveyed[rng.choice(len(counts), p=counts / counts.sum())])
            return example, int(rng.choice(np.flatnonzero(_classes(example[1]) == class_id)))
        example = self.load(self.pairs[rng.choice(len(self.pairs), p=self.chances)])
        return example, int(rng.integers(_classes(example[1]).size))

    def example(self, rng: np.random.Generator) -> Example:
        size = self.recipe.size
        (image, mask), pixel = self._spot(rng)
        y, x = divmod(pixel, mask.shape[1])
        window = window_around(rng, y, x, size, mask.shape)
        picture, labels = self.augment(
            tv_tensors.Image(_square(image[window], size, 0)),
            tv_tensors.Mask(_square(mask[window], size, VOID)),
        )
        return picture.permute(1, 2, 0).numpy(), labels.permute(1, 2, 0).squeeze(2).numpy()

    def batch(self, rng: np.random.Generator) -> Example:
        images, masks = zip(*(self.example(rng) for _ in range(self.recipe.batch)), strict=True)
        return np.stack(images), np.stack(masks)
