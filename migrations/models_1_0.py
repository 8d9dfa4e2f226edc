"""Release 1.0's network. Copy it over homework/models.py to open weights saved with it."""

import torch
from torch import Tensor, nn

CLASSES = 6  # background, enemy, object, power-up, player, tile


# BEGIN SOLUTION
def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False),  # BatchNorm has a bias
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


# END SOLUTION
class FConvNetModel(nn.Module):
    """Convolutions on the way down, up-convolutions on the way back, skip connections between."""

    def __init__(self) -> None:
        super().__init__()
        # BEGIN SOLUTION
        # A layer at full size would cost as much as four at half size, so there is none.
        self.to_half = conv(3, 24, kernel=4, stride=2) + conv(24, 24)
        self.to_quarter = conv(24, 32, stride=2) + conv(32, 32) + conv(32, 32)
        self.to_eighth = conv(32, 48, stride=2) + conv(48, 48)
        # The way up only enlarges and adds: in a minute, layers pay off more on the way down.
        self.from_eighth = nn.ConvTranspose2d(48, 32, kernel_size=2, stride=2)
        self.from_quarter = nn.ConvTranspose2d(32, 24, kernel_size=2, stride=2)
        self.classify = nn.ConvTranspose2d(24, CLASSES, kernel_size=2, stride=2)
        # END SOLUTION
        """ # BEGIN PROMPT
        self.down = nn.Conv2d(3, 8, kernel_size=3, stride=2, padding=1)  # halves H and W
        self.up = nn.ConvTranspose2d(8, CLASSES, kernel_size=2, stride=2)  # doubles them
        """  # END PROMPT

    def forward(self, image: Tensor) -> Tensor:
        """Normalised images [B, 3, H, W] to logits [B, 6, H, W]. Do not apply a softmax."""
        height, width = image.shape[2:]
        if height % 8 or width % 8:  # pad, so that the size can be halved three times
            padded = nn.functional.pad(image, (0, -width % 8, 0, -height % 8))
            return self.forward(padded)[:, :, :height, :width]
        # Faster convolutions on a CPU. After this, use reshape() where you would use view().
        image = image.contiguous(memory_format=torch.channels_last)
        # BEGIN SOLUTION
        half = self.to_half(image)  # [B, 24, H/2, W/2]
        quarter = self.to_quarter(half)  # [B, 32, H/4, W/4]
        eighth = self.to_eighth(quarter)  # [B, 48, H/8, W/8]
        quarter = quarter + self.from_eighth(eighth)  # the skip connections
        half = half + self.from_quarter(quarter)
        logits: Tensor = self.classify(half)
        # END SOLUTION
        """ # BEGIN PROMPT
        half = self.down(image).relu()  # [B, 8, H/2, W/2]
        logits = self.up(half)
        """  # END PROMPT
        return logits
