"""python -m labs inspect: a data set's class shares, intensities and a few samples."""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from labs.datasets import Pair, open_dataset, spread
from upconv import plots
from upconv.contract import VOID
from upconv.dataset import find_data
from upconv.machine import core_count
from upconv.pictures import colourise


def main(args: argparse.Namespace) -> None:
    dataset = open_dataset(find_data(args.data), args.classes, args.void)
    pairs = spread(dataset.train, args.images)

    def histograms(pair: Pair) -> NDArray[np.int64]:
        """[4, 256]: red, green, blue and the mask."""
        image, mask = map(Image.fromarray, dataset.read(pair))
        return np.reshape(image.histogram() + mask.histogram(), (4, 256))

    with ThreadPoolExecutor(min(core_count(), 8)) as pool:
        each = tqdm(pool.map(histograms, pairs), "Reading", len(pairs), leave=False)
        *channels, counts = np.sum(list(each), axis=0)
    shares = counts[: len(dataset.classes)] / max(counts[:VOID].sum(), 1)
    sizes = f"{len(dataset.train)} training and {len(dataset.valid)} validation images"
    title = f"{dataset.folder} ({dataset.kind}): {sizes}"
    print(f"{title}\nClass shares in {len(pairs)} training images:")
    for name, share in zip(dataset.classes, shares, strict=True):
        print(f"  {name:<26}{share:>9.3%}")
    print(f"Void, which counts nowhere, is {counts[VOID] / counts.sum():.2%} of all pixels.")

    chart_height = max(3.2, 0.2 * np.count_nonzero(shares) + 1)
    figure = plots.new_figure(12, chart_height + 4.8)
    figure.suptitle(title)
    above, below = figure.subfigures(2, squeeze=False, height_ratios=(chart_height, 4.8)).flat
    left, right = above.subplots(1, 2)
    seen = np.flatnonzero(shares)
    colours = np.divide(dataset.colours, 255)[seen]
    left.barh(
        np.array(dataset.classes)[seen], 100 * shares[seen], color=colours, ec="grey", log=True
    )
    left.set(
        title="Class shares (%, on a log scale)", xlim=(50 * shares[seen].min(initial=0.02), 100)
    )
    left.xaxis.set_major_formatter("{x:g}")
    left.xaxis.set_minor_formatter("")
    left.invert_yaxis()
    for channel, colour in zip(channels, ("red", "green", "blue"), strict=True):
        right.plot(100 * channel / channel.sum(), color=colour)
    right.set(title="Intensities (% of pixels)", xlabel="value")
    shown = spread(pairs, 4)
    images, masks = zip(*map(dataset.read, shown), strict=True)
    rows = [images, [colourise(mask, dataset.colours) for mask in masks]]
    plots.picture_grid(below, rows, [image.name for image, _ in shown])
    plots.save(figure, args.output)
    print(f"Wrote {args.output}.")
