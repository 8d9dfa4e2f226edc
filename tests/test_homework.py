import json
import linecache
import runpy
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
import torch
from helpers import edit, environment, grade, python, source
from PIL import Image

from benchmarks.ablation import VARIANTS, changed_homework
from course.markers import split_source
from grader.check import check_model
from upconv import history
from upconv.data.cache import load_frames
from upconv.errors import UserError
from upconv.metrics import Confusion
from upconv.training import run as runs
from upconv.training.run import Budget, Run
from upconv.training.tensors import pick_device

# The reference gets 0.55 in this short run, and 0.46 if its crops go anywhere.
FLOOR = 0.50


def test_train_look_grade_bundle(homework, game, launcher):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    weights = homework / "fconvnet.th"
    weights.write_text("earlier weights")
    printed = python("-m", "homework.train", "--data", game, "-i", 250, "-l", "logs")
    assert (homework / "fconvnet.th.bak").read_text() == "earlier weights"
    tags = EventAccumulator("logs").Reload().Tags()
    assert {"train/loss", "valid/mean IoU", "valid/accuracy"} <= set(tags["scalars"])
    assert tags["images"] == ["examples"]

    python("-m", "grader", "homework", "--data", game, "--json", "folder.json")
    result = json.loads(Path("folder.json").read_text())
    assert result["miou"] > FLOOR
    assert "receptive field is" in printed and "Training " not in printed.partition("\n")[2]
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

    edit(homework / "models.py", "the skip connections", "only a comment has changed")
    assert not grade(homework, game, launcher).evidence.stale
    edit(homework / "models.py", "half + self.from", "self.from")
    printed = python("-m", "homework.bundle", "--data", game)
    assert "models.py has changed" in printed and "Hand it in" not in printed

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
    assert "will score 0" in printed and "diverged" in printed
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


@pytest.mark.parametrize(
    ("init", "forward", "words"),
    [
        (
            "",
            "self.down(x) + self.up(self.down(x))",
            r"models.py:14: self.down.*\[2, 6, 16, 24\] and \[2, 6, 32, 48\]",
        ),
        ("", "torch.cat([x, self.down(x)], 1)", r"\[2, 3, 32, 48\] and \[2, 6, 16, 24\]"),
        ("", "self.up(x)", r"models.py:14: self.up\(x\).*\[2, 3, 32, 48\].*\[6, 6, 2, 2\]"),
        ("self.n = nn.BatchNorm2d(5)", "self.n(x)", r"self.n\(x\).*\[2, 3, 32, 48\].*\[5\]"),
        (
            "self.all = [nn.Conv2d(3, 3, 1)]",
            "x = self.all[0](x)",
            "self.all holds layers in a plain list",
        ),
    ],
)
def test_fatal_mistakes_are_named_before_training(flat, init, forward, words):
    with pytest.raises(UserError, match=f"(?s){words}"):
        check(flat, init=init, forward=forward)


def check(data, **parts):
    (path := Path("models.py").resolve()).write_text(source(**parts))
    linecache.clearcache()
    frames = load_frames(data, "valid")
    return check_model(runpy.run_path(str(path))["FConvNetModel"](), frames.images, frames.info)


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        ("return self.up(self.down(x)).softmax(1)", "ends in a softmax"),
        ("return self.up(self.down(x)).relu()", "ends in a ReLU"),
        ("return nn.functional.interpolate(self.down(x), scale_factor=2)", "no up-convolution"),
        ("", "[6, 16, 24]"),
    ],
)
def test_other_mistakes_get_a_warning(flat, forward, words, capsys):
    check(flat, forward=forward)
    assert words in capsys.readouterr().out


def test_any_other_error_keeps_its_traceback(flat):
    with pytest.raises(ZeroDivisionError):
        check(flat, forward="1 / 0")


def test_the_receptive_field_is_what_the_gradient_reaches(game):
    frames = load_frames(game, "valid")
    layers = [
        torch.nn.Conv2d(3, 3, k, s, d * (k // 2), d)
        for k, s, d in ((3, 2, 1), (5, 2, 1), (3, 1, 2))
    ]
    model = torch.nn.Sequential(*layers, torch.nn.ConvTranspose2d(3, 6, 4, 4))
    _, field = check_model(model, frames.images, frames.info)
    model(x := torch.ones(1, 3, 64, 64, requires_grad=True))[0, 0, 32, 32].backward()
    columns = x.grad.abs().sum((0, 1, 2)).nonzero()
    assert field == columns.max() - columns.min() + 1 == 27


def test_the_check_tells_done_from_wrong_from_not_started(homework):
    assert python("-m", "homework.check").count("done") == 7
    edit(homework / "metrics.py", " - intersection", "")
    edit(homework / "losses.py", ".clamp(min=1e-7)", "", "weight=weights, ", "weight=1 / weights, ")
    edit(homework / "train.py", "0.88 * value", "-value")
    printed = python("-m", "homework.check")
    assert printed.count("WRONG") == 5 and "frequency 0 " in printed and "0 or more" in printed
    for path in homework.glob("*.py"):
        path.write_text(split_source(path.read_text(), path.name)[0])
    assert python("-m", "homework.check").count("not started") == 7


def test_runs_are_kept_compared_and_restored(homework, monkeypatch):
    def finish(weights, miou):
        (homework / "fconvnet.th").write_text(weights)
        scores = Confusion("ab", [[miou, 100 - miou], [0, 0]])
        return history.History(homework).add_run({"--seed": miou}, 9, 99, scores)

    original = (homework / "train.py").read_text()
    finish("first", 80)
    edit(homework / "train.py", "lr=0.022", "lr=0.5")
    (homework / "extra.py").write_text("x = 1")
    finish("second", 20)
    printed = python("-m", "homework.runs")
    assert all(
        words in printed for words in ("40.0%", "--seed 80 -> 20", "train.py (+1 -1)", "lr=0.5")
    )
    (homework / "extra.py").write_text("not trained yet")
    (homework / "REPORT.md").write_text("my report")
    assert "--restore 3" in python("-m", "homework.runs", "--restore", 1)
    assert (homework / "train.py").read_text() == original and not (homework / "extra.py").exists()
    assert (homework / "fconvnet.th").read_text() == "first" and (homework / "REPORT.md").exists()
    history.History(homework).restore(3)
    assert (homework / "extra.py").read_text() == "not trained yet"
    monkeypatch.setattr(history, "MAX_RUNS", 2)
    assert finish("third", 30) == 5 and list(history.History(homework).records()) == [1, 5]


def test_a_mac_trains_on_its_cpu_unless_asked(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device().type == "cpu"


@pytest.mark.parametrize("name", ["train", "test", "bundle", "check", "runs"])
def test_an_editors_run_button_gets_the_right_command(homework, name):
    assert f"python -m homework.{name}" in python(homework / f"{name}.py", code=1, path="")


def test_each_ablation_changes_the_homework():
    assert len({str(changed_homework(variant)) for variant in VARIANTS}) == len(VARIANTS)


def test_a_wrong_device_says_what_to_do():
    with pytest.raises(UserError, match="Try --device cpu"):
        pick_device("gpu")
