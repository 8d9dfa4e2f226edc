"""Read a submission's Python source without running it."""

import ast
import io
import tokenize
import warnings
from collections.abc import Mapping
from pathlib import Path

OLDEST_PYTHON = (3, 10)  # which is Gradescope's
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


def needs_newer_python(source: str) -> int | None:
    """The first line that this Python accepts and the oldest supported one does not."""
    try:
        ast.parse(source, feature_version=OLDEST_PYTHON)
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None) if parse(source).body else None
    quotes: list[str] = []  # of the f-strings around a token; from 3.12 on, they may be used again
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        kind = tokenize.tok_name[token.type]
        if kind in ("STRING", "FSTRING_START") and any(quote in token.string for quote in quotes):
            return token.start[0]
        if kind == "FSTRING_START":
            quotes.append(token.string.lstrip("fFrR"))
        elif kind == "FSTRING_END":
            quotes.pop()
    return None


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
            if isinstance(node, ast.Call) and _name(node) in ("crossentropy", "crossentropyloss"):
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
