"""Semantic segmentation: a class for every pixel."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labs.datasets import Dataset, Pair
from labs.networks import IMAGENET, build_network
from labs.recipe import Recipe
from labs.sampling import Sampler, resize, working_size
from labs.task import Scores
from upconv.cli import UserError
from upconv.images import Colour, Pixels
from upconv.losses import Losses, class_weights
from upconv.metrics import Confusion
from upconv.pictures import colourise
from upconv.tensors import device_of, to_classes, to_input, to_target

TILE, MARGIN = 640, 64  # in the pixels that the network sees
Window = tuple[slice, slice]


def spans(length: int, tile: int, margin: int) -> list[tuple[slice, slice]]:
    """Cover a length with tiles that overlap: for each, what is seen and what is kept of it."""
    count = 1 if length <= tile else -(-length // (tile - 2 * margin))
    edges = [length * i // count for i in range(count + 1)]
    return [
        (slice(max(start - margin, 0), min(stop + margin, length)), slice(start, stop))
        for start, stop in pairwise(edges)
    ]


class SemanticTask:
    def __init__(
        self, recipe: Recipe, classes: Sequence[str], colours: Sequence[Colour], download: bool
    ) -> None:
        self.recipe, self.classes, self.colours = recipe, classes, colours
        network = build_network(recipe.network, len(classes), download)
        self.model: nn.Module = network
        self.encoder, self.decoder = list(network.encoder), list(network.decoder)
        self.weights: Tensor | None = None

    def prepare(self, dataset: Dataset) -> Sampler:
        sampler = Sampler(dataset, self.recipe)
        shares = sampler.shares(len(self.classes))
        if self.recipe.weights == "sqrt":
            self.weights = class_weights(shares, 0.5).to(device_of(self.model))
        elif self.recipe.weights == "complement":
            complement = torch.tensor(1 - shares, dtype=torch.float32).clamp(min=1e-6)
            self.weights = complement.to(device_of(self.model))
        return sampler

    def loss(self, images: Pixels, masks: Pixels) -> Tensor:
        device = device_of(self.model)
        batch = Losses(self.model(to_input(images, device, *IMAGENET)), to_target(masks, device))
        terms = [
            batch.cross_entropy(self.weights) if name == "ce" else getattr(batch, name)()
            for name in self.recipe.loss.split("+")
        ]
        return torch.stack(terms).sum()

    @torch.no_grad()
    def _tiles(self, image: Pixels) -> Iterator[tuple[Window, Tensor]]:
        """Logits at the image's own resolution, a part at a time. Margins only give context."""
        scale = self.recipe.scale
        tile = max(image.shape) if self.recipe.view == "resize" else round(TILE / scale)
        rows, columns = (spans(side, tile, round(MARGIN / scale)) for side in image.shape[:2])
        for (seen_y, kept_y), (seen_x, kept_x) in product(rows, columns):
            height, width = (part := image[seen_y, seen_x]).shape[:2]
            part = resize(part, working_size(height, width, self.recipe))
            logits = self.model(to_input(part[None], device_of(self.model), *IMAGENET))
            if logits.shape[2:] != (height, width):
                logits = F.interpolate(logits, (height, width), mode="bilinear")
            top, left = kept_y.start - seen_y.start, kept_x.start - seen_x.start
            bottom, right = kept_y.stop - seen_y.start, kept_x.stop - seen_x.start
            yield (kept_y, kept_x), logits[..., top:bottom, left:right].contiguous()

    def validate(self, dataset: Dataset, pairs: Sequence[Pair]) -> Scores:
        """The loss here is plain cross-entropy, so that runs with different losses compare."""
        confusion, surprise = Confusion(self.classes), 0.0
        for image, mask in map(dataset.read, pairs):
            for window, logits in self._tiles(image):
                confusion.add(mask[window], to_classes(logits)[0])
                target = to_target(mask[window][None], logits.device)
                surprise += Losses(logits, target).surprise.sum().item()
        if not confusion.counts.any():
            raise UserError(f"Every validation pixel of {dataset.folder} is void. Check --void.")
        return {
            "score": confusion.miou if self.recipe.metric == "iou" else confusion.mean_dice,
            "loss": surprise / int(confusion.counts.sum()),
            "accuracy": confusion.accuracy,
            "mean IoU": confusion.miou,
            "mean Dice": confusion.mean_dice,
            "classes": confusion.class_iou(),
        }

    def predict(self, image: Pixels) -> tuple[Pixels, Pixels]:
        ids = np.empty(image.shape[:2], np.uint8)
        for window, logits in self._tiles(image):
            ids[window] = to_classes(logits)[0]
        return ids, colourise(ids, self.colours)

    def truth(self, dataset: Dataset, pair: Pair) -> Pixels:
        return colourise(dataset.read_mask(pair[1]), self.colours)
