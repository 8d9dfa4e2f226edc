"""The cast: characters, items and weather. A seed decides which shape plays which part.

Every character and item comes in every hue, so only its shape tells its class. The shapes that
get no part in a term stand around as scenery, which is background.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from upconv.data.images import Colour
from upconv.game.paint import INK, WHITE, Pen, Point, Sprite, hsv, mix, star_points

TORSOS = ("ball", "box", "cone", "diamond", "funnel", "hourglass")
HEADGEAR = ("ears", "horns", "antenna", "cap", "crest", "wings")
ITEMS = ("star", "heart", "potion", "gem", "key", "ring", "bolt")
Stroke = tuple[Point, Point]
PARTICLES: tuple[list[Stroke], ...] = (  # of about the same area, so that terms are equally hard
    [((0.5, 0), (0.5, 0.8)), ((0, 0.3), (1.2, 0.3))],  # +
    [((0, 0), (1, 0.6)), ((1, 0), (0, 0.6))],  # x
    [((-0.6, 0.5), (1.6, 0.5))],  # -
    [((0.5, -0.2), (0.5, 1.2))],  # |
    [((1, 0), (0, 1))],  # /
    [((0, 0), (1, 1))],  # \
)
HUES = 12


@dataclass(frozen=True)
class Style:
    """What a term's sprites share. It tells no class, but it misleads another term's weights."""

    character_rim: Colour
    item_rim: Colour
    item_trim: Colour
    eyes: int


def make_style(rng: Random) -> Style:
    def colour() -> Colour:
        return hsv(rng.uniform(0, 360), rng.uniform(0.6, 1), rng.uniform(0.4, 1))

    return Style(colour(), colour(), mix(colour(), WHITE, 0.3), rng.randint(1, 2))


def character(
    torso: str, headgear: str, size: tuple[int, int], stride: int, colour: Colour, style: Style
) -> Sprite:
    """`stride`, -1 or 1, swings the feet."""
    pen = Pen(*size)
    dark, pale, eyes = mix(colour, INK, 0.55), mix(colour, WHITE, 0.7), style.eyes
    for side in (-1, 1):
        pen.oval(0.5 + side * (0.2 + 0.08 * stride), 0.94, 0.16, 0.07, dark)
        if headgear == "ears":
            pen.ball(0.5 + 0.3 * side, 0.2, 0.18, 0.16, colour)
        elif headgear == "horns":
            tips = [(0.05, 0.4), (0.42, 0.0), (0.38, 0.45)]
            pen.shape([(0.5 + side * x, y) for x, y in tips], pale)
        elif headgear == "wings":
            tips = [(0.1, 0.45), (0.62, 0.18), (0.6, 0.55)]
            pen.shape([(0.5 + side * x, y) for x, y in tips], pale)
    if torso == "ball":
        pen.ball(0.5, 0.6, 0.46, 0.32, colour)
    else:
        top, middle, bottom = {  # half of the width
            "box": (0.38, 0.38, 0.38),
            "cone": (0.15, 0.36, 0.54),
            "diamond": (0.16, 0.56, 0.16),
            "funnel": (0.52, 0.38, 0.14),
            "hourglass": (0.48, 0.24, 0.48),
        }[torso]
        edge = [(top, 0.3), (middle, 0.6), (bottom, 0.9)]
        pen.shape([(0.5 + x, y) for x, y in edge] + [(0.5 - x, y) for x, y in edge[::-1]], colour)
    if headgear == "antenna":
        pen.line([(0.5, 0.32), (0.5, 0.08)], 1.2, dark)
        pen.ball(0.5, 0.08, 0.15, 0.11, pale)
    elif headgear == "cap":
        pen.oval(0.5, 0.22, 0.3, 0.16, dark)
        pen.box(0.02, 0.26, 0.98, 0.36, dark)
    elif headgear == "crest":
        pen.shape([(0.22, 0.36), (0.5, 0.0), (0.78, 0.36)], pale)
    for eye in range(eyes):
        pen.eye(0.56 + 0.26 * (eye - (eyes - 1) / 2), 0.55, 0.2 if eyes == 1 else 0.11)
    return pen.finish(0.35, style.character_rim)


def item(kind: str, colour: Colour, style: Style) -> Sprite:
    pen, pale = Pen(9, 9), style.item_trim
    if kind == "star":
        pen.shape(star_points(0.5, 0.54, 0.62, 0.3, 5), colour)
        pen.oval(0.48, 0.52, 0.12, 0.12, pale)
    elif kind == "heart":
        pen.shape([(0.02, 0.45), (0.98, 0.45), (0.5, 1.02)], mix(colour, INK, 0.15))
        for x in (0.27, 0.73):
            pen.ball(x, 0.32, 0.28, 0.28, colour)
    elif kind == "potion":
        pen.box(0.36, 0.02, 0.64, 0.4, pale)
        pen.ball(0.5, 0.66, 0.42, 0.35, colour)
    elif kind == "gem":
        pen.shape([(0.5, -0.05), (0.95, 0.5), (0.5, 1.05), (0.05, 0.5)], colour)
        pen.shape([(0.5, -0.05), (0.5, 0.5), (0.05, 0.5)], pale)
    elif kind == "key":
        pen.line([(0.5, 0.4), (0.5, 0.92), (0.9, 0.92)], 2, colour)
        pen.ball(0.5, 0.28, 0.34, 0.3, colour)
        pen.oval(0.5, 0.28, 0.1, 0.1, INK)
    elif kind == "ring":
        pen.ball(0.5, 0.5, 0.48, 0.5, colour)
        pen.oval(0.5, 0.5, 0.2, 0.22, INK)
    else:
        pen.shape([(0.8, -0.05), (0.05, 0.6), (0.95, 0.4), (0.2, 1.05)], pale)
        pen.line([(0.7, 0.05), (0.25, 0.5), (0.75, 0.5), (0.3, 0.95)], 2.2, colour)
    return pen.finish(0.8, style.item_rim)


def particle(strokes: Sequence[Stroke], colour: Colour) -> Sprite:
    """One flake or drop, in lines of one pixel. Without skip connections, they are lost."""
    pen = Pen(3, 5)
    for stroke in strokes:
        pen.line(stroke, 1, colour)
    return pen.finish(outline=0)


@dataclass(frozen=True)
class Cast:
    player: list[Sprite]
    enemies: list[Sprite]
    bystanders: list[Sprite]  # background
    power_ups: list[Sprite]
    coins: list[Sprite]
    ornaments: list[Sprite]  # background
    weather: dict[str, list[Sprite]]  # snow and rain, which are objects
    glints: list[Sprite]  # background
    gold: Colour
    hues: list[float]


def make_cast(rng: Random) -> Cast:
    hues = [360 * (i + rng.random()) / HUES for i in range(HUES)]
    torsos, headgear, items = (rng.sample(kinds, len(kinds)) for kinds in (TORSOS, HEADGEAR, ITEMS))
    particles = rng.sample(PARTICLES, len(PARTICLES))
    style, weather_hue = make_style(rng), rng.uniform(0, 360)

    def characters(size: tuple[int, int], *parts: tuple[int, int]) -> list[Sprite]:
        """The same pairs of numbers in every term, so that terms are about equally hard."""
        drawn = [
            character(torsos[torso], headgear[head], size, stride, hsv(hue, 0.6, 0.82), style)
            for torso, head in parts
            for stride in (-1, 1)
            for hue in hues
        ]
        return drawn + [sprite.mirrored() for sprite in drawn]

    def things(kinds: list[str]) -> list[Sprite]:
        return [item(kind, hsv(hue, 0.7, 0.92), style) for hue in hues for kind in kinds]

    def specks(kinds: list[list[Stroke]], turns: tuple[int, ...]) -> list[Sprite]:
        colours = [hsv(weather_hue + turn, 0.55, 1) for turn in turns]
        return [particle(kind, colour) for kind in kinds for colour in colours]

    # Each large bystander has the player's torso or its headgear, so one part is not enough.
    large = characters((12, 16), (3, 0), (4, 0), (5, 0), (0, 3), (0, 4), (0, 5))
    return Cast(
        player=characters((12, 16), (0, 0)),
        enemies=characters((6, 8), (1, 1), (2, 2)),
        bystanders=large + characters((6, 8), (3, 3), (4, 5), (5, 4)),
        power_ups=things(items[:1]),
        coins=things(items[1:2]),
        ornaments=things(items[2:]),
        weather={"snow": specks(particles[:1], (0,)), "rain": specks(particles[1:2], (0,))},
        glints=specks(particles[2:], (50, 115, 180, 245, 310)),
        gold=hsv(rng.uniform(30, 60), rng.uniform(0.65, 0.85), 1),
        hues=hues,
    )
