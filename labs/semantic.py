"""Semantic segmentation: a class for every pixel."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labs import ranks
from labs.dinov2 import DinoNetwork
from labs.encoders import IMAGENET
from labs.features import FeatureSampler
from labs.losses import Losses
from labs.networks import build_network
from labs.recipe import Recipe
from labs.sampling import Batch, Sampler, working_size
from labs.task import Batches, Scores
from upconv.cli import progress_bar
from upconv.data.dataset import Sample, Split
from upconv.data.images import Colour, Pixels, resize
from upconv.data.info import VOID
from upconv.errors import UserError
from upconv.metrics import Confusion
from upconv.training.run import Run
from upconv.training.tensors import device_of, to_classes, to_input, to_target
from upconv.viz.worst import WorstFrames

MARGIN = 64  # of context around a tile, in the pixels that the network sees
MAX_LOGITS = 2e8  # with many classes, tiles are smaller than the recipe says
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
        self.recipe, self.classes, self.colours, self.mixed = recipe, classes, colours, False
        self.weights: Tensor | None = None
        self.model: nn.Module
        self.learner: nn.Module
        self.encoder: list[nn.Module]
        self.decoder: list[nn.Module]
        if recipe.network == "dinov2":
            layers = sorted({int(number) for number in recipe.layers.split("+")})
            self.model = dino = DinoNetwork(len(classes), recipe.patch, layers, download)
            head = self.learner = dino.head
            self.encoder, self.decoder = [dino.vit], [head.detail, head.meaning, head.blend]
        else:
            self.model = self.learner = network = build_network(recipe, len(classes), download)
            self.encoder, self.decoder = network.stages(), list(network.decoder)

    def prepare(self, train: Split, run: Run) -> Batches:
        sampler: Batches
        if isinstance(self.model, DinoNetwork):
            sampler = FeatureSampler(train, self.recipe, self.model, run, self.mixed)
        else:
            sampler = Sampler(train, self.recipe)
        counts = sum(ranks.gather(sampler.picker.counts.sum(0)), np.zeros(len(self.classes)))
        frequencies = torch.tensor(counts / max(counts.sum(), 1))
        self.weights = {
            "none": None,
            "sqrt": frequencies.where(frequencies > 0, 1) ** -0.5,
            "complement": (1 - frequencies).clamp(min=1e-6),
        }[self.recipe.weights]
        return sampler

    def loss(self, learner: nn.Module, batch: Batch) -> Tensor:
        device = device_of(self.model)
        features = [] if batch.features is None else [batch.features.to(device).float()]
        logits = learner(to_input(batch.images, *IMAGENET, device), *features)
        losses = Losses(logits, to_target(batch.masks, device), joined=True)
        terms = [
            losses.cross_entropy(self.weights) if name == "ce" else getattr(losses, name)()
            for name in self.recipe.loss.split("+")
        ]
        return torch.stack(terms).sum()

    def _tiles(self, image: Pixels) -> Iterator[tuple[Window, Tensor]]:
        """Logits at the image's own resolution, a part at a time. Margins only give context."""
        scale, device = self.recipe.scale, device_of(self.model)
        tile = round(min(self.recipe.tile / scale, math.sqrt(MAX_LOGITS / len(self.classes))))
        tile = max(image.shape) if self.recipe.view == "resize" else tile
        rows, columns = (
            spans(n, tile, min(round(MARGIN / scale), tile // 3)) for n in image.shape[:2]
        )
        for (seen_y, kept_y), (seen_x, kept_x) in product(rows, columns):
            height, width = (part := image[seen_y, seen_x]).shape[:2]
            part = resize(part, working_size(height, width, self.recipe))
            with torch.no_grad(), torch.autocast(device.type, enabled=self.mixed):
                logits = self.model(to_input(part[None], *IMAGENET, device)).float()
            if logits.shape[2:] != (height, width):
                logits = F.interpolate(logits, (height, width), mode="bilinear")
            top, left = kept_y.start - seen_y.start, kept_x.start - seen_x.start
            bottom, right = kept_y.stop - seen_y.start, kept_x.stop - seen_x.start
            yield (kept_y, kept_x), logits[..., top:bottom, left:right].contiguous()

    def validate(self, split: Split, worst: WorstFrames | None = None) -> Scores:
        """The loss here is plain cross-entropy, so that runs with different losses compare."""
        scores, nll = worst or WorstFrames(self.classes, len(split), 1), 0.0
        own = ranks.own_part(split.samples)
        for frame in progress_bar(map(split.read, own), "Scoring", len(own), unit="image"):
            ids = np.empty_like(frame.label)
            for window, logits in self._tiles(frame.image):
                ids[window] = to_classes(logits)[0]
                target = to_target(frame.label[window][None], logits.device)
                nll += F.cross_entropy(logits, target, ignore_index=VOID, reduction="sum").item()
            scores.add(frame.label, ids)
        counts, nlls = zip(*ranks.gather((scores.confusion.counts, nll)), strict=True)
        confusion = Confusion(self.classes, sum(counts))
        if not confusion.counts.any():
            raise UserError(f"Every pixel to be scored in {split.folder} is void. Check --void.")
        return {
            "score": confusion.miou if self.recipe.metric == "iou" else confusion.mean_dice,
            "loss": sum(nlls) / int(confusion.counts.sum()),
            "accuracy": confusion.accuracy,
            "mean IoU": confusion.miou,
            "mean Dice": confusion.mean_dice,
            "classes": confusion.class_iou(),
            "confusion": confusion.counts.tolist(),
        }

    def predict(self, image: Pixels) -> Pixels:
        ids = np.empty(image.shape[:2], np.uint8)
        for window, logits in self._tiles(image):
            ids[window] = to_classes(logits)[0]
        return ids

    def truth(self, split: Split, sample: Sample) -> Pixels:
        return split.read_mask(sample)
