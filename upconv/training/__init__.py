"""What a training loop needs: the clock and checkpoints, tensors, an optimiser, logs, history."""

from upconv.history import History
from upconv.training.board import Board
from upconv.training.evaluate import evaluate, predict, show_mistakes
from upconv.training.optim import Muon, scale_learning_rates, warm_up_then_decay
from upconv.training.run import Budget, Run
from upconv.training.tensors import (
    device_of,
    has_fast_bfloat16,
    pick_device,
    to_device,
    to_input,
    to_target,
)
from upconv.training.weights import load_weights, read_weights

__all__ = [
    "Board",
    "Budget",
    "History",
    "Muon",
    "Run",
    "device_of",
    "evaluate",
    "has_fast_bfloat16",
    "load_weights",
    "pick_device",
    "predict",
    "read_weights",
    "scale_learning_rates",
    "show_mistakes",
    "to_device",
    "to_input",
    "to_target",
    "warm_up_then_decay",
]
