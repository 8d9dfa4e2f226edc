"""Follow a feature map's height and width through views, permutations and copies.

A tensor's storage holds each of the two as a stride and a size. Any view of that storage then
tells, by its own strides, which of its dimensions run over positions in the frame.
"""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor


class Axis(NamedTuple):
    name: str  # H or W
    stride: int
    size: int


Axes = frozenset[Axis]


def of_map(tensor: Tensor) -> Axes:
    """For a tensor [..., H, W]."""
    axes = map(Axis, "HW", tensor.stride()[-2:], tensor.shape[-2:])
    return frozenset(axis for axis in axes if axis.size > 1)


def within(axes: Axes, tensor: Tensor, dim: int) -> list[Axis]:
    """The axes that one dimension of a view runs over."""
    stride, size = tensor.stride(dim), tensor.shape[dim]
    return [a for a in axes if stride < a.stride * a.size and stride * (size - 1) >= a.stride]


def names_in(axes: Axes, tensor: Tensor, *dims: int) -> set[str]:
    return {axis.name for dim in dims for axis in within(axes, tensor, dim)}


def carry(axes: Axes, source: Tensor, output: Tensor, dims: Mapping[int, int]) -> Axes:
    """The axes in `output`, where `dims` says which of its dimensions each source one became."""
    carried = set()
    for old, new in dims.items():
        stride, size = source.stride(old), source.shape[old]
        for axis in within(axes, source, old):
            inner = max(axis.stride // stride, 1)  # the dimension may hold other things too
            outer = max(size * stride // (axis.stride * axis.size), 1)
            if (length := output.shape[new] // (inner * outer)) > 1:
                carried.add(Axis(axis.name, output.stride(new) * inner, length))
    return frozenset(carried)
