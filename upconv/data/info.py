"""What a data set says about its task: classes, colours, void and normalisation."""

import colorsys
import json
from pathlib import Path
from typing import Annotated

import msgspec

from upconv.data.images import Colour
from upconv.errors import UserError
from upconv.files import write_text
from upconv.settings import convert, read_text

VOID = 255  # in an array of class ids, a pixel that every loss and score ignores
INFO_FILE, DATA_FORMAT = "dataset.json", 2
Positive = Annotated[float, msgspec.Meta(gt=0)]


class DatasetInfo(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The content of dataset.json. What it leaves out is as in the original course."""

    format: Annotated[int, msgspec.Meta(le=DATA_FORMAT)] = DATA_FORMAT
    classes: tuple[str, ...] = ("background", "enemy", "object", "power-up", "player", "tile")
    colours: tuple[Colour, ...] = (  # of each class, in a *-lbl.png file
        *((0, 0, 0), (255, 0, 0), (0, 255, 0)),
        *((255, 255, 0), (0, 0, 255), (255, 255, 255)),
    )
    void: Colour | None = None  # the colour of VOID there
    mean: tuple[float, float, float] = (0.354, 0.488, 0.564)
    std: tuple[Positive, Positive, Positive] = (0.246, 0.286, 0.362)
    frames: dict[str, int] = {}  # by split, so that a copy without test/ knows that split's size
    seed: str | None = None  # what generated frames were called

    def __post_init__(self) -> None:
        if not 0 < len(self.classes) <= VOID or len(set(self.classes) - {""}) < len(self.classes):
            raise ValueError(f"There must be from 1 to {VOID} classes, with different names")
        if len(self.colours) != len(self.classes):
            raise ValueError(f"`colours` needs one colour for each of {len(self.classes)} classes")


def distinct_colours(count: int) -> list[Colour]:
    shades = (colorsys.hsv_to_rgb(0.55 + i * 0.382, 0.7, 1 - i % 3 * 0.24) for i in range(count))
    return [(int(255 * r), int(255 * g), int(255 * b)) for r, g, b in shades]


def read_info(folder: Path) -> DatasetInfo:
    if not (path := folder / INFO_FILE).exists():
        return DatasetInfo()
    try:
        info = convert(json.loads(read_text(path)), DatasetInfo, path)
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error
    if len({*info.colours, info.void}) <= len(info.colours):
        raise UserError(f"{path}: each class, and void, needs a colour of its own.")
    return info


def info_json(info: DatasetInfo) -> str:
    fields = msgspec.to_builtins(info) | {"format": DATA_FORMAT}
    lines = (f'  "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in fields.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def write_info(folder: Path, info: DatasetInfo) -> None:
    write_text(folder / INFO_FILE, info_json(info))
