"""Find code that two submissions share and that few others in the class have."""

import ast
import math
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from grader.source import parse

Sources = Mapping[str, str]  # a submission's Python files, by name
Place = tuple[str, int, int]  # a file, and the first and last line of a passage
GRAM, WINDOW = 12, 3  # any shared run of GRAM + WINDOW - 1 tokens is found
THRESHOLD, MOST = 0.4, 100
SMALL = 15  # fingerprints; less code than this is weak evidence, however well it matches
SKIPPED = (ast.Import, ast.ImportFrom, ast.expr_context, ast.Pass)


class Match(NamedTuple):
    similarity: float  # from 0 to 1: how much of the smaller one's unusual code the other has
    first: int
    second: int
    first_places: list[Place]
    second_places: list[Place]


def _tokens(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """With their lines. Names that the author chose, layout, types and keywords leave no trace."""
    own = set()
    for node in ast.walk(tree):
        if isinstance(getattr(node, "ctx", None), ast.Store) or not isinstance(node, ast.expr):
            own.add(
                next((n for a in ("id", "attr", "arg", "name") if (n := getattr(node, a, ""))), "")
            )
    waiting: list[tuple[ast.AST, int]] = [(tree, 1)]
    while waiting:
        node, line = waiting.pop()
        line = getattr(node, "lineno", line)
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        if isinstance(node, SKIPPED):
            continue
        if name:
            yield "name" if name in own else name, line
            if isinstance(getattr(node, "value", None), ast.Name | ast.Attribute):
                continue  # torch.nn.Conv2d, nn.Conv2d and Conv2d are the same
        elif isinstance(node, ast.Constant):
            yield "text" if isinstance(node.value, str) else str(node.value)[:20], line
        elif not isinstance(node, ast.keyword):
            yield "Assign" if isinstance(node, ast.AnnAssign) else type(node).__name__, line
        types = (getattr(node, "annotation", None), getattr(node, "returns", None))
        waiting += [(c, line) for c in reversed(list(ast.iter_child_nodes(node))) if c not in types]


@cache
def _grams(source: str) -> tuple[list[int], list[int]]:
    """The hash of each run of GRAM tokens, and each token's line."""
    try:
        tokens = list(_tokens(parse(source)))
    except ValueError:  # a number with thousands of digits
        tokens = []
    codes = [zlib.crc32(token.encode()) for token, _ in tokens]
    hashes = [hash(tuple(codes[i : i + GRAM])) for i in range(len(codes) - GRAM + 1)]
    return hashes, [line for _, line in tokens]


def _fingerprints(sources: Sources, ignored: set[int]) -> dict[int, list[Place]]:
    from copydetect.utils import winnow

    found: dict[int, list[Place]] = {}
    for name, source in sources.items():
        hashes, lines = _grams(source)
        if len(hashes) >= WINDOW and not ignored.issuperset(hashes):
            for start in winnow(np.array(hashes), WINDOW, remove_duplicates=False)[1].tolist():
                if hashes[start] not in ignored:
                    span = lines[start : start + GRAM]
                    found.setdefault(hashes[start], []).append((name, min(span), max(span)))
    return found


def compare(
    students: Sequence[Sources],
    references: Sequence[Sources],
    earlier: Sequence[Sources],
    starter: Sequence[str],
) -> list[Match]:
    """The closest pairs with a student in them. Numbers run through the three lists in turn."""
    others = [*references, *earlier]
    ignored = {gram for source in starter for gram in _grams(source)[0]}
    prints = [_fingerprints(sources, ignored) for sources in (*students, *others)]
    holders = Counter(gram for found in prints for gram in found)
    # A passage counts by how rare it is, so what every honest solution has counts for little.
    weight = {gram: math.log((len(prints) + 1) / count) for gram, count in holders.items()}
    column = {gram: i for i, gram in enumerate(gram for gram in holders if holders[gram] > 1)}
    held = np.zeros((len(prints), len(column)), bool)
    for row, found in enumerate(prints):
        held[row, [column[gram] for gram in found if gram in column]] = True
    weights, shared = (
        np.array([weight[gram] for gram in column], np.float32),
        np.zeros((len(prints),) * 2),
    )
    for start in range(0, len(column), 4096):
        part = held[:, start : start + 4096].astype(np.float32)
        shared += (part * weights[start : start + 4096]) @ part.T
    totals = np.array([sum(map(weight.__getitem__, found)) for found in prints])
    smaller = np.minimum.outer(totals, totals) + SMALL * math.log(len(prints) + 1)
    similarity = np.triu(shared / smaller, 1)[: len(students)]
    for row, other in product(
        range(len(students)), range(len(students), len(prints) - len(earlier))
    ):
        # Much of a reference is a finding, however many in the class have it.
        whole = prints[other]
        part_of_it = len(whole.keys() & prints[row].keys()) / (len(whole) + SMALL)
        similarity[row, other] = max(similarity[row, other], part_of_it)

    # A group of copies would fill the list with its pairs, so each student keeps only the closest.
    closest = {(int(row.argmax()), i) for i, row in enumerate(similarity.T[: len(students)])}
    closest |= {(i, int(row.argmax())) for i, row in enumerate(similarity)}
    for i, row in enumerate(similarity[:, len(students) :]):
        closest |= {(i, len(students) + int(row.argmax()))} if len(row) else set()
    pairs = sorted(
        (p for p in closest if similarity[p] >= THRESHOLD), key=lambda p: (-similarity[p], p)
    )
    matches = []
    for first, second in pairs[:MOST]:
        both = prints[first].keys() & prints[second].keys()
        places = (sorted({place for g in both for place in prints[i][g]}) for i in (first, second))
        matches.append(Match(float(similarity[first, second]), first, second, *places))
    return matches
