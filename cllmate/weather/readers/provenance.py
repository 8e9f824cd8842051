"""What the attributes and the history of a NetCDF or zarr variable say of its maker, and of what was done to it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import netCDF4
import xarray as xr

from cllmate.weather.conventions import KNOWN
from cllmate.weather.readers.datasets import UNDECODED

OPENED_FROM = "opened_from"  # in the encoding of a Dataset's variable: a file whose values it may no longer have
COMPARED = 240  # steps of a Dataset, with those of that file


@dataclass(frozen=True, eq=False)
class Provenance:
    dataset: xr.Dataset
    array: xr.DataArray
    file: str

    @property
    def history(self) -> str:
        return str(self.dataset.attrs.get("history", ""))

    @property
    def description(self) -> str:
        """The variable's names, in lower-case words."""
        names = (self.array.attrs.get(key, "") for key in ("standard_name", "long_name", "description", "statistic"))
        return " ".join(map(str, [self.array.name, *names])).lower().replace("_", " ")

    @property
    def centre(self) -> str:
        """GRIB's code for it."""
        by_ecmwf = "GRIB_paramId" in self.array.attrs or "grib_to_netcdf" in self.history
        return self.dataset.attrs.get("GRIB_centre", self.array.attrs.get("GRIB_centre", "ecmf" if by_ecmwf else ""))

    @property
    def by_ecmwf(self) -> bool:
        return self.centre == "ecmf" or "grib_to_netcdf" in self.history

    @property
    def cell_method(self) -> str:
        match = re.search(r"time:\s*(\w+)", str(self.array.attrs.get("cell_methods", "")))
        return match[1] if match else ""

    @cached_property
    def cds_reduction(self) -> re.Match[str] | None:
        """The subject and statistic of a CDS daily file. Merging files leaves those of the first variable only."""
        return re.search(r"daily_reduce\((\w+)[^,]*, how=(\w+)", self.history)

    @cached_property
    def statistic(self) -> str:
        """What the file says was done to the values of each step or day, if it does."""
        name = str(self.array.name).lower()
        aliases = next((variable.aliases for variable in KNOWN.values() if name in variable.aliases), [])
        alone = sum(array.ndim >= 2 for array in self.dataset.data_vars.values()) == 1
        if reduction := self.cds_reduction:
            ours = reduction[1].startswith(tuple(a for a in aliases if "_" in a)) or (alone and not aliases)
            return reduction[2] if ours else ""
        by_cdo = next((statistic for period, statistic in self.cdo_reductions if period in ("day", "timsel")), "")
        by_name = alone and re.search(r"daily-(max|min)", Path(self.file).name)  # as the CDS names its files
        return self.cell_method or by_cdo or (by_name[1] if by_name else "")

    @property
    def extreme(self) -> str:
        """Whether the values are a "maximum" or a "minimum"."""
        name = str(self.array.name).lower()
        said = f"{self.description} {self.statistic}"
        highest = re.search("max|^tx$|^tmmx$|^mx2t", name) or re.search(r"\b(max(imum)?|tmmx)\b", said)
        lowest = re.search("min|^tn$|^tmmn$|^mn2t", name) or re.search(r"(?<!\d )\b(min(imum)?|tmmn)\b", said)
        return "" if bool(highest) == bool(lowest) else "maximum" if highest else "minimum"

    @cached_property
    def cdo_reductions(self) -> list[tuple[str, str]]:
        """The period and the statistic of each of CDO's operators over time, the latest first."""
        operators = r"\b(day|timsel|hour|run|timcum)(mean|avg|sum|max|min|std|var|range|pctl)"
        found = re.findall(operators, " ".join(re.findall("cdo.*", self.history)))
        return [(period, statistic.replace("avg", "mean")) for period, statistic in found]

    @property
    def averaged(self) -> bool:
        """Whether a mean over time was taken, even if a sum followed."""
        return "mean" in (self.statistic, *(statistic for _, statistic in self.cdo_reductions))

    @cached_property
    def as_downloaded(self) -> bool:
        """Whether the CDS itself wrote the file, which the order of its variables shows.

        In a copy, values may have been overwritten with all attributes, packing and compression kept. GRIB's
        quantisation is no evidence either, as sums keep it.
        """
        stored = self.array.encoding
        edited = self.cell_method not in ("", "point") or re.search(r"\b(cdo|nc(ap2?|ra|es|bo|flint)) ", self.history)
        source = Path(stored.get("source") or stored.get(OPENED_FROM, ""))
        if edited or not self.by_ecmwf or not source.is_file() or (OPENED_FROM in stored and not self._equals(source)):
            return False
        with netCDF4.Dataset(source) as file:
            order = list(file.variables)
        if "grib_to_netcdf" in self.history:  # the old CDS. xarray would give the axes a fill value.
            plain = order[:2] == ["longitude", "latitude"] and "_FillValue" not in self.dataset["longitude"].encoding
            return plain and "scale_factor" in stored
        listed = str(stored.get("coordinates", "")).split()
        return "cfgrib" in self.history and "valid_time" in listed and order[: len(listed)] == listed

    def _equals(self, source: Path) -> bool:
        """Whether its first steps have values, which are those of the file at the same times and cells."""
        ours = self.array.isel({axis: slice(COMPARED) for axis in self.array.dims if "time" in str(axis)})
        with suppress(KeyError, ValueError, OSError), xr.open_dataset(source, cache=False, **UNDECODED) as file:
            theirs = file[ours.name].sel({axis: ours[axis].to_numpy() for axis in ours.dims}).transpose(*ours.dims)
            return bool(ours.variable.equals(theirs.variable) and (ours > 0).any())
        return False
