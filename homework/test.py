"""Draw the frames in which the trained model's weakest classes fail, beside its scores."""

if not __package__:  # an editor's Run button starts it as a lone file, which finds no toolbox
    raise SystemExit("In the folder that holds homework/, run: python -m homework.test")

import argparse
from pathlib import Path

from upconv import cli, data, training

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

    model = load_model().to(training.pick_device(args.device))
    folder = cli.find_data(args.data)
    valid = data.load_frames(folder, "valid")
    title = f"{folder}: {len(valid)} validation frames"
    training.show_mistakes(model, valid, args.images, title, args.output)


if __name__ == "__main__":
    cli.run(main)
