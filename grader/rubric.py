"""The rubric: thresholds, rules and limits. rubric.toml holds the values and explains them."""

import difflib
import json
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from upconv.cli import UserError
from upconv.toml import RUBRIC, read_toml

ROUNDING = 1e-9  # 0.55 * 100 is not exactly 55, and a tier must not be lost to that


@dataclass(frozen=True)
class Tier:
    iou: float
    points: float


@dataclass(frozen=True)
class Scale:
    zero_iou: float
    full_iou: float
    points: float
    extra_credit: tuple[Tier, ...]
    test_weight: float

    def base(self, miou: float) -> float:
        share = (100 * miou - self.zero_iou) / (self.full_iou - self.zero_iou)
        return round(self.points * min(max(share, 0), 1), 2)

    def extra(self, miou: float) -> float:
        return sum(tier.points for tier in self.extra_credit if 100 * miou >= tier.iou - ROUNDING)

    def total(self, miou: float) -> float:
        return round(self.base(miou) + self.extra(miou), 2)


@dataclass(frozen=True)
class Rules:
    max_parameters: int
    fully_convolutional: bool
    up_convolution: bool
    skip_connections: bool


@dataclass(frozen=True)
class Limits:
    seconds: float
    stall_seconds: float
    memory_mb: float
    size_mb: float
    files: int
    output_mb: float


@dataclass(frozen=True)
class Rubric:
    score: Scale
    rules: Rules
    limits: Limits

    def as_toml(self) -> str:
        def text(value: object) -> str:
            if isinstance(value, tuple):
                tiers = (f"{{ iou = {t['iou']}, points = {t['points']} }}" for t in value)
                return f"[{', '.join(tiers)}]"
            return json.dumps(value)

        return "\n".join(
            f"[{name}]\n" + "".join(f"{key} = {text(value)}\n" for key, value in section.items())
            for name, section in asdict(self).items()
        )


def _build(kind: Any, given: Any, key: str) -> Any:
    """Make a value of type `kind` from what a TOML file gave for `key`."""
    if isinstance(kind, type) and is_dataclass(kind):
        kinds = {field.name: field.type for field in fields(kind)}
        if not isinstance(given, dict):
            raise ValueError(f"{key} must be a table with {', '.join(kinds)}")
        for unknown in sorted(set(given) - set(kinds)):
            close = difflib.get_close_matches(unknown, kinds, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(kinds)}."
            raise ValueError(f"{key} has no key {unknown!r}. {hint}")
        if missing := [name for name in kinds if name not in given]:
            raise ValueError(f"{key} lacks {', '.join(missing)}")
        return kind(**{name: _build(kinds[name], given[name], name) for name in kinds})
    if kind is bool:
        if not isinstance(given, bool):
            raise ValueError(f"{key} must be true or false, not {given!r}")
    elif kind is int:
        if type(given) is not int or given < 1:
            raise ValueError(f"{key} must be a whole number above 0, not {given!r}")
    elif kind is float:
        if type(given) not in (int, float) or not 0 <= given < 1e9:
            raise ValueError(f"{key} must be a number, 0 or more, not {given!r}")
    elif isinstance(given, list):
        return tuple(_build(Tier, tier, f"a tier of {key}") for tier in given)
    else:
        raise ValueError(f"{key} must be a list such as [{{ iou = 45, points = 10 }}]")
    return given


def _check(rubric: Rubric) -> None:
    scale = rubric.score
    ious = [tier.iou for tier in scale.extra_credit]
    if not scale.zero_iou < scale.full_iou <= 100:
        raise ValueError("score.zero_iou must be below score.full_iou, and that at most 100")
    if any(0 < iou <= 1 for iou in (scale.zero_iou, scale.full_iou, *ious)):
        raise ValueError("IoU values are percentages: write 40, not 0.4")
    if ious != sorted(set(ious)) or not all(scale.full_iou <= iou <= 100 for iou in ious):
        raise ValueError("the tiers of score.extra_credit must rise, from score.full_iou up to 100")
    if scale.test_weight > 1:
        raise ValueError("score.test_weight must be between 0 and 1")
    for key, value in {"points": scale.points, **asdict(rubric.limits)}.items():
        if value == 0:
            raise ValueError(f"{key} must be above 0")


def load_rubric(path: Path | None = None) -> Rubric:
    """The rubric in rubric.toml, with the changes in the file at `path`."""
    values = read_toml(RUBRIC)
    for name, section in (read_toml(path) if path else {}).items():
        values[name] = values.get(name, {}) | section if isinstance(section, dict) else section
    try:
        rubric: Rubric = _build(Rubric, values, "the rubric")
        _check(rubric)
    except ValueError as error:
        raise UserError(f"{path or RUBRIC}: {error}") from error
    return rubric
