"""Read TOML files, and check plain values against a typed description."""

import difflib
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from upconv.errors import UserError

T = TypeVar("T")
MAX_BYTES = 1_000_000


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes. Is it the right file?")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        settings: dict[str, Any] = msgspec.toml.decode(read_text(path))
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    if not settings:
        raise UserError(f"{path} has no settings. Has it been saved?")
    return settings


def convert(values: object, kind: type[T], source: object) -> T:
    """`values` as a `kind`. A mistake is an error that names `source` and the key."""
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`")
        if unknown := re.search("unknown field `(.*?)`", message):
            tables = msgspec.json.schema(kind)["$defs"].values()
            keys = {key for table in tables for key in table.get("properties", ())}
            if close := difflib.get_close_matches(unknown[1], keys - {unknown[1]}, 1):
                message += f". Did you mean {close[0]}?"
        raise UserError(f"{source}: {message}") from error
