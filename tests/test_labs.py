import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import call, put
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

import labs
from labs import features, sampling, semantic, training
from labs.__main__ import main
from labs.dinov2 import EARLIER, DinoNetwork
from labs.encoders import IMAGENET
from labs.instances import annotation, mask_ap
from labs.jobs import training_dataset
from labs.recipe import NETWORKS, Recipe, make_recipe
from labs.sampling import Sampler
from labs.store import load_task, make_task
from labs.study import STUDIES, load_study
from labs.tracking import Tracker
from labs.training import Job, train
from upconv.data.info import VOID
from upconv.data.layouts import DataOptions, open_dataset
from upconv.errors import UserError
from upconv.training import Budget, Run, to_input

SMALL = Recipe(
    network="unet", width=0.25, size=32, batch=2, checks=1, valid_images=1, precision="float32"
)


def fit(recipe, data, folder, steps=2, **budget):
    job = Job(recipe, training_dataset(recipe, data, DataOptions()), "", Budget(steps, **budget))
    return train(job, Path(folder), torch.device("cpu"), Tracker())


@pytest.mark.parametrize("network", NETWORKS)
def test_the_contract_of_every_network(network, game, no_downloads):
    """It trains on a batch of one, takes odd sizes, and comes back from disk as it was."""
    settings = {"batch": 1, "size": 33, "scale": 0.25, "checks": 1, "valid_images": 1}
    recipe = make_recipe(settings | {"network": network, "precision": "float32"}, "")
    record, task = fit(recipe, game, "run", 1), load_task(Path("run"))
    again = task.validate(
        training_dataset(recipe, game, DataOptions()).splits["valid"].subsample(1)
    )
    for name in again.keys() - {"classes", "confusion"}:
        assert again[name] == pytest.approx(record["history"][0][name], abs=1e-3)
    for size in ((1, 1), (37, 71)):
        assert task.predict(np.zeros((*size, 3), np.uint8)).shape == size


def test_training_sees_the_features_that_prediction_computes(no_downloads, monkeypatch):
    rng = np.random.default_rng(0)
    for i in range(3):
        put(f"set/images/{i}.png", image := rng.integers(256, size=(45, 530, 3), dtype=np.uint8))
        put(f"set/masks/{i}.png", image[..., 0] // 128)
    recipe, dataset = make_recipe({}, ""), open_dataset(Path("set"))
    task, split = make_task(recipe, "ab", [], False), dataset.splits["train"].subsample(1)
    sampler = task.prepare(split, Run(task.learner, [], Budget(1), 0))
    seen = []
    task.learner.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1]))
    with torch.no_grad():
        task.model.eval()(to_input(next(iter(split)).image[None], *IMAGENET))
    stored = torch.from_numpy(np.hstack([tile[2] for tile in sampler.tiles])).view(torch.bfloat16)
    assert len(sampler.tiles) == 2
    torch.testing.assert_close(stored.float(), seen[0][0].permute(1, 2, 0), atol=0.1, rtol=0.01)
    monkeypatch.setattr(features, "MEMORY", 1)
    assert (
        task.prepare(dataset.splits["train"], Run(task.learner, [], Budget(1), 0)).image_count == 1
    )


@pytest.mark.parametrize(("few", "ways"), [(10**6, 8), (1, 1)])
def test_a_small_set_is_turned_with_its_masks_and_features(no_downloads, monkeypatch, few, ways):
    patches = np.arange(4, dtype=np.uint8).reshape(2, 2).repeat(16, 0).repeat(16, 1)
    put("set/images/0.png", np.dstack([patches] * 3))
    put("set/masks/0.png", patches)
    monkeypatch.setattr(features, "FEW_PIXELS", few)
    task = make_task(make_recipe({}, ""), "abcd", [], False)
    sampler = task.prepare(
        open_dataset(Path("set"), DataOptions("4")).splits["train"],
        Run(task.learner, [], Budget(1), 0),
    )
    stored = torch.from_numpy(sampler.tiles[0][2]).view(torch.bfloat16).flatten(0, 1)
    rng, seen = np.random.default_rng(0), set()
    for _ in range(60):
        (image,), (mask,), (maps,) = sampler.batch(rng, 1, 32)
        assert np.array_equal(image[::2, ::2, 0], mask)
        seen.add(order := tuple(mask[::8, ::8].ravel().tolist()))
        assert torch.equal(maps.flatten(1).T, stored[list(order)])
    assert len(seen) == ways


@pytest.mark.parametrize("layers", [[12], [6, 12], [3]])
def test_features_are_those_of_timm(no_downloads, layers):
    network = DinoNetwork(2, 14, layers, pretrained=False).eval()
    image = torch.randn(1, 3, 518, 518)  # the size for which timm has position embeddings
    wanted = network.vit.forward_intermediates(
        image, [number - 1 for number in layers], norm=True, intermediates_only=True
    )
    wanted = torch.cat([*(EARLIER * maps for maps in wanted[:-1]), wanted[-1]], 1)
    assert torch.allclose(network.encode(image), wanted, atol=1e-4)


def test_weight_decay_for_muon_is_not_given_as_a_penalty():
    assert make_recipe({}, "").l2 == make_recipe({"optimiser": "adamw"}, "").l2 > 0
    assert {make_recipe({"optimiser": name}, "").l2 for name in ("adam", "sgd", "rmsprop")} == {0}
    assert make_recipe({"optimiser": "sgd", "l2": 0.01}, "").l2 == 0.01


def test_options_of_the_old_default_are_never_ignored(flat, no_downloads):
    assert make_recipe({"loss": "ce"}, "").network == "dinov2"
    for option in ({"tune": "all"}, {"augment": "flip"}, {"pretrained": False}, {"view": "resize"}):
        assert make_recipe(option, "").network == "fast"
        with pytest.raises(UserError, match=f"cannot have {next(iter(option))}"):
            make_recipe(option | {"network": "dinov2"}, "")
    Path("s.toml").write_text("[variants]\na = {}\nb = { augment = 'rotate' }")
    assert {settings["network"] for settings in load_study("s.toml").variants.values()} == {"fast"}
    fit(SMALL, flat, "source", 1)
    recipe = labs.train(flat, start="source", steps=1, valid_images=1).record["recipe"]
    assert (recipe.network, recipe.width) == ("unet", 0.25)


@pytest.mark.parametrize(
    ("tune", "learning"),
    [
        ("last", {"classifier"}),
        ("top", {"classifier", "decoder.2", "decoder.3"}),
        ("decoder", {"classifier", *(f"decoder.{i}" for i in range(4))}),
    ],
)
def test_frozen_layers_stay_frozen_with_their_statistics(flat, tune, learning):
    fit(SMALL, flat, "source", 1)
    fit(replace(SMALL, start="source", tune=tune, l1=0.1, l2=0.1, checks=2), flat, "tuned", 4)
    before, after = (torch.load(f"{run}/weights.th") for run in ("source", "tuned"))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert {n[:9] if n.startswith(("dec", "enc")) else n[:10] for n in changed} == learning


def test_every_choice_changes_the_training(game):
    changes = [
        *({"optimiser": name} for name in ("adam", "muon", "sgd", "rmsprop")),
        *({"schedule": name} for name in ("cosine", "constant")),
        *({"weights": name} for name in ("sqrt", "complement")),
        *({"loss": "focal+iou"}, {"view": "resize"}, {"precision": "mixed"}, {"late": 0.5}),
        *({"l1": 0.1}, {"l2": 0.5}, {"rare": 0.0}, {"augment": "vflip"}, {}),
    ]
    results = set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "plot_curves", lambda *_: None)
        for number, change in enumerate(changes):
            fit(
                replace(SMALL, **{"l2": 0.1, "scale": 0.25, "fraction": 0.1} | change),
                game,
                str(number),
                4,
            )
            results.add(torch.load(f"{number}/weights.th")["classifier.weight"].numpy().tobytes())
    assert len(results) == len(changes)


def test_muon_with_a_late_phase_learns(flat):
    record = fit(replace(SMALL, optimiser="muon", late=0.3, lr=0.01, batch=4), flat, "run", 60)
    assert record["history"][0]["mean IoU"] > 0.3  # chance gives 0.09


def test_early_stopping_keeps_the_best_weights(flat, monkeypatch):
    scores, seen = iter([0.1, 0.5, 0.4, 0.3, 0.9]), []

    def validate(task, *_):
        seen.append(task.model.classifier.bias.detach().clone())
        return dict.fromkeys(("score", "mean IoU"), next(scores))

    monkeypatch.setattr(semantic.SemanticTask, "validate", validate)
    record = fit(replace(SMALL, patience=2), flat, "run", None, epochs=9)
    assert [check["step"] for check in record["history"]] == [2, 4, 6, 8] and record["best"] == 1
    assert torch.equal(torch.load("run/weights.th")["classifier.bias"], seen[1])


def test_checks_take_a_sample_but_the_score_is_of_all_images(flat, monkeypatch):
    monkeypatch.setattr(training, "CHECK_IMAGES", 2)
    validate, sizes = semantic.SemanticTask.validate, []
    with monkeypatch.context() as patch:
        patch.setattr(
            semantic.SemanticTask,
            "validate",
            lambda task, split: sizes.append(len(split)) or validate(task, split),
        )
        record = fit(replace(SMALL, checks=3, valid_images=0), flat, "run", 6)
    assert sizes == [2, 2, 2, 5]
    whole = load_task(Path("run")).validate(open_dataset(flat).splits["valid"])
    for name in ("score", "loss"):
        assert record["history"][record["best"]][name] == pytest.approx(whole[name], abs=1e-4)


@pytest.mark.parametrize(("network", "augment"), [("unet", "flip+colour"), ("dinov2", "none")])
def test_resume_gives_the_same_weights(flat, monkeypatch, no_downloads, network, augment):
    options = ["train", "--data", flat, "--network", network, "--size", 32, "--batch", 1, "-i", 4]
    options += ["--augment", augment]
    call(main, *options, "-o", "straight")
    report = Run.report
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Run, "report", lambda run, x: (report(run, x), run.step == 2 and run._on_ctrl_c())
        )
        call(main, *options)
    with pytest.raises(UserError, match="had lr"):
        call(main, *options, "--resume", "--lr", 0.1)
    call(main, *options, "--resume")
    first, second = (torch.load(f"{run}/weights.th") for run in ("straight", f"runs/{network}-1"))
    assert all(torch.equal(first[name], second[name]) for name in first)
    with pytest.raises(UserError, match="not empty"):
        call(main, *options, "-o", "straight")


def test_a_failed_download_is_an_error():
    with pytest.raises(UserError, match="Could not get the weights"):  # the tests run offline
        make_task(Recipe(), ["a", "b"], [], download=True)


@pytest.mark.parametrize("view", ["crop", "resize"])
def test_masks_are_never_blended_and_large_sets_stream(tmp_path, view, monkeypatch):
    monkeypatch.setattr(sampling, "MEMORY", 0)
    rng = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for i, size in enumerate([(20, 90), (77, 51), (130, 140)]):
        ids = rng.choice(np.array([0, 65], np.uint8), size)
        for folder in ("images", "masks"):
            Image.fromarray(ids).save(tmp_path / folder / f"{i}.png")
    recipe = Recipe(
        view=view, size=48, scale=0.7, batch=20, augment="flip+vflip+rotate+zoom+colour"
    )
    sampler = Sampler(open_dataset(tmp_path, DataOptions("66")).splits["train"], recipe)
    images, masks, _ = sampler.batch(rng, 20, 48)
    assert images.shape == (20, 48, 48, 3) and set(np.unique(masks)) == {0, 65, VOID}
    assert not sampler.kept


@given(st.integers(1, 5000), st.integers(200, 900), st.integers(0, 64))
def test_tiles_cover_everything_once(length, tile, margin):
    seen, kept = zip(*semantic.spans(length, tile, margin), strict=True)
    assert (kept[0].start, kept[-1].stop) == (0, length)
    assert all(a.stop == b.start for a, b in pairwise(kept))
    assert all(part.stop - part.start <= tile for part in seen)


def test_tiles_give_what_the_whole_image_gives(monkeypatch):
    torch.manual_seed(0)
    task = make_task(SMALL, list("abcd"), [(0, 0, 0)] * 4, download=False)
    task.model = torch.nn.Conv2d(3, 4, 9, padding=4)
    image = np.random.default_rng(0).integers(256, size=(150, 211, 3), dtype=np.uint8)
    whole = task.predict(image)
    task.recipe = replace(SMALL, tile=64)
    monkeypatch.setattr(semantic, "MARGIN", 4)
    assert np.mean(task.predict(image) != whole) < 1e-4 and len(np.unique(whole)) == 4


def test_mask_ap_of_right_wrong_and_no_guesses():
    left = np.zeros((20, 20), np.uint8)
    left[:, :10] = 1
    truths, names = [annotation(0, left, 1), annotation(0, 1 - left, 2)], ["none", "a", "b", "c"]
    assert mask_ap(truths, truths, 1, names)["mask AP"] == pytest.approx(1)
    half = mask_ap(truths, [annotation(0, left, 1), annotation(0, left, 2)], 1, names)
    assert half["classes"] == pytest.approx({"a": 1, "b": 0})
    assert mask_ap(truths, [], 1, names)["mask AP"] == 0


def test_a_study_runs_reports_skips_and_predicts(flat, game, capsys):
    Path("mine.toml").write_text(
        """[base]\nnetwork = "unet"\nwidth = 0.25\nsize = 32\nbatch = 1\nvalid_images = 1
        [source]\n[variants]
        first = { start = "source", tune = "last" }
        second = { like = "first", loss = "dice" }"""
    )
    command = ("run", "mine.toml", "--data", flat, "--source", flat, "-i", 2, "--seeds", 2)
    call(main, *command)
    report = Path("runs/mine/report.md").read_text("utf-8")
    assert report.count("| second ") == 2 and "±" in report
    assert {path.stem for path in Path("runs/mine").glob("*.png")} == {
        "curves",
        "masks",
        "progress",
    }
    run = next(Path("runs/mine").glob("second-seed0-1"))
    assert "source-" in json.loads((run / "run.json").read_text())["recipe"]["start"]
    call(main, *command)
    assert capsys.readouterr().out.count("finished earlier") == 6

    Path("photos/a").mkdir(parents=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (50, 30)).save("photos/a/x.jpg", exif=turned)
    Image.new("L", (9, 8)).save("photos/x.png")
    call(main, "predict", run, "photos")
    assert Image.open("predictions/a/x-mask.png").size == (30, 50)
    assert Image.open("predictions/x-overlay.png").size == (9, 8)
    call(main, "inspect", "--data", game)
    assert "power-up" in capsys.readouterr().out and Path("inspect.png").exists()


@pytest.mark.parametrize(
    ("options", "plan", "size"),
    [
        ((), (3, None), 32),
        (("-i", 2), (2, None), 32),
        (("--seconds", 0.1), (None, None), 32),
        (("--full",), (None, 1), 48),
    ],
)
def test_a_study_has_a_small_size_and_a_full_one(flat, options, plan, size):
    Path("s.toml").write_text(
        """steps = 3\nepochs = 1\n[full]\nsize = 48\n[variants]\na = {}
        [base]\nnetwork = "unet"\nwidth = 0.1\nsize = 32\nvalid_images = 1\nchecks = 1"""
    )
    call(main, "run", "s.toml", "--data", flat, *options)
    record = json.loads(Path("runs/s/a-seed0-1/run.json").read_text())
    assert (record["plan"]["steps"], record["plan"]["epochs"]) == plan
    assert record["recipe"]["size"] == size


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("name", STUDIES)
def test_no_two_variants_of_a_study_are_the_same(name, full):
    recipes = [make_recipe(settings, name) for settings in load_study(name, full).variants.values()]
    assert len(set(recipes)) == len(recipes)


@pytest.mark.parametrize(
    "bad", [{"netwrok": "unet"}, {"loss": "ce+dise"}, {"batch": 0}, {"lr": "x"}]
)
def test_a_bad_recipe_is_an_error(bad):
    with pytest.raises(UserError, match=f"study.toml: .*{next(iter(bad))}"):
        make_recipe(bad, "study.toml")
