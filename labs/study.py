"""A study is a TOML file: a base recipe, and variants that each change something in it."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from labs.recipe import make_recipe, needs_trainable_encoder
from upconv.errors import UserError
from upconv.settings import convert, read_toml

STUDIES = {path.stem: path for path in sorted(Path(__file__).parent.glob("studies/*.toml"))}
Settings = dict[str, Any]
Count = Annotated[int, msgspec.Meta(ge=1)]


class Study(msgspec.Struct, forbid_unknown_fields=True):
    variants: Annotated[dict[str, Settings], msgspec.Meta(min_length=1)]
    question: str = ""
    base: Settings = {}
    full: Settings = {}  # what --full changes in the base
    source: Settings | None = None  # trained first, for variants with start = "source"
    seconds: Annotated[float, msgspec.Meta(gt=0)] = 60  # for each variant
    steps: Count | None = None  # in their place; the result then does not depend on the speed
    epochs: Count = 50  # in place of both, with --full
    source_factor: Count = 4  # the source trains for this many times the seconds or steps


def load_study(name: str, full: bool = False) -> Study:
    """With the whole settings in each variant and in the source."""
    path = STUDIES.get(name, Path(name))
    if not path.is_file():
        raise UserError(f"There is no study {name}. Give {', '.join(STUDIES)} or a TOML file.")
    study = convert(read_toml(path), Study, path)
    base = study.base | study.full if full else study.base
    # Variants that name no network share one, or else they would differ in more than they say.
    unnamed = [
        base | s for s in (*study.variants.values(), study.source or {}) if "network" not in s
    ]
    if any(map(needs_trainable_encoder, unnamed)):
        base = {"network": "fast"} | base
    done: dict[str, Settings] = {}
    for title, changes in study.variants.items():
        like = changes.pop("like", None)  # an earlier variant to build on
        if like is not None and str(like) not in done:
            raise UserError(f"{path}: {title} is like {like!r}, which is not an earlier variant.")
        done[title] = (done[like] if like else base) | changes
        make_recipe(done[title], f"{path}, {title}")
    source = None if study.source is None else base | study.source
    return msgspec.structs.replace(
        study, variants=done, source=source, question=study.question or path.stem
    )
