"""What release 1.1 stored gives the same figures now. The old code comes from git's history."""

import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from helpers import ROOT, call, linux_only, python, table

import labs
from course.__main__ import main as course
from grader.__main__ import main as grader
from labs.__main__ import main as labs_main

RELEASE = (
    subprocess.run(["git", "archive", "d67f782"], cwd=ROOT, capture_output=True).stdout
    if shutil.which("git")
    else b""
)
pytestmark = [linux_only, pytest.mark.skipif(not RELEASE, reason="needs the history")]
OLD_TERM = """
import runpy, sys
from upconv.runs import Run
def run(command, stop_at=None):
    sys.argv, report = command.split(), Run.report
    Run.report = lambda run, loss: (report(run, loss), run.step == stop_at and run._on_ctrl_c())
    try:
        runpy.run_module(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        assert stop.code in (None, 0, 130 if stop_at else 0)
    Run.report = report
run("homework.train -i 40 --data set")
run("homework.train -i 4 --data set", stop_at=1)
run("labs train --network unet --size 32 --scale 0.5 -i 3 --data set -o run")
run("labs train --network unet --size 32 --scale 0.25 -i 3 --data set -o cut", stop_at=1)
"""


def test_a_term_that_began_on_1_1(tmp_path):
    with tarfile.open(fileobj=io.BytesIO(RELEASE)) as archive:
        archive.extractall(old := tmp_path / "old", filter="data")
    shutil.copytree(old / "homework", "homework")
    Path("r.toml").write_text("[score]\nzero_iou = 5\n[limits]\nseconds = 480\nmemory_mb = 2048")
    Path("in").mkdir()
    grade = ("grade", "in", "-o", "out", "--data", "set", "--rubric", "r.toml")
    python("-m", "course", "data", "set", "--train", 8, "--valid", 3, "--test", 3, path=old)
    python("-c", OLD_TERM, path=old)
    shutil.make_archive("in/s_1_2_hw", "zip", base_dir="homework")
    python("-m", "course", *grade, path=old)
    before = table("out/grades.csv")

    call(course, *grade)
    (after,) = table("out/grades.csv")
    assert {key: after[key] for key in before[0]} == before[0] and float(after["score"]) > 0
    call(grader, "in/s_1_2_hw.zip", "--data", "set", "--json", "r.json")
    assert round(100 * json.loads(Path("r.json").read_text())["miou"], 2) == float(
        after["valid_iou"]
    )

    record, scores = (
        json.loads(Path("run/run.json").read_text()),
        labs.load("run").evaluate("set", "valid"),
    )
    best = record["history"][record["best"]]
    assert (scores["miou"], scores["loss"]) == pytest.approx(
        (best["mean IoU"], best["loss"]), abs=1e-4
    )
    call(labs_main, "train", "--data", "set", "-o", "cut", "--resume")
    assert json.loads(Path("cut/run.json").read_text())["history"][-1]["step"] == 3
    for path in ROOT.glob("homework/*.py"):
        shutil.copy(path, "homework")
    shutil.copy(old / "homework" / "models.py", "homework")  # the changelog's upgrade step
    assert "Resuming at step 2" in python("-m", "homework.train", "--data", "set", "--resume")
