"""Log a training run to TensorBoard."""

from functools import partial
from pathlib import Path

import numpy as np
from torch import nn

from upconv.data.cache import Frames
from upconv.data.images import Pixels
from upconv.metrics import Confusion
from upconv.training.evaluate import evaluate, predict
from upconv.training.run import Run
from upconv.viz.masks import panels


class Board:
    """Does nothing without a folder, so that a training loop needs no `if`."""

    def __init__(self, folder: Path | None) -> None:
        self.writer = None
        self.next_check = 0.1
        if folder is not None:
            from torch.utils.tensorboard import SummaryWriter

            self.writer = SummaryWriter(str(folder), flush_secs=5)

    def number(self, name: str, value: float, step: int) -> None:
        if self.writer:
            self.writer.add_scalar(name, value, step)

    def picture(self, name: str, picture: Pixels, step: int) -> None:
        if self.writer:
            self.writer.add_image(name, picture, step, dataformats="HWC")

    def scores(self, name: str, confusion: Confusion, step: int) -> None:
        self.number(f"{name}/mean IoU", confusion.miou, step)
        self.number(f"{name}/accuracy", confusion.accuracy, step)
        for class_name, iou in confusion.class_iou().items():
            if iou is not None:
                self.number(f"{name} IoU/{class_name}", iou, step)

    def examples(self, model: nn.Module, frames: Frames, step: int) -> None:
        if self.writer:
            few = frames.subsample(4)
            masks = predict(model, few.images, few.info)
            rows = map(partial(panels, colours=few.info.colours), few.images, few.labels, masks)
            self.picture("examples", np.vstack([np.hstack(row) for row in rows]), step)

    def watch(self, run: Run, valid: Frames) -> None:
        """Log the loss, and ten times in a run the scores and masks of a few validation frames."""
        self.number("train/loss", run.loss, run.step)
        if self.writer and run.progress >= self.next_check:
            self.next_check = run.progress + 0.1
            with run.paused():
                self.scores("valid sample", evaluate(run.model, valid.subsample(32)), run.step)
                self.examples(run.model, valid, run.step)

    def close(self) -> None:
        if self.writer:
            self.writer.close()
