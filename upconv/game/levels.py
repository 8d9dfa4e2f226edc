"""Lay out one level and paint everything in it that does not move."""

from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageChops, ImageDraw

from upconv.data.images import Colour
from upconv.game.backdrop import make_backdrop
from upconv.game.paint import INK, WHITE, mix
from upconv.game.textures import Pattern, fill
from upconv.game.worlds import World

WIDTH, HEIGHT, CELL = 1024, 320, 16
Spot = tuple[int, int]


@dataclass(frozen=True)
class Level:
    backdrop: list[tuple[Image.Image, float]]
    terrain: Image.Image  # RGBA: walls, ground, blocks and props
    solid: Image.Image  # a mask of what is labelled tile
    water: Image.Image  # RGBA, drawn in front of the characters
    footholds: list[Spot]  # where a character can stand
    coins: list[Spot]


def _mask() -> tuple[Image.Image, ImageDraw.ImageDraw]:
    mask = Image.new("L", (WIDTH, HEIGHT))
    return mask, ImageDraw.Draw(mask)


def _ground(rng: Random, roof: bool) -> Image.Image:
    """Flat stretches, steps, slopes and pits, with platforms above them."""
    mask, draw = _mask()
    x, y = 0, rng.randint(12, 16) * CELL
    while x < WIDTH:
        kind = rng.choices(("flat", "step", "slope", "pit"), (2, 4, 3, 1))[0]
        end = x + CELL * (rng.randint(2, 3) if kind == "pit" else rng.randint(3, 7))
        other = min(max(y + CELL * rng.choice((-3, -2, -1, 1, 2, 3)), 11 * CELL), 17 * CELL)
        start_y = other if kind == "step" else y
        y = other if kind in ("step", "slope") else y
        if kind != "pit":
            draw.polygon([(x, start_y), (end - 1, y), (end - 1, HEIGHT), (x, HEIGHT)], 255)
        if rng.random() < 0.55:
            top = min(start_y, y) - CELL * rng.randint(4, 6)
            right, thick = x + CELL * rng.randint(2, 5), rng.choice((10, 15, 15, 23))
            draw.rounded_rectangle((x, top, right - 1, top + thick), 3, 255)
        if roof:
            left, right = (CELL * rng.randint(2, 4) for _ in range(2))
            draw.polygon([(x, 0), (x, left), (end - 1, right), (end - 1, 0)], 255)
        x = end
    return mask


def _walls(rng: Random, cover: float) -> Image.Image:
    """Cliffs and walls behind the action: they look like the ground, but are not solid."""
    mask, draw = _mask()
    x = 0
    while x < WIDTH:
        end = x + CELL * rng.randint(1, 5)
        if rng.random() < cover:
            top = CELL * rng.randint(1, 11)
            right_top = top + CELL * rng.choice((0, 0, 0, -2, 2))
            draw.polygon([(x, top), (end - 1, right_top), (end - 1, HEIGHT), (x, HEIGHT)], 255)
            if end - x > 3 * CELL and rng.random() < 0.5:  # a window
                draw.rounded_rectangle((x + 22, top + 44, end - 23, top + 84), 10, 0)
        x = end
    return mask


def _rim(mask: Image.Image, right: int, down: int) -> Image.Image:
    """The part of a mask that is uncovered when the mask is moved."""
    return ImageChops.subtract(mask, mask.crop((-right, -down, WIDTH - right, HEIGHT - down)))


def _paint(
    terrain: Image.Image, mask: Image.Image, pattern: Pattern, colour: Colour, cover: Colour
) -> None:
    terrain.paste(fill(pattern, colour, WIDTH, HEIGHT), mask=mask)
    shadow = mix(colour, INK, 0.55)
    for right, down, shade in (
        (1, 0, mix(colour, WHITE, 0.3)),
        (-2, -2, shadow),
        (0, 6, shadow),
        (0, 5, cover),
        (0, 2, mix(cover, WHITE, 0.3)),
    ):
        terrain.paste(shade, mask=_rim(mask, right, down).convert("1", dither=Image.Dither.NONE))


def _footholds(solid: Image.Image) -> list[Spot]:
    filled = np.asarray(solid)[:, 4::8] > 0
    rows, columns = np.nonzero(filled[20:] & ~filled[19:-1] & ~filled[:-20])  # with headroom
    return [(int(x) * 8 + 4, int(y) + 20) for x, y in zip(columns, rows, strict=True)]


def make_level(world: World, rng: Random) -> Level:
    theme = world.theme
    material = rng.randrange(2)
    colour, cover = world.colour(theme.ground[material], rng), world.colour(theme.cover, rng)
    terrain = Image.new("RGBA", (WIDTH, HEIGHT))

    # Walls have the ground's colours. Only their pattern and their dull top edge differ.
    wall_colour = world.colour(theme.ground[material], rng)
    walls = _walls(rng, rng.uniform(0.75, 0.95) if theme.indoors else rng.uniform(0.6, 0.9))
    _paint(terrain, walls, world.patterns[2 + material], wall_colour, mix(wall_colour, cover, 0.3))

    solid = _ground(rng, theme.indoors)
    _paint(terrain, solid, world.patterns[material], colour, cover)

    def is_clear(x: int, y: int) -> bool:
        return solid.crop((x, y, x + CELL, y + CELL)).getbbox() is None

    spots = _footholds(solid)
    for x, y in rng.sample(spots, 22):
        image = rng.choice(world.props).image
        terrain.alpha_composite(image, (x - image.width // 2, y - image.height + 3))
    for x, y in rng.sample(spots, 6):
        for left in range(x // CELL * CELL, x + CELL * rng.randint(0, 3), CELL):
            if is_clear(left, top := y - 4 * CELL):
                terrain.alpha_composite(rng.choice(world.blocks).image, (left - 2, top - 2))
                solid.paste(255, (left, top, left + CELL, top + CELL))

    coins: set[Spot] = set()
    for x, y in rng.sample(spots, rng.randint(1, 2)):
        column, row, rows = x // CELL, y // CELL - rng.randint(1, 4), rng.choice((1, 1, 2))
        for i in range(rng.randint(2, 4) * rows):
            left, top = (column + i // rows) * CELL, (row - i % rows) * CELL
            if is_clear(left, top):
                coins.add((left + CELL // 2, top + CELL - 2))

    water = Image.new("RGBA", (WIDTH, HEIGHT))
    if rng.random() < 0.35:
        line = rng.randint(15, 17) * CELL - 8
        tint = (240, 90, 20) if world.name == "castle" else (40, 90, 210)
        water.paste((*tint, 140), (0, line, WIDTH, HEIGHT))
        water.paste((*mix(tint, WHITE, 0.6), 200), (0, line, WIDTH, line + 2))
        water.paste((0, 0, 0, 0), mask=solid)
    return Level(make_backdrop(world, rng), terrain, solid, water, _footholds(solid), sorted(coins))
