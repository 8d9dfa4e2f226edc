"""Open a data set in any layout. docs/data.md lists the layouts."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from upconv.data import legends, pairing
from upconv.data.coco import Coco, find_coco_files
from upconv.data.dataset import IMAGE_END, Dataset, Sample, Split, course_legend, course_samples
from upconv.data.images import Pixels, list_images
from upconv.data.info import VOID, DatasetInfo, distinct_colours, read_info
from upconv.data.masks import Legend, find_legend
from upconv.data.pairing import Splits
from upconv.errors import UserError
from upconv.settings import read_text


@dataclass(frozen=True)
class DataOptions:
    classes: str | None = None  # a count, or names joined by commas
    void: int | None = None
    images: str | None = None  # a pattern
    masks: str | None = None
    usual_names: tuple[str, ...] | None = None  # for masks that nothing else explains

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> "DataOptions":
        return cls(args.classes, args.void, args.images, args.masks)

    def names(self) -> list[str] | None:
        if self.classes is None:
            return None
        names = [name.strip() for name in self.classes.split(",")]
        if self.classes.isdecimal():
            names = [f"class {i}" for i in range(min(int(self.classes), VOID + 1))]
        if not 0 < len(names) <= VOID or len(set(names) - {""}) < len(names):
            raise UserError(f"--classes needs from 1 to {VOID} classes with different names.")
        return names


def _read_file(legend: Legend, sample: Sample) -> Pixels:
    return legend.read(sample.mask)


@dataclass(frozen=True)
class Layout:
    name: str
    splits: Splits
    legend: Legend | None = None  # if the data set says what its masks mean
    read_mask: Callable[[Legend, Sample], Pixels] = _read_file


def _voc(root: Path, files: Sequence[Path]) -> Splits:
    """Pascal's JPEGImages/ also holds photos without a mask, which are left out."""

    def by_name(name: str) -> dict[str, Path]:
        inside = (path for path in files if path.is_relative_to(root / name))
        return {p.relative_to(root / name).with_suffix("").as_posix(): p for p in inside}

    images, masks = by_name("JPEGImages"), by_name("SegmentationClass")
    lists = {
        split: path
        for path in sorted(root.glob("ImageSets/Segmentation/*.txt"))
        if (split := pairing.SPLIT_NAMES.get(path.stem.lower()))
    }
    names = {
        split: [line.strip() for line in read_text(path).splitlines() if line.strip()]
        for split, path in lists.items()
    }
    if masks.keys().isdisjoint(names.get("test", ())):  # Pascal withholds those masks
        names.pop("test", None)
    listed = {name for stems in names.values() for name in stems}
    names.setdefault("train", [name for name in masks if name not in listed])
    for stems in names.values():
        for name in stems:
            if name not in images or name not in masks:
                where = root / ("SegmentationClass" if name in images else "JPEGImages")
                raise UserError(
                    f"{where} has no file for {name}. Add it, or export the images too."
                )
    return {
        split: [Sample(n, images[n], masks[n]) for n in found] for split, found in names.items()
    }


def _cityscapes(folder: Path, files: Sequence[Path]) -> Layout:
    def key(ending: str) -> pairing.Key:
        return lambda path: path.name.removesuffix(ending) if path.name.endswith(ending) else None

    splits = pairing.pair_up(folder, files, key("_leftImg8bit.png"), key("_gtFine_labelIds.png"))
    if all((legends.CITYSCAPES.read(s.mask) == VOID).all() for s in splits.get("test", ())[:3]):
        splits.pop("test", None)  # the public test masks are blank
    return Layout("Cityscapes", splits, legends.CITYSCAPES)


def recognise(folder: Path, options: DataOptions) -> Layout:
    course = [
        name for name in ("train", "valid", "test") if any(folder.glob(f"{name}/*{IMAGE_END}"))
    ]
    if (options.images is None) != (options.masks is None):
        raise UserError("Give --images and --masks together.")
    if not options.images and (course or any(folder.glob(f"*{IMAGE_END}"))):
        splits = {name: course_samples(folder / name) for name in course}
        info = read_info(folder if course else folder.resolve().parent)  # or it is a lone split
        return Layout("course", splits or {"train": course_samples(folder)}, course_legend(info))

    files, name, root, legend = list_images(folder), "plain", folder, None
    parents = sorted(
        {parent for path in {f.parent for f in files} for parent in (path, *path.parents)}
    )
    parents = [parent for parent in parents if parent.is_relative_to(folder)]
    if options.images and options.masks:
        splits = pairing.pair_by_patterns(folder, files, options.images, options.masks)
    elif voc := [parent.parent for parent in parents if parent.name == "SegmentationClass"]:
        name, root, splits = "VOC", voc[-1], {}
        for part in voc:  # one for each split, or one for each year, of which the last is taken
            split = pairing.split_of(part.relative_to(folder) / "file")
            found = _voc(part, files)
            splits |= found if split == "train" else {split: [s for x in found.values() for s in x]}
        is_pascal = not options.classes and len(options.usual_names or range(21)) == 21
        legend = legends.voc_legend(legends.PASCAL_CLASSES) if is_pascal else None
    elif any(path.name.endswith("_gtFine_labelIds.png") for path in files):
        return _cityscapes(folder, files)
    else:
        keys = pairing.usual_keys(folder, files)
        has_masks = any(keys[1](path.relative_to(folder)) for path in files)
        if not has_masks and (annotations := find_coco_files(folder)):
            coco = Coco(folder, annotations, files)
            return Layout("COCO", coco.splits, coco.legend, coco.read_mask)
        splits = pairing.pair_up(folder, files, *keys)
        if any(folder.glob("Tile */images")):
            tiles, middle = splits["train"], "image_part_005"
            valid = [sample for sample in tiles if sample.image.stem == middle]
            splits = {"train": [sample for sample in tiles if sample not in valid], "valid": valid}
            name, legend = "aerial", legends.AERIAL
        elif files and all(path.name.startswith("ADE_") for path in files):
            name, legend = "ADE20K", legends.ADE20K
    near = [root, *(p for p in parents if len(p.relative_to(folder).parts) <= 1)]
    if name != "aerial" and (listed := legends.listed_legend(near)):
        name, legend = listed
    return Layout(name, splits, legend)


def _apply_options(legend: Legend, options: DataOptions, folder: Path) -> Legend:
    """--void drops one of the data set's own classes, and --classes renames the others."""
    if options.void is not None:
        legend = legend.with_void(options.void)
    if (names := options.names()) and len(names) != len(legend.names):
        raise UserError(
            f"--classes gives {len(names)} classes, but {folder} has {len(legend.names)}: "
            f"{', '.join(legend.names)}. Leave out --classes, or give a name for each."
        )
    keep_names = names is None or str(options.classes).isdecimal()
    return legend if keep_names else replace(legend, names=names or ())


def open_dataset(folder: Path, options: DataOptions | None = None) -> Dataset:
    options = options or DataOptions()
    layout = recognise(folder, options)
    if not (masks := [sample.mask for split in layout.splits.values() for sample in split]):
        raise UserError(
            f"{folder} has no images with masks in a layout that Upconv knows. Put the files in "
            f"images/ and masks/ there. {pairing.PATTERNS}"
        )
    if layout.legend:
        legend = _apply_options(layout.legend, options, folder)
    else:
        legend = find_legend(
            masks, options.names() or options.usual_names, options.void, layout.name == "VOC"
        )
    colours = legend.colours or distinct_colours(len(legend.names))
    try:
        info = msgspec.structs.replace(
            read_info(folder) if layout.name == "course" else DatasetInfo(),
            classes=tuple(legend.names),
            colours=tuple(colours),
        )
    except ValueError as error:
        raise UserError(f"{folder}: {error}.") from error
    read_mask = partial(layout.read_mask, legend)
    splits = {
        name: Split(folder, info, layout.splits[name], read_mask)
        for name in ("train", "valid", "test")
        if layout.splits.get(name)
    }
    return Dataset(folder, layout.name, info, splits)
