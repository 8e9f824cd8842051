"""From what a user names (files, folders, globs, archives, URLs, Datasets) to layers. Content tells a file's kind."""

import glob
import logging
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import netCDF4
import numpy as np
import xarray as xr

from cllmate.errors import InputError, needing_extra
from cllmate.io.files import PathLike, current
from cllmate.weather.conventions import COMPONENTS, EXTREMES, KNOWN, ReadOptions, likely_variable
from cllmate.weather.layer import DAY, Contents, Layer
from cllmate.weather.readers.datasets import open_netcdf, open_zarr
from cllmate.weather.readers.memory import WeatherSource, as_stored, name_of
from cllmate.weather.readers.netcdf import netcdf_contents
from cllmate.weather.store import Store, is_store

log = logging.getLogger(__name__)

MAGIC = {b"CDF": "classic", b"\x89HDF": "netcdf4", b"GRIB": "grib", b"PK\x03\x04": "zip", b"\x1f\x8b": "tar"}
SUFFIXES = (".nc", ".nc4", ".hdf5", ".netcdf", ".cdf", ".grib", ".grib1", ".grib2", ".grb", ".grb2", ".zip")
ZARR_MARKERS = ("zarr.json", ".zgroup")
MAX_NESTING = 2  # archives within archives
MOST_NAMED = 8  # variables in a message
ADVICE = "Give NetCDF, GRIB, zarr, or a zip or folder of them."


def is_url(source: PathLike) -> bool:
    return "://" in str(source)


def weather_files(source: PathLike) -> list[Path]:
    """The local files and zarr stores that a path or a glob stands for."""
    if is_url(source):
        return []
    path = current(Path(source).expanduser())
    paths = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not paths:
        raise InputError(f"{source} does not exist. {ADVICE}")
    files = [file for path in paths for file in _below(path)]
    if files == [path]:
        return files
    if not (weather := _weather_among(files)):
        raise InputError(f"{source} holds no weather files. {ADVICE}")
    return weather


def _weather_among(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if _kind(file) or file.suffix.lower() in SUFFIXES]


def _below(path: Path) -> Iterator[Path]:
    if not path.is_dir() or _kind(path):
        yield path
    else:
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith((".", "__MACOSX")):
                yield from _below(entry)


def _kind(path: Path) -> str | None:
    if path.is_dir():
        return "zarr" if any((path / marker).exists() for marker in ZARR_MARKERS) or is_store(path) else None
    with path.open("rb") as file:
        head = file.read(512)
    if head[257:262] == b"ustar":
        return "tar"
    return next((kind for magic, kind in MAGIC.items() if head.startswith(magic)), None)


@dataclass(frozen=True)
class Reader:
    opened: ExitStack  # what has to stay open while the layers are in use
    options: ReadOptions

    def layers(self, sources: Sequence[WeatherSource]) -> list[Layer]:
        if not sources:
            raise InputError(f"No weather was given. {ADVICE}")
        # A chunk is wanted once, and HDF5 would keep up to 64 MB of them for each variable of each open file.
        self.opened.callback(netCDF4.set_chunk_cache, *netCDF4.get_chunk_cache())
        netCDF4.set_chunk_cache(nelems=1)
        found, files = dict[str, Contents](), dict[Path, Path]()
        for number, (source, name) in enumerate(zip(sources, map(name_of, sources), strict=True), 1):
            if isinstance(source, xr.Dataset | xr.DataArray):
                name = f"{name} (number {number})" if name in found else name
                found[name] = netcdf_contents({"/": as_stored(source)}, name, self.options)
            elif is_url(source):
                found[name] = self._zarr(name, name)
            else:
                files |= {path.resolve(): path for path in weather_files(source)}
        for path in sorted(files.values()):
            found.update(self._file(path, str(path)))
        layers = [layer for contents in found.values() for layer in contents.layers]
        useless = [file for file, contents in found.items() if not contents.layers]
        names = ", ".join(dict.fromkeys([*KNOWN, *self.options.extra]))
        if not layers:
            held = ", ".join(list(found[useless[0]].unread)[:MOST_NAMED]) or "no other fields"
            raise InputError(
                f"{useless[0]} holds none of {names} near the ground. It has {held}. If one of those is ours, give it "
                "our name, and attributes that agree."
            )
        if useless:
            log.warning("Left out %d files that hold none of %s, such as %s", len(useless), names, useless[0])
        layers = _in_series(_without_lone_extreme(layers, self.options.extra))
        _report_unread(found, {layer.name for layer in layers})
        return layers

    def _file(self, path: Path, file: str, depth: int = 0) -> Iterator[tuple[str, Contents]]:
        match kind := _kind(path):
            case "zip" | "tar":
                if depth == MAX_NESTING:
                    raise InputError(f"{file} is an archive within {MAX_NESTING} others. Unpack it first.")
                folder = self._scratch()
                _unpack(path, kind, folder, file)
                members = _weather_among(_below(folder))
                for member in members:
                    yield from self._file(member, f"{file}[{member.relative_to(folder)}]", depth + 1)
                if not members:
                    yield file, Contents([], {})
            case "grib":
                yield file, grib_reader(f"Reading {file}")(path, file, self.options.extra, self._scratch() / "fields")
            case "zarr" if is_store(path):
                wanted = *KNOWN, *self.options.extra
                yield file, Contents([layer for layer in Store(path).layers() if layer.name in wanted], {})
            case "zarr":
                yield file, self._zarr(str(path), file)
            case "classic" | "netcdf4":
                yield file, netcdf_contents(open_netcdf(path, file, kind == "classic", self.opened), file, self.options)
            case _:
                raise InputError(f"{file} is {'not a weather file' if path.stat().st_size else 'empty'}. {ADVICE}")

    def _zarr(self, location: str, file: str) -> Contents:
        return netcdf_contents(open_zarr(location, file), file, self.options)

    def _scratch(self) -> Path:
        return Path(self.opened.enter_context(TemporaryDirectory(prefix="cllmate-")))


def grib_reader(job: str) -> Callable[[Path, str, Sequence[str], Path], Contents]:
    """ecCodes is optional, and slow to load."""
    with needing_extra(job, "grib"):
        from cllmate.weather.readers.grib import grib_contents
    return grib_contents


def _in_series(layers: list[Layer]) -> list[Layer]:
    """With files of one field read again, since only the stamps of them all tell days from hours or months."""
    series = {}
    for name in {layer.name for layer in layers if layer.among}:
        own = [layer for layer in layers if layer.name == name and (layer.among or layer.daily)]
        stamps = np.unique([frame.stamp for layer in own for frame in layer.frames])
        gaps = np.diff(stamps)
        two_odd_days = len(stamps) == 2 and gaps[0] > DAY and not 28 <= gaps[0] // DAY <= 31
        if (gaps >= DAY).all() and not two_odd_days:
            series[name] = stamps
    return [layer.among(series[layer.name]) if layer.among and layer.name in series else layer for layer in layers]


def _without_lone_extreme(layers: list[Layer], extra: Sequence[str]) -> list[Layer]:
    """A maximum of temperature is of use only with the minimum, and the reverse."""
    names = {layer.name for layer in layers}
    if len(given := [extreme for extreme, name in EXTREMES.items() if name in names]) != 1:
        return layers
    lone = [layer for layer in layers if layer.name == EXTREMES[given[0]]]
    if "t2m" not in names and not extra:
        raise InputError(
            f"{lone[0].file}: its temperature is a {given[0]} over time. Give the mean, or the maximum and the minimum "
            "in one command. To keep it as it is, name it with --extra."
        )
    if not extra:
        log.warning("Left out the %s of temperature in %s", given[0], lone[0].file)
    return [layer for layer in layers if layer not in lone]


def _report_unread(found: Mapping[str, Contents], names: set[str]) -> None:
    """Name the fields that might be the temperature, wind or rain that no file gave."""
    read = {"t2m": {"t2m", *EXTREMES.values()} & names, "wind": "wind" in names or names >= set(COMPONENTS)}
    unread = {name: (file, units) for file, contents in found.items() for name, units in contents.unread.items()}
    for kind in "t2m", "wind", "tp":
        alike = [name for name, (_, units) in unread.items() if likely_variable(name, units) == kind]
        if alike and not read.get(kind, kind in names):
            log.warning(
                "Found no %s, and left out %s of %s. If one of those is it, name it %s, with attributes that agree.",
                *(kind, ", ".join(alike[:MOST_NAMED]), unread[alike[0]][0], kind),
            )


def _unpack(path: Path, kind: str, folder: Path, file: str) -> None:
    def require_room(size: int) -> None:
        if size > min(shutil.disk_usage(folder).free, 2**30 + 200 * path.stat().st_size):
            raise InputError(f"{file} unpacks to {size / 1e9:.1f} GB. Unpack it yourself, where there is room.")

    try:
        if kind == "zip":
            with zipfile.ZipFile(path) as zipped:
                require_room(sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(folder)
        else:
            with tarfile.open(path) as tar:
                require_room(sum(member.size for member in tar))
                tar.extractall(folder, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{file} is not a whole {kind} archive ({error}). Download it again, or unpack it.") from None
