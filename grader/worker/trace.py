"""Watch one forward pass, operation by operation, to see what the network really does.

Every tensor that is computed from the image carries a Flow: a summary of the path that led to
it. The output's Flow describes the network. Names, unused layers and coding style play no part.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from grader.evidence import Facts
from upconv.weights import STATISTICS

MATRIX_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot"}
RESAMPLERS = ("pool", "upsample", "pixel_shuffle", "pixel_unshuffle")
SEQUENCE_LAYERS = ("attention", "transformer", "rnn", "lstm", "gru")
FREE_CONSTANTS = 1000  # numbers written into the code, such as a mean and a deviation
DENSE = "a fully connected layer that ties it to positions in the frame"


@dataclass(frozen=True)
class Flow:
    size: tuple[int, int]  # of the feature map; (1, 1) once it has been pooled whole
    smallest: int  # the smallest area on the way, leaving out (1, 1)
    conv_values: int = 0  # how many values the last convolution gave; 0 before the first
    dense_values: int = 0  # the same for a matrix product on a (1, 1) map
    up_convolution: bool = False
    skip: bool = False
    obstacle: str = ""

    @property
    def area(self) -> int:
        return math.prod(self.size)

    def seen_as_map(self, tensor: Tensor) -> "Flow":
        """A vector from a fully connected layer must not be reshaped into a picture."""
        reshaped = self.area == 1 < _area(tensor) and self.dense_values == tensor.numel()
        return replace(self, obstacle=DENSE) if reshaped else self


def _area(tensor: Tensor) -> int:
    return math.prod(tensor.shape[-2:])


def _tensors(tree: object) -> list[Tensor]:
    return [t for t in tree_leaves(tree) if isinstance(t, Tensor) and t.layout == torch.strided]


def _key(tensor: Tensor) -> StorageWeakRef:
    """Views and in-place results share a key. It does not keep the tensor's memory alive."""
    return StorageWeakRef(tensor.untyped_storage())


def _stored(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def _merge(flows: list[Flow], output: Tensor) -> Flow:
    smallest = min(flow.smallest for flow in flows)
    # A skip: one branch has been down to a smaller map and back up, and another has not.
    bypassed = any(flow.area > 1 and flow.smallest >= 2 * smallest for flow in flows)
    return replace(
        max(flows, key=lambda flow: flow.area),
        smallest=smallest,
        conv_values=max(flow.conv_values for flow in flows),
        up_convolution=any(flow.up_convolution for flow in flows),
        skip=any(flow.skip for flow in flows) or (bypassed and _area(output) >= 2 * smallest),
        obstacle=max(flow.obstacle for flow in flows),
    )


def _resample(flow: Flow, name: str, args: tuple[Any, ...], output: Tensor) -> Flow:
    """The Flow after a convolution, a pooling or an upsampling."""
    flow = flow.seen_as_map(args[0])
    if "conv" in name:
        transposed = "transpose" in name or (name.strip("_") == "convolution" and args[6])
        # However it was enlarged, a convolution now runs on a larger map than an earlier one.
        up = transposed or _area(args[0]) >= 2 * flow.smallest
        flow = replace(flow, conv_values=output.numel())
    else:
        up = name == "pixel_shuffle" and flow.conv_values > 0
    area = _area(output)
    return replace(
        flow,
        size=(output.shape[-2], output.shape[-1]),
        smallest=min(flow.smallest, area) if area > 1 else flow.smallest,
        up_convolution=flow.up_convolution or up,
    )


def _multiply(flow: Flow, operand: Tensor, inner: int, output: Tensor) -> Flow:
    """A matrix product with weights is a 1x1 convolution, unless it sums over positions."""
    per_pixel = operand.numel() // max(inner, 1) % flow.area == 0
    if not per_pixel and (inner % flow.area == 0 or inner in flow.size):
        return replace(flow, obstacle=DENSE)
    return replace(flow, dense_values=output.numel())


class Tracer(TorchDispatchMode):
    def __init__(self, images: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.shape = images.shape
        self.start = Flow((images.shape[2], images.shape[3]), _area(images))
        self.flows = {_key(images): self.start}
        self.made = {_key(images)}  # everything computed during the pass
        self.read: dict[StorageWeakRef, int] = {}  # everything else that it used, with its size

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # saves the second that importing the compiler takes

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name, inputs = func.overloadpacket.__name__, _tensors((args, kwargs))
        if name == "lift_fresh" and inputs[0].shape == self.shape:  # the image, back from NumPy
            self.flows[_key(inputs[0])] = self.start
            self.made.add(_key(inputs[0]))
        statistics = _tensors(args[3:5]) if "batch_norm" in name else []
        for tensor in inputs:
            if _key(tensor) not in self.made and not any(tensor is s for s in statistics):
                self.read[_key(tensor)] = _stored(tensor)
        sources = [tensor for tensor in inputs if _key(tensor) in self.flows]
        takes_only_shape = name.endswith("_like") or name.startswith("new_")
        for output in _tensors(result):
            self.made.add(_key(output))
            if sources and not takes_only_shape:
                self.flows[_key(output)] = self._follow(name, args, sources, output)
        return result

    def _follow(
        self, name: str, args: tuple[Any, ...], sources: list[Tensor], output: Tensor
    ) -> Flow:
        flow = _merge([self.flows[_key(tensor)] for tensor in sources], output)
        if any(word in name for word in SEQUENCE_LAYERS):
            return replace(flow, obstacle="an attention or recurrent layer")
        if name in MATRIX_PRODUCTS:
            left, right = _tensors(args)[-2:]
            operands = [tensor for tensor in (left, right) if _key(tensor) in self.flows]
            if len(operands) == 2:
                return replace(flow, obstacle="a matrix product of two feature maps (attention)")
            return _multiply(flow, operands[0], left.shape[-1], output) if operands else flow
        if output.ndim >= 3 and any(word in name for word in ("conv", *RESAMPLERS)):
            return _resample(flow, name, args, output)
        shrunk = output.numel() * min(flow.size) <= max(tensor.numel() for tensor in sources)
        if shrunk and _key(output) not in self.flows:  # a mean or a maximum over the map
            return replace(flow, size=(1, 1))
        return flow


def trace(model: nn.Module, images: Tensor) -> Facts:
    with Tracer(images) as tracer:
        logits = model(images)
    flow = tracer.flows.get(_key(logits), tracer.start).seen_as_map(logits)

    buffers = [tensor for name, tensor in model.named_buffers() if not name.endswith(STATISTICS)]
    owned = {_key(tensor): _stored(tensor) for tensor in _tensors([*model.parameters(), *buffers])}
    loose = sum(size for key, size in tracer.read.items() if key not in owned)
    # A pixel shuffle written with view() and permute(): a larger map from as many values.
    shuffled = _area(logits) >= 2 * flow.area > 2 and logits.numel() == flow.conv_values
    return Facts(
        parameters=sum(owned.values()) + (loose if loose > FREE_CONSTANTS else 0),
        unused=sum(size for key, size in owned.items() if key not in tracer.read),
        obstacle=flow.obstacle or ("" if flow.conv_values else "no convolution"),
        up_convolution=bool(flow.up_convolution or shuffled),
        skip_connections=flow.skip,
        gives_probabilities=bool(logits.min() >= 0 and (logits.sum(1) - 1).abs().max() < 1e-3),
    )
