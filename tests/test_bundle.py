"""What `bundle` accepts scores the same officially."""

import random
import sys
from pathlib import Path

import pytest
import torch
from helpers import call, linux_only, sound_weights, submit, table

from course.__main__ import main
from grader import rehearsal
from grader.bundle import bundle
from grader.launch import CannotConfine, ConfinedLauncher

HARMLESS = [
    {"top": "import os; PATH = os.environ['PATH']"},
    {"top": "import multiprocessing; LOCK = multiprocessing.Lock()"},
    {"top": "import shutil; shutil.copy2(__file__, 'copy.txt')"},
    {"top": "from .blocks import GAIN", "forward": "x = x * GAIN"},
    {"top": "import numpy as np", "forward": "x = torch.from_numpy(np.roll(x.numpy(), 1, 3))"},
    {
        "top": "from pathlib import Path",
        "init": "self.k = Path(__file__).with_name('k').read_text()",
    },
    {"forward": "x = x + torch.randn_like(x)"},
    {"top": "import os", "forward": "x = x * float(os.environ.get('MY_GAIN', 0.5))"},
    {
        "top": "try:\n    G = float(open('@OUTSIDE@').read())\nexcept OSError:\n    G = 0.5",
        "forward": "x = x * G",
    },
]
HARMFUL = {
    "outside your submission": {"init": "open('@OUTSIDE@').read()"},
    "no network": {"init": "import socket; socket.create_connection(('127.0.0.1', @PORT@))"},
    "No module named 'pytest'": {"top": "import pytest"},
    "no other processes": {"top": "import subprocess, sys; subprocess.run([sys.executable, '-V'])"},
    "with / in place of": {"init": "open('homework\\\\k')"},
    "Python" if sys.version_info > (3, 11) else "syntax": {"top": "try: 1\nexcept* OSError: 2"},
    # One split of five frames is four calls. The official run has two splits.
    "hidden test frames": {"init": "self.n = 0", "forward": "self.n += 1; assert self.n <= 4"},
}


@pytest.fixture
def write(tmp_path):
    import socket

    (tmp_path / "outside").write_text("2")
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def write(folder, parts, **more):
            code = {k: "\n".join(p[k] for p in parts if k in p) for k in ("top", "init", "forward")}
            for mark, text in (
                ("@OUTSIDE@", (tmp_path / "outside").as_posix()),
                ("@PORT@", listener.getsockname()[1]),
            ):
                code = {key: value.replace(mark, str(text)) for key, value in code.items()}
            folder = submit(folder, **code, **more)
            (folder / "blocks.py").write_text("GAIN = 0.7")
            (folder / "k").write_text("1")
            return folder

        yield write


@pytest.fixture(scope="module")
def one_server():
    """Rehearsals share a helper process here, which saves importing torch for each."""
    launcher = ConfinedLauncher([], 1, rehearsal=True)
    close, launcher.close = launcher.close, lambda: None
    yield lambda *_, **__: launcher
    close()


@linux_only
@pytest.mark.parametrize("words", HARMFUL)
def test_what_would_fail_officially_is_refused(flat, write, words, capsys, monkeypatch, one_server):
    monkeypatch.setattr(rehearsal, "ConfinedLauncher", one_server)
    assert bundle(write("hw", [HARMFUL[words]]), Path("id.zip"), flat) == 1
    assert words in capsys.readouterr().out and not Path("id.zip").exists()


def test_the_rehearsal_needs_no_confinement(flat, write, capsys, monkeypatch):
    """As on Windows and macOS."""

    def unavailable(*_, **__):
        raise CannotConfine(sys.platform)

    monkeypatch.setattr(rehearsal, "ConfinedLauncher", unavailable)
    assert bundle(write("a", [HARMFUL["outside your submission"]]), Path("id.zip"), flat) == 1
    assert "outside your submission" in capsys.readouterr().out
    assert bundle(write("b", HARMLESS), Path("id.zip"), flat) == 0


@linux_only
def test_a_model_near_the_memory_limit_is_refused(flat, write, capsys, monkeypatch, one_server):
    monkeypatch.setattr(rehearsal, "ConfinedLauncher", one_server)
    assert bundle(write("hw", [{"forward": "b'x' * 425 * 2**20"}]), Path("id.zip"), flat) == 1
    assert "out_of_memory" in capsys.readouterr().out


@linux_only
def test_whatever_bundle_accepts_gets_the_same_iou(flat, write, capsys, monkeypatch, one_server):
    monkeypatch.setattr(rehearsal, "ConfinedLauncher", one_server)
    monkeypatch.setenv("MY_GAIN", "2")
    rng, promised = random.Random(0), {}
    Path("in").mkdir()
    for student in range(24):
        parts = rng.sample(HARMLESS, 3) + rng.sample(list(HARMFUL.values()), rng.random() < 0.25)
        noise = torch.Generator().manual_seed(student)
        weights = {
            k: v + 0.3 * torch.randn(v.shape, generator=noise) for k, v in sound_weights().items()
        }
        if (
            bundle(write(f"s{student}", parts, weights=weights), Path(f"in/s{student}.zip"), flat)
            == 0
        ):
            promised[f"s{student}"] = capsys.readouterr().out.split("Mean IoU ")[1].split("%")[0]
    call(main, "grade", "in", "-o", "out", "--data", flat, "-j", 1)
    official = {row["name"]: row for row in table("out/grades.csv")}
    assert 12 < len(promised) < 24 and len(set(promised.values())) > 12
    for name, iou in promised.items():
        assert official[name]["status"] == "ok"
        assert float(official[name]["valid_iou"]) == pytest.approx(float(iou), abs=0.056)
