"""Checks that take a moment before training and can save the minute that it takes."""

from torch import nn

from upconv.evaluate import predict
from upconv.frames import Frames
from upconv.toml import RUBRIC, read_toml
from upconv.weights import count_weights


def check_model(model: nn.Module, frames: Frames) -> None:
    """Stop if the output has the wrong shape, and say whether the model keeps the budget."""
    predict(model, frames.images[:2])
    count, budget = count_weights(model.state_dict()), read_toml(RUBRIC)["rules"]["max_parameters"]
    print(f"The model has {count:,} parameters, and the budget is {budget:,}.")
    if count > budget:
        print("WARNING: that is over the budget, so it will score 0. Use fewer channels or layers.")
