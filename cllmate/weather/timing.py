"""What the stamps of a NetCDF or zarr variable stand for: moments, intervals or whole days, analysed or forecast."""

import re
from bisect import bisect_left
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cllmate.errors import InputError
from cllmate.weather.conventions import VARIABLES, Unit
from cllmate.weather.layer import ANALYSIS, DAY, HOUR, Frame, Origin, seconds

# What a daily value of rain may be, and how many of it make the day's.
RAIN_KINDS = {"total": 1, "sampled-3h": 3, "sampled-6h": 6, "hourly-mean": 24}
TIME_NAMES = ("valid_time", "time", "date", "day")
LEAD_NAMES = ("step", "prediction_timedelta", "lead_time", "forecast_period")
RUN_NAMES = ("forecast_reference_time", "init_time", "reftime", "time")
NEARLY_A_DAY = 18 * HOUR  # from the first to the last of four stamps


class Probe(Protocol):
    @property
    def versions(self) -> list[int]: ...

    def blank(self, step: int) -> bool: ...


class Timing:
    def __init__(self, dataset: xr.Dataset, array: xr.DataArray, name: str, file: str) -> None:
        self.dataset, self.array, self.name, self.file = dataset, array, name, file
        self.history = str(dataset.attrs.get("history", ""))
        self.method = time_method(array)
        self.time, valid, run = self._coordinates()
        self.dimensions = valid.dims
        self.stamps = self._seconds(valid.to_numpy()).ravel()
        self.runs = None if run is None else self._seconds(run.set_dims(valid.sizes).to_numpy()).ravel()
        self._refuse_the_unusable()

    def _coordinates(self) -> tuple[xr.DataArray, xr.Variable, xr.Variable | None]:
        """The time coordinate, when each frame is valid, and when its run began if the file has runs."""
        coordinates = {str(key).lower(): values for key, values in self.array.coords.items()}
        dated = [values for values in coordinates.values() if "since" in str(values.encoding.get("units"))]
        time, lead, run = (
            next((coordinates[name] for name in names if name in coordinates), None)
            for names in (TIME_NAMES, LEAD_NAMES, RUN_NAMES)
        )
        if time is None and (time := next(iter(dated), None)) is None:
            raise InputError(f"{self.file}: {self.array.name} has no time axis. Give it one named time.")
        if lead is not None and run is not None and run.dtype.kind == "M":
            leads = lead.to_numpy()
            if leads.dtype.kind != "m":
                unit = str(lead.attrs.get("units", "hours")).lower()
                leads = pd.to_timedelta(leads.ravel(), unit=unit).to_numpy().reshape(leads.shape)
            return time, run.variable + xr.Variable(lead.dims, leads), run.variable
        of_a_run = run is not None and run is not time and set(run.dims) <= set(time.dims)
        return time, time.variable, run.variable if run is not None and of_a_run else None

    def _seconds(self, times: NDArray[Any]) -> NDArray[np.int64]:
        try:
            if times.dtype.kind == "O":  # a model's calendar, such as one without leap days
                times = np.array([str(time) for time in times.flat], "datetime64[s]").reshape(times.shape)
            if times.dtype.kind == "M" and not np.isnat(times).any():
                return seconds(times)
        except ValueError:
            pass
        raise InputError(f"{self.file}: its times are not dates of the standard calendar. Give them CF units.")

    def _refuse_the_unusable(self) -> None:
        days = np.unique(self.stamps // DAY)
        marked = re.fullmatch("avg[a-z]+", str(self.array.attrs.get("GRIB_stepType"))) or re.search(
            r'"(moda|mnth)"|cdo.*\bmon(mean|sum|avg)', self.history
        )
        spans = np.diff(self.bounds).max() if self.bounds is not None else 0
        if marked or spans >= 28 * DAY or (len(days) > 1 and np.diff(days).min() >= 28):
            raise InputError(f"{self.file} has monthly means, or one day a month. Give hourly or daily values.")
        if spans > DAY:
            raise InputError(f"{self.file} has values that span several days. Give hourly or daily ones.")
        if self.name in VARIABLES and self.statistic not in ("", "point", "mean", "sum" if self.name == "tp" else ""):
            raise InputError(
                f"{self.file}: {self.array.name} is a {self.statistic} over time. Give hourly values or means."
            )

    @cached_property
    def bounds(self) -> NDArray[np.int64] | None:
        """(frames, 2): where each frame's interval starts and ends."""
        name = self.time.attrs.get("bounds", self.time.encoding.get("bounds"))
        if name not in self.dataset.variables or self.dataset[name].size != 2 * self.stamps.size:
            return None
        return self._seconds(self.dataset[name].transpose(*self.dimensions, ...).to_numpy()).reshape(-1, 2)

    @cached_property
    def by_ecmwf(self) -> bool:
        centre = self.dataset.attrs.get("GRIB_centre", "ecmf" if "GRIB_paramId" in self.array.attrs else "")
        return centre == "ecmf" or "grib_to_netcdf" in self.history

    @cached_property
    def _reduction(self) -> re.Match[str] | None:
        """The subject and statistic of a CDS daily file. Merging files leaves those of the first variable only."""
        return re.search(r"daily_reduce\((\w+)[^,]*, how=(\w+)", self.history)

    @cached_property
    def statistic(self) -> str:
        """What the file says was done to the values of each step or day, if it does."""
        if self._reduction:
            aliases = VARIABLES[self.name].aliases if self.name in VARIABLES else []
            alone = sum(array.ndim >= 2 for array in self.dataset.data_vars.values()) == 1
            ours = self._reduction[1].startswith(tuple(a for a in aliases if "_" in a)) or (alone and not aliases)
            return self._reduction[2] if ours else ""
        by_cdo = re.search(r"cdo.*\bday(mean|avg|sum|max|min|std|var|range|pctl)", self.history)
        return self.method or (by_cdo[1].replace("avg", "mean") if by_cdo else "")

    @property
    def _from_cds(self) -> bool:
        return bool(self._reduction) or "time_shift" in self.time.attrs

    @cached_property
    def daily(self) -> bool:
        if self._from_cds:
            return True
        if len(np.unique(self.stamps // DAY)) < len(self.stamps) or self.runs is not None or self.method == "point":
            return False
        if self.bounds is not None:
            return bool(np.diff(self.bounds).max() >= NEARLY_A_DAY)
        if self.statistic or "shifttime" in self.history:
            return True
        if len(self.stamps) == 1:  # a day only if the file says so somewhere
            said = [self.dataset.attrs, *(array.attrs for array in self.dataset.data_vars.values())]
            return bool(re.search(r"daily|\bday\b|/d\b", str(said).lower()))
        # Resampling keeps the attributes of hourly data, but then counts time in days.
        in_days = str(self.time.encoding.get("units")).startswith("days") and not (self.stamps % DAY).any()
        of_intervals = str(self.array.name).endswith("hr")
        return in_days or not (self.by_ecmwf or of_intervals or "GRIB_stepType" in self.array.attrs)

    def share_of_day(self, units: str, rain: str | None, of_era5_land: bool) -> int:
        """How many of a daily amount's value make the whole day's."""
        if self._reduction and self.statistic == "mean":
            return RAIN_KINDS["hourly-mean"]
        if of_era5_land and self.by_ecmwf and rain != "total":
            raise InputError(
                f"{self.file}: {self.array.name} looks like ERA5-Land, whose hourly values are running totals that "
                "cannot be summed or averaged. Give the hourly file, or --rain total if these are the days' totals."
            )
        if rain:
            return RAIN_KINDS[rain]
        hourly = self.bounds is None or not self.by_ecmwf or np.diff(self.bounds).max() >= DAY - HOUR
        plain = not self.statistic and not self.by_ecmwf and units != "m"
        said = (self.statistic == "sum" and hourly) or str(self.array.name).endswith("_24hr")
        if not self._from_cds and (plain or said):
            return RAIN_KINDS["total"]
        doubt = (
            "is a daily sum that does not record how many hours it added up. Run `cllmate ingest` with "
            "--rain total if it was all 24 (the CDS's frequency 1_hourly), or else --rain sampled-3h or "
            "--rain sampled-6h"
            if self.statistic == "sum"
            else "does not say whether it is the day's total or the mean of its hours. Run `cllmate ingest` with "
            "--rain total or --rain hourly-mean"
        )
        raise InputError(f"{self.file}: {self.array.name} {doubt}.")

    def frames(self, unit: Unit, probe: Probe) -> list[Frame]:
        stamps, starts = self._intervals(unit)
        steps = np.flatnonzero(self._usable(stamps)).tolist()
        if len(self.dimensions) == 2:  # cfgrib pads the first and the last run with blank frames
            for _ in range(2):
                while steps and probe.blank(steps[-1]):
                    steps.pop()
                steps.reverse()

        origin = Origin("ERA5" if self._reduction else Path(self.file).name, utc_offset=self._utc_offset(unit))
        issued = self._issued().tolist()
        provisional = self._provisional(probe).tolist()
        origins = {
            key: origin._replace(issued=key[0], provisional=key[1])
            for key in set(zip(issued, provisional, strict=True))
        }
        ends, beginnings = stamps.tolist(), [None] * len(stamps) if starts is None else starts.tolist()
        return [Frame(i, ends[i], origins[issued[i], provisional[i]], beginnings[i]) for i in steps]

    def _intervals(self, unit: Unit) -> tuple[NDArray[np.int64], NDArray[np.int64] | None]:
        """Each frame's stamp, and the start of the interval that it ends where the file tells."""
        if self.daily:
            return (self.stamps if self.bounds is None else self.bounds.sum(1) // 2) // DAY * DAY, None
        if self.bounds is not None and np.diff(self.bounds).all() and (unit.amount or self.name == "tp"):
            return self.bounds[:, 1], self.bounds[:, 0]
        if hours := re.fullmatch(r"total_precipitation_(\d+)hr", str(self.array.name)):
            return self.stamps, self.stamps - int(hours[1]) * HOUR
        if str(self.array.name) in ("mtpr", "avg_tprate"):  # ERA5's mean over the hour before
            return self.stamps, self.stamps - HOUR
        return self.stamps, None

    def _usable(self, stamps: NDArray[np.int64]) -> NDArray[np.bool_]:
        if self.daily and self.bounds is not None:  # CDO makes a day of whatever hours there are
            return (spans := np.diff(self.bounds)[:, 0]) == spans.max()
        first, last = (self.dataset.attrs.get(f"valid_time_{end}") for end in ("start", "stop"))
        if first and last:  # ARCO-ERA5's time axis runs far past its data at both ends
            return (seconds(first) <= stamps) & (stamps // DAY <= seconds(last) // DAY)
        return np.ones(len(stamps), bool)

    def _issued(self) -> NDArray[np.int64]:
        """ERA5 and ERA5-Land come as runs too: short ones at fixed hours that never overlap."""
        analysis = np.full(len(self.stamps), ANALYSIS)
        if "issued" in self.dataset.coords and "field" in self.dataset.dims:  # a copy of a store
            issued = self.dataset["issued"].sel(field=self.array.name).to_numpy()
            return np.where(np.isnat(issued), analysis, seconds(issued))
        if self.runs is None:
            return analysis
        leads, hours = (self.stamps - self.runs) // HOUR, set((self.runs % DAY // HOUR).tolist())
        era5, land = hours == {6, 18} and leads.max() <= 12, hours == {0} and leads.max() <= 24
        step = float(self.array.attrs.get("GRIB_jDirectionIncrementInDegrees", 0))
        reanalysis = (
            self.by_ecmwf and leads.min() > 0 and (era5 or (land and (leads.min() == 1 or np.isclose(step, 0.1))))
        )
        analysed = not leads.any() and (len(leads) > 1 or self.array.attrs.get("GRIB_dataType") == "an")
        return analysis if reanalysis or analysed else self.runs

    def _provisional(self, probe: Probe) -> NDArray[np.bool_]:
        steps = np.arange(len(self.stamps))
        if len(probe.versions) > 1:  # ERA5T takes over where ERA5 ends
            return steps >= bisect_left(range(len(steps)), True, key=probe.blank)
        expver = self.array.coords.get("expver")
        if expver is None or expver.size not in (1, len(steps)):
            return steps < 0
        return np.broadcast_to(np.isin(expver.to_numpy().astype(str), ["5", "0005"]).ravel(), steps.shape)

    def _utc_offset(self, unit: Unit) -> float:
        in_history = re.search(r"'time_shift': \{'hours': (-?\d+)", self.history)
        shift = self.time.attrs.get("time_shift", f"{in_history[1]}h" if in_history else None)
        if shift is not None:  # the CDS shifts accumulations by an hour less, as they are stamped at their end
            of_amounts = "precipitation" in self._reduction[1] if self._reduction else unit.amount
            return pd.Timedelta(shift).total_seconds() / HOUR + (of_amounts or (unit.amount and bool(self.statistic)))
        if self.daily and self.bounds is not None and (np.diff(self.bounds) == DAY).all():
            return float((-self.bounds[0, 0] + DAY // 2) % DAY - DAY // 2) / HOUR
        return 0


def time_method(array: xr.DataArray) -> str:
    match = re.search(r"time:\s*(\w+)", str(array.attrs.get("cell_methods", "")))
    return match[1] if match else ""
