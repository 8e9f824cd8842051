"""The chance of each event in every cell over a period, as NetCDF or as an array."""

import logging
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import xarray as xr

from cllmate.commands.forecast import encoder_of, manifest_of
from cllmate.errors import InputError
from cllmate.forecasting.netcdf import write_netcdf
from cllmate.forecasting.notes import outlook_notes, provenance, weather_cautions
from cllmate.forecasting.outlooks import daily_outlooks
from cllmate.forecasting.schedule import Schedule, When
from cllmate.io.files import PathLike
from cllmate.io.outputs import OutputFiles
from cllmate.weather.daily import open_weather
from cllmate.weather.readers.memory import WeatherSource

if TYPE_CHECKING:
    from cllmate.models.forecaster import Forecaster

log = logging.getLogger(__name__)

OUTLOOK_FILE = OutputFiles("an outlook")


def hindcast(model: PathLike | Forecaster, weather: WeatherSource, start: When = None, end: When = None) -> xr.Dataset:
    """What `write_hindcast` writes, in memory."""
    with TemporaryDirectory() as scratch:
        return xr.load_dataset(write_hindcast(model, weather, Path(scratch, "outlook.nc"), start, end))


def write_hindcast(
    model: PathLike | Forecaster,
    weather: WeatherSource,
    out: PathLike,
    start: When = None,
    end: When = None,
    *,
    date: When = None,
) -> Path:
    """`chance` and `usual` by time, event, latitude and longitude. With no period, the days are those of `forecast`."""
    OUTLOOK_FILE.check(file := Path(out), inputs=[weather])
    if not (manifest := manifest_of(model)).recipe.has_encoder:
        raise InputError(
            "NetCDF holds the chances in every cell, and this model has no encoder to give them. Choose another "
            "format, such as .csv, or train the small or the large recipe with scope=place."
        )
    with open_weather(weather, extra=manifest.recipe.examples.extra) as opened:
        schedule, encoder = Schedule.of(opened, manifest.recipe.examples, date, start, end), encoder_of(model)
        cautions = list(dict.fromkeys(chain(*weather_cautions(opened, schedule.read, manifest.climate).values())))
        for caution in cautions:
            log.warning(caution)
        notes = [*outlook_notes(manifest, encoder, opened, schedule), *cautions]
        with OUTLOOK_FILE.writing(file) as draft:
            outlooks = (outlook for outlook, _ in daily_outlooks(schedule, opened, manifest, encoder))
            write_netcdf(draft, outlooks, provenance(opened, schedule.read), notes)
    return file
