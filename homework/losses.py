"""Losses for unbalanced classes. Logits are [B, C, H, W], and labels are class ids [B, H, W]."""

import torch
from torch import Tensor
from torch.nn import functional as F

from upconv.data import VOID  # the label of a pixel that every loss must ignore

from .metrics import class_iou


def class_weights(frequencies: Tensor) -> Tensor:
    """A weight for each class [C], from the fraction of the pixels that it has, which may be 0."""
    # BEGIN SOLUTION
    return frequencies.clamp(min=1e-7) ** -0.2  # mild, since crops already favour rare classes
    # END SOLUTION
    """ # BEGIN PROMPT
    return torch.ones_like(frequencies)  # exercise 2: give rare classes more weight
    """  # END PROMPT


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy in which each pixel counts as much as the weight of its true class."""
    # BEGIN SOLUTION
    return F.cross_entropy(logits, labels, weight=weights, ignore_index=VOID)
    # END SOLUTION
    """ # BEGIN PROMPT
    return F.cross_entropy(logits, labels, ignore_index=VOID)  # exercise 2: use the weights
    """  # END PROMPT


def soft_iou_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """1 - mean IoU, with probabilities in place of the arg-max so that it has a gradient."""
    # BEGIN SOLUTION
    probabilities = logits.softmax(1).flatten(2)  # [B, C, pixels]
    class_ids = torch.arange(logits.shape[1], device=labels.device)
    one_hot = (labels.flatten(1)[:, None] == class_ids[:, None]).float()  # all 0 where VOID
    confusion = (probabilities @ one_hot.transpose(1, 2)).sum(0).T  # [C, C]
    return 1 - class_iou(confusion).mean()
    # END SOLUTION
    """ # BEGIN PROMPT
    raise NotImplementedError  # exercise 5: make a soft confusion matrix, and call class_iou
    """  # END PROMPT
