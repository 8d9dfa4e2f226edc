"""Recognise a data set from its folder. Nothing is decoded until it is needed."""

import colorsys
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from upconv.cli import UserError
from upconv.contract import CLASSES, COLOURS, VOID
from upconv.dataset import CLASS_OF_COLOUR, Split
from upconv.files import is_stray
from upconv.images import (
    Colour,
    Pixels,
    open_image,
    read_colour_mask,
    read_rgb,
    require_same_size,
)

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
VOC_CLASSES = """background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog
    horse motorbike person pottedplant sheep sofa train tvmonitor""".split()
# The colours that the masks really use. The data set's own classes.json has others.
AERIAL_COLOURS = {
    "building": (0x3C, 0x10, 0x98),
    "land": (0x84, 0x29, 0xF6),
    "road": (0x6E, 0xC1, 0xE4),
    "vegetation": (0xFE, 0xDD, 0x3A),
    "water": (0xE2, 0xA9, 0x29),
}
AERIAL_VOID = ((0x9B, 0x9B, 0x9B), (0, 0, 0))

Pair = tuple[Path, Path]  # image, mask


@dataclass(frozen=True)
class Dataset:
    folder: Path
    kind: str
    classes: Sequence[str]
    colours: Sequence[Colour]
    train: list[Pair]
    valid: list[Pair]
    read_mask: Callable[[Path], Pixels]  # class ids, and VOID

    def read(self, pair: Pair) -> tuple[Pixels, Pixels]:
        image, mask = read_rgb(pair[0]), self.read_mask(pair[1])
        require_same_size(image, pair[0], mask, pair[1])
        return image, mask

    def fingerprint(self) -> str:
        """Changes when a file or the meaning of the masks does."""
        stats = [path.stat() for pair in self.train + self.valid for path in pair]
        files = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
        facts = (self.classes, getattr(self.read_mask, "keywords", None), len(self.valid), files)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def spread(pairs: Sequence[Pair], count: int) -> list[Pair]:
    """Up to `count` pairs from all over the list."""
    return [pairs[int(i)] for i in np.linspace(0, len(pairs) - 1, min(count, len(pairs)))]


def distinct_colours(count: int) -> list[Colour]:
    shades = (colorsys.hsv_to_rgb(0.55 + i * 0.382, 0.7, 1 - i % 3 * 0.24) for i in range(count))
    return [(int(255 * r), int(255 * g), int(255 * b)) for r, g, b in shades]


def read_ids(path: Path) -> NDArray[np.int32]:
    """A mask's numbers: grey levels, or palette indices whatever their colours."""
    image = open_image(path)
    ids = np.asarray(image).astype(np.int32)
    if ids.ndim == 3 and image.mode != "LA" and np.ptp(ids[..., :3], axis=2).any():
        raise UserError(f"{path} is in colour. Save masks as greyscale or palette PNGs of ids.")
    return ids if ids.ndim == 2 else ids[..., 0]


def read_id_mask(path: Path, classes: int, void: int | None) -> Pixels:
    """The classes take the ids from 0 upwards, skipping `void`."""
    ids = read_ids(path)
    known = [i for i in range(classes + 1) if i != void][:classes]
    is_void = ids == (-1 if void is None else void)
    if (unknown := ~is_void & ((ids > known[-1]) | (ids < 0))).any():
        value = ids[unknown][0]
        raise UserError(
            f"{path} holds the id {value}, but the {classes} classes end at {known[-1]}. Give more "
            f"--classes, or --void {value} if those pixels count nowhere."
        )
    shifted = ids if void is None else ids - (ids > void)
    return np.where(is_void, VOID, shifted).astype(np.uint8)


def list_images(folder: Path, pattern: str = "*") -> list[Path]:
    return [
        path
        for path in sorted(folder.glob(pattern))
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not is_stray(PurePath(path.relative_to(folder)))
    ]


def _pair_up(images: Path, masks: Path) -> list[Pair]:
    mask_of = {path.stem.removesuffix("_mask"): path for path in list_images(masks)}
    pairs = []
    for image in list_images(images):
        if (stem := image.stem.removesuffix("_mask")) not in mask_of:
            raise UserError(f"{image} has no mask of its own in {masks}. Add {stem}.png there.")
        pairs.append((image, mask_of.pop(stem)))
    if mask_of:
        raise UserError(
            f"{min(mask_of.values())} has no image in {images}. Add it, or remove this."
        )
    return pairs


def _splits(folder: Path, masks: str) -> tuple[list[Pair], list[Pair]]:
    """Training and validation pairs. Without a validation folder, every fifth pair is held out."""

    def first(*names: str) -> list[Pair]:
        found = [folder / name for name in names if (folder / name / "images").is_dir()]
        return _pair_up(found[0] / "images", found[0] / masks) if found else []

    train, valid = first("train", "training", "."), first("valid", "val", "validation")
    if not valid and len(train) > 1:
        return [pair for i, pair in enumerate(train) if i % 5], train[::5]
    return train, valid


def _course(folder: Path) -> Dataset:
    splits = Split(folder, "train"), Split(folder, "valid")
    train, valid = ([split.paths(name) for name in split.names] for split in splits)
    read = partial(read_colour_mask, class_of=CLASS_OF_COLOUR)
    return Dataset(folder, "course", CLASSES, COLOURS, train, valid, read)


def _voc(folder: Path) -> Dataset:
    def listed(name: str) -> list[Pair]:
        path = folder / "ImageSets" / "Segmentation" / name
        stems = path.read_text(encoding="utf-8-sig", errors="replace").split()
        pairs = [
            (folder / "JPEGImages" / f"{stem}.jpg", folder / "SegmentationClass" / f"{stem}.png")
            for stem in stems
        ]
        if missing := [file for pair in pairs for file in pair if not file.is_file()]:
            raise UserError(f"{missing[0]} is missing, but {path} lists it.")
        return pairs

    read, colours = partial(read_id_mask, classes=21, void=255), [(0, 0, 0), *distinct_colours(20)]
    return Dataset(
        folder, "VOC", VOC_CLASSES, colours, listed("train.txt"), listed("val.txt"), read
    )


def _aerial(folder: Path) -> Dataset:
    tiles = [images.parent for images in sorted(folder.glob("Tile */images"))]
    pairs = [pair for tile in tiles for pair in _pair_up(tile / "images", tile / "masks")]
    valid = [pair for pair in pairs if pair[0].stem == "image_part_005"]  # each tile's middle
    colours = list(AERIAL_COLOURS.values())
    class_of = {colour: i for i, colour in enumerate(colours)} | dict.fromkeys(AERIAL_VOID, VOID)
    train, read = [p for p in pairs if p not in valid], partial(read_colour_mask, class_of=class_of)
    return Dataset(folder, "aerial", list(AERIAL_COLOURS), colours, train, valid, read)


def _mapillary(folder: Path, config: Path) -> Dataset:
    try:
        *labels, _void = json.loads(config.read_text(encoding="utf-8-sig"))["labels"]
        names = [str(label["readable"]) for label in labels]
        colours = [(r, g, b) for r, g, b in (label["color"] for label in labels)]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{config} is not Mapillary's list of labels: {error!r}.") from error
    read = partial(read_id_mask, classes=len(names), void=len(names))
    masks = "labels" if config.name == "config.json" else "v1.2/labels"
    return Dataset(folder, "Mapillary", names, colours, *_splits(folder, masks), read)


def _plain(folder: Path, classes: str | None, void: int | None) -> Dataset:
    if classes is None:
        raise UserError(
            f"{folder} has images/ and masks/, which do not say what the ids mean. Add "
            "--classes 11 or --classes sky,road,car, and --void ID if one id counts nowhere."
        )
    names = [name.strip() for name in classes.split(",")]
    if classes.isdecimal():
        names = [f"class {i}" for i in range(min(int(classes), VOID + 1))]
    if not 0 < len(names) <= VOID or len(set(names)) < len(names) or not all(names):
        raise UserError(f"--classes needs from 1 to {VOID} classes with different names.")
    read, colours = (
        partial(read_id_mask, classes=len(names), void=void),
        distinct_colours(len(names)),
    )
    return Dataset(folder, "plain", names, colours, *_splits(folder, "masks"), read)


def _recognise(folder: Path, classes: str | None, void: int | None) -> Dataset:
    def find(*patterns: str) -> Path | None:
        return next((path for p in patterns for path in sorted(folder.glob(p), reverse=True)), None)

    if find("train/*-img.png"):
        return _course(folder)
    if voc := find("SegmentationClass", "VOC*/SegmentationClass", "VOCdevkit/*/SegmentationClass"):
        return _voc(voc.parent)
    if find("Tile */images"):
        return _aerial(folder)
    if find("training/labels", "training/v1.2") and (
        config := find("config.json", "config_v1.2.json")
    ):
        return _mapillary(folder, config)
    if find("images", "train/images", "training/images"):
        return _plain(folder, classes, void)
    raise UserError(
        f"{folder} is not a data set that the labs know. Put your files in images/ and masks/ "
        "there; docs/labs.md lists the other layouts."
    )


def open_dataset(folder: Path, classes: str | None = None, void: int | None = None) -> Dataset:
    dataset = _recognise(folder, classes, void)
    if not dataset.train:
        raise UserError(f"{folder} has no training images.")
    return dataset
