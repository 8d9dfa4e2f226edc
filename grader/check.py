"""The grader's public check: a model's layers, budget and rules, before any training.

It runs in the homework's own process. The grader's main process never imports it.
"""

import math
import re
import sysconfig
import traceback
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from grader.evidence import Facts
from grader.feedback import network_mistakes
from grader.rubric import load_rubric
from grader.scoring import broken_rules
from grader.worker.trace import Tracer, trace
from upconv.data.images import Pixels
from upconv.data.info import DatasetInfo
from upconv.errors import UserError
from upconv.training.tensors import device_of, shape_problem, to_input

MISMATCH = re.compile(
    "must match|channels, but got|should contain|cannot be multiplied|input of sh"
)
SHOWN_LAYERS = 60


def _mismatch(error: Exception, shapes: list[list[int]]) -> str:
    ours = (Path(__file__).parent, Path(torch.__file__).parents[1], sysconfig.get_path("stdlib"))
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not any(Path(f.filename).is_relative_to(path) for path in ours)]
    line = f"{Path(own[-1].filename).name}:{own[-1].lineno}: {own[-1].line}" if own else ""
    first = shapes[0]
    second = next((shape for shape in shapes if shape[2:] != first[2:]), shapes[1])
    if "must match" in str(error):
        advice = (
            f"It joins the shapes {first} and {second}. A skip connection needs two maps of the "
            "same height and width, and adding also needs the same number of channels."
        )
    else:
        advice = (
            f"The input has the shape {first}, and the layer's weights have {shapes[1]}. Each "
            "layer must take as many channels as the layer before it gives."
        )
    return f"Two shapes do not fit in forward():\n  {line}\n{advice}\nPyTorch says: {error}"


@torch.no_grad()
def check_model(model: nn.Module, frames: Pixels, info: DatasetInfo) -> tuple[Facts, float]:
    """Print the layers and any broken rule, and stop on a fatal mistake.

    `frames` is uint8 [N, H, W, 3]. Returns what the trace saw, and the receptive field.
    """
    was_training, rules, field = model.training, load_rubric().rules, math.inf
    images = to_input(frames[[0, -1]], info.mean, info.std, device_of(model))
    names = {layer: name for name, layer in model.named_modules()}
    rows: dict[nn.Module, str] = {}

    def add_row(layer: nn.Module, _inputs: Any, output: Any) -> None:
        count = sum(parameter.numel() for parameter in layer.parameters())
        if isinstance(output, Tensor) and count and not any(layer.children()):
            kind, shape = type(layer).__name__, str(list(output.shape[1:]))
            rows.setdefault(
                layer, f"  {names.get(layer, '?'):<20}{kind:<17}{shape:<18}{count:>10,}"
            )

    tracer = Tracer(images)
    try:
        with nn.modules.module.register_module_forward_hook(add_row):
            logits = tracer.run(model.eval())
    except Exception as error:
        if MISMATCH.search(str(error)) and len(tracer.failed_shapes) > 1:
            raise UserError(_mismatch(error, tracer.failed_shapes)) from error
        logits = None
    finally:
        print(
            f"  {'layer':<37}{'output [C, H, W]':<18}parameters",
            *list(rows.values())[:SHOWN_LAYERS],
            sep="\n",
        )
    if traced := logits is not None:
        field = tracer.flow_of(logits).receptive_field if isinstance(logits, Tensor) else 0
    else:
        logits = model(images)  # any other error keeps its traceback, without the trace in it
    if problem := shape_problem(logits, (2, len(info.classes), *images.shape[2:])):
        raise UserError(problem)
    facts = tracer.facts(model, logits) if traced else trace(model, images)[0]
    model.train(was_training)

    print(f"The model has {facts.parameters:,} parameters; the budget is {rules.max_parameters:,}.")
    if traced:
        size = "the whole frame" if field >= max(images.shape[2:]) else f"{field:g} pixels wide"
        print(f"Its receptive field is {size}.")
    mistakes = network_mistakes(facts)
    if facts.plain_list:
        raise UserError(mistakes[0])
    for message in broken_rules(facts, rules).values():
        print(f"WARNING: this model will score 0. {message}")
    for message in mistakes:
        print(f"WARNING: {message}")
    return facts, field
