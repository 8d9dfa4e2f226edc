"""The classes of well-known data sets, and the files in which labelling tools list theirs."""

import csv
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from upconv.data.images import Colour
from upconv.data.info import VOID
from upconv.data.masks import Legend, value_of
from upconv.errors import UserError
from upconv.settings import read_text

PASCAL_CLASSES = """background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable
    dog horse motorbike person pottedplant sheep sofa train tvmonitor""".split()


def _of_ids(names: Mapping[int, str], void: Sequence[int] = ()) -> Legend:
    ids = dict.fromkeys(void, VOID) | {value: class_id for class_id, value in enumerate(names)}
    listed = list(names.values())
    return Legend([f"{n} {i}" if listed.count(n) > 1 else n for i, n in names.items()], ids)


def voc_legend(names: Sequence[str]) -> Legend:
    """Masks hold indices, or the colours that Pascal's palette has for them."""

    def colour(index: int) -> Colour:
        red, green, blue = (
            sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3))
            for channel in range(3)
        )
        return red, green, blue

    legend = _of_ids(dict(enumerate(names)), [255])
    by_colour = {value_of(colour(value)): class_id for value, class_id in legend.ids.items()}
    return replace(legend, ids={**by_colour, **legend.ids})


# The colours that the masks really use. The data set's own classes.json has others.
AERIAL = Legend.of_colours(
    ("building", "land", "road", "vegetation", "water"),
    ((60, 16, 152), (132, 41, 246), (110, 193, 228), (254, 221, 58), (226, 169, 41)),
    void=((155, 155, 155), (0, 0, 0)),
)
CITYSCAPES = _of_ids(  # the 19 classes of its benchmark, by their number in *_labelIds.png
    {7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole"}
    | {19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky"}
    | {24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train"}
    | {32: "motorcycle", 33: "bicycle"},
    void=[*range(34), 255],
)
ADE20K = _of_ids({i: f"class {i}" for i in range(1, 151)}, [0])  # where its list is missing


def _lines(path: Path) -> list[str]:
    return [x.strip() for x in read_text(path).splitlines() if x.strip() and x[0] != "#"]


def _labelme(path: Path) -> Legend:
    return voc_legend([name.strip("_") for name in _lines(path) if name != "__ignore__"])


def _cvat(path: Path) -> Legend:
    """Lines of name:r,g,b:parts:actions. A mask with one channel holds the line's number."""
    rows = [line.rsplit(":", 3) for line in _lines(path)]
    colours = [(int(r), int(g), int(b)) for r, g, b in (row[1].split(",") for row in rows)]
    if len(set(colours)) < len(colours):
        raise ValueError("two classes have the same colour")
    legend = Legend.of_colours([row[0] for row in rows], colours)
    return replace(legend, ids={**{i: i for i in range(len(rows))}, **legend.ids})


def _roboflow(path: Path) -> Legend:
    rows = list(csv.reader(_lines(path), skipinitialspace=True))[1:]
    return _of_ids({int(value): name.strip() for value, name in rows})


def _ade20k(path: Path) -> Legend:
    """Lines of index, three figures, and a list of synonyms."""
    rows = [line.split(maxsplit=4) for line in _lines(path)[1:]]
    return _of_ids({int(row[0]): re.split("[,;]", row[4])[0] for row in rows}, [0])


def _mapillary(path: Path) -> Legend:
    *labels, _void = json.loads(read_text(path))["labels"]
    legend = _of_ids({i: str(label["readable"]) for i, label in enumerate(labels)}, [len(labels)])
    return replace(legend, colours=[(r, g, b) for r, g, b in (x["color"] for x in labels)])


CLASS_LISTS: dict[str, tuple[str, Callable[[Path], Legend]]] = {  # by file name
    "labelmap.txt": ("CVAT", _cvat),
    "class_names.txt": ("labelme", _labelme),
    "_classes.csv": ("Roboflow", _roboflow),
    "objectInfo150.txt": ("ADE20K", _ade20k),
    "config_v1.2.json": ("Mapillary", _mapillary),
    "config.json": ("Mapillary", _mapillary),
}


def listed_legend(folders: Sequence[Path]) -> tuple[str, Legend] | None:
    """The layout's name and the legend, if one of these folders has a list of classes."""
    for name, (layout, read) in CLASS_LISTS.items():
        paths = [folder / name for folder in folders if (folder / name).is_file()]
        legends = []
        for path in paths:
            if layout != "Mapillary" or '"readable"' in read_text(path):
                try:
                    legends.append(read(path))
                except (ValueError, LookupError, TypeError) as error:
                    raise UserError(
                        f"{path} is not {layout}'s list of classes: {error}."
                    ) from error
                if legends[-1] != legends[0]:
                    raise UserError(f"{path} and {paths[0]} list different classes. Export again.")
        if legends:
            return layout, legends[0]
    return None
