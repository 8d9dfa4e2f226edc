"""python -m labs predict: masks and overlays for any images, from a finished run."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from labs.datasets import list_images
from labs.store import load_task, read_record
from labs.task import overlay
from upconv.cli import UserError
from upconv.files import atomic_file
from upconv.images import as_rgb, open_image
from upconv.tensors import pick_device


def _name_images(given: list[Path], output: Path) -> dict[Path, Path]:
    """Each image by the name of its results. A folder's subfolders are kept."""
    named: dict[Path, Path] = {}
    for source in given:
        found = [source]
        if source.is_dir():
            ours = output.resolve() if output.resolve() != source.resolve() else None
            found = [p for p in list_images(source, "**/*") if ours not in p.resolve().parents]
        if not found or not source.exists():
            raise UserError(f"There is no image at {source}.")
        for path in found:
            name = (path.relative_to(source) if source.is_dir() else Path(path.name)).with_suffix(
                ""
            )
            if named.setdefault(name, path) != path:
                raise UserError(f"{path} and {named[name]} would share a result. Rename one.")
    return named


def main(args: argparse.Namespace) -> None:
    images, task = _name_images(args.images, args.output), load_task(args.run)
    task.model.to(pick_device(args.device))
    for name, path in tqdm(images.items(), desc="Predicting", unit="image", leave=False):
        upright = ImageOps.exif_transpose(open_image(path))  # as a phone's photo is shown
        image = np.asarray(as_rgb(upright))
        ids, picture = task.predict(image)
        mask = Image.fromarray(ids)  # a palette PNG: it shows colours, and its indices are the ids
        mask.putpalette([channel for colour in task.colours for channel in colour])
        for end, result in (("mask", mask), ("overlay", Image.fromarray(overlay(image, picture)))):
            with atomic_file(args.output / f"{name}-{end}.png") as draft:
                result.save(draft, compress_level=1)
    print(f"Wrote a mask and an overlay for each image ({len(images):,}) in {args.output}.")
    record = read_record(args.run)
    if record["recipe"]["network"] != "mask-rcnn":
        print("Ids:", ", ".join(f"{i} {name}" for i, name in enumerate(record["classes"])))
