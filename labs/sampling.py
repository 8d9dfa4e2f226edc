"""Draw augmented training examples from a data set of any size."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from labs.recipe import Recipe
from upconv.data.cache import count_classes
from upconv.data.crops import PixelIndex, Position, window_around
from upconv.data.dataset import Sample, Split, subsample
from upconv.data.images import Pixels, pixel_count, resize
from upconv.data.info import VOID
from upconv.machine import thread_map

MEMORY = 1500 * 2**20  # decoded images are kept up to this; the rest are read when drawn
SURVEY = 300  # images that give the class frequencies, and the places of the rare classes

Example = tuple[Pixels, Pixels]  # image [H, W, 3] and mask [H, W]; for instances, [H, W, 2]


class Batch(NamedTuple):
    images: Pixels
    masks: Pixels
    features: torch.Tensor | None = None  # of a frozen encoder


def training_samples(train: Split, recipe: Recipe) -> list[Sample]:
    return subsample(train.samples, max(round(len(train) * recipe.fraction), 1))


def working_size(height: int, width: int, recipe: Recipe) -> tuple[int, int]:
    """The size at which the network sees an image."""
    if recipe.view == "resize":
        return recipe.size, recipe.size
    return max(round(height * recipe.scale), 1), max(round(width * recipe.scale), 1)


def working_example(image: Pixels, mask: Pixels, recipe: Recipe) -> Example:
    size = working_size(mask.shape[0], mask.shape[1], recipe)
    return resize(image, size), resize(mask, size, smooth=False)


class PixelPicker:
    """Picks a pixel for a crop: with the chance `rare` on a random class, and else anywhere."""

    def __init__(
        self,
        areas: Sequence[int],
        label_of: Callable[[int], Pixels],
        train: Split,
        recipe: Recipe,
        survey: int = SURVEY,
    ) -> None:
        self.label_of, self.rare = label_of, recipe.rare if recipe.view == "crop" else 0
        # Scores count pixels, so a large image gives more crops than a small one.
        self.running_areas = np.cumsum(areas)
        classes, surveyed = len(train.info.classes), subsample(range(len(areas)), survey)
        self.counts: NDArray[np.int64] = np.zeros((len(areas), classes), np.int64)
        self.counts[surveyed] = list(
            thread_map(lambda i: count_classes(label_of(i), classes), surveyed)
        )
        self.index = PixelIndex(self.counts, label_of)

    def pick(self, rng: np.random.Generator) -> Position:
        if (present := self.index.present) and rng.random() < self.rare:
            return self.index.random_pixel(rng, present[rng.integers(len(present))])
        number = int(self.running_areas.searchsorted(rng.integers(self.running_areas[-1]), "right"))
        height, width = self.label_of(number).shape
        return number, *divmod(int(rng.integers(height * width)), int(width))


def _transforms(words: Sequence[str], size: int) -> Callable[[Pixels, Pixels], Example]:
    """The augmentations that need torchvision, which costs far more than a flip does."""
    from torchvision import tv_tensors
    from torchvision.transforms import InterpolationMode, v2

    fill: Any = {tv_tensors.Image: 0, tv_tensors.Mask: VOID}
    known = {
        "rotate": v2.RandomRotation(5, InterpolationMode.BILINEAR, fill=fill),
        # Half of the time, so that the true scale is seen too.
        "zoom": v2.RandomApply([v2.CenterCrop(round(size * 180 / 224)), v2.Resize([size] * 2)]),
        "colour": v2.ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3),
    }
    composed = v2.Compose([known[word] for word in words])

    def apply(image: Pixels, mask: Pixels) -> Example:
        planes = (np.atleast_3d(pixels).transpose(2, 0, 1).copy() for pixels in (image, mask))
        picture, labels = composed(tv_tensors.Image(next(planes)), tv_tensors.Mask(next(planes)))
        return picture.permute(1, 2, 0).numpy(), labels.permute(1, 2, 0).squeeze(2).numpy()

    return apply


class Sampler:
    def __init__(self, train: Split, recipe: Recipe) -> None:
        self.recipe, self.train, self.samples = recipe, train, training_samples(train, recipe)
        self.image_count, self.kept_bytes = len(self.samples), 0
        self.kept: dict[int, Example] = {}
        areas = [pixel_count(s.image) if recipe.view == "crop" else 1 for s in self.samples]
        self.picker = PixelPicker(
            areas, lambda i: np.atleast_3d(self.load(i)[1])[..., 0], train, recipe
        )

    def load(self, number: int) -> Example:
        if number in self.kept:
            return self.kept[number]
        frame = self.train.read(self.samples[number])
        example = working_example(frame.image, frame.label, self.recipe)
        if self.kept_bytes + 4 * example[1].size <= MEMORY:
            self.kept[number] = example
            self.kept_bytes += 4 * example[1].size
        return example

    def batch(self, rng: np.random.Generator, count: int, size: int) -> Batch:
        words = self.recipe.augment.split("+")
        others = [word for word in words if word in ("rotate", "zoom", "colour")]
        transform, examples = _transforms(others, size) if others else None, []
        for _ in range(count):
            number, y, x = self.picker.pick(rng)
            image, mask = self.load(number)
            window = window_around(rng, y, x, size, mask.shape)
            ways = [-1 if word in words and rng.random() < 0.5 else 1 for word in ("vflip", "flip")]
            image, mask = (pixels[window][:: ways[0], :: ways[1]] for pixels in (image, mask))
            if mask.shape[:2] != (size, size):  # the image is smaller than a crop
                short = [(0, size - mask.shape[0]), (0, size - mask.shape[1]), (0, 0)]
                image = np.pad(image, short)
                mask = np.pad(mask, short[: mask.ndim], constant_values=VOID)
            examples.append(transform(image, mask) if transform else (image, mask))
        images, masks = zip(*examples, strict=True)
        return Batch(np.stack(images), np.stack(masks))
