"""Turn mask files into class ids.

A mask's pixel has a value: a grey level, a palette index or a colour. A Legend says which class
each value stands for. Where the data set has no list of classes, it is found from the masks.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from upconv.data.images import Colour, Pixels, open_image
from upconv.data.info import VOID
from upconv.errors import UserError
from upconv.machine import thread_map

Values = NDArray[np.int64]
COLOURED, TRANSPARENT = 1 << 32, -(1 << 32)  # apart from every grey level
SURVEY = 200  # masks that are read to see whether they hold plain ids


def value_of(colour: Sequence[int]) -> int:
    red, green, blue = colour
    return red if red == green == blue else COLOURED | red << 16 | green << 8 | blue


def colour_of(value: int) -> Colour:
    return (value >> 16 & 255, value >> 8 & 255, value & 255) if value >= COLOURED else (value,) * 3


def describe(values: Iterable[int]) -> str:
    words = [
        "transparent" if v == TRANSPARENT else str(colour_of(v) if v >= COLOURED else v)
        for v in values
    ]
    return ", ".join(words[:24]) + (f" and {len(words) - 24} more" if len(words) > 24 else "")


def _two_tone(image: Image.Image, path: Path) -> Image.Image:
    """JPEG changes values near every edge, so only a black and white mask survives it."""
    pixels = np.asarray(image.convert("RGB"))
    grey = pixels[..., 0]
    between = np.count_nonzero((grey > 48) & (grey < 208))
    if np.ptp(pixels, axis=2).max() > 48 or 0 < grey.max() < 208 or between > (grey > 207).sum():
        raise UserError(f"{path} is a JPEG, which changes a mask's values. Export masks as PNG.")
    return Image.fromarray((grey > 127) * np.uint8(255))


def _runs(image: Image.Image, path: Path, by_colour: bool, alpha: bool) -> tuple[Values, Values]:
    """A mask as runs of one value: their values and lengths. There are far fewer than pixels."""
    if image.format == "JPEG":
        image = _two_tone(image, path)
    packed = len(image.getbands()) > 1 or (image.mode == "P" and by_colour)
    if packed:  # with a fourth byte, a pixel is one 32-bit number
        raw = (
            image.tobytes("raw", "RGBX") if image.mode == "RGB" else image.convert("RGBA").tobytes()
        )
        pixels = np.frombuffer(raw, "<u4")
    else:
        pixels = np.asarray(image).ravel()
    starts = np.flatnonzero(np.concatenate(([True], pixels[1:] != pixels[:-1])))
    values = pixels[starts].astype(np.int64)
    if image.mode == "F" and not np.array_equal(values, pixels[starts]):
        raise UserError(f"{path} holds fractions. A mask needs a whole number for each class.")
    if packed:
        red, green, blue, opacity = (values >> shift & 255 for shift in (0, 8, 16, 24))
        colours = COLOURED | red << 16 | green << 8 | blue
        values = np.where((red == green) & (green == blue), red, colours)
        if alpha and image.mode != "RGB":
            values[opacity == 0] = TRANSPARENT
    elif image.mode == "1":
        values = (values > 0) * (255 if by_colour else 1)
    elif image.mode.startswith("I") and by_colour:
        values >>= 8
    return values, np.diff(starts, append=len(pixels))


def read_values(path: Path) -> Values:
    """A mask's grey levels, palette indices or colours, as [H, W]."""
    image = open_image(path)
    return np.repeat(*_runs(image, path, False, False)).reshape(image.height, image.width)


@dataclass(frozen=True)
class Legend:
    names: Sequence[str]
    ids: Mapping[int, int]  # a value in a mask: its class id, or VOID
    by_colour: bool = False  # is a palette image read by colour, and not by index?
    colours: Sequence[Colour] = field(default=(), repr=False)  # to draw the classes in

    @classmethod
    def of_colours(
        cls, names: Sequence[str], colours: Sequence[Colour], void: Iterable[Colour] = ()
    ) -> "Legend":
        ids = {value_of(colour): class_id for class_id, colour in enumerate(colours)}
        return cls(names, ids | {value_of(colour): VOID for colour in void}, True, colours)

    def read(self, path: Path) -> Pixels:
        """[H, W] class ids."""
        image = open_image(path)
        values, lengths = _runs(image, path, self.by_colour, TRANSPARENT in self.ids)
        known, ids = np.array(sorted(self.ids.items())).T
        places = known.searchsorted(values).clip(max=len(known) - 1)
        if (unknown := known[places] != values).any():
            value = int(values[run := int(unknown.argmax())])
            y, x = divmod(int(lengths[:run].sum()), image.width)
            advice = f"Check --classes, or give --void {value} if those pixels are to be ignored."
            if self.by_colour or value >= COLOURED:
                advice = "Save masks without smoothing and without JPEG."
            raise UserError(
                f"{path} has the unknown value {describe([value])} at x={x}, y={y}. The values "
                f"with a meaning are {describe(self.ids)}. {advice}"
            )
        pixels: Pixels = ids.astype(np.uint8)[places].repeat(lengths)
        return pixels.reshape(image.height, image.width)

    def with_void(self, void: int) -> "Legend":
        """Ignore one more id. If it is a class's, that class is dropped."""
        gone = void if self.by_colour else self.ids.get(void, VOID)
        if gone >= len(self.names):
            return replace(self, ids={**self.ids, void: VOID})
        ids = {v: VOID if i in (gone, VOID) else i - (i > gone) for v, i in self.ids.items()}
        names = [name for i, name in enumerate(self.names) if i != gone]
        colours = [colour for i, colour in enumerate(self.colours) if i != gone]
        return Legend(names, ids, self.by_colour, colours)


def _survey(paths: Sequence[Path]) -> tuple[dict[int, Path], bool]:
    """Each value with a file that holds it, and whether palettes are to be read by colour."""

    def look(path: Path) -> tuple[list[int], dict[int, int]]:
        image = open_image(path)
        values = np.unique(_runs(image, path, False, True)[0]).tolist()
        if image.mode != "P":
            return values, {}
        palette = [*(image.getpalette() or ()), *[0] * 768]
        return values, {index: value_of(palette[3 * index : 3 * index + 3]) for index in values}

    seen = list(thread_map(look, paths))
    pairs = {pair for _, palette in seen for pair in palette.items()}
    indices, colours = {index for index, _ in pairs}, {colour for _, colour in pairs}
    # Indices are ids if each has one colour throughout. But a program that saves grey as GIF
    # numbers the greys anew, and then the greys are the ids.
    greys = max(colours, default=0) < COLOURED and paths[0].suffix.lower() == ".gif"
    by_colour = len(pairs) > len(indices) or greys
    if any(len(set(palette.values())) < len(palette) for _, palette in seen):
        by_colour = False  # colours cannot tell its classes apart
    found: dict[int, Path] = {}
    for path, (values, palette) in zip(paths, seen, strict=True):
        for value in palette.values() if palette and by_colour else values:
            found.setdefault(value, path)
    return found, by_colour


def find_legend(
    paths: Sequence[Path], names: Sequence[str] | None, void: int | None, usual_void: bool = False
) -> Legend:
    """The classes take the ids from 0 upwards, skipping `void`.

    Masks with other values, such as 0 and 255 or colours, are read if there is one value for each
    class. With `usual_void`, 255 is void unless it is the foreground of a two-valued mask.
    """
    step = -(-len(paths) // SURVEY)
    for sample in [paths[::step], paths] if step > 1 else [paths]:
        found, by_colour = _survey(sample)
        voids = {void} - {None} | ({255} if usual_void and found.keys() - {0, 255} else set())
        ids = {value: VOID for value in voids if value is not None}
        plain = [i for i in range(VOID + 2) if i not in ids][: len(names or ())]
        if names and found.keys() <= {*plain, *ids}:
            return Legend(names, {value: i for i, value in enumerate(plain)} | ids, by_colour)

    values = sorted(found.keys() - ids.keys())
    if names is None and len(values) != 2:
        raise UserError(
            f"Masks such as {paths[0]} hold {describe(sorted(found))}, and no file says what that "
            "means. Add --classes 11 or --classes sky,road,car, and --void ID if one id is ignored."
        )
    names = names or ("background", "foreground")
    coloured = max(values) >= COLOURED
    extra = coloured and void is not None and void not in found and void <= len(names)
    if values[:2] == [TRANSPARENT, 0] and len(values) > len(names) + extra:
        ids[values.pop(0)] = 0  # transparent and black are both the background
    if extra and void is not None and void < len(values):  # among colours, it is a place in order
        ids[values.pop(void)] = VOID
    looks_void = values[-1] == 255 and len(values) > 2 and values[-2] == len(values) - 2
    if len(values) != len(names) or looks_void:
        odd = values[-1] if not coloured else len(values) - 1
        advice = f"Give --classes {len(values)}, or --void {odd} if those pixels are to be ignored."
        if looks_void:
            advice = "If 255 marks pixels that are to be ignored, give --void 255."
        if len(values) > len(names) + 24:
            advice = "Save masks without smoothing and without JPEG."
        raise UserError(
            f"The masks hold {len(values)} values for {len(names)} classes: {describe(values)}. "
            f"The last is in {found[values[-1]]}. {advice}"
        )
    meanings = "; ".join(f"{describe([v])} is {n}" for v, n in zip(values, names, strict=True))
    print(f"In the masks, {meanings}.", file=sys.stderr)
    ids |= {value: class_id for class_id, value in enumerate(values)}
    colours = [colour_of(max(value, 0)) for value in values] if coloured else []
    return Legend(names, ids, by_colour, colours)
