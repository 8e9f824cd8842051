"""Cut the package's sample out of the US benchmark of docs/results.md, with no value changed.

Usage: python scripts/cut_sample.py FOLDER, where FOLDER has events.csv.gz and weather/*.nc
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from cllmate.data.sample import PACKAGED, PACKED_EVENTS, WEATHER

SOUTH, WEST, NORTH, EAST = 29.5, -104.5, 40.5, -91.5  # the outer edges of 11 by 13 whole cells
INTEGERS = {"t2m": "int16", "u10": "int8", "v10": "int8", "tp": "int16"}  # the least that hold the source's steps


def cut_weather(source: Path) -> None:
    box = {"latitude": slice(NORTH, SOUTH), "longitude": slice(WEST, EAST)}
    weather = xr.concat([xr.load_dataset(file).sel(box) for file in sorted(source.glob("*.nc"))], "time")
    weather.attrs["title"] = "Daily station weather of the southern Plains, inverse-distance gridded (not ERA5)"
    storage = {"zlib": True, "complevel": 9, "shuffle": True, "chunksizes": (92, *weather.tp.shape[1:])}
    encoding = {
        name: {key: weather[name].encoding[key] for key in ("scale_factor", "add_offset")}
        | {"dtype": dtype, "_FillValue": np.iinfo(dtype).min, **storage}
        for name, dtype in INTEGERS.items()
    }
    weather.to_netcdf(PACKAGED / WEATHER, encoding=encoding)


def cut_events(source: Path) -> None:
    events = pd.read_csv(source, dtype=str)
    inside = events.latitude.astype(float).between(SOUTH, NORTH) & events.longitude.astype(float).between(WEST, EAST)
    events[inside].to_csv(PACKED_EVENTS, index=False)


if __name__ == "__main__":
    cut_weather(Path(sys.argv[1], "weather"))
    cut_events(Path(sys.argv[1], "events.csv.gz"))
