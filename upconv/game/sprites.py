"""The cast: the player, enemies, power-ups, coins and weather. A seed decides how they look."""

from dataclasses import dataclass
from random import Random

from upconv.game.paint import INK, WHITE, Pen, Sprite, hsv, mix, star_points
from upconv.images import Colour

# Per pose: where the two feet and the hand are, and how tall the player stands.
POSES = {
    "stand": ((0.36, 0.95), (0.64, 0.95), (0.42, 0.72), 1.0),
    "walk": ((0.22, 0.93), (0.78, 0.95), (0.68, 0.66), 1.0),
    "run": ((0.16, 0.84), (0.62, 0.95), (0.2, 0.62), 0.95),
    "duck": ((0.3, 0.94), (0.7, 0.94), (0.75, 0.75), 0.7),
    "jump": ((0.25, 0.95), (0.8, 0.8), (0.9, 0.42), 1.05),
}
WALKERS = ("slime", "urchin", "beetle", "bomb", "toadstool", "snowball")
FLYERS = ("bat", "ghost")


def player(pose: str, size: float, fur: Colour, scarf: Colour, ears: float) -> Sprite:
    back_foot, front_foot, hand, height = POSES[pose]
    pen = Pen(16 * size, 22 * size * height)
    cream = mix(fur, WHITE, 0.8)
    pen.ball(0.14, 0.68, 0.16, 0.13, fur)  # tail
    pen.oval(*back_foot, 0.17, 0.07, INK)
    pen.ball(0.5, 0.68, 0.32, 0.26, fur)
    pen.oval(0.6, 0.72, 0.17, 0.17, cream)
    pen.oval(*front_foot, 0.17, 0.07, INK)
    for x in (0.3, 0.66):
        pen.shape([(x - 0.16, 0.25), (x - 0.04, 0.14 - ears), (x + 0.16, 0.2)], mix(fur, INK, 0.3))
    pen.ball(0.52, 0.32, 0.36, 0.21, fur)
    pen.oval(0.76, 0.39, 0.2, 0.09, cream)
    pen.oval(0.94, 0.36, 0.06, 0.04, INK)
    pen.eye(0.62, 0.28)
    pen.line([(0.06, 0.46), (0.3, 0.53), (0.76, 0.53)], 2 * size, scarf)
    pen.line([(0.48, 0.6), hand], 2.2 * size, mix(fur, INK, 0.4))
    return pen.finish()


def enemy(kind: str, stride: float, size: float, colour: Colour) -> Sprite:
    """`stride`, from -1 to 1, swings the feet or the wings."""
    pen = Pen(size * (1.3 if kind == "bat" else 1), size)
    dark, pale = mix(colour, INK, 0.55), mix(colour, WHITE, 0.75)
    if kind not in ("slime", *FLYERS):
        for side in (-1, 1):
            pen.oval(0.5 + side * (0.2 + 0.1 * stride), 0.92, 0.16, 0.09, dark)
    if kind == "slime":
        pen.ball(0.5, 0.62 + 0.04 * stride, 0.5, 0.38 - 0.04 * stride, colour)
        pen.oval(0.5, 0.92, 0.5, 0.09, dark)
    elif kind == "urchin":
        pen.shape(star_points(0.5, 0.48, 0.55, 0.3, 9), pale)
        pen.ball(0.5, 0.52, 0.36, 0.36, mix(colour, (120, 120, 130), 0.6))
    elif kind == "beetle":
        pen.ball(0.45, 0.58, 0.45, 0.34, colour)
        for x, y in ((0.2, 0.6), (0.38, 0.42), (0.42, 0.72)):
            pen.oval(x, y, 0.07, 0.07, dark)
        pen.ball(0.76, 0.6, 0.24, 0.24, dark)
    elif kind == "bomb":
        pen.line([(0.45, 0.25), (0.3, 0.05)], 1.5, pale)
        pen.shape(star_points(0.27, 0.06, 0.14, 0.06, 5), (255, 200, 60))
        pen.ball(0.5, 0.55, 0.39, 0.38, dark)
    elif kind == "toadstool":
        pen.ball(0.52, 0.64, 0.32, 0.29, pale)
        pen.ball(0.5, 0.26, 0.5, 0.25, colour)
        for x, y in ((0.22, 0.28), (0.5, 0.15), (0.75, 0.3)):
            pen.oval(x, y, 0.08, 0.06, WHITE)
    elif kind == "snowball":
        pen.ball(0.5, 0.5, 0.44, 0.43, mix(colour, WHITE, 0.88))
    elif kind == "bat":
        for side in (-1, 1):
            tip = (0.5 + 0.52 * side, 0.35 + 0.25 * stride)
            pen.shape([(0.5, 0.3), tip, (0.5 + 0.3 * side, 0.75), (0.5, 0.7)], dark)
        pen.ball(0.55, 0.55, 0.25, 0.33, colour)
    else:
        hem = [(0.1 + i * 0.8 / 6, 0.88 + 0.1 * stride * (-1) ** i) for i in range(7)]
        pen.shape([(0.1, 0.45), *hem, (0.9, 0.45)], pale)
        pen.oval(0.5, 0.45, 0.4, 0.42, pale)
    pen.eye(0.52, 0.56)
    pen.eye(0.73, 0.56)
    pen.line([(0.42, 0.42), (0.62, 0.5), (0.83, 0.42)], 0.9, INK)
    return pen.finish(outline=0.6, opacity=0.8 if kind == "ghost" else 1)


def power_up(kind: str, colour: Colour) -> Sprite:
    pen = Pen(11, 11)
    if kind == "star":
        pen.shape(star_points(0.5, 0.54, 0.62, 0.32, 5), colour)
        pen.oval(0.46, 0.5, 0.14, 0.14, mix(colour, WHITE, 0.7))
    elif kind == "heart":
        pen.shape([(0.02, 0.45), (0.98, 0.45), (0.5, 1.02)], mix(colour, INK, 0.15))
        for x in (0.27, 0.73):
            pen.ball(x, 0.32, 0.28, 0.28, colour)
    else:
        pen.box(0.36, 0.02, 0.64, 0.4, WHITE)
        pen.ball(0.5, 0.62, 0.44, 0.39, colour)
    return pen.finish(outline=0.45)


def coin(turn: float, colour: Colour, corners: int) -> Sprite:
    """`turn`, from 0 to 1, is how far the coin faces the camera."""
    pen = Pen(3 + 7 * turn, 12)
    pen.ball(0.5, 0.5, 0.5, 0.5, colour)
    pen.shape(star_points(0.5, 0.5, 0.3, 0.16, corners), mix(colour, INK, 0.25))
    return pen.finish(outline=0.25)


def flake(size: float, tips: int, colour: Colour) -> Sprite:
    """As in the real game, the label covers the whole faint glow and not just the bright core."""
    pen = Pen(size, size)
    pen.oval(0.5, 0.5, 0.5, 0.5, colour)
    glow = pen.finish(outline=0, blur=size / 4, opacity=0.6)
    pen = Pen(size, size)
    pen.shape(star_points(0.5, 0.5, 0.46, 0.22, tips), colour)
    core = pen.finish(outline=0, opacity=0.95)
    glow.image.alpha_composite(core.image)
    return glow


def raindrop(length: float, slant: float) -> Sprite:
    pen = Pen(2 + length * slant, length)
    pen.line([(1, 0), (0, 1)], 1.3, (215, 230, 255))
    return pen.finish(outline=0, opacity=0.85)


def cloud(rng: Random, width: float, colour: Colour, opacity: float = 0.92) -> Sprite:
    pen = Pen(width, width * 0.45)
    puffs = [(0.2 + 0.15 * i, rng.uniform(0.22, 0.44) - 0.05 * abs(i - 2)) for i in range(5)]
    for shade, lift in ((mix(colour, (110, 130, 180), 0.3), 0.0), (colour, 0.09)):
        for x, radius in puffs:
            pen.oval(x, 0.95 - radius * 1.1 - lift, 0.19 - lift / 4, radius, shade)
    return pen.finish(outline=0, blur=0.8, opacity=opacity)


@dataclass(frozen=True)
class Cast:
    player: dict[str, list[Sprite]]  # by pose
    enemies: dict[str, list[Sprite]]  # by kind
    power_ups: list[Sprite]
    coins: list[Sprite]
    flakes: list[Sprite]
    raindrops: list[Sprite]
    clouds: list[Sprite]
    gold: Colour  # of coins, and of the bonus blocks and lamps that resemble them
    hues: list[float]  # of the characters; scenery borrows them, so colour alone gives nothing away


def make_cast(rng: Random) -> Cast:
    # The seed turns the colour wheel but keeps the gaps on it, so that terms are equally hard.
    start, way = rng.uniform(0, 360), rng.choice((-1, 1))
    hues = [start + way * 40 * i for i in range(9)]
    fur, scarf, ears = hsv(hues[0], 0.9, 0.5), hsv(hues[0] + 180, 0.9, 1), rng.uniform(0.04, 0.18)
    kinds = rng.sample(WALKERS + FLYERS, 8)
    gold = hsv(rng.uniform(30, 60), rng.uniform(0.65, 0.85), 1)
    corners, tips, slant = rng.randint(3, 6), rng.randint(4, 8), rng.uniform(0.2, 0.7)

    def both_ways(sprites: list[Sprite]) -> list[Sprite]:
        return sprites + [sprite.mirrored() for sprite in sprites]

    return Cast(
        player={
            pose: both_ways([player(pose, size, fur, scarf, ears) for size in (0.85, 1.1)])
            for pose in POSES
        },
        enemies={
            kind: both_ways(
                [enemy(kind, s, size, hsv(hue, 0.55, 0.78)) for s in (-1, 1) for size in (12, 15)]
            )
            for kind, hue in zip(kinds, hues[1:], strict=True)
        },
        power_ups=[
            power_up(kind, hsv(hue, 0.7, 0.92))
            for hue in hues
            for kind in ("star", "heart", "potion")
        ],
        coins=[coin(turn, gold, corners) for turn in (1, 0.7, 0.2, 0.7)],
        flakes=[flake(size, tips, WHITE) for size in (3, 4, 5, 6)],
        raindrops=[raindrop(length, slant) for length in (9, 12, 15)],
        clouds=[cloud(rng, rng.uniform(30, 44), WHITE) for _ in range(4)],
        gold=gold,
        hues=hues,
    )
