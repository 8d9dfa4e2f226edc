"""python -m labs compare: one table of what differed between runs and what they scored."""

import argparse

import msgspec

from labs.buckets import fetch
from labs.records import RECORD, read_record
from labs.report import plot_curves, tables


def main(args: argparse.Namespace) -> None:
    records = {}
    for run in args.runs:
        folder = fetch(run)
        inside = sorted(folder.glob(f"*/{RECORD}"))  # a study, or runs/ itself
        for found in [path.parent for path in inside] or [folder]:
            records[
                found.name
                if inside and not args.runs[1:]
                else f"{run}/{found.name}"
                if inside
                else run
            ] = read_record(found)
    settings = {
        name: {**msgspec.to_builtins(record["recipe"]), **record["plan"], "data": record["data"]}
        for name, record in records.items()
    }
    first = next(iter(settings.values()))
    varied = [key for key in first if any(own[key] != first[key] for own in settings.values())]
    differences = {
        name: {
            f"--{key.replace('_', '-')}": "" if own[key] is None else str(own[key])
            for key in varied
        }
        for name, own in settings.items()
    }
    runs = {name: [record] for name, record in records.items()}
    plot_curves(runs, args.output)
    print(f"{tables(runs, differences)}\n\nWrote the curves to {args.output}.")
