"""Run a class's submissions in parallel, and keep the evidence so that nothing runs twice."""

import queue
import sysconfig
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from importlib.metadata import version
from pathlib import Path

import msgspec

from grader.evidence import Evidence, MachineFault
from grader.launch import PROJECT, Launcher
from grader.measure import measure
from grader.retrain import retrain, training_data
from grader.rubric import Rubric
from upconv.cli import progress_bar
from upconv.data.cache import load_frames
from upconv.data.dataset import Frame, Split, open_split
from upconv.errors import UserError
from upconv.files import content_hash, scratch_folder, short_hash, walk_source, write_bytes

EVIDENCE_FORMAT = 2
GRADER_ERROR = "grader_error"  # not the student's fault: it has no score and is tried again
Work = Callable[[Path, Launcher], Evidence]


class Stored(msgspec.Struct):
    format: int
    evidence: Evidence
    packages: str = ""  # what was installed; a failure is tried again when that changes


def _fingerprint(submission: Path) -> object:
    """Changes whenever the submission does."""
    if not submission.is_dir():
        return content_hash([submission])
    return [
        (
            path.relative_to(submission).as_posix(),
            str(path.readlink()) if path.is_symlink() else path.is_file() and content_hash([path]),
        )
        for path in walk_source(submission)
    ]


def _describe(split: Split | None) -> object:
    if split is None:
        return None
    info, names = split.info, [sample.name for sample in split.samples]
    return (
        info.classes,
        info.colours,
        info.void,
        info.mean,
        info.std,
        names,
        content_hash(split.files()),
    )


class Batch:
    def __init__(
        self,
        valid: Split,
        test: Split | None,
        rubric: Rubric,
        store: Path,
        make_launcher: Callable[[], Launcher],
        jobs: int,
    ) -> None:
        self.valid, self.test, self.rubric, self.store = valid, test, rubric, store
        self.make_launcher, self.jobs = make_launcher, jobs
        code = content_hash(
            p for name in ("grader", "upconv") for p in sorted(PROJECT.glob(f"{name}/**/*.py"))
        )
        self.setting = short_hash(
            (code, version("torch"), _describe(valid), _describe(test), rubric.limits)
        )
        self.packages = short_hash(sorted(Path(sysconfig.get_path("purelib")).glob("*")))

    @contextmanager
    def _scoring(self) -> Iterator[Work]:
        """The frames are decoded once for the whole class."""
        with scratch_folder() as cache:
            splits = [split.folder for split in (self.valid, self.test) if split]
            frames = {path: load_frames(path.parent, path.name, cache) for path in splits}

            def read(split: Split) -> Iterator[Frame]:
                return frames[split.folder].named_as(split)

            limits = self.rubric.limits
            yield lambda path, launcher: measure(
                path, self.valid, self.test, limits, launcher, read
            )

    @contextmanager
    def _retraining(self) -> Iterator[Work]:
        with self._scoring() as score, training_data(self.valid.folder.parent) as prepared:
            yield lambda path, launcher: retrain(
                path, prepared, self.rubric, launcher, lambda trained: score(trained, launcher)
            )

    def score(self, submissions: Sequence[Path]) -> dict[Path, Evidence]:
        return self._run(submissions, "Ran", self.setting, self._scoring)

    def retrain(self, submissions: Sequence[Path]) -> dict[Path, Evidence]:
        train = _describe(open_split(self.valid.folder.parent, "train"))
        setting = short_hash((self.setting, train, self.rubric.retrain.seconds))
        return self._run(submissions, "Retrained", setting, self._retraining)

    def _run(
        self,
        submissions: Sequence[Path],
        verb: str,
        setting: str,
        prepare: Callable[[], AbstractContextManager[Work]],
    ) -> dict[Path, Evidence]:
        found, records = {}, {}
        for path in submissions:
            try:
                record = self.store / f"{short_hash((setting, _fingerprint(path)))}.json"
            except OSError as error:
                found[path] = Evidence(GRADER_ERROR, f"Cannot read the file: {error.strerror}.")
                continue
            try:
                stored = msgspec.json.decode(record.read_bytes(), type=Stored)
                if stored.evidence.status == "ok" or stored.packages == self.packages:
                    found[path] = stored.evidence
                    continue
            except (OSError, msgspec.MsgspecError):  # not there yet, or damaged
                pass
            records[path] = record
        if records:
            with prepare() as work:
                answers = self._in_parallel(list(records), work)
                for path, evidence in progress_bar(
                    answers, "Grading", len(records), smoothing=0.05
                ):
                    if evidence.status != GRADER_ERROR:
                        stored = Stored(EVIDENCE_FORMAT, evidence, self.packages)
                        write_bytes(records[path], msgspec.json.encode(stored))
                    found[path] = evidence
        print(
            f"{verb} {len(records)} of {len(submissions)} submissions; any others were unchanged."
        )
        return found

    def _in_parallel(self, submissions: list[Path], work: Work) -> Iterator[tuple[Path, Evidence]]:
        waiting = iter(submissions)  # each thread takes the next
        done: queue.SimpleQueue[tuple[Path, Evidence] | UserError] = queue.SimpleQueue()

        def serve(launcher: Launcher) -> None:
            with closing(launcher):
                for path in waiting:
                    try:
                        done.put((path, work(path, launcher)))
                    except MachineFault as fault:
                        done.put((path, Evidence(GRADER_ERROR, str(fault))))
                    except UserError as error:  # it would be the same for every student
                        done.put(error)
                        return
                    except Exception as error:
                        message = f"The grader failed on this one: {error!r}"
                        done.put((path, Evidence(GRADER_ERROR, message)))

        # Daemon threads, so that Ctrl-C need not wait for them. Workers end with this process.
        for _ in range(min(self.jobs, len(submissions))):
            threading.Thread(target=serve, args=[self.make_launcher()], daemon=True).start()
        for _ in submissions:
            if isinstance(answer := done.get(), UserError):
                raise answer
            yield answer
