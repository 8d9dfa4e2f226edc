"""IoU, Dice and accuracy, all from one confusion matrix over a whole split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from upconv.data.info import VOID


class Confusion:
    """counts[t, p] is the number of pixels of true class t that were predicted as p."""

    def __init__(self, names: Sequence[str], counts: ArrayLike | None = None) -> None:
        self.names = tuple(names)
        self.counts = np.zeros((len(names), len(names)), np.int64)
        if counts is not None:
            self.counts += np.asarray(counts)

    def add(self, truth: NDArray[Any], prediction: NDArray[Any]) -> None:
        """Count two arrays of class ids of one shape. VOID pixels of the truth are ignored."""
        pairs = (truth.astype(np.uint16) << 8 | prediction.astype(np.uint8, copy=False)).ravel()
        # Masks are long runs of one value: counting runs is much faster than counting pixels.
        starts = np.flatnonzero(np.concatenate(([True], pairs[1:] != pairs[:-1])))
        lengths = np.diff(starts, append=len(pairs))
        true, predicted = pairs[starts] >> 8, pairs[starts] & 255
        counted = true != VOID
        np.add.at(self.counts, (true[counted], predicted[counted]), lengths[counted])

    @property
    def iou(self) -> NDArray[np.float64]:
        """Per class; NaN for a class that is in neither the labels nor the predictions."""
        hits = np.diag(self.counts)
        with np.errstate(invalid="ignore"):
            return np.asarray(hits / (self.counts.sum(0) + self.counts.sum(1) - hits))

    @property
    def miou(self) -> float:
        return float(np.nanmean(self.iou))

    @property
    def mean_dice(self) -> float:
        return float(np.nanmean(2 * self.iou / (1 + self.iou)))

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.counts) / self.counts.sum())

    def class_iou(self) -> dict[str, float | None]:
        """Per class by name, with None in place of NaN, which JSON lacks."""
        ious = [None if np.isnan(iou) else float(iou) for iou in self.iou]
        return dict(zip(self.names, ious, strict=True))

    def table(self) -> str:
        rows = [*self.class_iou().items(), ("mean IoU", self.miou), ("accuracy", self.accuracy)]
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"  {name:<{width}}  {percent(value):>6}" for name, value in rows)


def percent(value: float | None) -> str:
    return "absent" if value is None else f"{value:.1%}"
