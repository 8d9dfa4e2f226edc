"""An optimiser for convolution kernels, and a learning-rate schedule."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

from upconv.training.tensors import has_fast_bfloat16


def orthogonalise(matrix: Tensor, steps: int = 5) -> Tensor:
    """Push every singular value of a matrix towards 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, steps).T  # keeps x @ x.T small
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(steps):
        gram = x @ x.T
        # x <- 3.4445 x - 4.775 (x x^T) x + 2.0315 (x x^T)^2 x
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(Optimizer):
    """Momentum with orthogonalised updates (Keller Jordan and others, 2024).

    A plain gradient is dominated by a few directions. Orthogonalising it lets a layer learn in
    all of them at once. Give it kernels only, and leave biases and BatchNorm to AdamW.
    torch.optim.Muon takes no 4-d kernels, and always works in bfloat16, which is slow on many CPUs.
    """

    def __init__(
        self, kernels: Iterable[Tensor], lr: float, momentum: float = 0.9, weight_decay: float = 0
    ) -> None:
        super().__init__(kernels, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
                velocity.mul_(group["momentum"]).add_(kernel.grad)
                ahead = kernel.grad.add(velocity, alpha=group["momentum"])  # Nesterov
                if kernel.numel() > 40_000 and has_fast_bfloat16(kernel.device):  # or it is slower
                    ahead = ahead.bfloat16()
                update = orthogonalise(ahead.flatten(1)).reshape(kernel.shape)
                kernel.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])


def warm_up_then_decay(progress: float, warm_up: float = 0.05) -> float:
    """A factor for the learning rate as progress goes from 0 to 1: up to 1, then down to 0."""
    return min(0.01 + progress / warm_up, (1 - progress) / (1 - warm_up), 1.0)


def scale_learning_rates(optimisers: Iterable[Optimizer], factor: float) -> None:
    """Set each learning rate to `factor` times the one that its optimiser was made with."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = factor * group.setdefault("initial_lr", group["lr"])
