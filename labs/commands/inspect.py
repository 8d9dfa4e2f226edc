"""python -m labs inspect: a data set's class frequencies, intensities and a few samples."""

import argparse

import numpy as np
from PIL import Image

from labs.buckets import fetch_data
from upconv.data.dataset import absent_classes
from upconv.data.info import VOID
from upconv.data.layouts import DataOptions, open_dataset
from upconv.viz import figures
from upconv.viz.masks import colourise

IMAGES = 500


def main(args: argparse.Namespace) -> None:
    given = {text.isdecimal(): text for text in args.pictures or ()}  # a count, or a pattern
    options = DataOptions(args.classes, args.void, given.get(False), args.masks)
    dataset = open_dataset(fetch_data(args.data), options)
    dataset = dataset.with_split("valid") if "train" in dataset.splits else dataset
    name, split = next(iter(dataset.splits.items()))
    info, split = dataset.info, split.subsample(int(given.get(True, 0)) or IMAGES)
    histograms = np.zeros((4, 256), np.int64)  # red, green, blue and the mask
    for frame in split.read_all():
        image, mask = Image.fromarray(frame.image), Image.fromarray(frame.label)
        histograms += np.reshape(image.histogram() + mask.histogram(), (4, 256))
    *channels, counts = histograms
    frequencies = counts[: len(info.classes)] / max(counts[:VOID].sum(), 1)
    sizes = ", ".join(f"{len(found)} {key}" for key, found in dataset.splits.items())
    title = f"{args.data or dataset.folder} ({dataset.layout}): {sizes} images"
    print(f"{title}\nClass frequencies in {len(split)} {name} images:")
    for class_name, frequency in zip(info.classes, frequencies, strict=True):
        print(f"  {class_name:<26}{frequency:>9.3%}")
    if absent := absent_classes(info, counts, "of these"):
        print(f"WARNING: {absent}")
    print(f"Void, which is ignored, is {counts[VOID] / counts.sum():.2%} of all pixels.")

    chart_height = max(3.2, 0.2 * np.count_nonzero(frequencies) + 1)
    figure = figures.new_figure(12, chart_height + 4.8)
    figure.suptitle(title)
    above, below = figure.subfigures(2, squeeze=False, height_ratios=(chart_height, 4.8)).flat
    left, right = above.subplots(1, 2)
    seen = np.flatnonzero(frequencies)
    colours = np.divide(info.colours, 255)[seen]
    left.barh(
        np.array(info.classes)[seen], 100 * frequencies[seen], color=colours, ec="grey", log=True
    )
    left.set(
        title="Class frequencies (%, on a log scale)",
        xlim=(50 * frequencies[seen].min(initial=0.02), 100),
    )
    left.xaxis.set_major_formatter("{x:g}")
    left.xaxis.set_minor_formatter("")
    left.invert_yaxis()
    for channel, colour in zip(channels, ("red", "green", "blue"), strict=True):
        right.plot(100 * channel / channel.sum(), color=colour)
    right.set(title="Intensities (% of pixels)", xlabel="value")
    shown = list(split.subsample(4))
    rows = [[f.image for f in shown], [colourise(f.label, info.colours) for f in shown]]
    figures.picture_grid(below, rows, [frame.name[-32:] for frame in shown])
    figures.save(figure, args.output)
    print(f"Wrote {args.output}.")
