"""Read a submission's Python source without running it."""

import ast
import warnings
from collections.abc import Mapping
from pathlib import Path

MAX_SOURCE = 200_000  # characters, for all files together


def read_sources(home: Path) -> dict[str, str]:
    """The text of each Python file by its name, those at the top first, up to MAX_SOURCE."""
    sources, room = {}, MAX_SOURCE
    for path in sorted(home.rglob("*.py"), key=lambda path: (len(path.parts), path)):
        if path.is_file() and (size := path.stat().st_size) <= room:
            name = path.relative_to(home).as_posix().encode(errors="replace").decode()
            sources[name], room = path.read_text("utf-8-sig", errors="replace"), room - size
    return sources


def parse(source: str) -> ast.Module:
    """The code without its docstrings. It is empty if the source is not valid Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [x for x in body if not (isinstance(x, ast.Expr) and _is_constant(x.value))]
    return tree


def _is_constant(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant)


def same_code(first: str, second: str) -> bool:
    """Comments, docstrings and layout make no difference."""
    try:
        return ast.dump(parse(first)) == ast.dump(parse(second))
    except RecursionError:
        return first == second


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", ""))).lower().replace("_", "")


def techniques(sources: Mapping[str, str]) -> set[str]:
    """Which of "weights", "iou loss" and "crops" the training code seems to use."""
    found = set()
    for name, source in sources.items():
        for node in ast.walk(parse("" if name == "check.py" else source)):
            if isinstance(node, ast.Call) and "crossentropy" in _name(node):
                given = [*node.args[0 if "loss" in _name(node) else 2 :][:1]]
                given += [keyword.value for keyword in node.keywords if keyword.arg == "weight"]
                found |= {"weights" for value in given if not _is_constant(value)}
            elif isinstance(node, ast.Call):
                words = ("softiou", "iouloss", "dice", "jaccard", "lovasz")
                found |= {"iou loss" for word in words if word in _name(node)}
            elif isinstance(node, ast.FunctionDef) and node.name == "crop_chances":
                results = [x.value for x in ast.walk(node) if isinstance(x, ast.Return)]
                found |= {"crops" for value in results if getattr(value, "keys", True)}
    return found
