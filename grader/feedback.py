"""What a student should try next, drawn from the validation frames and the forward pass."""

import math
from collections.abc import Collection

import numpy as np

from grader.evidence import Facts
from grader.rubric import Scale, Tier
from grader.scoring import Result, broken_rules
from grader.source import techniques
from upconv.metrics import Confusion

STALE = (
    "models.py has changed since these weights were trained, so they may not fit it any more. "
    "Train again with python -m homework.train."
)
WEIGHTS = "weight the classes (weighted_cross_entropy in losses.py)"
CROPS = "place some crops over rare classes (crop_chances in train.py)"
IOU_LOSS = "add a soft IoU loss (soft_iou_loss in losses.py)"


def next_goal(miou: float, scale: Scale) -> str:
    for tier in (Tier(scale.full_iou, 0), *scale.extra_credit):
        if gain := max(scale.total(tier.iou / 100) - scale.total(miou), 0):
            gap = math.ceil(round(10 * (tier.iou - 100 * miou), 6)) / 10
            return f"{gap:g} more IoU points reach {tier.iou:g}%, which is worth {gain:g} more."
    return "You have reached the highest tier."


def weakest_classes(confusion: Confusion) -> list[str]:
    lines = []
    counts, names = confusion.counts, confusion.names
    for weak in np.argsort(confusion.iou, kind="stable")[:2]:  # absent classes sort last
        if not confusion.iou[weak] < 0.9:
            break
        others = np.arange(len(names)) != weak
        missed, invented = counts[weak] * others, counts[:, weak] * others
        if missed.sum() >= invented.sum():
            fraction, other = missed.max() / counts[weak].sum(), names[missed.argmax()]
            cause = f"{fraction:.0%} of it is predicted as {other}"
        else:
            fraction, other = invented.max() / counts[:, weak].sum(), names[invented.argmax()]
            cause = f"{fraction:.0%} of what you call {names[weak]} is really {other}"
        lines.append(f"Weak class: {names[weak]} ({confusion.iou[weak]:.1%}); {cause}.")
    return lines


def network_mistakes(facts: Facts) -> list[str]:
    """These show before training too."""
    found = []
    if facts.plain_list:
        found.append(
            f"{facts.plain_list} holds layers in a plain list or dict, so they are not trained and "
            "not saved. Use nn.ModuleList, nn.ModuleDict or nn.Sequential."
        )
    if facts.gives_probabilities:
        found.append("forward() ends in a softmax, and cross-entropy adds another. Return logits.")
    if facts.ends_in_relu:
        found.append(
            "forward() ends in a ReLU, so no logit can be negative, and a class whose logit is 0 "
            "gets no gradient. Remove the ReLU after the last layer."
        )
    return found


def training_hint(confusion: Confusion, used: Collection[str]) -> str | None:
    """The most useful thing to change in training, leaving out what is `used` already."""
    true, predicted = confusion.counts.sum(1), confusion.counts.sum(0)
    names, total = np.array(confusion.names), true.sum()
    ignored = (true > 0) & (predicted <= 0.02 * true)
    overdone = names[(true > 0) & (predicted > 3 * true)]
    steps = {"weights": WEIGHTS, "crops": CROPS, "iou loss": IOU_LOSS}
    untried = [step for name, step in steps.items() if name not in used]
    # A plain loss may give up on rare classes. Giving up on a common one is another matter.
    if predicted.max() > 0.999 * total and (true[ignored] > 0.1 * total).any():
        return (
            f"The model has collapsed to one class: it calls every pixel "
            f"{names[predicted.argmax()]}. Usually the learning rate is too high. Divide it by 10 "
            "or more (make_optimisers in train.py)."
        )
    if confusion.accuracy < 0.75 * true.max() / total:
        return (
            f"The model does worse than calling every pixel {names[true.argmax()]}, as if it was "
            "not trained. Do these weights belong to this code? If they do, train for longer"
            + (", or with milder class weights." if "weights" in used else ".")
        )
    if ignored.any():
        step = untried[0] if untried else "train for longer, or with a lower learning rate"
        return (
            f"The model almost never predicts {', '.join(names[ignored])}. Few pixels have "
            f"{'that class' if ignored.sum() == 1 else 'those classes'}, so {step}."
        )
    if len(overdone):
        steps_left = ["use milder class weights"] * ("weights" in used) + untried[::-1]
        step = " or ".join(steps_left[:2]) or "train for longer"
        return f"The model predicts {', '.join(overdone)} over three times too often: {step}."
    return f"Next, {untried[0]}." if untried and confusion.miou < 0.8 else None


def advice(result: Result) -> list[str]:
    """Nothing in here depends on the test frames."""
    valid, facts = result.confusions.get("valid"), result.evidence.facts
    if valid is None or facts is None:
        return []
    hints = [STALE] * result.evidence.stale + network_mistakes(facts)
    if not hints and (hint := training_hint(valid, techniques(result.evidence.sources))):
        hints.append(hint)
    if not (facts.skip_connections or facts.unsure):
        hints.append(
            "The network has no skip connection, so fine detail is lost on the way down. After an "
            "up-convolution, add the earlier feature map of the same size (models.py)."
        )
    lines = [*weakest_classes(valid), *(f"Hint: {hint}" for hint in hints)]
    if broken_rules(facts, result.rubric.rules):
        return lines  # more IoU would earn nothing
    return [next_goal(valid.miou, result.rubric.score), *lines]
