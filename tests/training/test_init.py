"""Starting from a trained model."""

import json
from datetime import date, timedelta

import numpy as np
import pytest
import torch
from example_data import dataset_from

import cllmate
from cllmate import InputError
from cllmate.events.record import event_lines
from cllmate.models.encoder import Encoder
from cllmate.training.carry_over import carry_over
from cllmate.training.init import budgeted, recipe_of

pytestmark = pytest.mark.slow

LATER = {"split.test_from": "2020-05-01", "evaluation.bertscore": "", "evaluation.examples": 20}


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return cllmate.export(trained, tmp_path_factory.mktemp("init") / "export")


def first_loss(run, stage):
    lines = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return next(line["loss"] for line in lines if line["stage"] == stage)


@pytest.mark.parametrize("margin", [0, 3])
def test_an_encoder_says_the_same_with_other_names_more_cells_and_a_later_last_day(trained, margin):
    first = Encoder.load(trained / "model")
    (old, *_), lattice, events = first.networks, first.facts.lattice, first.facts.events
    wider = lattice._replace(north=lattice.north + margin, rows=lattice.rows + margin)
    changes = {"events": ("any", "new", *events[:0:-1]), "lattice": wider}
    facts = first.facts.model_copy(update=changes | {"last_day": first.facts.last_day + timedelta(450)})
    carry_over(first, 0, network := facts.network(first.fields), facts)

    torch.manual_seed(0)
    fields = torch.randn(1, first.fields.count, 2 * wider.rows + 1, 2 * wider.columns + 1)
    prior, day = torch.rand(1, len(facts.events), *wider.shape) / 10, [first.facts.last_day - timedelta(200)]
    known = [facts.events.index(name) for name in events]
    said = network(fields, prior, facts.age(day))[0, 0, :, margin:]
    expected = old(fields[:, :, 2 * margin :], prior[:, known, margin:], first.facts.age(day))[0, 0]
    inland = slice(8 * bool(margin), None)  # beyond what the new rows can reach
    torch.testing.assert_close(said[known, inland], expected[:, inland], atol=1e-4, rtol=0)
    torch.testing.assert_close(said[1], (prior[0, 1] / prior[0, 0]).log()[margin:])


def test_across_the_equator_an_encoder_takes_january_for_july(trained):
    first = Encoder.load(trained / "model")
    shape, said = first.facts.lattice.shape, []
    fields, prior = (
        torch.ones(1, first.fields.count, *(2 * n + 1 for n in shape)),
        torch.rand(1, len(first.facts.events), *shape),
    )
    for north, age in (20, 0.1), (-20, 0.6), (-20, 0.1):
        facts = first.facts.model_copy(update={"lattice": first.facts.lattice._replace(north=north)})
        carry_over(first, 0, network := facts.network(first.fields), facts)
        said.append(network(fields, prior, torch.tensor([age])))
    torch.testing.assert_close(said[0], said[1], atol=1e-4, rtol=0)
    assert not torch.allclose(said[0], said[2], atol=1e-2)


def test_a_season_more_takes_the_share_of_the_steps_that_its_reports_have(trained, data):
    dataset = dataset_from(recipe_of(None, LATER, trained), **data)
    days = [spot.day for spot in dataset.training_spots]
    share, recipe = np.mean([day >= date(2020, 1, 1) for day in days]), budgeted(dataset).recipe
    assert 0.1 < share < 0.3
    assert (recipe.stage2.epochs, recipe.alignment.examples) == pytest.approx((3 * share, 2000 * share), rel=0.01)


def test_an_export_moves_to_another_region_grid_and_names(exported, trained, simulated, tmp_path):
    events = [
        e.model_copy(update={"lon": e.lon + 100, "event": e.event.replace("typhoon", "cyclone")}) for e in simulated[0]
    ]
    (tmp_path / "events.jsonl").write_text(event_lines(events))
    weather = simulated[1].isel(latitude=slice(None, None, 2), longitude=slice(None, None, 2))
    weather.assign_coords(longitude=weather.longitude + 100).to_netcdf(tmp_path / "weather.nc")
    inputs = {"events": tmp_path / "events.jsonl", "weather": tmp_path / "weather.nc"}
    report = cllmate.run(out=tmp_path / "run", **inputs, init=exported, overrides=LATER | {"init.share": 0.05})

    assert first_loss(tmp_path / "run", "stage2") < first_loss(trained, "stage2") / 2
    assert report.outlook.scores["model"]["skill_any"].value > 0.05
    manifest = cllmate.Forecaster.load(tmp_path / "run").manifest
    assert "cyclone" in manifest.vocabulary
    assert manifest.recipe.stage2.epochs == 3  # for a run that starts from this one in turn
    card = (cllmate.export(tmp_path / "run", tmp_path / "export") / "README.md").read_text()
    assert "started from `export`" in card
    assert str(exported.parent) not in card + (tmp_path / "export" / "cllmate.json").read_text()


def test_the_days_of_the_first_model_are_never_tested(trained, simulated, data, tmp_path):
    with pytest.raises(InputError, match=r"up to 2019-12-\d\d, so test_from must be later"):
        cllmate.run(out=tmp_path, **data, init=trained, overrides={"split.test_from": "2019-06-01"})
    (early := tmp_path / "early.jsonl").write_text(event_lines(e for e in simulated[0] if e.date < date(2020, 2, 1)))
    dataset = dataset_from(recipe_of(None, {}, trained), early, data["weather"])
    assert min(dataset.cells.days["test"]) > Encoder.load(trained / "model").facts.last_day


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"examples.history": 1}, "examples.history is 2"), ({"encoder.networks": 0}, "nor drop one")],
)
def test_what_shapes_the_weights_cannot_change(trained, overrides, message):
    with pytest.raises(InputError, match=message):
        recipe_of(None, overrides, trained)


def test_a_run_does_not_replace_the_model_that_it_starts_from(trained, data):
    with pytest.raises(InputError, match="another folder"):
        cllmate.train(out=trained, **data, init=trained)
    with pytest.raises(InputError, match="another folder"):
        cllmate.train(out=trained, **data, overrides={"init.model": str(trained)})


def test_a_strangers_model_chooses_no_service(exported, tmp_path):
    (copy := tmp_path / "copy").mkdir()
    for file in exported.iterdir():
        (copy / file.name).write_bytes(file.read_bytes())
    manifest = json.loads((copy / "cllmate.json").read_text())
    manifest["recipe"] |= {"tracking": {"wandb": "theirs"}}
    manifest["recipe"]["extraction"]["endpoint"] = "http://127.0.0.1:9/v1"
    (copy / "cllmate.json").write_text(json.dumps(manifest))
    recipe = recipe_of(None, {}, copy)
    assert (recipe.tracking.wandb, recipe.extraction.endpoint, recipe.stage2.epochs) == ("", "", 3)


def test_an_export_serves_as_model_llava_where_its_raster_fits(exported, data, tiny):
    assert "stage2: " in cllmate.dry_run(**data, overrides=tiny | {"model.llava": str(exported)})
    with pytest.raises(InputError, match="26 channels, and these have 28 and 21"):
        cllmate.dry_run(**data, overrides=tiny | {"model.llava": str(exported), "examples.history": 1})
