"""Read, count and match up the weights in a fconvnet.th file."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from upconv.cli import UserError

SAVE = "Save it with torch.save(model.state_dict(), path)."
RETRAIN = "Run python -m homework.train to make it."
# BatchNorm measures these and does not learn them, so they are no part of the budget.
STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


class WeightsError(UserError):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status  # the grader's word for it


def read_weights(path: Path) -> dict[str, Tensor]:
    """Load a state_dict onto the CPU, without running any code from the file."""
    if not path.is_file():
        raise WeightsError("missing_weights", f"{path.name} is missing. {RETRAIN}")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise WeightsError(
                "lfs_pointer",
                f"{path.name} is a Git LFS pointer, not the weights. Run git lfs pull, then "
                "python -m homework.bundle.",
            )
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail in almost any way
        refused = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        if refused or "TorchScript" in str(error):
            message = f"{path.name} holds a whole pickled model or other objects. {SAVE}"
            raise WeightsError("pickled_model", message) from error
        message = f"{path.name} is cut short or damaged. Copy it again, or train again."
        raise WeightsError("corrupt_weights", message) from error
    if not isinstance(state, dict) or not all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in state.items()
    ):
        message = f"{path.name} holds something other than a plain state_dict. {SAVE}"
        raise WeightsError("not_a_state_dict", message)
    return state


def count_weights(state: Mapping[str, Tensor]) -> int:
    """The numbers in a state_dict that count towards the budget. Shared ones count once."""
    sizes = {
        tensor.data_ptr(): tensor.numel()
        for name, tensor in state.items()
        if not name.endswith(STATISTICS)
    }
    return sum(sizes.values())


def _plain(name: str) -> str:
    """A tensor's name without what DataParallel and torch.compile add to it."""
    return ".".join(part for part in name.split(".") if part not in ("module", "_orig_mod"))


def _some(items: list[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more" if len(items) > 3 else "")


def fit_weights(model: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Load weights into a model, or say how the two differ."""
    wanted = model.state_dict()
    if set(state) != set(wanted):
        full_name = {_plain(name): name for name in wanted}
        state = {full_name.get(_plain(name), name): value for name, value in state.items()}
    advice = "The code has changed since these weights were saved: train again."
    # Weights from early versions of PyTorch lack BatchNorm's counter, which eval mode ignores.
    counters = {name: wanted[name] for name in wanted if name.endswith("num_batches_tracked")}
    state = {**counters, **state}
    missing, extra = sorted(set(wanted) - set(state)), sorted(set(state) - set(wanted))
    if missing or extra:
        lacks = f"They lack {_some(missing)}. " if missing else ""
        surplus = f"The model has no {_some(extra)}. " if extra else ""
        raise WeightsError(
            "key_mismatch", f"The weights do not fit the model. {lacks}{surplus}{advice}"
        )
    misfits = [
        f"{name} is {list(state[name].shape)} in the file but {list(value.shape)} in the model"
        for name, value in wanted.items()
        if not nn.parameter.is_lazy(value) and value.shape != state[name].shape
    ]
    if misfits:
        raise WeightsError(
            "shape_mismatch", f"The weights do not fit the model: {_some(misfits)}. {advice}"
        )
    model.load_state_dict(state)
