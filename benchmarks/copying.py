"""Compare a made-up class's code: honest solutions, five disguised copies and the reference."""

import argparse
import ast
import time
from itertools import pairwise
from random import Random

from benchmarks.timing import PROJECT
from course.markers import split_source
from course.similarity import Sources, compare
from upconv import cli

REFERENCE = {path.name: path.read_text("utf-8") for path in sorted(PROJECT.glob("homework/*.py"))}
STARTER = {name: split_source(source, name)[0] for name, source in REFERENCE.items()}
PIECES = {  # for each gap in the starter, some of the ways in which people fill it
    ("metrics.py", "raise NotImplementedError  # exercise 1"): (
        "i = confusion.diag(); return i / (confusion.sum(0) + confusion.sum(1) - i + {tiny})",
        "tp = confusion.diagonal(); fp = confusion.sum(dim=0) - tp; fn = confusion.sum(dim=1) - tp"
        "; return tp / (tp + fp + fn + {tiny})",
        "u = confusion.sum(1) + confusion.sum(0) - confusion.diag(); return confusion.diag() / "
        "u.clamp(min={tiny})",
    ),
    ("losses.py", "return torch.ones_like(frequencies)"): (
        "return (frequencies + {tiny}) ** -{power}",
        "w = frequencies.clamp(min={tiny}).pow(-{power}); return w / w.mean()",
        "return 1 / torch.sqrt(frequencies + {tiny})",
    ),
    ("losses.py", "labels, ignore_index=VOID)"): (
        "labels, weight=weights, ignore_index=VOID)",
        "labels, weights.to(logits.device), ignore_index=VOID)",
    ),
    ("losses.py", "raise NotImplementedError"): (
        "raise NotImplementedError",
        "p = logits.softmax(1).permute(0, 2, 3, 1)[labels != VOID]; t = F.one_hot(labels[labels != "
        "VOID], p.shape[1]).float(); return 1 - class_iou(t.T @ p).mean()",
        "p = F.softmax(logits, dim=1).movedim(1, -1); rows = [p[labels == c].sum(0) for c in "
        "range(logits.size(1))]; return 1 - class_iou(torch.stack(rows)).mean()",
    ),
    ("train.py", "return {}"): (
        "return {{}}",
        "return {{1: {power} / 2, 2: 0.1, 3: {power} / 3, 4: 0.1}}",
        "rare = [i for i, f in enumerate(frequencies) if f < 0.1]; return {{i: 0.7 / len(rare) for "
        "i in rare}}",
    ),
}


def honest_solution(rng: Random) -> Sources:
    """Its network has the shape that the assignment suggests, with choices of its own."""
    files = dict(STARTER)
    for (name, gap), ways in PIECES.items():
        numbers = {"tiny": rng.choice(("1e-6", "1e-8")), "power": rng.choice((0.25, 0.4, 0.5))}
        files[name] = files[name].replace(gap, rng.choice(ways).format(**numbers))
    widths = [3, *sorted(rng.choices((12, 16, 24, 32, 40, 48, 64, 96), k=rng.choice((3, 3, 4))))]
    act = rng.choice(("nn.ReLU()", "nn.ReLU(inplace=True)", "nn.LeakyReLU(0.1)", "nn.GELU()"))
    join = rng.choice(("{} + {}", "torch.cat([{}, {}], dim=1)", "{}.add({})"))
    grow = rng.choice(
        ("nn.ConvTranspose2d({}, {}, 2, stride=2)", "nn.ConvTranspose2d({}, {}, 4, 2, 1)")
    )
    layers, steps = [], []
    for i, (a, b) in enumerate(pairwise(widths)):
        k = rng.choice((3, 3, 5))
        parts = [
            f"nn.Conv2d({a}, {b}, {k}, stride=2, padding={k // 2}), nn.BatchNorm2d({b}), {act}"
        ]
        parts += [f"nn.Conv2d({b}, {b}, 3, padding=1), nn.BatchNorm2d({b}), {act}"] * rng.randint(
            0, 2
        )
        layers.append(f"self.down{i} = nn.Sequential({', '.join(parts)})")
        layers.append(
            f"self.up{i} = nn.Sequential({grow.format(b, a)}, nn.BatchNorm2d({a}), {act})"
        )
        steps.append(f"x{i + 1} = self.down{i}({f'x{i}' if i else 'image'})")
    for i in reversed(range(1, len(widths) - 1)):
        steps.append(f"x{i} = {join.format(f'self.up{i}(x{i + 1})', f'x{i}')}")
    new = {"self.down = ": layers, "half = ": [*steps, "half = x1"]}
    for start, lines in new.items():
        files["models.py"] = files["models.py"].replace(
            start, "\n        ".join([*lines, f"# {start}"]), 1
        )
    return files


def disguised(files: Sources) -> Sources:
    """With other names, another layout and no comments."""
    changed = {}
    for name, source in files.items():
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id.rstrip("01234") in ("x", "p", "t", "w", "tp"):
                node.id = f"my_{node.id}"
            elif isinstance(node, ast.Attribute) and node.attr.startswith(("down", "up")):
                node.attr = node.attr.replace("down", "encoder").replace("up", "decoder")
        changed[name] = ast.unparse(tree).replace("nn.Conv2d(", "torch.nn.Conv2d(")
    return changed


def planted_ranks(size: int, seed: int) -> list[int | None]:
    """Where each of the six planted findings stands in the list, counted from 1."""
    rng = Random(seed)
    students = [honest_solution(rng) for _ in range(size)]
    students += [*map(disguised, students[:5]), REFERENCE]
    found = [
        (m.first, m.second) for m in compare(students, [REFERENCE], [], list(STARTER.values()))
    ]
    planted = [*((i, size + i) for i in range(5)), (size + 5, size + 6)]
    return [found.index(pair) + 1 if pair in found else None for pair in planted]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.copying", description=__doc__)
    parser.add_argument("--students", type=cli.count, nargs="+", default=[60, 300, 1000])
    for size in parser.parse_args().students:
        began, ranks = time.perf_counter(), planted_ranks(size, seed=size)
        print(
            f"{size} students: {time.perf_counter() - began:.1f} s; ranks of the planted: {ranks}"
        )


if __name__ == "__main__":
    cli.run(main)
