"""The variables of a NetCDF file or a zarr store as layers: on what axes they lie, and how they are read."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from cllmate.errors import InputError
from cllmate.weather.conventions import ReadOptions, unit_of
from cllmate.weather.layer import HOUR, Contents, Layer, oriented, reading
from cllmate.weather.readers.datasets import Datasets
from cllmate.weather.readers.deflated import DeflatedChunks
from cllmate.weather.readers.provenance import Provenance
from cllmate.weather.readers.rain import daily_factor, is_hourly_mean, like_era5, sampling
from cllmate.weather.readers.timing import Timing
from cllmate.weather.readers.variables import find_variables

AXIS_NAMES = {"latitude": ("latitude", "lat"), "longitude": ("longitude", "lon")}
AXIS_UNITS = {"latitude": "degrees?_?n(orth)?", "longitude": "degrees?_?e(ast)?"}
CELLS_A_SLAB = 8_000_000  # read at once, where the file's own chunks are no larger
MAX_CELLS_A_SLAB = 32_000_000
# WeatherBench 2 drops the attributes of some variables, which keep ERA5's names and units.
ERA5_UNITS = {
    "2m_temperature": "K",
    "10m_([uv]_component_of_wind|wind_speed)": "m/s",
    r"total_precipitation_\d+hr": "m",
}
MAX_FLAGS = 10  # distinct values outside the valid range. More are weather, and the range is out of date.


def netcdf_contents(groups: Datasets, file: str, options: ReadOptions) -> Contents:
    """The layers of our variables and of the extra ones, in whichever groups they are."""
    layers = []
    unread: dict[str, str] = {}
    for path, dataset in groups.items():
        label = file if path == "/" else f"{file}[{path[1:].replace('/', '.')}]"
        variables = find_variables(dataset, label, options.extra)
        found = {name: about for name, about in variables.items() if about.array.ndim >= 2 or path == "/"}
        layers += [_layer(about, name, path, options) for name, about in found.items()]
        others = dataset.drop_vars([about.array.name for about in found.values()]).data_vars
        unread |= {str(key): str(array.attrs.get("units")) for key, array in others.items() if array.ndim >= 3}
    return Contents([layer for layer in layers if layer.frames], unread)


def _layer(
    about: Provenance, name: str, group: str, options: ReadOptions, series: NDArray[np.int64] | None = None
) -> Layer:
    array, file = about.array, about.file
    _require_unprojected(about)
    latitude, longitude = (_axis(array, axis, file) for axis in AXIS_NAMES)
    with reading(file):
        timing = Timing(about, name, options, series)
    axes = [*timing.dimensions, *latitude.dims, *longitude.dims]
    others = {dimension: size for dimension, size in array.sizes.items() if dimension not in [*axes, "expver"]}
    if len(set(axes)) < len(axes) or any(size > 1 for size in others.values()):
        raise InputError(f"{file}: {array.name} lies on {dict(array.sizes)}. Keep one member and level, on a grid.")
    versions = np.argsort(array["expver"].to_numpy()).tolist() if "expver" in array.dims else []
    lazy = LazyVariable(about, array.variable.isel(dict.fromkeys(others, 0)), axes, versions)

    implied = next((unit for key, unit in ERA5_UNITS.items() if re.fullmatch(key, str(array.name))), "")
    given = str(array.attrs.get("units", array.attrs.get("unit", implied)))
    unit = unit_of(name, given, file, array.attrs.get("GRIB_stepType") == "accum")
    grid = oriented(file, latitude.to_numpy(), longitude.to_numpy())
    if timing.daily and unit.amount:
        unit = unit._replace(factor=unit.factor * daily_factor(timing, grid[0].of_era5_land))
    elif unit.amount and timing.spans.all() and timing.spans.max() > HOUR and is_hourly_mean(timing):
        unit = unit.per_hour()
    with reading(file):
        frames = timing.frames(unit, lazy.is_blank)
    layer = Layer(file, name, unit, frames, timing.daily, *grid, lazy.chunks, lazy.read)
    if timing.lone:
        layer = replace(layer, among=partial(_layer, about, name, group, options))
    if sampled := sampling(timing, unit):
        as_ecmwf = like_era5(timing) and sampled.kind != "total"
        layer = replace(layer, sampling=sampled, convention="ecmwf" if as_ecmwf else "cf")

    stored = array.encoding.get("source")  # which a Dataset in memory lacks
    if stored and lazy.is_plain and (fast := DeflatedChunks.of(Path(stored), f"{group}/{array.name}")):
        return replace(layer, chunks=fast.chunks, read=fast.read)
    return layer


def _require_unprojected(about: Provenance) -> None:
    """Rotated and projected axes are often named lat and lon."""
    array = about.array
    mapping = str(array.attrs.get("grid_mapping", "")).partition(":")[0]
    signs = [about.dataset[mapping].attrs.get("grid_mapping_name") if mapping in about.dataset.variables else None]
    signs += re.findall(r"rotated\w*", mapping)
    for axis in (array[dimension] for dimension in array.dims if dimension in array.coords):
        names = " ".join(str(axis.attrs.get(key, "")) for key in ("standard_name", "long_name")).lower()
        signs += re.findall(r"grid_l(?:at|ong)itude|projection_[xy]_coordinate|rotated", names)
        if str(axis.name).lower() in ("lat", "lon", *AXIS_NAMES):
            signs += re.findall(r"^(?:k?m|met(?:re|er)s?|rad(?:ians?)?)$", str(axis.attrs.get("units")))
    if sign := next((sign for sign in signs if sign and sign != "latitude_longitude"), None):
        raise InputError(
            f"{about.file}: {array.name} is on a rotated or projected grid ({sign}). Regrid it to true latitudes and "
            "longitudes, as with `cdo remapbil`, or remove that attribute if this was done already."
        )


def _axis(array: xr.DataArray, axis: str, file: str) -> xr.DataArray:
    for key, values in array.coords.items():
        by_attributes = values.attrs.get("standard_name") == axis or re.fullmatch(
            AXIS_UNITS[axis], str(values.attrs.get("units")).lower()
        )
        if values.ndim == 1 and (str(key).lower() in AXIS_NAMES[axis] or by_attributes):
            return values
    raise InputError(f"{file}: {array.name} has no {axis} axis. Give an area on a regular latitude-longitude grid.")


@dataclass(frozen=True)
class LazyVariable:
    """An unread variable, whose steps count through its one time axis, or through the leads of each run in turn."""

    about: Provenance
    variable: xr.Variable
    axes: list[Any]  # the dimensions of time, then of latitude and longitude
    versions: list[int]  # along `expver`, where ERA5 comes before the ERA5T that fills its gaps

    @property
    def chunks(self) -> tuple[int, int, int]:
        *times, rows, columns = (self.variable.sizes[axis] for axis in self.axes)
        if len(times) != 1:
            return times[-1] if times else 1, rows, columns
        chunk = self.variable.encoding.get("preferred_chunks", {}).get(self.axes[0], 1)
        steps = max(1, CELLS_A_SLAB // (chunk * rows * columns)) * chunk
        if steps * rows * columns <= MAX_CELLS_A_SLAB:
            return steps, rows, columns
        return steps, max(1, MAX_CELLS_A_SLAB // (steps * columns)), columns

    @property
    def is_plain(self) -> bool:
        """Whether it is compressed, on (time, latitude, longitude), and has no values to unpack or to mask."""
        stored, dimensions = self.about.array.encoding, list(self.about.array.dims)
        if dimensions != self.axes or len(dimensions) != 3 or not stored.get("zlib"):
            return False
        marks = (stored.get(key, np.nan) for key in ("_FillValue", "missing_value", "scale_factor", "add_offset"))
        return all(np.isnan(mark).all() for mark in marks) and not self.valid_range

    def read(self, steps: list[int], rows: slice, columns: slice) -> NDArray[Any]:
        first, *later = (self.version(expver, steps, rows, columns) for expver in self.versions or [0])
        for values in later:
            first = np.where(np.isnan(first), values, first)
        return first

    def version(self, expver: int, steps: list[int], rows: slice, columns: slice) -> NDArray[Any]:
        *times, latitude, longitude = self.axes
        where: dict[Any, Any] = {latitude: rows, longitude: columns} | ({"expver": expver} if self.versions else {})
        if len(times) == 2:
            where[times[0]], leads = divmod(steps[0], self.chunks[0])
            steps = [step - steps[0] + leads for step in steps]
        if times:  # one slice reads faster than many steps
            where[times[-1]] = slice(steps[0], steps[-1] + 1)
        with reading(self.about.file):
            piece = self.variable.isel(where).load().transpose(..., latitude, longitude)
        values = piece.to_numpy().reshape(-1, *piece.shape[-2:])
        return self._masked(values if len(values) == len(steps) else values[np.subtract(steps, steps[0])])

    @cached_property
    def valid_range(self) -> tuple[float, float] | None:
        """In unpacked values. CF gives it in packed ones, but NOAA's reanalyses, among others, in unpacked floats."""
        attributes, stored = self.variable.attrs, self.variable.encoding
        given = attributes.get("valid_range", [attributes.get("valid_min"), attributes.get("valid_max")])
        if isinstance(given, str):
            given = re.findall(r"-?[\d.]+(?:e[+-]?\d+)?", given)
        if np.size(given) != 2 or all(limit is None for limit in given):
            return None
        limits = np.where([limit is None for limit in given], [-np.inf, np.inf], np.array(given, float))
        if all(limit is None or isinstance(limit, int | np.integer) for limit in given):
            limits = np.sort(limits * stored.get("scale_factor", 1) + stored.get("add_offset", 0))
        low, high = limits + (1e-6 * abs(limits) + 1e-12) * [-1, 1]  # for rounding
        return low, high

    def _masked(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self.valid_range:
            return values
        low, high = self.valid_range
        invalid = (values < low) | (values > high)
        if len(flags := np.unique(values[invalid])) > MAX_FLAGS:
            raise InputError(
                f"{self.about.file}: {self.about.array.name} has many different values outside its valid range of "
                f"{low:.5g} to {high:.5g}, such as {flags[0]:g}. If its units were converted, remove valid_range, "
                "valid_min and valid_max. Otherwise set those values to its _FillValue."
            )
        return np.where(invalid, np.nan, values)

    def is_blank(self, step: int) -> bool:
        """Whether the first version of a frame has no values."""
        return bool(np.isnan(self.version((self.versions or [0])[0], [step], slice(None), slice(None))).all())
