"""What python -m homework.check runs: each exercise on small inputs with known results."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grader.check import check_model
from upconv import cli
from upconv.data.crops import check_chances
from upconv.data.info import VOID, DatasetInfo, read_info
from upconv.errors import UserError

FREQUENCIES = torch.tensor([0.7, 0.29, 0.009, 0.001, 0.0])
# One row of four pixels and two classes. The last pixel is void.
PROBABILITIES = torch.tensor([[0.8, 0.6, 0.1, 0.5], [0.2, 0.4, 0.9, 0.5]]).view(1, 2, 1, 4)
LABELS = torch.tensor([0, 1, 1, VOID]).view(1, 1, 4)
MIN_FIELD = 15  # pixels


def _expect(what: str, found: Any, wanted: Tensor, tolerance: float = 0.002) -> None:
    if not isinstance(found, Tensor) or found.shape != wanted.shape:
        raise UserError(f"It must return a tensor of shape {list(wanted.shape)}, not {found!r}.")
    if not torch.allclose(found.float(), wanted, atol=tolerance):
        ours, theirs = (np.round(x.detach().double().numpy(), 3) for x in (found, wanted))
        raise UserError(f"For {what} it gives {ours}, but it must give {theirs}.")


def _class_iou(class_iou: Any) -> None:
    for confusion, wanted in (
        ([[5, 1, 0], [2, 2, 0], [0, 3, 1]], [5 / 8, 2 / 8, 1 / 4]),
        ([[4, 0], [0, 0]], [1.0]),  # any number will do for the absent class
    ):
        found = class_iou(torch.tensor(confusion).float())
        if isinstance(found, Tensor) and found.ndim == 1:
            if not found.isfinite().all():
                raise UserError(f"For {confusion} it divides by 0. Add 1e-6 to the union.")
            found = found[: len(wanted)]
        _expect(f"the matrix {confusion}", found, torch.tensor(wanted))


def _class_weights(class_weights: Any) -> None:
    weights = class_weights(FREQUENCIES.clone())
    if not isinstance(weights, Tensor) or weights.shape != FREQUENCIES.shape:
        raise UserError(f"It must return a tensor with one weight for each class, not {weights!r}.")
    if weights.min() == weights.max():
        raise NotImplementedError
    if not weights.isfinite().all():
        raise UserError("A class with the frequency 0 gets no finite weight. Use clamp(min=...).")
    if not (weights[0] > 0 and (weights[:4].diff() >= 0).all()):
        raise UserError(f"A rarer class needs a larger weight, but {FREQUENCIES} gives {weights}.")


def _cross_entropy(loss: Any) -> None:
    found = loss(PROBABILITIES.log(), LABELS, torch.tensor([1.0, 3.0]))
    if isinstance(found, Tensor) and math.isclose(found.sum(), 0.4149, abs_tol=1e-3):
        raise NotImplementedError  # that is the plain loss
    _expect("four pixels, one of them void, and the weights [1, 3]", found, torch.tensor(0.4697))


def _soft_iou(loss: Any) -> None:
    logits = (
        PROBABILITIES.log().repeat(2, 1, 50, 10).requires_grad_()
    )  # so smoothing matters little
    found = loss(logits, LABELS.repeat(2, 50, 10))
    what = f"the labels [0, 1, 1, {VOID}] and the probabilities [0.2, 0.4, 0.9, 0.5] of class 1"
    _expect(what, found, torch.tensor(0.4693), tolerance=0.005)
    if not found.requires_grad:
        raise UserError("It has no gradient. Do not use argmax(), detach() or item().")


def _crop_chances(crop_chances: Any) -> None:
    if not (chances := crop_chances(FREQUENCIES.clone())):
        raise NotImplementedError
    check_chances(chances, [f"frequency {value:g}" for value in FREQUENCIES])
    if not chances.get(3, 0) > chances.get(0, 0):
        raise UserError(f"Rare classes need more crops, but {FREQUENCIES} gives {chances}.")


def main(metrics: Any, losses: Any, train: Any) -> None:
    """The arguments are the homework's modules."""
    parser = argparse.ArgumentParser("python -m homework.check", description=__doc__)
    cli.add_data_option(parser)
    data = parser.parse_args().data
    info: DatasetInfo = read_info(cli.find_data(data) if data else cli.DATA)
    images = np.random.default_rng(0).integers(256, size=(2, 256, 256, 3), dtype=np.uint8)
    seen: list[tuple[Any, float]] = []

    def network() -> None:
        model = train.make_model(torch.full([len(info.classes)], 1 / len(info.classes)))
        seen.append(check_model(model, images, info))
        if seen[0][1] < MIN_FIELD:
            raise NotImplementedError

    def skips() -> None:
        if not (seen and seen[0][0].skip_connections):
            raise NotImplementedError

    exercises: dict[str, Callable[[], None]] = {
        "1  class_iou in metrics.py": partial(_class_iou, metrics.class_iou),
        "2  class_weights in losses.py": partial(_class_weights, losses.class_weights),
        "2  weighted_cross_entropy in losses.py": partial(
            _cross_entropy, losses.weighted_cross_entropy
        ),
        f"3  a network that sees {MIN_FIELD} pixels or more": network,
        "4  skip connections": skips,
        "5  soft_iou_loss in losses.py (extra)": partial(_soft_iou, losses.soft_iou_loss),
        "6  crop_chances in train.py (extra)": partial(_crop_chances, train.crop_chances),
    }
    lines = []
    try:
        for title, check in exercises.items():
            lines.append(f"{title:<44}")
            try:
                check()
                lines[-1] += "done"
            except NotImplementedError:
                lines[-1] += "not started"
            except UserError as error:
                lines[-1] += f"WRONG\n   {error}"
            except Exception:
                lines[-1] += "WRONG: it raised the error below"
                raise
    finally:
        print("", *lines, sep="\n", flush=True)
