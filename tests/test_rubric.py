from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader.feedback import next_goal
from grader.rubric import load_rubric
from upconv.cli import UserError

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


def test_the_next_goal():
    assert next_goal(0.3, SCALE) == "10 more IoU points reach 40%, which is worth 50 more."
    assert next_goal(0.4999, SCALE).startswith("0.1 more IoU points reach 50%")
    assert "highest" in next_goal(0.55, SCALE)


def test_a_rubric_needs_only_its_changes_and_survives_a_round_trip():
    changed = rubric("[score]\r\nfull_iou = 42.5\r\nextra_credit = []\r\n", "utf-8-sig")
    assert (changed.score.total(0.9), changed.rules) == (100, load_rubric().rules)
    for original in (changed, load_rubric()):
        assert rubric(original.as_toml()) == original


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[score]\nful_iou = 40", "Did you mean full_iou"),
        ("[rule]\nup_convolution = false", "Did you mean rules"),
        ("full_iou = 40", "no key 'full_iou'"),
        ("score = 3", "must be a table"),
        ("[score]\nfull_iou = 10", "below"),
        ("[score]\nzero_iou = 0.2\nfull_iou = 0.4", "percentages"),
        ("[score]\nfull_iou = 60", "must rise"),
        ("[score]\nfull_iou = '40'", "must be a number"),
        ("[score]\npoints = nan", "must be a number"),
        ("[score]\ntest_weight = 50", "between 0 and 1"),
        ("[score]\nextra_credit = [{iou = 45}]", "lacks points"),
        ("[score]\nextra_credit = 10", "must be a list"),
        ("[rules]\nmax_parameters = 100.000", "whole number"),
        ("[rules]\nup_convolution = 1", "true or false"),
        ("[limits]\nseconds = 0", "above 0"),
        ("", "no settings"),
        ("[limits\n", "not valid TOML"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_file(text, words):
    with pytest.raises(UserError, match=f"my rubric.toml.*{words}"):
        rubric(text)
