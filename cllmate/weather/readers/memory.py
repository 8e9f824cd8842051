"""An xarray Dataset in the place of a file. Its values stay unread, and its times are put back as a file has them."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cllmate.errors import InputError
from cllmate.io.files import PathLike
from cllmate.weather.readers.datasets import UNDECODED
from cllmate.weather.readers.provenance import OPENED_FROM

type WeatherSource = PathLike | xr.Dataset | xr.DataArray

FIXES = {
    "DataFrame": "If it lists events, give it as events=. If it is weather on a grid, give its "
    'set_index(["time", "latitude", "longitude"]).to_xarray(), with the attribute units on each variable.',
    "DataTree": "Give the group that holds the weather, with its to_dataset().",
    "list": "Join several with xarray, or put them into one store with ingest.",
}


def name_of(source: WeatherSource) -> str:
    """For messages. It ends with the file that a Dataset was opened from, as some files' names tell what they hold."""
    if isinstance(source, str | os.PathLike):
        return str(source)
    if not isinstance(source, xr.Dataset | xr.DataArray):
        fix = FIXES.get(kind := type(source).__name__, "")
        raise InputError(f"The weather must be a path or an xarray.Dataset, not this {kind}. {fix}".strip())
    return f"the Dataset from {file}" if (file := source.encoding.get("source")) else "the Dataset of weather"


def as_stored(source: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """What opening it would give, had it been saved. The `source` itself is not changed."""
    dataset = source.to_dataset(name=source.name or "unnamed") if isinstance(source, xr.DataArray) else source
    variables = {name: _stored(variable) for name, variable in dataset.variables.items()}
    coordinates = {name: variables.pop(name) for name in dataset.coords}
    try:
        return xr.decode_cf(xr.Dataset(variables, coordinates, dataset.attrs), **UNDECODED)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{name_of(source)} does not follow the CF conventions: {error}") from None


def _stored(given: xr.Variable) -> xr.Variable:
    variable = given.to_base_variable().copy(deep=False)
    if isinstance(variable.dtype, pd.DatetimeTZDtype):
        variable = _without_zone(variable)
    if isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "MO" and variable.size:
        variable = _with_time_units(variable)
    variable.attrs |= {key: variable.encoding.pop(key) for key in {"grid_mapping"} & variable.encoding.keys()}
    variable.encoding[OPENED_FROM] = variable.encoding.pop("source", "")
    return variable


def _without_zone(variable: xr.Variable) -> xr.Variable:
    """Days keep their zone's clock, and hours take that of UTC, on which none comes twice."""
    times = pd.DatetimeIndex(variable.data)
    zone = times.tz if times.is_normalized else "UTC"
    naive = times.tz_convert(zone).tz_localize(None)
    return xr.Variable(variable.dims, naive.to_numpy(), variable.attrs | {"time_zone": str(zone)})


def _with_time_units(variable: xr.Variable) -> xr.Variable:
    """Units tell days from hours. They keep their own spelling of a zone, as xarray takes UTC+8 for 8 hours west."""
    stated: dict[str, Any] = {key: variable.encoding[key] for key in {"units"} & variable.encoding.keys()}
    variable.encoding = variable.encoding | {"dtype": np.dtype(float)}
    encoded = xr.coders.CFDatetimeCoder().encode(variable)
    encoded.attrs |= stated
    return encoded
