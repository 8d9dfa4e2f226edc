"""The peer: segmentation_models_pytorch's U-Net on a pretrained ResNet-18."""

import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn


class Peer(nn.Module):
    """Takes any size. Its callers give it bfloat16 wherever our own networks get that."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.unet = smp.Unet("tu-resnet18.a1_in1k", encoder_weights=True, classes=classes)

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        padded = nn.functional.pad(images, (0, -width % 32, 0, -height % 32))
        logits: Tensor = self.unet(padded.contiguous(memory_format=torch.channels_last))
        return logits.float()[..., :height, :width]
