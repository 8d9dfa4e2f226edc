"""Things that stand in a level: blocks, which are tiles, and props, which are background."""

from random import Random

from upconv.data.images import Colour
from upconv.game.paint import INK, WHITE, Pen, Sprite, hsv, mix, star_points

WOOD = (140, 96, 56)


def block(colour: Colour, bonus: bool) -> Sprite:
    pen = Pen(16, 16)
    pen.box(0, 0, 0.99, 0.99, mix(colour, INK, 0.5))
    pen.shape([(0, 0), (0.99, 0), (0, 0.99)], mix(colour, WHITE, 0.4))
    pen.box(0.1, 0.1, 0.9, 0.9, colour)
    if bonus:
        pen.shape(star_points(0.5, 0.53, 0.34, 0.16, 5), mix(colour, WHITE, 0.8))
    else:
        pen.line([(0.1, 0.1), (0.9, 0.9)], 1.5, mix(colour, INK, 0.35))
        pen.line([(0.9, 0.1), (0.1, 0.9)], 1.5, mix(colour, INK, 0.35))
    return pen.finish(outline=0)


def prop(kind: str, rng: Random, hue: float, leaf: Colour, gold: Colour) -> Sprite:
    """Most props have the size and the hues of a character."""
    colour, size = hsv(hue, 0.5, 0.78), rng.uniform(11, 17)
    pen = Pen(size, size)
    if kind == "bush":
        pen = Pen(size * 2, size)
        for x, y in ((0.22, 0.7), (0.78, 0.7), (0.5, 0.52)):
            pen.ball(x, y, 0.24, 1 - y, leaf)
        for _ in range(4):
            pen.oval(rng.uniform(0.2, 0.8), rng.uniform(0.4, 0.8), 0.04, 0.08, colour)
    elif kind == "rock":
        pen.ball(0.5, 0.62, 0.5, 0.4, mix(colour, (130, 130, 140), 0.6))
        pen.line([(0.4, 0.4), (0.55, 0.6), (0.75, 0.55)], 0.8, INK)
    elif kind == "heap":
        pen.ball(0.5, 0.68, 0.5, 0.36, mix(colour, WHITE, 0.88))
        pen.ball(0.52, 0.28, 0.28, 0.27, mix(colour, WHITE, 0.88))
    elif kind == "mushroom":
        pen.box(0.38, 0.4, 0.62, 1, mix(colour, WHITE, 0.75))
        pen.ball(0.5, 0.34, 0.48, 0.26, colour)
        pen.oval(0.62, 0.3, 0.08, 0.06, WHITE)
    elif kind == "flower":
        pen.line([(0.5, 0.4), (0.5, 1)], 1.5, leaf)
        pen.shape(star_points(0.5, 0.36, 0.38, 0.22, 6), hsv(hue, 0.55, 0.9))
        pen.oval(0.5, 0.36, 0.12, 0.12, gold)
    elif kind == "crystal":
        for x, top in ((0.22, 0.4), (0.78, 0.3), (0.5, 0.0)):
            pen.shape([(x, top), (x + 0.17, top + 0.25), (0.6, 1), (x - 0.17, top + 0.25)], colour)
            pen.line([(x, top), (0.5, 1)], 1, mix(colour, WHITE, 0.6))
    elif kind == "urn":
        pen.box(0.3, 0.05, 0.7, 0.3, mix(colour, INK, 0.4))
        pen.ball(0.5, 0.62, 0.42, 0.39, colour)
        pen.line([(0.12, 0.55), (0.88, 0.55)], 1.2, gold)
    elif kind == "lamp":
        pen = Pen(10, 34)
        pen.box(0.38, 0.2, 0.62, 1, mix(WOOD, INK, 0.6))
        pen.ball(0.5, 0.16, 0.45, 0.16, gold)
    else:
        pen = Pen(16, 20)  # a signpost
        pen.box(0.42, 0.2, 0.58, 1, mix(WOOD, INK, 0.3))
        pen.shape([(0, 0.1), (0.75, 0.1), (1, 0.32), (0.75, 0.54), (0, 0.54)], WOOD)
        pen.line([(0.15, 0.32), (0.7, 0.32)], 1.2, mix(WOOD, WHITE, 0.7))
    return pen.finish(outline=rng.choice((0.15, 0.3, 0.7)))
