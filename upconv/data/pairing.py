"""Find which mask belongs to which image, and which split they are in."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from upconv.data.dataset import Sample
from upconv.errors import UserError

Splits = dict[str, list[Sample]]
Key = Callable[[PurePath], object]  # the same for an image and its mask; None for other files
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img", "img_dir")
MASK_FOLDERS = """masks segmentationclass mask labels label annotations ann_dir ann gt
    groundtruth""".split()
MASK_ENDING = re.compile(r"[_-](mask|label|lbl|seg|segmentation|gt)$", re.IGNORECASE)
IMAGE_ENDING = re.compile(r"[_-](mask|image|img|im|sat)$", re.IGNORECASE)
PATTERNS = (
    "Each image needs one mask that holds all classes. If the names differ in another way, say "
    "how to pair the files, as in --images '*/*_im.jpg' --masks '*/*_seg.png'."
)


def split_of(path: PurePath) -> str:
    """The split that a folder in this relative path names, and else train."""
    names = [SPLIT_NAMES[part.lower()] for part in path.parent.parts if part.lower() in SPLIT_NAMES]
    return names[-1] if names else "train"


def pair_up(folder: Path, files: Sequence[Path], image_key: Key, mask_key: Key) -> Splits:
    images: dict[object, Path] = {}
    masks: dict[object, Path] = {}
    for path in files:
        relative = path.relative_to(folder)
        found, key = masks, mask_key(relative)
        if key is None:
            found, key = images, image_key(relative)
        if key is not None and found.setdefault(key, path) != path:
            raise UserError(f"{found[key]} and {path} have the same name. {PATTERNS}")
    splits: Splits = defaultdict(list)
    labelled = {split_of(path.relative_to(folder)) for path in masks.values()}
    for key, image in images.items():
        relative = image.relative_to(folder)
        if key in masks:
            name = relative.with_suffix("").as_posix()
            splits[split_of(relative)].append(Sample(name, image, masks.pop(key)))
        elif split_of(relative) != "test" or "test" in labelled:  # test masks are often withheld
            raise UserError(f"{image} has no mask. {PATTERNS}")
    if masks:
        raise UserError(f"{min(masks.values())} has no image. {PATTERNS}")
    return dict(splits)


def pattern_key(pattern: str) -> Key:
    """What the stars match: * within one name, and ** across folders."""
    wild = {"**/": "(.*/|)", "**": "(.*)", "*": "([^/]*)", "?": "([^/])"}
    parts = re.split(r"(\*\*/?|\*|\?)", pattern.replace("\\", "/").removeprefix("./"))
    regex = re.compile("".join(wild.get(part) or re.escape(part) for part in parts), re.IGNORECASE)
    return lambda path: match.groups() if (match := regex.fullmatch(path.as_posix())) else None


def pair_by_patterns(folder: Path, files: Sequence[Path], images: str, masks: str) -> Splits:
    keys = [pattern_key(images), pattern_key(masks)]
    for pattern, key in zip((images, masks), keys, strict=True):
        if not any(key(path.relative_to(folder)) is not None for path in files):
            example = f" One file there is {files[0].relative_to(folder)}." if files else ""
            raise UserError(f"The pattern {pattern!r} matches no image in {folder}.{example}")
    if len(images) > len(masks):  # a file that matches both belongs to the more exact pattern
        mask_key = keys[1]
        keys[1] = lambda path: None if keys[0](path) is not None else mask_key(path)
    return pair_up(folder, files, *keys)


def _folder_key(name: str, ending: re.Pattern[str]) -> Key:
    def key(path: PurePath) -> object:
        parts = [part.lower() for part in path.parent.parts]
        if name not in parts:
            return None
        parts.remove(name)
        return *(part for part in parts if part != "v1.2"), ending.sub("", path.stem)

    return key


def usual_keys(folder: Path, files: Sequence[Path]) -> tuple[Key, Key]:
    """For folders such as images/ and masks/, or else for NAME.jpg beside NAME_mask.png."""
    parents = {path.parent for path in files}
    names = {part.lower() for parent in parents for part in parent.relative_to(folder).parts}
    images, masks = (next(filter(names.__contains__, n), "") for n in (IMAGE_FOLDERS, MASK_FOLDERS))
    if images and masks:
        return _folder_key(images, IMAGE_ENDING), _folder_key(masks, MASK_ENDING)
    labelled = {path.parent.relative_to(folder) for path in files if MASK_ENDING.search(path.stem)}
    return (
        lambda p: (p.parent, IMAGE_ENDING.sub("", p.stem)) if p.parent in labelled else None,
        lambda p: (p.parent, MASK_ENDING.sub("", p.stem)) if MASK_ENDING.search(p.stem) else None,
    )


def without_masks(folder: Path, files: Sequence[Path]) -> list[Path]:
    """The files that are not the masks of a known layout, nor the results of `labs predict`."""
    folders = {*MASK_FOLDERS, "segmentationobject", "instances", "panoptic", "gtfine", "gtcoarse"}

    def is_mask(path: PurePath) -> bool:
        parts = {part.lower().removesuffix("visualization") for part in path.parent.parts}
        named = MASK_ENDING.search(path.stem) or path.stem.endswith(("-ins", "-overlay"))
        return bool(named and path.suffix.lower() not in (".jpg", ".jpeg")) or bool(parts & folders)

    return [path for path in files if not is_mask(path.relative_to(folder))]
