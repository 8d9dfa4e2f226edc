"""Compute DINOv2's features once, and draw training crops from them."""

import copy
import math
import time
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from labs import ranks
from labs.dinov2 import DinoNetwork, tiling
from labs.encoders import IMAGENET
from labs.recipe import Recipe
from labs.sampling import Batch, PixelPicker, training_samples, working_example
from upconv.cli import progress_bar
from upconv.data.crops import window_around
from upconv.data.dataset import Split
from upconv.data.images import Pixels
from upconv.data.info import VOID
from upconv.training.run import Run
from upconv.training.tensors import device_of, to_input

MEMORY = 3 * 2**30  # for each process
TIME = 0.5  # the most of a budget in seconds that features may take
FEW_PIXELS = 5_000_000  # the head would learn a smaller set by heart, so its crops are turned
PADDING = np.round(np.multiply(IMAGENET[0], 255))  # the colour that the network sees as 0


def _pad(pixels: NDArray[np.generic], size: tuple[int, int], fill: object) -> Pixels:
    if pixels.shape[:2] == size:
        return np.asarray(pixels)
    padded = np.full((*size, *pixels.shape[2:]), fill, pixels.dtype)
    padded[: pixels.shape[0], : pixels.shape[1]] = pixels
    return padded


def _tiles(image: Pixels, mask: Pixels, patch: int) -> Iterator[tuple[Pixels, Pixels]]:
    """The same tiles as DinoNetwork.forward() cuts."""
    (rows, h), (columns, w) = (tiling(side, patch) for side in mask.shape)
    size = h * patch, w * patch
    for top, left in product(
        range(0, rows * size[0], size[0]), range(0, columns * size[1], size[1])
    ):
        window = slice(top, top + size[0]), slice(left, left + size[1])
        yield _pad(image[window], size, PADDING), _pad(mask[window], size, VOID)


class FeatureSampler:
    """Each rank holds its own part of the images, as tiles with their features."""

    def __init__(
        self, train: Split, recipe: Recipe, network: DinoNetwork, run: Run, mixed: bool
    ) -> None:
        began, device = time.perf_counter(), device_of(network)
        samples, self.recipe = training_samples(train, recipe), recipe
        self.channels = network.channels
        # In random order, so that any first part of them is from all over the set.
        order = np.random.default_rng(0).permutation(len(samples)).tolist()
        order = order[: run.notes.get("images")]
        resumed = "images" in run.notes
        seconds = math.inf if resumed or run.budget.steps else TIME * (run.budget.seconds or 0)
        precision = torch.bfloat16 if mixed else torch.float32
        encoder = copy.deepcopy(network).to(precision).eval() if mixed else network.eval()

        tiles: list[tuple[int, Pixels, Pixels, NDArray[np.int16]]] = []
        used, size = len(order), 0
        own = ranks.own_part(range(len(order))) or range(1)
        for place in progress_bar(own, "Computing features", len(own), unit="image"):
            if tiles and (time.perf_counter() - began > seconds or size > MEMORY):
                used = place
                break
            frame = train.read(samples[order[place]])
            for image, mask in _tiles(
                *working_example(frame.image, frame.label, recipe), recipe.patch
            ):
                with torch.no_grad():
                    features = encoder.encode(
                        to_input(image[None], *IMAGENET, device).to(precision)
                    )
                # As int16, since NumPy has no bfloat16: [h, w, channels]
                stored = (
                    features[0].permute(1, 2, 0).bfloat16().contiguous().view(torch.int16).cpu()
                )
                tiles.append((place, image, mask, stored.numpy()))
                size += 4 * mask.size + 2 * stored.numel()
        self.image_count = used = min(ranks.gather(used))
        self.tiles = [tile[1:] for tile in tiles if tile[0] < used]
        masks = [mask for _, mask, _ in self.tiles]
        self.is_small = sum(ranks.gather(sum(mask.size for mask in masks))) < FEW_PIXELS
        self.picker = PixelPicker(
            [m.size for m in masks], masks.__getitem__, train, recipe, len(masks)
        )
        if not resumed:  # after a resume, they have been paid for
            run.seconds, run.notes["images"] = ranks.largest(time.perf_counter() - began)[0], used
            run.notes["start"] = min(run.progress, 0.9)
            run.seconds = min(run.seconds, 0.9 * (run.budget.seconds or math.inf))
            reason = "memory" if size > MEMORY else "time"
            more = f" More did not fit in the {reason}." * (used < len(samples))
            print(
                f"Features of {used:,} of {len(samples):,} images took {run.seconds:.0f} s.{more}"
            )

    def batch(self, rng: np.random.Generator, count: int, size: int) -> Batch:
        """Crops are cut along the patches, so `size` is rounded up to whole patches."""
        patch = self.recipe.patch
        cells = -(-size // patch)
        side = cells * patch
        images, masks, features = [], [], np.zeros((count, cells, cells, self.channels), np.int16)
        for crop in features:
            number, y, x = self.picker.pick(rng)
            image, mask, stored = self.tiles[number]
            rows, columns = window_around(rng, y // patch, x // patch, cells, stored.shape)
            window = tuple(slice(part.start * patch, part.stop * patch) for part in (rows, columns))
            images.append(_pad(image[window], (side, side), PADDING))
            down, across = rng.integers(2, size=2)  # the head gives one logit for 2x2 pixels
            masks.append(_pad(mask[window], (side, side), VOID)[down::2, across::2])
            crop[:] = _pad(stored[rows, columns], (cells, cells), 0)
        arrays: list[Any] = [np.stack(images), np.stack(masks), features]  # each is [B, H, W, ...]
        if self.is_small:
            # Each feature moves with its patch but is not computed again. It still describes the
            # upright image, so even classes such as "left" and "right" keep their meaning.
            turns, way = int(rng.integers(4)), rng.choice((1, -1))
            arrays = [np.rot90(array[:, ::way], turns, (1, 2)).copy() for array in arrays]
        maps = torch.from_numpy(arrays[2]).view(torch.bfloat16).permute(0, 3, 1, 2)
        return Batch(arrays[0], arrays[1], maps)
