"""Apply a rubric to the evidence."""

from dataclasses import dataclass, replace
from typing import Any

from grader.evidence import Evidence, Facts
from grader.rubric import Rubric, Rules, tier_points
from upconv.data.info import DatasetInfo
from upconv.metrics import Confusion

RESULT_FORMAT = 1


def broken_rules(facts: Facts, rules: Rules) -> dict[str, str]:
    """A status and a message for each rule that the network breaks.

    Where the trace could not follow the whole pass, what it did not see may still be there.
    """
    broken = {}
    if facts.parameters > rules.max_parameters:
        unused = f" forward() never uses {facts.unused:,} of them." if facts.unused else ""
        broken["over_budget"] = (
            f"The model has {facts.parameters:,} parameters, buffers included, and the budget is "
            f"{rules.max_parameters:,}.{unused} Use fewer channels or layers."
        )
    if rules.fully_convolutional and facts.obstacle:
        broken["not_fully_convolutional"] = (
            f"The network must be fully convolutional, but the path from image to output has "
            f"{facts.obstacle}. Use Conv2d there."
        )
    if rules.up_convolution and not (facts.up_convolution or facts.unsure):
        broken["no_up_convolution"] = (
            "There is no up-convolution on the path to the output. Use a ConvTranspose2d, an "
            "upsampling followed by a convolution, or a convolution with a PixelShuffle."
        )
    if rules.skip_connections and not (facts.skip_connections or facts.unsure):
        broken["no_skip_connection"] = (
            "The rubric requires a skip connection. After an up-convolution, add or concatenate "
            "the earlier feature map of the same size."
        )
    return broken


@dataclass(frozen=True)
class Result:
    status: str
    message: str
    score: float
    scores: dict[str, float]  # by split
    confusions: dict[str, Confusion]  # by split
    evidence: Evidence
    rubric: Rubric
    info: DatasetInfo
    data: str
    retrained: "Result | None" = None
    handed_in_miou: float | None = None  # beside that: the final_miou of the weights handed in
    retrain_points: float = 0  # a part of `score`

    def miou(self, split: str = "valid") -> float | None:
        return self.confusions[split].miou if split in self.confusions else None

    @property
    def parameters(self) -> int | None:
        return self.evidence.facts.parameters if self.evidence.facts else None

    @property
    def final_miou(self) -> float | None:
        """On test if that was scored, and else on valid. None if the submission failed."""
        split = "test" if "test" in self.confusions else "valid"
        return self.miou(split) if self.status == "ok" else None

    @property
    def flags(self) -> list[str]:
        """What the instructor should check by hand. No flag changes a score."""
        facts, flags = self.evidence.facts, []
        if facts and facts.unsure:
            flags.append(f"The rules could not be fully checked: {facts.unsure}.")
        if facts and facts.random:
            flags.append("The output is random in eval mode; it was scored with a fixed seed.")
        return flags

    def as_json(self) -> dict[str, Any]:
        valid, facts = self.confusions.get("valid"), self.evidence.facts
        return {
            "format": RESULT_FORMAT,
            "data": self.data,
            "status": self.status,
            "message": self.message,
            "traceback": self.evidence.traceback,
            "score": self.score,
            "scores": self.scores,
            "miou": self.miou(),
            "test_miou": self.miou("test"),
            "class_iou": valid.class_iou() if valid else {},
            "confusion": valid.counts.tolist() if valid else None,
            "parameters": self.parameters,
            "skip_connections": facts.skip_connections if facts else None,
            "flags": self.flags,
            "retrained_miou": self.retrained.final_miou if self.retrained else None,
        }


def judge(
    evidence: Evidence, rubric: Rubric, info: DatasetInfo, data: str, official: bool = False
) -> Result:
    """The score on valid alone or, if `official`, on valid and test as the rubric weighs them."""
    test_weight = rubric.score.test_weight if official else 0
    weights = {"valid": 1 - test_weight, **({"test": test_weight} if test_weight else {})}
    confusions = {
        split: Confusion(info.classes, counts)
        for split, counts in evidence.confusion.items()
        if split in weights
    }
    status, message = evidence.status, evidence.message
    scores = dict.fromkeys(weights, 0.0)
    if status == "ok" and evidence.facts:
        if broken := broken_rules(evidence.facts, rubric.rules):
            status, message = next(iter(broken)), "\n".join(broken.values())
        else:
            scores |= {split: rubric.score.total(seen.miou) for split, seen in confusions.items()}
            message = f"Mean IoU {confusions['valid'].miou:.1%} on the validation frames."
            if test_weight and evidence.test_failure:
                status = "failed_on_test"
                message += " The model failed on the hidden test frames, so they score 0."
    score = round(sum(weights[split] * scores[split] for split in weights), 2)
    return Result(status, message, score, scores, confusions, evidence, rubric, info, data)


def with_retraining(handed_in: Result, retrained: Result) -> Result:
    """The result that counts, given one for each set of weights."""
    rules = handed_in.rubric.retrain
    result = retrained if rules.graded else handed_in
    points = tier_points(rules.extra_credit, retrained.final_miou or 0) * (result.status == "ok")
    score = round(result.score + points, 2)
    return replace(
        result,
        score=score,
        retrained=retrained,
        handed_in_miou=handed_in.final_miou,
        retrain_points=points,
    )
