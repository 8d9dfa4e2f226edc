"""Run one submission over the frames and collect the evidence."""

import base64
import contextlib
import functools
import io
import math
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np
from msgspec.structs import replace
from PIL import Image

from grader import protocol
from grader.evidence import Evidence, Failure, MachineFault, printable
from grader.launch import CannotConfine, Launcher
from grader.rubric import Limits
from grader.source import read_sources, same_code
from grader.submission import stage_submission
from grader.supervise import Supervisor, bad_reply
from upconv.data.dataset import Frame, Split
from upconv.data.images import Pixels
from upconv.errors import UserError
from upconv.files import MODEL_FILE, scratch_folder
from upconv.viz.worst import WorstFrames

BATCH = 2  # small batches stay in the CPU's cache, and keep memory low
AHEAD_BYTES = 48 * 2**20  # frames decoded while the worker imports torch
WORST_FRAMES = 4
Expected = TypeVar("Expected", bound=protocol.Message)
Arguments = ParamSpec("Arguments")
Reader = Callable[[Split], Iterable[Frame]]


def read_note(message: protocol.Message, kind: type[Expected]) -> Expected:
    """The message, if it is of the expected kind."""
    if isinstance(message, protocol.Failed):
        texts = printable(message.message), printable(message.traceback)
        if message.status == protocol.MISSING_PACKAGE:
            raise MachineFault(texts[0])
        if message.status in protocol.WORKER_STATUSES:
            raise Failure(message.status, *texts)
    if not isinstance(message, kind):
        raise bad_reply()
    return message


class Exam:
    """Sends one split's images to the worker a few batches ahead, and marks its answers."""

    def __init__(self, worker: Supervisor, split: Split, read: Reader) -> None:
        self.worker, self.split, self.frames = worker, split, iter(read(split))
        self.waiting: deque[list[Pixels]] = deque()  # each batch's labels
        self.scores = WorstFrames(split.info.classes, len(split), WORST_FRAMES)

    def send_ahead(self) -> None:
        while batch := list(islice(self.frames, BATCH)):
            # A lone last frame is repeated: a model that calls squeeze() would lose its batch axis.
            images = [frame.image for frame in (batch * BATCH)[:BATCH]]
            self.worker.send(protocol.Batch((BATCH, *images[0].shape)))
            self.worker.send(pixels := np.stack(images).tobytes())
            self.waiting.append([frame.label for frame in batch])
            if len(self.waiting) * len(pixels) >= AHEAD_BYTES:
                return

    def mark(self) -> list[list[int]]:
        while True:
            self.send_ahead()
            if not self.waiting:
                self.worker.check_limits()
                counts: list[list[int]] = self.scores.confusion.counts.tolist()
                return counts
            labels = self.waiting.popleft()
            shape = (BATCH, *labels[0].shape)
            if len(reply := read_note(self.worker.receive(), bytes)) != math.prod(shape):
                raise bad_reply()
            predictions = np.frombuffer(reply, np.uint8).reshape(shape)
            if predictions.max() >= len(self.split.info.classes):
                raise bad_reply()
            for label, prediction in zip(labels, predictions, strict=False):
                self.scores.add(label, prediction)


def _as_png(prediction: Pixels) -> str:
    Image.fromarray(prediction).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def await_ready(worker: Supervisor, launcher: Launcher) -> None:
    """No submitted code has run yet, so a fault here is never the student's."""
    try:
        worker.start_clock(read_note(worker.receive(), protocol.Ready))
    except Failure:
        worker.stop()
        reason = worker.output.decode(errors="replace").strip().rpartition("\n")[2]
        if launcher.secrets is not None:
            raise CannotConfine(reason) from None
        advice = "Run pip install -r requirements.txt."
        raise UserError(f"The grader's worker could not start: {reason}. {advice}") from None


def printed_by(worker: Supervisor) -> str:
    return printable(worker.output_so_far().decode(errors="replace").replace("\r", ""))


def _examine(worker: Supervisor, valid: Exam, evidence: Evidence) -> None:
    weights = read_note(worker.receive(), protocol.Weights)
    evidence.weights_hash = printable(weights.hash)
    if weights.source and MODEL_FILE in evidence.sources:
        evidence.stale = not same_code(weights.source, evidence.sources[MODEL_FILE])
    facts = read_note(worker.receive(), protocol.Traced).facts
    texts = {name: printable(getattr(facts, name)) for name in ("obstacle", "plain_list", "unsure")}
    # The file was counted before any submitted code ran, so that count is a floor.
    evidence.facts = replace(facts, parameters=max(facts.parameters, weights.count), **texts)
    evidence.confusion["valid"] = valid.mark()
    for mistake in valid.scores.choose():
        name = valid.split.samples[mistake.frame].name
        evidence.worst[name] = _as_png(mistake.prediction)
        evidence.worst_for[name] = valid.split.info.classes[mistake.class_id]


def retried(function: Callable[Arguments, Evidence]) -> Callable[Arguments, Evidence]:
    """After a fault of the machine, try once more."""

    @functools.wraps(function)
    def twice(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Evidence:
        with contextlib.suppress(MachineFault):
            return function(*args, **kwargs)
        return function(*args, **kwargs)

    return twice


@retried
def measure(
    submission: Path,
    valid: Split,
    test: Split | None,
    limits: Limits,
    launcher: Launcher,
    read: Reader = iter,
) -> Evidence:
    """A fault of the submission ends up in the evidence. Any other is raised as a UserError."""
    with scratch_folder() as stage:
        try:
            name = stage_submission(submission, stage / "homework", limits)
        except Failure as failure:
            return Evidence(failure.status, printable(failure.message))
        evidence = Evidence(sources=read_sources(stage / "homework"))
        worker = Supervisor(launcher.start(), limits, stage)
        try:
            worker.send(launcher.job(stage, name, info=valid.info))
            exam = Exam(worker, valid, read)
            exam.send_ahead()
            await_ready(worker, launcher)
            try:
                _examine(worker, exam, evidence)
            except Failure as failure:
                worker.stop()
                evidence.status, evidence.message = failure.status, failure.message
                evidence.traceback = failure.traceback
            # Taken before the first test frame is sent: no later text can reach the student.
            evidence.output = printed_by(worker)
            if test is not None and evidence.status == "ok":
                try:
                    evidence.confusion["test"] = Exam(worker, test, read).mark()
                except Failure as failure:
                    evidence.test_failure = failure.status
                except MachineFault as fault:  # the worker may have chosen its text
                    raise MachineFault("The machine failed during the test frames.") from fault
        finally:
            worker.stop()
        evidence.cpu_seconds, evidence.memory_mb = worker.cpu_seconds, worker.peak_memory / 2**20
    return evidence
