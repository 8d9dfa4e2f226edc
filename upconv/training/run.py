"""The clock and the safety net of a training run: its budget, progress bar and checkpoints."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from upconv.cli import progress_bar
from upconv.errors import UserError
from upconv.files import rename, write_bytes
from upconv.training.optim import scale_learning_rates, warm_up_then_decay
from upconv.training.weights import backup_of, diverged, save_weights, serialise

CHECKPOINT_FORMAT = 1
SAVE_EVERY = 3.0  # seconds


@dataclass(frozen=True)
class Budget:
    """How long to train: the first of steps, epochs and seconds that is given."""

    steps: int | None = None
    seconds: float | None = None
    epochs: int | None = None  # a caller that knows an epoch's length turns these into steps

    def __str__(self) -> str:
        if self.steps or self.epochs:
            return f"{self.steps} steps" if self.steps else f"{self.epochs} epochs"
        return f"{self.seconds:g} seconds"


class Run:
    """Iterate over it to train: it gives the progress, from 0 to 1, before every step.

    Between steps it saves a checkpoint, every few seconds and on Ctrl-C.
    """

    def __init__(
        self,
        model: nn.Module,
        optimisers: Sequence[Optimizer],
        budget: Budget,
        seed: int,
        checkpoint: Path | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        """A checkpoint will only be resumed with the same `settings`, such as the data set."""
        self.model, self.optimisers, self.checkpoint = model, optimisers, checkpoint
        self.budget, self.settings = budget, dict(settings or {})
        self.rng = np.random.default_rng(seed)
        self.step, self.seconds, self.loss = 0, 0.0, math.nan
        self.notes: dict[str, Any] = {}  # whatever else the caller needs back after a resume
        self._unpaid = 0.0
        self._resumed = self._interrupted = False

    @property
    def progress(self) -> float:
        if self.budget.steps:
            return self.step / self.budget.steps
        return self.seconds / (self.budget.seconds or math.inf)

    def report(self, loss: Tensor) -> None:
        """Show this step's loss, and stop if it is no longer a number."""
        if not math.isfinite(value := loss.item()):
            raise diverged(f"the loss is {value} at step {self.step}")
        self.loss = value if math.isnan(self.loss) else 0.95 * self.loss + 0.05 * value

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Time spent in this block, within a step, is not taken from the budget."""
        began = time.perf_counter()
        yield
        self._unpaid += time.perf_counter() - began

    def save(self) -> None:
        if self.checkpoint is None:
            return
        state = {
            "format": CHECKPOINT_FORMAT,
            "model": self.model.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "budget": asdict(self.budget),
            "settings": self.settings,
            "clock": (self.step, self.seconds),
            "random": (self.rng.bit_generator.state, torch.get_rng_state()),
            "notes": self.notes,
        }
        write_bytes(self.checkpoint, serialise(state))

    def resume(self, keep_budget: bool = True) -> None:
        """Go on from the checkpoint, with its budget unless `keep_budget` is false."""
        again = "Leave out --resume to start again."
        if self.checkpoint is None or not self.checkpoint.exists():
            raise UserError(f"There is no interrupted run in {self.checkpoint}. {again}")
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            self.model.load_state_dict(state["model"])
            for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
                optimiser.load_state_dict(saved)
        except Exception as error:  # a damaged file can fail in almost any way
            raise UserError(
                f"{self.checkpoint} is damaged, or the model or the optimiser has changed since "
                f"it was saved. {again}"
            ) from error
        for name, value in state["settings"].items():
            if self.settings.get(name) != value:
                raise UserError(f"The interrupted run had {name} {value}. Give the same. {again}")
        self.step, self.seconds = state["clock"]
        self.rng.bit_generator.state = state["random"][0]
        torch.set_rng_state(state["random"][1])
        self.notes, self._resumed = state["notes"], True
        if keep_budget:
            self.budget = Budget(**state["budget"])
        print(f"Resuming at step {self.step:,}, {min(self.progress, 1):.0%} of the way.")

    def finish(self, weights: Path, source: str = "") -> None:
        """Save the weights. The checkpoint is then of no more use."""
        save_weights(self.model, weights, source)
        if self.checkpoint is not None:
            with suppress(OSError):
                self.checkpoint.unlink()

    def _on_ctrl_c(self, *_: object) -> None:
        if self._interrupted:  # a second Ctrl-C does not wait for the step to end
            raise KeyboardInterrupt
        self._interrupted = True

    def __iter__(self) -> Iterator[float]:
        if self.checkpoint is not None and self.checkpoint.exists() and not self._resumed:
            rename(self.checkpoint, kept := backup_of(self.checkpoint))
            print(f"Starting again. The interrupted run's checkpoint is now {kept}.")
        guard = (
            self.checkpoint is not None and threading.current_thread() is threading.main_thread()
        )
        handler = signal.signal(signal.SIGINT, self._on_ctrl_c) if guard else None
        try:
            yield from self._steps()
        finally:
            if guard:
                signal.signal(signal.SIGINT, handler)

    def _end_step(self, seconds: float) -> None:
        self.step += 1
        self.seconds += seconds

    def _steps(self) -> Iterator[float]:
        layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        next_save = self.seconds + SAVE_EVERY
        start = min(self.progress, 1)
        with progress_bar(range(0), "Training", 1, initial=start, bar_format=layout) as bar:
            while self.progress < 1:
                began, self._unpaid = time.perf_counter(), 0.0
                yield self.progress
                self._end_step(time.perf_counter() - began - self._unpaid)
                bar.set_postfix_str(f"step {self.step}, loss {self.loss:.3f}", refresh=False)
                bar.update(min(self.progress, 1) - bar.n)
                if self._interrupted:
                    self.save()
                    bar.write(f"Saved step {self.step:,}. Add --resume to the command to go on.")
                    raise KeyboardInterrupt
                if self.seconds >= next_save:
                    began = time.perf_counter()
                    try:
                        self.save()
                    except UserError as error:  # the run itself is still good
                        bar.write(f"No checkpoint this time. {error}", sys.stderr)
                    # A large model saves less often, so that it costs 5% at most.
                    next_save = self.seconds + max(SAVE_EVERY, 20 * (time.perf_counter() - began))


def fit(run: Run, next_loss: Callable[[], Tensor]) -> None:
    """The plainest loop, with warm-up and linear decay. The homework has its own, to change."""
    for progress in run:
        scale_learning_rates(run.optimisers, warm_up_then_decay(progress))
        run.model.zero_grad()
        (loss := next_loss()).backward()
        run.report(loss)
        for optimiser in run.optimisers:
            optimiser.step()
