import json
import os

import numpy as np
import pytest
from helpers import paint_frames
from PIL import Image

from upconv.cli import find_data
from upconv.data.cache import load_frames, stream_frames
from upconv.data.crops import Cropper
from upconv.data.dataset import Split, open_split
from upconv.data.info import VOID
from upconv.errors import UserError


@pytest.mark.parametrize("mode", ["RGBA", "P", "L", "LA", "1", "I;16"])
def test_every_png_mode_reads_the_same(tmp_path, mode):
    data = tmp_path / "my [données] set"
    labels = paint_frames(data / "train", 2, classes=6 if mode in ("RGBA", "P") else 2)
    for path in (data / "train").iterdir():
        image = Image.open(path)
        if mode not in ("RGBA", "P"):  # grey holds only background and tile
            image = Image.fromarray(np.asarray(image)[..., 0])
        if mode == "I;16":
            image = Image.fromarray(np.asarray(image).astype(np.uint16) * 257)
        (image.quantize(6) if mode == "P" else image.convert(mode)).save(path)
    for stray in (".DS_Store", "._00000-img.png", "Thumbs.db"):
        (data / "train" / stray).write_bytes(b"junk")
    (data / "train" / "__MACOSX").mkdir()
    frames = load_frames(data, "train")
    assert np.array_equal(frames.labels, labels if mode in ("RGBA", "P") else labels * 5)
    assert set(np.unique(frames.images)) == {0, 255}


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("00001-lbl.png", os.remove, "is missing"),
        ("00001-img.png", os.remove, "is missing"),
        ("00001-lbl.png", lambda p: Image.new("RGB", (9, 9)).save(p), "same size"),
        ("00001-img.png", lambda p: p.write_bytes(p.read_bytes()[:90]), "Cannot read"),
        ("00001-img.png", lambda p: p.write_bytes(b""), "Cannot read"),
        ("00001-img.png", lambda p: Image.new("1", (8100, 8100)).save(p), "more than"),
        ("00001-lbl.png", lambda p: Image.new("RGB", (48, 32), (1, 2, 3)).save(p), "(1, 2, 3)"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, damage, words):
    paint_frames(tmp_path / "set" / "train", 3)
    damage(tmp_path / "set" / "train" / name)
    with pytest.raises(UserError) as error:
        load_frames(tmp_path / "set", "train")
    assert name in str(error.value) and words in str(error.value)


def test_the_cache_follows_the_files(tmp_path):
    paint_frames(tmp_path / "set" / "train", 2)
    assert load_frames(tmp_path / "set", "train").labels[1].any()
    Image.new("RGB", (48, 32)).save(tmp_path / "set" / "train" / "00001-lbl.png")
    assert not load_frames(tmp_path / "set", "train").labels[1].any()
    assert len(list((tmp_path / "data" / "cache").iterdir())) == 1


def test_streamed_frames_are_the_files_own(tmp_path, monkeypatch):
    labels = paint_frames(tmp_path / "set" / "valid", 3)
    split = open_split(tmp_path / "set", "valid")
    decoded = list(stream_frames(split))
    assert not (tmp_path / "data").exists()  # only training fills the cache
    load_frames(tmp_path / "set", "valid")
    with monkeypatch.context() as patch:
        patch.delattr(Split, "read")
        for cached, frame, label in zip(stream_frames(split), decoded, labels, strict=True):
            assert cached.name == frame.name and np.array_equal(cached.image, frame.image)
            assert np.array_equal(cached.label, label)
    Image.new("RGB", (48, 32)).save(tmp_path / "set" / "valid" / "00001-lbl.png")
    assert not list(stream_frames(split))[1].label.any()


@pytest.mark.parametrize("part", ["images.npy", "labels.npy", "counts.npy"])
def test_a_part_of_a_cache_is_made_again(tmp_path, part):
    labels = paint_frames(tmp_path / "set" / "valid", 2)
    load_frames(tmp_path / "set", "valid")
    (path,) = tmp_path.glob(f"data/cache/*/{part}")
    path.unlink() if part == "counts.npy" else os.truncate(path, 200)
    streamed = [frame.label for frame in stream_frames(open_split(tmp_path / "set", "valid"))]
    assert np.array_equal(streamed, labels)
    assert np.array_equal(load_frames(tmp_path / "set", "valid").labels, labels)


def test_which_data_is_used(tmp_path):
    with pytest.raises(UserError, match="no folder"):
        find_data(tmp_path / "typo")
    assert not (tmp_path / "data").exists()
    paint_frames(tmp_path / "data" / "builtin" / "train", 2)
    assert find_data(None).as_posix() == "data/builtin"
    paint_frames(tmp_path / "data" / "train", 1)
    assert find_data(None).as_posix() == "data"
    with pytest.raises(UserError, match="no valid/"):
        open_split(find_data(None), "valid")


def test_crops_hold_their_class_and_match_their_labels(game, flat):
    rng = np.random.default_rng(0)
    cropper = Cropper(load_frames(game, "train"))
    _, labels = cropper.crop(rng, cropper.random_pixels(rng, 50, {3: 1.0}), 24, flip=True)
    assert (labels == 3).any((1, 2)).all()
    cropper = Cropper(load_frames(flat, "train"))
    images, labels = cropper.crop(rng, cropper.random_pixels(rng, 20, {}), 40, flip=True)
    assert labels.shape == (20, 32, 40)
    assert np.array_equal(images.any(3), labels > 0)


def test_a_set_may_lack_a_class(tmp_path):
    paint_frames(tmp_path / "set" / "train", 2, classes=3)
    frames = load_frames(tmp_path / "set", "train")
    assert len(Cropper(frames).random_pixels(np.random.default_rng(0), 4, {4: 1.0})) == 4


@pytest.mark.parametrize(
    ("chances", "words"),
    [
        ({1: -0.1}, "0 or more"),
        ({1: 0.7, 2: 0.6}, "add up to 1.3"),
        ({6: 0.1}, "no class"),
        ({"enemy": 0.1}, r"1 \(enemy\)"),
        ({1: float("nan")}, "0 or more"),
    ],
)
def test_bad_crop_chances_are_errors(flat, chances, words):
    with pytest.raises(UserError, match=words):
        Cropper(load_frames(flat, "train")).random_pixels(np.random.default_rng(0), 4, chances)


def test_a_data_set_names_its_own_classes_and_void(tmp_path):
    labels = paint_frames(tmp_path / "set" / "train", 2, classes=3)
    info = {"classes": ["kart", "road"], "colours": [[255, 0, 0], [0, 255, 0]], "void": [0, 0, 0]}
    (tmp_path / "set" / "dataset.json").write_text(json.dumps(info))
    frames = load_frames(tmp_path / "set", "train")
    assert np.array_equal(frames.labels, np.array([VOID, 0, 1])[labels])
    pixels = Cropper(frames).random_pixels(np.random.default_rng(0), 50, {})
    assert all(frames.labels[pixel] != VOID for pixel in pixels)
    for change, words in (
        ({"colors": []}, "Did you mean colours"),
        ({"classes": ["a"]}, "one colour for each"),
        ({"void": [0, 255, 0]}, "colour of its own"),
        ({"std": [1, 0, 1]}, "std"),
    ):
        (tmp_path / "set" / "dataset.json").write_text(json.dumps(info | change))
        with pytest.raises(UserError, match=f"dataset.json.*{words}"):
            open_split(tmp_path / "set", "train")
