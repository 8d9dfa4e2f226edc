"""Instance segmentation with Mask R-CNN: a mask and a class for each thing."""

import contextlib
import io
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign, masks_to_boxes

from labs.datasets import Dataset, Pair, distinct_colours, read_ids
from labs.networks import resnet_stages
from labs.recipe import Recipe
from labs.sampling import Sampler, resize, working_size
from labs.task import Scores
from upconv.cli import UserError
from upconv.contract import VOID
from upconv.dataset import INSTANCE_END, LABEL_END
from upconv.images import Colour, Pixels, read_rgb, require_same_size
from upconv.pictures import colourise
from upconv.tensors import device_of, to_input

WIDTH, SURE, MAX_THINGS = 64, 0.5, 100
COLOURS = [(0, 0, 0), *distinct_colours(VOID - 1)]


def read_things(dataset: Dataset, pair: Pair) -> tuple[Pixels, Pixels]:
    """The image, and a mask [H, W, 2] of each pixel's class and instance; instance 0 is nothing."""
    image, path = read_rgb(pair[0]), pair[1]
    if dataset.kind == "course":
        path = Path(str(path).removesuffix(LABEL_END) + INSTANCE_END)
    if dataset.kind not in ("course", "plain") or not path.exists():
        raise UserError(
            f"{dataset.folder} has no instance ids. Use generated frames, or images/ and masks/ "
            "where each thing has its own id and 0 is the background."
        )
    ids = read_ids(path)
    found = np.union1d(ids, 0)
    if len(found) > VOID:
        raise UserError(f"{path} has more than {VOID - 1} instances. Cut it into smaller images.")
    instances = found.searchsorted(ids).astype(np.uint8)
    classes = dataset.read(pair)[1] if dataset.kind == "course" else np.ones_like(instances)
    require_same_size(image, pair[0], instances, path)
    return image, np.stack([classes * (instances > 0), instances], axis=2)


def split_things(mask: Pixels) -> tuple[Tensor, Tensor]:
    """A mask [H, W, 2] as one mask for each thing [N, H, W], and their classes [N]."""
    ids, first = np.unique(mask[..., 1], return_index=True)
    real = (ids > 0) & (ids != VOID)
    masks = mask[..., 1] == ids[real, None, None]
    return torch.from_numpy(masks), torch.from_numpy(mask[..., 0].ravel()[first[real]]).long()


class Pyramid(nn.Module):
    """Feature maps at a quarter, an eighth and a sixteenth of the size."""

    out_channels = WIDTH

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.stages = nn.ModuleList(resnet_stages("resnet18", pretrained)[:4])
        self.pyramid = FeaturePyramidNetwork([64, 128, 256], WIDTH)

    def forward(self, x: Tensor) -> Any:
        maps = [x := stage(x) for stage in self.stages]
        return self.pyramid(OrderedDict(zip("012", maps[1:], strict=True)))


class InstanceTask:
    def __init__(self, recipe: Recipe, classes: Sequence[str], download: bool) -> None:
        self.recipe, self.classes = recipe, classes
        self.colours: Sequence[Colour] = COLOURS
        backbone, pool = (
            Pyramid(download),
            partial(MultiScaleRoIAlign, list("012"), sampling_ratio=1),
        )
        # Narrow heads and few proposals, for a CPU; small anchors, for small sprites.
        model = MaskRCNN(
            backbone,
            rpn_anchor_generator=AnchorGenerator(((7, 14), (24, 40), (72, 144)), ((0.6, 1.2),) * 3),
            rpn_pre_nms_top_n_train=200,
            rpn_post_nms_top_n_train=64,
            rpn_pre_nms_top_n_test=400,
            rpn_post_nms_top_n_test=150,
            box_roi_pool=pool(5),
            box_head=TwoMLPHead(WIDTH * 5 * 5, 256),
            box_predictor=FastRCNNPredictor(256, len(classes)),
            box_batch_size_per_image=48,
            box_detections_per_img=MAX_THINGS,
            mask_roi_pool=pool(8),
            mask_head=MaskRCNNHeads(WIDTH, (WIDTH, WIDTH), 1),
            mask_predictor=MaskRCNNPredictor(WIDTH, WIDTH, len(classes)),
        )
        model.transform.resize = lambda image, target=None: (image, target)  # the recipe does that
        self.model: nn.Module = model
        self.encoder: list[nn.Module] = list(backbone.stages)
        heads = model.roi_heads
        self.decoder = [backbone.pyramid, model.rpn, heads.box_head, heads.mask_head]

    def prepare(self, dataset: Dataset) -> Sampler:
        return Sampler(dataset, self.recipe, partial(read_things, dataset))

    def _input(self, images: Pixels) -> list[Tensor]:
        return list(to_input(images, device_of(self.model), (0, 0, 0), (1, 1, 1)))

    def loss(self, images: Pixels, masks: Pixels) -> Tensor:
        targets = []
        for things, labels in map(split_things, masks):
            boxes = masks_to_boxes(things) + torch.tensor([0, 0, 1, 1])  # past the last pixel
            target = {"boxes": boxes, "labels": labels, "masks": things.byte()}
            targets.append({key: value.to(device_of(self.model)) for key, value in target.items()})
        return torch.stack(list(self.model(self._input(images), targets).values())).sum()

    @torch.no_grad()
    def _detect(self, image: Pixels) -> list[tuple[Pixels, int, float]]:
        """Each thing's mask, class and confidence, the surest first."""
        height, width = image.shape[:2]
        small = resize(image, working_size(height, width, self.recipe))
        found = self.model(self._input(small[None]))[0]
        masks = (found["masks"][:, 0] > 0.5).byte().cpu().numpy()
        masks = [resize(mask, (height, width), smooth=False) for mask in masks]
        return list(zip(masks, found["labels"].tolist(), found["scores"].tolist(), strict=True))

    def validate(self, dataset: Dataset, pairs: Sequence[Pair]) -> Scores:
        truths: list[dict[str, Any]] = []
        guesses: list[dict[str, Any]] = []
        for number, pair in enumerate(pairs):
            image, mask = read_things(dataset, pair)
            for thing, label in zip(*split_things(mask), strict=True):
                truths.append(annotation(number, thing.byte().numpy(), int(label)))
            guesses += [annotation(number, *found) for found in self._detect(image)]
        return mask_ap(truths, guesses, len(pairs), self.classes)

    def predict(self, image: Pixels) -> tuple[Pixels, Pixels]:
        ids = np.zeros(image.shape[:2], np.uint8)
        sure = [mask for mask, _, confidence in self._detect(image) if confidence > SURE]
        for number, mask in enumerate(sure, 1):
            ids[(mask > 0) & (ids == 0)] = number
        return ids, colourise(ids, COLOURS)

    def truth(self, dataset: Dataset, pair: Pair) -> Pixels:
        return colourise(read_things(dataset, pair)[1][..., 1], COLOURS)


def annotation(image: int, mask: Pixels, label: int, confidence: float = 1) -> dict[str, Any]:
    runs = coco_masks.encode(np.asfortranarray(mask))
    facts = {"segmentation": runs, "area": float(coco_masks.area(runs)), "iscrowd": 0}
    return {"image_id": image, "category_id": label, "score": confidence, **facts}


def mask_ap(
    truths: list[dict[str, Any]], guesses: list[dict[str, Any]], images: int, classes: Sequence[str]
) -> Scores:
    """COCO's average precision over mask IoUs from 0.5 to 0.95, computed by pycocotools."""

    def collection(annotations: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": i, "height": 0, "width": 0} for i in range(images)],  # masks have it
            "categories": [{"id": i} for i in range(1, len(classes))],
            "annotations": [{**entry, "id": i} for i, entry in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(collection(truths), collection(guesses), "segm")
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, -1]  # [IoU, recall, class]; -1 if absent
    present = precision[0, 0] >= 0
    if not present.any():
        raise UserError("The validation masks hold no instances.")
    average = float(precision[..., present].mean())
    return {
        "score": average,
        "mask AP": average,
        "mask AP50": float(precision[0][:, present].mean()),
        "classes": {
            classes[i + 1]: float(precision[..., i].mean())
            for i in np.flatnonzero(present).tolist()
        },
    }
