"""Outlooks as a CF NetCDF file, written a day at a time."""

from collections.abc import Iterable
from datetime import date
from importlib.metadata import version
from pathlib import Path

import netCDF4
import numpy as np

from cllmate.models.outlook import Outlook

EPOCH = date(1970, 1, 1)
MAPS = {
    "chance": "probability that the event is reported in the cell on the day",
    "usual": "that probability for the cell and season in training",
}


def write_netcdf(file: Path, outlooks: Iterable[Outlook], weather: str, notes: Iterable[str]) -> None:
    """Each of `outlooks` is of one day."""
    attributes = {"weather": weather, "comment": " ".join([*notes, "NaN is no forecast, and no all-clear."])}
    try:
        with netCDF4.Dataset(file, "w") as dataset:
            dataset.setncatts({"Conventions": "CF-1.11", "title": "CLLMate outlook", **attributes})
            dataset.source = f"CLLMate {version('cllmate')}"
            for i, outlook in enumerate(outlooks):
                if not i:
                    _define(dataset, outlook)
                dataset["time"][i], dataset["lead"][i] = (outlook.days[0] - EPOCH).days, outlook.leads[0]
                dataset["chance"][i], dataset["usual"][i] = outlook.chance[0], outlook.usual[0]
    except RuntimeError as error:
        if not str(error).startswith("NetCDF"):
            raise
        raise OSError(f"Cannot write to {file.parent} ({error}). Check that its disk has room.") from None


def _define(dataset: netCDF4.Dataset, outlook: Outlook) -> None:
    latitude, longitude, axes = outlook.lattice.latitude, outlook.lattice.longitude, ("latitude", "longitude")
    dimensions = "time", "event", *axes
    for name, size in zip((*dimensions, "bounds"), (None, *outlook.chance.shape[1:], 2), strict=True):
        dataset.createDimension(name, size)
    dataset.createVariable("time", "i4", "time").setncatts(
        {"standard_name": "time", "units": f"days since {EPOCH}", "calendar": "proleptic_gregorian", "axis": "T"}
    )
    dataset.createVariable("lead", "i4", "time").setncatts(
        {"standard_name": "forecast_period", "long_name": "days since the latest weather that was read", "units": "day"}
    )
    event = dataset.createVariable("event", str, "event")
    event[:], event.long_name = np.array(outlook.events, object), 'name of the event, where "any" is any report'
    for name, centres, towards, sign in zip(axes, (latitude, longitude), ("north", "east"), (-1, 1), strict=True):
        axis = dataset.createVariable(name, "f8", name)
        axis.setncatts({"standard_name": name, "units": f"degrees_{towards}", "bounds": f"{name}_bounds"})
        axis[:], sides = centres, sign * outlook.lattice.spacing * np.array([-0.5, 0.5])
        dataset.createVariable(axis.bounds, "f8", (name, "bounds"))[:] = centres[:, None] + sides
    for name, meaning in MAPS.items():
        maps = dataset.createVariable(
            name, "f4", dimensions, "zlib", complevel=1, chunksizes=outlook.chance.shape, fill_value=np.nan
        )
        maps.setncatts({"long_name": meaning, "units": "1", "coordinates": "lead"})
