"""The semantic networks. Each is an encoder, a decoder and a 1x1 classifier."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from upconv.cli import UserError
from upconv.tensors import trim

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # the mean and deviation of every input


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


class AddUp(nn.Module):
    """A cheaper step: enlarge without weights, and add a projection of the encoder's map."""

    def __init__(self, inputs: int, earlier: int, outputs: int) -> None:
        super().__init__()
        self.narrow, self.project = nn.Conv2d(inputs, outputs, 1), nn.Conv2d(earlier, outputs, 1)
        self.after = conv(outputs, outputs)

    def forward(self, x: Tensor, earlier: Tensor) -> Any:
        x = F.interpolate(self.narrow(x), scale_factor=2, mode="bilinear")
        return self.after(x + self.project(earlier))


class Network(nn.Module):
    """Images [B, 3, H, W] of any size to logits [B, classes, H, W]."""

    def __init__(
        self, encoder: Sequence[nn.Module], decoder: Sequence[nn.Module], width: int, classes: int
    ) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.ModuleList(encoder), nn.ModuleList(decoder)
        self.classifier = nn.Conv2d(width, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        # A multiple of 32 halves evenly five times; 64 leaves BatchNorm more than one value.
        right, below = (max(-side % 32, 64 - side) for side in (width, height))
        maps = [F.pad(images, (0, right, 0, below)).contiguous(memory_format=torch.channels_last)]
        for stage in self.encoder:
            maps.append(stage(maps[-1]))
        x = maps.pop()
        for step in self.decoder:
            x = step(x, maps.pop())
        logits: Tensor = self.classifier(x)
        if logits.shape[2] != height + below:
            logits = F.interpolate(logits, (height + below, width + right), mode="bilinear")
        return trim(logits, height, width)


def resnet_stages(name: str, pretrained: bool, output_stride: int = 32) -> list[nn.Module]:
    """Five stages with 64, 64, 128, 256 and 512 channels, each at half the size of the last."""
    import timm

    try:
        net = timm.create_model(f"{name}.a1_in1k", pretrained, output_stride=output_stride)
    except Exception as error:  # the hub's client has many kinds
        raise UserError(
            f"Could not get the weights of timm/{name}.a1_in1k from huggingface.co: {error}\n"
            "Connect to the internet once, or train from random weights with --no-pretrained."
        ) from error
    stem = nn.Sequential(net.conv1, net.bn1, net.act1)
    return [stem, nn.Sequential(net.maxpool, net.layer1), net.layer2, net.layer3, net.layer4]


def _xavier(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
        nn.init.xavier_uniform_(module.weight)


def _mirrored() -> list[Up]:
    return [Up(up_conv(a, b)).apply(_xavier) for a, b in pairwise((512, 256, 128, 64, 32, 32))]


def build_network(name: str, classes: int, pretrained: bool) -> Network:
    down = list(pairwise((3, 32, 64, 128, 256, 512)))
    if name == "fcn":
        return Network([conv(a, b, 2) for a, b in down], _mirrored(), 32, classes).apply(_xavier)
    if name == "deep-fcn":
        encoder = [nn.Sequential(conv(a, b, 2), Residual(b)) for a, b in down]
        decoder = [Up(up_conv(b, a), conv(2 * a, a)) for a, b in down[:0:-1]]
        return Network(encoder, [*decoder, Up(up_conv(32, 32))], 32, classes).apply(_xavier)
    if name == "resnet-fcn":
        return Network(resnet_stages("resnet34", pretrained), _mirrored(), 32, classes)
    if name == "unet":
        widths = list(pairwise((16, 32, 64, 128, 256)))
        encoder = [nn.Sequential(nn.MaxPool2d(2), conv(a, b), conv(b, b)) for a, b in widths]
        decoder = [
            Up(nn.ConvTranspose2d(b, a, 2, 2), conv(b, a) + conv(a, a)) for a, b in widths[::-1]
        ]
        return Network([conv(3, 16) + conv(16, 16), *encoder], decoder, 16, classes).apply(_xavier)
    if name == "deeplab":
        from torchvision.models.segmentation.deeplabv3 import DeepLabHead

        aspp, *rest, _classifier = DeepLabHead(512, classes, atrous_rates=(2, 4, 6))
        aspp.convs[-1][2] = nn.GroupNorm(1, 256)  # BatchNorm fails on one pooled image
        stages = resnet_stages("resnet18", pretrained, output_stride=16)
        return Network(stages, [Up(aspp), Up(nn.Sequential(*rest))], 256, classes)
    steps = [AddUp(256, 128, 96), AddUp(96, 64, 48)]
    return Network(resnet_stages("resnet18", pretrained)[:4], steps, 48, classes)
