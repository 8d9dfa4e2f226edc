"""Tables and pictures from finished runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from labs.records import Record, best_check, read_record
from upconv.data.images import Pixels, read_rgb
from upconv.files import write_text
from upconv.metrics import percent

SCORES = ("accuracy", "mean IoU", "mean Dice", "mask AP", "mask AP50")
SHOWN, THUMBNAIL = 3, (192, 256)  # the validation images that a run keeps, and their size
Cells = Mapping[str, Mapping[str, str]]  # by row, and then by column


def summary(record: Record) -> str:
    best = best_check(record)
    lines = [f"Best validation on {record['data']}, at step {best['step']:,}:"]
    scores = {**best["classes"], **{name: best[name] for name in SCORES if name in best}}
    lines += [f"  {name:<24}{percent(value):>7}" for name, value in scores.items()]
    return "\n".join(
        lines + [f"  {n:<24}{best[n]:>7.3f}" for n in ("train loss", "loss") if n in best]
    )


def _cell(values: Sequence[float | None], factor: float = 100, digits: int = 1) -> str:
    """The mean over the seeds, and with several of them the standard deviation."""
    numbers = factor * np.array([value for value in values if value is not None])
    if len(numbers) == 0:
        return "absent"
    deviation = f" ± {numbers.std(ddof=1):.{digits}f}" if len(numbers) > 1 else ""
    return f"{numbers.mean():.{digits}f}{deviation}"


def _markdown(rows: Cells) -> str:
    header = ["variant", *dict.fromkeys(column for cells in rows.values() for column in cells)]
    body = [
        [name, *(cells.get(column, "") for column in header[1:])] for name, cells in rows.items()
    ]
    lines = [
        [cell.replace("|", r"\|").replace("<", r"\<") for cell in row] for row in [header, *body]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def tables(records: Mapping[str, list[Record]], settings: Cells | None = None) -> str:
    overall, by_class = {}, {}
    for name, runs in records.items():
        best = [best_check(run) for run in runs]
        overall[name] = {
            **(settings[name] if settings else {}),
            "parameters": f"{runs[0]['parameters'] / 1e6:.1f}M",
            "steps": _cell([run["history"][-1]["step"] for run in runs], 1, 0),
            **({"loss": _cell([b["loss"] for b in best], 1, 2)} if "loss" in best[0] else {}),
            **{key: _cell([b[key] for b in best]) for key in SCORES if key in best[0]},
        }
        by_class[name] = {c: _cell([b["classes"][c] for b in best]) for c in best[0]["classes"]}
    return f"{_markdown(overall)}\n\nBy class (IoU, or AP for instances):\n\n{_markdown(by_class)}"


def plot_curves(records: Mapping[str, list[Record]], path: Path) -> None:
    from upconv.viz import figures

    figure = figures.new_figure(12, 4.5)
    left, right = figure.subplots(1, 2)
    first = next(iter(records.values()))[0]
    unit = "step" if first["plan"]["steps"] or first["plan"]["epochs"] else "seconds"
    for number, (name, runs) in enumerate(records.items()):
        style = f"C{number % 10}{'-' if number < 10 else '--'}"
        for run in runs:
            losses = [(point[unit], point["train loss"]) for point in run["curve"]]
            scores = [(check[unit], 100 * check["score"]) for check in run["history"]]
            left.plot(*np.transpose(losses), style, label=name if run is runs[0] else None)
            right.plot(*np.transpose(scores), style, marker="o" if number < 10 else "x")
    metric = next(
        name for name in SCORES[1:] if best_check(first).get(name) == best_check(first)["score"]
    )
    left.set(xlabel=unit, title="Training loss (each variant's own, smoothed)")
    right.set(xlabel=unit, title=f"Validation {metric} (%)")
    figure.legend(loc="outside right center", frameon=False)
    figures.save(figure, path)


def _samples(folder: Path, name: str) -> list[Pixels]:
    column = read_rgb(folder / "samples" / f"{name}.png")
    return np.split(column, len(column) // THUMBNAIL[0])


def _plot_masks(
    rows: Mapping[str, list[Pixels]], titles: list[str], record: Record, path: Path
) -> None:
    from upconv.viz import figures

    figure = figures.new_figure(max(2.2 * len(titles) + 1.8, 9), 1.7 * len(rows) + 1)
    figures.picture_grid(figure, list(rows.values()), titles)
    for axes, name in zip(figure.axes[:: len(titles)], rows, strict=True):
        axes.set_ylabel(name.replace(", ", ",\n"), rotation=0, ha="right", va="center")
    if "mean IoU" in best_check(record) and len(record["classes"]) <= 21:
        figures.legend(figure, dict(zip(record["classes"], record["colours"], strict=True)))
    figures.save(figure, path)


def write_report(question: str, results: Mapping[str, list[Path]], output: Path) -> str:
    records = {name: [read_record(folder) for folder in runs] for name, runs in results.items()}
    firsts = {name: (results[name][0], records[name][0]) for name in results}
    folder, record = next(iter(firsts.values()))
    plan = record["plan"]
    budget = next(f"{plan[unit]:g} {unit}" for unit in ("steps", "epochs", "seconds") if plan[unit])
    seeds = len(next(iter(results.values())))
    text = f"# {question}\n\nData: {record['data']}. Each variant: {budget}. Seeds: {seeds}.\n\n"
    text += tables(records)
    pictures = "".join(f"\n![{name}]({name}.png)\n" for name in ("curves", "masks", "progress"))
    write_text(output / "report.md", f"{text}\n{pictures}")

    plot_curves(records, output / "curves.png")
    masks = {name: _samples(folder, name) for name in ("image", "truth")}
    masks |= {name: _samples(f, f"check-{r['best'] + 1}") for name, (f, r) in firsts.items()}
    titles = [f"validation image {i + 1}" for i in range(SHOWN)][: len(masks["image"])]
    _plot_masks(masks, titles, record, output / "masks.png")
    # One image at up to five moments of each run, which early stopping makes unequally long.
    moments = np.linspace(0, 1, min(max(len(r["history"]) for _, r in firsts.values()), 5))
    progress = {
        name: [masks["truth"][0]]
        + [_samples(f, f"check-{round(m * (len(r['history']) - 1)) + 1}")[0] for m in moments]
        for name, (f, r) in firsts.items()
    }
    titles = ["truth", *["later"] * len(moments)]
    titles[1], titles[-1] = "first validation", "last validation"
    _plot_masks(progress, titles, record, output / "progress.png")
    return text
