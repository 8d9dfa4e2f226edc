"""Redo what the docs take from the data. Train first, then: python -m docs.draw_pictures"""

from pathlib import Path

import numpy as np
from PIL import Image

from course.packing import content
from course.text import assignment_files
from grader.rubric import load_rubric
from homework.utils import load_model
from upconv.cli import BUILTIN
from upconv.data import load_frames
from upconv.training import predict
from upconv.viz.masks import colourise

FOLDER = Path(__file__).with_name("img")


def main() -> None:
    valid = load_frames(BUILTIN, "valid")
    shown = valid[3 : 32 * 8 : 8]  # one frame from each of the first 32 levels
    frames, truth = shown.images, colourise(shown.labels, valid.info.colours)
    predicted = colourise(predict(load_model(), shown.images, valid.info), valid.info.colours)
    rows = [*frames.reshape(4, 8, *frames.shape[1:]), truth[-8:], predicted[-8:]]
    framed = [np.pad(row, [(0, 0), (2, 2), (2, 2), (0, 0)], constant_values=128) for row in rows]
    sheet = Image.fromarray(np.vstack([np.hstack(list(row)) for row in framed]))
    sheet.resize((1600, 1200), Image.Resampling.LANCZOS).save(FOLDER / "frames.jpg", quality=85)

    files = assignment_files(BUILTIN, load_rubric())
    (FOLDER / "task.png").write_bytes(content(files["img/task.png"]))
    FOLDER.with_name("assignment.md").write_bytes(content(files["README.md"]))


if __name__ == "__main__":
    main()
