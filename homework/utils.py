"""Where the weights live, and how to load them."""

from pathlib import Path

from upconv import training

from .models import FConvNetModel

HOMEWORK = Path(__file__).parent
WEIGHTS, CHECKPOINT = HOMEWORK / "fconvnet.th", HOMEWORK / "interrupted.ckpt"


def load_model() -> FConvNetModel:
    """The model as the last finished run left it."""
    model = FConvNetModel()
    training.load_weights(model, training.read_weights(WEIGHTS))
    return model.eval()
