"""Daily weather on one grid, read as it is needed from a store or from any files that `ingest` takes."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import chain

import numpy as np

from cllmate.errors import InputError
from cllmate.geo.geometry import Box
from cllmate.weather.conventions import COMPONENTS, EXTREMES, KNOWN, VARIABLES, ReadOptions, stored_name
from cllmate.weather.days import MIN_STAMPS, DayPlan, listed, plan, touched
from cllmate.weather.fields import Fields
from cllmate.weather.grid import Field, Grid
from cllmate.weather.layer import Layer, Origin, day_of, moment
from cllmate.weather.rain_checks import checked
from cllmate.weather.readers.memory import WeatherSource, name_of
from cllmate.weather.readers.sources import Reader
from cllmate.weather.sums import summed

log = logging.getLogger(__name__)

Plans = dict[str, dict[date, DayPlan]]  # for each variable


@dataclass(frozen=True)
class Weather:
    name: str  # for messages
    grid: Grid
    plans: Plans = field(repr=False)
    channels: Sequence[str]  # our four variables, then the extra ones, which may repeat one of the four
    regrid: Callable[[Field], Field] | None = None  # onto `grid`, from that of the files

    @cached_property
    def days(self) -> list[date]:
        """Those on which it has all that it ever has of temperature, wind and rain."""
        own = [set(self.plans[name]) for name in ("t2m", "tp") if name in self.plans]
        if "wind" in self.plans or self.plans.keys() >= set(COMPONENTS):
            own.append(self._component_days | self._speed_days)
        return sorted(set.intersection(*own)) if own else []

    @cached_property
    def _component_days(self) -> set[date]:
        return set.intersection(*(set(self.plans.get(name, ())) for name in COMPONENTS))

    @cached_property
    def _speed_days(self) -> set[date]:
        """Those whose wind is a speed alone: they have no components, or only those of an older run."""
        return {
            when
            for when, day in self.plans.get("wind", {}).items()
            if when not in self._component_days or day.origin.issued > self.plans["u10"][when].origin.issued
        }

    @property
    def has_wind_direction(self) -> bool:
        """Whether the wind of every day has its components."""
        return self._speed_days.isdisjoint(self.days)

    def origin(self, day: date) -> Origin:
        """That of the day's least recently issued variable."""
        names = ("t2m", "wind", "tp") if day in self._speed_days else VARIABLES
        return min((self.plans[n][day].origin for n in names if n in self.plans), key=lambda origin: origin.issued)

    def day_holding(self, instant: datetime) -> date:
        """The day whose rain spans an aware `instant`. A day that the weather lacks has the zone of the next."""
        days, offsets = self._utc_offsets
        utc = instant.astimezone(UTC)
        offset = offsets[min(bisect_left(days, utc.date()), len(days) - 1)]
        return (utc + timedelta(hours=offset)).date()

    @cached_property
    def _utc_offsets(self) -> tuple[list[date], list[float]]:
        own = self.plans.get("tp") or next(iter(self.plans.values()))
        return list(own), [day.origin.utc_offset for day in own.values()]

    def fields(self, days: Sequence[date]) -> Iterator[Fields]:
        """(channels, latitude, longitude) for each of the sorted `days`, with NaN wherever there is no value.

        Where wind is a speed alone, u10 is that speed and v10 is 0.
        """
        speed_days, extra = self._speed_days.intersection(days), self.channels[len(VARIABLES) :]
        needed = [name for name in VARIABLES if name not in COMPONENTS or "wind" not in self.plans] + [*extra]
        directed = [name for name in COMPONENTS if name in extra]
        if directed and speed_days:
            raise InputError(
                f"{self.name}: no {', '.join(directed)} on {listed(speed_days)}, only a wind speed. "
                "Add files that hold the wind's components; the model needs them."
            )
        if missing := [name for name in dict.fromkeys(needed) if name not in self.plans]:
            raise InputError(f"{self.name}: no {', '.join(missing)}. Add files that hold it; the model needs it.")
        streams = {name: self.series(name, days) for name in (*self.channels, *(["wind"] if speed_days else []))}
        for day, *fields in zip(days, *streams.values(), strict=True):
            by_name = dict(zip(streams, fields, strict=True))
            if day in speed_days:
                by_name |= {"u10": by_name["wind"], "v10": by_name["wind"] * 0}
            yield np.stack([by_name[name] for name in self.channels])

    def series(self, name: str, days: Sequence[date]) -> Iterator[Field]:
        own = self.plans.get(name, {})
        fields = values_of({day: own[day] for day in days if day in own})
        for day in days:
            if day not in own:
                yield np.full(self.grid.shape, np.nan, np.float32)
            else:
                yield self.regrid(next(fields)) if self.regrid else next(fields)


@contextmanager
def open_weather(*sources: WeatherSource, extra: Sequence[str] = (), region: Box | None = None) -> Iterator[Weather]:
    """It is cropped to `region`, if it has cells there."""
    with ExitStack() as opened:
        layers = checked(Reader(opened, options := ReadOptions(extra)).layers(sources), options)
        layers = on_one_grid(layers, region if region and layers[0].grid.within(region) else None)
        weather = Weather(name_of(sources[0]), layers[0].grid, plan_days(layers), [*VARIABLES, *extra])
        if not weather.days:
            raise InputError(f"{weather.name} has no day with all of {', '.join(weather.plans)}. Add what is missing.")
        yield weather


def on_one_grid(layers: Sequence[Layer], region: Box | None = None, held: Layer | None = None) -> list[Layer]:
    """The layers cropped to `region`, or to the grid of a layer `held` in a store. They must then share a grid."""
    within = {grid: grid.within(region) if region else grid for grid in {layer.grid for layer in layers}}
    cropped = []
    for layer in layers:
        if not (grid := within[layer.grid]) or not (part := layer.on(grid)):
            raise InputError(
                f"{layer.file} covers {layer.grid.label()}, and has no grid of cells within the region. "
                "Check that --region is south, west, north, east."
            )
        cropped.append(part)
    first, shared = held or cropped[0], []
    for layer in cropped:
        if not (part := layer.on(first.grid)) or (not held and layer.grid.shape != first.grid.shape):
            raise InputError(
                f"{layer.file} ({layer.grid.label()}) and {first.file} ({first.grid.label()}) are on different grids. "
                "Ingest them with a --region that both cover, or into separate stores if their cells differ."
            )
        shared.append(part)
    return shared


def plan_days(layers: Sequence[Layer], held: Sequence[Layer] = (), replace: bool = False) -> Plans:
    """Each variable's whole days, in the `layers` and among those `held` in a store. It lists the partial ones."""
    stored = {layer.name: layer for layer in held}
    plans, partial, whole = {}, {}, False
    for name in dict.fromkeys(stored_name(layer.name) for layer in [*held, *layers]):
        own = [layer for layer in layers if layer.name == name]
        extremes = [[layer for layer in layers if layer.name == key] for key in EXTREMES.values() if name == "t2m"]
        if len(units := {layer.unit.label: layer.file for layer in [*own, *held] if layer.name == name}) > 1:
            given = " and in ".join(f"{unit!r} in {file}" for unit, file in units.items())
            raise InputError(f"{name} is in {given}. Convert one of them.")
        plans[name] = plan(own, stored.get(name), replace, extremes)
        own += chain(*extremes)
        days = touched(own)
        whole |= any(day in plans[name] for day in days)
        # Files that start at 00Z have the last of the day before's rain, which nobody expects to be that day.
        first = min((frame.stamp for layer in own for frame in layer.frames), default=0)
        partial[name] = {day for day in days if day not in plans[name] and day >= day_of(first)}
    if not whole:
        stamps = sorted({frame.stamp for layer in layers for frame in layer.frames})
        times = f"one time step, at {moment(stamps[0])}" if len(stamps) == 1 else f"{len(stamps)} time steps"
        raise InputError(
            f"{layers[0].file} holds no whole UTC day, only {times}. A day takes {MIN_STAMPS} or more evenly spread "
            "stamps, and rain from 00Z to 00Z. Give all the files of the period or run at once. (A lone field counts "
            'as a day if its cell_methods is "time: mean" or "time: sum".)'
        )
    for name, days in partial.items():
        if days:
            log.warning("Left out partial days of %s: %s", name, listed(days))
    return {name: days for name, days in plans.items() if days}


def values_of(days: Mapping[date, DayPlan]) -> Iterator[Field]:
    """The field of each day of one variable."""
    for (when, day), values in zip(days.items(), summed([day.terms for day in days.values()]), strict=True):
        name = stored_name(day.layer.name)
        if variable := KNOWN.get(name):
            least, most = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
            if least < variable.possible[0] or most > variable.possible[1]:
                raise InputError(
                    f"{day.layer.file}: {name} comes to {least if least < variable.possible[0] else most:g} "
                    f"{variable.unit} on {when}, which no weather does. Check its units and _FillValue attributes."
                )
        yield np.maximum(values, 0) if name == "tp" else values  # packing leaves slightly negative rain
