"""The sky and the distant layers behind a level. All of it is background."""

import math
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from upconv.data.images import Colour
from upconv.game.paint import INK, WHITE, mix
from upconv.game.worlds import World

WIDTH, HEIGHT = 576, 320


def sky(world: World, rng: Random, top: Colour, horizon: Colour) -> Image.Image:
    column = np.linspace(top, horizon, HEIGHT).astype(np.uint8)[:, None]
    image = Image.fromarray(column).resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)
    draw = ImageDraw.Draw(image)
    if world.name in ("night", "cave"):  # stars and glints, which resemble falling snow
        for _ in range(90):
            x, y, size = rng.randrange(WIDTH), rng.randrange(HEIGHT), rng.choice((0, 0, 1, 1, 2))
            draw.ellipse((x, y, x + size, y + size), mix(top, WHITE, rng.uniform(0.3, 0.9)))
    if not world.theme.indoors:
        x, y = rng.randrange(WIDTH // 2), rng.randrange(50, 110)
        for radius, glow in ((22, 0.12), (17, 0.3), (13, 0.9)):  # the sun or the moon
            behind = mix(top, horizon, y / HEIGHT)
            draw.ellipse(
                (x - radius, y - radius, x + radius, y + radius), mix(behind, (255, 246, 210), glow)
            )
    return image


def skyline(kind: str, rng: Random, colour: Colour, base: int) -> Image.Image:
    """One transparent layer of silhouettes that stand on the height `base`."""
    layer = Image.new("RGBA", (2 * WIDTH, 2 * HEIGHT))  # drawn at twice the size, for soft edges
    draw = ImageDraw.Draw(layer)
    light, dark, floor = mix(colour, WHITE, 0.14), mix(colour, INK, 0.25), 2 * base
    draw.rectangle((0, floor, 2 * WIDTH, 2 * HEIGHT), colour)
    x = 0.0
    while x < 2 * WIDTH + 100:
        tall, wide = rng.uniform(110, 260), rng.uniform(28, 50)
        top = floor - tall
        if kind == "peaks":
            wide = tall * rng.uniform(0.8, 1.1)
            draw.polygon([(x - wide, floor), (x, top), (x + wide, floor)], colour)
            draw.polygon([(x + wide / 5, floor), (x, top), (x + wide, floor)], dark)
            hem = [(x + wide * i / 8, top + tall * (0.25 + i % 2 * 0.07)) for i in range(-2, 3)]
            draw.polygon([(x, top), *hem], mix(colour, WHITE, 0.65))
            x -= wide / 2
        elif kind == "hills":
            wide *= 4
            shade = rng.choice((colour, light, mix(colour, dark, 0.5)))
            draw.pieslice(
                (x - wide, floor - tall * 0.7, x + wide, floor + tall * 0.7), 180, 0, shade
            )
            x -= wide / 2
        elif kind == "pines":
            draw.rectangle((x - 4, top + 30, x + 4, floor), dark)
            for tier in (3, 2, 1, 0):
                y, span = top + tall * tier / 5, wide * (tier + 2) / 5
                low = y + tall * 0.32
                draw.polygon([(x - span, low), (x, y), (x + span, low)], dark)
                draw.polygon([(x - span, low), (x, y), (x, low - 6)], light)
        elif kind == "trees":
            draw.rectangle((x - 9, top, x + 9, floor + 20), mix(colour, (90, 56, 36), 0.7))
            for leaf in range(9):
                cx, cy = x + wide * math.cos(leaf * 2.4), top + 0.7 * wide * math.sin(leaf * 2.4)
                draw.ellipse((cx - 30, cy - 26, cx + 30, cy + 26), dark)
                draw.ellipse((cx - 29, cy - 26, cx + 23, cy + 16), rng.choice((colour, light)))
            x += wide
        elif kind == "spires":
            for root, tip in ((floor, top), (0, rng.uniform(120, 300))):
                draw.polygon([(x - wide, root), (x, tip), (x + wide, root)], colour)
                draw.polygon([(x - wide, root), (x, tip), (x - wide / 3, root)], light)
        else:  # towers
            draw.rectangle((x - 2 * wide, floor - 60, x + 2 * wide, floor), dark)
            draw.rectangle((x - wide * 0.7, top, x + wide * 0.7, floor), colour)
            draw.polygon(
                [(x - wide * 0.9, top), (x, top - 1.6 * wide), (x + wide * 0.9, top)], dark
            )
            for y in range(round(top) + 20, floor - 40, 48):
                draw.rounded_rectangle((x - 6, y, x + 6, y + 20), 6, (250, 205, 100))
            x += wide
        x += wide * rng.uniform(1.2, 2.2)
    return layer.reduce(2)


def make_backdrop(world: World, rng: Random) -> list[tuple[Image.Image, float]]:
    """The layers from back to front, each with its speed as a share of the camera's."""
    theme = world.theme
    top, horizon = (world.colour(tone, rng) for tone in theme.sky)
    hills = world.colour(theme.hills, rng)
    return [
        (sky(world, rng, top, horizon), 0.1),
        (skyline(theme.skyline[0], rng, mix(hills, horizon, 0.55), rng.randint(200, 230)), 0.22),
        (skyline(theme.skyline[1], rng, hills, rng.randint(240, 270)), 0.4),
    ]
