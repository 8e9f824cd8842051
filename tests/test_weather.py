"""Daily files, the store and windows."""

from datetime import date

import numpy as np
import pytest
import xarray as xr

from cllmate import InputError, ingest
from cllmate.geography import Box, Point
from cllmate.weather.daily import open_weather
from cllmate.weather.windows import coverage, cut_windows

DAY = date(2020, 1, 1)


def weather(days=40, latitude=range(14, 9, -1), longitude=range(100, 106)):
    """Fields that tell where and when they are: u10 is the latitude, v10 follows the longitude and tp is the day."""
    axes = {"time": np.datetime64(DAY) + np.arange(days), "latitude": list(latitude), "longitude": list(longitude)}
    day, lat, lon = np.meshgrid(np.arange(days, dtype=float), axes["latitude"], axes["longitude"], indexing="ij")
    fields = {"t2m": (280 + lat, "K"), "u10": (lat, "m s**-1"), "v10": (lon % 360 / 10, "m/s"), "tp": (day, "mm")}
    return xr.Dataset({name: (list(axes), a * 1.0, {"units": unit}) for name, (a, unit) in fields.items()}, axes)


def with_attributes(dataset, name, values=None, **attributes):
    return dataset.assign({name: (dataset[name] if values is None else values).assign_attrs(attributes)})


@pytest.fixture
def save(tmp_path):
    def save(dataset, name="weather.nc"):
        dataset.to_netcdf(tmp_path / name)
        return tmp_path / name

    return save


def stored(store):
    return xr.open_zarr(store, consolidated=False, chunks=None).load()


def window(file, box, day=DAY):
    with open_weather(file) as daily:
        return cut_windows(daily, [(day, box)])[0]


SPELLINGS = {
    "as ours": lambda w: w,
    "short axes": lambda w: w.rename(latitude="lat", longitude="lon", time="valid_time"),
    "other names": lambda w: w.rename(t2m="TAS", tp="pr", latitude="Latitude"),
    "south first": lambda w: w.isel(latitude=slice(None, None, -1)),
    "days reversed": lambda w: w.isel(time=slice(None, None, -1)),
    "axes swapped": lambda w: w.transpose("longitude", "time", "latitude"),
    "a height": lambda w: w.expand_dims(height=[2]),
    "stamped at noon": lambda w: w.assign_coords(time=w.time + np.timedelta64(12, "h")),
    "celsius": lambda w: with_attributes(w, "t2m", w.t2m - 273.15, units="degC"),
    "metres": lambda w: with_attributes(w, "tp", w.tp / 1000, units="m", cell_methods="time: sum"),
    "a flux": lambda w: with_attributes(w, "tp", w.tp / 86400, units="kg m-2 s-1"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_file_gives_the_same_store(save, tmp_path, spelling):
    store = stored(ingest(save(SPELLINGS[spelling](weather())), tmp_path / "store.zarr"))
    xr.testing.assert_allclose(store, weather())
    assert [store[name].units for name in ("t2m", "u10", "v10", "tp")] == ["K", "m/s", "m/s", "mm/day"]


FAULTS = {
    "several time steps a day": lambda w: w.assign_coords(time=w.time[0].data + np.arange(40).astype("m8[h]")),
    "one time step a month": lambda w: w.isel(time=[0, 31]),
    "one moment of each day": lambda w: with_attributes(w, "t2m", cell_methods="time: maximum"),
    "has the units 'furlongs'": lambda w: with_attributes(w, "tp", units="furlongs"),
    "whole day's sum": lambda w: with_attributes(w, "tp", units="m"),
    "which no weather does": lambda w: with_attributes(w, "t2m", w.t2m - 273.15, units="K"),
    "none of t2m": lambda w: w[["t2m"]].rename(t2m="d2m"),
    "evenly spaced": lambda w: w.isel(longitude=[0, 1, 5]),
    "one field a day": lambda w: w.expand_dims(member=[1, 2]),
    "no time axis": lambda w: w.isel(time=0, drop=True),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_refused_by_name_and_cause(save, tmp_path, cause):
    with pytest.raises(InputError, match=f"weather.nc.*{cause}"):
        ingest(save(FAULTS[cause](weather())), tmp_path / "store.zarr")
    assert not (tmp_path / "store.zarr").exists()


def test_a_truncated_file_is_refused(save, tmp_path):
    file = save(weather())
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a whole NetCDF file"):
        ingest(file, tmp_path / "store.zarr")


def test_a_store_grows_by_days_and_variables_in_any_order(save, tmp_path):
    whole, store = weather(), tmp_path / "store.zarr"
    late = save(whole[["t2m", "tp"]].isel(time=slice(20, None)), "late.nc")
    ingest(late, store)
    assert set(stored(store)) == {"t2m", "tp"}
    ingest([save(whole[["u10", "v10"]], "wind.nc"), save(whole.isel(time=slice(25)), "early.nc"), late], store)
    xr.testing.assert_allclose(stored(store), whole)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda w: with_attributes(w, "tp", w.tp + 1, units="mm"), "different tp"),
        (lambda w: w.isel(latitude=[0, 1]), "differ in"),
    ],
)
def test_files_that_clash_with_a_store_leave_it_whole(save, tmp_path, other, cause):
    store = ingest(save(weather()), tmp_path / "store.zarr")
    with pytest.raises(InputError, match=cause):
        ingest(save(other(weather()), "other.nc"), store)
    xr.testing.assert_allclose(stored(store), weather())


def test_a_kill_while_a_store_is_swapped_loses_nothing(save, tmp_path):
    store = ingest(save(weather().isel(time=slice(20))), tmp_path / "store.zarr")
    store.rename(tmp_path / ".store.zarr.previous")
    ingest(save(weather().isel(time=slice(20, None)), "late.nc"), store)
    xr.testing.assert_allclose(stored(store), weather())


def test_a_users_own_folder_is_never_replaced(save, tmp_path):
    weather().to_zarr(tmp_path / "mine.zarr", consolidated=False)
    with pytest.raises(InputError, match="CLLMate did not write it"):
        ingest(save(weather(days=2)), tmp_path / "mine.zarr")
    assert stored(tmp_path / "mine.zarr").sizes["time"] == 40


def test_a_region_crops_across_the_date_line(save, tmp_path):
    file = save(weather(days=1, longitude=range(-180, 180)))
    store = stored(ingest(file, tmp_path / "store.zarr", region="11,178,12,-179"))
    assert store.latitude.values.tolist() == [12, 11]
    np.testing.assert_allclose(store.v10[0, 0], [17.8, 17.9, 18, 18.1])
    with pytest.raises(InputError, match="no grid of cells within"):
        ingest(file, tmp_path / "other.zarr", region="50,0,60,10")


def test_a_window_is_centred_and_north_up(save):
    _, u10, v10, tp = window(save(weather()), Point(12.2, 102.8).window(2), date(2020, 2, 5))
    assert u10[:, 0].tolist() == [13, 12, 11]
    np.testing.assert_allclose(v10[0], [10.2, 10.3, 10.4])
    assert (tp == 35).all()


@pytest.mark.parametrize("longitude", [range(360), range(-180, 180)])
@pytest.mark.parametrize(("centre", "expected"), [(0, [35.9, 0, 0.1]), (-180, [17.9, 18, 18.1])])
def test_windows_cross_both_seams(save, longitude, centre, expected):
    fields = window(save(weather(days=1, longitude=longitude)), Point(12, centre).window(2))
    np.testing.assert_allclose(fields[2, 0], expected)


def test_cells_off_the_grid_or_short_of_a_variable_are_missing(save):
    dataset = weather()
    dataset.tp[0, 0, 0] = np.nan
    fields = window(save(dataset), Point(14, 100).window(2))
    assert (np.isfinite(fields) == [[False] * 3, [False, False, True], [False, True, True]]).all()
    assert coverage(fields) == pytest.approx(3 / 9)


def test_windows_need_all_four_variables(save):
    with pytest.raises(InputError, match="no u10, v10"):
        window(save(weather()[["t2m", "tp"]]), Box(10, 100, 14, 105))


def test_real_files_keep_their_values(real_data, tmp_path):
    file = real_data / "weather" / "china_daily_2015.nc"
    xr.testing.assert_allclose(stored(ingest(file, tmp_path / "store.zarr")), xr.load_dataset(file), atol=1e-4)
