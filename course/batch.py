"""Run a class's submissions in parallel, and keep the evidence so that nothing runs twice."""

import hashlib
import json
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from grader.evidence import Evidence
from grader.launch import Launcher
from grader.measure import measure
from grader.rubric import Limits
from upconv.cli import UserError
from upconv.dataset import Frame, Split
from upconv.files import content_hash, walk_source, write_text

EVIDENCE_FORMAT = 1
GRADER_ERROR = "grader_error"  # not the student's fault: it has no score and is tried again


def _fingerprint(submission: Path, limits: Limits) -> list[object]:
    """Changes whenever anything changes that could change the evidence."""

    def of_file(path: Path) -> object:
        if path != submission and path.is_symlink():
            return str(path.readlink())
        too_large = not path.is_file() or path.stat().st_size > limits.size_mb * 2**20
        return None if too_large else content_hash([path])

    if not submission.is_dir():
        return [of_file(submission)]
    return [
        (path.relative_to(submission).as_posix(), of_file(path)) for path in walk_source(submission)
    ]


class Batch:
    def __init__(self, valid: Split, test: Split | None, limits: Limits, store: Path) -> None:
        self.valid, self.test, self.limits, self.store = valid, test, limits, store
        data = [(s.names, content_hash(s.files())) for s in (valid, test) if s is not None]
        self.setting = json.dumps([EVIDENCE_FORMAT, data, asdict(limits)])
        self.ran = 0

    def _record(self, submission: Path) -> Path:
        key = self.setting + json.dumps(_fingerprint(submission, self.limits))
        return self.store / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"

    def run(
        self, submissions: Sequence[Path], make_launcher: Callable[[], Launcher], jobs: int
    ) -> Iterator[tuple[Path, Evidence]]:
        """The evidence for each submission, as it comes."""
        records = {}
        for submission in submissions:
            try:
                record = self._record(submission)
            except OSError as error:
                yield submission, Evidence(GRADER_ERROR, f"Cannot read the file: {error.strerror}.")
                continue
            try:
                evidence = Evidence.from_json(json.loads(record.read_bytes())["evidence"])
            except (OSError, ValueError, KeyError, TypeError):  # not there yet, or damaged
                records[submission] = record
                continue
            yield submission, evidence
        if not records:
            return
        answers = self._measure_all(list(records), make_launcher, jobs)
        with tqdm(total=len(records), desc="Grading", unit="student", smoothing=0.05) as bar:
            for submission, evidence in answers:
                if evidence.status != GRADER_ERROR:
                    stored = {"format": EVIDENCE_FORMAT, "evidence": asdict(evidence)}
                    write_text(records[submission], json.dumps(stored))
                self.ran += 1
                bar.update()
                yield submission, evidence

    def _measure_all(
        self, submissions: list[Path], make_launcher: Callable[[], Launcher], jobs: int
    ) -> Iterator[tuple[Path, Evidence]]:
        valid = list(self.valid.read_all())  # decoded once for the whole class
        test: list[Frame] | None = list(self.test.read_all()) if self.test else None
        waiting = iter(submissions)  # each thread takes the next
        done: queue.SimpleQueue[tuple[Path, Evidence] | UserError] = queue.SimpleQueue()

        def work(launcher: Launcher) -> None:
            with closing(launcher):
                for submission in waiting:
                    try:
                        done.put(
                            (submission, measure(submission, valid, test, self.limits, launcher))
                        )
                    except UserError as error:  # it would be the same for every student
                        done.put(error)
                        return
                    except Exception as error:
                        message = f"The grader failed on this one: {error!r}"
                        done.put((submission, Evidence(GRADER_ERROR, message)))

        # Daemon threads, so that Ctrl-C need not wait for them. Workers end with this process.
        for _ in range(min(jobs, len(submissions))):
            threading.Thread(target=work, args=[make_launcher()], daemon=True).start()
        for _ in submissions:
            if isinstance(answer := done.get(), UserError):
                raise answer
            yield answer
