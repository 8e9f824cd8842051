"""A saved model scored on a later period than its own."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

import cllmate
from cllmate import InputError
from cllmate.commands.evaluate import trained_on
from cllmate.commands.inputs import Sources
from cllmate.evaluation.fairness import fairness_notes
from cllmate.evaluation.report import Report
from cllmate.models.manifest import Manifest

FIRST, LAST = date(2020, 6, 1), date(2020, 7, 31)


@pytest.fixture(scope="module")
def reports(simulated):
    return pd.DataFrame(simulated[0])


def dataset_of(trained, events, weather, **split):
    manifest = Manifest.read(trained)
    with Sources(events, weather).dataset(manifest.recipe.updated({"split": split}), trained_on(trained)) as dataset:
        return dataset


def test_a_later_period_scores_the_same_with_and_without_the_training_years(trained, simulated, reports, tmp_path):
    weather, newer = simulated[1], reports[reports.date.between(date(2020, 5, 1), date(2020, 8, 31))]
    period = {"start": FIRST, "end": str(LAST), "overrides": {"evaluation.bertscore": ""}}
    whole = cllmate.evaluate(trained, events=reports, weather=weather, out=tmp_path / "whole", **period)
    export = cllmate.export(trained, tmp_path / "export")
    alone = cllmate.evaluate(
        export, events=newer, weather=weather.sel(time=slice("2020-05", None)), out=tmp_path, **period
    )

    scored = reports[reports.date.between(FIRST, LAST)]
    assert (whole.outlook.days, whole.examples) == (61, len(scored.groupby(["date", "lat", "lon"])))
    for name in "model", "usual chance":
        assert alone.outlook.by_event[name] == whole.outlook.by_event[name]
    assert alone.scores["model"] == whole.scores["model"]
    assert whole.notes == (
        "Like the model, the usual chance and the baselines learned only from days before 2020-01-01.",
    )
    assert "boosted trees" in whole.outlook.scores
    assert list(alone.scores) == ["model", "LLM alone", "encoder alone", "model, weather shuffled", "usual chance"]
    for text in alone.table(), alone._repr_html_(), (tmp_path / "report.html").read_text():
        assert "the baselines that learn from them are left out" in text
        assert "trees" not in text
    assert Report.found_in(tmp_path) == alone


def test_the_baselines_learn_only_from_the_models_own_days(trained, simulated, reports):
    own, later = (dataset_of(trained, reports, simulated[1], **split) for split in ({}, {"test_from": FIRST}))
    for period in "train", "validation":
        assert (later.examples[period], later.cells.days[period]) == (own.examples[period], own.cells.days[period])
    assert later.cells.days["test"][0] == FIRST
    assert not fairness_notes(own, {})
    assert fairness_notes(own, {"old": date(2019, 1, 1)}) == [
        "old learned from days before 2019-01-01, and the baselines from days before 2020-01-01."
    ]


def test_a_part_of_the_training_years_changes_no_cell_name_or_usual_chance(trained, simulated, reports):
    part = dataset_of(trained, reports[reports.date >= date(2019, 6, 1)], simulated[1])
    own = cllmate.Forecaster.load(trained).encoder
    assert not part.examples["train"] and not part.cells.days["train"]
    assert part.cells.events == own.facts.events
    np.testing.assert_array_equal(part.cells.usual.rates, own.usual.rates)
    np.testing.assert_array_equal(part.cells.kept, own.kept)


def test_baselines_with_more_reports_than_the_model_had_are_said_to_have_them(trained, simulated, reports):
    beside = reports.assign(id="copy " + reports.id, lat=reports.lat + 1, effects=[()] * len(reports))
    (note,) = fairness_notes(dataset_of(trained, pd.concat([reports, beside]), simulated[1]), {})
    assert note.endswith("as many reports as the model did, which favours them.")


def test_files_that_begin_after_the_models_own_test_period_are_all_tested(trained, simulated, reports):
    newer, known = reports[reports.date >= FIRST], trained_on(trained)
    ended = known.split.model_copy(update={"test_to": date(2020, 3, 31)})
    split = replace(known, split=ended).fitted(ended, FIRST)
    assert (split.test_from, split.test_to) == (FIRST, None)

    dataset = dataset_of(trained, newer, simulated[1].sel(time=slice(str(newer.date.min()), None)))
    assert dataset.recipe.split.test_from == newer.date.min()
    assert "on the first 29 days it has fewer" in fairness_notes(dataset, {})[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2019-12-01"}, "would overlap its training. Give --from 2020-01-01"),
        ({"overrides": {"split.test_from": "2019-12-01"}}, "would overlap its training"),
        ({"overrides": {"split.test_from": None}}, "must be a day"),
        ({"predictions": pd.DataFrame({"events": [["hail"]]})}, "predictions takes paths"),
        ({"start": "2031-01-01"}, "No event with weather falls in the test period"),
        ({"start": "2020-06-01", "end": "2020-05-01"}, "test_to is before test_from"),
        ({"start": "2020-06-01", "period": "validation"}, "Leave them out"),
    ],
)
def test_what_cannot_be_tested_is_refused(trained, data, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        cllmate.evaluate(trained, **data, out=tmp_path, **options)


def test_a_run_among_the_predictions_is_not_tested_on_its_training_days(trained, data, tmp_path):
    with pytest.raises(InputError, match="would overlap its training"):
        cllmate.evaluate(**data, out=tmp_path, predictions=trained, recipe="small", start="2019-06-01")
