"""Masks as pictures, without a plotting library."""

from collections.abc import Sequence

import numpy as np

from upconv.data.images import Colour, Pixels
from upconv.data.info import VOID

VOID_COLOUR, ERROR_COLOUR = (128, 128, 128), (255, 0, 255)
PANELS = ("image", "truth", "prediction", "errors")


def colourise(ids: Pixels, colours: Sequence[Colour]) -> Pixels:
    """Class ids [...] to colours [..., 3]."""
    palette = np.full((VOID + 1, 3), VOID_COLOUR, np.uint8)
    palette[: len(colours)] = colours
    return palette.take(ids, axis=0)


def panels(
    image: Pixels, truth: Pixels, prediction: Pixels, colours: Sequence[Colour]
) -> list[Pixels]:
    """The four PANELS. Errors are magenta on a dimmed copy of the image."""
    errors = image // 3
    errors[(truth != prediction) & (truth != VOID)] = ERROR_COLOUR
    return [image, colourise(truth, colours), colourise(prediction, colours), errors]
