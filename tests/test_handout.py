import json
import shutil
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, call, grade, linux_only, python

from course.__main__ import main
from course.handout import assignment_text
from course.markers import split_source
from grader.feedback import advice
from grader.rubric import load_rubric
from upconv.cli import UserError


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
        ("def f():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION", "not valid Python"),
    ],
)
def test_bad_markers_are_errors(source, words):
    with pytest.raises(UserError, match=words):
        split_source(source, "f.py")


def test_the_assignment_states_the_rubric_in_force(flat):
    assert assignment_text(load_rubric()) == (ROOT / "docs/assignment.md").read_text("utf-8")
    Path("r.toml").write_text("[rules]\nmax_parameters = 77_000\nskip_connections = true")
    call(main, "handout", "hw5.zip", "--data", flat, "--rubric", "r.toml")
    zipfile.ZipFile("hw5.zip").extractall()
    text = Path("hw5/README.md").read_text("utf-8")
    assert "77,000" in text and "1,000,000" not in text and "It has a skip connection" in text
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
    (homework / "models.py").write_text("x = 1")
    with pytest.raises(UserError, match="no solution markers"):
        call(main, "handout", "out", "--data", flat)
    assert not Path("out").exists()


def gradescope(autograder, submission, root):
    """Lay out /autograder as Gradescope does, and run it."""
    import os
    import subprocess
    import sys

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
    call(main, "data", "term", "--seed", "spring", "--train", 40, "--valid", 9, "--test", 8)
    call(main, "handout", "student", "--data", "term")
    call(main, "gradescope", "autograder.zip", "--data", "term")
    student = tmp_path / "student"
    assert {path.name for path in student.iterdir()} == set(
        "README.md bundle.py colab.ipynb data grader homework img requirements.txt upconv".split()
    )
    assert {path.name for path in (student / "data").iterdir()} == {"README.md", "train", "valid"}
    text = "".join(path.read_text("utf-8") for path in student.rglob("*.py"))
    assert "SOLUTION" not in text and "PROMPT" not in text
    assert not any(
        "train/" in n or "secret" in n for n in zipfile.ZipFile("autograder.zip").namelist()
    )

    def as_student(*arguments):
        return python(*arguments, cwd=student, path="")

    as_student("-m", "homework.train", "-i", 300)
    starter = grade(student / "homework", tmp_path / "term", launcher)
    assert starter.status == "ok" and starter.score < 25
    assert "weight the classes" in next(line for line in advice(starter) if line.startswith("Hint"))

    for name in ("models.py", "train.py"):
        shutil.copy(ROOT / "homework" / name, student / "homework")
    as_student("-m", "homework.train", "-i", 80)
    as_student("-m", "grader", "homework", "--json", "local.json")
    as_student("bundle.py", "homework", "ab123")
    local = json.loads((student / "local.json").read_text())
    assert local["score"] > starter.score

    run = gradescope("autograder.zip", student / "ab123.zip", tmp_path / "elsewhere" / "autograder")
    results = run()
    valid, test = results["tests"]
    assert results["output"] == f"Validation score: {local['score']:g} / 100"
    assert valid["score"] == pytest.approx(local["score"] / 2, abs=0.011) and test["score"] > 0
    assert results["score"] == pytest.approx(valid["score"] + test["score"], abs=0.011)
    assert (valid["visibility"], test["visibility"]) == ("visible", "after_published")
    values = [entry["value"] for entry in results["leaderboard"]]
    assert values == [round(100 * local["miou"], 2), local["parameters"]]

    (tmp_path / "elsewhere/autograder/submission/homework/models.py").unlink()
    assert run()["score"] == 0
    shutil.rmtree(tmp_path / "elsewhere/autograder/source/data/test")
    broken = run()
    assert "score" not in broken and "tell your instructor" in broken["output"]
