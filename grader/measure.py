"""Run one submission over the frames and collect the evidence."""

import base64
import contextlib
import io
import math
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from grader import protocol
from grader.evidence import Evidence, Facts, Failure, printable
from grader.launch import TRUST, Launcher
from grader.rubric import Limits
from grader.submission import stage_submission
from grader.supervise import Message, Supervisor, bad_reply
from upconv.cli import UserError
from upconv.contract import CLASSES
from upconv.dataset import Frame
from upconv.images import Pixels
from upconv.metrics import Confusion

BATCH = 2  # small batches stay in the CPU's cache, and keep memory low
AHEAD_BYTES = 96 * 2**20  # frames decoded while the worker imports torch
WORST_FRAMES = 4


def _note(message: Message, name: str, /, **kinds: type) -> dict[str, Any]:
    """The content of the expected note, with exactly these fields of these types."""
    if name != "failure":
        _raise_if_failure(message)
    content = message.get(name) if isinstance(message, dict) else None
    if not isinstance(content, dict) or {key: type(v) for key, v in content.items()} != kinds:
        raise bad_reply()
    if any(type(value) is int and not 0 <= value < 2**53 for value in content.values()):
        raise bad_reply()
    return {key: printable(v) if isinstance(v, str) else v for key, v in content.items()}


def _raise_if_failure(message: Message) -> None:
    if isinstance(message, dict) and "failure" in message:
        failure = _note(message, "failure", status=str, message=str, traceback=str)
        raise Failure(**failure) if failure["status"] in protocol.WORKER_STATUSES else bad_reply()


class Exam:
    """Sends one split's images to the worker a few batches ahead, and marks its answers."""

    def __init__(self, worker: Supervisor, frames: Iterable[Frame]) -> None:
        self.worker, self.frames = worker, iter(frames)
        self.waiting: deque[dict[str, Pixels]] = deque()  # each batch's labels, by frame
        self.confusion = Confusion()
        self.worst: list[tuple[int, str, Pixels]] = []

    def send_ahead(self) -> None:
        while batch := list(islice(self.frames, BATCH)):
            # A lone last frame is repeated: a model that calls squeeze() would lose its batch axis.
            images = [frame.image for frame in (batch * BATCH)[:BATCH]]
            self.worker.send({"shape": (BATCH, *images[0].shape)})
            self.worker.send(pixels := np.stack(images).tobytes())
            self.waiting.append({frame.name: frame.label for frame in batch})
            if len(self.waiting) * len(pixels) >= AHEAD_BYTES:
                return

    def mark(self) -> list[list[int]]:
        while True:
            self.send_ahead()
            if not self.waiting:
                counts: list[list[int]] = self.confusion.counts.tolist()
                return counts
            labels = self.waiting.popleft()
            shape = (BATCH, *next(iter(labels.values())).shape)
            _raise_if_failure(reply := self.worker.receive())
            if not isinstance(reply, bytes) or len(reply) != math.prod(shape):
                raise bad_reply()
            predictions = np.frombuffer(reply, np.uint8).reshape(shape)
            if predictions.max() >= len(CLASSES):
                raise bad_reply()
            for (name, label), prediction in zip(labels.items(), predictions, strict=False):
                self.confusion.add(label, prediction)
                wrong = int(np.count_nonzero(label != prediction))
                self.worst.append((wrong, name, prediction))
            self.worst = sorted(self.worst, key=lambda entry: -entry[0])[:WORST_FRAMES]


def _as_png(prediction: Pixels) -> str:
    Image.fromarray(prediction).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _await_ready(worker: Supervisor, launcher: Launcher) -> None:
    """No submitted code has run yet, so a fault here is never the student's."""
    try:
        _note(worker.receive(), "ready")
    except Failure:
        worker.stop()
        reason = worker.output.decode(errors="replace").strip().rpartition("\n")[2]
        if launcher.secrets is not None:
            raise UserError(f"Cannot confine submissions here: {reason}. {TRUST}") from None
        advice = "Run pip install -r requirements.txt."
        raise UserError(f"The grader's worker could not start: {reason}. {advice}") from None


@contextlib.contextmanager
def _stage_folder() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="upconv-", ignore_cleanup_errors=True)
    try:
        yield Path(folder.name).resolve()
    finally:
        with contextlib.suppress(RecursionError):  # folders nested by the thousand
            folder.cleanup()


def _examine(worker: Supervisor, valid: Exam, evidence: Evidence) -> None:
    weights = _note(worker.receive(), "weights", hash=str, count=int)
    evidence.weights_hash = weights["hash"]
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Facts)}
    facts = Facts(**_note(worker.receive(), "facts", **kinds))
    # The file was counted before any submitted code ran, so that count is a floor.
    evidence.facts = replace(facts, parameters=max(facts.parameters, weights["count"]))
    evidence.confusion["valid"] = valid.mark()
    evidence.worst = {name: _as_png(prediction) for _, name, prediction in valid.worst}


def measure(
    submission: Path,
    valid: Iterable[Frame],
    test: Iterable[Frame] | None,
    limits: Limits,
    launcher: Launcher,
) -> Evidence:
    """A fault of the submission ends up in the evidence. Any other is raised as a UserError."""
    evidence = Evidence()
    with _stage_folder() as stage:
        try:
            name = stage_submission(submission, stage / "homework", limits)
        except Failure as failure:
            return Evidence(failure.status, printable(failure.message))
        worker = Supervisor(launcher.start(), limits)
        try:
            job = {"stage": str(stage), "name": name, "threads": launcher.threads}
            worker.send({**job, "secrets": launcher.secrets})
            exam = Exam(worker, valid)
            exam.send_ahead()
            _await_ready(worker, launcher)
            worker.start_clock(stage)
            try:
                _examine(worker, exam, evidence)
            except Failure as failure:
                worker.stop()
                evidence.status, evidence.message = failure.status, failure.message
                evidence.traceback = failure.traceback
            # Taken before the first test frame is sent: no later text can reach the student.
            output = worker.output_so_far().decode(errors="replace")
            evidence.output = printable(output.replace("\r", ""))
            if test is not None and evidence.status == "ok":
                try:
                    evidence.confusion["test"] = Exam(worker, test).mark()
                except Failure as failure:
                    evidence.test_failure = failure.status
        finally:
            worker.stop()
    return evidence
