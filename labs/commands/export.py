"""python -m labs export: a finished run as an ONNX model, from an RGB image to a mask."""

import argparse
import io
import json
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labs.api import Model
from labs.encoders import IMAGENET
from labs.recipe import Recipe
from upconv.errors import UserError
from upconv.files import write_bytes

OPSET = 18


class _Resize(torch.autograd.Function):
    """Bilinear with antialiasing, as Pillow resizes. The exporter has no word for it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: Tensor) -> Tensor:
        return F.interpolate(x, size[2:].tolist(), mode="bilinear", antialias=True)

    @staticmethod
    def symbolic(graph: Any, x: Any, size: Any) -> Any:
        unused = graph.op("Constant", value_t=torch.empty(0))
        resized = graph.op("Resize", x, unused, unused, size, mode_s="linear", antialias_i=1)
        return resized.setType(x.type().with_sizes([None] * 4))


class Whole(nn.Module):
    """uint8 [H, W, 3] to class ids [H, W] and logits [C, H, W], with all preprocessing."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x, recipe = image.float().permute(2, 0, 1)[None], self.recipe
        resized = recipe.view == "resize" or recipe.scale != 1
        if resized:
            shape = torch._shape_as_tensor(x)
            size = (shape.double() * recipe.scale).round().clamp(min=1).long()
            size = size * 0 + recipe.size if recipe.view == "resize" else size
            for kept in (3, 2):  # Pillow takes the width first, and rounds after each
                x = (_Resize.apply(x, torch.cat([shape[:kept], size[kept:]])) + 0.5).floor()
        mean, std = torch.tensor(IMAGENET).view(2, 3, 1, 1)
        logits = self.network((x / 255 - mean) / std)
        if resized:
            logits = F.interpolate(logits, image.shape[:2], mode="bilinear")
        return logits[0].argmax(0).to(torch.uint8), logits[0]


def main(args: argparse.Namespace) -> None:
    if args.output.suffix.lower() != ".onnx":
        raise UserError(f"Name the model {args.output.stem}.onnx.")
    model = Model(args.run, "cpu")
    if (recipe := model.record["recipe"]).network == "mask-rcnn":
        raise UserError("Only semantic networks can be exported, and mask-rcnn finds instances.")
    sides = {"image": (0, 1), "mask": (0, 1), "logits": (1, 2)}
    example = torch.zeros(75, 107, 3, dtype=torch.uint8)  # an odd size, so that padding is traced
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        try:
            torch.onnx.export(
                Whole(model.network, recipe).eval(),
                (example,),
                file := io.BytesIO(),  # type: ignore[arg-type]
                input_names=["image"],
                output_names=["mask", "logits"],
                dynamic_axes={name: {h: "height", w: "width"} for name, (h, w) in sides.items()},
                opset_version=OPSET,
                dynamo=False,  # tracing takes seconds, and follows the arithmetic on sizes
            )
        except RuntimeError as error:
            reason = str(error).splitlines()[0][:300]
            raise UserError(f"This network has a layer that ONNX lacks: {reason}") from error
    graph = onnx.load_from_string(file.getvalue())
    about = {"classes": model.classes, "colours": model.colours}
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in about.items()})
    write_bytes(args.output, graph.SerializeToString())
    print(f"Wrote {args.output}. It takes `image`, uint8 [H, W, 3], and gives `mask` and `logits`.")
