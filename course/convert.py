"""Write a data set of any layout in the course's format."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image

from course.tables import csv_text
from upconv.cli import find_data, progress_bar
from upconv.data.dataset import IMAGE_END, LABEL_END, Split, absent_classes
from upconv.data.images import MAX_PIXELS, read_rgb, resize
from upconv.data.info import VOID, DatasetInfo, distinct_colours, write_info
from upconv.data.layouts import DataOptions, open_dataset
from upconv.errors import UserError
from upconv.files import atomic_folder, require_free, write_text
from upconv.machine import thread_map

USUAL_PIXELS = 512 * 384  # larger frames are slow to train on and to grade


def frame_size(train: Split, given: str | None) -> tuple[int, int]:
    """(H, W): as given, or else the most common size, made smaller if it is large."""
    if given is None:
        shapes = thread_map(lambda s: read_rgb(s.image).shape[:2], train.subsample(25).samples)
        ((height, width), _) = Counter(shapes).most_common(1)[0]
        scale = min(math.sqrt(USUAL_PIXELS / (height * width)), 1)
        return max(round(height * scale), 1), max(round(width * scale), 1)
    size = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", given)
    if not size or int(size[1]) * int(size[2]) > MAX_PIXELS:
        raise UserError(f"--size needs a width and a height, such as 320x240, not {given!r}.")
    return int(size[2]), int(size[1])


def _write_frame(
    split: Split, folder: Path, size: tuple[int, int], info: DatasetInfo, number: int
) -> tuple[bytes, NDArray[np.int64]]:
    """Returns the image's hash, and histograms [4, 256] of red, green, blue and the label."""
    frame = split.read(split.samples[number])
    image = Image.fromarray(resize(frame.image, size))
    label = Image.fromarray(resize(frame.label, size, smooth=False))
    histograms = np.reshape(image.histogram() + label.histogram(), (4, 256))
    palette = [*info.colours, *[info.void] * (VOID + 1 - len(info.colours))]
    label.putpalette(np.array(palette, np.uint8).tobytes())
    image.save(folder / f"{number:05d}{IMAGE_END}", compress_level=2)
    label.save(folder / f"{number:05d}{LABEL_END}")
    return hashlib.sha256(image.tobytes()).digest(), histograms


def convert(
    source: Path,
    folder: Path,
    options: DataOptions,
    size_text: str | None,
    limits: Mapping[str, int | None],
) -> None:
    require_free(folder)
    found = open_dataset(find_data(source), options)
    dataset = found.with_split("valid").with_split("test")
    size, info = frame_size(dataset.splits["train"], size_text), dataset.info
    if len(set(info.colours)) < len(info.colours):
        info = replace(info, colours=tuple(distinct_colours(len(info.classes))))
    greys = ((grey, grey, grey) for grey in (*range(128, 256), *range(128)))
    info = replace(info, void=next(grey for grey in greys if grey not in info.colours))

    rows, totals, public = [["frame", "source"]], {}, set()
    with atomic_folder(folder) as draft:
        for name in [name for name in ("train", "valid", "test") if name in dataset.splits]:
            split = dataset.splits[name].subsample(limits[name] or len(dataset.splits[name]))
            (draft / name).mkdir()
            write = partial(_write_frame, split, draft / name, size, info)
            frames = progress_bar(thread_map(write, range(len(split))), name, len(split))
            totals[name] = np.zeros((4, 256), np.int64)
            for number, (digest, histograms) in enumerate(frames):
                if name == "test" and digest in public:  # then it would not be hidden
                    for path in draft.glob(f"test/{number:05d}-*"):
                        path.unlink()
                    continue
                public |= {digest} if name != "test" else set()
                totals[name] += histograms
                rows.append([f"{name}/{number:05d}", str(split.samples[number].image)])
        sizes = Counter(row[0].partition("/")[0] for row in rows[1:])
        if "test" in totals and not sizes["test"]:
            (draft / "test").rmdir()
            del totals["test"]
        levels, counts = np.arange(256) / 255, totals["train"][:3]
        mean = counts @ levels / counts.sum(1)
        std = np.sqrt((counts @ levels**2 / counts.sum(1) - mean**2).clip(min=1e-4))
        has_void = any(histograms[3, VOID] for histograms in totals.values())
        measured = {"mean": tuple(mean.round(3).tolist()), "std": tuple(std.round(3).tolist())}
        info = replace(info, void=info.void if has_void else None, frames=dict(sizes), **measured)
        write_info(draft, info)
        write_text(draft / "sources.csv", csv_text(rows))

    frames_text = ", ".join(f"{count} {name}" for name, count in sizes.items())
    print(f"Wrote {folder} from {source} ({found.layout}): {frames_text} frames.")
    print(f"Each is {size[1]}x{size[0]}. The classes are {', '.join(info.classes)}.")
    for name in ("train", "valid", "test"):
        if name not in totals:
            print(f"WARNING: there are too few different images for a {name}/ split. Add more.")
            continue
        if name not in found.splits:
            print(f"The source has no {name} split, so a fifth of its training images became one.")
        if absent := absent_classes(info, totals[name][3].tolist(), f"in {name}/"):
            print(f"WARNING: {absent}")
