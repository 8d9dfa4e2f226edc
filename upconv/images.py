"""Turn image files into arrays, and label colours into class ids."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from upconv.cli import UserError

Pixels = NDArray[np.uint8]
Colour = tuple[int, int, int]

MAX_PIXELS = 64_000_000


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read {path}: {error}. Replace or remove that file.") from error


def open_image(path: Path) -> Image.Image:
    """Decode a whole file now, so that a damaged one fails here and by name."""
    with _opened(path) as image:
        image.load()
        return image


def pixel_count(path: Path) -> int:
    """Reads only the file's header."""
    with _opened(path) as image:
        return image.width * image.height


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def read_rgb(path: Path) -> Pixels:
    """Any image file as [H, W, 3]."""
    return np.asarray(as_rgb(open_image(path)))


def read_colour_mask(path: Path, class_of: Mapping[Colour, int]) -> Pixels:
    """A mask whose colours stand for classes, as [H, W] class ids."""
    image = as_rgb(open_image(path))
    # With a padding byte, a pixel is one 32-bit number and a colour is one comparison.
    packed = np.frombuffer(image.tobytes("raw", "RGBX"), "<u4") & 0xFFFFFF
    ids = np.zeros(packed.shape, np.uint8)
    known = np.zeros(packed.shape, bool)
    for (red, green, blue), class_id in class_of.items():
        match = packed == (red | green << 8 | blue << 16)
        known |= match
        ids += match.view(np.uint8) * np.uint8(class_id)
    if not known.all():
        y, x = divmod(int(known.argmin()), image.width)
        raise UserError(
            f"{path} has the unknown colour {image.getpixel((x, y))} at x={x}, y={y}. Labels may "
            f"only use {', '.join(map(str, class_of))}. Save them without smoothing or JPEG."
        )
    return ids.reshape(image.height, image.width)


def require_same_size(image: Pixels, image_path: Path, mask: Pixels, mask_path: Path) -> None:
    if image.shape[:2] != mask.shape[:2]:
        raise UserError(
            f"{mask_path} is {mask.shape[1]}x{mask.shape[0]}, but {image_path} is "
            f"{image.shape[1]}x{image.shape[0]}. They must have the same size."
        )
