"""The labs' losses. They all come from five sums for each class, which share one softmax."""

import torch
from torch import Tensor

from labs import ranks
from upconv.data.info import VOID


class Losses:
    """The losses of one batch: raw logits [B, C, H, W] against int64 labels [B, H, W].

    VOID pixels are ignored, and a batch that is all VOID has losses of 0. With `joined`, the batch
    is that of all ranks together.
    """

    def __init__(
        self, logits: Tensor, labels: Tensor, gamma: float = 2, joined: bool = False
    ) -> None:
        labels = labels.flatten(1)[:, None]  # [B, 1, pixels]
        counted = (labels != VOID).float()
        labels = labels.masked_fill(labels == VOID, 0)
        with torch.autocast(logits.device.type, enabled=False):
            log_p = logits.contiguous().float().flatten(2).log_softmax(1)  # [B, C, pixels]
            # Very small numbers slow a CPU down.
            predicted = (log_p.clamp(min=-30).exp() @ counted.mT).sum((0, 2))
        nll = -log_p.gather(1, labels)  # -log p(true class)
        p = (-nll).exp()
        focal = (1 - p).clamp(min=1e-6) ** gamma * nll  # at 0, a power below 1 has no gradient
        terms = (torch.stack([torch.ones_like(p), p, nll, focal]) * counted).flatten(1)
        sums = terms.new_zeros(4, len(predicted)).index_add(1, labels.flatten(), terms)
        sums = torch.cat([sums, predicted[None]])
        if joined:
            sums = ranks.joined_sum(sums)
        self.true, self.overlap, self.nll, self.focal_nll, self.predicted = sums.unbind()  # [C]

    def cross_entropy(self, weights: Tensor | None = None) -> Tensor:
        """The mean of -log p(true class), with each pixel weighted by its class."""
        weights = torch.ones_like(self.true) if weights is None else weights.to(self.true)
        return (weights * self.nll).sum() / (weights * self.true).sum().clamp(min=1e-12)

    def focal(self) -> Tensor:
        """Cross-entropy times (1 - p) ** gamma, which silences pixels that are already right."""
        return self.focal_nll.sum() / self.true.sum().clamp(min=1)

    def iou(self, smooth: float = 1) -> Tensor:
        """1 - mean IoU, with probabilities in place of the arg-max so that it has a gradient."""
        union = self.predicted + self.true - self.overlap
        return (1 - (self.overlap + smooth) / (union + smooth)).mean()

    def dice(self, smooth: float = 1) -> Tensor:
        """1 - mean Dice, made soft in the same way."""
        return (1 - (2 * self.overlap + smooth) / (self.predicted + self.true + smooth)).mean()
