"""The packages that a submission may import: those of requirements.txt, and what they need."""

from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

HERE = Path(__file__).parent
IMPORT_NAMES = {"pillow": "PIL", "python-dateutil": "dateutil"}


def student_requirements() -> str:
    """An installed copy keeps the file in this package."""
    path = next(p for folder in (HERE, HERE.parent) if (p := folder / "requirements.txt").exists())
    return path.read_text("utf-8-sig").partition("# For instructors")[0]


@cache
def required_packages() -> dict[str, metadata.Distribution | None]:
    """By name, with None for one that is not installed."""
    waiting = [line.partition("#")[0].strip() for line in student_requirements().splitlines()]
    found: dict[str, metadata.Distribution | None] = {}
    for line in waiting:  # it grows
        if not line or line.startswith("-") or "extra ==" in line:
            continue
        requirement = Requirement(line)
        name = canonicalize_name(requirement.name)
        if name not in found and (requirement.marker is None or requirement.marker.evaluate()):
            try:
                package = found[name] = metadata.distribution(name)
                waiting += package.requires or ()
            except metadata.PackageNotFoundError:
                found[name] = None
    return found


@cache
def importable_names() -> list[str]:
    """The top-level modules of those packages."""
    names = {"upconv", "grader"}
    for name, package in required_packages().items():
        names.add(IMPORT_NAMES.get(name, name.replace("-", "_")))
        files = package and package.read_text("RECORD")
        names |= {line.partition("/")[0].partition(".")[0] for line in (files or "").splitlines()}
    return sorted(filter(str.isidentifier, names))
