"""Grade a made-up class, a fifth of it broken: check every row, and compare with one at a time."""

import argparse
import csv
import io
import json
import shutil
import tempfile
import time
import zipfile
from pathlib import Path

import torch

from benchmarks.timing import PROJECT, python, start
from homework.models import FConvNetModel
from upconv import cli
from upconv.data import load_frames
from upconv.data.dataset import open_split
from upconv.training import evaluate

FAULTS = {  # the status to expect: what is added to models.py
    "syntax_error": "def broken(:",
    "import_error": "import nowhere",
    "called_exit": "exit()",
    "waits_for_input": "input()",
    "crash": "import os; os._exit(9)",
    "needs_gpu": "FConvNetModel.forward = lambda self, x: x.cuda()",
    "wrong_output": "FConvNetModel.forward = lambda self, x: x",
    "missing_class": "del FConvNetModel",
}


def make_class(folder: Path, weights: Path, size: int) -> dict[str, FConvNetModel | str]:
    """By Canvas id: the model, each with weights of its own, or the status to expect."""
    folder.mkdir()
    source, expected = (PROJECT / "homework" / "models.py").read_text(), {}
    torch.manual_seed(0)
    for number in range(size):
        model = FConvNetModel()
        model.load_state_dict(torch.load(weights))
        model.classify.weight.data *= 1 + 2 * torch.rand(1) * torch.randn_like(
            model.classify.weight
        )
        torch.save(model.state_dict(), saved := io.BytesIO())
        fault = list(FAULTS)[number // 5 % len(FAULTS)] if number % 5 == 4 else ""
        with zipfile.ZipFile(folder / f"student_{number}_{9000 + number}_hw.zip", "w") as archive:
            archive.writestr("homework/models.py", source + FAULTS.get(fault, ""))
            archive.writestr("homework/fconvnet.th", saved.getvalue())
        expected[str(number)] = fault or model
    return expected


def wrong_rows(grades: Path, expected: dict[str, FConvNetModel | str], data: Path) -> list[str]:
    """Compares with the same models run in this process, without the grader."""
    with grades.open(encoding="utf-8-sig", newline="") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    splits, wrong = {name: load_frames(data, name) for name in ("valid", "test")}, []
    for number, model in expected.items():
        row = rows[number]
        if isinstance(model, str):
            right = (row["status"], float(row["score"])) == (model, 0)
        else:
            ious = [100 * evaluate(model, frames).miou for frames in splits.values()]
            points = [
                min(max(5 * (x - 20), 0), 100) + 10 * ((x >= 45) + (x >= 50) + (x >= 55))
                for x in ious
            ]
            found = [float(row[key]) for key in ("valid_iou", "test_iou", "score")]
            pairs = zip(found, [*ious, sum(points) / 2], strict=True)
            right = row["status"] == "ok" and all(abs(a - b) < 0.02 for a, b in pairs)
        wrong += [] if right else [json.dumps(row)]
    return wrong


def one_at_a_time(data: Path, work: Path) -> float:
    """Seconds for python -m grader on each zip, over the same frames: valid and test together."""
    (work / "both" / "valid").mkdir(parents=True)
    for split in ("valid", "test"):
        for path in open_split(data, split).files():
            shutil.copy(path, work / "both" / "valid" / f"{split}{path.name}")
    return sum(
        python("-m", "grader", path, "--data", "both", cwd=work, may_fail=True).seconds
        for path in sorted((work / "class").iterdir())
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.class_grading", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="made by python -m course data")
    add("--weights", type=Path, default=Path("homework/fconvnet.th"), help="the reference's")
    add("--students", type=cli.count, default=300)
    add("--race", action="store_true", help="also time python -m grader on each in turn")
    add("--kill", action="store_true", help="also kill a second run half-way, and resume it")
    args = parser.parse_args()
    data = args.data.resolve()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        expected = make_class(work / "class", args.weights, args.students)
        grade = ("-m", "course", "grade", "class", "--data", data, "-o")
        # Watching memory takes time from a grader that keeps every core busy.
        cost = python(*grade, "out", cwd=work, watch=not args.race)
        memory = "" if args.race else f", {cost.megabytes:.0f} MB at the peak"
        print(f"{args.students} students: {cost.seconds:.1f} s{memory}")
        print(f"again, unchanged: {python(*grade, 'out', cwd=work).seconds:.1f} s")
        (work / "adjustments.csv").write_text("student,add\n1,5\n")
        adjusted = python(*grade, "out", "--adjustments", "adjustments.csv", cwd=work).seconds
        print(f"again, with one adjustment: {adjusted:.1f} s")
        (work / "adjustments.csv").write_text("student\n")
        python(*grade, "out", cwd=work)
        if args.race:
            seconds = one_at_a_time(data, work)
            print(f"one at a time: {seconds:.1f} s, {seconds / cost.seconds:.1f} times as long")
        if args.kill:
            with start(*grade, "killed", cwd=work) as process:
                time.sleep(cost.seconds / 2)
                process.kill()
            python(*grade, "killed", cwd=work)
            same = (work / "killed/grades.csv").read_bytes() == (
                work / "out/grades.csv"
            ).read_bytes()
            print(f"the same grades.csv after a kill and a resume: {same}")
        wrong = wrong_rows(work / "out" / "grades.csv", expected, data)
        print(f"right rows: {len(expected) - len(wrong)} of {len(expected)}", *wrong, sep="\n")


if __name__ == "__main__":
    cli.run(main)
