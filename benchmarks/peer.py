"""The peer: segmentation_models_pytorch's U-Net on a pretrained ResNet-18."""

import time
from collections.abc import Callable

import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn


class Peer(nn.Module):
    """Takes any size, and computes in bfloat16 if that is faster on this machine."""

    def __init__(self, classes: int, crop: int) -> None:
        super().__init__()
        self.unet = smp.Unet("tu-resnet18.a1_in1k", encoder_weights=True, classes=classes)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        state = {name: value.clone() for name, value in self.state_dict().items()}
        timings = {}
        for self.mixed in (False, True):
            timings[self.mixed] = _time(lambda: self(torch.randn(2, 3, crop, crop)).sum())
        self.mixed = timings[True] < timings[False]
        self.load_state_dict(state)  # the trial has moved BatchNorm's statistics
        print(f"Peer's trial: float32 {timings[False]:.2f} s, bfloat16 {timings[True]:.2f} s.")

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        padded = nn.functional.pad(images, (0, -width % 32, 0, -height % 32))
        with torch.autocast("cpu", torch.bfloat16, enabled=self.mixed):
            logits: Tensor = self.unet(padded.contiguous(memory_format=torch.channels_last))
        return logits.float()[..., :height, :width]


def _time(forward: Callable[[], Tensor]) -> float:
    """Seconds for a forward and a backward pass, after a forward pass to warm up."""
    forward()
    began = time.perf_counter()
    forward().backward()
    return time.perf_counter() - began
