"""Log a run to TensorBoard and, only if asked, to Weights & Biases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from upconv.data.images import Pixels
from upconv.errors import UserError
from upconv.training.board import Board


class Tracker(Board):
    def __init__(self, logdir: Path | None = None, project: str | None = None) -> None:
        super().__init__(logdir)
        self.project = project
        self.run: Any = None
        if project:
            import wandb  # now, so that a missing package is found before any work

            self.wandb = wandb

    def start(self, name: str, settings: Mapping[str, object], notes: dict[str, Any]) -> None:
        """The record's id is kept in the checkpoint's `notes`, so a resumed run continues it."""
        if self.project:
            try:
                self.run = self.wandb.init(
                    project=self.project,
                    name=name,
                    id=notes.get("wandb"),
                    resume="allow",
                    config=dict(settings),
                )
            except self.wandb.Error as error:
                advice = "Run wandb login, or set WANDB_MODE=offline."
                raise UserError(f"Cannot log to Weights & Biases: {error} {advice}") from error
            notes["wandb"] = self.run.id
            self.run.define_metric("*", step_metric="step")

    def number(self, name: str, value: float, step: int) -> None:
        super().number(name, value, step)
        if self.run:
            self.run.log({name: value, "step": step})

    def picture(self, name: str, picture: Pixels, step: int) -> None:
        super().picture(name, picture, step)
        if self.run:
            self.run.log({name: self.wandb.Image(picture), "step": step})

    def close(self) -> None:
        super().close()
        if self.run:
            self.run.finish()
