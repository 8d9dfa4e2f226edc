"""Six recipes: two shortcuts, and four that each add one of the assignment's ideas."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from upconv.data import VOID, Cropper, Frames
from upconv.training.run import Budget, Run, fit
from upconv.training.tensors import has_fast_bfloat16, to_device, to_input, to_target, trim

RARE, RARE_CROPS = 0.1, 0.7  # classes below this frequency share this part of the crops


def _normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return _normed(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False))


class TwoLayers(nn.Module):
    def __init__(self, kernel: int, stride: int, width: int, classes: int) -> None:
        super().__init__()
        self.down = nn.Conv2d(3, width, kernel, stride, kernel // 2)
        self.classify = nn.ConvTranspose2d(width, classes, stride, stride)

    def forward(self, x: Tensor) -> Tensor:
        return trim(self.classify(self.down(x).relu_()), x.shape[2], x.shape[3])


class LadderNetwork(nn.Module):
    """Widths 16, 32 and 48 at a half, a quarter and an eighth of the size: 69,462 parameters."""

    def __init__(self, skips: bool, classes: int) -> None:
        super().__init__()
        self.skips = skips
        self.down = nn.ModuleList(
            [_conv(3, 16, 2), _conv(16, 32, 2) + _conv(32, 32), _conv(32, 48, 2) + _conv(48, 48)]
        )
        self.up = nn.ModuleList(
            _normed(nn.ConvTranspose2d(inputs, outputs, 2, 2, bias=False))
            for inputs, outputs in ((48, 32), (32, 16))
        )
        self.blend = nn.ModuleList([_conv(32, 32), _conv(16, 16)])
        self.classify = nn.ConvTranspose2d(16, classes, 2, 2)

    def forward(self, x: Tensor) -> Tensor:
        earlier = []
        for down in self.down:
            earlier.append(x)
            x = down(x)
        for up, blend in zip(self.up, self.blend, strict=True):
            skip = earlier.pop()
            x = trim(up(x), skip.shape[2], skip.shape[3])
            x = blend(x + skip if self.skips else x)
        height, width = earlier.pop().shape[2:]
        return trim(self.classify(x), height, width)


@dataclass(frozen=True)
class Rung:
    name: str
    network: Callable[[int], nn.Module]  # from the number of classes
    steps: int = 3000
    weight_power: float = 0  # the class weights are frequency ** -weight_power
    iou_loss: bool = False
    rare_crops: bool = False


SHORTCUTS = (
    Rung("two layers, IoU loss", partial(TwoLayers, 3, 2, 64), 4000, 0, True),
    Rung("two wide layers, rare crops", partial(TwoLayers, 9, 4, 128), 4000, 0, True, True),
)
LESSONS = (
    Rung("network, plain loss", partial(LadderNetwork, True)),
    Rung("no skips, class weights", partial(LadderNetwork, False), weight_power=0.5),
    Rung("skips, class weights", partial(LadderNetwork, True), weight_power=0.5),
    Rung("skips, IoU loss, rare crops", partial(LadderNetwork, True), 3000, 0.25, True, True),
)
RUNGS = SHORTCUTS + LESSONS


def rare_chances(frames: Frames) -> dict[int, float]:
    rare = [i for i, frequency in enumerate(frames.class_frequencies) if 0 < frequency < RARE]
    return {class_id: RARE_CROPS / len(rare) for class_id in rare}


def rung_loss(rung: Rung, frames: Frames, logits: Tensor, labels: Tensor) -> Tensor:
    """The toolbox, which students get, has no such loss: writing it is their exercise."""
    logits, frequencies = logits.contiguous().float(), frames.class_frequencies.clip(min=1e-7)
    weights = torch.tensor(frequencies**-rung.weight_power).to(logits)
    loss = F.cross_entropy(logits, labels, weights, ignore_index=VOID)
    if rung.iou_loss:
        truth = labels[:, None] == torch.arange(len(weights)).to(labels).view(-1, 1, 1)
        soft = truth.flatten(2).float() @ logits.softmax(1).flatten(2).mT  # [B, true, predicted]
        both, either = soft.sum(0).diagonal(), soft.sum((0, 1)) + soft.sum((0, 2))
        loss = loss + 1 - ((both + 1) / (either - both + 1)).mean()
    return loss


def train_rung(
    rung: Rung, frames: Frames, budget: Budget, seed: int, device: torch.device, lr: float = 3e-3
) -> Run:
    """AdamW, on 16 flipped crops of 64."""
    torch.manual_seed(seed)
    info, cropper = frames.info, Cropper(frames)
    model = rung.network(len(info.classes))
    if rung.rare_crops and isinstance(model, LadderNetwork):  # start near the class frequencies
        frequencies = torch.tensor(frames.class_frequencies, dtype=torch.float32)
        model.classify.bias = nn.Parameter((frequencies ** (1 - rung.weight_power) + 1e-6).log())
    to_device(model, device)
    run = Run(model, [torch.optim.AdamW(model.parameters(), lr, fused=True)], budget, seed)
    chances, bfloat16 = rare_chances(frames) if rung.rare_crops else {}, has_fast_bfloat16(device)

    def next_loss() -> Tensor:
        images, labels = cropper.crop(
            run.rng, cropper.random_pixels(run.rng, 16, chances), 64, True
        )
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            logits = model(to_input(images, info.mean, info.std, device))
        return rung_loss(rung, frames, logits, to_target(labels, device))

    fit(run, next_loss)
    return run
