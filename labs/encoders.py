"""Pretrained encoders from timm."""

import difflib
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from upconv.errors import UserError

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # the mean and std of every input


def create(name: str, pretrained: bool, **options: Any) -> Any:
    import timm

    try:
        return timm.create_model(name, pretrained, **options)
    except TypeError:  # it does not take one of these options
        raise
    except Exception as error:  # the hub's client has many kinds
        if not pretrained:
            raise UserError(f"timm cannot make feature maps with {name}: {error}") from error
        create(name, False, **options)
        raise UserError(
            f"Could not get the weights of timm/{name} from huggingface.co: {error}\n"
            "Connect to the internet once, or train from random weights with --no-pretrained."
        ) from error


def resnet_stages(name: str, pretrained: bool, output_stride: int = 32) -> list[nn.Module]:
    """Five stages with 64, 64, 128, 256 and 512 channels, each at half the size of the last."""
    net = create(f"{name}.a1_in1k", pretrained, output_stride=output_stride)
    stem = nn.Sequential(net.conv1, net.bn1, net.act1)
    return [stem, nn.Sequential(net.maxpool, net.layer1), net.layer2, net.layer3, net.layer4]


def _check_name(name: str) -> None:
    import timm

    known = [*timm.list_models(), *timm.list_pretrained()]
    if name not in known:
        close = difflib.get_close_matches(name.lower(), known, 4, cutoff=0.5)
        hint = f"Did you mean {', '.join(close)}?" if close else "timm.list_models() lists them."
        raise UserError(f"timm has no model {name!r}. {hint}")


class TimmEncoder(nn.Module):
    """Images to a list of feature maps [B, C, h, w], the largest first."""

    def __init__(self, name: str, pretrained: bool, dilate: bool = False) -> None:
        super().__init__()
        _check_name(name)
        # Each kind of model has its own option for a larger last map, or for images of any size.
        any_size: list[dict[str, Any]] = [
            {"dynamic_img_size": True, "dynamic_img_pad": True},
            {"strict_img_size": False},
        ]
        dilated: list[dict[str, Any]] = [{"output_stride": 16}] if dilate else []
        for options in [*dilated, *any_size, {}]:
            with suppress(TypeError, UserError), torch.device("meta"):
                create(name, False, features_only=True, **options)
                break
        self.net = create(name, pretrained, features_only=True, **options)
        config, info = self.net.pretrained_cfg, self.net.feature_info
        fixed = config.get("fixed_input_size") and options not in any_size
        self.size = config["input_size"][1:] if fixed else None
        self.channels: list[int] = info.channels()
        self.strides: list[int] = info.reduction()
        self.channels_last = "NHWC" in str(getattr(self.net, "output_fmt", ""))
        (mean, std), own = torch.tensor(IMAGENET), torch.tensor((config["mean"], config["std"]))
        self.factor: Tensor = nn.Buffer((std / own[1]).view(3, 1, 1))
        self.shift: Tensor = nn.Buffer(((mean - own[0]) / own[1]).view(3, 1, 1))

    def stages(self) -> list[nn.Module]:
        """Its parts from input to output, for freezing."""
        parts = [part for part in self.net.children() if list(part.parameters())]
        return parts if len(parts) > 2 else [nn.Identity(), nn.Identity(), self.net]

    def forward(self, images: Tensor) -> list[Tensor]:
        x = images * self.factor + self.shift  # to the normalisation that it was trained with
        maps = self.net(x if self.size is None else F.interpolate(x, self.size, mode="bilinear"))
        return [m.permute(0, 3, 1, 2) if self.channels_last else m for m in maps]
