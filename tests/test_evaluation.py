"""Scores and baselines."""

from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from cllmate.evaluation.baselines import analog, climatology, constant
from cllmate.evaluation.scores import best_length, score
from cllmate.examples import Example, Spot
from cllmate.geography import Point


def example(*events, month=1, day=15, lat=30, cell=(280, 0, 0, 0)):
    fields = np.array([[[value, np.nan]] for value in cell], np.float32)
    return Example(Spot(date(2020, month, day), Point(lat, 120)), fields, events)


def trained_on(*examples):
    return SimpleNamespace(with_events={"train": examples, "validation": []}.get)


def test_scores_are_taken_for_each_example_and_averaged():
    scores = score([["a", "b"], [], ["heavy rain"]], [example("a", "c", "d", "e"), example("a"), example("rain")])
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((50 / 3, 25 / 3, 100 / 9))


def test_the_length_of_a_list_is_chosen_on_validation_if_there_is_any():
    training = [example("a", "b", "c")]
    assert best_length([["a", "b", "x", "y"]], [example("a", "b")], training) == 2
    assert best_length([], [], training) == 3


def test_climatology_knows_season_and_place_and_the_constant_list_does_not():
    past = trained_on(example("snow", lat=45), example("fog", lat=20), *[example("heat", month=7)] * 2)
    cases = [example(month=12, day=28, lat=44), example(month=2, lat=22), example(month=8)]
    assert climatology(past)(cases) == [["snow"], ["fog"], ["heat"]]
    assert constant(past)(cases) == [["heat"]] * 3


def test_the_analog_sums_distances_of_scaled_variables():
    past = trained_on(example("a", cell=(280, 0, 0, 0)), example("b", "c", cell=(281, 1, 0, 100)))
    # Unscaled, the rain alone would decide both cases the other way.
    cases = [example(cell=(281, 1, 0, 10)), example(cell=(280, 0, 0, 90))]
    assert analog(past)(cases) == [("b", "c"), ("a",)]
