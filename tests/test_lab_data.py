import json
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from PIL import Image

from labs.datasets import AERIAL_COLOURS, open_dataset
from labs.instances import read_things, split_things
from upconv.cli import UserError
from upconv.contract import VOID

REAL = ROOT.parent / "shared" / "data"


def put(path, pixels, palette=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.array([pixels], np.uint8))
    if palette:
        image.putpalette(palette)
    image.save(path)


def first_mask(dataset):
    return dataset.read(dataset.train[0])[1][0].tolist()


def test_voc_reads_indices():
    root = "set/VOCdevkit/VOC2007"
    put(f"{root}/JPEGImages/a.jpg", [0, 0, 0])
    put(f"{root}/SegmentationClass/a.png", [0, 20, 255], [9] * 768)
    Path(root, "ImageSets/Segmentation").mkdir(parents=True)
    for name in ("train", "val"):
        Path(root, f"ImageSets/Segmentation/{name}.txt").write_bytes(b"a\r\n\r\n")
    assert first_mask(open_dataset(Path("set"))) == [0, 20, VOID]


def test_aerial_reads_colours_and_holds_out_each_tiles_middle():
    for tile in ("Tile 1", "Tile 2"):
        for part in ("image_part_001", "image_part_005"):
            put(f"set/{tile}/images/{part}.jpg", [0, 0, 0])
            put(
                f"set/{tile}/masks/{part}.png",
                [0, 1, 2],
                [*AERIAL_COLOURS["water"], 0, 0, 0, *[155] * 3],
            )
    dataset = open_dataset(Path("set"))
    assert first_mask(dataset) == [4, VOID, VOID] and len(dataset.train) == len(dataset.valid) == 2


def test_mapillary_reads_indices_and_its_last_label_is_void():
    put("set/training/images/--a.jpg", [0, 0, 0])
    put("set/training/labels/--a.png", [3, 64, 65], [7] * 768)
    labels = [{"readable": f"label {i}", "color": [7, 7, 7]} for i in range(66)]
    Path("set/config.json").write_text(json.dumps({"labels": labels}))
    assert first_mask(open_dataset(Path("set"))) == [3, 64, VOID]


def test_plain_folders():
    put("set/images/a.jpg", [0, 0, 0])
    put("set/masks/a.png", [0, 1, 2])
    put("set/images/._a.png", [0])
    assert first_mask(open_dataset(Path("set"), "a,b", 2)) == [0, 1, VOID]
    assert first_mask(open_dataset(Path("set"), "a,b", 0)) == [VOID, 0, 1]
    with pytest.raises(UserError, match="Add --classes"):
        open_dataset(Path("set"))
    with pytest.raises(UserError, match=r"a\.png holds the id 2.*--void 2"):
        first_mask(open_dataset(Path("set"), "2"))
    put("set/masks/a.png", [(255, 0, 0)] * 3)
    with pytest.raises(UserError, match=r"a\.png is in colour"):
        first_mask(open_dataset(Path("set"), "2"))
    put("set/images/b.jpg", [0])
    with pytest.raises(UserError, match=r"b\.jpg has no mask"):
        open_dataset(Path("set"), "2")


def test_a_folder_of_instance_masks():
    put("set/images/a.png", [0] * 4)
    put("set/masks/a_mask.png", [0, 7, 7, 255])
    dataset = open_dataset(Path("set"), "background,thing")
    masks, classes = split_things(read_things(dataset, dataset.train[0])[1])
    assert masks[:, 0].int().tolist() == [[0, 1, 1, 0], [0, 0, 0, 1]] and classes.tolist() == [1, 1]


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real data sets")
@pytest.mark.parametrize(
    ("folder", "options", "classes", "images"),
    [
        ("aerial", (), 5, 72),
        ("streets", ("11", 11), 11, 468),
        ("samples/voc", (), 21, 3),
        ("samples/mapillary", (), 65, 1),
    ],
)
def test_real_files(folder, options, classes, images):
    dataset = open_dataset(REAL / folder, *options)
    assert (len(dataset.classes), len(dataset.train + dataset.valid)) == (classes, images)
    for pair in dataset.train[:3] + dataset.valid[:1]:
        ids = set(np.unique(dataset.read(pair)[1])) - {VOID}
        assert len(ids) > 1 and max(ids) < classes
