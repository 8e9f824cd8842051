"""Forecasts of a period, as NetCDF and as bulletins."""

import csv
import io
import subprocess
import sys
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from PIL import Image

import cllmate
from cllmate import InputError
from cllmate.cli import main
from cllmate.forecasting import cells, outlooks, windows
from cllmate.forecasting.schedule import Schedule
from cllmate.recipes import load_recipe
from cllmate.weather.cube import Cube
from cllmate.weather.daily import open_weather


@pytest.fixture(scope="module")
def forecaster(trained):
    return cllmate.Forecaster.load(trained / "model")


@pytest.fixture(scope="module")
def gapped(simulated, tmp_path_factory):
    """June 2020, without its 10th to 12th."""
    file = tmp_path_factory.mktemp("gapped") / "june.nc"
    simulated[1].sel(time="2020-06").drop_isel(time=[9, 10, 11]).to_netcdf(file)
    return file


@pytest.fixture(scope="module")
def without_encoder(data, tiny, tmp_path_factory):
    short = {"encoder.networks": 0, "examples.leads": 2, "split.test_from": "2018-09-01", "stage2.max_steps": 2}
    return cllmate.train(out=tmp_path_factory.mktemp("windows"), **data, overrides=tiny | short)


def test_the_file_is_cf_netcdf_and_needs_no_llm(trained, gapped, tmp_path):
    code = "import sys, cllmate.cli as c; c.main(standalone_mode=False); sys.exit('transformers' in sys.modules)"
    period = ["--from", "2020-06-01", "--to", "2020-06-30", "--out", tmp_path / "outlook.nc"]
    subprocess.run([sys.executable, "-c", code, "forecast", trained, "--weather", gapped, *period], check=True)
    outlook = xr.load_dataset(tmp_path / "outlook.nc")
    chance, midvale = outlook.chance, outlook.chance.sel(latitude=36, longitude=-152, event="any")

    assert chance.dims == outlook.usual.dims == ("time", "event", "latitude", "longitude")
    assert outlook.Conventions.startswith("CF-")
    assert outlook.time.dt.day.to_numpy().tolist() == list(range(1, 31))
    assert (outlook.latitude.units, list(outlook.latitude)) == ("degrees_north", list(range(44, 27, -1)))
    assert (outlook.longitude.units, list(outlook.longitude)) == ("degrees_east", list(range(-160, -143)))
    assert (outlook.event[0], "rainstorm" in outlook.event, outlook.lead.max()) == ("any", True, 0)
    assert 0 <= chance.min() < chance.max() <= 1
    assert midvale.time.dt.day[midvale.isnull()].to_numpy().tolist() == [
        1,
        10,
        11,
        12,
        13,
    ]  # a day needs the one before
    assert chance.sel(latitude=29, longitude=-152).isnull().all()  # far from any report


def test_a_period_in_parts_has_the_encoder_s_numbers(forecaster, data, monkeypatch):
    monkeypatch.setattr(outlooks, "HELD_DAYS", 3)
    days = [date(2020, 7, 1) + timedelta(i) for i in range(7)]
    with open_weather(data["weather"], extra=forecaster.manifest.recipe.examples.extra) as weather:
        whole = forecaster.encoder.outlook(Cube.of(weather, weather.days[-150:]), days)
    outlook = cllmate.hindcast(forecaster, data["weather"], days[0], days[-1])
    np.testing.assert_array_equal(outlook.chance, whole.chance)
    np.testing.assert_array_equal(outlook.usual, whole.usual)


def test_a_hindcast_as_a_bulletin_has_every_day_and_stays_short(forecaster, gapped):
    bulletin = cllmate.forecast(replace(forecaster, network=None), gapped, start="2020-06-01")
    maps = cllmate.hindcast(forecaster, gapped, "2020-06-01").chance.sel(latitude=36, longitude=-152)
    rows = [row for row in csv.DictReader(bulletin.to_csv().splitlines()) if row["place"] == "around Midvale"]

    assert len({row["date"] for row in rows}) == 30
    for row in rows:
        expected = maps.sel(time=row["date"], event=row["event"] or "any").item()
        assert float(row["event_chance"] or "nan") == pytest.approx(expected, rel=1e-5, nan_ok=True)
    assert {row["level"] for row in rows if row["date"] == "2020-06-11"} == {"risk unknown"}
    assert len(bulletin.table().splitlines()) < 200
    assert bulletin.days_left_out == "These are the 15 worst of 30 days."
    assert bulletin.days[10].headline == "There is no forecast for this day, which is no all-clear."
    assert "Where: everywhere. When: 2020-06-01, 2020-06-10 to 2020-06-13." in bulletin.table()


def test_each_day_has_the_shortest_lead_that_the_weather_allows(gapped):
    examples = load_recipe("small", {"examples.leads": 3}).examples
    with open_weather(gapped) as weather:
        leads = Schedule.of(weather, examples, start="2020-06-08", end="2020-07-02").leads
        assert Schedule.of(weather, examples, end="2020-06-03").days == [date(2020, 6, 2), date(2020, 6, 3)]
        with pytest.raises(InputError, match="from 2020-06-01 to 2020-07-02"):
            Schedule.of(weather, examples, end="2020-07-03")
    assert [leads.get(date(2020, 6, day)) for day in range(9, 15)] == [0, 1, 2, None, None, 0]
    assert [*leads.values()][-3:] == [0, 1, 2]


@pytest.mark.slow
def test_a_model_with_no_encoder_hindcasts_through_its_llm(without_encoder, gapped, monkeypatch):
    period = cllmate.forecast(without_encoder, gapped, None, "midvale", start="2020-06-29", end="2020-07-01").forecasts
    last = cllmate.forecast(without_encoder, gapped, place="midvale").forecasts
    assert [(f.date.day, f.lead, f.chance, f.usual) for f in period] == [
        (day, lead, None, None) for day, lead in [(29, 0), (30, 0), (1, 1)]
    ]
    assert [f.risk for f in period[1:]] == pytest.approx([f.risk for f in last], rel=1e-4)
    with pytest.raises(InputError, match="no encoder"):
        cllmate.hindcast(without_encoder, gapped)
    monkeypatch.setattr(windows, "MAX_HINDCAST", 20)
    with pytest.raises(InputError, match=r"27 forecasts.*up to 20"):
        cllmate.forecast(without_encoder, gapped, None, "midvale", start="2020-06-01", end="2020-07-01")


@pytest.mark.slow
def test_a_model_with_no_encoder_covers_the_region_with_windows_that_have_weather(without_encoder, simulated, tmp_path):
    weather = simulated[1].isel(time=[-2, -1]).copy(deep=True)
    weather.t2m.loc[{"latitude": slice(35, 0)}] = np.nan
    weather.to_netcdf(tmp_path / "north.nc")
    bulletin = cllmate.forecast(without_encoder, tmp_path / "north.nc")
    assert len(bulletin.forecasts) == 2 * 16
    assert {(f.lat, f.is_missing) for f in bulletin.forecasts} == {(42, False), (38, False), (34, False), (30, True)}
    assert [day.date for day in bulletin.days] == sorted({f.date for f in bulletin.forecasts})
    assert bulletin.to_html().count("Map: Risk of a report") == 2
    assert "around Northport" in {forecast.place for forecast in bulletin.forecasts}
    assert "supposing that something is reported" in bulletin.table()
    assert Image.open(io.BytesIO(bulletin.to_png())).width > 500
    named = cllmate.forecast(without_encoder, tmp_path / "north.nc", place=["southbay", "northport", "Dam,-10,20"])
    assert [f.risk is None for f in named.forecasts] == [True, False, True] * 2
    for text in named.table(), named.to_html():
        assert "for lack of weather. Where: Southbay." in text and "region. Where: Dam." in text
    with pytest.raises(InputError, match=r"0% of the area of Southbay.*needs 20%"):
        cllmate.forecast(without_encoder, tmp_path / "north.nc", place="southbay")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--from 2020-06-20 --to 2020-06-02 --out o.nc", "is after the last"),
        ("--from 2020-06-20 --date 2020-06-20", "either a date"),
        ("--from 2020-05-20 --out o.nc", "from 2020-06-01 to 2020-06-30"),
        ("--to 9999-12-31", "9999-12-31 is outside"),
        ("--from June", "The first day: "),
        ("--from 2020-06-10 --to 2020-06-13 --out o.nc", "no weather for 2020-06-10"),
        ("--from 2020-06-01 --out o.csv", "such as outlook.nc"),
        ("--place midvale --out o.nc", "whole map"),
        ("--format nc", "needs --out"),
        ("--out mine.nc", "CLLMate did not write it"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(trained, gapped, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cells, "MAX_FORECASTS", 1000)
    (tmp_path / "mine.nc").write_text("mine")
    words = ["forecast", str(trained), "--weather", str(gapped), *arguments.split()]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code
    assert message in result.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"mine.nc": "mine"}
