"""Watch one forward pass, operation by operation, to see what the network really does.

Every tensor that is computed from the image carries a Flow: a summary of the path that led to
it. The output's Flow describes the network. Names, unused layers and coding style play no part.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from grader.evidence import Facts
from grader.worker.axes import of_map
from grader.worker.flow import Flow, area_of, follow, merge

FREE_CONSTANTS = 1000  # numbers written into the code, such as a mean and a std
# BatchNorm measures these and does not learn them, so they are no part of the budget.
STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
OUTSIDE = "a part of forward() runs outside PyTorch's operations, for example in NumPy"


def _tensors(tree: object) -> list[Tensor]:
    tensors = [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
    return [t for t in tensors if not nn.parameter.is_lazy(t) and t.layout == torch.strided]


def _key(tensor: Tensor) -> StorageWeakRef:
    """Views and in-place results share a key. It does not keep the tensor's memory alive."""
    return StorageWeakRef(tensor.untyped_storage())


def _stored(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


class Tracer(TorchDispatchMode):
    def __init__(self, images: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.images, (self.height, self.width) = images, images.shape[2:]
        self.start = Flow(area_of(images), area_of(images), len(images), of_map(images))
        self.flows = {_key(images): self.start}
        self.made = {_key(images)}  # everything computed during the pass
        self.read: dict[StorageWeakRef, int] = {}  # everything else that it used, with its size
        self.exported: list[Flow] = []  # of the tensors that were handed to NumPy
        self.failed_shapes: list[list[int]] = []  # of the arguments of a call that raised

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # saves the second that importing the compiler takes

    def _is_map(self, tensor: Tensor) -> bool:
        """Has it one value for each position, as a grid of coordinates has?"""
        sizes = {(-(-self.height // k), -(-self.width // k)) for k in (1, 2, 4, 8, 16)}
        return tensor.shape[-2:] in sizes or (tensor.shape[-3:-1] in sizes and tensor.size(-1) < 3)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        # In inference mode, conv2d, linear and others arrive whole. Split them as autograd does.
        if func.namespace == "aten" and torch._C._dispatch_has_kernel_for_dispatch_key(
            func.name(), COMPOSITE
        ):
            with self:
                return func._op_dk(COMPOSITE, *args, **(kwargs or {}))
        result = func(*args, **(kwargs or {}))
        name, inputs = func.overloadpacket.__name__, _tensors((args, kwargs))
        if name == "lift_fresh" and self.exported and inputs[0].ndim > 1:  # back from NumPy
            self.flows[_key(inputs[0])] = replace(merge(self.exported), axes=None, unsure=OUTSIDE)
            self.made.add(_key(inputs[0]))
        statistics = _tensors(args[3:5]) if "batch_norm" in name else []
        for tensor in inputs:
            if _key(tensor) not in self.made and not any(tensor is s for s in statistics):
                self.read.setdefault(_key(tensor), 0 if self._is_map(tensor) else _stored(tensor))
        sources = [(t, self.flows[_key(t)]) for t in inputs if _key(t) in self.flows]
        takes_only_shape = name.endswith("_like") or name.startswith("new_")
        for output in _tensors(result):
            key = _key(output)
            if key not in self.read:
                self.made.add(key)
            if sources and key in self.flows:  # a view, or a change in place
                joined = merge([self.flows[key], *(flow for _, flow in sources)])
                self.flows[key] = replace(joined, axes=self.flows[key].axes)
            elif sources and not takes_only_shape:
                self.flows[key] = follow(name, args, sources, output, self.width)
        return result

    def run(self, model: nn.Module) -> Any:
        with self, _Calls(self):
            return model(self.images)

    def flow_of(self, logits: Tensor) -> Flow:
        return self.flows.get(_key(logits), replace(self.start, unsure=OUTSIDE)).seen_as_map(logits)

    def facts(self, model: nn.Module, logits: Tensor) -> Facts:
        flow = self.flow_of(logits)
        buffers = [t for name, t in model.named_buffers() if not name.endswith(STATISTICS)]
        saved = {_key(tensor) for tensor in _tensors(dict(model.state_dict()))}
        owned = {
            _key(tensor): _stored(tensor)
            for tensor in _tensors([*model.parameters(), *buffers])
            if _key(tensor) in saved or not self._is_map(tensor)
        }
        loose = sum(size for key, size in self.read.items() if key not in owned)
        # A pixel shuffle written with view() and permute(): a larger map from as many values.
        shuffled = area_of(logits) >= 2 * flow.area > 2 and logits.numel() == flow.conv_values
        logits = logits.float()
        sums_to_one = bool(logits.min() >= 0 and (logits.sum(1) - 1).abs().max() < 1e-2)
        return Facts(
            parameters=sum(owned.values()) + (loose if loose > FREE_CONSTANTS else 0),
            unused=sum(size for key, size in owned.items() if key not in self.read),
            obstacle=flow.obstacle or ("" if flow.conv_values or flow.unsure else "no convolution"),
            up_convolution=bool(flow.up_convolution or shuffled),
            skip_connections=flow.skip,
            gives_probabilities=sums_to_one,
            ends_in_relu=bool(logits.min() == 0 < logits.max()) and not sums_to_one,
            plain_list=_plain_list(model),
            unsure=flow.unsure,
        )


class _Calls(TorchFunctionMode):
    """Sees what operations do not show: data that leaves PyTorch, and the call that fails."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        tracer = self.tracer
        if getattr(func, "__name__", "") in ("numpy", "__array__", "tolist", "__dlpack__"):
            tracer.exported += filter(None, [tracer.flows.get(_key(t)) for t in _tensors(args)])
        try:
            return func(*args, **(kwargs or {}))
        except (RuntimeError, ValueError):
            tracer.failed_shapes = [list(tensor.shape) for tensor in _tensors((args, kwargs))]
            raise


def _plain_list(model: nn.Module) -> str:
    """An attribute with layers whose parameters the model does not know of."""
    known = set(model.parameters())
    for prefix, module in model.named_modules(prefix="self"):
        for name, value in vars(module).items():
            layers = [leaf for leaf in tree_leaves(value) if isinstance(leaf, nn.Module)]
            if any(not known.issuperset(layer.parameters()) for layer in layers):
                return f"{prefix}.{name}"
    return ""


def trace(model: nn.Module, images: Tensor) -> tuple[Facts, Any]:
    """The facts and the output. A pass that cannot be traced gives facts that say so."""
    tracer = Tracer(images)
    try:
        output = tracer.run(model)
        return tracer.facts(model, output), output
    except Exception as error:  # if the fault is the model's, it shows again without the trace
        count = sum(tensor.numel() for tensor in _tensors(list(model.parameters())))
        unsure = f"the trace failed with a {type(error).__name__}"
        return Facts(count, 0, "", False, False, False, unsure=unsure), None
