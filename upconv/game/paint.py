"""Colours, and a pen that draws shapes with soft edges."""

import colorsys
import math
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFilter

from upconv.data.images import Colour

Point = tuple[float, float]
WHITE, INK = (250, 250, 250), (24, 20, 30)


def hsv(hue: float, saturation: float, value: float) -> Colour:
    """A colour from a hue in degrees, and a saturation and a value in 0..1."""
    rgb = colorsys.hsv_to_rgb(hue % 360 / 360, min(max(saturation, 0), 1), min(max(value, 0), 1))
    return round(255 * rgb[0]), round(255 * rgb[1]), round(255 * rgb[2])


def mix(a: Colour, b: Colour, share_of_b: float) -> Colour:
    red, green, blue = (round(x + (y - x) * share_of_b) for x, y in zip(a, b, strict=True))
    return red, green, blue


def star_points(x: float, y: float, outer: float, inner: float, tips: int) -> list[Point]:
    radii = [outer, inner] * tips
    return [
        (x + radius * math.sin(i * math.pi / tips), y - radius * math.cos(i * math.pi / tips))
        for i, radius in enumerate(radii)
    ]


@dataclass(frozen=True)
class Sprite:
    image: Image.Image  # RGBA
    mask: Image.Image  # the pixels that get its label

    def mirrored(self) -> "Sprite":
        flip = Image.Transpose.FLIP_LEFT_RIGHT
        return Sprite(self.image.transpose(flip), self.mask.transpose(flip))


class Pen:
    """Draws one sprite, enlarged, in coordinates that run from 0 to 1 across and down."""

    ZOOM, MARGIN = 4, 2

    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = round(width), round(height)
        size = [(side + 2 * self.MARGIN) * self.ZOOM for side in (self.width, self.height)]
        self.canvas = Image.new("RGBA", (size[0], size[1]))
        self.draw = ImageDraw.Draw(self.canvas)

    def _at(self, x: float, y: float) -> Point:
        return (
            (x * self.width + self.MARGIN) * self.ZOOM,
            (y * self.height + self.MARGIN) * self.ZOOM,
        )

    def oval(self, x: float, y: float, rx: float, ry: float, colour: Colour) -> None:
        self.draw.ellipse([self._at(x - rx, y - ry), self._at(x + rx, y + ry)], colour)

    def ball(self, x: float, y: float, rx: float, ry: float, colour: Colour) -> None:
        """An oval lit from the upper left."""
        self.oval(x, y, rx, ry, mix(colour, INK, 0.35))
        self.oval(x - 0.1 * rx, y - 0.1 * ry, 0.84 * rx, 0.84 * ry, colour)
        self.oval(x - 0.3 * rx, y - 0.38 * ry, 0.36 * rx, 0.3 * ry, mix(colour, WHITE, 0.4))

    def shape(self, points: Sequence[Point], colour: Colour) -> None:
        self.draw.polygon([self._at(*point) for point in points], colour)

    def box(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        self.shape([(left, top), (right, top), (right, bottom), (left, bottom)], colour)

    def line(self, points: Sequence[Point], pixels: float, colour: Colour) -> None:
        self.draw.line([self._at(*point) for point in points], colour, round(pixels * self.ZOOM))

    def eye(self, x: float, y: float, size: float = 0.1) -> None:
        tall = size * self.width / self.height * 1.2
        self.oval(x, y, size, tall, WHITE)
        self.oval(x + 0.35 * size, y, 0.55 * size, 0.6 * tall, INK)

    def finish(self, outline: float = 0.6, colour: Colour = INK) -> Sprite:
        """Shrink the drawing to its true size. `outline` is the opacity of a rim in `colour`."""
        alpha = self.canvas.getchannel("A")
        rim = Image.new("RGBA", self.canvas.size, colour)
        rim.putalpha(alpha.filter(ImageFilter.BoxBlur(3)).point(lambda a: 255 * outline * (a > 20)))
        image = Image.alpha_composite(rim, self.canvas).reduce(self.ZOOM)
        mask = image.getchannel("A").point(lambda a: 255 * (a > 90))
        return Sprite(image, mask)
