"""Take one frame of a level: the picture, the class of each pixel and its instance."""

from random import Random

from PIL import Image, ImageDraw

from upconv.game.levels import HEIGHT, WIDTH, Level
from upconv.game.paint import INK, Sprite
from upconv.game.sprites import Cast

SIDE = 256
BACKGROUND, ENEMY, OBJECT, POWER_UP, PLAYER, TILE = range(6)
# Each digit is five rows of three dots, one octal figure a row.
DIGITS = ("75557", "26227", "71747", "71717", "55711", "74717", "74757", "71122", "75757", "75717")


class Shot:
    """A picture with its labels. What is drawn later hides what was drawn before, in all three."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (SIDE, SIDE))
        self.classes = Image.new("L", (SIDE, SIDE), BACKGROUND)
        self.instances = Image.new("L", (SIDE, SIDE), 0)
        self.count = 0

    def layer(self, image: Image.Image, left: int, top: int) -> None:
        view = image.crop((left, top, left + SIDE, top + SIDE))
        self.image.paste(view, mask=view if view.mode == "RGBA" else None)

    def sprite(self, sprite: Sprite, x: int, y: int, class_id: int) -> None:
        """Stand a sprite with its feet at (x, y)."""
        corner = (x - sprite.image.width // 2, y - sprite.image.height + 2)
        self.count += class_id != BACKGROUND
        self.image.paste(sprite.image, corner, sprite.image)
        self.classes.paste(class_id, corner, sprite.mask)
        self.instances.paste(self.count * (class_id != BACKGROUND), corner, sprite.mask)

    def score(self, cast: Cast, points: int) -> None:
        """The score display. It holds a coin, but it is background."""
        display = Image.new("RGBA", (52, 18))
        display.alpha_composite(cast.coins[0].image)
        draw = ImageDraw.Draw(display)
        for shift, colour in ((1, INK), (0, cast.gold)):
            for place, digit in enumerate(f"{points:04d}"):
                for dot in range(15):
                    row, column = divmod(dot, 3)
                    if int(DIGITS[int(digit)][row]) & 4 >> column:
                        x, y = 16 + 8 * place + 2 * column + shift, 3 + 2 * row + shift
                        draw.rectangle((x, y, x + 1, y + 1), colour)
        corner = (SIDE - display.width, 2)
        self.image.paste(display, corner, display)
        mask = display.getchannel("A").point(lambda alpha: 255 * (alpha > 0))
        self.classes.paste(BACKGROUND, corner, mask)
        self.instances.paste(0, corner, mask)


def take_frame(
    level: Level, cast: Cast, rng: Random, along: float, weather: str, power_up: bool
) -> Shot:
    """A frame with the player about `along` (0 to 1) of the way through the level."""
    goal = 100 + along * (WIDTH - 200)
    x, y = min(level.footholds, key=lambda spot: abs(spot[0] - goal) + rng.uniform(0, 24))
    left = min(max(x - rng.randint(80, 176), 0), WIDTH - SIDE)
    top = min(max(y - rng.randint(130, 200), 0), HEIGHT - SIDE)
    x, y = x - left, y - top

    shot = Shot()
    for image, speed in level.backdrop:
        shot.layer(image, round(left * speed), round(32 + (top - 32) * speed))
    shot.layer(level.terrain, left, top)
    shot.classes.paste(TILE, mask=level.solid.crop((left, top, left + SIDE, top + SIDE)))

    for _ in range(rng.randint(0, 2) * 8):
        shot.sprite(rng.choice(cast.glints), rng.randrange(SIDE), rng.randrange(SIDE), BACKGROUND)
    for coin_x, coin_y in level.coins:
        if -8 < coin_x - left < SIDE + 8:
            shot.sprite(rng.choice(cast.coins), coin_x - left, coin_y - top, OBJECT)

    in_view = [(a - left, b - top) for a, b in level.footholds if 8 < a - left < SIDE - 8]
    # Away from the player; in mid-air if the view has nowhere else to stand.
    spots = [(a, b) for a, b in in_view if 60 < b < SIDE and abs(a - x) > 14] or [(40, 90)]

    def place(sprites: list[Sprite], class_id: int, count: int) -> None:
        for a, b in rng.choices(spots, k=count):
            shot.sprite(rng.choice(sprites), a, b - rng.choice((0, rng.randint(0, 40))), class_id)

    place(cast.ornaments, BACKGROUND, rng.randint(0, 2))
    place(cast.bystanders, BACKGROUND, rng.randint(1, 5))
    # A frame with a power-up has every other class too, so that even a tiny split has them all.
    place(cast.enemies, ENEMY, max(rng.choice((0, 2, 3, 4, 5, 6, 8)), power_up))
    place(cast.coins, OBJECT, power_up)
    place(cast.power_ups, POWER_UP, power_up)
    shot.sprite(rng.choice(cast.player), x, y - rng.choice((0, 0, rng.randint(8, 36))), PLAYER)

    shot.layer(level.water, left, top)
    if falling := cast.weather.get(weather):
        for _ in range(rng.randint(100, 200)):
            shot.sprite(rng.choice(falling), rng.randrange(SIDE), rng.randrange(SIDE + 8), OBJECT)
    shot.score(cast, rng.randrange(2000))
    return shot
