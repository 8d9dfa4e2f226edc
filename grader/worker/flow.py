"""A Flow sums up the path from the image to one tensor. This says how each operation changes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from grader.worker.axes import Axes, Axis, carry, names_in, of_map

MATRIX_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot"}
RESAMPLERS = ("pool2d", "pool3d", "upsample", "pixel_shuffle", "pixel_unshuffle", "col2im")
SEQUENCE_LAYERS = ("attention", "transformer", "rnn", "lstm", "gru")
DENSE = "a fully connected layer that ties it to positions in the frame"
ATTENTION = "a matrix product of two feature maps (attention)"


@dataclass(frozen=True)
class Flow:
    area: int  # of the feature map; 1 once it has been pooled over its height or width
    smallest: int  # the smallest area on the way, leaving out 1
    batch: int
    axes: Axes | None  # None if the trace has lost them
    conv_values: int = 0  # how many values the last convolution gave; 0 before the first
    dense_values: int = 0  # the same for a matrix product on a pooled map
    receptive_field: float = 1  # as a width in the image's pixels
    up_convolution: bool = False
    skip: bool = False
    obstacle: str = ""
    unsure: str = ""

    def seen_as_map(self, tensor: Tensor) -> "Flow":
        """A vector from a fully connected layer must not be reshaped into a picture."""
        reshaped = self.area == 1 < area_of(tensor) and self.dense_values == tensor.numel()
        return replace(self, obstacle=DENSE) if reshaped else self

    def resized(self, area: int) -> "Flow":
        if area <= 1:
            return replace(self, area=1, receptive_field=math.inf)
        return replace(self, area=area, smallest=min(self.smallest, area))

    def convolved(self, area: int, output: Tensor) -> "Flow":
        """However the map was enlarged, a convolution on it is then an up-convolution."""
        up = self.up_convolution or area >= 2 * self.smallest
        return replace(self, conv_values=output.numel(), up_convolution=up)


Source = tuple[Tensor, Flow]


def area_of(tensor: Tensor) -> int:
    return math.prod(tensor.shape[-2:]) if tensor.ndim > 1 and min(tensor.shape[-2:]) > 1 else 1


def merge(flows: Sequence[Flow]) -> Flow:
    smallest = min(flow.smallest for flow in flows)
    # A skip: one branch has been down to a smaller map and back up, and another has not.
    bypassed = any(flow.area > 1 and flow.smallest >= 2 * smallest for flow in flows)
    return replace(
        max(flows, key=lambda flow: flow.area),
        smallest=smallest,
        conv_values=max(flow.conv_values for flow in flows),
        receptive_field=max(flow.receptive_field for flow in flows),
        up_convolution=any(flow.up_convolution for flow in flows),
        skip=any(flow.skip for flow in flows) or bypassed,
        obstacle=max(flow.obstacle for flow in flows),
        unsure=max(flow.unsure for flow in flows),
    )


def _resample(flow: Flow, name: str, args: Sequence[Any], output: Tensor, width: int) -> Flow:
    """After a convolution, a pooling or an upsampling. `width` is the image's."""
    flow, reach, up = flow.seen_as_map(args[0]), 0, False
    if name.strip("_") == "convolution":
        kernel, stride, dilation, up = args[1].shape[-1], args[3][-1], args[5][-1], args[6]
        reach = math.ceil(kernel / stride) - 1 if up else (kernel - 1) * dilation
    elif name.startswith(("max_pool", "avg_pool")):
        reach = args[1][-1] - 1
    if "conv" in name:
        flow = flow.convolved(area_of(args[0]), output)
    up = (up and area_of(output) > 1) or (name == "pixel_shuffle" and flow.conv_values > 0)
    return replace(
        flow,
        batch=len(output) if output.ndim > 3 else 1,
        axes=of_map(output),
        receptive_field=flow.receptive_field + reach * round(width / args[0].shape[-1]),
        up_convolution=flow.up_convolution or up,
    ).resized(area_of(output))


def _multiply(flow: Flow, sides: dict[int, Source], output: Tensor) -> Flow:
    """A matrix product is a 1x1 convolution, unless it sums over positions or compares them.

    `sides` has the operands that come from the image, by the dimension that is summed over.
    """
    axes: set[Axis] = set()
    crossed = 0
    for summed, (tensor, side) in sides.items():
        if side.axes is None:
            return replace(flow, unsure="it has a matrix product whose dimensions are unclear")
        others = [dim for dim in range(-tensor.ndim, 0) if dim != max(summed, -tensor.ndim)]
        if names_in(side.axes, tensor, *range(tensor.ndim)) - names_in(side.axes, tensor, *others):
            return replace(flow, obstacle=ATTENTION if len(sides) == 2 else DENSE)
        crossed += bool(names_in(side.axes, tensor, *(dim for dim in others if dim >= -2)))
        shift = tensor.ndim > output.ndim  # a product with a vector has one dimension less
        kept = {dim: min(dim + shift, -1) for dim in others if output.ndim}
        axes |= carry(side.axes, tensor, output, kept)
    if crossed == 2:
        return replace(flow, obstacle=ATTENTION)
    flow = replace(flow, axes=frozenset(axes))
    if not axes:
        return replace(flow, dense_values=output.numel()).resized(1)
    if len(sides) == 2 or len({axis.name for axis in axes}) < 2:
        return flow  # a dynamic filter, or a layer on a pooled strip
    ((summed, (tensor, _)),) = sides.items()
    area = tensor.numel() // tensor.shape[max(summed, -tensor.ndim)] // flow.batch
    return flow.convolved(area, output).resized(area)


def _carried_axes(name: str, args: Sequence[Any], source: Source, output: Tensor) -> Axes | None:
    """For any other operation: elementwise ones, copies, joins and reductions."""
    tensor, flow = source
    if not flow.axes or not output.ndim:
        return flow.axes and frozenset()
    if name == "im2col":  # [B, C * k * k, positions]
        return frozenset(Axis(axis, output.stride(-1), output.shape[-1]) for axis in "HW")
    old, new = list(range(tensor.ndim)), list(range(output.ndim))
    given = args[1] if len(args) > 1 else 0
    if name == "stack":
        del new[given]
    elif len(new) < len(old):  # a reduction, whose second argument names the dimensions
        dims = given if isinstance(given, list | tuple) else [given]
        old = [dim for dim in old if all(type(d) is int and d % tensor.ndim != dim for d in dims)]
    if len(old) > len(new) or (name.startswith("index") and len(old) != len(new)) or not old:
        return None
    return carry(flow.axes, tensor, output, dict(zip(old[::-1], new[::-1], strict=False)))


def follow(
    name: str, args: Sequence[Any], sources: Sequence[Source], output: Tensor, width: int
) -> Flow:
    """The Flow of a new tensor that the operation `name` has computed from `sources`."""
    flow = merge([flow for _, flow in sources])
    if any(word in name for word in SEQUENCE_LAYERS):
        return replace(flow, obstacle="an attention or recurrent layer")
    if name in MATRIX_PRODUCTS:
        operands = zip((-1, -2), [x for x in args if isinstance(x, Tensor)][-2:], strict=True)
        sides = {summed: s for summed, operand in operands for s in sources if s[0] is operand}
        if sides:
            return _multiply(flow, sides, output)
    is_conv = "conv" in name and name != "convert"
    if (is_conv and output.ndim > 3) or any(w in name for w in RESAMPLERS if "1d" not in name):
        return _resample(flow, name, args, output, width)
    carried = [_carried_axes(name, args, source, output) for source in sources]
    if None in carried:
        return replace(flow, axes=None)
    flow = replace(flow, axes=frozenset(axis for axes in carried for axis in axes or ()))
    if len({axis.name for axis in flow.axes or ()}) < 2:  # a mean or a maximum over the map
        return flow.resized(1)
    if flow.area == 1:  # two pooled strips, joined into a map again
        return replace(flow, area=flow.smallest)
    return flow.convolved(flow.area, output) if is_conv else flow  # a Conv1d over all pixels
