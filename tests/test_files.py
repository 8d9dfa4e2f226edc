"""Nothing is lost, and nothing is left behind."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import environment, linux_only, python

from upconv import files
from upconv.errors import UserError
from upconv.files import atomic_file, atomic_folder
from upconv.machine import process_map
from upconv.training import run as runs
from upconv.training.run import Budget, Run
from upconv.training.weights import save_weights


def refuse_renames(monkeypatch, times):
    real, left = os.replace, iter(range(times))

    def replace(source, target):
        if next(left, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(files, "RENAME_PAUSES", (0, 0, 0))


def test_a_failed_write_leaves_what_was_there(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "folder") as draft:
        (draft / "half").touch()
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_refused_rename_is_tried_again(monkeypatch):
    refuse_renames(monkeypatch, 2)
    files.write_text(Path("file"), "new")
    assert Path("file").read_text() == "new"


def test_a_locked_file_ends_no_training_and_loses_no_weights(monkeypatch):
    refuse_renames(monkeypatch, 10**6)
    monkeypatch.setattr(runs, "SAVE_EVERY", 0)
    Path("w.th").write_text("old")
    run = Run(model := torch.nn.Linear(1, 1), [], Budget(steps=3), 0, Path("run.ckpt"))
    assert len(list(run)) == 3
    with pytest.raises(UserError, match=r"saved as w\.new-1\.th"):
        run.finish(Path("w.th"))
    assert torch.equal(torch.load("w.new-1.th")["weight"], model.weight)
    assert Path("w.th").read_text() == "old"


def test_a_full_disk_is_named(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(UserError, match=r"Cannot write w\.th: No space left"):
        save_weights(torch.nn.Linear(1, 1), Path("w.th"))


LEAVES = """
import os
from pathlib import Path
from upconv.files import *
with scratch_folder(), atomic_folder(Path("set")), atomic_file(Path("file")) as draft:
    draft.touch()
"""


def test_the_next_command_removes_what_a_killed_one_left(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    subprocess.run([sys.executable, "-c", LEAVES + "    os._exit(9)"], env=environment())
    assert len(os.listdir()) == 3
    with atomic_file(Path("mine")) as alive:
        alive.touch()
        python("-c", LEAVES)
    assert sorted(os.listdir()) == ["file", "mine", "set"]


@linux_only
def test_a_dead_worker_is_an_error_and_not_a_hang():
    with pytest.raises(UserError, match="was killed"):
        list(process_map(signal.raise_signal, [signal.SIGKILL], 1))
