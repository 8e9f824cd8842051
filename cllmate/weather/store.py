"""The zarr store: t2m, u10, v10 and tp on days, latitude and longitude."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr
import zarr

from cllmate.errors import InputError
from cllmate.files import PathLike, as_paths, replacing_folder
from cllmate.geography import Box
from cllmate.weather.conventions import AXES, VARIABLES
from cllmate.weather.daily import BLOCK_DAYS, STORE_FORMAT, STORE_MARKER, Weather, open_weather

log = logging.getLogger(__name__)

CHUNKS = (BLOCK_DAYS, 256, 512)  # days, rows, columns


def ingest(files: PathLike | Sequence[PathLike], out: PathLike, region: str | Sequence[float] | None = None) -> Path:
    """Put daily CF NetCDF `files`, or folders of them, into the store `out`, which keeps all that it already holds.

    `region` crops the files to south, west, north, east.
    """
    store = Path(out)
    try:
        box = Box.parse(region) if region else None
    except ValueError as error:
        raise InputError(f"--region: {error}.") from None
    with open_weather(*as_paths(files), region=box) as weather, replacing_folder(store, STORE_MARKER) as draft:
        if (store / STORE_MARKER).exists():
            _require_our_own(store)
            with open_weather(store) as held:
                _write(Weather([*held.layers, *weather.layers]), draft)
        else:
            _write(weather, draft)
    return store


def _require_our_own(store: Path) -> None:
    """Adding to a store writes it anew, which would lose anything in it that we do not know."""
    group = zarr.open(store, mode="r")
    if not isinstance(group, zarr.Group) or "cllmate_format" not in group.attrs or set(group) - {*AXES, *VARIABLES}:
        raise InputError(f"{store} holds data, and CLLMate did not write it all. Choose another --out.")


def _write(weather: Weather, store: Path) -> None:
    for i, (days, block) in enumerate(weather.blocks(weather.days)):
        dataset = xr.Dataset(
            {
                name: (tuple(AXES), block[:, channel], {"units": variable.unit})
                for channel, (name, variable) in enumerate(VARIABLES.items())
                if name in weather.variables
            },
            coords={
                "time": np.array(days, "datetime64[s]"),
                "latitude": ("latitude", weather.latitude, {"units": "degrees_north"}),
                "longitude": ("longitude", weather.longitude, {"units": "degrees_east"}),
            },
            attrs={"cllmate_format": STORE_FORMAT},
        )
        if i:
            dataset.to_zarr(store, append_dim="time", consolidated=False)
        else:
            chunks = (BLOCK_DAYS, *map(min, CHUNKS[1:], block.shape[2:]))
            encoding = {name: {"chunks": chunks} for name in weather.variables}
            time = {"time": {"units": "days since 1970-01-01", "chunks": (4096,)}}
            dataset.to_zarr(store, mode="w", encoding=encoding | time, consolidated=False, zarr_format=3)
    log.info(
        "%s on %d days, %s to %s", ", ".join(weather.variables), len(weather.days), weather.days[0], weather.days[-1]
    )
