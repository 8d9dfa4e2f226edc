"""Every layout and kind of file gives the right masks, or a message that names the cause."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import REAL, call, put, real_data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from course.__main__ import main
from labs.instances import open_instances, split_things
from upconv.data import VOID, load_frames
from upconv.data.info import distinct_colours
from upconv.data.layouts import DataOptions, open_dataset
from upconv.data.legends import AERIAL
from upconv.errors import UserError

MASK = np.zeros((32, 48), np.uint8)
MASK[8:16, 8:24] = 1
GREY, ZERO = 40 + 160 * MASK, 0 * MASK
IMAGE = np.dstack([GREY] * 3)


def row(*values):
    return np.array([values], np.uint8)


def opened(*options, **more):
    return open_dataset(Path("set"), DataOptions(*options, **more))


def first_mask(dataset):
    return next(iter(dataset.splits["train"])).label[0].tolist()


def sizes(dataset):
    return {name: len(split) for name, split in dataset.splits.items()}


def turned(orientation):
    (exif := Image.Exif())[274] = orientation
    return {"image": np.rot90(IMAGE, {3: 2, 6: 1}[orientation]), "exif": exif, "image_end": ".JPG"}


KINDS = {
    "ids": {},
    "0 and 255": {"mask": MASK * 255},
    "ids from 1": {"mask": MASK + 1},
    "one bit": {"mask": MASK > 0},
    "colours": {"mask": np.dstack([MASK * 255, ZERO, ZERO])},
    "alpha": {"mask": np.dstack([ZERO, ZERO, ZERO, MASK * 255])},
    "alpha on white": {"mask": np.dstack([*[255 - MASK * 255] * 3, MASK * 255])},
    "JPEG": {"mask": MASK * 255, "mask_end": ".jpg"},
    "GIF": {"mask_end": "_mask.gif"},
    "TIFF": {"mask": MASK.astype(np.uint16) * 1000, "mask_end": "_label.TIF"},
    "dots": {"image_end": ".1 (a)[b].png", "mask_end": ".1 (a)[b]_mask.png"},
    "EXIF 3": turned(3),
    "EXIF 6": turned(6),
    "16 bits, low": {"image": GREY.astype(np.uint16), "image_end": ".tif"},
    "12 bits": {"image": GREY.astype(np.uint16) * 16, "image_end": ".png"},
    "float": {"image": GREY.astype(np.float32) / 255, "image_end": ".tif"},
}


def write_pairs(image=IMAGE, mask=MASK, image_end=".png", mask_end=".png", **options):
    for i in range(3):
        put(f"set/Images/{i}{image_end}", np.ascontiguousarray(image), **options)
        put(f"set/Masks/{i}{mask_end}", mask)


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_files(kind):
    write_pairs(**KINDS[kind])
    for frame in opened("2").splits["train"]:
        assert np.array_equal(frame.label, MASK)
        assert frame.image[MASK == 1].mean() - frame.image[MASK == 0].mean() > 120


def test_palettes_that_differ_between_files():
    write_pairs()
    for i in range(3):
        swapped = i == 1
        put(f"set/Masks/{i}.png", MASK ^ swapped, [255 * swapped, 0, 0, 255 - 255 * swapped, 0, 0])
    assert all(np.array_equal(frame.label, MASK) for frame in opened("2").splits["train"])


@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([".png", ".gif", ".tif", ".bmp"]))
def test_any_ids_come_back(tmp_path_factory, seed, classes, ending):
    folder, rng = tmp_path_factory.mktemp("ids"), np.random.default_rng(seed)
    masks = [rng.choice(rng.choice(classes, 3), (4, 9)).astype(np.uint8) for _ in range(2)]
    masks[0][0, 0] = 255
    for i, mask in enumerate(masks):
        put(folder / f"images/{i}.png", mask)
        put(folder / f"masks/{i}{ending}", mask)
    split = open_dataset(folder, DataOptions(str(classes), 255)).splits["train"]
    assert np.array_equal([frame.label for frame in split], masks)


@pytest.mark.parametrize(
    ("mask", "ending", "options", "words"),
    [
        (row(0, 1, 2), ".png", (), "Add --classes"),
        (row(0, 1, 2), ".png", ("2",), r"0\.png.*--void 2"),
        (row(0, 1, 255), ".png", ("3",), "give --void 255"),
        (row(0, 1, 2), ".jpg", ("3",), "JPEG"),
        (np.float32([[0, 0.5, 1]]), ".tif", ("2",), "fractions"),
        (row(0, 1, 1), "-other.png", ("2",), "has no mask.*--images"),
        (row(0, 1, 1), ".png", ("2", None, "*.png"), "together"),
        (row(0, 1, 1), ".png", ("2", None, "x/*", "Masks/*"), "matches no image"),
    ],
)
def test_what_is_unclear_gets_a_message(mask, ending, options, words):
    write_pairs(row(0, 0, 0), mask, mask_end=ending)
    with pytest.raises(UserError, match=words):
        first_mask(opened(*options))


def test_void_in_plain_folders():
    write_pairs(row(0, 0, 0), row(0, 1, 2))
    put("set/Images/._a.png", row(0))
    assert first_mask(opened("a,b", 2)) == [0, 1, VOID]
    assert first_mask(opened("a,b", 0)) == [VOID, 0, 1]


def test_patterns_pair_the_files_and_folders_give_the_splits():
    for split in ("Train/a", "val/a", "test/b"):
        put(f"set/{split}/1_im.jpg", IMAGE)
        put(f"set/{split}/1_seg.png", MASK)
        put(f"set/{split}/1_depth.png", GREY)
    dataset = opened("2", images="**/*_im.jpg", masks="**/*_seg.png")
    assert sizes(dataset) == {"train": 1, "valid": 1, "test": 1}


def voc(root, mask, palette=None):
    put(f"{root}/JPEGImages/a.jpg", row(0, 0, 0))
    put(f"{root}/JPEGImages/unlabelled.jpg", row(0, 0, 0))
    put(f"{root}/SegmentationClass/a.png", mask, palette)


def test_voc_reads_indices_and_options_apply():
    voc(root := "set/VOCdevkit/VOC2007", row(0, 20, 255), [9] * 768)
    Path(root, "ImageSets/Segmentation").mkdir(parents=True)
    for name in ("train", "val"):
        Path(root, f"ImageSets/Segmentation/{name}.txt").write_bytes(b"a\r\n\r\n")
    assert first_mask(opened()) == [0, 20, VOID] and opened().info.classes[20] == "tvmonitor"
    assert first_mask(opened(void=0)) == [VOID, 19, VOID] and len(opened(void=0).info.classes) == 20


def test_voc_like_folders_have_their_own_classes():
    voc("set", row(0, 1, 255), [0, 0, 0, 128, 0, 0, *[224] * 762])
    assert first_mask(opened("road,crack")) == [0, 1, VOID]
    Path("set/class_names.txt").write_text("_background_\ntraffic light\n")
    assert opened().info.classes == ("background", "traffic light")
    assert opened("a,b").info.classes == ("a", "b")
    with pytest.raises(UserError, match="--classes gives 3"):
        opened("3")
    voc("set", row((9, 8, 7), (0, 0, 0), (1, 2, 3)))
    Path("set/labelmap.txt").write_text(
        "# label:color_rgb\nbackground:0,0,0::\nb:9,8,7::\na:1,2,3::"
    )
    assert (opened().info.classes, first_mask(opened())) == (("background", "b", "a"), [1, 0, 2])


def test_aerial_reads_colours_and_holds_out_each_tiles_middle():
    for tile in ("Tile 1", "Tile 2"):
        for part in ("image_part_001", "image_part_005"):
            put(f"set/{tile}/images/{part}.jpg", row(0, 0, 0))
            put(
                f"set/{tile}/masks/{part}.png",
                row(0, 1, 2),
                [*AERIAL.colours[4], 0, 0, 0, *[155] * 3],
            )
    assert first_mask(opened()) == [4, VOID, VOID] and sizes(opened()) == {"train": 2, "valid": 2}


def test_mapillary_reads_indices_and_its_last_label_is_void():
    put("set/training/images/--a.jpg", row(0, 0, 0))
    put("set/training/labels/--a.png", row(3, 64, 65), [7] * 768)
    put("set/testing/images/b.jpg", row(0))
    labels = [{"readable": f"label {i}", "color": [7, 7, 7]} for i in range(66)]
    Path("set/config.json").write_text(json.dumps({"labels": labels}))
    assert first_mask(opened()) == [3, 64, VOID]


def test_cityscapes_agrees_with_torchvision():
    from torchvision.datasets import Cityscapes

    for split, ids in (("train", row(*range(34))), ("test", row(*[1] * 34))):
        put(f"set/leftImg8bit/{split}/city/{split}_0_leftImg8bit.png", ids)
        for kind in ("labelIds", "color", "instanceIds"):
            put(f"set/gtFine/{split}/city/{split}_0_gtFine_{kind}.png", ids)
    assert first_mask(opened()) == [label.train_id for label in Cityscapes.classes[:34]]
    names = tuple(label.name for label in Cityscapes.classes if not label.ignore_in_eval)
    assert opened().info.classes == names and sizes(opened()) == {"train": 1}


def test_ade20k():
    for split in ("training", "validation"):
        put(f"set/ADE/images/{split}/ADE_1.jpg", row(0, 0, 0))
        put(f"set/ADE/annotations/{split}/ADE_1.png", row(0, 1, 2))
    assert len(opened().info.classes) == 150
    lines = "Idx\tRatio\tTrain\tVal\tName\n1\t0.1\t9\t9\twall\n2\t0.1\t9\t9\tbuilding, edifice\n"
    Path("set/ADE/objectInfo150.txt").write_text(lines)
    assert (opened().info.classes, first_mask(opened())) == (("wall", "building"), [VOID, 0, 1])


def test_coco_polygons_and_run_lengths():
    things = [
        {"category_id": 7, "segmentation": [[8, 8, 24, 8, 24, 16, 8, 16]]},
        {"category_id": 3, "segmentation": {"size": [32, 48], "counts": [0, 32, 47 * 32]}},
    ]
    for split in ("train", "valid"):
        put(f"set/{split}/a.jpg", IMAGE)
        content = {
            "images": [{"id": 1, "file_name": "a.jpg", "height": 32, "width": 48}],
            "annotations": [thing | {"image_id": 1} for thing in things],
            "categories": [{"id": 7, "name": "box"}, {"id": 3, "name": "edge"}],
        }
        Path(f"set/{split}/_annotations.coco.json").write_text(json.dumps(content))
    (expected := 2 * MASK)[:, 0] = 1
    assert opened().info.classes == ("background", "edge", "box")
    assert np.array_equal(next(iter(opened().splits["valid"])).label, expected)


def test_a_folder_of_instance_masks():
    write_pairs(row(0, 0, 0, 0), row(0, 7, 7, 255))
    for void, things in ((None, [[0, 1, 1, 0], [0, 0, 0, 1]]), (255, [[0, 1, 1, 0]])):
        frame = next(iter(open_instances(Path("set"), DataOptions(void=void)).splits["train"]))
        masks, classes = split_things(frame.label)
        assert masks[:, 0].int().tolist() == things and set(classes.tolist()) == {1}


def test_converting_gives_one_size_measured_statistics_and_a_hidden_split(capsys):
    rng = np.random.default_rng(0)
    for i in range(12):
        put(f"set/images/{i}.png", rng.integers(200, size=(8 + i, 12, 3), dtype=np.uint8))
        put(f"set/masks/{i}.png", rng.choice(np.uint8([0, 2, 9]), (8 + i, 12)))
    options = ("--from", "set", "--classes", "a,b,c", "--void", 9)
    call(main, "data", "out", *options, "--size", "10x6")
    assert "holds these classes: b" in capsys.readouterr().out
    train, test = load_frames(Path("out"), "train"), load_frames(Path("out"), "test")
    assert train.images.shape == (7, 6, 10, 3) and len(test) == 2
    assert set(np.unique(train.labels)) == {0, 2, VOID} and train.info.classes == ("a", "b", "c")
    assert np.allclose(train.info.mean, train.images.mean((0, 1, 2)) / 255, atol=1e-3)
    assert np.allclose(train.info.std, train.images.std((0, 1, 2)) / 255, atol=1e-3)
    for more, words in ((("--seed", "x", *options), "does not go with"), (("--void", 1), "needs")):
        with pytest.raises(UserError, match=f"{words} --from"):
            call(main, "data", "other", *more)
    assert len(set(distinct_colours(255))) == 255


@real_data
@pytest.mark.parametrize(
    ("folder", "options", "name", "classes", "images"),
    [
        ("aerial", (), "water", 5, 72),
        ("streets", ("11", 11), "class 10", 11, 468),
        ("samples/voc", (), "aeroplane", 21, 3),
        ("samples/mapillary", (), "Curb", 65, 1),
        ("samples/roboflow", (), "elevator", 11, 9),
        ("samples/labelme", (), "potted plant", 21, 3),
        ("samples/coco", (), "potted plant", 21, 3),
        ("samples/cracks", (), "foreground", 2, 12),
    ],
)
def test_real_files(folder, options, name, classes, images):
    dataset = open_dataset(REAL / folder, DataOptions(*options))
    assert (len(dataset.info.classes), sum(sizes(dataset).values())) == (classes, images)
    assert name in dataset.info.classes
    for frame in dataset.splits["train"].subsample(2):
        ids = set(np.unique(frame.label)) - {VOID}
        assert len(ids) > 1 and max(ids) < classes
    if folder.startswith("samples"):
        call(main, "data", "out", "--from", REAL / folder, "--size", "64x48")
        assert load_frames(Path("out"), "train").info.classes == dataset.info.classes
        shutil.rmtree("out")


@real_data
def test_two_exports_of_the_same_labels_agree():
    coco, voc = (
        open_dataset(REAL / "samples" / name).splits["train"] for name in ("coco", "labelme")
    )
    for first, second in zip(coco, voc, strict=True):
        assert np.mean((first.label == second.label)[second.label != VOID]) > 0.97
