import json
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
import torch
from helpers import ROOT, environment, grade, python
from PIL import Image

from benchmarks.ablation import VARIANTS, changed_homework
from upconv import runs
from upconv.cli import UserError
from upconv.evaluate import evaluate
from upconv.frames import load_frames
from upconv.runs import Budget, Run
from upconv.tensors import pick_device


def test_train_look_grade_bundle(homework, game, launcher):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    weights = homework / "fconvnet.th"
    weights.write_text("earlier weights")
    printed = python("-m", "homework.train", "--data", game, "-i", 80, "-l", "logs")
    assert (homework / "fconvnet.th.bak").read_text() == "earlier weights"
    tags = EventAccumulator("logs").Reload().Tags()
    assert {"train/loss", "valid/mean IoU", "valid/accuracy"} <= set(tags["scalars"])
    assert tags["images"] == ["examples"]

    python("-m", "grader", "homework", "--data", game, "--json", "folder.json")
    result = json.loads(Path("folder.json").read_text())
    assert result["miou"] > 0.22  # calling everything background gives 0.11
    assert f"mean IoU     {result['miou']:.1%}" in printed
    assert f"{result['miou']:.1%}" in python("-m", "homework.test", "--data", game, "-i", 2)
    assert Image.open("predictions.png").width > 1000

    for junk in (
        "logs/events.out.tfevents.1",
        "data/0-img.png",
        ".ipynb_checkpoints/a.py",
        "mine/a.py",
    ):
        (homework / junk).parent.mkdir()
        (homework / junk).touch()
    python("-m", "homework.bundle", "--data", game)
    names = {
        name.removeprefix("homework/") for name in zipfile.ZipFile("submission.zip").namelist()
    }
    assert names == {path.name for path in homework.glob("*.py")} | {"fconvnet.th", "mine/a.py"}
    assert grade("submission.zip", game, launcher).as_json()["confusion"] == result["confusion"]

    good = Path("submission.zip").read_bytes()
    weights.write_bytes(weights.read_bytes()[:999])
    assert "cut short" in python("-m", "bundle", "homework", "submission", "--data", game, code=1)
    assert Path("submission.zip").read_bytes() == good


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")
def test_an_interrupted_run_goes_on_to_the_same_weights(homework, flat):
    train = ("-m", "homework.train", "--data", str(flat))
    python(*train, "-i", 12)
    finished = (homework / "fconvnet.th").read_bytes()
    code = (homework / "train.py").read_text()
    pause = "        if run.step == 5: open('now', 'w'); __import__('time').sleep(2)\n"
    (homework / "train.py").write_text(
        code.replace("        board.watch", pause + "        board.watch")
    )
    with subprocess.Popen([sys.executable, *train, "-i", "12"], env=environment()) as process:
        while not Path("now").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and (homework / "fconvnet.th").read_bytes() == finished
    assert "Resuming at step 6" in python(*train, "--resume")
    resumed, straight = (torch.load(homework / name) for name in ("fconvnet.th", "fconvnet.th.bak"))
    assert all(torch.equal(resumed[name], straight[name]) for name in straight)
    assert not (homework / "interrupted.ckpt").exists()


def test_a_diverged_run_keeps_the_weights_and_the_budget_is_said_first(homework, flat):
    (homework / "fconvnet.th").write_text("earlier weights")
    for name, old, new in (
        ("train.py", "        model.zero_grad()", "        loss = loss * torch.nan"),
        ("models.py", "super().__init__()", "super().__init__(); self.x = nn.Linear(999, 999)"),
    ):
        (homework / name).write_text((homework / name).read_text().replace(old, new))
    printed = python("-m", "homework.train", "--data", flat, code=2)
    assert "over the budget" in printed and "diverged" in printed
    assert (homework / "fconvnet.th").read_text() == "earlier weights"


def test_checkpoints_survive_a_kill_and_a_fresh_start(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "SAVE_EVERY", 0)

    def new_run(width=1, data="a"):
        model, path = torch.nn.Linear(width, 1), tmp_path / "run.ckpt"
        return Run(model, [], Budget(steps=9), 0, path, {"--data": data})

    with pytest.raises(UserError, match="no interrupted run"):
        new_run().resume()
    for _ in (run := new_run()):
        if run.step == 1:
            break  # as a kill would
    (resumed := new_run()).resume()
    assert resumed.step == 1 and torch.equal(resumed.model.weight, run.model.weight)
    with pytest.raises(UserError, match="--data a"):
        new_run(data="b").resume()
    with pytest.raises(UserError, match="has changed"):
        new_run(width=2).resume()
    before = (tmp_path / "run.ckpt").read_bytes()
    assert len(list(new_run())) == 9 and (tmp_path / "run.ckpt.bak").read_bytes() == before


def test_weights_of_release_1_0_open_after_the_upgrade_step(homework, flat, launcher):
    from migrations.models_1_0 import FConvNetModel

    model = FConvNetModel()
    assert sum(p.numel() for p in model.parameters()) == 76_574
    torch.save(model.state_dict(), homework / "fconvnet.th")
    assert grade(homework, flat, launcher).status == "key_mismatch"  # and never a wrong score
    shutil.copy(ROOT / "migrations" / "models_1_0.py", homework / "models.py")
    expected = evaluate(model, load_frames(flat, "valid")).counts.tolist()
    assert grade(homework, flat, launcher).as_json()["confusion"] == expected


@pytest.mark.parametrize("name", ["train", "test", "bundle"])
def test_an_editors_run_button_gets_the_right_command(homework, name):
    assert f"python -m homework.{name}" in python(homework / f"{name}.py", code=1, path="")


def test_each_ablation_changes_the_homework():
    assert len({str(changed_homework(variant)) for variant in VARIANTS}) == len(VARIANTS)


def test_a_wrong_device_says_what_to_do():
    with pytest.raises(UserError, match="Try --device cpu"):
        pick_device("gpu")
