"""Flags for the instructor: copied code, and gaps that stand out in the class."""

import shutil
from pathlib import Path
from random import Random

import numpy as np
from helpers import ROOT, call, linux_only, submit, table

from benchmarks.copying import REFERENCE, STARTER, disguised, honest_solution, planted_ranks
from course.__main__ import main
from course.findings import _outliers
from course.similarity import compare


def test_planted_copies_rank_among_the_first_ten():
    assert all(rank and rank <= 10 for rank in planted_ranks(60, seed=1))


def test_the_reference_is_found_even_if_everyone_hands_it_in():
    matches = compare([REFERENCE] * 20, [REFERENCE], [], list(STARTER.values()))
    assert {match.first for match in matches if match.second == 20} == set(range(20))


def test_a_gap_is_judged_by_the_classs_own_spread():
    rng = np.random.default_rng(0)
    for centre, spread, flagged in ((0, 0.005, ["cheat"]), (0.12, 0.005, ["cheat"]), (0, 0.03, [])):
        gaps = [("honest", gap) for gap in centre + spread * rng.uniform(-1.7, 1.7, 40)]
        assert _outliers([*gaps, ("cheat", centre + 0.03)], 0.015, 0.1) == flagged


@linux_only
def test_only_the_instructor_sees_copies_and_never_of_partners(flat):
    rng = Random(0)
    code = [honest_solution(rng) for _ in range(4)]
    works = {
        "in/first": code[0],
        "in/copier": disguised(code[0]),
        "in/pair1": code[1],
        "in/pair2": code[1],
    }
    works |= {"in/heir": disguised(code[2]), "last-term/elder": code[2], "in/honest": code[3]}
    for folder, files in works.items():
        (submit(folder) / "network.py").write_text(files["models.py"])
    shutil.copy(ROOT / "homework" / "train.py", submit("in/finder"))
    peeks = "self.calls += 1\nif self.calls > 4: x = 0 * x"
    submit("in/memoriser", init="self.calls = 0", forward=peeks)
    Path("a.csv").write_text("student,partner\npair1,pair2")
    call(
        main,
        "grade",
        "in",
        "-o",
        "out",
        "--data",
        flat,
        "--adjustments",
        "a.csv",
        "--earlier",
        "last-term",
    )
    _, similar, _, gaps = Path("out/overview.html").read_text("utf-8").split("<h3>")
    pairs = [part.partition("</summary>")[0] for part in similar.split("<summary>")[1:]]
    expected = [
        ("copier", "first"),
        ("heir", "elder in last-term"),
        ("finder", "reference solution"),
    ]
    assert len(pairs) == 3 and all(any(a in p and b in p for p in pairs) for a, b in expected)
    assert "encoder0" in similar and "self.down0" in similar
    assert gaps.partition("<h2>")[0].count("<a ") == 1 and "memoriser" in gaps
    assert {row["score"] for row in table("out/grades.csv") if row["name"] != "memoriser"} == {
        "130.0"
    }
    assert not any("imilar" in page.read_text("utf-8") for page in Path("out/feedback").iterdir())
