"""A small head on frozen DINOv2 features (Oquab and others, 2023).

The transformer is by far the slower part. Since it never learns, it runs only once over each
training image, and the head then takes thousands of steps on crops of what it gave.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labs.encoders import create
from labs.networks import conv
from upconv.training.tensors import trim

WEIGHTS, VIT_PATCH, FEATURES = "vit_small_patch14_dinov2.lvd142m", 14, 384
TILE = 32  # patches a side; attention costs the square of their number
WIDE, NARROW = 128, 32
EARLIER = 0.7  # a factor for earlier layers, or their textures hide the rare classes


def tiling(side: Any, patch: int) -> tuple[Any, Any]:
    """The number of equal tiles that cover a side, and the patches in each."""
    patches = (side + patch - 1) // patch
    tiles = (patches + TILE - 1) // TILE
    return tiles, (patches + tiles - 1) // tiles


class Head(nn.Module):
    """Features say what is there, and three convolutions of the image say where its edges are."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        squeeze = nn.Sequential(nn.Conv2d(features, WIDE, 1, bias=False), *conv(WIDE, WIDE)[1:])
        self.meaning = nn.Sequential(squeeze, conv(WIDE, WIDE), nn.Conv2d(WIDE, 2 * NARROW, 1))
        self.detail = nn.Sequential(conv(3, 16, 2), conv(16, NARROW, 2), conv(NARROW, 2 * NARROW))
        self.blend = conv(2 * NARROW, NARROW)
        self.classifier = nn.Conv2d(NARROW, classes, 1)

    def forward(self, images: Tensor, features: Tensor, stride: int = 2) -> Tensor:
        """Logits for every `stride`-th pixel. In training, a loss on all would double a step."""
        images = images.contiguous(memory_format=torch.channels_last)
        detail = self.detail(images)  # [B, 64, H/4, W/4]
        features = F.dropout2d(features, 0.2, self.training)  # they are the same in every epoch
        meaning = F.interpolate(self.meaning(features), detail.shape[2:], mode="bilinear")
        logits = self.classifier(self.blend(meaning + detail)).contiguous().float()
        return F.interpolate(logits, [side // stride for side in images.shape[2:]], mode="bilinear")


class DinoNetwork(nn.Module):
    """Images [B, 3, H, W] of any size to logits [B, classes, H, W]."""

    def __init__(self, classes: int, patch: int, layers: Sequence[int], pretrained: bool) -> None:
        super().__init__()
        self.patch, self.layers, self.channels = patch, layers, FEATURES * len(layers)
        self.head = Head(self.channels, classes)
        with torch.random.fork_rng(()):
            self.vit = create(WEIGHTS, pretrained).requires_grad_(False)

    def encode(self, tiles: Tensor) -> Tensor:
        """[B, 3, h * patch, w * patch] to features [B, 384 for each layer, h, w]."""
        vit, (height, width) = self.vit, (side // self.patch for side in tiles.shape[2:])
        tiles = F.interpolate(tiles, (height * VIT_PATCH, width * VIT_PATCH), mode="bilinear")
        places = vit.pos_embed[:, 1:].unflatten(1, vit.patch_embed.grid_size).permute(0, 3, 1, 2)
        x = vit.patch_embed.proj(tiles)
        x = x + F.interpolate(places.float(), (height, width), mode="bicubic").to(x.dtype)
        first = (vit.cls_token + vit.pos_embed[:, :1]).expand(x.shape[0], -1, -1).to(x.dtype)
        tokens = torch.cat([first, x.flatten(2).transpose(1, 2)], 1)  # [B, 1 + h * w, 384]
        kept, last = [], max(self.layers)
        for number, block in enumerate(vit.blocks[:last], 1):
            # On a CPU, the fused kernel is slow in bfloat16.
            block.attn.fused_attn = x.is_cuda or x.dtype == torch.float32
            tokens = block(tokens)
            if number in self.layers:
                kept.append(vit.norm(tokens[:, 1:]) * (1 if number == last else EARLIER))
        return torch.cat(kept, 2).reshape(-1, height, width, self.channels).permute(0, 3, 1, 2)

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        (rows, h), (columns, w) = tiling(height, self.patch), tiling(width, self.patch)
        tall, wide = h * self.patch, w * self.patch
        images = F.pad(images, (0, columns * wide - width, 0, rows * tall - height))
        tiles = images.reshape(-1, 3, rows, tall, columns, wide).permute(0, 2, 4, 1, 3, 5)
        features = self.encode(tiles.reshape(-1, 3, tall, wide))
        features = features.reshape(-1, rows, columns, self.channels, h, w)
        features = features.permute(0, 3, 1, 4, 2, 5)
        features = features.reshape(-1, self.channels, rows * h, columns * w)
        return trim(self.head(images, features, stride=1), height, width)
