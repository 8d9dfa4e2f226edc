"""Losses for unbalanced classes, and the class weights that go with them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from upconv.contract import VOID


def class_weights(shares: NDArray[np.float64], power: float) -> Tensor:
    """share ** -power for each class: 0 weighs pixels equally and 1 weighs classes equally."""
    present = np.where(shares > 0, shares, 1)  # an absent class must not get an infinite weight
    return torch.tensor(present**-power, dtype=torch.float32)


def start_from_shares(last: nn.Conv2d | nn.ConvTranspose2d, shares: NDArray[np.float64]) -> None:
    """Set the last layer's biases so that the network starts by predicting these class shares."""
    assert last.bias is not None
    with torch.no_grad():
        last.bias.copy_(torch.from_numpy(np.log(shares + 1e-6)))


class _Softmax(torch.autograd.Function):
    """The two things that every loss here needs from a softmax over [B, C, pixels].

    The gradient is written out by hand because autograd's takes three times as many passes over
    the logits, which for a small network on a CPU is a quarter of the whole step.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
        """Gives log p(true class) [B, 1, pixels], and each class's sum of p [C]."""
        p = logits - logits.amax(1, keepdim=True)
        true_logit = p.gather(1, labels)
        total = p.clamp_(min=-30).exp_().sum(1, keepdim=True)  # smaller numbers slow a CPU down
        p.mul_(counted / total)
        ctx.save_for_backward(p, labels)
        return true_logit - total.log(), p.sum((0, 2))

    @staticmethod
    def backward(ctx: Any, for_true: Tensor, for_sums: Tensor) -> tuple[Tensor, None, None]:
        p, labels = ctx.saved_tensors
        # d log p_t / d z_c = [c = t] - p_c, and d p_k / d z_c = p_c * ([c = k] - p_k)
        shared = for_true + for_sums.expand(len(p), 1, -1) @ p
        return (for_sums[:, None] - shared).mul_(p).scatter_add_(1, labels, for_true), None, None


class Losses:
    """The losses of one batch: raw logits [B, C, H, W] against int64 labels [B, H, W].

    They share one softmax, so adding several costs little more than one. VOID pixels count
    nowhere, and a batch that is all VOID has losses of 0.
    """

    def __init__(self, logits: Tensor, labels: Tensor) -> None:
        labels = labels.flatten(1)[:, None]  # [B, 1, pixels]
        counted = labels != VOID
        labels, self.counted = labels * counted, counted.float()
        logits = logits.float().contiguous().flatten(2)
        log_p, self.predicted = _Softmax.apply(logits, labels, self.counted)
        self.surprise: Tensor = -(log_p * self.counted).flatten()  # -log p(true class)
        self.labels, self.counted = labels.flatten(), self.counted.flatten()
        self.true = self._by_class(self.counted)  # [C]: pixels

    def _by_class(self, values: Tensor) -> Tensor:
        return torch.zeros_like(self.predicted).scatter_add(0, self.labels, values)

    def cross_entropy(self, weights: Tensor | None = None) -> Tensor:
        """The mean of -log p(true class), with each pixel weighted by its class."""
        weights = torch.ones_like(self.true) if weights is None else weights.to(self.true)
        total = (self.surprise * weights.index_select(0, self.labels)).sum()
        return total / (weights * self.true).sum().clamp(min=1e-12)

    def focal(self, gamma: float = 2) -> Tensor:
        """Cross-entropy times (1 - p) ** gamma, which silences pixels that are already right."""
        doubt = 1 - (-self.surprise).exp()
        return (doubt**gamma * self.surprise).sum() / self.true.sum().clamp(min=1)

    def _overlap(self) -> Tensor:
        return self._by_class((-self.surprise).exp() * self.counted)

    def iou(self, smooth: float = 1) -> Tensor:
        """1 - mean IoU, with probabilities in place of the arg-max so that it has a gradient."""
        both = self._overlap()
        loss: Tensor = 1 - ((both + smooth) / (self.predicted + self.true - both + smooth)).mean()
        return loss

    def dice(self, smooth: float = 1) -> Tensor:
        """1 - mean Dice, made soft in the same way."""
        both = self._overlap()
        loss: Tensor = 1 - ((2 * both + smooth) / (self.predicted + self.true + smooth)).mean()
        return loss
