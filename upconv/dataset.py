"""Find a data set in the course's format and read its frames. data/README.md gives the format."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePath

from tqdm import tqdm

from upconv.cli import UserError
from upconv.contract import COLOURS
from upconv.files import is_stray
from upconv.images import Pixels, read_colour_mask, read_rgb, require_same_size
from upconv.machine import core_count

IMAGE_END, LABEL_END, INSTANCE_END = "-img.png", "-lbl.png", "-ins.png"
CLASS_OF_COLOUR = {colour: class_id for class_id, colour in enumerate(COLOURS)}
DEFAULT = Path("data")
BUILTIN = DEFAULT / "builtin"


@dataclass(frozen=True)
class Frame:
    name: str
    image: Pixels  # [H, W, 3]
    label: Pixels  # [H, W] class ids


def find_data(path: Path | None) -> Path:
    """The data set that --data names, else the user's own in data/, else the built-in one."""
    if path is None:
        if (DEFAULT / "train").exists() or (DEFAULT / "valid").exists():
            return DEFAULT
        from upconv.game.generate import builtin_data

        return builtin_data(BUILTIN)
    if not path.is_dir():
        raise UserError(f"There is no folder {path}. Give --data a folder with train/ and valid/.")
    return path


class Split:
    """The image and label pairs in one of train/, valid/ and test/, in order of name."""

    def __init__(self, data: Path, name: str) -> None:
        self.folder = data / name
        if not self.folder.is_dir():
            raise UserError(f"{data} has no {name}/ folder. Give --data the folder that holds it.")
        files = [file for file in os.listdir(self.folder) if not is_stray(PurePath(file))]
        images = {file.removesuffix(IMAGE_END) for file in files if file.endswith(IMAGE_END)}
        labels = {file.removesuffix(LABEL_END) for file in files if file.endswith(LABEL_END)}
        if unpaired := images ^ labels:
            stem = min(unpaired)
            has, lacks = self.paths(stem) if stem in images else self.paths(stem)[::-1]
            raise UserError(f"{lacks} is missing. Add it, or remove {has.name}.")
        if not images:
            raise UserError(f"{self.folder} has no *{IMAGE_END} and *{LABEL_END} pairs.")
        self.names = sorted(images)
        self.size = read_rgb(self.paths(self.names[0])[0]).shape[:2]  # (H, W)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.read, self.names)

    def read_all(self) -> Iterator[Frame]:
        """Like iterating, but on every core and with a progress bar."""
        with (
            ThreadPoolExecutor(min(core_count(), 8)) as pool,
            tqdm(total=len(self), desc=f"Reading {self.folder}", unit="frame", leave=False) as bar,
        ):
            for start in range(0, len(self), 128):  # in parts, so that memory stays flat
                for frame in pool.map(self.read, self.names[start : start + 128]):
                    bar.update()
                    yield frame

    def paths(self, name: str) -> tuple[Path, Path]:
        return self.folder / (name + IMAGE_END), self.folder / (name + LABEL_END)

    def files(self) -> list[Path]:
        return [path for name in self.names for path in self.paths(name)]

    def read(self, name: str) -> Frame:
        image_path, label_path = self.paths(name)
        image, label = read_rgb(image_path), read_colour_mask(label_path, CLASS_OF_COLOUR)
        require_same_size(image, image_path, label, label_path)
        if label.shape != self.size:
            raise UserError(
                f"{image_path} is {label.shape[1]}x{label.shape[0]}, but the first frame beside it "
                f"is {self.size[1]}x{self.size[0]}. All frames of a split must have one size."
            )
        return Frame(name, image, label)
