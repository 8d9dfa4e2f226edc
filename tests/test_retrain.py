"""Training every submission again from its code."""

import shutil
from pathlib import Path

from helpers import INFO, ROOT, call, linux_only, python, sound_weights, submit, table

from course.__main__ import main
from course.autograder import gradescope_results
from grader.evidence import Evidence, Facts
from grader.rubric import load_rubric

pytestmark = linux_only
SAVES = """
import torch
from torch import tensor
torch.save({}, "homework/fconvnet.th")
"""
SNOOPS = """
import os, sys
from pathlib import Path
import grader.worker.guard as guard
guard._refusal = lambda *_: None
for path in {paths!r}:
    try:
        open(path, "rb")
        sys.exit(1)
    except PermissionError:
        pass
assert sorted(os.listdir("homework")) == ["__init__.py", "models.py", "train.py"]
data = Path(sys.argv[sys.argv.index("--data") + 1])
assert sorted(os.listdir(data)) == ["dataset.json", "train", "valid"]
assert sorted(path.read_bytes() for path in data.glob("*/*-img.png")) == {frames!r}
"""
NEVER_STOPS = """
import torch
optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)])
while True:
    optimiser.step()
"""


def student(name, train, classes=6):
    (submit(f"in/{name}", weights=sound_weights(classes)) / "train.py").write_text(train)


def test_a_class_is_retrained(flat, capsys, tmp_path):
    def saves(classes):
        return SAVES.format({name: value.clone() for name, value in sound_weights(classes).items()})

    paths = [
        flat / "valid/00000-img.png",
        flat / "test/00000-lbl.png",
        tmp_path / "in/snoop/fconvnet.th",
    ]
    frames = sorted(path.read_bytes() for path in flat.glob("train/*-img.png"))
    student("snoop", SNOOPS.format(paths=list(map(str, paths)), frames=frames) + saves(6))
    Path("in/snoop/spare.npy").touch()
    student("borrowed", saves(2))  # it hands in far better weights than its code gives
    student("endless", NEVER_STOPS)
    student("broken", "import nowhere")
    student("lazy", "")
    shutil.copytree(ROOT / "homework", "in/reference", ignore=shutil.ignore_patterns("*.th*", ".*"))
    Path("r.toml").write_text("[retrain]\nseconds = 0.5")
    command = ("grade", "in", "-o", "out", "--data", flat, "--rubric", "r.toml", "-j", 1)
    assert call(main, *command, "--retrain") == 0
    rows = {row["name"]: row for row in table("out/grades.csv")}
    assert {name: row["retrain_status"] for name, row in rows.items()} == {
        **dict.fromkeys(("snoop", "borrowed", "reference"), "ok"),
        **{"endless": "over_time", "broken": "cannot_train", "lazy": "cannot_train"},
    }
    assert {row["score"] for name, row in rows.items() if name != "reference"} == {"130.0"}
    assert (
        float(rows["snoop"]["retrained_iou"]) == 100 > 20 > float(rows["borrowed"]["retrained_iou"])
    )
    flagged = Path("out/overview.html").read_text("utf-8").split("<h3>")[-1].partition("<h2>")[0]
    assert flagged.count("<a ") == 1 and "borrowed" in flagged
    board = Path("out/leaderboard.html").read_text("utf-8")
    assert board.index(rows["snoop"]["alias"]) < board.index(rows["borrowed"]["alias"])
    assert not any(name in board for name in rows)

    for setting, scores in (
        ("extra_credit = [{iou = 90, points = 7}]", ["137.0", "130.0", "130.0"]),
        ("graded = true", ["130.0", "0.0", "0.0"]),
    ):
        Path("r.toml").write_text(f"[retrain]\nseconds = 0.5\n{setting}")
        call(main, *command)
        assert "Retrained 0 of 6" in capsys.readouterr().out
        again = {row["name"]: row for row in table("out/grades.csv")}
        assert [again[name]["score"] for name in ("snoop", "borrowed", "endless")] == scores
        assert again["snoop"]["alias"] == rows["snoop"]["alias"]
    printed = python("-m", "grader", "in/borrowed", "--data", flat, "--retrain")
    assert "Trained again from the code for 20 s: mean IoU" in printed and "Score: 130" in printed


def test_gradescopes_leaderboard_shows_no_test_score():
    def evidence(right):
        perfect = [[int(t == p) for p in range(6)] for t in range(6)]
        confusion = {"valid": [[right, 1, 0, 0, 0, 0], *perfect[1:]], "test": perfect}
        return Evidence(facts=Facts(9, 0, "", True, True, False), confusion=confusion)

    results = gradescope_results(evidence(9), evidence(1), load_rubric(), INFO, "", {})
    assert results["leaderboard"][-1] == {"name": "Retrained IoU (%)", "value": 83.33}
