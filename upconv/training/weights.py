"""Save a model's weights, read them back, and match them up with a model."""

import io
import pickle
import sys
from collections import OrderedDict
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from upconv.errors import UserError
from upconv.files import write_bytes

State = dict[str, Any]
SAVE = 'Save the weights alone, with torch.save(model.state_dict(), "homework/fconvnet.th").'
# What torch.compile, DataParallel, AveragedModel and profilers add to a state_dict.
WRAPPERS = ("module", "_orig_mod")
BOOKKEEPING = ("n_averaged", "total_ops", "total_params")


class WeightsError(UserError):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status  # the grader's word for it


def diverged(sign: str) -> UserError:
    return UserError(
        f"Training diverged: {sign}. Lower the learning rate, or look for a log of 0 or a "
        "division by 0 in the loss. The last finished weights are unchanged."
    )


def backup_of(path: Path) -> Path:
    return path.with_name(path.name + ".bak")


def serialise(state: object) -> bytes:
    """In memory first: writing straight to a full disk, torch.save gives no clear error."""
    torch.save(state, file := io.BytesIO())
    return file.getvalue()


def save_weights(model: nn.Module, path: Path, source: str = "") -> None:
    """Save a plain state_dict that loads on any machine. The previous file becomes *.bak.

    `source`, the text of the model's code, goes along in the state_dict's _metadata.
    """
    state = model.state_dict(keep_vars=True)
    copies: dict[int, Tensor] = {}  # a layer with two names is stored once
    for name, value in state.items():
        if isinstance(value, Tensor):
            state[name] = copies.setdefault(id(value), value.detach().cpu().contiguous())
    if any(tensor.isnan().any() for tensor in copies.values()):
        raise diverged("the weights hold NaN")
    if source:
        vars(state)["_metadata"][""]["source"] = source
    if path.exists():
        try:
            write_bytes(backup_of(path), path.read_bytes())
        except (UserError, OSError) as error:  # no reason to lose the new weights
            print(f"The earlier weights have no backup. {error}", file=sys.stderr)
    write_bytes(path, serialise(state), keep_draft=True)


def saved_source(state: State) -> str:
    """The code that save_weights() was given, or an empty text."""
    return str(getattr(state, "_metadata", {}).get("", {}).get("source", ""))


def _has_tensors(value: object) -> bool:
    return isinstance(value, dict) and any(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in value.items()
    )


def read_weights(path: Path) -> State:
    """Load a state_dict onto the CPU, without running any code from the file."""
    if not path.is_file():
        message = f"{path.name} is missing. Run python -m homework.train to make it."
        raise WeightsError("missing_weights", message)
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise WeightsError(
                "lfs_pointer",
                f"{path.name} is a Git LFS pointer, not the weights. Run git lfs pull, then "
                "python -m homework.bundle.",
            )
    try:
        state: State = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail in almost any way
        refused = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        if refused or "TorchScript" in str(error):
            message = f"{path.name} holds a whole pickled model or other objects. {SAVE}"
            raise WeightsError("pickled_model", message) from error
        message = f"{path.name} is cut short or damaged. Copy it again, or train again."
        raise WeightsError("corrupt_weights", message) from error
    if not isinstance(state, dict) or not all(isinstance(name, str) for name in state):
        raise WeightsError("not_a_state_dict", f"{path.name} is not a plain state_dict. {SAVE}")
    # A checkpoint such as {"model": state_dict, "epoch": 3} will do, if it holds one model.
    inner = [name for name in state if _has_tensors(state[name]) and "_extra_state" not in name]
    if len(inner) > 1:
        message = f"{path.name} holds several sets of weights ({_some(inner)}). {SAVE}"
        raise WeightsError("not_a_state_dict", message)
    state = state[inner[0]] if inner else state
    for name in [name for name in state if str(name).endswith(BOOKKEEPING)]:
        del state[name]
    return state


def _plain_names(state: Mapping[str, Any]) -> dict[str, str]:
    """Each name, by what is left of it without wrappers and without a prefix that all share."""
    paths = {name: [part for part in name.split(".") if part not in WRAPPERS] for name in state}
    levels = zip(*(path[:-1] for path in paths.values()), strict=False)
    shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, levels)))
    return {".".join(path[shared:]): name for name, path in paths.items()}


def _some(items: list[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more" if len(items) > 3 else "")


def load_weights(model: nn.Module, state: Mapping[str, Any]) -> None:
    """Load weights into a model, or say how the two differ."""
    wanted = model.state_dict()
    state = {name: v for name, v in state.items() if isinstance(v, Tensor) or name in wanted}
    in_model, in_file = _plain_names(wanted), _plain_names(state)
    if state.keys() != wanted.keys() and in_file.keys() <= in_model.keys():
        state = {in_model[plain]: state[name] for plain, name in in_file.items()}
    advice = "The code has changed since these weights were saved: train again."
    # Weights from early versions of PyTorch lack BatchNorm's counter, which eval mode ignores.
    counters = {name: wanted[name] for name in wanted if name.endswith("num_batches_tracked")}
    state = OrderedDict({**counters, **state})
    vars(state).update(getattr(wanted, "__dict__", {}))  # _metadata: the version of each layer
    missing, extra = sorted(set(wanted) - set(state)), sorted(set(state) - set(wanted))
    if missing or extra:
        lacks = f"They lack {_some(missing)}. " if missing else ""
        surplus = f"The model has no {_some(extra)}. " if extra else ""
        raise WeightsError(
            "key_mismatch", f"The weights do not fit the model. {lacks}{surplus}{advice}"
        )
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        misfits = [
            f"{name} is {list(state[name].shape)} in the file but {list(value.shape)} in the model"
            for name, value in model.state_dict().items()
            if isinstance(value, Tensor) and value.shape != state[name].shape
        ]
        if not misfits:
            raise
        message = f"The weights do not fit the model: {_some(misfits)}. {advice}"
        raise WeightsError("shape_mismatch", message) from error
