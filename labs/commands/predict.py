"""python -m labs predict: masks and overlays for any images, from a finished run."""

import argparse
import time
from pathlib import Path

from PIL import Image

from labs.api import Model
from upconv.cli import progress_bar
from upconv.data.images import list_images, read_rgb
from upconv.data.pairing import without_masks
from upconv.errors import UserError
from upconv.files import atomic_file
from upconv.viz.masks import colourise


def _name_images(given: list[Path], output: Path) -> dict[Path, Path]:
    """Each image by the name of its results. A folder's subfolders are kept."""
    named: dict[Path, Path] = {}
    for source in given:
        found, top = [source], source.parent
        if source.is_dir():
            ours = output.resolve() if output.resolve() != source.resolve() else None
            files = [path for path in list_images(source) if ours not in path.resolve().parents]
            found, top = without_masks(source, files), source
            if len(found) < len(files):
                print(f"Left out {len(files) - len(found):,} masks in {source}.")
        if not found or not source.exists():
            raise UserError(f"There is no image at {source}.")
        for path in found:
            if (other := named.setdefault(path.relative_to(top).with_suffix(""), path)) != path:
                raise UserError(f"{path} and {other} would share a result. Rename one.")
    return named


def main(args: argparse.Namespace) -> None:
    images, model = (
        _name_images(args.images, args.output),
        Model(args.run, args.device, args.precision),
    )
    began = time.perf_counter()
    for name, path in progress_bar(images.items(), "Predicting", len(images), unit="image"):
        ids = model.predict(image := read_rgb(path))
        mask = Image.fromarray(ids)  # a palette PNG: it shows colours, and its indices are the ids
        mask.putpalette([channel for colour in model.colours for channel in colour])
        overlay = Image.fromarray(image // 2 + colourise(ids, model.colours) // 2)
        for end, result in (("mask", mask), ("overlay", overlay)):
            with atomic_file(args.output / f"{name}-{end}.png") as draft:
                result.save(draft, compress_level=1)
    speed = f"{len(images) / (time.perf_counter() - began):.1f} a second"
    print(
        f"Wrote a mask and an overlay for each image ({len(images):,}; {speed}) in {args.output}."
    )
    if model.record["recipe"].network != "mask-rcnn":
        print("Ids:", ", ".join(f"{i} {name}" for i, name in enumerate(model.classes)))
