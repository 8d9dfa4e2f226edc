"""Where the weights live, and how to load them."""

from pathlib import Path

from upconv.contract import WEIGHTS_FILE
from upconv.weights import fit_weights, read_weights

from .models import FConvNetModel

WEIGHTS = Path(__file__).with_name(WEIGHTS_FILE)
CHECKPOINT = Path(__file__).with_name("interrupted.ckpt")


def load_model() -> FConvNetModel:
    """The model as the last finished run left it."""
    model = FConvNetModel()
    fit_weights(model, read_weights(WEIGHTS))
    return model.eval()
