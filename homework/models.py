"""The network. It needs nothing but torch."""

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
        self.down2 = conv(3, 16, 4, stride=2) + conv(16, 16)
        self.down4 = conv(16, 32, stride=2) + conv(32, 32)
        self.down8 = conv(32, 48, stride=2) + conv(48, 48)
        self.up4 = nn.ConvTranspose2d(48, 32, 2, stride=2)
        self.blend4 = conv(32, 32)
        self.up2 = nn.ConvTranspose2d(32, 16, 2, stride=2)
        self.classify = nn.ConvTranspose2d(16, CLASSES, 2, stride=2)
        # END SOLUTION
        """ # BEGIN PROMPT
        self.down = nn.Conv2d(3, 8, kernel_size=3, stride=2, padding=1)  # halves H and W
        self.up = nn.ConvTranspose2d(8, CLASSES, kernel_size=2, stride=2)  # doubles them
        """  # END PROMPT

    def forward(self, image: Tensor) -> Tensor:
        """Normalised images [B, 3, H, W] to logits [B, 6, H, W]. Do not apply a softmax."""
        height, width = image.shape[2:]
        # BEGIN SOLUTION
        x = nn.functional.pad(image, (0, -width % 8, 0, -height % 8))
        x = x.contiguous(memory_format=__import__("torch").channels_last)
        half = self.down2(x)
        quarter = self.down4(half)
        x = self.blend4(self.up4(self.down8(quarter)) + quarter)
        logits: Tensor = self.classify(self.up2(x) + half)
        # END SOLUTION
        """ # BEGIN PROMPT
        logits = self.up(self.down(image).relu())
        """  # END PROMPT
        return logits[:, :, :height, :width]
