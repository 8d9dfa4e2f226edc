"""Draw the trained model's masks beside the truth, with its scores on the validation frames."""

if not __package__:  # an editor's Run button starts it as a lone file, which finds no toolbox
    raise SystemExit("In the folder that holds homework/, run: python -m homework.test")

import argparse
from pathlib import Path

from upconv import cli
from upconv.dataset import find_data
from upconv.evaluate import evaluate, predict
from upconv.frames import load_frames
from upconv.pictures import panels
from upconv.tensors import pick_device

from .utils import load_model

MAX_IMAGES = 64


def main() -> None:
    parser = argparse.ArgumentParser("python -m homework.test", description=__doc__)
    cli.add_data_option(parser)
    cli.add_device_option(parser)
    parser.add_argument("-i", "--images", type=cli.count, default=4, help="frames to draw (4)")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("predictions.png"), metavar="FILE"
    )
    args = parser.parse_args()
    if args.images > MAX_IMAGES:
        parser.error(f"one picture holds at most {MAX_IMAGES} frames")
    from upconv.plots import show_predictions  # matplotlib is slow to import

    model = load_model().to(pick_device(args.device))
    data = find_data(args.data)
    valid = load_frames(data, "valid")
    title = f"{data}: {len(valid)} validation frames"
    confusion = evaluate(model, valid)
    print(f"IoU on {title}\n{confusion.table()}")

    shown = valid.spread(args.images)
    rows = list(map(panels, shown.images, shown.labels, predict(model, shown.images)))
    show_predictions(rows, confusion, title, args.output)


if __name__ == "__main__":
    cli.run(main)
