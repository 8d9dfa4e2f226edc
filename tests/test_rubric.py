from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader.feedback import next_goal
from grader.rubric import load_rubric
from upconv.errors import UserError

SCALE = load_rubric().score


def rubric(text, encoding="utf-8"):
    Path("my rubric.toml").write_bytes(text.encode(encoding))
    return load_rubric(Path("my rubric.toml"))


@pytest.mark.parametrize(
    ("miou", "score"),
    {
        **{0: 0, 0.199: 0, 0.2: 0, 0.201: 0.5, 0.299: 49.5, 0.3: 50, 0.301: 50.5},
        **{0.399: 99.5, 0.4: 100, 0.401: 100, 0.4499: 100, 0.45: 110, 0.4501: 110},
        **{0.4999: 110, 0.5: 120, 0.5001: 120, 0.5499: 120, 0.55: 130, 0.5501: 130, 1: 130},
        (0.6 + 0.3) / 2: 110,  # 0.44999999999999996
    }.items(),
)
def test_the_score_at_and_around_each_threshold(miou, score):
    assert SCALE.total(miou) == score


@given(st.floats(0, 1), st.floats(0, 1))
def test_a_better_iou_never_scores_less(a, b):
    assert 0 <= SCALE.total(min(a, b)) <= SCALE.total(max(a, b)) <= 130


@pytest.mark.parametrize(
    ("minutes", "extension", "days"),
    [(-5, 0, 0), (15, 0, 0), (16, 0, 1), (1440, 0, 1), (1441, 0, 2), (1450, 1, 0), (3000, 1, 2)],
)
def test_days_late(minutes, extension, days):
    late = rubric("[late]\ngrace_minutes = 15\npenalty_per_day = 10\nflat_penalty = 3").late
    assert late.days(60 * minutes, extension) == days
    assert late.penalty(days) == (3 + 10 * days if days else 0)
    assert load_rubric().late.penalty(days) == 0


def test_the_next_goal():
    assert next_goal(0.3, SCALE) == "10 more IoU points reach 40%, which is worth 50 more."
    assert next_goal(0.4999, SCALE).startswith("0.1 more IoU points reach 50%")
    assert "highest" in next_goal(0.55, SCALE)


def test_a_rubric_needs_only_its_changes_and_survives_a_round_trip():
    changed = rubric(
        "[score]\r\nfull_iou = 42.5\r\nextra_credit = []\r\n[late]\r\ndue = 2027-03-01T23:59:00",
        "utf-8-sig",
    )
    assert (changed.score.total(0.9), changed.rules) == (100, load_rubric().rules)
    for original in (changed, load_rubric()):
        assert rubric(original.as_toml()) == original


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[score]\nful_iou = 40", "Did you mean full_iou"),
        ("[rule]\nup_convolution = false", "Did you mean rules"),
        ("full_iou = 40", "unknown field `full_iou`"),
        ("score = 3", "Expected `object`"),
        ("[score]\nfull_iou = 10", "below"),
        ("[score]\nzero_iou = 0.2\nfull_iou = 0.4", "percentages"),
        ("[score]\nfull_iou = 60", "must rise"),
        ("[score]\nfull_iou = '40'", "Expected `float`.*score.full_iou"),
        ("[score]\npoints = nan", "score.points"),
        ("[score]\ntest_weight = 50", "<= 1.0.*test_weight"),
        ("[score]\nextra_credit = [{iou = 45}]", "missing required field `points`"),
        ("[score]\nextra_credit = 10", "Expected `array`"),
        ("[rules]\nmax_parameters = 100.000", "Expected `int`"),
        ("[rules]\nup_convolution = 1", "Expected `bool`"),
        ("[limits]\nseconds = 0", "> 0.0"),
        ("[late]\nattempt = 'last'", "late.attempt"),
        ("[retrain]\nextra_credit = [{iou = 0.7, points = 1}]", "percentages"),
        ("", "no settings"),
        ("[limits\n", "not valid TOML"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_file(text, words):
    with pytest.raises(UserError, match=f"my rubric.toml.*{words}"):
        rubric(text)
