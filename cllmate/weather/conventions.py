"""From the names, units and axes of a daily CF file to ours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from cllmate.errors import InputError
from cllmate.geography import TOLERANCE, wrap
from llava_raster.template import ZERO_CELSIUS

AXES = {"time": ("valid_time", "time", "date"), "latitude": ("latitude", "lat"), "longitude": ("longitude", "lon")}


@dataclass(frozen=True)
class Variable:
    unit: str
    aliases: tuple[str, ...]  # lower-case names and standard names
    conversions: dict[str, tuple[float, float]]  # `_plain` unit -> factor and offset to `unit`
    possible: tuple[float, float]  # in `unit`


KELVIN = dict.fromkeys(["k", "kelvin", "degk"], (1.0, 0.0))
CELSIUS = dict.fromkeys(["c", "°c", "degc", "celsius", "degreec", "degreesc", "degreecelsius"], (1.0, ZERO_CELSIUS))
SPEED = dict.fromkeys(["ms-1", "m/s"], (1.0, 0.0))
RAIN = {
    **dict.fromkeys(["mm", "mm/day", "mm/d", "mmday-1", "mmd-1", "kgm-2"], (1.0, 0.0)),
    **dict.fromkeys(["m", "m/day", "mday-1"], (1000.0, 0.0)),
    **dict.fromkeys(["kgm-2s-1", "kg/m2/s", "mm/s", "mms-1"], (86400.0, 0.0)),
}
# In the order of `llava_raster.processor.Fields`.
VARIABLES = {
    "t2m": Variable("K", ("t2m", "tas", "2m_temperature", "air_temperature"), KELVIN | CELSIUS, (170, 340)),
    "u10": Variable("m/s", ("u10", "uas", "10m_u_component_of_wind", "eastward_wind"), SPEED, (-150, 150)),
    "v10": Variable("m/s", ("v10", "vas", "10m_v_component_of_wind", "northward_wind"), SPEED, (-150, 150)),
    "tp": Variable("mm/day", ("tp", "pr", "total_precipitation", "precipitation_amount"), RAIN, (-1, 3000)),
}


@dataclass(frozen=True)
class Layer:
    """One variable of one file, not yet read, on (time, latitude descending, longitude ascending)."""

    file: Path
    name: str
    array: xr.DataArray
    days: NDArray[np.datetime64]
    factor: float
    offset: float

    def read(self, steps: NDArray[np.intp]) -> NDArray[np.float32]:
        """The values at `steps` of the time axis, in our units."""
        first, last = steps.min(), steps.max()
        try:
            stored = self.array[first : last + 1].to_numpy()[steps - first]  # one slice reads faster than many days
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{self.file} is damaged ({error}). Download or write it again.") from None
        values = (stored * self.factor + self.offset).astype(np.float32)
        if not (variable := VARIABLES.get(self.name)):
            return values
        impossible = (values < variable.possible[0]) | (values > variable.possible[1])
        if impossible.any():
            raise InputError(
                f"{self.file}: {self.name} comes to {values[impossible][0]:g} {variable.unit}, which no weather does. "
                "Check its units and _FillValue attributes."
            )
        return np.maximum(values, 0) if self.name == "tp" else values  # packing leaves slightly negative rain


def layers_of(dataset: xr.Dataset, file: Path, extra: Sequence[str] = ()) -> list[Layer]:
    """The variables of `dataset` that we know, and those named in `extra`, which keep their units."""
    layers = []
    for name, variable in (dict.fromkeys(extra) | VARIABLES).items():
        aliases = variable.aliases if variable else (name.lower(),)
        arrays = [array for key, array in dataset.data_vars.items() if str(key).lower() in aliases]
        if len(arrays) > 1:
            raise InputError(f"{file}: {' and '.join(str(a.name) for a in arrays)} both mean {name}. Keep one.")
        if arrays:
            array = _orient(arrays[0], file)
            days = _days(array, file)
            layers.append(Layer(file, name, array, days, *(_conversion(array, variable, file) if variable else (1, 0))))
    if not layers:
        held = ", ".join(map(str, dataset.data_vars)) or "no variables"
        raise InputError(f"{file} holds {held}, and none of {', '.join(VARIABLES)}. Rename its variables to these.")
    return layers


def _orient(array: xr.DataArray, file: Path) -> xr.DataArray:
    coordinates = {str(key).lower(): key for key in array.coords if array[key].ndim <= 1}
    found = {}
    for axis, aliases in AXES.items():
        key = next((coordinates[alias] for alias in aliases if alias in coordinates), None)
        if key is None:
            raise InputError(f"{file}: {array.name} has no {axis} axis. Give it one named {' or '.join(aliases)}.")
        array = array if array[key].ndim else array.expand_dims(key)
        found[axis] = array[key]
    dimensions = {coordinate.dims[0]: axis for axis, coordinate in found.items()}
    extra = [dimension for dimension in array.dims if dimension not in dimensions]
    if len(dimensions) < len(AXES) or not array.size or any(array.sizes[dimension] > 1 for dimension in extra):
        raise InputError(f"{file}: {array.name} lies on {dict(array.sizes)}. Give one field a day on a lat-lon grid.")

    array = array.squeeze(extra).drop_vars(list(array.coords)).rename(dimensions).transpose(*AXES)
    # Longitudes start east of the widest gap, so a grid across the date line stays in one piece.
    longitude, columns = np.unique(wrap(found["longitude"].to_numpy().astype(float)), return_index=True)
    gaps = np.diff(longitude, prepend=longitude[-1] - 360)
    start = np.argmax(gaps > gaps.max() - 10 * TOLERANCE)
    longitude = np.concatenate([longitude[start:], longitude[:start] + 360])
    latitude, rows = np.unique(found["latitude"].to_numpy().astype(float), return_index=True)
    array = array.isel(latitude=_as_slice(rows[::-1]), longitude=_as_slice(np.roll(columns, -start)))
    return array.assign_coords(time=found["time"].to_numpy(), latitude=latitude[::-1], longitude=longitude)


def _as_slice(order: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """Files read slices much faster than lists."""
    return slice(len(order)) if (order == np.arange(len(order))).all() else order


def _days(array: xr.DataArray, file: Path) -> NDArray[np.datetime64]:
    stamps = array["time"].to_numpy()
    if stamps.dtype.kind != "M" or np.isnat(stamps).any():
        raise InputError(f"{file}: its times are not dates of the standard calendar. Give them CF units.")
    days = stamps.astype("datetime64[D]")
    spacing = np.diff(np.sort(days)).astype(int)
    if (spacing == 0).any():
        raise InputError(f"{file} has several time steps a day. Reduce it to daily means and daily rain sums first.")
    if spacing.size and spacing.min() >= 28:
        raise InputError(f"{file} has one time step a month or fewer. Give daily values.")
    method = _time_method(array)
    single_hour = not method and "GRIB_stepType" in array.attrs and (stamps != days).any()
    if single_hour or method in ("point", "maximum", "minimum"):
        raise InputError(f"{file}: {array.name} is one moment of each day. Give daily means and daily rain sums.")
    return days


def _conversion(array: xr.DataArray, variable: Variable, file: Path) -> tuple[float, float]:
    given = str(array.attrs.get("units", ""))
    unit, method = _plain(given), _time_method(array)
    if unit not in variable.conversions:
        raise InputError(
            f"{file}: {array.name} has the units {given!r}. Convert it to {variable.unit} and say so there."
        )
    # ERA5 gives metres an hour, and a daily mean of those looks just like a daily sum.
    if (unit == "m" and method != "sum") or (unit in ("mm", "kgm-2") and method == "mean"):
        raise InputError(
            f"{file}: {array.name} is in {given}, and does not say that it is the whole day's sum. "
            'If it is, set its cell_methods to "time: sum"; otherwise convert it to mm/day.'
        )
    return variable.conversions[unit]


def _plain(unit: str) -> str:
    return re.sub(r"[\s*^_.]", "", unit.lower())


def _time_method(array: xr.DataArray) -> str:
    match = re.search(r"time:\s*(\w+)", str(array.attrs.get("cell_methods", "")))
    return match[1] if match else ""
