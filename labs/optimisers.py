"""The optimisers and learning-rate schedules that a recipe can name."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.optim import Optimizer

from labs.recipe import Recipe
from labs.task import CLASSIFIERS, Task
from upconv.training.optim import Muon, warm_up_then_decay

SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": warm_up_then_decay,
}
OPTIMISERS: dict[str, Any] = {
    "adam": partial(torch.optim.Adam, fused=True),
    **dict.fromkeys(("adamw", "muon"), partial(torch.optim.AdamW, fused=True)),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "rmsprop": torch.optim.RMSprop,
}


def make_optimisers(task: Task, recipe: Recipe) -> list[Optimizer]:
    """Muon takes the hidden layers' kernels, and leaves the rest to AdamW."""
    learning = {name: p for name, p in task.learner.named_parameters() if p.requires_grad}
    hidden = [n for n, p in learning.items() if p.ndim in (2, 4) and not n.startswith(CLASSIFIERS)]
    kernels = [learning.pop(name) for name in hidden if recipe.optimiser == "muon"]
    groups = [
        {"params": [p for p in learning.values() if p.ndim > 1], "weight_decay": recipe.l2},
        {"params": [p for p in learning.values() if p.ndim <= 1], "weight_decay": 0},
    ]
    optimisers = [OPTIMISERS[recipe.optimiser](groups, lr=recipe.lr)]
    if kernels:
        optimisers.append(Muon(kernels, 10 * recipe.lr, weight_decay=recipe.l2))
    return optimisers
