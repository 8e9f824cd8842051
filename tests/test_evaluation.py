"""Scores, intervals, calibration and baselines."""

import math
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from cllmate import InputError
from cllmate.calibration import Calibration, Line, Prediction
from cllmate.evaluation.assessment import Assessor
from cllmate.evaluation.baselines import analog, climatology, constant
from cllmate.evaluation.bootstrap import Bootstrap, Estimate
from cllmate.evaluation.categories import CATEGORIES, Categories
from cllmate.evaluation.contest import shuffle_weather
from cllmate.evaluation.scores import event_brier
from cllmate.evaluation.vlm import names_in
from cllmate.examples import Example, Spot
from cllmate.geography import Point
from llava_raster.template import Reply

MONDAY = date(2020, 1, 6)


def example(*events, month=1, day=15, lat=30, cell=(280, 0, 0, 0), lead=0):
    history = np.array([[[[value, np.nan]] for value in cell]], np.float32)
    return Example(Spot(date(2020, month, day), Point(lat, 120)), history, events, lead)


def trained_on(*examples):
    periods = {"train": examples, "validation": []}
    return SimpleNamespace(with_events=periods.get, examples=periods)


def first_names(baseline, cases):
    return [prediction.events[0] for prediction in baseline(cases)]


def values(draws):
    return {name: own[0] for name, own in draws.items()}


def assessor(examples):
    return Assessor(examples, 0, Bootstrap([example.spot.day for example in examples]))


def test_scores_are_taken_for_each_example_and_averaged():
    examples = [example("a", "c", "d", "e"), example("a"), example("rain"), example(), example("a", lead=1)]
    entry = [Prediction(events=["a", "b"]), None, Prediction(events=["heavy rain"]), *[Prediction(events=["a"])] * 2]
    expected = {"precision": 50 / 3, "recall": 25 / 3, "f1": 100 / 9, "event_brier": (4 + 1 + 2) / 3}
    assert values(assessor(examples).events(entry)) == pytest.approx(expected)


def test_the_brier_score_counts_wrong_names_and_unnamed_events():
    said = Prediction(events=["a"], probabilities={"a": 0.6, "b": 0.1})
    assert event_brier(said, ["a", "c"]) == pytest.approx(0.16 + 0.01 + 1)


def test_risk_is_scored_on_event_examples_against_quiet_ones():
    scorer = assessor([example("a"), example("a"), example(), example()])
    entry = [Prediction(events=[], risk=risk) for risk in (3, 1, 1, 1 / 3)]
    expected = {"roc_auc": 3.5 / 4, "risk_brier": (1 / 16 + 1 / 4) / 2, "hit_rate": 100, "false_alarm_rate": 50}
    assert values(scorer.risk(entry)) == pytest.approx(expected)
    assert [(b.forecast, b.observed, b.count) for b in scorer.reliability(entry)["report"]] == [
        (0.25, 0, 1),
        (0.5, 0.5, 2),
        (0.75, 1, 1),
    ]
    assert scorer.risk([*entry[:3], None]) == {}


@given(st.lists(st.tuples(st.integers(0, 70), st.integers(0, 5), st.booleans()), max_size=40))
def test_each_resampled_roc_auc_is_scikit_learns_on_those_weeks(cases):
    offsets, scores, happened = zip(*cases, *[(7 * i, 2, i % 2 == 0) for i in range(6)], strict=True)
    bootstrap, everyone = Bootstrap([MONDAY + timedelta(i) for i in offsets]), range(len(offsets))
    times = np.array([bootstrap.mean(one, everyone) for one in np.eye(len(offsets))]).T
    for weights, auc in zip(times[:4], bootstrap.roc_auc(scores, happened, everyone), strict=False):
        if len(set(np.array(happened)[weights > 0])) == 2:
            assert auc == pytest.approx(roc_auc_score(happened, scores, sample_weight=weights))


def test_intervals_count_weeks_and_not_examples_and_differences_are_paired():
    weekly = np.random.default_rng(0).normal(0, 10, 100)
    scores, everyone = weekly.repeat(7), range(700)
    bootstrap = Bootstrap([MONDAY + timedelta(i) for i in everyone])
    estimate = Estimate.of(bootstrap.mean(scores, everyone))
    difference = Estimate.of(bootstrap.mean(scores + 1, everyone) - bootstrap.mean(scores, everyone))

    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * weekly.std() / 10, rel=0.1)
    assert (difference.low, difference.high) == pytest.approx((1, 1))
    assert Estimate.of(Bootstrap([MONDAY, MONDAY + timedelta(7)]).mean([1, 3], [0, 1])) == Estimate(value=2)


def test_calibration_corrects_an_overconfident_forecaster():
    random = np.random.default_rng(0)
    log_risk, chance = random.normal(0, 1, 20_000), random.uniform(0.1, 0.9, 20_000)
    reported, named = random.random(20_000) < 1 / (1 + np.exp(-log_risk) / 2), random.random(20_000) < chance
    validation = [example(*["a" if hit else "b"] * int(yes)) for yes, hit in zip(reported, named, strict=True)]
    replies = [
        Reply(5 * math.exp(3 * r), ["a"], [p**2 / (p**2 + (1 - p) ** 2)]) for r, p in zip(log_risk, chance, strict=True)
    ]
    said = list(map(Calibration.fit(replies, validation, [example("a"), example()]), replies))

    np.testing.assert_allclose([p.probabilities["a"] for p in said], chance, atol=0.03)
    usual = reported.mean() / (1 - reported.mean())
    np.testing.assert_allclose(np.log([p.risk * usual for p in said]), log_risk + math.log(2), atol=0.3)
    assert np.array([p.raised for p in said])[reported].mean() == pytest.approx(0.8, abs=0.005)


def test_a_list_grows_while_its_expected_f1_does():
    calibration = Calibration(probability=Line(intercept=0), true_count=2, risk=Line(intercept=0))
    assert calibration(Reply(None, list("abc"), [0.9, 0.25, 0.1])).events == ["a"]
    assert calibration(Reply(None, list("abc"), [0.4, 0.25, 0.1])).events == ["a", "b"]
    assert calibration(Reply(None, list("abc"))).events == list("abc")


def test_climatology_knows_season_and_place_and_the_constant_list_does_not():
    heat = [example("heat", month=7, day=day) for day in (1, 2)]
    past = trained_on(example("snow", lat=45), example("fog", lat=20), *heat)
    cases = [example(month=12, day=28, lat=44), example(month=2, lat=22), example(month=8)]
    assert first_names(climatology(past), cases) == ["snow", "fog", "heat"]
    assert first_names(constant(past), cases) == ["heat"] * 3


def test_the_analog_sums_distances_of_scaled_variables_at_its_own_lead():
    past = trained_on(example("a"), example("b", "c", cell=(281, 1, 0, 100)), example("d", lead=1))
    # Unscaled, the rain alone would decide the first two cases the other way.
    cases = [example(cell=(281, 1, 0, 10)), example(cell=(280, 0, 0, 90)), example(lead=1)]
    assert [prediction.events for prediction in analog(past)(cases)] == [["b", "c"], ["a"], ["d"]]


def test_shuffling_gives_each_example_other_weather_of_its_season():
    examples = [example(month=month, cell=(month, 0, 0, 0)) for month in range(1, 13)]
    shuffled = shuffle_weather(examples)
    donors = [int(e.fields[0, 0, 0]) for e in shuffled]
    assert shuffled == examples  # all but the weather
    assert [set(donors[i : i + 3]) for i in (2, 5, 8)] == [{3, 4, 5}, {6, 7, 8}, {9, 10, 11}]
    assert all(donor != month for month, donor in enumerate(donors, 1))


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("Typhoon Muifa", "wind/typhoon"),
        ("short-term heavy rainfall", "precipitation/liquid"),
        ("suspension of train services", "transport/train"),
        ("flight delays due to fog", "transport/flight"),
        ("heatstroke", "organisms/human"),
        ("forest fires", "disaster/fire"),
        ("carnival drainage", "none"),
    ],
)
def test_names_are_sorted_into_categories(name, category):
    assert Categories().of(name) == CATEGORIES[category]


def test_one_answer_a_level_is_marked_against_each_event():
    chances = {"typhoon": 0.4, "heavy rain": 0.3, "snow": 0.2}
    assert Categories().marks(chances, ["rainstorm", "hail", "hurricane", "flooding", "oddity"]) == {
        "phenomena_coarse": [True, True, False],
        "phenomena_fine": [False, False, True],
        "consequences_coarse": [False],
        "consequences_fine": [False],
    }


def test_users_can_give_their_own_rules(tmp_path):
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\ncategory = "Wind/Typhoon"\nwords = ["Bão", "(a+"]')
    assert (Categories(rules).of("siêu bão").fine, Categories(rules).of("typhoon")) == ("typhoon", None)
    rules.write_text('[[rule]]\ncategory = "wind/breeze"\nwords = ["zephyr"]')
    with pytest.raises(InputError, match=r"rules\.toml: 'wind/breeze' is no category"):
        Categories(rules)


@pytest.mark.parametrize("answer", ['["Heavy rain", "fog", "fog", "ha', "1. Heavy rain\n2. Fog.", "heavy rain and fog"])
def test_an_untuned_models_names_are_read_in_any_format(answer):
    assert names_in(answer) == ["heavy rain", "fog"]
