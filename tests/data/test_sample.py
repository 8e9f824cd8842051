"""The sample that ships in the package."""

import shutil
import subprocess
import sys
import zipfile
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import cllmate
from cllmate import InputError
from cllmate.commands.inputs import Sources
from cllmate.data.sample import PACKAGED, write_sample


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_it_has_the_oklahoma_outbreak_and_weather_for_every_day(tmp_path):
    events, weather = write_sample(tmp_path)
    outbreak = pd.read_csv(events).query("date == '2010-05-10' and event == 'tornado' and place.str.endswith('OK')")
    assert outbreak.deaths.sum() == 3
    assert xr.load_dataset(weather).indexes["time"].equals(pd.date_range("2002-01-01", "2010-12-31"))
    assert "National Weather Service" in (tmp_path / "CREDITS.md").read_text()


@pytest.mark.slow
def test_its_values_are_those_of_its_source(real_data, tmp_path):
    events, weather = write_sample(tmp_path)
    inside = "29.5 <= latitude <= 40.5 and -104.5 <= longitude <= -91.5"
    source = pd.read_csv(real_data / "us/events.csv.gz").query(inside)
    pd.testing.assert_frame_equal(pd.read_csv(events), source.reset_index(drop=True))
    for year, ours in xr.load_dataset(weather).groupby("time.year"):
        xr.testing.assert_equal(ours, xr.load_dataset(real_data / f"us/weather/us_daily_{year}.nc").sel(ours.coords))


@pytest.mark.slow
def test_a_wheel_carries_it_in_under_5_mb(tmp_path):
    ours = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs")
    shutil.copytree(Path(__file__).parents[2], tmp_path / "source", ignore=ours)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path / "source", check=True, capture_output=True)
    shipped = contents(zipfile.Path(*tmp_path.glob("*.whl"), "cllmate/data/southern_plains/"))
    assert shipped == contents(PACKAGED)
    assert sum(map(len, shipped.values())) <= 5_000_000


@pytest.mark.parametrize(
    ("overrides", "first"),
    [
        ({}, date(2010, 1, 1)),
        ({"split.train_from": "2008-01-01", "split.test_to": "2010-06-30"}, date(2010, 1, 1)),
        ({"split.test_from": "2009-01-01"}, date(2009, 1, 1)),
        ({"split.test_to": "2009-12-31"}, None),
        ({"split.train_from": "2010-01-01"}, None),
    ],
)
def test_its_test_period_is_2010_where_the_split_allows(overrides, first):
    assert Sources(None, None, sample=True).settings("small", overrides).split.test_from == first
    assert Sources("events.csv", "weather.nc").settings("small", None).split.test_from is None


def test_a_missing_file_is_restored_and_a_users_own_stays(tmp_path):
    events, _ = write_sample(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    events.unlink()
    write_sample(tmp_path)
    assert contents(tmp_path) == before


def test_a_run_folder_with_a_simulated_sample_is_refused_and_left_whole(data, tmp_path):
    before = contents(shutil.copytree(data["weather"].parent, tmp_path / "sample"))
    with pytest.raises(InputError, match=r"weather\.nc is not this version's sample.*another --out"):
        cllmate.run(sample=True, out=tmp_path)
    assert contents(tmp_path / "sample") == before


def test_an_edited_table_is_neither_replaced_nor_taken_for_the_sample(tmp_path):
    events, _ = write_sample(tmp_path)
    events.write_text(edited := events.read_text().replace("tornado", "twister"))
    with pytest.raises(InputError, match=r"events\.csv is not this version's sample.*--events and --weather"):
        write_sample(tmp_path)
    assert events.read_text() == edited
