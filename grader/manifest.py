"""Notice changes to the parts of a handout that the official grader has its own copy of."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from grader.launch import PROJECT

MANIFEST = "grader/manifest.json"


def _digest(content: bytes) -> str:
    return hashlib.sha256(b"\n".join(content.splitlines())).hexdigest()  # whatever the line ends


def manifest_of(files: Mapping[str, bytes]) -> str:
    return json.dumps({name: _digest(content) for name, content in files.items()}, indent=1)


def changed_files(root: Path = PROJECT) -> list[str]:
    """Changed, missing and added files. Only a handout has a manifest to compare with."""
    if not (root / MANIFEST).exists():
        return []
    digests = json.loads((root / MANIFEST).read_bytes())
    modules = [path for package in ("upconv", "grader") for path in (root / package).rglob("*.py")]
    added = {path.relative_to(root).as_posix() for path in modules} - digests.keys()
    return sorted(
        {name for name in added if "/." not in name}
        | {
            name
            for name, digest in digests.items()
            if not (root / name).is_file() or _digest((root / name).read_bytes()) != digest
        }
    )
