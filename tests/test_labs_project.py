"""A project's steps after training: evaluate, compare, export, tracking, ranks and buckets."""

import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import call, linux_only, put
from PIL import Image
from sklearn import metrics

import labs
from labs.__main__ import main
from labs.jobs import claimed, new_folder
from labs.recipe import NETWORKS
from labs.training import SharedRun
from upconv.errors import UserError
from upconv.training import run as runs

SMALL = {"network": "unet", "width": 0.25, "size": 32, "batch": 2, "checks": 1, "steps": 2}
OPTIONS = ("--network", "unet", "--width", 0.25, "--size", 32, "--batch", 2, "-i", 6)


def same_weights(first, second):
    first, second = (torch.load(Path(run, "weights.th")) for run in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def killed_at(step, *command):
    """Nothing is saved after it but the checkpoint of the step before."""
    report = SharedRun.report
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(runs, "SAVE_EVERY", -1e9)
        patch.setattr(runs, "max", lambda *_: -1, raising=False)
        patch.setattr(SharedRun, "report", lambda run, x: (1 / (run.step - step), report(run, x)))
        call(main, *command)


def test_runs_of_format_2_keep_their_one_layer(flat, no_downloads):
    command = ("train", "--data", flat, "--size", 32, "--batch", 1, "-i", 3, "--valid-images", 1)
    call(main, *command, "--layers", 12, "-o", "whole")
    killed_at(2, *command, "--layers", 12, "-o", "cut")
    record = json.loads(Path("whole/run.json").read_text())
    state = torch.load("cut/interrupted.ckpt")
    del record["recipe"]["layers"], state["settings"]["layers"]
    Path("whole/run.json").write_text(json.dumps(record | {"format": 2}))
    torch.save(state, "cut/interrupted.ckpt")

    call(main, *command, "--resume", "-o", "cut")
    assert same_weights("whole", "cut")
    tuned = labs.train(flat, start="whole", steps=1, size=32, valid_images=1)
    assert labs.load("whole").network.layers == tuned.network.layers == [12]


def test_evaluate_agrees_with_the_masks_of_predict(capsys):
    rng = np.random.default_rng(0)
    for split in ("train", "valid", "test"):
        for i in range(3):
            mask = rng.choice(np.uint8([0, 1, 2, 9]), (5, 6 + i)).repeat(8, 0).repeat(8, 1)
            put(f"set/{split}/images/{i}.png", mask * 25)
            put(f"set/{split}/masks/{i}.png", mask)
    model = labs.train(
        "set", classes=["a", "b", "c"], void=9, output="run", **SMALL | {"steps": 30}
    )
    call(main, "predict", "run", "set")
    assert len(list(Path("predictions").rglob("*-mask.png"))) == 9
    truth, guess = (
        np.concatenate([np.asarray(Image.open(pattern.format(i))).ravel() for i in range(3)])
        for pattern in ("set/test/masks/{}.png", "predictions/test/images/{}-mask.png")
    )
    pixels = truth[truth != 9], guess[truth != 9]
    for data in (["set"], ["set/test", "--void", 9]):
        call(main, "evaluate", "run", "--json", "e.json", "--data", *data)
        result = json.loads(Path("e.json").read_text())
        assert result["miou"] == pytest.approx(metrics.jaccard_score(*pixels, average="macro"))
        assert result["confusion"] == metrics.confusion_matrix(*pixels).tolist()
        assert list(result["class_iou"]) == ["a", "b", "c"] and len(result["worst"]) == 3
    image = Image.open("set/test/images/0.png")
    for given in (np.asarray(image), image, "set/test/images/0.png"):
        assert np.array_equal(
            model.predict(given), Image.open("predictions/test/images/0-mask.png")
        )
    with pytest.raises(UserError, match="The run has the classes a, b, c"):
        model.evaluate("set", classes=4)

    labs.train("set", classes="a,b,c", void=9, output="other", **SMALL | {"lr": 0.5})
    capsys.readouterr()
    call(main, "compare", "run", "other")
    header, _, first, second = capsys.readouterr().out.splitlines()[:4]
    assert "--lr" in header and "--batch" not in header and "0.002" in first and "0.5" in second
    assert all(
        Image.open(p).width > 900 for p in ("evaluation.png", "compare.png", "run/curves.png")
    )


@pytest.mark.parametrize(
    "settings",
    [
        *({"network": network} for network in NETWORKS if network != "mask-rcnn"),
        {"network": "fast", "scale": 0.7},
        {"network": "fcn", "width": 0.25, "view": "resize"},
        {"network": "unet", "encoder": "mobilenetv3_small_050"},
        {"network": "deeplab", "encoder": "resnet10t"},
        {"network": "fast", "encoder": "convnext_atto"},
    ],
    ids=lambda settings: " ".join(map(str, settings.values())),
)
def test_onnx_gives_the_masks_of_predict(flat, settings, no_downloads):
    small = {
        "size": 32,
        "batch": 2,
        "checks": 1,
        "steps": 1,
        "valid_images": 1,
        "precision": "float32",
    }
    model = labs.train(flat, output="run", **small | settings)
    call(main, "export", "run", "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes
    rng = np.random.default_rng(0)
    for size in ((1, 1), (64, 96), (37, 530)):
        image = rng.integers(256, size=(*size, 3), dtype=np.uint8)
        mask, logits = session.run(None, {"image": image})
        ((_, ours),) = model.task._tiles(image)
        assert mask.shape == size and np.mean(mask == model.predict(image)) > 0.999
        assert np.abs(logits - ours[0].numpy()).max() < 0.05 * ours.std() + 1e-5


@pytest.mark.parametrize("encoder", ["swin_tiny_patch4_window7_224", "vit_tiny_patch16_224"])
def test_transformers_are_encoders_too(flat, encoder):
    small = SMALL | {
        "network": "fast",
        "width": 1,
        "pretrained": False,
        "valid_images": 1,
        "steps": 1,
    }
    assert labs.train(flat, encoder=encoder, **small).predict(
        np.zeros((70, 9), np.uint8)
    ).shape == (70, 9)


def test_a_wrong_encoder_suggests_near_ones(flat):
    with pytest.raises(UserError, match=r"Did you mean.*efficientnet_b0"):
        labs.train(flat, encoder="efficientnet-b0")


def test_two_commands_never_share_a_folder(flat):
    folders = []
    threads = [
        threading.Thread(target=lambda: folders.append(new_folder(Path("runs"), "a")))
        for _ in range(8)
    ]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert len(set(folders)) == 8
    with claimed(Path("run")), pytest.raises(UserError, match="Another command is using run"):
        labs.train(flat, output="run", **SMALL)


def test_a_missing_extra_says_what_to_install(flat, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(UserError, match="pip install s3fs"):
        call(main, "train", "--data", "s3://bucket/set")


def test_a_resumed_run_continues_its_record_in_wandb(flat):
    command = ("train", "--data", flat, *OPTIONS, "-o", "run", "--wandb", "tests")
    killed_at(4, *command)
    call(main, *command, "--resume")
    sys.modules["wandb"].teardown()
    logs = list(Path("wandb").glob("offline-run-*/*.wandb"))
    assert len({path.name for path in logs}) == 1
    assert all(
        word in logs[-1].read_bytes() for word in (b"valid/mean IoU", b"optimiser", b"masks")
    )
    assert list(Path("wandb").rglob("masks*.png"))


def test_a_run_resumes_from_a_bucket_in_an_empty_folder(flat, monkeypatch, tmp_path):
    import fsspec
    from moto.server import ThreadedMotoServer

    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
    settings |= {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "EC2_METADATA_DISABLED": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    try:
        (bucket := fsspec.filesystem("s3", use_listings_cache=False)).mkdir("labs")
        bucket.put(str(flat), "labs/set", recursive=True)
        call(main, "train", "--data", flat, *OPTIONS, "-o", "straight")
        command = ("train", "--data", "s3://labs/set", *OPTIONS, "-o", "s3://labs/run", "--resume")
        killed_at(4, *command)
        assert torch.load(bucket.open("labs/run/interrupted.ckpt"))["clock"][0] == 4
        os.mkdir("new machine"), monkeypatch.chdir("new machine")
        call(main, *command)
        assert not bucket.exists("labs/run/interrupted.ckpt")
        assert same_weights(labs.load("s3://labs/run").folder, tmp_path / "straight")
        assert len(list(Path("data/cache").iterdir())) == 2  # the data and the run, once each
    finally:
        server.stop()


TWO_RANKS = """
import os, sys
import numpy as np, torch
import labs
from labs import ranks, training
from labs.sampling import Batch
from upconv.data.dataset import open_split
from upconv.training import run as runs
from pathlib import Path

runs.max = lambda *_: 0  # a checkpoint after every step
runs.SAVE_EVERY, report = 0, training.SharedRun.report
def dying_report(run, loss):
    if run.step == 3 and ranks.rank() == 1 and not os.path.exists("died"):
        Path("died").touch()
        os.kill(os.getpid(), 9)
    report(run, loss)
training.SharedRun.report = dying_report

steps = training._steps
def measured_steps(task, run, *rest):
    steps(task, run, *rest)
    frames = list(open_split(Path(sys.argv[1]), "train"))[2 * ranks.rank() :][:2]
    batch = Batch(np.stack([f.image for f in frames]), np.stack([f.label for f in frames]))
    task.model.eval().zero_grad()
    learner = ranks.parallel(task.model)
    task.loss(learner, batch).backward()
    found = {"step": run.step, "gradients": [p.grad for p in task.model.parameters()]}
    torch.save(found, f"rank{ranks.rank()}.pt")
training._steps = measured_steps
labs.api.train_run(sys.argv[1], network="unet", width=0.25, size=32, batch=2, checks=1, seconds=1,
    loss="ce+dice+iou+focal", precision="float32", output="run", resume=True)
"""


@linux_only
def test_two_ranks_act_as_one_process_and_survive_a_kill(flat):
    import subprocess

    from helpers import environment

    from labs.sampling import Batch
    from upconv.data import load_frames

    Path("two.py").write_text("import labs.api" + TWO_RANKS)
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --max-restarts 1 --local-addr 127.0.0.1"
    command = [
        sys.executable,
        *torchrun.split(),
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    settings = environment() | {"GLOO_SOCKET_IFNAME": "lo", "TMPDIR": os.getcwd()}
    done = subprocess.run(
        [*command, "two.py", flat], env=settings, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0 and "Resuming at step 3" in done.stdout, done.stderr
    assert done.stdout.count("Best validation") == 1

    model, frames = labs.load("run"), load_frames(flat, "train")
    assert model.evaluate(flat, "valid")["confusion"] == model.record["history"][0]["confusion"]
    model.task.loss(model.network, Batch(frames.images, frames.labels)).backward()
    first, second = (torch.load(f"rank{rank}.pt") for rank in (0, 1))
    assert first["step"] == second["step"] > 3
    for parameter, gradient in zip(model.network.parameters(), second["gradients"], strict=True):
        torch.testing.assert_close(gradient, parameter.grad, rtol=1e-3, atol=1e-5)
