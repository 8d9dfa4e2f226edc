"""COCO JSON: polygons or run lengths for each thing, drawn into masks by pycocotools."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from upconv.data.dataset import Sample
from upconv.data.images import MAX_PIXELS, Pixels
from upconv.data.masks import Legend
from upconv.data.pairing import SPLIT_NAMES, Splits
from upconv.errors import UserError

FILES = ("annotations/instances_*.json", "*.json", "*/*annotation*.json", "annotations/*.json")


def find_coco_files(folder: Path) -> list[Path]:
    for pattern in FILES:
        paths = [path for path in sorted(folder.glob(pattern)) if not path.name.startswith(".")]
        if found := [path for path in paths if b'"category_id"' in path.read_bytes()]:
            return found
    return []


class Coco:
    def __init__(self, folder: Path, files: Sequence[Path], images: Sequence[Path]) -> None:
        self.splits: Splits = defaultdict(list)
        self.things: dict[Path, tuple[int, int, list[dict[str, Any]]]] = {}
        self.by_name = defaultdict(list)
        for path in images:
            self.by_name[path.name].append(path)
        self.names = ["background"]  # what no annotation covers
        for path in files:
            try:
                self._add(folder, path, json.loads(path.read_bytes()))
            except (ValueError, KeyError, TypeError) as error:
                raise UserError(f"{path} is not COCO JSON with masks: {error!r}.") from error
        self.legend = Legend(self.names, {i: i for i in range(len(self.names))})

    def _find_image(self, name: str, beside: Path) -> Path:
        wanted = PurePosixPath(name.replace("\\", "/"))
        found = self.by_name[wanted.name]
        if len(found) > 1:
            found = [path for path in found if path == beside.parent / wanted] or [
                path for path in found if path.parts[-len(wanted.parts) :] == wanted.parts
            ]
        if len(found) != 1:
            raise UserError(f"{beside} lists {name}, but there are {len(found)} such images.")
        return found[0]

    def _add(self, folder: Path, path: Path, content: dict[str, Any]) -> None:
        class_of = {}
        for category in sorted(content["categories"], key=lambda category: category["id"]):
            name = str(category["name"])
            name = "background" if name.strip("_").lower() == "background" else name
            self.names += [name] * (name not in self.names)
            class_of[category["id"]] = self.names.index(name)
        things = defaultdict(list)
        for thing in content["annotations"]:
            if not thing.get("segmentation"):
                raise ValueError(f"annotation {thing.get('id')} has a box but no segmentation")
            things[thing["image_id"]].append(thing | {"class": class_of[thing["category_id"]]})
        words = re.findall("[a-z]+", path.relative_to(folder).as_posix().lower())
        split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "train")
        for entry in sorted(content["images"], key=lambda entry: entry["file_name"]):
            image = self._find_image(entry["file_name"], path)
            size = entry["height"], entry["width"]
            if image in self.things or size[0] * size[1] > MAX_PIXELS:
                raise ValueError(f"{image} is listed twice, or is too large")
            self.things[image] = *size, things[entry["id"]]
            name = image.relative_to(folder).with_suffix("").as_posix()
            self.splits[split].append(Sample(name, image, path))

    def read_mask(self, legend: Legend, sample: Sample) -> Pixels:
        """A later annotation covers an earlier one."""
        from pycocotools import mask as coco_masks

        height, width, things = self.things[sample.image]
        ids = np.full((height, width), legend.ids[0], np.uint8)
        for thing in things:
            shape = thing["segmentation"]
            if isinstance(shape, list):
                if not (polygons := [points for points in shape if len(points) >= 6]):
                    continue
                shape = coco_masks.merge(coco_masks.frPyObjects(polygons, height, width))
            elif shape["size"] != [height, width]:
                raise UserError(f"In {sample.mask}, a mask of {sample.image} has another size.")
            elif isinstance(shape["counts"], list):
                shape = coco_masks.frPyObjects(shape, height, width)
            ids[coco_masks.decode(shape) > 0] = legend.ids[thing["class"]]
        return ids
