"""Run a submission's own homework.train, on a clock that counts CPU time."""

import runpy
import sys
import time
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

from grader.evidence import Failure
from grader.protocol import Training
from grader.worker.blame import Blame
from upconv.data import cache

SLACK = 1.1  # for checkpoints, and for a last step that ends after the budget


def train(job: Training, blamed: Blame) -> None:
    # On a busy machine, a run then takes as many steps as on an idle one.
    epoch = time.time() - time.process_time()
    vars(time).update(perf_counter=time.process_time, time=lambda: epoch + time.process_time())
    steps: list[float] = []

    def count_step(*_: object) -> None:
        steps.append(time.process_time())
        if steps[-1] - steps[0] > SLACK * job.seconds + 1:
            raise Failure("timeout", "")

    register_optimizer_step_post_hook(count_step)
    cache.CACHE = Path(job.folder, "cache")
    sys.argv = ["train.py", "--data", str(Path(job.folder, "set")), "--seconds", f"{job.seconds:g}"]
    with blamed("cannot_train", f"python -m homework.train --seconds {job.seconds:g}"):
        try:
            runpy.run_module("homework.train", run_name="__main__", alter_sys=True)
        except SystemExit as stop:
            if stop.code:
                raise Failure("cannot_train", "homework.train ended with an error.") from stop
