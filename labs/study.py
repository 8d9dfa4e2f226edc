"""A study is a TOML file: a base recipe, and variants that each change something in it."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labs.recipe import NETWORKS, Recipe, make_recipe
from upconv.cli import UserError
from upconv.toml import read_toml

STUDIES = {path.stem: path for path in sorted(Path(__file__).parent.glob("studies/*.toml"))}


@dataclass(frozen=True)
class Study:
    name: str
    question: str
    variants: dict[str, Recipe]
    source: Recipe | None  # trained first, on other data, for variants with start = "source"
    seconds: float = 60  # for each variant
    epochs: int = 50  # in its place, with --full
    source_factor: int = 4  # the source trains for this many times the seconds or steps


def load_study(name: str) -> Study:
    path = STUDIES.get(name, Path(name))
    if not path.is_file():
        raise UserError(f"There is no study {name}. Give {', '.join(STUDIES)} or a TOML file.")
    content = read_toml(path)
    try:
        base, source = content.pop("base", {}), content.pop("source", None)
        settings: dict[str, dict[str, Any]] = {}
        for title, changes in content.pop("variants").items():
            like = changes.pop("like", None)  # an earlier variant to build on
            settings[title] = (settings[like] if like else base) | changes
        variants = {title: make_recipe(s, f"{path}, {title}") for title, s in settings.items()}
        source = None if source is None else make_recipe(base | source, f"{path}, source")
        study = Study(path.stem, content.pop("question", path.stem), variants, source, **content)
        if not variants or min(study.seconds, study.epochs, study.source_factor) <= 0:
            raise ValueError("it needs a variant, and budgets above 0")
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(f"{path} is not a study: {error!r}. See docs/labs.md.") from error
    return study


def main(_: argparse.Namespace) -> None:
    print("Studies, for python -m labs run STUDY:")
    for study in map(load_study, STUDIES):
        print(f"  {study.name:<14}{study.question} ({len(study.variants)} x {study.seconds:g} s)")
    print("Networks, for python -m labs train --network NAME:")
    for name, description in NETWORKS.items():
        print(f"  {name:<14}{description}")
