"""The confinement. Every target here is a file, a process or a listener that the test made."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import INFO, ROOT, grade, linux_only, python, sound_weights, submit

from course.autograder import gradescope_results
from grader.launch import ConfinedLauncher
from grader.page import html_report
from grader.report import text_report
from upconv.data.dataset import open_split
from upconv.errors import UserError
from upconv.files import scratch_folder

pytestmark = linux_only


def refused(action, flat, launcher):
    """The kernel must refuse it, so the submission first turns off the guard that explains."""
    top = "import grader.worker.guard as guard; guard._refusal = lambda *_: None\n"
    top += f"import os, socket\ntry:\n    {action}\nexcept PermissionError:\n    print('refused')"
    result = grade(submit("hw", top=top), flat, launcher, official=True)
    assert result.score == 130, result.message
    return result.evidence.output == "refused\n"


@pytest.mark.parametrize(
    "action",
    [
        "open('{data}/test/00000-lbl.png', 'rb')",
        "os.listdir('{data}/valid')",
        "os.listdir('{here}/other')",
        "open('{here}/other/models.py')",
        "open('{here}/results.json', 'w')",
        "open('{here}/new.json', 'w')",
        "os.truncate('{here}/results.json', 0)",
        "os.open('{here}/results.json', os.O_RDONLY | os.O_TRUNC)",
        "os.remove('{here}/results.json')",
        "os.utime('{here}/results.json')",
        "os.kill(os.getpid(), 9)",
        "os.link('{here}/results.json', 'mine')",
        "os.fork()",
    ],
)
def test_files_are_out_of_reach(flat, launcher, tmp_path, action):
    submit("other")
    Path("results.json").write_text("kept")
    assert refused(action.format(data=flat, here=tmp_path), flat, launcher)
    assert Path("results.json").read_text() == "kept"


def test_modes_cannot_be_changed(flat, launcher, tmp_path):
    (path := tmp_path / "mine").touch(0o600)
    refused(f"os.chmod({str(path)!r}, 0o777)", flat, launcher)
    assert path.stat().st_mode & 0o777 == 0o600


def test_there_is_no_network(flat, launcher):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        assert refused(f"socket.socket().connect({address})", flat, launcher)
        assert refused(
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})", flat, launcher
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_other_processes_are_out_of_reach(flat, launcher):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        assert refused(f"os.kill({bystander.pid}, 9)", flat, launcher)
        assert refused(f"open('/proc/{bystander.pid}/environ')", flat, launcher)
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_no_environment_and_no_state_is_passed_on(flat, monkeypatch):
    monkeypatch.setenv("INSTRUCTOR_TOKEN", "hunter2")
    top = """
        import os, torch
        print("INSTRUCTOR_TOKEN" in os.environ, hasattr(torch, "mark"), os.path.exists("mark"))
        torch.mark = open("mark", "w")
    """
    with closing(ConfinedLauncher([flat])) as fresh:
        for _ in range(2):
            assert (
                grade(submit("hw", top=top), flat, fresh).evidence.output == "False False False\n"
            )


def test_a_submissions_own_grader_and_toolbox_are_never_imported(flat, launcher):
    folder = submit("hw", top="import grader.rubric, upconv.viz.masks")
    for package in ("hw/grader", "hw/upconv"):
        Path(package).mkdir()
        Path(package, "__init__.py").write_text("raise SystemExit")
    assert grade(folder, flat, launcher, official=True).score == 130


# Three batches of valid and the trace are four calls. Later ones see test frames.
ON_TEST = "self.calls += 1\nif self.calls > 4:\n    "


@pytest.mark.parametrize(
    "leak", ["print('LE' + 'AK', flush=True); 1 / 0", "raise OSError('LE' + 'AK')"]
)
def test_nothing_from_test_frames_reaches_the_student(flat, launcher, leak):
    path = submit("hw", init="self.calls = 0", forward=ON_TEST + leak)
    result = grade(path, flat, launcher, official=True)
    assert (result.status, result.score) == ("failed_on_test", 65)
    scope = gradescope_results(result.evidence, None, result.rubric, INFO, "flat", {})
    page = html_report(result, open_split(flat, "valid"), "")
    assert "LEAK" not in text_report(result) + page + json.dumps([scope, result.as_json()])

    sound = grade(submit("hw"), flat, launcher, official=True)
    usual = gradescope_results(sound.evidence, None, sound.rubric, INFO, "flat", {})
    for results in (scope, usual):
        assert results["tests"].pop()["visibility"] == "after_published"
        del results["score"]
    assert scope == usual


def test_valid_and_test_count_equally(flat, launcher):
    path = submit("hw", init="self.calls = 0", forward=ON_TEST + "x = 0 * x")
    result = grade(path, flat, launcher, official=True)
    assert (result.status, result.scores, result.score) == ("ok", {"valid": 130, "test": 0}, 65)


def test_a_forged_count_cannot_go_below_the_file(flat, launcher):
    import torch

    top = """
        import grader.worker.serve as serve
        real = serve.trace
        serve.trace = lambda *a: (serve.replace(real(*a)[0], parameters=1), None)
    """
    weights = sound_weights() | {"big": torch.zeros(10**6)}
    path = submit(
        "hw", weights=weights, top=top, init="self.big = nn.Parameter(torch.zeros(10**6))"
    )
    assert grade(path, flat, launcher).status == "over_budget"


def test_it_refuses_when_a_secret_lies_within_reach(flat):
    leaky = ConfinedLauncher([ROOT / "upconv" / "errors.py"])
    with closing(leaky), pytest.raises(UserError, match=r"could read .*errors\.py.*--trust"):
        grade(submit("hw", top="raise SystemExit"), flat, leaky)


WITHOUT_LANDLOCK = """
import errno, runpy, pyseccomp as s
rules = s.SyscallFilter(s.ALLOW)
rules.add_rule(s.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
rules.add_rule(s.ERRNO(errno.EPERM), "setuid")
rules.load()
runpy.run_module("grader", run_name="__main__")
"""


def test_where_it_cannot_confine_it_needs_trust(flat, tmp_path):
    submit("hw", top=f"open({str(tmp_path / 'ran')!r}, 'w')")
    command = ("-c", WITHOUT_LANDLOCK, "hw", "--data", flat, "--official")
    assert "Cannot confine" in python(*command, code=2) and not os.path.exists("ran")
    assert "Score: 130" in python(*command, "--trust") and os.path.exists("ran")


ODD_KERNEL = """
import os, platform, sys
from pathlib import Path
import errno, pyseccomp as s
from grader.worker import confine, guard
rules = s.SyscallFilter(s.ALLOW)
rules.add_rule(s.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
rules.load()
platform.release = lambda: "6.6.105+"
stage, secret = map(Path, sys.argv[1:])
# Stand-ins for Python's own files, which this machine may keep in a folder that only root can open.
os.__file__ = confine.torch.__file__ = str(stage / "file")
guard.PROJECT = stage
confine.confine(stage, [], [secret])
(stage / "new").write_text("")
print("confined as", os.getuid() >= 20_000)
"""


@pytest.mark.skipif(not hasattr(os, "getuid") or os.getuid() != 0, reason="needs root")
def test_without_landlock_root_becomes_another_user(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    Path("secret").touch(0o600)
    with scratch_folder() as stage:
        (stage / "file").touch()
        assert "confined as True" in python("-c", ODD_KERNEL, stage, tmp_path / "secret")
