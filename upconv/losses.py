"""Losses for unbalanced classes.

Each takes raw logits [B, C, H, W] and int64 labels [B, H, W]. VOID pixels count nowhere, and a
batch that is all VOID has a loss of 0.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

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


def _log_probabilities(logits: Tensor) -> Tensor:
    return logits.float().contiguous().log_softmax(1)


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean of -log p(true class), with each pixel weighted by its class."""
    loss = F.nll_loss(_log_probabilities(logits), labels, weights, ignore_index=VOID)
    return torch.where((labels != VOID).any(), loss, 0)  # a mean over no pixels is NaN


def focal_loss(logits: Tensor, labels: Tensor, gamma: float = 2) -> Tensor:
    """Cross-entropy times (1 - p) ** gamma, which silences the pixels that are already right."""
    surprise = F.nll_loss(_log_probabilities(logits), labels, ignore_index=VOID, reduction="none")
    return ((1 - (-surprise).exp()) ** gamma * surprise).sum() / (labels != VOID).sum().clamp(min=1)


def _overlaps(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Per class, over the batch: soft |prediction and truth|, and |prediction| + |truth|."""
    probabilities = logits.float().contiguous().softmax(1).flatten(2)  # [B, C, pixels]
    labels = labels.flatten(1)[:, None]  # [B, 1, pixels]
    counted = labels != VOID
    truth = torch.zeros_like(probabilities).scatter_(1, labels * counted, counted.float())
    if not counted.all():
        probabilities = probabilities * counted
    return (probabilities * truth).sum((0, 2)), probabilities.sum((0, 2)) + truth.sum((0, 2))


def iou_loss(logits: Tensor, labels: Tensor, smooth: float = 1) -> Tensor:
    """1 - mean IoU, with probabilities in place of the arg-max so that it has a gradient."""
    both, total = _overlaps(logits, labels)
    return 1 - ((both + smooth) / (total - both + smooth)).mean()


def dice_loss(logits: Tensor, labels: Tensor, smooth: float = 1) -> Tensor:
    """1 - mean Dice, made soft in the same way."""
    both, total = _overlaps(logits, labels)
    return 1 - ((2 * both + smooth) / (total + smooth)).mean()
