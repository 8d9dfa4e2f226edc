"""The rubric: thresholds, rules and limits. rubric.toml holds the values and explains them."""

import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from upconv.settings import convert, read_toml

RUBRIC = Path(__file__).with_name("rubric.toml")
ASSIGNMENT, OWN_RUBRIC = Path("assignment.md"), Path("rubric.toml")  # `course new` writes these
ROUNDING = 1e-9  # 0.55 * 100 is not exactly 55, and a tier must not be lost to that
DAY = 24 * 60 * 60
Number = Annotated[float, Meta(ge=0, lt=1e9)]
Positive = Annotated[float, Meta(gt=0, lt=1e9)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1)]


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Tier(Table, frozen=True):
    iou: Percent
    points: Number


def tier_points(tiers: Sequence[Tier], miou: float) -> float:
    return sum(tier.points for tier in tiers if 100 * miou >= tier.iou - ROUNDING)


def _check_thresholds(tiers: Sequence[Tier], lowest: float, *others: float) -> None:
    ious = [tier.iou for tier in tiers]
    if any(0 < iou <= 1 for iou in (lowest, *others, *ious)):
        raise ValueError("IoU values are percentages: write 40, not 0.4")
    if ious != sorted(set(ious)) or min(ious, default=lowest) < lowest:
        raise ValueError(f"The tiers of extra_credit must rise, from {lowest:g} up to 100")


class Scale(Table, frozen=True):
    zero_iou: Percent
    full_iou: Percent
    points: Positive
    extra_credit: tuple[Tier, ...]
    test_weight: Annotated[float, Meta(ge=0, le=1)]

    def __post_init__(self) -> None:
        if self.zero_iou >= self.full_iou:
            raise ValueError("zero_iou must be below full_iou")
        _check_thresholds(self.extra_credit, self.full_iou, self.zero_iou)

    def base(self, miou: float) -> float:
        fraction = (100 * miou - self.zero_iou) / (self.full_iou - self.zero_iou)
        return round(self.points * min(max(fraction, 0), 1), 2)

    def extra(self, miou: float) -> float:
        return tier_points(self.extra_credit, miou)

    def total(self, miou: float) -> float:
        return round(self.base(miou) + self.extra(miou), 2)


class Rules(Table, frozen=True):
    max_parameters: Count
    fully_convolutional: bool
    up_convolution: bool
    skip_connections: bool


class Limits(Table, frozen=True):
    seconds: Positive
    stall_seconds: Positive
    memory_mb: Positive
    size_mb: Positive
    files: Count
    output_mb: Positive


class Late(Table, frozen=True):
    grace_minutes: Number
    penalty_per_day: Number
    flat_penalty: Number
    attempt: Literal["latest_working", "latest", "best"]
    due: datetime | None = None

    def days(self, seconds_late: float, extension_days: float = 0) -> int:
        """The days that have begun since the extended due time; 0 within the grace period."""
        seconds = seconds_late - extension_days * DAY
        return math.ceil(seconds / DAY) if seconds > 60 * self.grace_minutes else 0

    def penalty(self, days: int) -> float:
        return self.flat_penalty + days * self.penalty_per_day if days else 0


class Retrain(Table, frozen=True):
    seconds: Positive
    extra_credit: tuple[Tier, ...]
    graded: bool

    def __post_init__(self) -> None:
        _check_thresholds(self.extra_credit, 0)

    @property
    def counts(self) -> bool:
        """Does a score depend on it?"""
        return self.graded or bool(self.extra_credit)


class Rubric(Table, frozen=True):
    score: Scale
    rules: Rules
    limits: Limits
    late: Late
    retrain: Retrain

    def as_toml(self) -> str:
        return msgspec.toml.encode(self).decode()


def load_rubric(path: Path | None = None) -> Rubric:
    """The rubric in rubric.toml, with the changes at `path` or in this assignment's folder."""
    if path is None and ASSIGNMENT.exists() and OWN_RUBRIC.exists():
        path = OWN_RUBRIC
    values = read_toml(RUBRIC)
    for name, section in (read_toml(path) if path else {}).items():
        values[name] = values.get(name, {}) | section if isinstance(section, dict) else section
    return convert(values, Rubric, path or RUBRIC)
