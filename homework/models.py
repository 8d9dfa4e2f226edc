"""The network. It needs nothing but torch."""

# BEGIN SOLUTION
from typing import Any

# END SOLUTION
import torch
from torch import Tensor, nn

CLASSES = 6  # background, enemy, object, power-up, player, tile


# BEGIN SOLUTION
def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),  # BatchNorm has a bias
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


# END SOLUTION
class FConvNetModel(nn.Module):
    """Convolutions on the way down, up-convolutions on the way back, skip connections between."""

    def __init__(self) -> None:
        super().__init__()
        # BEGIN SOLUTION
        # A layer at half size costs as much as four at a quarter, so there are few.
        self.to_half = nn.Conv2d(3, 32, kernel_size=4, stride=2, padding=1)
        self.to_quarter = conv(32, 48, stride=2) + conv(48, 48) + conv(48, 32)
        self.to_eighth = conv(32, 32, stride=2) + conv(32, 32)
        self.from_eighth = nn.ConvTranspose2d(32, 32, kernel_size=2, stride=2)
        self.blend = conv(32, 32)
        self.from_quarter = nn.ConvTranspose2d(32, 32, kernel_size=2, stride=2)
        self.refine = conv(32, 32)
        self.classify = nn.ConvTranspose2d(32, CLASSES, kernel_size=2, stride=2)
        # END SOLUTION
        """ # BEGIN PROMPT
        # Exercises 3 and 4: make this deeper, and then add skip connections.
        self.down = nn.Conv2d(3, 8, kernel_size=3, stride=2, padding=1)  # halves H and W
        self.up = nn.ConvTranspose2d(8, CLASSES, kernel_size=2, stride=2)  # doubles them
        """  # END PROMPT

    def forward(self, image: Tensor) -> Tensor:
        """Normalised images [B, 3, H, W] to logits [B, C, H, W]. Do not apply a softmax."""
        height, width = image.shape[2:]
        if height % 8 or width % 8:  # pad, so that the size can be halved three times
            padded = nn.functional.pad(image, (0, -width % 8, 0, -height % 8))
            return self.forward(padded)[:, :, :height, :width]
        if not image.is_mps:  # on a Mac's GPU, the next line would give BatchNorm wrong gradients
            # Faster convolutions. After this, use reshape() where you would use view().
            image = image.contiguous(memory_format=torch.channels_last)
        # BEGIN SOLUTION
        logits = self.one_pass(image)
        if (
            not torch.is_grad_enabled()
        ):  # to predict, average with a copy that is shifted by 3 pixels
            shifted = self.one_pass(nn.functional.pad(image, (3, 5, 3, 5)))
            logits = (logits + shifted[:, :, 3:-5, 3:-5]) / 2
        # END SOLUTION
        """ # BEGIN PROMPT
        half = self.down(image).relu()  # [B, 8, H/2, W/2]
        logits = self.up(half)
        """  # END PROMPT
        return logits

    # BEGIN SOLUTION
    def one_pass(self, image: Tensor) -> Tensor:
        # A ReLU would need two filters for one edge: dark to light, and light to dark.
        half = self.to_half(image).abs()  # [B, 32, H/2, W/2]
        quarter = self.to_quarter(half)  # [B, 32, H/4, W/4]
        eighth = self.to_eighth(quarter)  # [B, 32, H/8, W/8]
        quarter = self.blend(quarter + self.from_eighth(eighth))  # the skip connections
        half = self.refine(half + self.from_quarter(quarter))
        logits: Tensor = self.classify(half)
        return logits

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        """The grader gives no arguments, so the weights say how many classes there are."""
        if (classes := len(state_dict["classify.bias"])) != self.classify.out_channels:
            self.classify = nn.ConvTranspose2d(32, classes, 2, stride=2)
        return super().load_state_dict(state_dict, *args, **kwargs)

    # END SOLUTION
