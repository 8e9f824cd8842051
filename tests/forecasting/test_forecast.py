"""Forecasts from a saved model, through the function and the command."""

import csv
import html
import io
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from example_data import dataset_from
from PIL import Image

import cllmate
from cllmate import InputError
from cllmate.cli import main
from cllmate.evaluation.report import Report
from cllmate.forecasting.wording import Links, named_once
from cllmate.geo.geometry import Box
from cllmate.models.archive import Amount, Archive
from cllmate.models.encoder import Encoder
from cllmate.models.outlook import Outlook
from cllmate.models.predictor import Prediction

PLACES = ["--place", "midvale", "--place", "41.3,-156.4"]
CALM = "2020-08-10"


@pytest.fixture(scope="module")
def forecaster(trained):
    return cllmate.Forecaster.load(trained / "model")


@pytest.fixture(scope="module")
def storm(simulated):
    """Midvale's wettest day."""
    return simulated[1].tp.sel(latitude=36, longitude=-152, time=slice("2020-06-01", None)).idxmax().dt.date.item()


def fix_outlook(monkeypatch, events, chance, usual):
    """Have every encoder give these numbers in every cell."""

    def outlook(encoder, weather, days, lead):
        lattice = encoder.facts.lattice
        maps = (np.tile(np.float32(own)[:, None, None], (1, 1, *lattice.shape)) for own in (chance, usual))
        return Outlook(lattice, events, days, [lead], *maps, least=0.02)

    monkeypatch.setattr(Encoder, "outlook", outlook)


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_a_moved_model_forecasts_alone_what_the_run_predicted(trained, backbones, data, tmp_path):
    shutil.copytree(trained / "model", tmp_path / "moved")
    store = cllmate.ingest(data["weather"], tmp_path / "store.zarr")
    predicted = json.loads((trained / "predictions.jsonl").read_text().splitlines()[3])
    hidden = backbones.rename(tmp_path / "hidden")
    try:
        bulletin = cllmate.forecast(tmp_path / "moved", store, predicted["date"], (predicted["lat"], predicted["lon"]))
    finally:
        hidden.rename(backbones)
    (own,) = bulletin.forecasts
    given_report = {named.event: named.probability for named in own.events + own.consequences}
    assert given_report == pytest.approx({name: predicted["probabilities"][name] for name in given_report}, rel=1e-3)
    assert predicted["events"][0] in given_report


def test_a_storm_raises_the_risk_and_is_named(forecaster, data, simulated):
    rain = simulated[1].tp.sel(latitude=36, longitude=-152, time=slice("2020-06-01", "2020-09-20"))
    days = [rain.idxmax(), rain.idxmin()]
    wet, dry = (
        cllmate.forecast(forecaster, data["weather"], str(d.dt.date.item()), "Midvale").forecasts[0] for d in days
    )
    assert wet.risk > 1 > dry.risk
    assert wet.events[0].event in ("typhoon", "rainstorm")


def test_a_place_has_the_numbers_of_its_cell_in_every_format(trained, forecaster, data, storm, tmp_path):
    def printed(form, *places):
        return command(
            "forecast", trained / "model", "--weather", data["weather"], "--date", storm, "--format", form, *places
        ).stdout

    forecasts = json.loads(printed("json", *PLACES))["forecasts"]
    features, table = json.loads(printed("geojson", *PLACES))["features"], printed("table", *PLACES)
    rows = list(csv.DictReader(printed("csv", *PLACES).splitlines()))
    cells = {f.area: f for f in cllmate.forecast(forecaster, data["weather"], storm).forecasts}
    printed("nc", "--out", tmp_path / "day.nc")
    maps = xr.load_dataset(tmp_path / "day.nc").sel(time=str(storm))

    assert [f["area"] for f in forecasts] == [[35.5, -152.5, 36.5, -151.5], [40.5, -156.5, 41.5, -155.5]]
    assert [feature["properties"] for feature in features] == forecasts
    assert [feature["geometry"]["coordinates"] for feature in features] == [[-152, 36], [-156.4, 41.3]]
    for forecast in forecasts:
        area = Box(*forecast["area"])
        cell, on_map = cells[area], maps.sel(latitude=area.centre.lat, longitude=area.centre.lon)
        assert (forecast["chance"], forecast["usual"], forecast["level"]) == (cell.chance, cell.usual, cell.level)
        by_name = {e["event"]: e["chance"] for e in forecast["events"]}
        assert [e.chance for e in cell.events] == pytest.approx([by_name[e.event] for e in cell.events], rel=1e-3)
        for named in {"event": "any"} | forecast, *(e for e in forecast["events"] if e["event"] in maps.event):
            own = on_map.sel(event=named["event"])
            assert (named["chance"], named["usual"]) == (own.chance, own.usual)
            assert named["risk"] == pytest.approx(own.chance / own.usual)
    pairs = [(f, e) for f in forecasts for e in f["events"] + f["consequences"]]
    for row, (f, e) in zip(rows, pairs, strict=True):
        assert (row["place"], row["event"]) == (f["place"], e["event"])
        for key in "chance", "usual", "risk":
            assert (float(row[key]), float(row[f"event_{key}"])) == pytest.approx((f[key], e[key]), rel=1e-5)
        assert float(row["probability_given_report"]) == pytest.approx(e["chance"] / f["chance"], abs=1e-4)
    assert "probability" not in rows[0]
    assert f"{forecasts[0]['events'][0]['chance']:.0%}  {forecasts[0]['events'][0]['event']} (usually" in table
    assert "Brier skill" in table
    assert "news" not in table
    assert "Brier skill" in rows[0]["notes"]


@pytest.mark.parametrize(
    ("chance", "usual", "level", "listed"),
    [
        # any, hail, wind, rain, tornado, snow
        ([0.6, 0.5, 0.3, 0.2, 0.04, 0.05], [0.4, 0.3, 0.2, 0.2, 0.01, 0.04], "raised risk", "hail wind rain tornado"),
        ([0.3, 0.2, 0.2, 0.15, 0.11, 0.05], [0.9] * 6, "about the usual risk", "hail wind rain tornado"),
        ([0.05, 0.01, 0.01, 0.01, 0, 0], [0.02] * 6, "raised risk", "hail wind rain"),
        ([0.015, 0.001, 0.002, 0.003, 0.004, 0.005], [0.001] * 6, "no raised risk", "snow tornado rain"),
    ],
)
def test_all_that_is_likely_or_raised_is_listed_and_sets_the_level(
    forecaster, data, monkeypatch, chance, usual, level, listed
):
    fix_outlook(monkeypatch, ("any", "hail", "wind", "rain", "tornado", "snow"), chance, usual)
    (forecast,) = cllmate.forecast(forecaster, data["weather"], None, "midvale", start=CALM, end=CALM).forecasts
    assert (forecast.level, [named.event for named in forecast.events]) == (level, listed.split())


def test_the_llm_adds_rare_names_and_changes_no_number_of_the_encoder(forecaster, data, monkeypatch):
    fix_outlook(monkeypatch, ("any", "flood", "flooding"), [0.5, 0.3, 0.2], [0.1, 0.05, 0.04])
    said = {"flood": 0.9, "landslide": 0.3, "floods": 0.1, "dam break": 0.06, "fog": 0.01, "deaths": 0.002}
    monkeypatch.setattr(cllmate.Forecaster, "predict", lambda *_: [Prediction(events=["flood"], probabilities=said)])
    manifest = forecaster.manifest.model_copy(
        update={"reports": 100, "vocabulary": {"landslide": 4, "fog": 9, "deaths": 1}}
    )
    (forecast,) = cllmate.forecast(replace(forecaster, manifest=manifest), data["weather"], CALM, "midvale").forecasts
    assert [(e.event, round(e.chance, 4), round(e.usual, 4), e.also) for e in forecast.events] == [
        ("flood", 0.3, 0.05, ["floods"]),
        ("flooding", 0.2, 0.04, []),
        ("landslide", 0.15, 0.004, []),
        ("dam break", 0.03, 0.0005, []),
    ]
    assert [(e.event, e.chance) for e in forecast.consequences] == [("deaths", pytest.approx(0.001))]


def test_a_name_cannot_become_a_spreadsheet_formula(forecaster, data):
    bulletin = cllmate.forecast(forecaster, data["weather"], place="midvale")
    bulletin.forecasts[0] = replace(bulletin.forecasts[0], place="=1+1")
    row = next(csv.DictReader(bulletin.to_csv().splitlines()))
    assert (row["place"], row["lon"]) == ("'=1+1", "-152.0")


def test_a_place_with_no_forecast_is_named_in_every_format_and_spares_the_others(forecaster, data):
    bulletin = cllmate.forecast(forecaster, data["weather"], CALM, ["Buoy,29,-152", "Dam,-10,20", "36,-152"])
    far, outside, near = bulletin.forecasts
    for own in far, outside:
        assert (own.level, own.chance, own.usual, own.risk, own.events) == ("risk unknown", None, None, None, [])
    assert outside.area.contains(-10, 20)
    assert near.chance and not near.caution
    assert str(bulletin.days[0]).endswith("There is no forecast for 2 of these places.")
    for text in bulletin.table(), bulletin.to_json(), bulletin.to_csv(), bulletin.to_geojson(), bulletin.to_html():
        assert all(words in text for words in ("Buoy", "no training event was reported", "Dam", "outside the model"))
    assert Image.open(io.BytesIO(bulletin.to_png())).width > 500
    with pytest.raises(InputError, match="Leave out the places"):
        bulletin.to_xarray()


def test_the_whole_region_has_every_cell_and_leads_with_its_worst_area(forecaster, data, storm):
    bulletin = cllmate.forecast(forecaster, data["weather"], storm)
    outlook, (day,), table = (
        cllmate.hindcast(forecaster, data["weather"], storm, storm),
        bulletin.days,
        bulletin.table(),
    )
    chances, frame = outlook.chance.sel(event="any")[0].to_series().dropna().to_dict(), bulletin.to_pandas()

    assert {(f.lat, f.lon): f.chance for f in bulletin.forecasts} == chances
    assert frame.groupby(["lat", "lon"]).chance.first().to_dict() == chances
    assert len(frame) == len(bulletin.to_csv().splitlines()) - 1
    xr.testing.assert_equal(bulletin.to_xarray(), outlook)
    assert day.headline.startswith("Raised risk of") and "around Midvale" in day.headline
    assert table.splitlines()[:3] == [f"{storm:%a} {storm}  {day}", "", f"  1. {day.areas[0]}"]
    assert day.areas[0].name == "around Midvale"
    assert f"Of {len(chances)} forecasts" in table
    assert f"no forecast for {17 * 17 - len(chances)} of the region's 289 cells" in bulletin.to_csv()
    assert {bulletin.worst_of(day, area).point for area in bulletin.shown(day)} == {
        forecast.point for forecast in bulletin.forecasts if forecast.similar
    }
    assert bulletin.to_html().count('<details class="area">') == len(bulletin.shown(day))
    assert day.headline in repr(bulletin) and len(repr(bulletin)) < 250


def test_a_consequence_has_its_chance_its_chain_and_its_amounts_in_every_format(
    forecaster, data, monkeypatch, tmp_path
):
    fix_outlook(monkeypatch, ("any", "injuries", "hail", "tornado"), [0.8, 0.6, 0.5, 0.2], [0.1, 0.01, 0.1, 0.01])
    monkeypatch.setattr(Archive, "amounts", lambda *_: [{"injuries": Amount(2, 15, 100)}])
    monkeypatch.setattr(cllmate.Forecaster, "predict", lambda *_: [Prediction(events=[], probabilities={})])
    facts = {
        "graph": {"hail": {"injuries": 60}, "tornado": {"injuries": 30}, "injuries": {}},
        "vocabulary": {"hail": 6000, "tornado": 200, "injuries": 90},
        "source": "news",
    }
    model = replace(forecaster, manifest=forecaster.manifest.model_copy(update=facts))
    bulletin = cllmate.forecast(model, data["weather"], CALM, "midvale")
    (said,), row = json.loads(bulletin.to_json())["forecasts"], [*csv.DictReader(bulletin.to_csv().splitlines())][-1]

    assert [named["event"] for named in said["events"]] == ["hail", "tornado"]
    assert [(c["event"], round(c["chance"], 2), c["chain"], c["typical"], c["bad"]) for c in said["consequences"]] == [
        ("injuries", 0.6, {"events": ["tornado", "injuries"], "reports": [30]}, 2, 15)
    ]
    assert [row[key] for key in ("kind", "event", "event_chance", "event_chain", "typical", "bad")] == (
        ["consequence", "injuries", "0.6", "tornado -> injuries (reported 30 times)", "2", "15"]
    )
    assert bulletin.days[0].headline == "Raised risk of tornado (20%) and hail (50%) at Midvale."
    for text in bulletin.table(), bulletin.to_html():
        assert "typically 2 injured, and 15 in a bad case (100 similar past days)" in text
        assert "in the news" in text
    (exported,) = cllmate.forecast(replace(model, folder=tmp_path), data["weather"], CALM, "midvale").forecasts
    assert [(own.chain.events[0], own.typical) for own in exported.consequences] == [("tornado", None)]


def test_a_list_of_places_comes_from_a_file(trained, data, tmp_path):
    (tmp_path / "places.csv").write_text(
        'Name,Lat,Lon\r\nMIDVALE,,\r\n\r\n"41,-156"\r\nBuoy,31,-147', encoding="utf-8-sig"
    )
    printed = command("forecast", trained, "--weather", data["weather"], "--places", tmp_path / "places.csv").stdout
    assert "Midvale" in printed
    assert "Buoy  (30.5N 147.5W" in printed
    assert "41.00N 156.00W, near Northport" in printed


def test_names_stay_text_in_the_page(forecaster, data):
    bulletin = cllmate.forecast(forecaster, data["weather"], place="midvale")
    bulletin.forecasts[0] = replace(bulletin.forecasts[0], place="<script>$^$")
    assert "<script" not in (page := bulletin.to_html())
    assert "&lt;script&gt;" in page
    assert "http" not in re.sub(r'base64,[^"]*', "", page)
    assert "<style" not in (inline := bulletin._repr_html_())
    assert html.unescape(inline.split('srcdoc="')[1].split('"')[0]) == page


def test_a_calm_day_is_all_clear_but_extreme_weather_never_is(forecaster, simulated, tmp_path, monkeypatch):
    calm = simulated[1].sel(time=slice("2020-04-14", "2020-04-15")).copy(deep=True)
    calm.tp[:], calm.u10[:], calm.v10[:] = 0, 3, 0
    calm.to_netcdf(tmp_path / "calm.nc")
    calm.t2m[:] = simulated[1].t2m.sel(time=slice("2019-12-31")).quantile(0.997, "time")
    calm.to_netcdf(tmp_path / "hot.nc")
    names = "any", "rainstorm", "hail", "fog", "heat wave"
    fix_outlook(monkeypatch, names, [0.001] * 5, [0.01] * 5)  # so that only the weather decides
    clear, hot = (cllmate.forecast(forecaster, tmp_path / f"{n}.nc", place="northport") for n in ("calm", "hot"))
    assert [(f.level, f.extremes) for f in clear.forecasts + hot.forecasts] == [
        ("no raised risk", []),
        ("extreme weather", ["heat"]),
    ]
    assert hot.days[0].headline == "Extreme heat at Northport."
    assert [named.event for named in hot.forecasts[0].events] == ["rainstorm", "hail", "fog", "heat wave"]
    assert "heat wave" not in clear.table()
    assert next(csv.DictReader(hot.to_csv().splitlines()))["extremes"] == "heat"
    assert "Hotter than 99 days in 100" in hot.to_html()
    assert "only 2 of the 30 days up to 2020-04-15" in clear.table()


def test_a_storm_comes_with_its_chain_and_with_past_storms(forecaster, data, storm):
    (storm,) = cllmate.forecast(forecaster, data["weather"], storm, "midvale").forecasts
    assert all(forecaster.manifest.graph[c.events[0]][c.events[1]] == c.reports[0] for c in storm.chains)
    assert "rainstorm -> flooding" in " ".join(map(str, storm.chains))
    assert all({"rainstorm", "typhoon", "strong winds"} & set(day.events) for day in storm.similar)
    assert all(day.date.year < 2020 for day in storm.similar)


def test_the_saved_archive_finds_each_past_day_by_its_own_weather(forecaster, data):
    past = dataset_from(forecaster.manifest.recipe, **data).with_events("train")
    assert [found[0].day for found in forecaster.archive.nearest(past)] == [example.spot.day for example in past]


def test_one_thing_is_named_once_and_its_links_are_added_up():
    chances = {"heavy rain": 0.5, "floods": 0.4, "heavy rainfall": 0.3, "flooding": 0.1, "fog": 0.05}
    named = named_once(Prediction(events=list(chances)[:3], probabilities=chances))
    assert [(e.event, round(e.probability, 2), e.also) for e in named] == [
        ("heavy rain", 0.65, ["heavy rainfall"]),
        ("floods", 0.46, ["flooding"]),
    ]
    graph = {"heavy rain": {"flooding": 3, "fog": 9}, "heavy rainfall": {"floods": 2}, "flooding": {"road closure": 2}}
    assert (
        str(Links(graph).chains(["floods", "heavy rain"])[0])
        == "heavy rain -> floods -> road closure (reported 5 and 2 times)"
    )


def test_a_place_with_too_little_weather_is_unknown(forecaster, simulated, tmp_path):
    weather = simulated[1].isel(time=[-2, -1]).copy(deep=True)
    weather.t2m.loc[{"latitude": slice(38, 0)}] = np.nan
    weather.to_netcdf(tmp_path / "north.nc")
    bulletin = cllmate.forecast(forecaster, tmp_path / "north.nc", place=["midvale", "northport"])
    assert [(f.chance is None, f.coverage) for f in bulletin.forecasts] == [(True, 0), (False, 1)]
    assert bulletin.forecasts[0].level == "risk unknown"
    region = cllmate.forecast(forecaster, tmp_path / "north.nc")
    assert {f.level for f in region.forecasts if f.lat < 38} == {"risk unknown"}
    assert "There is no forecast, for lack of weather. Where: " in region.table()


def test_a_forecast_from_a_finer_grid_is_that_of_the_training_grid(forecaster, data, simulated, tmp_path):
    weather = simulated[1].sel(time=slice("2020-07-12", "2020-08-10"))
    weather.interp(latitude=np.arange(44, 27.9, -0.25), longitude=np.arange(-160, -143.9, 0.25)).to_netcdf(
        tmp_path / "fine.nc"
    )
    weather.isel(latitude=slice(None, None, 4), longitude=slice(None, None, 4)).to_netcdf(tmp_path / "coarse.nc")
    usual, fine, coarse = (
        cllmate.forecast(forecaster, file, "2020-08-10", "midvale").forecasts[0]
        for file in (data["weather"], tmp_path / "fine.nc", tmp_path / "coarse.nc")
    )
    assert fine.risk == pytest.approx(usual.risk, rel=0.1)
    assert (fine.events[0].event, fine.caution) == (usual.events[0].event, None)
    assert "a cell every 2 degrees" in coarse.caution


@pytest.mark.parametrize(
    ("name", "factor", "mark"),
    [("tp", 24, "Check its units"), ("tp", 1 / 24, "Check its units"), ("u10", 4, "windier than any")],
)
def test_weather_unlike_that_of_training_is_marked(forecaster, simulated, tmp_path, name, factor, mark):
    weather = simulated[1].sel(time=slice("2020-07-01", "2020-08-10")).copy(deep=True)
    weather[name].values *= factor
    weather.to_netcdf(tmp_path / "odd.nc")
    stormiest = str(abs(weather.u10[1:]).sel(latitude=36, longitude=-152).idxmax().dt.date.item())
    assert mark in cllmate.forecast(forecaster, tmp_path / "odd.nc", stormiest, "midvale").table()


def test_weather_of_another_region_is_refused(forecaster, simulated, tmp_path):
    weather = simulated[1].isel(time=[-2, -1])
    weather.assign_coords(longitude=weather.longitude + 100).to_netcdf(tmp_path / "atlantic.nc")
    with pytest.raises(InputError, match=r"atlantic.nc \(28.0N 60.0W.*no weather where the model can forecast"):
        cllmate.forecast(forecaster, tmp_path / "atlantic.nc")


def test_a_missing_day_of_history_is_refused(forecaster, data):
    with pytest.raises(InputError, match=r"no weather for 2017-12-31.*reads 2 days.*a day of 2018-01-02 to"):
        cllmate.forecast(forecaster, data["weather"], "2018-01-01")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("forecast {model} --weather {weather} --date 1999-01-01", "no weather for 1999-01-01. It has 2018-01-01 to"),
        ("forecast {model} --weather {weather} --place -10,20", "outside the model's region"),
        ("forecast {out} --weather {weather}", "is not a model"),
        ("forecast {model} --weather {events}", "not a weather file"),
        ("run --out {out} --events {events}", "both --events and --weather"),
        ("run medium --out {out} --sample", "no recipe medium"),
        ("run --out {out} --sample --set epochs", "KEY=VALUE"),
        ("run --out {out} --events {events} --weather {weather} --set split.test_from=2030-01-01", "test period"),
        ("run --out {out} --events {events} --weather {weather} --set model.tower={out}", "Cannot build the model"),
        ("evaluate --events {events} --weather {weather} --out {out}", "nothing to score"),
        ("evaluate {model} --events {events} --weather {weather} --out {out} --set scope=region", "its own recipe"),
        ("evaluate --vlm {out} --events {events} --weather {weather} --out {out}", "Cannot load the vision"),
        ("run --out {out} --sample --set evaluation.categories={events}", "cannot be read as TOML"),
        ("events {events} --out {events}/below", "events.jsonl"),
    ],
)
def test_a_mistake_exits_with_a_message(trained, data, tmp_path, arguments, message):
    result = command(*(word.format(model=trained / "model", out=tmp_path, **data) for word in arguments.split()))
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_what_comes_of_simulated_events_says_so(trained, data):
    assert "simulated test examples" in Report.found_in(trained).table()
    assert "simulated" in command("forecast", trained, "--weather", data["weather"], "--place", "midvale").stdout


def test_commands_that_need_no_model_never_import_torch(data, trained, tmp_path):
    def without_torch(*arguments):
        code = "import sys, cllmate.cli as c; c.main(standalone_mode=False); sys.exit('torch' in sys.modules)"
        return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True, cwd=tmp_path)

    without_torch("ingest", data["weather"], "--out", "store.zarr")
    without_torch("events", data["events"], "--out", "events.jsonl")
    assert "examples" in without_torch("dataset", "--events", "events.jsonl", "--weather", "store.zarr", "--out", "d")
    rivals = ["--predictions", trained / "predictions.jsonl", "--set", "evaluation.bertscore=", "--out", "scores"]
    assert "climatology" in without_torch("evaluate", "--events", "events.jsonl", "--weather", "store.zarr", *rivals)
    assert "rainstorm can cause flooding" in without_torch("graph", "--text", "--events", "events.jsonl")
