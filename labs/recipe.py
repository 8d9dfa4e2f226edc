"""Every choice in a training run, as plain data. The options of `labs train` come from here."""

import argparse
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta

from upconv.errors import UserError
from upconv.settings import convert

SECONDS = 150
NETWORKS = {
    "dinov2": "a small head on frozen DINOv2 features; the best score in a few minutes",
    "fast": "three pretrained ResNet-18 stages under a thin decoder; the quickest predictions",
    "fcn": "five stride-2 blocks up to 512 channels and five up-convolutions, without skips",
    "deep-fcn": "the same with residual blocks and concatenated skips",
    "resnet-fcn": "a pretrained ResNet-34 under five up-convolutions",
    "unet": "U-Net, from 16 to 256 channels",
    "deeplab": "DeepLabv3's head on a pretrained ResNet-18",
    "mask-rcnn": "a small Mask R-CNN on a pretrained ResNet-18; it finds instances",
}
WORDS = {  # settings that take several words, joined by +
    "loss": ("ce", "focal", "iou", "dice"),
    "augment": ("none", "flip", "vflip", "rotate", "zoom", "colour"),
    "layers": tuple(str(number) for number in range(1, 13)),
}
# The defaults that differ for dinov2.
DINOV2 = {"tune": "decoder", "optimiser": "muon", "batch": 6, "size": 128, "augment": "none"}
DINOV2 |= {"layers": "6+12", "l2": 0.1, "late": 0.25, "checks": 1}
ARCHITECTURE = ("network", "encoder", "width", "patch", "layers")  # what weights must agree on


def about(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    network: Annotated[str, about("see python -m labs list")] = "fast"
    encoder: Annotated[str, about("a timm model, under fast, unet or deeplab")] = ""
    width: Annotated[float, about("times the channels of fcn, deep-fcn, unet", ge=0.1, le=8)] = 1.0
    patch: Annotated[
        int, about("for dinov2: the pixels that a patch covers", ge=4, le=64, multiple_of=4)
    ] = 16
    layers: Annotated[str, about("for dinov2: the layers that give features")] = "12"
    pretrained: Annotated[bool, about("start the encoder from pretrained weights")] = True
    start: Annotated[str, about("a finished run to take the network and weights from")] = ""
    tune: Annotated[
        Literal["all", "most", "decoder", "top", "last"], about("which layers learn")
    ] = "most"
    loss: Annotated[str, about("the losses to add up")] = "ce+dice"
    weights: Annotated[
        Literal["none", "complement", "sqrt"], about("for ce: 1 - frequency, or frequency ** -0.5")
    ] = "none"
    optimiser: Annotated[
        Literal["adam", "adamw", "muon", "sgd", "rmsprop"], about("muon gives kernels 10 * lr")
    ] = "adamw"
    lr: Annotated[float, about("the highest learning rate", ge=1e-9, le=1e9)] = 2e-3
    l1: Annotated[float, about("a penalty on the kernels' absolute values", ge=0, le=1e9)] = 0.0
    l2: Annotated[float, about("a penalty on their squares, as weight decay", ge=0, le=1e9)] = 0.0
    schedule: Annotated[Literal["constant", "cosine", "linear"], about("linear warms up")] = (
        "linear"
    )
    batch: Annotated[int, about("images in a step, for each process", ge=1, le=4096)] = 8
    view: Annotated[Literal["crop", "resize"], about("crops, or whole resized images")] = "crop"
    size: Annotated[int, about("the side of either", ge=16, le=4096)] = 96
    scale: Annotated[float, about("resize images by this before cropping", ge=0.02, le=4)] = 1.0
    rare: Annotated[float, about("the fraction of crops put on a random class", ge=0, le=1)] = 0.5
    late: Annotated[
        float, about("the last fraction of the run: larger crops, frozen BatchNorm", ge=0, le=1)
    ] = 0.0
    augment: Annotated[str, about("random changes to each crop")] = "flip"
    fraction: Annotated[float, about("the part of the training images to use", gt=0, le=1)] = 1.0
    checks: Annotated[int, about("validations in a run; with --epochs, one an epoch", ge=1)] = 2
    patience: Annotated[int, about("stop after this many validations without a gain", ge=1)] = 5
    metric: Annotated[Literal["iou", "dice"], about("what picks the best weights")] = "iou"
    valid_images: Annotated[int, about("validate on this many images; 0 for all", ge=0)] = 0
    tile: Annotated[int, about("a larger image is predicted in parts of this size", ge=256)] = 2176
    precision: Annotated[
        Literal["auto", "float32", "mixed"], about("auto is mixed where that is faster")
    ] = "auto"

    def __post_init__(self) -> None:
        if self.network not in NETWORKS:
            raise ValueError(f"network must be one of {', '.join(NETWORKS)}, not {self.network!r}")
        for name, words in WORDS.items():
            if not set(getattr(self, name).split("+")) <= set(words):
                raise ValueError(f"{name} takes {', '.join(words)}, or several joined by +")
        for name, default, networks in (
            ("encoder", "", ("fast", "unet", "deeplab")),
            ("width", 1, () if self.encoder else ("fcn", "deep-fcn", "unet")),
            ("patch", 16, ("dinov2",)),
            ("layers", "12", ("dinov2",)),
        ):
            if getattr(self, name) != default and self.network not in networks:
                raise ValueError(f"{name} does nothing for the network {self.network}")
        if self.network == "dinov2" and (
            other := needs_trainable_encoder(msgspec.to_builtins(self))
        ):
            raise ValueError(
                f"dinov2 computes frozen features once, so it cannot have {other} = "
                f"{getattr(self, other)}. Choose another network, such as fast"
            )


def needs_trainable_encoder(settings: Mapping[str, Any]) -> str | None:
    """The first of these settings that frozen features, computed once, cannot follow."""
    possible = {
        "tune": ("decoder", "top", "last"),
        "pretrained": (True,),
        "view": ("crop",),
        "augment": ("none",),
        "encoder": ("",),
    }
    return next(
        (n for n, values in possible.items() if settings.get(n, values[0]) not in values), None
    )


def make_recipe(settings: Mapping[str, Any], source: object) -> Recipe:
    """A checked recipe. `source` names where the settings came from."""
    network = settings.get("network", "fast" if needs_trainable_encoder(settings) else "dinov2")
    defaults = DINOV2 if network == "dinov2" else {}
    if settings.get("optimiser") in ("adam", "sgd", "rmsprop"):
        defaults = defaults | {"l2": 0.0}  # they add l2 to the gradient, where 0.1 is far too much
    return convert({**defaults, **settings, "network": network}, Recipe, source)


def with_architecture(settings: Mapping[str, Any], start: Recipe, source: object) -> dict[str, Any]:
    """The settings for a run that begins from the weights of one with the recipe `start`."""
    for name in ARCHITECTURE:
        if settings.get(name, getattr(start, name)) != getattr(start, name):
            raise UserError(f"{source} has {name} {getattr(start, name)!r}. Leave out --{name}.")
    return {**{name: getattr(start, name) for name in ARCHITECTURE}, **settings}


def add_recipe_options(parser: argparse.ArgumentParser) -> None:
    group, defaults = parser.add_argument_group("recipe"), Recipe()
    for name, hint in get_type_hints(Recipe, include_extras=True).items():
        (kind, meta), default = get_args(hint), getattr(defaults, name)
        words = "+".join(WORDS.get(name, ())) or "|".join(get_args(kind))
        other = f"; for dinov2, {DINOV2[name]!r}" if name in DINOV2 else ""
        usual = "dinov2" if name == "network" else default
        text = f"{meta.description}{': ' * bool(words)}{words} (default: {usual!r}{other})"
        flag = "--" + name.replace("_", "-")
        if kind is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        else:
            group.add_argument(flag, type=type(default), metavar="X", help=text)
