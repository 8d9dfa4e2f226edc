"""python -m labs evaluate: a finished run's scores on a test split, and its worst images."""

import argparse
import json
import time

from labs.api import Model
from upconv.data.dataset import absent_classes
from upconv.data.layouts import DataOptions
from upconv.files import write_text
from upconv.metrics import percent
from upconv.viz.masks import panels
from upconv.viz.worst import WorstFrames

SHOWN = 4


def main(args: argparse.Namespace) -> None:
    model = Model(args.run, args.device, args.precision)
    name, split = model.open_split(args.data, args.split, DataOptions.from_arguments(args))
    worst, began = WorstFrames(model.classes, len(split), SHOWN), time.perf_counter()
    scores = model.score(split, worst)
    speed = len(split) / (time.perf_counter() - began)
    title = f"{args.run} on {args.data or split.folder} ({name}: {len(split):,} images)"
    print(f"{title}, at {speed:.1f} images a second:")
    if name == "valid":
        print("These images chose the run's best weights, so the score is a little optimistic.")
    mistakes = {split.samples[mistake.frame]: mistake for mistake in worst.choose()}
    if mistakes:
        from upconv.viz import figures

        print(worst.confusion.table())
        if absent := absent_classes(split.info, worst.confusion.counts.sum(1).tolist(), "here"):
            print(absent)
        rows = {}
        for sample, mistake in mistakes.items():
            frame, weak = split.read(sample), model.classes[mistake.class_id]
            rows[f"{sample.image.stem}: {weak}"] = panels(
                frame.image, frame.label, mistake.prediction, model.colours
            )
        figures.show_predictions(rows, worst.confusion, model.colours, title, args.output)
        print(f"Wrote the confusion matrix and the worst images to {args.output}.")
    else:  # instances
        for key, value in {**scores["classes"], "mask AP": scores["mask AP"]}.items():
            print(f"  {key:<24}{percent(value):>7}")
    if args.json:
        about = {
            "format": 1,
            "run": args.run,
            "data": args.data,
            "split": name,
            "images": len(split),
        }
        found = {"images_per_second": speed, "worst": [str(sample.image) for sample in mistakes]}
        write_text(args.json, json.dumps(about | scores | found, indent=1) + "\n")
