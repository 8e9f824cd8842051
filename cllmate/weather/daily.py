"""Daily weather on one grid, read lazily from a store or from NetCDF files."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from itertools import compress
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from cllmate.errors import InputError
from cllmate.files import PathLike
from cllmate.geography import TOLERANCE, Box
from cllmate.weather.conventions import VARIABLES, Layer, layers_of

log = logging.getLogger(__name__)

STORE_FORMAT = 1
STORE_MARKER = "zarr.json"
NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf")
BLOCK_DAYS = 32  # read at once, which bounds memory however long the period is


class Weather:
    """Layers that share a regular grid. They may split the days and the variables between them in any way."""

    def __init__(self, layers: Sequence[Layer], extra: Sequence[str] = ()) -> None:
        self.layers, self.channels = layers, [*VARIABLES, *extra]
        self.name = str(layers[0].file) + (" and the files with it" if layers[0].file != layers[-1].file else "")
        self.latitude, self.longitude = (_shared_axis(layers, axis) for axis in ("latitude", "longitude"))
        self.days: list[date] = np.unique(np.concatenate([layer.days for layer in layers])).tolist()
        self._first, self._last = np.array([(layer.days.min(), layer.days.max()) for layer in layers]).T
        self.variables = [name for name in self.channels if any(layer.name == name for layer in layers)]

    @property
    def extent(self) -> Box:
        return Box.parse([self.latitude[-1], self.longitude[0], self.latitude[0], self.longitude[-1]])

    def read(self, days: Sequence[date]) -> NDArray[np.float32]:
        """(days, channels, latitude, longitude) for distinct `days`, with NaN wherever no file has a value."""
        wanted = np.array(days, "datetime64[D]")
        block = np.full((len(days), len(self.channels), len(self.latitude), len(self.longitude)), np.nan, np.float32)
        for layer in compress(self.layers, (self._first <= wanted.max()) & (wanted.min() <= self._last)):
            _, slots, steps = np.intersect1d(wanted, layer.days, assume_unique=True, return_indices=True)
            if steps.size:
                channel = self.channels.index(layer.name)
                known, values = block[slots, channel], layer.read(steps)
                if (clashes := (abs(known - values) > 0.01).any(axis=(1, 2))).any():
                    raise InputError(
                        f"{layer.file} and another source give different {layer.name} for "
                        f"{wanted[slots][clashes][0]}. Keep one of them, or start a new store."
                    )
                block[slots, channel] = np.where(np.isnan(known), values, known)
        for channel, name in enumerate(self.channels):
            if (first := self.channels.index(name)) < channel:  # an extra may be one of the four, such as u10
                block[:, channel] = block[:, first]
        return block

    def blocks(self, days: Sequence[date]) -> Iterator[tuple[list[date], NDArray[np.float32]]]:
        """Read sorted, distinct `days` a few weeks at a time."""
        periods: dict[int, list[date]] = {}
        for day in days:
            periods.setdefault((day - self.days[0]).days // BLOCK_DAYS, []).append(day)
        return ((period, self.read(period)) for period in periods.values())


@contextmanager
def open_weather(*paths: PathLike, region: Box | None = None, extra: Sequence[str] = ()) -> Iterator[Weather]:
    """Open stores, NetCDF files and folders of them as one `Weather`, cropped to `region` if given."""
    with ExitStack() as opened:
        files = [file for path in paths for file in weather_files(Path(path))]
        layers = [layer for file in files for layer in layers_of(opened.enter_context(_open(file)), file, extra)]
        yield Weather([_crop(layer, region) for layer in layers] if region else layers, extra)


def weather_files(path: Path) -> list[Path]:
    """The store or the NetCDF files that `path` stands for."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a weather store, a NetCDF file or a folder of them.")
    if path.is_file() or (path / STORE_MARKER).exists():
        return [path]
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    files = [entry for entry in entries if entry.suffix.lower() in NETCDF_SUFFIXES]
    if not files:
        raise InputError(f"{path} holds no .nc files. Give a weather store, a NetCDF file or a folder of them.")
    if others := [entry.name for entry in entries if entry not in files]:
        log.info("%s: not reading %d other entries, such as %s", path, len(others), others[0])
    return files


def _open(file: Path) -> xr.Dataset:
    try:
        if file.is_file():
            return xr.open_dataset(file, engine="netcdf4", cache=False, decode_timedelta=False)
        store = xr.open_dataset(file, engine="zarr", cache=False, consolidated=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{file} is not a whole NetCDF file or store ({error}). Give daily CF NetCDF.") from None
    if store.attrs.get("cllmate_format", STORE_FORMAT) != STORE_FORMAT:
        raise InputError(f"{file} was written by a newer CLLMate. Upgrade to read it.")
    return store


def _crop(layer: Layer, region: Box) -> Layer:
    latitude, longitude = layer.array["latitude"].to_numpy(), layer.array["longitude"].to_numpy()
    rows = np.flatnonzero(region.contains(latitude, region.west))
    columns = np.flatnonzero(region.contains(region.south, longitude))
    if min(len(rows), len(columns)) < 2:
        raise InputError(f"{layer.file} has no grid of cells within {region.label()}. Check the region's S,W,N,E.")
    eastward = (longitude[columns] - region.west + TOLERANCE) % 360
    columns = columns[eastward.argsort()]
    array = layer.array.isel(latitude=rows, longitude=columns)
    return replace(layer, array=array.assign_coords(longitude=np.unwrap(longitude[columns], period=360)))


def _shared_axis(layers: Sequence[Layer], axis: str) -> NDArray[np.float64]:
    values = layers[0].array[axis].to_numpy()
    steps = np.diff(values)
    if not steps.size or not np.allclose(steps, steps.mean(), rtol=0.02):
        raise InputError(f"{layers[0].file}: {axis} needs two or more evenly spaced values. Regrid it.")
    for layer in layers:
        other = layer.array[axis].to_numpy()
        if other.shape != values.shape or not np.allclose(other, values, atol=10 * TOLERANCE, rtol=0):
            raise InputError(
                f"{layer.file} and {layers[0].file} differ in {axis}. "
                "Ingest both with the same --region, regrid one, or keep them apart."
            )
    return values
