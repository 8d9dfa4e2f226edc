import subprocess
from pathlib import Path

import msgspec
import numpy as np
import pytest
from helpers import call, python
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from course import calibrate
from course.__main__ import main
from course.ladder import RUNGS
from grader.rubric import Scale, load_rubric
from upconv.cli import find_data
from upconv.data.cache import load_frames
from upconv.data.dataset import open_split
from upconv.errors import UserError
from upconv.game.generate import write_splits
from upconv.game.worlds import make_art

REAL_FREQUENCIES = np.array([66.09, 0.453, 1.699, 0.0073, 0.356, 31.40]) / 100


def make(name, *options):
    call(main, "data", name, "--train", 17, "--valid", 1, "--test", 1, *options)
    return {split: load_frames(Path(name), split) for split in ("train", "valid", "test")}


def test_a_guessed_seed_gives_nothing_without_the_secret():
    first, guessed = make("a", "--seed", "x", "-j", 1), make("b", "--seed", "x", "-j", 1)
    repeated = make("c", "--seed", "x", "--secret", "a/test-secret.txt", "-j", 2)
    for split in ("train", "valid", "test"):
        assert np.array_equal(first[split].images, repeated[split].images)
        assert np.array_equal(first[split].labels, repeated[split].labels)
        assert not np.array_equal(first[split].labels, guessed[split].labels)
    assert len({frames.labels[0].tobytes() for frames in first.values()}) == 3
    assert all(frames.counts.sum(0).all() for frames in (*first.values(), *guessed.values()))
    assert Path("a/test-secret.txt").read_text().strip() not in Path("a/dataset.json").read_text()


def test_the_seed_decides_the_bodies_and_each_comes_in_every_hue():
    casts = [make_art(seed).cast for seed in "abcdef"]
    for part in ("player", "enemies", "power_ups"):
        assert len({getattr(cast, part)[0].mask.tobytes() for cast in casts}) >= 3
    same_body = [
        s for s in casts[0].player if s.mask.tobytes() == casts[0].player[0].mask.tobytes()
    ]
    assert len({sprite.image.tobytes() for sprite in same_body}) >= 12


def test_weather_has_one_size_and_walls_are_as_bright_as_the_ground():
    arts = [make_art(seed) for seed in "abcdef"]
    areas = [np.count_nonzero(s.mask) for a in arts for (s,) in a.cast.weather.values()]
    assert max(areas) - min(areas) <= 1
    patterns = np.array([world.patterns for art in arts for world in art.worlds])
    assert np.ptp(patterns.mean((2, 3))) < 1e-6 and np.ptp(patterns.std((2, 3))) < 1e-6


def test_drawing_workers_do_not_import_torch(monkeypatch):
    commands = []
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        find_data(None)
    monkeypatch.undo()
    assert commands[0][1:3] == ["-m", "upconv.game"]  # which is what a spawned worker imports
    assert (
        python("-c", "import sys, upconv.game.__main__; print('torch' in sys.modules)") == "False\n"
    )


def test_other_data_is_never_overwritten(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    with pytest.raises(UserError, match="not empty"):
        make("mine")
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["notes.txt"]


def test_classes_are_about_as_unbalanced_as_in_the_real_game(tmp_path):
    write_splits(tmp_path, "shares", {"train": 160}, 1)
    ratio = load_frames(tmp_path, "train").class_frequencies / REAL_FREQUENCIES
    assert ((ratio > 1 / 3) & (ratio < 3)).all(), ratio


def test_instances_cover_the_four_small_classes_with_one_class_each(game):
    for frame in open_split(game, "train"):
        ids = np.asarray(Image.open(game / "train" / f"{frame.name}-ins.png"))
        assert np.array_equal(ids > 0, np.isin(frame.label, (1, 2, 3, 4)))
        assert all(np.ptp(frame.label[ids == i]) == 0 for i in np.unique(ids)[1:])


def test_calibrate_reports_every_rung_and_writes_a_rubric(flat, monkeypatch, capsys):
    monkeypatch.setattr(calibrate, "process_map", lambda function, jobs, _: map(function, jobs))
    Path("r.toml").write_text("[rules]\nmax_parameters = 5000")
    call(main, "calibrate", "--data", flat, "-i", 2, "--seeds", 1, "--write-rubric", "r.toml")
    printed = capsys.readouterr().out
    assert all(rung.name in printed for rung in RUNGS) and Image.open("calibration.png").width > 500
    rubric = load_rubric(Path("r.toml"))
    assert rubric.rules.max_parameters == 5000 and rubric.score != load_rubric().score
    assert "5000" in Path("r.old-1.toml").read_text()


def test_thresholds_lie_between_the_rungs():
    ious = [0.3, 0.41, 0.36, 0.44, 0.5, 0.8]
    scale = calibrate.propose(ious, load_rubric().score)
    assert [scale.zero_iou, scale.full_iou, *(t.iou for t in scale.extra_credit)] == [
        20,
        40,
        47,
        60,
        70,
    ]
    assert not calibrate.out_of_order(ious)
    (problem,) = calibrate.out_of_order([0.3, 0.41, 0.36, 0.52, 0.5, 0.8])
    assert "skips, class weights" in problem


@given(st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_any_ladder_gives_a_valid_rubric(ious):
    scale = calibrate.propose(ious, load_rubric().score)
    assert msgspec.convert(msgspec.to_builtins(scale), Scale).total(1) == 130
