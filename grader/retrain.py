"""Train a submission again from its code alone, and measure the new weights."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from grader import protocol
from grader.evidence import Evidence, Failure, printable
from grader.launch import Launcher
from grader.measure import await_ready, printed_by, read_note, retried
from grader.rubric import Rubric
from grader.source import read_sources
from grader.submission import stage_submission
from grader.supervise import Supervisor
from upconv.data.cache import load_frames
from upconv.data.dataset import open_split, subsample
from upconv.data.info import write_info
from upconv.errors import UserError
from upconv.files import WEIGHTS_FILE, scratch_folder, write_text

VALID_FRAMES = 8  # cut from train/, for the run's own report
START_UP = 15  # CPU seconds that a run may take beside its budget
MEMORY_MB = 2048


def hard_limit(rubric: Rubric) -> float:
    return 1.1 * rubric.retrain.seconds + START_UP


@contextmanager
def training_data(data: Path) -> Iterator[Path]:
    """A folder with set/, made from train/ alone, and cache/, which holds it decoded."""
    train = open_split(data, "train")
    if not (held_out := subsample(train.samples, min(VALID_FRAMES, len(train) // 2))):
        raise UserError(f"Retraining needs two or more frames in {train.folder}.")
    with scratch_folder() as folder:
        write_info(folder / "set", train.info)
        for name in ("train", "valid"):
            (folder / "set" / name).mkdir()
            for sample in train.samples:
                if (sample in held_out) == (name == "valid"):
                    for path in (sample.image, sample.mask):
                        shutil.copyfile(path, folder / "set" / name / path.name)
            load_frames(folder / "set", name, folder / "cache")
        for path in (folder, *folder.rglob("*")):  # the worker may be another user
            path.chmod(0o755)
        yield folder


def _train(stage: Path, name: str, prepared: Path, rubric: Rubric, launcher: Launcher) -> Evidence:
    seconds = hard_limit(rubric)
    limits = replace(rubric.limits, seconds=seconds, stall_seconds=seconds, memory_mb=MEMORY_MB)
    worker, evidence = Supervisor(launcher.start(training=True), limits, stage), Evidence()
    try:
        training = protocol.Training(str(prepared), rubric.retrain.seconds)
        worker.send(launcher.job(stage, name, training=training))
        await_ready(worker, launcher)
        read_note(worker.receive(), protocol.Trained)
        if not (stage / "homework" / WEIGHTS_FILE).exists():
            raise Failure("cannot_train", f"homework.train did not write {WEIGHTS_FILE}.")
    except Failure as failure:
        evidence = Evidence("cannot_train", failure.message, failure.traceback)
        if failure.status == "timeout":
            evidence.status = "over_time"
            evidence.message = (
                f"Training did not stop after --seconds {rubric.retrain.seconds:g}. Keep the "
                "budget that the command line gives, as the starter's loop does."
            )
    finally:
        worker.stop()
    evidence.output, evidence.cpu_seconds = printed_by(worker), worker.cpu_seconds
    return evidence


@retried
def retrain(
    submission: Path,
    prepared: Path,
    rubric: Rubric,
    launcher: Launcher,
    measure: Callable[[Path], Evidence],
) -> Evidence:
    """`prepared` comes from training_data(). Only the submission's Python files take part."""
    with scratch_folder() as handed_in, scratch_folder() as stage:
        try:
            name = stage_submission(submission, handed_in, rubric.limits, needs_weights=False)
        except Failure as failure:
            return Evidence("cannot_train", printable(failure.message))
        for file, text in read_sources(handed_in).items():
            write_text(stage / "homework" / file, text)
        shutil.rmtree(handed_in)
        trained = _train(stage, name, prepared, rubric, launcher)
        if trained.status != "ok":
            return trained
        home = (stage / "homework").rename(stage / name)
        return replace(measure(home), cpu_seconds=trained.cpu_seconds)
