"""What the first release stored opens whole, and what it learned and forecast is still what we do.

The release's own code comes from git, and writes the files in a process of its own.
"""

import io
import json
import logging
import os
import shutil
import subprocess
import sys
import tarfile
from datetime import date
from pathlib import Path

import pytest
import torch
import xarray as xr
from loopback import serving
from mock_llm import MockLlm, story
from safetensors.torch import load_file

import cllmate
from cllmate.evaluation.report import Report
from cllmate.events.readers import read_events
from cllmate.events.record import event_lines
from cllmate.training.stage_cache import TRAINING_VERSION

pytestmark = pytest.mark.slow

RELEASE = "ee99164"
WRITER = """
import json, shutil, sys
import cllmate
from llava_raster import loop

def keeping(tensors, file, metadata):
    save(tensors, file, metadata)
    if (file.parent.name, metadata["step"]) == ("stage1", "2"):
        shutil.copy(file, "checkpoint.safetensors")

save, loop.save_file = loop.save_file, keeping
cllmate.ingest("weather.nc", "store.zarr")
cllmate.convert_events("given.jsonl", "events.jsonl")
cllmate.extract("news.jsonl", "extracted.jsonl", "mock", sys.argv[2])
overrides = json.loads(sys.argv[1]) | {"runtime.save_every": 0}
cllmate.run(events="events.jsonl", weather="store.zarr", out="run", overrides=overrides)
cllmate.export("run", "export")
open("bulletin.json", "w").write(cllmate.forecast("run", "store.zarr", "2018-10-15").to_json())
"""


@pytest.fixture(scope="module")
def settings(tiny):
    """Of those keys that the release had."""
    known = {key: value for key, value in tiny.items() if not key.startswith("encoder") and "max_steps" not in key}
    return known | {
        "stage1.batch": 2,
        "stage2.epochs": 12,
        "split.test_from": "2018-09-01",
        "split.test_to": "2018-10-31",
    }


@pytest.fixture(scope="module")
def stored(simulated, settings, tmp_path_factory):
    source, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy has no git history with {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(source)

    # Two reports from abroad show that the catalogue was kept throughout, as the release took for granted.
    events, weather = [e for e in simulated[0] if e.date > date(2018, 2, 5)], simulated[1].isel(time=slice(330))
    days = date(2018, 1, 1), date(2018, 8, 31)
    abroad = [events[0].model_copy(update={"id": str(day), "date": day, "lat": 0.0, "effects": ()}) for day in days]
    own_keys = json.loads(event_lines(abroad[:1])) | {"id": "x", "time": "evening", "approximate": "very", "effects": 3}
    (folder / "given.jsonl").write_text(event_lines(abroad + events) + json.dumps(own_keys))
    weather.to_netcdf(folder / "weather.nc")
    (folder / "news.jsonl").write_text(json.dumps({"date": "2021-07-20", "content": story()}))
    with serving(MockLlm()) as server:
        command = [sys.executable, "-c", WRITER, json.dumps(settings), server.url]
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(source)}, check=True)
    return folder


@pytest.fixture
def copied(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "copy")


def losses(run):
    lines = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return {(line["stage"], line["step"]): line["loss"] for line in lines if "loss" in line}


def test_a_store_keeps_its_days_and_takes_more(copied, simulated, tmp_path):
    simulated[1].isel(time=slice(330, 340)).to_netcdf(tmp_path / "more.nc")
    grown = xr.open_zarr(cllmate.ingest(tmp_path / "more.nc", copied / "store.zarr"))
    for name, values in simulated[1].isel(time=slice(340)).items():
        assert (grown[name].to_numpy() == values.to_numpy()).all()


def test_event_lines_keep_every_key(stored):
    text = (stored / "events.jsonl").read_text()
    assert list(map(json.loads, event_lines(read_events(stored / "events.jsonl")).splitlines())) == [
        json.loads(line) for line in text.splitlines()
    ]


@pytest.mark.parametrize("model", ["run", "export"])
def test_a_model_and_its_archive_give_the_forecasts_that_they_gave(stored, model):
    def said(bulletin):
        kept = ("lat", "lon", "risk", "level", "events", "chains", *(["similar"] if model == "run" else []))
        forecasts = [{key: forecast[key] for key in kept} for forecast in json.loads(bulletin)["forecasts"]]
        assert any(forecast["events"] for forecast in forecasts)
        return [
            own | {"events": [(e["event"], e["probability"], e["also"]) for e in own["events"]]} for own in forecasts
        ]

    now = cllmate.forecast(stored / model, stored / "store.zarr", "2018-10-15")
    assert said(now.to_json()) == said((stored / "bulletin.json").read_text())
    assert bool(now.forecasts[0].similar) == (model == "run")


def test_a_journal_spares_the_llm_its_questions(copied):
    with serving(MockLlm()) as server:
        funnel = cllmate.extract(copied / "news.jsonl", copied / "extracted.jsonl", "mock", server.url)
    assert (server.paths, funnel.relevant) == ([], 1)


def test_a_checkpoint_resumes_to_the_weights_that_its_run_reached(stored, settings, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    inputs = {"events": stored / "events.jsonl", "weather": stored / "store.zarr", "overrides": settings}
    cllmate.train(out=tmp_path, **inputs, stage=1)
    (weights,) = tmp_path.glob(".cllmate/*/stage1/trained.safetensors")
    weights.unlink()
    shutil.copy(stored / "checkpoint.safetensors", weights.parent)
    cllmate.train(out=tmp_path, **inputs, stage=1)
    assert "stage1: resuming after step 2" in caplog.messages
    torch.testing.assert_close(load_file(weights), load_file(next(stored.glob("run/.cllmate/*/stage1/trained*"))))


def test_its_run_and_its_export_are_written_again_and_without_an_encoder_are_the_same(stored, copied, settings):
    (copied / "run" / "log.jsonl").unlink()
    report = cllmate.run(
        events=copied / "events.jsonl",
        weather=copied / "store.zarr",
        out=copied / "run",
        overrides=settings | {"encoder.networks": 0},
    )
    cllmate.export(copied / "run", copied / "export")

    assert losses(copied / "run") == losses(stored / "run")
    assert {stage for stage, _ in losses(stored / "run")} == {"stage1", "stage2"}
    assert report.scores["model"].items() >= Report.found_in(stored / "run").scores["model"].items()


def test_the_training_version_stands_for_these_losses(trained):
    """Other losses need a new version, or users' cached stages would pass for what we train now."""
    tenth = {stage: loss for (stage, step), loss in losses(trained).items() if step == 10}
    pinned = {"encoder1": 0.01496, "alignment": 2.933, "stage2": 4.158}
    assert (TRAINING_VERSION, tenth) == (2, pytest.approx(pinned, rel=0.02))
