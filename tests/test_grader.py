"""Ordinary variation is graded normally, and each failure gets its own status."""

import io
import json
import stat
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
import torch
from helpers import SOUND, grade, paint_frames, python, sound_weights, source, submit, zipped

from grader.launch import Launcher


def saved(thing):
    torch.save(thing, file := io.BytesIO())
    return file.getvalue()


def as_if_from_a_gpu():
    """The same file with "cuda:0" as the place of each tensor."""
    original, changed = zipfile.ZipFile(io.BytesIO(saved(sound_weights()))), io.BytesIO()
    with zipfile.ZipFile(changed, "w") as archive:
        for name in original.namelist():
            archive.writestr(name, original.read(name).replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:0"))
    assert b"cuda:0" in changed.getvalue()
    return changed.getvalue()


def prefixed(prefix):
    return {prefix + name: value for name, value in sound_weights().items()}


VARIATIONS = {
    "relative import": {"top": "from .utils import X"},
    "package import": {"top": "from homework.utils import X"},
    "plain import": {"top": "from utils import X"},
    "own folder's name": {"top": "from my_hw.utils import X"},
    "subpackage": {"top": "from .extra.blocks import Y"},
    "torchvision": {"top": "import torchvision, matplotlib.pyplot, upconv.metrics"},
    "makes a log folder": {"top": "import os; os.makedirs('logs/a'); open('logs/a/b', 'w')"},
    "saved on a GPU": {"weights": as_if_from_a_gpu()},
    "DataParallel": {"weights": prefixed("module.")},
    "torch.compile": {"weights": prefixed("_orig_mod.module.")},
    "another prefix": {"weights": prefixed("model.")},
    "a checkpoint": {"weights": {"model": sound_weights(), "epoch": 3, "optimiser": {"state": {}}}},
    "averaged": {"weights": prefixed("module.") | {"n_averaged": torch.tensor(9)}},
    "with extras": {"weights": sound_weights() | {"total_ops": torch.ones(1), "mask_values": [0]}},
    "reads PATH": {"top": "import os, getpass; os.environ['PATH'], getpass.getuser()"},
    "copies a file": {
        "top": "import shutil, pathlib; shutil.copy(__file__, 'a'); shutil.copy2('a', 'b')\n"
        "pathlib.Path('c').touch(); open('c')"
    },
    "time zones": {"top": "import zoneinfo as z; [z.ZoneInfo(n) for n in z.available_timezones()]"},
    "sets its encoding": {"top": "import sys; sys.stdout.reconfigure(encoding='utf-8')"},
    "a lock": {"top": "import multiprocessing\nwith multiprocessing.Lock(): pass"},
    "half precision": {"weights": {name: t.half() for name, t in sound_weights().items()}},
    "prints a lot": {"forward": "print('é' * 10**6); import os; os.write(1, b'N\\xff' * 999)"},
    "one size only": {"forward": "x = x.view(-1, 3, 32, 48).squeeze()"},
    "needs eval mode": {"forward": "x = nn.functional.dropout(x, 0.9, self.training)"},
    "leaves a thread": {
        "top": "import threading; threading.Thread(target=threading.Event().wait).start()"
    },
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_ordinary_variation(flat, launcher, name):
    folder = submit("my_hw", **VARIATIONS[name])
    (folder / "utils.py").write_text("X = 1")
    (folder / "extra").mkdir()
    (folder / "extra" / "blocks.py").write_text("from ..utils import X as Y")
    result = grade(folder, flat, launcher)
    assert (result.status, result.score, result.parameters) == ("ok", 130, 168), result.message


@pytest.mark.parametrize("prefix", ["", "homework/", "Mein Ordner (1)/hw 5/", "a\\b\\", "upconv/"])
def test_zips_as_people_make_them(flat, launcher, prefix):
    finder = {f"__MACOSX/{prefix}._models.py": "\0", f"{prefix}.DS_Store": "\0", "notes/": ""}
    old_copy = {f"{prefix}old/models.py": "1/0", f"{prefix}old/fconvnet.th": ""}
    archive = zipped(submit("hw"), "any name.zip", prefix, finder | old_copy)
    assert grade(archive, flat, launcher).score == 130


def test_a_zip_of_the_whole_working_folder(flat, launcher):
    junk = {
        f"work/{name}/{i}": bytes(2**16)
        for name in (".git", "data/cache", "env")
        for i in range(30)
    }
    junk |= {
        "work/env/pyvenv.cfg": "",
        "work/env/lib/models.py": "",
        "work/old.zip": "",
        "work/notes.pdf": bytes(2**21),
    }
    junk |= {link(f"work/{name}/bin/python"): "/usr/bin/python3" for name in (".venv", "env")}
    archive = zipped(submit("hw"), "all.zip", "work/homework/", junk)
    assert grade(archive, flat, launcher, size_mb=1, files=20).score == 130


def test_a_zip_inside_a_folder_or_a_zip(flat, launcher):
    Path("upload").mkdir()
    zipped(submit("hw"), "upload/hw.zip")
    zipped("nowhere", "upload/logs.zip", extra={"log.txt": ""})
    assert grade("upload", flat, launcher).score == 130
    assert grade(zipped("upload", "twice.zip"), flat, launcher).score == 130


def case(status, words, limits=None, **parts):
    return pytest.param(parts, limits or {}, status, words, id=f"{status}: {words}")


SCRIBBLES = """
import gc, io
for file in gc.get_objects():
    if type(file) is io.BufferedWriter and file.fileno() > 2:
        file.write(b"junk" * 9)
"""
FAILURES = [
    case("syntax_error", "Fix the line", top="def broken(:"),
    case("import_error", "No module named 'nowhere'", top="import nowhere"),
    case("missing_class", "no class FConvNetModel", code=SOUND.replace("FConvNetModel", "Net")),
    case("constructor_error", "default", code=SOUND.replace("__init__(self)", "__init__(self, n)")),
    case("corrupt_weights", "cut short", weights=saved(sound_weights())[:700]),
    case("corrupt_weights", "damaged", weights=b""),
    case("pickled_model", "state_dict()", weights=saved(torch.nn.Conv2d(3, 6, 1))),
    case("not_a_state_dict", "torch.save(", weights={"a": sound_weights(), "b": sound_weights()}),
    case("lfs_pointer", "git lfs pull", weights=b"version https://git-lfs.github.com/spec/v1\n"),
    case("key_mismatch", "They lack more.bias", init="self.more = nn.Conv2d(1, 1, 1)"),
    case(
        "shape_mismatch", "[7] in the file", weights=sound_weights() | {"down.bias": torch.ones(7)}
    ),
    case(
        "wrong_output",
        "[2, 6, 16, 24], but it must be [2, 6, 32, 48]",
        forward="return self.down(x)",
    ),
    case("wrong_output", "6 output channels", forward="return x"),
    case("wrong_output", "returned a tuple", forward="return x, x"),
    case("nan_output", "NaN", weights=sound_weights() | {"down.bias": torch.full((6,), torch.nan)}),
    case("forward_error", "ZeroDivisionError", forward="1 / 0"),
    case("needs_gpu", "Remove .cuda()", forward="x = x.cuda()"),
    case("waits_for_input", "input()", top="input('Name? ')"),
    case("called_exit", "Remove exit()", forward="exit(0)"),
    case("crash", "exit code 3", forward="import os; os._exit(3)"),
    case("crash", "without an answer", forward="import ctypes; ctypes.string_at(0)"),
    case("timeout", "endless loop", {"stall_seconds": 0.5}, top="while True: pass"),
    case("timeout", "in all", {"seconds": 0.5}, forward="import time; time.sleep(1)"),
    case(
        "out_of_memory",
        "50 MB",
        {"memory_mb": 50},
        top="import time\na = b'x' * 10**8\ntime.sleep(99)",
    ),
    case("out_of_memory", "fewer channels", forward="torch.empty(2**50)"),
    case("too_much_output", "printed", {"output_mb": 1}, forward="while True: print('x' * 999)"),
    case(
        "too_much_output",
        "files",
        top="import time\nfor i in range(600): open(str(i), 'w')\ntime.sleep(99)",
    ),
    case("bad_reply", "other than predictions", top=SCRIBBLES),
]


@pytest.mark.parametrize(("parts", "limits", "status", "words"), FAILURES)
def test_failures(flat, launcher, parts, limits, status, words):
    result = grade(submit("hw", **parts), flat, launcher, **limits)
    assert (result.status, result.score) == (status, 0), result.message
    assert words in result.message
    if sys.platform == "linux":
        assert not psutil.Process(launcher.server.pid).children()


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("extra", "status", "words"),
    [
        ({"other/models.py": SOUND, "other/fconvnet.th": ""}, "ambiguous", "homework/ and other/"),
        ({"../escaped.py": ""}, "unsafe_path", "leads outside"),
        ({"homework\\..\\..\\escaped.py": ""}, "unsafe_path", "leads outside"),
        ({"C:/escaped.py": ""}, "unsafe_path", "leads outside"),
        ({link("homework/labels"): "../../valid"}, "unsafe_path", "The link homework/labels"),
        ({"homework/zeros": bytes(2 * 2**20)}, "too_large", "1 MB unpacked"),
        ({f"homework/{i}": "" for i in range(30)}, "too_large", "20 files"),
        ({"homework/models.py/x": ""}, "corrupt_zip", "No file can have the name"),
    ],
)
def test_bad_zips(flat, launcher, extra, status, words):
    result = grade(zipped(submit("hw"), "hw.zip", extra=extra), flat, launcher, size_mb=1, files=20)
    assert (result.status, result.score) == (status, 0)
    assert words in result.message


def test_missing_and_damaged_parts(flat, launcher, tmp_path):
    def outcome(path):
        result = grade(path, flat, launcher)
        assert result.score == 0 and "python -m homework" in result.message
        return result.status

    Path("cut.zip").write_bytes(zipped(submit("hw"), "hw.zip").read_bytes()[:-30])
    assert outcome("cut.zip") == "corrupt_zip"
    Path("hw/fconvnet.th").rename("elsewhere.th")
    assert outcome("hw") == "missing_weights"
    Path("hw/models.py").unlink()
    assert outcome("hw") == "missing_model"
    (submit("hw") / "fconvnet.th").unlink()
    Path("hw/fconvnet.th").symlink_to(tmp_path / "elsewhere.th")
    assert outcome("hw") == "unsafe_path"


def test_a_traceback_has_only_the_students_lines(flat, launcher):
    code = source(forward="self.down(x[:, :2])")
    result = grade(submit("hw", code), flat, launcher)
    number = code.splitlines().index("        self.down(x[:, :2])") + 1
    assert result.evidence.traceback == f"models.py:{number}: self.down(x[:, :2])"


def test_local_grading_leaves_no_process(flat, tmp_path):
    top = f"""
        import subprocess, sys
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        open({str(tmp_path / "pid")!r}, "w").write(str(child.pid))
        while True: pass
    """
    assert grade(submit("hw", top=top), flat, Launcher(1), stall_seconds=1).status == "timeout"
    living = [p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie"]
    assert int(Path("pid").read_text()) not in living


def test_the_command_its_files_and_its_exit_codes(flat, tmp_path):
    def grader(*arguments, code):
        return python("-m", "grader", *arguments, code=code)

    submit("hw", top="print('<script>hello')")
    printed = grader("hw", "--data", flat, "--json", "r.json", "--html", "r.html", "-v", code=0)
    assert "Score: 130 / 100  (100 points + 30 extra credit)" in printed and "hello" in printed
    result = json.loads(Path("r.json").read_text())
    assert (result["status"], result["score"], result["miou"]) == ("ok", 130, 1)
    assert (result["class_iou"]["enemy"], result["parameters"]) == (1, 168)
    assert str(flat) in result["data"] and str(flat) in printed
    page = Path("r.html").read_text()
    assert page.count("data:image/jpeg") == 4 and "&lt;script&gt;hello" in page

    Path("empty").mkdir()
    assert "missing_model" in grader("empty", "--data", flat, "--json", "r.json", code=1)
    assert json.loads(Path("r.json").read_text())["score"] == 0

    paint_frames(tmp_path / "bad" / "valid", 3)
    Path("bad/valid/00002-lbl.png").write_text("")
    assert "00002-lbl.png" in grader("hw", "--data", "bad", "--json", "no.json", code=2)
    assert "typo" in grader("hw", "--data", "typo", "--json", "no.json", code=2)
    assert "typo" in grader("typo", "--data", flat, "--json", "no.json", code=2)
    assert "no test/" in grader("hw", "--data", "bad", "--official", code=2)
    assert not Path("no.json").exists()
