"""The semantic networks. Each is an encoder, a decoder and a 1x1 classifier."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labs.encoders import TimmEncoder, resnet_stages
from labs.recipe import Recipe
from upconv.training.tensors import trim


def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def up_conv(inputs: int, outputs: int) -> nn.Sequential:
    layer = nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, output_padding=1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = conv(width, width) + conv(width, width)[:2]

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.body(x))


class Up(nn.Module):
    """One step of a decoder. With `blend`, it concatenates the encoder's map of the new size."""

    def __init__(self, up: nn.Module, blend: nn.Module | None = None) -> None:
        super().__init__()
        self.up, self.blend = up, blend

    def forward(self, x: Tensor, earlier: Tensor) -> Any:
        x = self.up(x)
        return x if self.blend is None else self.blend(torch.cat([x, earlier], 1))


class JoinUp(nn.Module):
    """U-Net's step for an encoder whose sizes need not halve: enlarge, concatenate, convolve."""

    def __init__(self, inputs: int, earlier: int, outputs: int) -> None:
        super().__init__()
        self.after = conv(inputs + earlier, outputs) + conv(outputs, outputs)

    def forward(self, x: Tensor, earlier: Tensor) -> Any:
        x = F.interpolate(x, earlier.shape[2:], mode="bilinear")
        return self.after(torch.cat([x, earlier], 1))


class AddUp(nn.Module):
    """A cheaper step: enlarge without weights, and add a projection of the encoder's map."""

    def __init__(self, inputs: int, earlier: int, outputs: int) -> None:
        super().__init__()
        self.narrow, self.project = nn.Conv2d(inputs, outputs, 1), nn.Conv2d(earlier, outputs, 1)
        self.after = conv(outputs, outputs)

    def forward(self, x: Tensor, earlier: Tensor) -> Any:
        x = F.interpolate(self.narrow(x), earlier.shape[2:], mode="bilinear")
        return self.after(x + self.project(earlier))


class Network(nn.Module):
    """Images [B, 3, H, W] of any size to logits [B, classes, H, W]."""

    def __init__(
        self,
        encoder: Sequence[nn.Module] | TimmEncoder,
        decoder: Sequence[nn.Module],
        width: int,
        classes: int,
    ) -> None:
        super().__init__()
        self.encoder = encoder if isinstance(encoder, TimmEncoder) else nn.ModuleList(encoder)
        self.decoder, self.classifier = nn.ModuleList(decoder), nn.Conv2d(width, classes, 1)

    def stages(self) -> list[nn.Module]:
        return (
            self.encoder.stages() if isinstance(self.encoder, TimmEncoder) else list(self.encoder)
        )

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        # A multiple of 32 halves evenly five times; 64 leaves BatchNorm more than one value.
        # It is arithmetic, not max(), so that an ONNX export keeps it for every size.
        tall, wide = (32 * (n + 1 // n) for n in ((height + 31) // 32, (width + 31) // 32))
        padded = F.pad(images, (0, wide - width, 0, tall - height))
        maps = [padded.contiguous(memory_format=torch.channels_last)]
        if isinstance(self.encoder, TimmEncoder):
            maps += self.encoder(maps[0])
        else:
            for stage in self.encoder:
                maps.append(stage(maps[-1]))
        x = maps.pop()
        for step in self.decoder:
            x = step(x, maps.pop() if maps else x)
        logits: Tensor = self.classifier(x).contiguous().float()
        if logits.shape[2] != tall:
            logits = F.interpolate(logits, (tall, wide), mode="bilinear")
        return trim(logits, height, width)


def _xavier(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
        nn.init.xavier_uniform_(module.weight)


def _mirrored(widths: Sequence[int]) -> list[Up]:
    return [Up(up_conv(a, b)).apply(_xavier) for a, b in pairwise((*widths[::-1], widths[0]))]


def _deeplab_head(inputs: int) -> list[Up]:
    from torchvision.models.segmentation.deeplabv3 import DeepLabHead

    aspp, *rest, _classifier = DeepLabHead(inputs, 1, atrous_rates=(2, 4, 6))
    aspp.convs[-1][2] = nn.GroupNorm(1, 256)  # BatchNorm fails on one pooled image
    return [Up(aspp), Up(nn.Sequential(*rest))]


def _with_timm_encoder(recipe: Recipe, classes: int, pretrained: bool) -> Network:
    encoder = TimmEncoder(recipe.encoder, pretrained, dilate=recipe.network == "deeplab")
    width, *earlier = encoder.channels[::-1]
    if recipe.network == "deeplab":
        return Network(encoder, _deeplab_head(width), 256, classes)
    steps: list[nn.Module] = []
    for channels, stride in zip(earlier, encoder.strides[-2::-1], strict=True):
        if recipe.network == "unet":
            steps.append(JoinUp(width, channels, width := min(8 * stride, 128)))
        elif stride >= 4:  # the thin decoder stops at a quarter of the size
            steps.append(AddUp(width, channels, width := min(12 * stride, 96)))
    return Network(encoder, steps, width, classes)


def build_network(recipe: Recipe, classes: int, pretrained: bool) -> Network:
    if recipe.encoder:
        return _with_timm_encoder(recipe, classes, pretrained)
    name, first = recipe.network, round(16 * recipe.width)
    widths = [
        2 * first * 2**i for i in range(5)
    ]  # from 32 to 512, unless the recipe says otherwise
    down, last = list(pairwise((3, *widths))), widths[0]
    if name == "fcn":
        return Network([conv(a, b, 2) for a, b in down], _mirrored(widths), last, classes).apply(
            _xavier
        )
    if name == "deep-fcn":
        encoder = [nn.Sequential(conv(a, b, 2), Residual(b)) for a, b in down]
        decoder = [Up(up_conv(b, a), conv(2 * a, a)) for a, b in down[:0:-1]]
        return Network(encoder, [*decoder, Up(up_conv(last, last))], last, classes).apply(_xavier)
    if name == "resnet-fcn":
        return Network(resnet_stages("resnet34", pretrained), _mirrored(widths), last, classes)
    if name == "unet":
        pairs = list(pairwise((first, *widths[:4])))
        encoder = [nn.Sequential(nn.MaxPool2d(2), conv(a, b), conv(b, b)) for a, b in pairs]
        decoder = [
            Up(nn.ConvTranspose2d(b, a, 2, 2), conv(b, a) + conv(a, a)) for a, b in pairs[::-1]
        ]
        stem = conv(3, first) + conv(first, first)
        return Network([stem, *encoder], decoder, first, classes).apply(_xavier)
    if name == "deeplab":
        return Network(resnet_stages("resnet18", pretrained, 16), _deeplab_head(512), 256, classes)
    steps = [AddUp(256, 128, 96), AddUp(96, 64, 48)]
    return Network(resnet_stages("resnet18", pretrained)[:4], steps, 48, classes)
