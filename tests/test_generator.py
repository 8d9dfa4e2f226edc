from pathlib import Path

import numpy as np
import pytest
from helpers import call, python
from PIL import Image

from course.__main__ import main
from upconv.cli import UserError
from upconv.dataset import Split
from upconv.frames import load_frames
from upconv.game.generate import write_splits
from upconv.game.paint import hue_turn
from upconv.game.worlds import make_art

REAL_SHARES = np.array([66.09, 0.453, 1.699, 0.0073, 0.356, 31.40]) / 100


def make(name, *options):
    call(main, "data", name, "--train", 17, "--valid", 1, "--test", 1, *options)
    return {split: load_frames(Path(name), split) for split in ("train", "valid", "test")}


def test_the_seed_decides_what_is_public_and_the_secret_decides_test():
    first, again = make("a", "--seed", "x", "-j", 1), make("b", "--seed", "x", "-j", 3)
    repeated = make("c", "--seed", "x", "--secret", "a/test-secret.txt")
    other = make("d", "--seed", "y")
    for split in ("train", "valid"):
        assert np.array_equal(first[split].images, again[split].images)
        assert np.array_equal(first[split].labels, again[split].labels)
        assert not np.array_equal(first[split].images, other[split].images)
    assert not np.array_equal(first["test"].labels, again["test"].labels)
    assert np.array_equal(first["test"].images, repeated["test"].images)
    assert len({frames.labels[0].tobytes() for frames in first.values()}) == 3
    assert all(frames.counts.sum(0).all() for frames in (*first.values(), *other.values()))
    assert Path("a/test-secret.txt").read_text().strip() not in Path("a/dataset.json").read_text()


@pytest.mark.parametrize("mirror", [False, True])
def test_a_terms_tint_keeps_greys_and_distances(mirror):
    matrix = np.reshape(hue_turn(77, mirror), (3, 4))[:, :3]
    assert np.allclose(matrix @ matrix.T, np.eye(3)) and np.allclose(matrix.sum(1), 1)
    assert not np.allclose(make_art("a").tint, make_art("b").tint, atol=0.1)


def test_other_data_is_never_overwritten(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    with pytest.raises(UserError, match="not empty"):
        make("mine")
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["notes.txt"]


def test_class_shares_are_within_a_factor_of_two_of_the_real_ones(tmp_path):
    write_splits(tmp_path, "shares", {"train": 160})
    ratio = load_frames(tmp_path, "train").shares / REAL_SHARES
    assert ((ratio > 0.5) & (ratio < 2)).all(), ratio


def test_instances_cover_the_four_small_classes_with_one_class_each(game):
    for frame in Split(game, "train"):
        ids = np.asarray(Image.open(game / "train" / f"{frame.name}-ins.png"))
        assert np.array_equal(ids > 0, np.isin(frame.label, (1, 2, 3, 4)))
        assert all(np.ptp(frame.label[ids == i]) == 0 for i in np.unique(ids)[1:])


def test_calibrate_reports_every_rung(flat, tmp_path):
    printed = python("-m", "course", "calibrate", "--data", flat, "-i", 2, "--seeds", 2)
    assert sum(line.count("%") == 2 for line in printed.splitlines() if "Training" not in line) == 5
    assert Image.open(tmp_path / "calibration.png").width > 500
