"""A submission that spends nearly the whole parameter budget."""

import torch
from torch import Tensor, nn


def block(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class FConvNetModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.half_size = block(3, 64, 2)
        self.deep = block(64, 96, 2) + block(96, 160, 2) + block(160, 224, 2)
        for inputs, outputs in ((224, 96), (96, 64), (64, 32)):
            self.deep += nn.Sequential(nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1), nn.ReLU())
        self.classify = nn.ConvTranspose2d(64 + 32, 6, 4, 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        x = self.half_size(image)
        logits: Tensor = self.classify(torch.cat([x, self.deep(x)], 1))
        return logits
