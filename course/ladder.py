"""Five recipes, each adding one of the assignment's ideas to the one before."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from upconv.contract import CLASSES, ENEMY, OBJECT, PLAYER, POWER_UP
from upconv.crops import Cropper
from upconv.frames import Frames
from upconv.losses import Losses, class_weights, start_from_shares
from upconv.optim import scale_learning_rates, warm_up_then_decay
from upconv.tensors import to_input, to_target, trim

# 70% of the crops lie over a rare class, and a fifth of those over a power-up.
RARE_CROPS = {ENEMY: 0.56 / 3, OBJECT: 0.56 / 3, PLAYER: 0.56 / 3, POWER_UP: 0.14}


@dataclass(frozen=True)
class Rung:
    name: str
    colour_only: bool = False
    skips: bool = True
    weight_power: float = 0
    rare: bool = False  # rare-class crops, the soft IoU loss, and biases from the class shares


RUNGS = (
    Rung("colour only, plain loss", colour_only=True),
    Rung("network, plain loss"),
    Rung("no skips, class weights", skips=False, weight_power=0.5),
    Rung("skips, class weights", weight_power=0.5),
    Rung("skips, IoU loss, rare crops", weight_power=0.25, rare=True),
)


def _normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return _normed(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False))


class LadderNetwork(nn.Module):
    """Widths 16, 32 and 48 at a half, a quarter and an eighth of the size: 69,462 parameters."""

    def __init__(self, skips: bool) -> None:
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
        self.classify = nn.ConvTranspose2d(16, len(CLASSES), 2, 2)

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
        logits: Tensor = self.classify(x)
        return trim(logits, height, width)


def _colour_network() -> nn.Module:
    layers = [nn.Conv2d(3, 16, 1), nn.ReLU(True), nn.Conv2d(16, 16, 1), nn.ReLU(True)]
    return nn.Sequential(*layers, nn.Conv2d(16, len(CLASSES), 1))


def train_rung(
    rung: Rung, frames: Frames, steps: int, seed: int, device: torch.device
) -> nn.Module:
    torch.manual_seed(seed)
    rng, cropper = np.random.default_rng(seed), Cropper(frames)
    model = _colour_network() if rung.colour_only else LadderNetwork(rung.skips)
    if rung.rare and isinstance(model, LadderNetwork):
        start_from_shares(model.classify, frames.shares ** (1 - rung.weight_power))
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)
    weights = class_weights(frames.shares, rung.weight_power).to(device)
    for step in range(steps):
        scale_learning_rates([optimiser], warm_up_then_decay(step / steps))
        spots = cropper.spots(rng, 16, RARE_CROPS if rung.rare else {})
        images, labels = cropper.cut(rng, spots, 64, flip=True)
        batch = Losses(model(to_input(images, device)), to_target(labels, device))
        loss = batch.cross_entropy(weights)
        if rung.rare:
            loss = loss + batch.iou()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return model
