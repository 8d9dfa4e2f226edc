"""Choose the frames that show best where a model's weakest classes fail."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from upconv.data.images import Pixels
from upconv.metrics import Confusion

NEIGHBOURS = 8  # frames this close in a split often come from one level or one video


class Mistake(NamedTuple):
    wrong: int  # pixels of the class that were missed, or given to it wrongly
    class_id: int
    frame: int  # its number in the split
    prediction: Pixels


class WorstFrames:
    """Scores a split frame by frame, and keeps only the predictions that it may need."""

    def __init__(self, classes: Sequence[str], frames: int, shown: int) -> None:
        self.confusion, self.shown, self.added = Confusion(classes), shown, 0
        self.gap = max(min(NEIGHBOURS, frames // (2 * shown)), 1)
        self.kept: dict[int, list[Mistake]] = defaultdict(list)  # by class, the worst first

    def _apart(self, mistakes: Sequence[Mistake]) -> list[Mistake]:
        chosen: list[Mistake] = []
        for mistake in mistakes:
            if all(abs(mistake.frame - other.frame) >= self.gap for other in chosen):
                chosen.append(mistake)
        return chosen[: self.shown]

    def add(self, label: Pixels, prediction: Pixels) -> None:
        before = self.confusion.counts.copy()
        self.confusion.add(label, prediction)
        counts = self.confusion.counts - before
        wrong = (counts.sum(0) + counts.sum(1) - 2 * np.diag(counts)).tolist()
        for class_id in np.flatnonzero(counts.any(0) | counts.any(1)).tolist():
            kept = self.kept[class_id]
            if len(kept) < self.shown or wrong[class_id] > kept[-1].wrong:
                kept.append(Mistake(wrong[class_id], class_id, self.added, prediction))
                kept[:] = self._apart(sorted(kept, key=lambda mistake: -mistake.wrong))
        self.added += 1

    def choose(self) -> list[Mistake]:
        """The two weakest classes take turns. The others fill any places that are left."""
        ranked = [self.kept[i] for i in np.argsort(self.confusion.iou, kind="stable").tolist()]
        turns = [mistake for pair in zip_longest(*ranked[:2]) for mistake in pair if mistake]
        return self._apart([*turns, *(mistake for kept in ranked[2:] for mistake in kept)])
