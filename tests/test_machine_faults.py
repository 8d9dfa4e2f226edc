"""The machine's fault is never the student's zero."""

import os
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
from helpers import call, grade, linux_only, submit, table

from course import batch
from course.__main__ import main
from grader import usage
from grader.evidence import MachineFault
from grader.usage import Clock

pytestmark = linux_only


def disturb(launcher, action, times):
    """Do this to each of the next workers once it runs submitted code."""

    def watch():
        seen = set()
        while len(seen) < times:
            for worker in psutil.Process(launcher.server.pid).children():
                if worker.pid not in seen and Path(f"/proc/{worker.pid}/cwd/running").exists():
                    seen.add(worker.pid)
                    action(worker)
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()


BUSY = """
import time
open("running", "w")
end = time.process_time() + 0.4
while time.process_time() < end: pass
"""


def test_a_suspension_is_not_charged(flat, launcher):
    grade(submit("hw"), flat, launcher)
    disturb(launcher, lambda worker: (worker.suspend(), time.sleep(2), worker.resume()), 1)
    assert grade(submit("hw", top=BUSY), flat, launcher, stall_seconds=1.5).score == 130


def test_waiting_for_a_core_is_free_and_sleeping_is_not(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(usage.time, "monotonic", lambda: now[0])
    clock = Clock(0)
    for step, (status, gain) in enumerate([("running", 0.01)] * 100 + [("sleeping", 0)] * 20):
        now[0] += 65 if step == 50 else 0.1  # the whole machine was suspended
        clock.tick(clock.cpu + gain, status, True)
    assert clock.used == pytest.approx(1 + 1.8) and clock.waited == pytest.approx(11.9)


def test_a_killed_worker_is_tried_again_and_never_scores_zero(flat, launcher):
    grade(submit("hw"), flat, launcher)
    path = submit("hw", top=BUSY)
    disturb(launcher, psutil.Process.kill, 1)
    assert grade(path, flat, launcher).score == 130
    disturb(launcher, psutil.Process.terminate, 2)
    with pytest.raises(MachineFault, match="killed from outside"):
        grade(path, flat, launcher)
    os.kill(launcher.server.pid, signal.SIGKILL)
    assert grade(path, flat, launcher).score == 130


def test_a_missing_package_is_the_machines_fault(flat, launcher):
    missing = """
        import sys
        class Missing:
            def find_spec(name, *_):
                if name == "tensorboard":
                    raise ModuleNotFoundError("No module named 'tensorboard'", name=name)
        sys.meta_path.insert(0, Missing)
        import torch.utils.tensorboard
    """
    with pytest.raises(MachineFault, match="tensorboard is missing"):
        grade(submit("hw", top=missing), flat, launcher)


def test_faults_and_other_versions_are_measured_again(flat, monkeypatch, capsys):
    submit("in/a"), submit("in/b", top="import nowhere")
    command = ("grade", "in", "-o", "out", "--data", flat, "-j", 1)

    def fail(*_):
        raise MachineFault("The disk is on fire.")

    with monkeypatch.context() as patch:
        patch.setattr(batch, "measure", fail)
        assert call(main, *command) == 2
    assert [(r["status"], r["score"]) for r in table("out/grades.csv")] == [
        ("grader_error", "")
    ] * 2
    assert call(main, *command) == 0 and "Ran 2 of 2" in capsys.readouterr().out
    monkeypatch.setattr(batch.sysconfig, "get_path", lambda _: "in")  # a package was installed
    call(main, *command)
    assert "Ran 1 of 2" in capsys.readouterr().out
    monkeypatch.setattr(batch, "PROJECT", Path("in"))  # the grader's code has changed
    call(main, *command)
    assert "Ran 2 of 2" in capsys.readouterr().out
