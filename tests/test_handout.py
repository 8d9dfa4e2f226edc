import json
import os
import shutil
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    INFO,
    REAL,
    ROOT,
    call,
    edit,
    grade,
    linux_only,
    put,
    python,
    real_data,
    submit,
    table,
)

from course import handout
from course.__main__ import main
from course.autograder import gradescope_results
from course.gradescope import MEMORY_MB, OWN_MB, SECONDS, deadline
from course.markers import split_source
from course.text import describe_rubric
from grader.rubric import load_rubric
from grader.source import techniques
from upconv.errors import UserError


def test_markers_give_the_starter_and_the_answers():
    source = "a = 1\n### BEGIN SOLUTION\nb = 2\n# END SOLUTION\n"
    source += '""" # BEGIN PROMPT\nb = 0\n""" # END PROMPT\n'
    assert split_source(source.replace("\n", "\r\n"), "f.py") == ("a = 1\nb = 0\n", ["b = 2"])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("# BEGIN SOLUTION\nx = 1", "f.py:1: BEGIN SOLUTION has no END"),
        ("x = 1\n# END SOLUTION", "f.py:2: END SOLUTION has no BEGIN"),
        ("# BEGIN SOLUTION\n# BEGIN SOLUTION\n# END SOLUTION", "f.py:2"),
        ('# BEGIN SOLUTION\n""" # END PROMPT', "f.py:2"),
        ("# BEGIN SOLUTON\nx = 1\n# END SOLUTON", "Did you mean BEGIN SOLUTION"),
        ("# begin solution\nx = 1\n# end solution", "Did you mean BEGIN SOLUTION"),
        ("x = 1  # SOLUTION", "not a marker"),
        ("# BEGIN ANSWER\nx = 1\n# END ANSWER", "f.py:1.*not a marker"),
        ("## Answer starts\nx = 1", "not a marker"),
        ("### BEGIN HIDDEN TESTS", "not a marker"),
        ("def f():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION", "not valid Python"),
    ],
)
def test_bad_markers_are_errors(source, words):
    with pytest.raises(UserError, match=words):
        split_source(source, "f.py")


@pytest.mark.parametrize(
    "line", ["RESOLUTION = 256", "# deconvolution", "x = 1  # the end resolution", "# Start here"]
)
def test_ordinary_lines_are_no_markers(line):
    assert split_source(line, "f.py") == (line + "\n", [])


def test_the_assignment_states_the_rubric_in_force(flat):
    assert describe_rubric(load_rubric()) in (ROOT / "docs/assignment.md").read_text("utf-8")
    Path("r.toml").write_text(
        "[rules]\nmax_parameters = 77_000\nskip_connections = true\n[retrain]\ngraded = true"
    )
    call(main, "handout", "hw5.zip", "--data", flat, "--rubric", "r.toml")
    zipfile.ZipFile("hw5.zip").extractall()
    text = Path("hw5/README.md").read_text("utf-8")
    assert "77,000" in text and "1,000,000" not in text and "It has a skip connection" in text
    assert "Those new weights are graded" in text
    assert load_rubric(Path("hw5/grader/rubric.toml")) == load_rubric(Path("r.toml"))
    with pytest.raises(UserError, match="already exists"):
        call(main, "handout", "hw5", "--data", flat)


def test_leaks_are_caught(flat, homework):
    shutil.copytree(flat, "set")
    shutil.copy("set/test/00001-img.png", "set/train/00002-img.png")
    with pytest.raises(UserError, match="is the test frame"):
        call(main, "handout", "out", "--data", "set")
    answers = split_source((homework / "train.py").read_text(), "")[1]
    with (homework / "utils.py").open("a") as file:
        file.write(f"# {max(answers, key=len).strip()}\n")
    with pytest.raises(UserError, match=r"utils\.py would give away"):
        call(main, "handout", "out", "--data", flat)
    shutil.copy(ROOT / "homework" / "utils.py", homework)
    edit(homework / "models.py", "self.up(half)", "self.upp(half)")
    with pytest.raises(UserError, match=r"(?s)starter code does not run.*upp"):
        call(main, "handout", "out", "--data", flat)
    (homework / "models.py").write_text("x = 1")
    with pytest.raises(UserError, match="no solution markers"):
        call(main, "handout", "out", "--data", flat)
    assert not Path("out").exists()


def gradescope(autograder, submission, root):
    """Lay out /autograder as Gradescope does, and run it."""
    import subprocess

    with zipfile.ZipFile(autograder) as archive:
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
        archive.extractall(root / "source")
    zipfile.ZipFile(submission).extractall(root / "submission")
    shutil.copy(root / "source" / "run_autograder", root)

    def run():
        settings = {"PATH": os.environ["PATH"], "UPCONV_PYTHON": sys.executable}
        subprocess.run(["bash", root / "run_autograder"], cwd=root.parent, env=settings)
        return json.loads((root / "results" / "results.json").read_text())

    return run


@linux_only
def test_a_whole_term(tmp_path, launcher):
    call(
        main, "data", "term", "--seed", "spring", "--train", 40, "--valid", 9, "--test", 8, "-j", 1
    )
    call(main, "handout", "student", "--data", "term")
    call(main, "gradescope", "autograder.zip", "--data", "term")
    student = tmp_path / "student"
    assert {path.name for path in student.iterdir()} == set(
        "README.md bundle.py colab.ipynb data grader homework img requirements.txt upconv".split()
    )
    assert {path.name for path in (student / "data").iterdir()} == {
        "README.md",
        "dataset.json",
        "train",
        "valid",
    }
    text = "".join(path.read_text("utf-8") for path in student.rglob("*.py"))
    assert "SOLUTION" not in text and "PROMPT" not in text
    assert (
        "weight=weights" not in text
        and "copydetect" not in (student / "requirements.txt").read_text()
    )
    assert not any(
        "train/" in n or "secret" in n for n in zipfile.ZipFile("autograder.zip").namelist()
    )

    def as_student(*arguments, code=0):
        return python(*arguments, cwd=student, path="", code=code)

    as_student("-m", "homework.train", "-i", 150)
    starter = grade(student / "homework", tmp_path / "term", launcher)
    assert starter.status == "ok" and starter.score < 25
    assert techniques(starter.evidence.sources) == set()

    for name in ("models.py", "train.py", "losses.py", "metrics.py"):
        shutil.copy(ROOT / "homework" / name, student / "homework")
    as_student("-m", "homework.train", "-i", 80)
    as_student("-m", "grader", "homework", "--json", "local.json")
    as_student("bundle.py", "homework", "ab123")
    edit(student / "upconv/training/tensors.py", "div_(255)", "div_(128)")
    (student / "upconv/mine.py").touch()
    refusal = as_student("bundle.py", "homework", "other", code=1)
    assert "upconv/mine.py, upconv/training/tensors.py" in refusal
    local = json.loads((student / "local.json").read_text())
    assert local["miou"] > starter.miou()

    run = gradescope("autograder.zip", student / "ab123.zip", tmp_path / "elsewhere" / "autograder")
    (metadata := tmp_path / "elsewhere/autograder/submission_metadata.json").write_text("{}")
    results = run()
    assert metadata.stat().st_mode & 0o077 == 0
    valid, test = results["tests"]
    assert results["output"] == f"Validation score: {local['score']:g} / 100"
    assert valid["score"] == pytest.approx(local["score"] / 2, abs=0.011)
    assert results["score"] == pytest.approx(valid["score"] + test["score"], abs=0.011)
    assert (valid["visibility"], test["visibility"]) == ("visible", "after_published")
    values = [entry["value"] for entry in results["leaderboard"]]
    assert values == [round(100 * local["miou"], 2), local["parameters"]]

    (tmp_path / "elsewhere/autograder/submission/homework/models.py").unlink()
    assert run()["score"] == 0
    shutil.rmtree(tmp_path / "elsewhere/autograder/source/data/test")
    broken = run()
    assert "score" not in broken and "tell your instructor" in broken["output"]
    assert [(test["score"], test["max_score"]) for test in broken["tests"]] == [(0, 0)]


def test_the_default_limits_fit_gradescopes_defaults():
    assert deadline(load_rubric()) < SECONDS
    assert load_rubric().limits.memory_mb + OWN_MB <= MEMORY_MB


@pytest.mark.parametrize(
    ("created", "own_due", "score"),
    [
        ("01T23:00", None, 130),
        ("02T00:30", None, 120),
        ("03T00:30", None, 110),
        ("03T00:30", "04", 130),
    ],
)
def test_the_late_policy_on_gradescope(flat, launcher, created, own_due, score):
    Path("r.toml").write_text("[late]\npenalty_per_day = 10")
    metadata = {
        "created_at": f"2027-03-{created}:00.000000-08:00",
        "assignment": {"due_date": "2027-03-02T07:59:00Z"},
        "users": [{"assignment": own_due and {"due_date": f"2027-03-{own_due}T23:59:00-08:00"}}],
        "previous_submissions": [{"score": "130.0"}],
    }
    evidence = grade(submit("hw"), flat, launcher, official=True).evidence
    results = gradescope_results(evidence, None, load_rubric(Path("r.toml")), INFO, "", metadata)
    assert results["score"] == score == sum(test["score"] for test in results["tests"])
    assert ("activate" in results["output"]) == (score < 130)


def test_the_notebook_never_unpacks_over_a_students_work(tmp_path, monkeypatch):
    cell = json.loads((ROOT / "course/templates/colab.ipynb").read_text())["cells"][1]["source"]
    with zipfile.ZipFile("hw.zip", "w") as archive:
        archive.writestr("hw/homework/models.py", "starter")
    colab = types.SimpleNamespace(files=types.SimpleNamespace(upload=lambda: {"hw.zip": b""}))
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    for expected in ("starter", "my work"):
        os.chdir(tmp_path)  # as a restart does
        exec("".join(line for line in cell if not line.startswith("%")))
        assert Path("homework/models.py").read_text() == expected
        Path("homework/models.py").write_text("my work")


STREETS = "sky,building,pole,road,pavement,tree,sign,fence,car,pedestrian,bicyclist"


def made_up_photos():
    rng = np.random.default_rng(0)
    for i in range(12):
        mask = rng.choice(np.uint8([0, 1, 2, 9]), (4, 6)).repeat(8, 0).repeat(8, 1)
        put(f"raw/images/{i}.jpg", mask * 25)
        put(f"raw/masks/{i}.png", mask)
    return Path("raw")


@linux_only
@pytest.mark.parametrize(
    ("raw", "classes", "options"),
    [
        (made_up_photos, "track,kart,<b>nitro", ("--void", 9)),
        pytest.param(lambda: REAL / "streets", STREETS, ("--void", 11), marks=real_data),
        pytest.param(lambda: REAL / "samples/cracks", "asphalt,crack", (), marks=real_data),
    ],
)
def test_from_a_raw_folder_to_grades(raw, classes, options, monkeypatch, capsys):
    sizes = ("--size", "60x44", "--train", 8, "--valid", 4, "--test", 4)
    call(main, "data", "set", "--from", raw(), "--classes", classes, *options, *sizes)
    call(main, "new", "hw", "--data", "set")
    monkeypatch.chdir("hw")
    Path("homework/blocks.py").write_text(
        "# BEGIN SOLUTION\nSECRET = 1\n# END SOLUTION\nOPEN = 2\n"
    )
    Path("REPORT.md").write_text("# Report")
    edit("rubric.toml", "points = 100", "points = 50")
    if raw is not made_up_photos:  # once is enough
        monkeypatch.setattr(handout, "prove_starter", lambda *_: None)
    call(main, "handout", "out")
    assert Path("out/homework/blocks.py").read_text() == "OPEN = 2\n"
    assert Path("out/homework/REPORT.md").exists() and not Path("out/data/test").exists()
    assert f"CLASSES = {classes.count(',') + 1}" in Path("out/homework/models.py").read_text()

    shutil.copy(ROOT / "homework" / "models.py", "homework")  # the reference, with no edit
    printed = python("-m", "homework.train", "-i", 12)
    shutil.copytree("homework", "class/student")
    assert call(main, "grade", "class", "-o", "grades", "-j", 1) == 0
    (row,) = table("grades/grades.csv")
    assert row["status"] == "ok" and float(row["score"]) <= 80
    assert float(printed.split("mean IoU")[1].split("%")[0]) == pytest.approx(
        float(row["valid_iou"]), abs=0.1
    )
    (page,) = Path("grades/feedback").iterdir()
    for text in (printed, page.read_text("utf-8"), Path("out/README.md").read_text("utf-8")):
        assert all(name.removeprefix("<b>") in text for name in classes.split(","))
        assert "enemy" not in text and "power-up" not in text
    assert "<b>nitro" not in page.read_text("utf-8")
