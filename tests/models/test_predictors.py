"""Calibration, the baselines and the untuned VLM."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from example_data import example

from cllmate.data.examples import View
from cllmate.models.archive import Archive
from cllmate.models.baselines import TopAnalog, climatology, constant
from cllmate.models.calibration import Calibration, PlattScaler
from cllmate.models.consequences import GraphRates
from cllmate.models.vlm import names_in
from llava_raster.conversation import Reply


def trained_on(*examples):
    periods = {"train": examples, "validation": []}
    return SimpleNamespace(with_events=periods.get, examples=periods)


def first_names(baseline, cases):
    return [prediction.events[0] for prediction in baseline.predict(cases)]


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
    calibration = Calibration(probability=PlattScaler(intercept=0), true_count=2, risk=PlattScaler(intercept=0))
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
    assert [prediction.events for prediction in TopAnalog(past).predict(cases)] == [["b", "c"], ["a"], ["d"]]


def test_an_amount_is_that_of_the_similar_days_which_had_it(tmp_path):
    """Each of 100 wet days cost from 1,001 to 1,100, and each of 100 dry ones under 101."""
    cases = list(enumerate([example("damage", lat=i / 4, cell=(280, 0, 0, 50 * (i >= 100))) for i in range(200)], 1))
    amounts = {case.spot: {"damage": i + 900 * (i > 100)} for i, case in cases}
    amounts[cases[0][1].spot]["deaths"] = 3
    Archive.of([case for _, case in cases], amounts=amounts).save(tmp_path)
    wet, dry, same_day = Archive.load(tmp_path).amounts(
        [example(day=1, cell=(280, 0, 0, 40)), example(day=1), example()]
    )
    assert wet == {"damage": (1050, 1090, 100), "deaths": (3, 3, 1)}
    assert dry["damage"] == (50, 90, 100)
    assert same_day == {}


@pytest.mark.parametrize("answer", ['["Heavy rain", "fog", "fog", "ha', "1. Heavy rain\n2. Fog.", "heavy rain and fog"])
def test_an_untuned_models_names_are_read_in_any_format(answer):
    assert names_in(answer) == ["heavy rain", "fog"]


def test_a_name_has_the_encoders_probability_if_that_knows_it_and_else_the_llms():
    same, doubled = PlattScaler(intercept=0), PlattScaler(intercept=np.log(2))
    calibration = Calibration(probability=same, rare=doubled, risk=same, true_count=1)
    view = View(["hail", "fog"], np.array([0.5, 0.0625], np.float32), np.empty(0))
    said = calibration(Reply(None, ["fog", "heatstroke"], [0.7, 0.2]), view)
    assert said.probabilities == pytest.approx({"hail": 0.5, "heatstroke": 1 / 3, "fog": 0.0625})
    assert said.events == ["hail", "heatstroke"]


def test_a_harm_that_the_encoder_lacks_follows_from_its_causes():
    """Of 100 reports, 20 name a tornado, with 10 links to deaths, and 5 an avalanche, which always kills."""
    graph = {"tornado": {"deaths": 10, "injuries": 15}, "avalanche": {"deaths": 5}, "hail": {}}
    rates = GraphRates.of(["deaths", "injuries"], graph, {"tornado": 20, "avalanche": 5, "hail": 80}, 100)
    view = View(["hail", "tornado", "injuries"], np.array([0.5, 0.25, 0.125], np.float32), np.empty(0))
    deaths = 1 - math.exp(-(0.25 * 0.5 + 0.05 * 1))
    assert rates.added_to(view).probabilities() == pytest.approx(view.probabilities() | {"deaths": deaths})
    assert rates.added_to(view._replace(given_report=np.full(3, np.nan))).probabilities() == {}
