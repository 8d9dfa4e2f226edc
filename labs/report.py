"""Tables and pictures from finished runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labs.store import read_record
from labs.study import Study
from labs.training import SHOWN, THUMBNAIL
from upconv.files import write_text
from upconv.images import Pixels, read_rgb
from upconv.metrics import percent

SHARES = ("accuracy", "mean IoU", "mean Dice", "mask AP", "mask AP50")
Record = dict[str, Any]


def _best(record: Record) -> Record:
    best: Record = record["history"][record["best"]]
    return best


def summary(record: Record) -> str:
    best = _best(record)
    lines = [f"Best validation on {record['data']}, at step {best['step']:,}:"]
    shares = {**best["classes"], **{name: best[name] for name in SHARES if name in best}}
    lines += [f"  {name:<24}{percent(value):>7}" for name, value in shares.items()]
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


def _markdown(rows: Mapping[str, Mapping[str, str]]) -> str:
    header = ["variant", *next(iter(rows.values()))]
    body = [[name, *cells.values()] for name, cells in rows.items()]
    lines = [
        [cell.replace("|", r"\|").replace("<", r"\<") for cell in row] for row in [header, *body]
    ]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _tables(records: Mapping[str, list[Record]]) -> str:
    overall, by_class = {}, {}
    for name, runs in records.items():
        best = [_best(run) for run in runs]
        overall[name] = {
            "parameters": f"{runs[0]['parameters'] / 1e6:.1f}M",
            "steps": _cell([run["history"][-1]["step"] for run in runs], 1, 0),
            **({"loss": _cell([b["loss"] for b in best], 1, 2)} if "loss" in best[0] else {}),
            **{key: _cell([b[key] for b in best]) for key in SHARES if key in best[0]},
        }
        by_class[name] = {c: _cell([b["classes"][c] for b in best]) for c in best[0]["classes"]}
    return f"{_markdown(overall)}\n\nBy class (IoU, or AP for instances):\n\n{_markdown(by_class)}"


def _plot_curves(records: Mapping[str, list[Record]], path: Path) -> None:
    from upconv import plots

    figure = plots.new_figure(12, 4.5)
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
    metric = next(name for name in SHARES[1:] if _best(first).get(name) == _best(first)["score"])
    left.set(xlabel=unit, title="Training loss (each variant's own, smoothed)")
    right.set(xlabel=unit, title=f"Validation {metric} (%)")
    figure.legend(loc="outside right center", frameon=False)
    plots.save(figure, path)


def _samples(folder: Path, name: str) -> list[Pixels]:
    column = read_rgb(folder / "samples" / f"{name}.png")
    return np.split(column, len(column) // THUMBNAIL[0])


def _plot_masks(
    rows: Mapping[str, list[Pixels]], titles: list[str], record: Record, path: Path
) -> None:
    from upconv import plots

    figure = plots.new_figure(max(2.2 * len(titles) + 1.8, 9), 1.7 * len(rows) + 1)
    plots.picture_grid(figure, list(rows.values()), titles)
    for axes, name in zip(figure.axes[:: len(titles)], rows, strict=True):
        axes.set_ylabel(name.replace(", ", ",\n"), rotation=0, ha="right", va="center")
    if "mean IoU" in _best(record) and len(record["classes"]) <= 21:
        plots.legend(figure, dict(zip(record["classes"], record["colours"], strict=True)))
    plots.save(figure, path)


def write_report(study: Study, results: Mapping[str, list[Path]], output: Path) -> str:
    records = {name: [read_record(folder) for folder in runs] for name, runs in results.items()}
    firsts = {name: (results[name][0], records[name][0]) for name in results}
    folder, record = next(iter(firsts.values()))
    plan = record["plan"]
    budget = next(f"{plan[unit]:g} {unit}" for unit in ("steps", "epochs", "seconds") if plan[unit])
    seeds = len(next(iter(results.values())))
    text = (
        f"# {study.question}\n\nData: {record['data']}. Each variant: {budget}. Seeds: {seeds}.\n\n"
    )
    text += _tables(records)
    pictures = "".join(f"\n![{name}]({name}.png)\n" for name in ("curves", "masks", "progress"))
    write_text(output / "report.md", f"{text}\n{pictures}")

    _plot_curves(records, output / "curves.png")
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
