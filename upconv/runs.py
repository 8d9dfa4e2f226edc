"""The clock and the safety net of a training run: its budget, progress bar and checkpoints."""

import math
import shutil
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from upconv.cli import UserError
from upconv.files import atomic_file

CHECKPOINT_FORMAT = 1
SAVE_EVERY = 3.0  # seconds


@dataclass(frozen=True)
class Budget:
    """A number of steps or, without one, of seconds."""

    steps: int | None = None
    seconds: float | None = None


def backup_of(path: Path) -> Path:
    return path.with_name(path.name + ".bak")


def save_weights(model: nn.Module, path: Path) -> None:
    """Save a plain state_dict that loads on any machine. The previous file becomes *.bak."""
    state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise _diverged("the weights hold NaN or infinity")
    with atomic_file(path) as draft:
        torch.save(state, draft)
        if path.exists():
            with atomic_file(backup_of(path)) as backup:
                shutil.copyfile(path, backup)


def _diverged(sign: str) -> UserError:
    return UserError(
        f"Training diverged: {sign}. Lower the learning rate, or look for a log of 0 or a "
        "division by 0 in the loss. The last finished weights are untouched."
    )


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
            raise _diverged(f"the loss is {value} at step {self.step}")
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
        with atomic_file(self.checkpoint) as draft:
            torch.save(state, draft)

    def resume(self, keep_budget: bool = True) -> None:
        """Go on from the checkpoint, with its budget unless `keep_budget` is false."""
        afresh = "Leave out --resume to start afresh."
        if self.checkpoint is None or not self.checkpoint.exists():
            raise UserError(f"There is no interrupted run in {self.checkpoint}. {afresh}")
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            self.model.load_state_dict(state["model"])
            for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
                optimiser.load_state_dict(saved)
        except Exception as error:  # a damaged file can fail in almost any way
            raise UserError(
                f"{self.checkpoint} is damaged, or the model or the optimiser has changed since "
                f"it was saved. {afresh}"
            ) from error
        for name, value in state["settings"].items():
            if self.settings.get(name) != value:
                raise UserError(f"The interrupted run had {name} {value}. Give the same. {afresh}")
        self.step, self.seconds = state["clock"]
        self.rng.bit_generator.state = state["random"][0]
        torch.set_rng_state(state["random"][1])
        self.notes, self._resumed = state["notes"], True
        if keep_budget:
            self.budget = Budget(**state["budget"])
        print(f"Resuming at step {self.step:,}, {min(self.progress, 1):.0%} of the way.")

    def finish(self, weights: Path) -> None:
        """Save the weights. The checkpoint is then of no more use."""
        save_weights(self.model, weights)
        if self.checkpoint is not None:
            self.checkpoint.unlink(missing_ok=True)

    def _on_ctrl_c(self, *_: object) -> None:
        if self._interrupted:  # a second Ctrl-C does not wait for the step to end
            raise KeyboardInterrupt
        self._interrupted = True

    def __iter__(self) -> Iterator[float]:
        if self.checkpoint is not None and self.checkpoint.exists() and not self._resumed:
            kept = self.checkpoint.replace(backup_of(self.checkpoint))
            print(f"Starting afresh. The interrupted run's checkpoint is now {kept}.")
        guard = (
            self.checkpoint is not None and threading.current_thread() is threading.main_thread()
        )
        handler = signal.signal(signal.SIGINT, self._on_ctrl_c) if guard else None
        try:
            yield from self._steps()
        finally:
            if guard:
                signal.signal(signal.SIGINT, handler)

    def _steps(self) -> Iterator[float]:
        layout = "Training {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        next_save = self.seconds + SAVE_EVERY
        start = min(self.progress, 1)
        with tqdm(total=1, initial=start, bar_format=layout, mininterval=0.5, leave=False) as bar:
            while self.progress < 1:
                began, self._unpaid = time.perf_counter(), 0.0
                yield self.progress
                self.step += 1
                self.seconds += time.perf_counter() - began - self._unpaid
                bar.set_postfix_str(f"step {self.step}, loss {self.loss:.3f}", refresh=False)
                bar.update(min(self.progress, 1) - bar.n)
                if self._interrupted or self.seconds >= next_save:
                    began = time.perf_counter()
                    self.save()  # a large model saves less often, so that it costs 5% at most
                    next_save = self.seconds + max(SAVE_EVERY, 20 * (time.perf_counter() - began))
                if self._interrupted:
                    bar.write(f"Saved step {self.step:,}. Add --resume to the command to go on.")
                    raise KeyboardInterrupt
