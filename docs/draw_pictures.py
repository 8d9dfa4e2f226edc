"""Redraw docs/img/frames.jpg and task.png. Train first, then: python -m docs.draw_pictures"""

from pathlib import Path

import numpy as np
from PIL import Image

from homework.utils import load_model
from upconv import plots
from upconv.contract import CLASSES, COLOURS
from upconv.dataset import BUILTIN
from upconv.evaluate import predict
from upconv.frames import load_frames
from upconv.pictures import colourise

FOLDER = Path(__file__).with_name("img")


def main() -> None:
    valid = load_frames(BUILTIN, "valid")
    shown = valid[np.arange(32) * 8 + 3]  # one frame from each of the first 32 levels
    frames, truth = shown.images, colourise(shown.labels)
    predicted = colourise(predict(load_model(), shown.images))
    rows = [*frames.reshape(4, 8, *frames.shape[1:]), truth[-8:], predicted[-8:]]
    framed = [np.pad(row, [(0, 0), (2, 2), (2, 2), (0, 0)], constant_values=128) for row in rows]
    sheet = Image.fromarray(np.vstack([np.hstack(list(row)) for row in framed]))
    sheet.resize((1600, 1200), Image.Resampling.LANCZOS).save(FOLDER / "frames.jpg", quality=85)

    few = valid[np.array([19, 76])]  # these have a power-up
    figure = plots.new_figure(10.6, 3.2)
    row = [p for pair in zip(few.images, colourise(few.labels), strict=True) for p in pair]
    plots.picture_grid(figure, [row], ["image", "label"] * 2)
    plots.legend(figure, dict(zip(CLASSES, COLOURS, strict=True)))
    plots.save(figure, FOLDER / "task.png")


if __name__ == "__main__":
    main()
