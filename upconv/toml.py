"""Read TOML files."""

import sys
from pathlib import Path
from typing import Any

from upconv.cli import UserError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The homework reads its parameter budget from here too, so that the number stands in one place.
RUBRIC = Path(__file__).parents[1] / "grader" / "rubric.toml"
MAX_BYTES = 1_000_000


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes. Is it the right file?")
    try:
        settings: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    if not settings:
        raise UserError(f"{path} has no settings. Has it been saved?")
    return settings
