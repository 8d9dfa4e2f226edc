"""Turn image files into upright, 8-bit RGB arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from upconv.errors import UserError
from upconv.files import walk_visible

Pixels = NDArray[np.uint8]
Byte = Annotated[int, msgspec.Meta(ge=0, le=255)]
Colour = tuple[Byte, Byte, Byte]

MAX_PIXELS = 64_000_000
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")


def list_images(folder: Path) -> list[Path]:
    """Every image file under `folder`, in order of name."""
    return sorted(path for path in walk_visible(folder) if path.suffix.lower() in SUFFIXES)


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
    """Decode a whole file now, turned as its EXIF tag says. A damaged one fails here, by name."""
    with _opened(path) as image:
        deep_colour = image.mode.startswith("RGB") and ";16" in str(getattr(image, "tile", ""))
        image.load()
        if deep_colour and np.asarray(image)[..., :3].max() < 16:  # Pillow keeps the top 8 bits
            raise ValueError("its 16-bit colours are too dark to read; save it with 8 bits")
        ImageOps.exif_transpose(image, in_place=True)
        return image


def pixel_count(path: Path) -> int:
    """Reads only the file's header."""
    with _opened(path) as image:
        return image.width * image.height


def _to_8_bits(values: NDArray[np.float64]) -> Pixels:
    """Scale by the usual range that the values fill, or else stretch them to full contrast."""
    low, high = values.min(), values.max()
    for top in (1, 255, 65535):
        if low >= 0 and high <= top and (high == low or high - low >= top / 4):
            return (values * (256 / (top + 1) if top > 1 else 255)).astype(np.uint8)
    return np.asarray((values - low) * (255 / (high - low or 1))).astype(np.uint8)


def as_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):  # 16-bit or float grey, which convert() would clip
        values = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
        image = Image.fromarray(_to_8_bits(values))
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_rgb(path: Path) -> Pixels:
    """Any image file as [H, W, 3]."""
    return as_rgb(open_image(path))


def resize(pixels: Pixels, size: tuple[int, int], smooth: bool = True) -> Pixels:
    """To (height, width). Masks must not be smoothed, since a mean of ids means nothing."""
    if pixels.shape[:2] == size:
        return pixels
    if smooth:
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR))
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size, pixels.shape, strict=False)
    )
    return np.asarray(pixels.take(rows, 0).take(columns, 1))
