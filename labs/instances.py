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

from labs import ranks
from labs.encoders import resnet_stages
from labs.recipe import Recipe
from labs.sampling import Batch, Sampler, working_size
from labs.task import Batches, Scores
from upconv.data.dataset import INSTANCE_END, LABEL_END, Dataset, Sample, Split
from upconv.data.images import Colour, Pixels, resize
from upconv.data.info import VOID, DatasetInfo, distinct_colours
from upconv.data.layouts import DataOptions, open_dataset, recognise
from upconv.data.masks import read_values
from upconv.errors import UserError
from upconv.training.run import Run
from upconv.training.tensors import device_of, to_input

WIDTH, SURE, MAX_THINGS = 64, 0.5, 100
COLOURS = [(0, 0, 0), *distinct_colours(VOID - 1)]


def _instances(path: Path, void: int | None = None) -> Pixels:
    """[H, W]: each thing's number from 1, with 0 for the background and for void."""
    ids = read_values(path)
    ids[ids == void] = 0
    found = np.union1d(ids, 0)
    if len(found) > VOID:
        raise UserError(f"{path} has more than {VOID - 1} instances. Cut it into smaller images.")
    return np.asarray(found.searchsorted(ids), np.uint8)


def open_instances(folder: Path, options: DataOptions) -> Dataset:
    """Its masks are [H, W, 2]: each pixel's class and its instance."""
    layout = recognise(folder, options)
    if layout.name == "course" and any(folder.glob(f"*/*{INSTANCE_END}")):
        semantic = open_dataset(folder, options)
        info, read_classes = semantic.info, next(iter(semantic.splits.values())).read_mask

        def read_mask(sample: Sample) -> Pixels:
            things = _instances(Path(str(sample.mask).removesuffix(LABEL_END) + INSTANCE_END))
            classes = read_classes(sample)
            things[classes == VOID] = 0
            return np.stack([classes * (things > 0), things], axis=2)

    elif layout.name == "plain" and layout.splits:
        names = options.names() or ["background", "thing"]
        if len(names) != 2:
            raise UserError(
                "These masks have one kind of thing. Give --classes 2, or leave it out."
            )
        info = DatasetInfo(classes=tuple(names), colours=tuple(COLOURS[:2]))

        def read_mask(sample: Sample) -> Pixels:
            things = _instances(sample.mask, options.void)
            return np.stack([things.clip(max=1), things], axis=2)

    else:
        raise UserError(
            f"{folder} has no instance ids. Use generated frames, or images/ and masks/ where "
            "each thing has its own id and 0 is the background."
        )
    splits = {name: Split(folder, info, found, read_mask) for name, found in layout.splits.items()}
    return Dataset(folder, layout.name, info, splits)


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
        self.learner, self.mixed = self.model, False
        self.encoder: list[nn.Module] = list(backbone.stages)
        heads = model.roi_heads
        self.decoder = [backbone.pyramid, model.rpn, heads.box_head, heads.mask_head]

    def prepare(self, train: Split, run: Run) -> Batches:
        return Sampler(train, self.recipe)

    def _input(self, images: Pixels) -> list[Tensor]:
        return list(to_input(images, (0, 0, 0), (1, 1, 1), device_of(self.model)))

    def loss(self, learner: nn.Module, batch: Batch) -> Tensor:
        targets = []
        for things, labels in map(split_things, batch.masks):
            boxes = masks_to_boxes(things) + torch.tensor([0, 0, 1, 1])  # past the last pixel
            target = {"boxes": boxes, "labels": labels, "masks": things.byte()}
            targets.append({key: value.to(device_of(self.model)) for key, value in target.items()})
        return torch.stack(list(learner(self._input(batch.images), targets).values())).sum()

    @torch.no_grad()
    def _detect(self, image: Pixels) -> list[tuple[Pixels, int, float]]:
        """Each thing's mask, class and confidence, the surest first."""
        height, width = image.shape[:2]
        small = resize(image, working_size(height, width, self.recipe))
        found = self.model(self._input(small[None]))[0]
        masks = (found["masks"][:, 0] > 0.5).byte().cpu().numpy()
        masks = [resize(mask, (height, width), smooth=False) for mask in masks]
        return list(zip(masks, found["labels"].tolist(), found["scores"].tolist(), strict=True))

    def validate(self, split: Split) -> Scores:
        truths: list[dict[str, Any]] = []
        guesses: list[dict[str, Any]] = []
        for number in ranks.own_part(range(len(split))):
            frame = split.read(split.samples[number])
            for thing, label in zip(*split_things(frame.label), strict=True):
                truths.append(annotation(number, thing.byte().numpy(), int(label)))
            guesses += [annotation(number, *found) for found in self._detect(frame.image)]
        truths, guesses = (
            [x for part in ranks.gather(own) for x in part] for own in (truths, guesses)
        )
        return mask_ap(truths, guesses, len(split), self.classes)

    def predict(self, image: Pixels) -> Pixels:
        ids = np.zeros(image.shape[:2], np.uint8)
        sure = [mask for mask, _, confidence in self._detect(image) if confidence > SURE]
        for number, mask in enumerate(sure, 1):
            ids[(mask > 0) & (ids == 0)] = number
        return ids

    def truth(self, split: Split, sample: Sample) -> Pixels:
        return split.read_mask(sample)[..., 1]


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
