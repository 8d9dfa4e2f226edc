"""The five worlds: their colours, weather and backdrops."""

from dataclasses import dataclass
from functools import lru_cache
from random import Random

from upconv.data.images import Colour
from upconv.game.paint import Sprite, hsv
from upconv.game.scenery import WOOD, block, prop
from upconv.game.sprites import Cast, make_cast
from upconv.game.textures import MATERIALS, Pattern, make_pattern

BUILTIN_SEED = "upconv"
Tone = tuple[float, float, float]  # hue, saturation, value


@dataclass(frozen=True)
class Theme:
    sky: tuple[Tone, Tone]  # top, horizon
    skyline: tuple[str, str]  # far, near
    hills: Tone
    ground: tuple[Tone, Tone]
    cover: Tone  # the snow, grass or moss on top of the ground
    props: tuple[str, ...]
    weather: tuple[str, ...]  # the world's levels take these in turn
    indoors: bool = False


THEMES = {
    "snow": Theme(
        sky=((226, 0.75, 0.95), (215, 0.2, 1)),
        skyline=("peaks", "pines"),
        hills=(222, 0.36, 0.72),
        ground=((182, 0.55, 0.9), (186, 0.65, 0.74)),
        cover=(210, 0.05, 1),
        props=("heap", "rock", "crystal", "sign", "lamp"),
        weather=("snow", "clear", "snow", "clear"),
    ),
    "forest": Theme(
        sky=((218, 0.6, 0.9), (90, 0.12, 0.95)),
        skyline=("hills", "trees"),
        hills=(130, 0.6, 0.5),
        ground=((22, 0.72, 0.64), (28, 0.62, 0.7)),
        cover=(105, 0.75, 0.72),
        props=("bush", "mushroom", "flower", "rock", "sign"),
        weather=("clear", "rain", "clear", "rain"),
    ),
    "cave": Theme(
        sky=((250, 0.5, 0.1), (225, 0.5, 0.36)),
        skyline=("spires", "spires"),
        hills=(225, 0.4, 0.3),
        ground=((186, 0.65, 0.68), (18, 0.62, 0.62)),
        cover=(170, 0.45, 0.75),
        props=("crystal", "mushroom", "rock", "lamp"),
        weather=("clear",),
        indoors=True,
    ),
    "castle": Theme(
        sky=((275, 0.55, 0.4), (335, 0.42, 0.92)),
        skyline=("peaks", "towers"),
        hills=(265, 0.3, 0.34),
        ground=((35, 0.35, 0.72), (10, 0.62, 0.66)),
        cover=(40, 0.14, 0.8),
        props=("urn", "lamp", "rock", "sign"),
        weather=("clear", "snow", "clear", "rain"),
    ),
    "night": Theme(
        sky=((240, 0.8, 0.08), (232, 0.75, 0.5)),
        skyline=("hills", "pines"),
        hills=(228, 0.55, 0.26),
        ground=((188, 0.58, 0.8), (26, 0.62, 0.6)),
        cover=(215, 0.18, 0.92),
        props=("heap", "lamp", "bush", "mushroom", "flower"),
        weather=("snow", "snow", "clear", "snow"),
    ),
}


@dataclass(frozen=True)
class World:
    """A theme as one seed draws it."""

    name: str
    theme: Theme
    hue_shift: float
    patterns: list[Pattern]  # two for the ground, and then two for the walls behind it
    props: list[Sprite]
    blocks: list[Sprite]

    def colour(self, tone: Tone, rng: Random) -> Colour:
        """A tone of the theme, a little different in every level."""
        hue, saturation, value = tone
        return hsv(
            hue + self.hue_shift + rng.uniform(-8, 8),
            saturation * rng.uniform(0.85, 1.15),
            value * rng.uniform(0.9, 1.1),
        )


@dataclass(frozen=True)
class Art:
    cast: Cast
    worlds: list[World]


@lru_cache(maxsize=1)
def make_art(seed: str) -> Art:
    rng = Random(f"art {seed}")
    cast = make_cast(rng)
    # The built-in worlds have natural colours. Every other seed turns the colour wheel.
    turn, worlds = rng.uniform(0, 360) * (seed != BUILTIN_SEED), []
    # Each material is ground in two worlds and wall in two, so its pattern alone tells no class.
    materials = rng.sample(MATERIALS, len(MATERIALS)) * 2
    for i, (name, theme) in enumerate(THEMES.items()):
        leaf = hsv(*theme.hills[:2], 0.6)
        worlds.append(
            World(
                name,
                theme,
                hue_shift=turn + rng.uniform(-16, 16),
                patterns=[make_pattern(kind, rng) for kind in materials[i : i + 4]],
                props=[
                    prop(kind, rng, hue, leaf, cast.gold)
                    for kind in theme.props
                    for hue in rng.sample(cast.hues, 4)
                ],
                blocks=[
                    block(cast.gold, True),
                    block(WOOD, False),
                    block(hsv(*theme.cover), False),
                ],
            )
        )
    return Art(cast, worlds)
