"""An xarray Dataset where a weather file would be."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hourly import assert_holds, daily, hourly, running_total, saved, stored

import cllmate
from cllmate import InputError

HOURS = hourly(days=4)


def as_celsius_and_millimetres(hours):
    return hours.assign(
        t2m=(hours.t2m - 273.15).assign_attrs(units="degC"), tp=(hours.tp * 1000).assign_attrs(units="mm")
    )


def in_zone(dataset, zone):
    return dataset.assign_coords(time=dataset.indexes["time"].tz_localize("UTC").tz_convert(zone))


@pytest.mark.parametrize(
    "held",
    [
        lambda hours: hours,
        as_celsius_and_millimetres,
        running_total,
        lambda hours: hours.transpose("longitude", "time", "latitude").sortby("latitude").chunk(time=10),
        lambda hours: hours.convert_calendar("noleap", use_cftime=True),
        lambda hours: in_zone(hours, "America/Chicago"),
        lambda hours: [hours.t2m, hours[["u10", "v10"]], hours[["tp"]]],
    ],
    ids=["plain", "units", "running total", "dask", "calendar", "zone", "several"],
)
def test_a_dataset_gives_the_days_of_its_hours(tmp_path, held):
    assert_holds(cllmate.ingest(held(HOURS), tmp_path / "store"), daily(HOURS))


@pytest.mark.parametrize("options", [{}, {"chunks": {}}, {"decode_cf": False}])
def test_a_slice_of_an_open_file_is_read_as_it_now_is_and_left_unchanged(tmp_path, options):
    hours = hourly(days=4, latitude=np.arange(20.0, 0, -1), longitude=np.arange(20.0))
    packed = {"dtype": "i2", "scale_factor": 1e-3, "add_offset": 290, "_FillValue": -32767}
    as_the_cds = {"dtype": "f4", "zlib": True, "shuffle": True}  # which a file's own chunks are read for
    file = saved(hours, tmp_path / "hours.nc", encoding={"t2m": packed, "u10": as_the_cds, "tp": as_the_cds})
    part = {"time": np.s_[24:], "latitude": np.s_[3:9]}
    with xr.open_dataset(file, **options) as opened:
        before = (given := opened.isel(part)).copy(deep=True)
        assert_holds(cllmate.ingest(given, tmp_path / "store"), daily(hours.isel(part)))
        xr.testing.assert_identical(given, before)
        assert given.tp.encoding["source"] == str(file)


def test_only_the_days_that_are_wanted_of_a_lazy_dataset_are_read(tmp_path):
    def unless_late(block):
        assert block.time[0] < np.datetime64("2021-03-04")
        return block

    lazy = HOURS[["t2m"]].chunk(time=24)
    store = cllmate.ingest(lazy.map_blocks(unless_late, template=lazy), tmp_path / "store", end="2021-03-02")
    assert_holds(store, daily(HOURS)[["t2m"]].isel(time=[0, 1]))


@pytest.mark.parametrize("zone", ["+08:00", "UTC+8"])
def test_the_zone_of_an_opened_file_holds(tmp_path, zone):
    units = {"units": f"hours since 2021-03-01 08:00 {zone}"}
    file = saved(HOURS.assign_coords(time=("time", range(HOURS.time.size), units)), tmp_path / "hours.nc")
    assert_holds(cllmate.ingest(xr.load_dataset(file), tmp_path / "store"), daily(HOURS))


def test_local_days_keep_their_dates(tmp_path):
    days = daily(HOURS).t2m.assign_attrs(units="K")
    local = days.assign_coords(time=days.indexes["time"].tz_localize("Asia/Shanghai"))
    assert_holds(store := cllmate.ingest(local, tmp_path / "store"), days.to_dataset())
    assert set(xr.open_zarr(store).utc_offset.values.flat) == {8}


def test_a_store_that_xarray_opened_is_the_same_weather(tmp_path):
    store = cllmate.ingest(HOURS, tmp_path / "store")
    xr.testing.assert_identical(stored(cllmate.ingest(xr.open_zarr(store), tmp_path / "copy")), stored(store))


@pytest.mark.parametrize(
    ("held", "message"),
    [
        (lambda hours: hours.resample(time="1D").mean(), "tp does not say how much of the day's rain"),
        (lambda hours: hours.assign(t2m=(hours.t2m - 273).assign_attrs(units="K")), "t2m comes to .* no weather does"),
        (lambda hours: hours.drop_attrs(), "Dataset of weather.*unit"),
        (lambda hours: hours.isel(latitude=0), "no latitude axis"),
        (lambda hours: hours.isel(time=np.s_[:0]), "holds none of t2m"),
        (lambda hours: pd.DataFrame({"event": ["hail"]}), "not this DataFrame. If it lists events, give it as events="),
        (lambda hours: None, "must be a path or an xarray.Dataset"),
    ],
)
def test_a_dataset_has_the_checks_of_a_file(tmp_path, held, message):
    with pytest.raises(InputError, match=message):
        cllmate.ingest(held(HOURS), tmp_path / "store")
