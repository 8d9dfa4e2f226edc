"""What a student should try next, drawn from the validation frames and the forward pass."""

import math

import numpy as np

from grader.evidence import Facts
from grader.rubric import Scale, Tier
from grader.scoring import Result, broken_rules
from upconv.metrics import Confusion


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
            share, other = missed.max() / counts[weak].sum(), names[missed.argmax()]
            cause = f"{share:.0%} of it is taken for {other}"
        else:
            share, other = invented.max() / counts[:, weak].sum(), names[invented.argmax()]
            cause = f"{share:.0%} of what you call {names[weak]} is really {other}"
        lines.append(f"Weak class: {names[weak]} ({confusion.iou[weak]:.1%}); {cause}.")
    return lines


def hints(confusion: Confusion, facts: Facts) -> list[str]:
    """The most useful one first."""
    counts, found = confusion.counts, []
    true, predicted = counts.sum(1), counts.sum(0)
    names = np.array(confusion.names)
    ignored = names[(true > 0) & (predicted <= 0.02 * true)]
    overdone = names[(true > 0) & (predicted > 3 * true)]
    if confusion.accuracy < 0.75 * true.max() / true.sum():
        found.append(
            "The model does worse than calling every pixel background, as if untrained. Do these "
            "weights belong to this code? Train again after any change to forward(). If they do, "
            "train for longer, or with milder class weights."
        )
    elif len(ignored) > 1:
        found.append(
            f"The model all but never predicts {', '.join(ignored)}. They have too few pixels for "
            "a plain loss to care: weight the classes (loss_function in train.py)."
        )
    elif len(ignored) == 1:
        found.append(
            f"The model all but never predicts {ignored[0]}. Few random crops contain it: place "
            "some crops over it (CHANCES and sample_batch in train.py)."
        )
    elif len(overdone):
        found.append(
            f"The model predicts {', '.join(overdone)} over three times too often. Try milder "
            "class weights, or add a soft IoU loss."
        )
    if facts.gives_probabilities:
        found.append("forward() ends in a softmax, and cross-entropy adds another. Return logits.")
    if not facts.skip_connections:
        found.append(
            "The network has no skip connection, so fine detail is lost on the way down. After an "
            "up-convolution, add the earlier feature map of the same size (models.py)."
        )
    return found


def advice(result: Result) -> list[str]:
    """Nothing in here depends on the test frames."""
    valid, facts = result.confusions.get("valid"), result.evidence.facts
    if valid is None or facts is None:
        return []
    lines = [*weakest_classes(valid), *(f"Hint: {hint}" for hint in hints(valid, facts))]
    if broken_rules(facts, result.rubric.rules):
        return lines  # more IoU would earn nothing
    return [next_goal(valid.miou, result.rubric.score), *lines]
