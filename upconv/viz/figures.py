"""Figures. Importing this module imports matplotlib, so do it where a figure is drawn."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Patch

from upconv.data.images import Colour, Pixels
from upconv.errors import UserError
from upconv.files import atomic_file
from upconv.metrics import Confusion, percent
from upconv.viz.masks import ERROR_COLOUR, PANELS

matplotlib.rcParams["text.parse_math"] = False  # a $ in a file name is only a $
MAX_LEGEND = 21  # classes


def new_figure(width: float, height: float) -> Figure:
    """A figure that is only ever saved. Sizes are in hundreds of pixels."""
    return Figure((width, height), dpi=100, layout="constrained")


def save(figure: Figure, path: Path) -> None:
    kind = path.suffix.lstrip(".").lower() or "png"
    if kind not in figure.canvas.get_supported_filetypes():
        raise UserError(f"Cannot save a picture as {path.name}. End the name with .png.")
    with atomic_file(path) as draft:
        figure.savefig(draft, format=kind)


def has_screen() -> bool:
    """Is a person at a screen? A window must never hold up a script."""
    desktop = sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    return desktop and sys.stdout.isatty()


def legend(figure: FigureBase, colours: Mapping[str, Colour]) -> None:
    patches = [
        Patch(facecolor=np.divide(colour, 255).tolist(), edgecolor="grey", label=name)
        for name, colour in colours.items()
    ]
    figure.legend(
        handles=patches, loc="outside lower center", ncols=7, columnspacing=1, frameon=False
    )


def picture_grid(
    figure: FigureBase, rows: Sequence[Sequence[Pixels]], titles: Sequence[str]
) -> None:
    grid = figure.subplots(len(rows), len(titles), squeeze=False)
    for row, pictures in zip(grid, rows, strict=True):
        for axes, picture in zip(row, pictures, strict=True):
            axes.imshow(picture, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=10)


def confusion_matrix(axes: Axes, confusion: Confusion) -> None:
    rates = confusion.counts / np.maximum(confusion.counts.sum(1, keepdims=True), 1)
    axes.imshow(rates, cmap="Blues", vmin=0, vmax=1)
    font = min(10, 90 / len(rates))
    axes.tick_params(labelsize=min(10, 200 / len(rates)))
    for (row, column), rate in np.ndenumerate(rates if font > 4 else []):
        colour = "white" if rate > 0.5 else "black"
        axes.text(column, row, f"{100 * rate:.0f}", ha="center", va="center", c=colour, size=font)
    ticks = range(len(confusion.names))
    axes.set_xticks(ticks, confusion.names, rotation=35, ha="right")
    axes.set_yticks(ticks, confusion.names)
    axes.set(title="Confusion, in % of each true class", xlabel="predicted", ylabel="true")


def iou_bars(axes: Axes, confusion: Confusion, colours: Sequence[Colour]) -> None:
    ious, font = np.nan_to_num(100 * confusion.iou), min(10, 150 / len(colours))
    bars = axes.barh(confusion.names, ious, color=np.divide(colours, 255), ec="grey")
    labels = [percent(iou) for iou in confusion.class_iou().values()]
    axes.bar_label(bars, labels, padding=3, size=font)
    axes.tick_params("y", labelsize=font)
    axes.set(title=f"IoU (mean {confusion.miou:.1%})", xlim=(0, 122), xticks=range(0, 101, 25))
    axes.invert_yaxis()


def show_predictions(
    rows: Mapping[str, Sequence[Pixels]],
    confusion: Confusion,
    colours: Sequence[Colour],
    title: str,
    path: Path,
    window: bool = False,
) -> None:
    """Save rows of PANELS beside the scores, and perhaps open them in a window."""
    size = (13, max(2.2 * len(rows) + 0.9, 7))
    if window:
        from matplotlib import pyplot
    figure = pyplot.figure(figsize=size, layout="constrained") if window else new_figure(*size)
    figure.suptitle(title)
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(2.1, 1)).flat
    picture_grid(left, list(rows.values()), PANELS)
    for axes, name in zip(left.axes[:: len(PANELS)], rows, strict=True):
        axes.set_ylabel(name[-30:], fontsize=9)
    if len(colours) <= MAX_LEGEND:  # the bars have the colours too
        legend(left, {**dict(zip(confusion.names, colours, strict=True)), "error": ERROR_COLOUR})
    above, below, spare = right.subplots(3, height_ratios=(4, 3, max(size[1] - 9, 0.001)))
    confusion_matrix(above, confusion)
    iou_bars(below, confusion, colours)
    spare.set_axis_off()
    save(figure, path)
    if window:
        pyplot.show()
