"""Every choice in a training run, as plain data. The options of `labs train` come from here."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from upconv.cli import UserError

NETWORKS = {
    "fast": "three pretrained ResNet-18 stages under a thin decoder with added skips",
    "fcn": "five stride-2 blocks up to 512 channels and five up-convolutions, without skips",
    "deep-fcn": "the same with residual blocks and concatenated skips",
    "resnet-fcn": "a pretrained ResNet-34 under five up-convolutions",
    "unet": "U-Net, from 16 to 256 channels",
    "deeplab": "DeepLabv3's head on a pretrained ResNet-18",
    "mask-rcnn": "a small Mask R-CNN on a pretrained ResNet-18; it finds instances",
}
LOSSES = ("ce", "focal", "iou", "dice")
AUGMENTATIONS = ("none", "flip", "vflip", "rotate", "zoom", "colour")
TUNING = ("all", "most", "decoder", "top", "last")


def _option(default: Any, text: str, **limits: Any) -> Any:
    """`limits`: `choices` for one word, `words` for several joined by +, or `low` and `high`."""
    return field(default=default, metadata={"help": text, **limits})


@dataclass(frozen=True)
class Recipe:
    """The defaults are the best recipe that we found for a few minutes on a CPU."""

    network: str = _option("fast", "see python -m labs list", choices=tuple(NETWORKS))
    pretrained: bool = _option(True, "start a ResNet encoder from ImageNet weights")
    start: str = _option("", "a finished run to take the weights from")
    tune: str = _option("most", "which layers learn; the rest are frozen", choices=TUNING)
    loss: str = _option("ce+dice", "the losses to add up", words=LOSSES)
    weights: str = _option(
        "none", "for ce: 1 - share, or 1 / sqrt(share)", choices=("none", "complement", "sqrt")
    )
    optimiser: str = _option("adamw", "", choices=("adam", "adamw", "sgd", "rmsprop"))
    lr: float = _option(2e-3, "the highest learning rate", low=1e-9)
    l1: float = _option(0.0, "a penalty on the kernels' absolute values", low=0)
    l2: float = _option(0.0, "a penalty on their squares, as weight decay", low=0)
    schedule: str = _option(
        "linear", "linear warms up first", choices=("constant", "cosine", "linear")
    )
    batch: int = _option(8, "images in a step", low=1, high=4096)
    view: str = _option(
        "crop", "train on crops or on whole, resized images", choices=("crop", "resize")
    )
    size: int = _option(96, "the side of either", low=16, high=4096)
    scale: float = _option(1.0, "resize images by this before cropping", low=0.02, high=4)
    rare: float = _option(0.5, "the share of crops put on a class drawn at random", low=0, high=1)
    augment: str = _option("flip", "", words=AUGMENTATIONS)
    fraction: float = _option(1.0, "the share of the training images to use", low=1e-6, high=1)
    checks: int = _option(2, "validations in a run; with --epochs there is one an epoch", low=1)
    patience: int = _option(5, "stop after this many validations without a gain", low=1)
    metric: str = _option("iou", "what picks the best weights", choices=("iou", "dice"))
    valid_images: int = _option(0, "validate on this many images; 0 for all", low=0)
    precision: str = _option("auto", "auto is mixed on CUDA", choices=("auto", "float32", "mixed"))


def make_recipe(settings: Mapping[str, Any], source: str) -> Recipe:
    """A checked recipe. `source` names where the settings came from."""
    options = {option.name: option for option in fields(Recipe)}
    for name, value in settings.items():
        if name not in options:
            raise UserError(f"{source}: there is no setting {name!r}. Use {', '.join(options)}.")
        kind, limits = type(options[name].default), options[name].metadata
        words = limits.get("choices") or limits.get("words")
        low, high = limits.get("low", 0), limits.get("high", 1e9)
        if type(value) is not kind and (kind, type(value)) != (float, int):
            wanted = f"of type {kind.__name__}"
        elif words and not set(value.split("+") if "words" in limits else [value]) <= set(words):
            wanted = f"one of {', '.join(words)}" + ", or several joined by +" * ("words" in limits)
        elif kind in (int, float) and not low <= value <= high:
            wanted = f"between {low:g} and {high:g}"
        else:
            continue
        raise UserError(f"{source}: {name} must be {wanted}, not {value!r}.")
    return Recipe(**settings)


def add_recipe_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("recipe")
    for option in fields(Recipe):
        flag, about = "--" + option.name.replace("_", "-"), option.metadata
        words = about.get("choices") or about.get("words")
        parts = (about["help"], ("|" if "choices" in about else "+").join(words or ()))
        text = f"{': '.join(filter(None, parts))} (default: {option.default!r})"
        if isinstance(option.default, bool):
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        else:
            group.add_argument(flag, type=type(option.default), metavar="X", help=text)


def recipe_from(args: argparse.Namespace) -> Recipe:
    given = {option.name: getattr(args, option.name) for option in fields(Recipe)}
    return make_recipe({k: v for k, v in given.items() if v is not None}, "the command line")
