"""Patterns for ground and walls. Each is a [64, 64] brightness from 0 to 1 that repeats."""

from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from upconv.data.images import Colour
from upconv.game.paint import INK, WHITE, mix

Pattern = NDArray[np.float64]
MATERIALS = ("ice", "cobble", "boulder", "brick", "plank")
SIDE = 64
Y, X = np.mgrid[:SIDE, :SIDE]


def _noise(rng: Random, *shape: int) -> Pattern:
    return np.array([rng.random() for _ in range(int(np.prod(shape)))]).reshape(shape)


def stones(rng: Random, across: int, down: int, mortar: float) -> Pattern:
    """Cells around scattered points, each lit from the upper left."""
    rows, columns = np.divmod(np.arange(across * down), across)
    x = (columns + rows % 2 / 2 + 0.7 * _noise(rng, len(rows))) * SIDE / across
    y = (rows + 0.7 * _noise(rng, len(rows))) * SIDE / down
    # [64, 64, cells]: the way to each point, in cells, around the edge where that is shorter
    dx = ((X[..., None] - x + SIDE / 2) % SIDE - SIDE / 2) * across / SIDE
    dy = ((Y[..., None] - y + SIDE / 2) % SIDE - SIDE / 2) * down / SIDE
    distance = np.sqrt(dx * dx + dy * dy)
    cell = distance.argmin(2)
    nearest = np.partition(distance, 1, axis=2)
    inside = np.clip((nearest[..., 1] - nearest[..., 0]) * 5, 0, 1)
    light = -np.take_along_axis(dx + dy, cell[..., None], 2)[..., 0]
    face = 0.42 + 0.22 * _noise(rng, len(rows))[cell] + 0.16 * light
    return np.asarray(mortar + (face - mortar) * inside)


def bricks(rng: Random, width: int, height: int) -> Pattern:
    row, y = np.divmod(Y, height)
    column, x = np.divmod((X + row % 2 * width // 2) % SIDE, width)
    face = 0.42 + 0.2 * _noise(rng, SIDE, SIDE)[row, column] + 0.17 * ((x == 1) | (y == 1))
    return np.where((x == 0) | (y == 0), 0.15, face)


def make_pattern(kind: str, rng: Random) -> Pattern:
    if kind == "ice":
        pattern = stones(rng, rng.randint(7, 10), rng.choice((4, 6)), mortar=0.85)
    elif kind == "cobble":
        pattern = stones(rng, rng.randint(7, 10), rng.choice((8, 10)), mortar=0.15)
    elif kind == "boulder":
        pattern = stones(rng, rng.randint(3, 5), 4, mortar=0.1)
    elif kind == "brick":
        pattern = bricks(rng, rng.choice((8, 16)), rng.choice((4, 8)))
    else:
        pattern = bricks(rng, 32, rng.choice((4, 8))).T  # planks
    pattern = pattern + 0.1 * (_noise(rng, SIDE, SIDE) - 0.5)
    # All have the same brightness and contrast, so that only their shapes differ.
    return np.asarray(0.48 + 0.14 * (pattern - pattern.mean()) / pattern.std())


def fill(pattern: Pattern, colour: Colour, width: int, height: int) -> Image.Image:
    """An RGB image of this size, covered with the pattern in shades of one colour."""
    shades = np.array([mix(colour, INK, 0.8), colour, mix(colour, WHITE, 0.8)])
    channels = [np.interp(pattern, (0, 0.5, 1), shade) for shade in shades.T]
    patch = np.stack(channels, axis=2).astype(np.uint8)
    return Image.fromarray(np.tile(patch, (height // SIDE, width // SIDE, 1)))
