"""Whole runs with tiny backbones."""

import json
import logging
import os
import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

import cllmate
from cllmate import InputError
from cllmate.events.record import event_lines
from cllmate.models.baselines import BASELINES
from cllmate.training import encoder, stages

pytestmark = pytest.mark.slow

TEST_FROM = date(2020, 1, 1)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*")}


def file_states(*paths):
    return [path.stat().st_mtime_ns for path in paths]


def test_a_run_learns_from_the_weather_and_reports_it(trained, simulated):
    report = json.loads((trained / "report.json").read_text())
    predictions = [json.loads(line) for line in (trained / "predictions.jsonl").read_text().splitlines()]
    truth = {}
    for event in simulated[0]:
        if event.date >= TEST_FROM:
            truth.setdefault((str(event.date), event.lat, event.lon), set()).add(event.event)
    pairs = [(set(p["events"]), truth[p["date"], p["lat"], p["lon"]]) for p in predictions]
    f1 = 100 * np.mean([2 * len(ours & true) / (len(ours) + len(true)) for ours, true in pairs])

    assert len(predictions) == len(truth)
    assert list(report["scores"]) == [
        "model",
        "LLM alone",
        "encoder alone",
        "model, weather shuffled",
        "boosted trees",
        *BASELINES,
    ]
    assert report["scores"]["model"]["f1"]["value"] == pytest.approx(f1)
    assert f1 > report["scores"]["climatology"]["f1"]["value"]
    assert report["differences"]["model, weather shuffled"]["f1"]["low"] > 0
    assert report["scores"]["model"]["roc_auc"]["low"] > 0.5
    assert f"{f1:.1f}" in (trained / "report.html").read_text()


def test_evaluating_the_saved_model_gives_the_runs_report(trained, data, tmp_path):
    cllmate.evaluate(trained / "model", **data, out=tmp_path)
    assert contents(tmp_path) == {name: (trained / name).read_bytes() for name in contents(tmp_path)}
    assert len(contents(tmp_path)) == 3


@pytest.mark.parametrize("scope", ["place", "region"])
def test_nothing_in_the_test_period_changes_what_training_produces(simulated, data, tiny, tmp_path, scope):
    events, weather = simulated
    earlier = [event for event in events if event.date < TEST_FROM]
    # New names, places and links, from the very first test day on, and other weather that also ends sooner.
    invented = [
        event.model_copy(
            update={
                "id": f"new {i}",
                "event": f"unheard of {i}",
                "date": TEST_FROM + timedelta(i // 40),
                "place": "newtown",
                "effects": (event.id,),
            }
        )
        for i, event in enumerate(earlier)
    ]
    earlier = [e.model_copy(update={"effects": (*e.effects, f"new {i}")}) for i, e in enumerate(earlier)]
    (tmp_path / "events.jsonl").write_text(event_lines(invented + earlier))
    weather = weather.isel(time=slice(800)).copy(deep=True)
    test_days = {"time": slice(str(TEST_FROM), None)}
    weather.tp.loc[test_days], weather.t2m.loc[test_days] = 900, 330
    weather.u10.loc[test_days | {"latitude": 36}] = np.nan
    weather.to_netcdf(tmp_path / "weather.nc")

    overrides = tiny | {"scope": scope, "examples": {"quiet": 4, "soft": 2, "leads": 2}, "alignment.examples": 200}
    cllmate.train(out=tmp_path / "a", **data, overrides=overrides)
    changed = {"events": tmp_path / "events.jsonl", "weather": tmp_path / "weather.nc"}
    cllmate.train(out=tmp_path / "b", **changed, overrides=overrides)
    assert contents(tmp_path / "a" / "model") == contents(tmp_path / "b" / "model")


def test_the_paper_recipe_runs_with_small_backbones(simulated, data, tiny, backbones, tmp_path):
    shrunk = {"model.tower": str(backbones / "clip"), "region": None, "stage2.batch": 8, "stage2.epochs": 12}
    shrunk |= {
        "stage2.lr": 5e-3,
        "stage2.projector_lr": 2e-3,
        "stage2.tower_lr": 1e-3,
        "template.context": False,
        "stage2.lora_rank": 16,
        "stage2.lora_alpha": 32,
        "encoder.networks": 0,
    }
    report = cllmate.run("paper", out=tmp_path, **data, overrides=tiny | shrunk)
    (forecast,) = (bulletin := cllmate.forecast(tmp_path / "model", data["weather"])).forecasts

    assert report.scores["model"]["f1"].value > report.scores["constant list"]["f1"].value
    assert (forecast.place, forecast.risk) == ("the whole region", None)
    assert forecast.events
    assert "<h1>If anything is reported, the model expects" in bulletin.to_html()
    assert bulletin.to_png().startswith(b"\x89PNG")

    newer = [event for event in simulated[0] if event.date >= TEST_FROM]
    later = cllmate.evaluate(tmp_path, events=pd.DataFrame(newer), weather=simulated[1], out=tmp_path / "later")
    assert list(later.scores) == ["model", "model, weather shuffled"]
    assert later.scores["model"]["f1"].value == pytest.approx(report.scores["model"]["f1"].value)
    assert "that of the model, weather shuffled" in later.trust


def test_a_model_with_leads_forecasts_each_day_from_the_same_weather(data, simulated, tiny, tmp_path):
    report = cllmate.run(out=tmp_path, **data, overrides=tiny | {"examples.leads": 3})
    predicted = json.loads((tmp_path / "predictions.jsonl").read_text().splitlines()[2])
    issued = date.fromisoformat(predicted["date"]) - timedelta(2)
    simulated[1].sel(time=slice(str(issued))).to_netcdf(tmp_path / "known.nc")
    place = predicted["lat"], predicted["lon"]
    forecasts = (bulletin := cllmate.forecast(tmp_path / "model", tmp_path / "known.nc", place=place)).forecasts

    assert [(forecast.lead, forecast.date) for forecast in forecasts] == [(n, issued + timedelta(n)) for n in range(3)]
    assert all(f"{forecast.place}, {forecast.date}" in bulletin.to_html() for forecast in forecasts[::2])
    today, _, later = (forecast.events[0] for forecast in forecasts)
    assert later.probability == pytest.approx(predicted["probabilities"][later.event], rel=1e-4) != today.probability
    skills = [scores["boosted trees"]["skill_any"].value for scores in report.outlook.by_lead]
    assert skills[0] > skills[2]
    assert "Lead 2" in (tmp_path / "report.html").read_text()


def test_both_tables_come_from_variants_that_lack_what_they_name(data, tiny, backbones, tmp_path):
    rivals = {"evaluation.llava": str(backbones / "llava"), "evaluation.vlm": str(backbones / "llava")}
    tables = cllmate.make_tables(out=tmp_path, **data, overrides=tiny | rivals | {"split.test_to": "2020-03-31"})
    report = json.loads((tmp_path / "report.json").read_text())
    first, second = tables.split("Table 2")

    def untouched(run, base, part):
        files = tmp_path / run / "model" / "model.safetensors", backbones / base / "model.safetensors"
        ours, theirs = (next(w for key, w in load_file(file).items() if part in key) for file in files)
        return torch.equal(ours, theirs)

    assert all(name in first for name in ("llava-tuning", "untuned VLM", "top-1 analog", "52.6"))
    assert all(name in second for name in ("no-graph", "no-context", "no-raster", "shuffled"))
    assert "BERTScore is missing" in second
    for name in "no-graph", "no-context", "no-raster", "llava-tuning":
        own = json.loads((tmp_path / name / "report.json").read_text())["scores"]
        assert report["scores"][name] == own["model"]
        assert report["scores"][f"{name}, LLM alone"] == own["LLM alone"] != report["scores"]["LLM alone"]
    assert '"stage1"' in (tmp_path / "full" / "log.jsonl").read_text()
    assert '"stage1"' not in (tmp_path / "no-context" / "log.jsonl").read_text()  # it took that of the first run
    assert untouched("llava-tuning", "llava", "0.mlp.fc1.weight")
    assert not untouched("llava-tuning", "llava", "linear_1.weight")
    assert untouched("no-raster", "dinov2", "0.mlp.fc1.weight")
    assert not untouched("full", "dinov2", "0.mlp.fc1.weight")


def test_a_second_run_redoes_only_what_changed(data, tiny, tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def stages_trained(**changes):
        caplog.clear()
        cllmate.run(out=tmp_path, **data, overrides=tiny | {"split.test_to": "2020-01-31"} | changes)
        return [message.split(":")[0] for message in caplog.messages if ": training " in message]

    assert stages_trained() == ["encoder1", "stage1", "stage2"]
    before, model = file_states(tmp_path / "model", tmp_path / "report.json"), contents(tmp_path / "model")
    assert stages_trained() == []
    assert file_states(tmp_path / "model", tmp_path / "report.json") == before
    shutil.rmtree(tmp_path / "model")
    assert stages_trained() == []
    assert contents(tmp_path / "model") == model
    assert stages_trained(**{"split.test_to": "2020-02-15"}) == []
    assert stages_trained(**{"stage2.lr": 1e-3}) == ["stage2"]
    assert stages_trained(**{"stage1.lr": 1e-3}) == ["stage1", "stage2"]
    assert stages_trained(**{"stage1.lr": 1e-3, "alignment.examples": 100}) == ["alignment", "stage2"]
    model = contents(tmp_path / "model")
    shutil.rmtree(next(tmp_path.glob(".cllmate/*/stage2")))
    shutil.rmtree(tmp_path / "model")
    assert stages_trained(**{"stage1.lr": 1e-3, "alignment.examples": 100}) == ["stage2"]
    assert contents(tmp_path / "model") == model


def test_new_content_and_a_new_training_version_retrain(data, tiny, backbones, tmp_path, caplog, monkeypatch):
    def stages_trained():
        caplog.clear()
        cllmate.run(out=tmp_path / "run", events=events, weather=data["weather"], overrides=tiny | short)
        return [message.split(":")[0] for message in caplog.messages if ": training " in message]

    def edit(file, old, new):
        """Its size and its time stay."""
        before = file.stat()
        file.write_bytes(file.read_bytes().replace(old, new))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    caplog.set_level(logging.INFO)
    events, tower = shutil.copy(data["events"], tmp_path), shutil.copytree(backbones / "dinov2", tmp_path / "tower")
    short = {"split.test_from": "2018-09-01", "split.test_to": "2018-10-31", "model.tower": str(tower)}
    assert stages_trained() == ["encoder1", "stage1", "stage2"]
    edit(tmp_path / "events.jsonl", b'"flooding"', b'"drowning"')  # which is too rare for the encoder
    assert stages_trained() == ["stage1", "stage2"]
    edit(tower / "preprocessor_config.json", b"0.4", b"0.6")
    assert stages_trained() == ["stage2"]
    for module in stages, encoder:
        monkeypatch.setattr(module, "TRAINING_VERSION", module.TRAINING_VERSION + 1)
    (tmp_path / "run" / ".cllmate" / "done").unlink()  # whose key holds our code, which a real change would alter
    assert stages_trained() == ["encoder1", "stage1", "stage2"]


def test_stage_two_starts_from_stage_one(data, tiny, backbones, tmp_path):
    def moved(out, **changes):
        cllmate.train(out=out, **data, overrides=tiny | {"stage2.lr": 1e-12} | changes)
        files = out / "model" / "model.safetensors", backbones / "llm" / "model.safetensors"
        ours, base = (next(w for k, w in load_file(f).items() if "layers.0.mlp.up_proj" in k) for f in files)
        return not torch.allclose(ours, base)

    assert moved(tmp_path / "with")
    assert not moved(tmp_path / "without", **{"stage1.epochs": 0})


def test_event_names_stay_text_in_the_report_and_links_are_optional(simulated, data, tiny, tmp_path):
    events = [event.model_copy(update={"event": f"<b>{event.event}", "causes": ()}) for event in simulated[0]]
    (tmp_path / "events.jsonl").write_text(event_lines(events))
    cllmate.run(out=tmp_path, events=tmp_path / "events.jsonl", weather=data["weather"], overrides=tiny)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_a_run_spares_a_users_folder_and_another_run(data, tiny, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "thesis.txt").write_text("years of work")
    with pytest.raises(InputError, match="CLLMate did not write it"):
        cllmate.run(out=tmp_path, **data, overrides=tiny)
    with FileLock(tmp_path / "busy" / ".cllmate" / ".run.lock"), pytest.raises(InputError, match="Another process"):
        cllmate.run(out=tmp_path / "busy", **data, overrides=tiny)
