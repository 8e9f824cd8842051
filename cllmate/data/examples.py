"""Examples: a day and an area, with the events reported there or none (paper, section 3.1.3)."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cllmate.events.record import Event
from cllmate.geo.geometry import Box, Point, wrap
from cllmate.recipes.schema import ResolvedRecipe
from cllmate.weather.cube import Cube
from cllmate.weather.daily import Weather
from cllmate.weather.fields import Fields, History
from cllmate.weather.windows import Window, coverage

QUIET_WITHIN_DAYS = 30
MEMORY = 30  # days of weather that the encoder reads, as far as they are there


class Spot(NamedTuple):
    """A day and the centre of an area."""

    day: date
    centre: Point


class View(NamedTuple):
    """What the encoder saw around a cell."""

    names: Sequence[str]
    given_report: NDArray[np.float32]  # the probability of each name in the cell; NaN if it cannot be forecast
    maps: NDArray[np.float16]  # (`MAPS`, rows, columns) of the window's cells, in [0, 1]

    def probabilities(self, least: float = 0) -> dict[str, float]:
        """Likeliest first."""
        order = np.argsort(-self.given_report, kind="stable")
        return {self.names[i]: self.given_report[i].item() for i in order if self.given_report[i] >= least}


@dataclass(frozen=True)
class Example:
    spot: Spot
    window: Window = field(repr=False, compare=False)
    events: tuple[str, ...] = ()  # sorted; none makes it a quiet example
    lead: int = 0  # days from the latest weather to the spot's day
    view: View | None = field(default=None, repr=False, compare=False)

    @property
    def history(self) -> History:
        return self.window.read()

    @property
    def fields(self) -> Fields:
        """The latest weather."""
        return self.history[0]

    @property
    def coverage(self) -> float:
        """The share of cells with weather, on the day that has fewest."""
        return min(map(coverage, self.history))

    @property
    def key(self) -> dict[str, object]:
        """What a line of predictions finds it by."""
        return {"date": str(self.spot.day), **self.spot.centre._asdict(), "lead": self.lead}


def area_of(centre: Point, recipe: ResolvedRecipe) -> Box:
    return recipe.region if recipe.scope == "region" else centre.window(recipe.examples.window)


def examples_at(spots: Iterable[tuple[Spot, int]], weather: Cube, recipe: ResolvedRecipe) -> list[Example]:
    """Each spot with the weather that is known of it at the given lead, and no events yet."""
    days = recipe.examples.history
    return [
        Example(spot, Window(weather, spot.day - timedelta(lead), area_of(spot.centre, recipe), days), lead=lead)
        for spot, lead in spots
    ]


def days_read(days: Iterable[date], recipe: ResolvedRecipe) -> set[date]:
    """The weather that a model reads, where `days` are the latest that it is given."""
    count = MEMORY if recipe.has_encoder else recipe.examples.history
    return {day - timedelta(back) for day in set(days) for back in range(count)}


def on_weather_days(events: Iterable[Event], weather: Weather) -> list[Event]:
    """An event with an instant moves to the weather's day that holds it, from its source's own, often local, day."""

    def moved(event: Event) -> Event:
        if not event.time or (day := weather.day_holding(event.time)) == event.date:
            return event
        return event.model_copy(update={"date": day, "end_date": event.end_date and max(event.end_date, day)})

    return list(map(moved, events))


def is_located(event: Event, recipe: ResolvedRecipe) -> bool:
    """Whether one example's area is sure to hold it. That of an event known only to a large state is not."""
    if recipe.scope == "region" or not event.approximate or not event.box:
        return True
    return max(event.box.north - event.box.south, event.box.width) <= recipe.examples.window


def centre_of(event: Event, recipe: ResolvedRecipe) -> Point:
    """The centre of the example that `event` belongs to. It is that of a cell, so neighbours share one."""
    if recipe.scope == "region":
        return area_of(event.point, recipe).centre
    if event.box and not recipe.has_encoder:
        return event.box.centre
    return _snapped(*(event.box.centre if event.box else (event.lat, event.lon)), recipe.examples.lattice)


@lru_cache(2**16)
def _snapped(lat: float, lon: float, spacing: float) -> Point:
    return Point.at(lat, lon).snap(spacing)


def reported(events: Sequence[Event], recipe: ResolvedRecipe) -> dict[Spot, tuple[str, ...]]:
    """The distinct names reported at each spot, in order of time."""
    names = defaultdict(set)
    for event in events:
        names[Spot(event.date, centre_of(event, recipe))].add(event.event)
    return {spot: tuple(sorted(names[spot])) for spot in sorted(names)}


def amounts_reported(events: Iterable[Event], recipe: ResolvedRecipe) -> dict[Spot, dict[str, float]]:
    """The total of each consequence at each spot."""
    totals = defaultdict[Spot, dict[str, float]](lambda: defaultdict(float))
    for event in events:
        if event.amount and is_located(event, recipe):
            totals[Spot(event.date, centre_of(event, recipe))][event.event] += event.amount
    return dict(totals)


def quiet_spots(
    spots: Sequence[Spot], events: Sequence[Event], usable: Callable[[date], bool], recipe: ResolvedRecipe
) -> list[Spot]:
    """The places of `spots` on nearby `usable` days with none of `events` under way close by.

    Staying near in time and place matters: drawn uniformly, quiet examples would teach when reporting was dense.
    """
    under_way = _Timeline(events, recipe, until=max((spot.day for spot in spots), default=date.min))
    chosen: set[Spot] = set()
    for spot in spots:
        # Its own stream, so that other data cannot shift this choice. Any change to this text changes every draw.
        (lat, lon), day = spot.centre, f"datetime.date({spot.day.year}, {spot.day.month}, {spot.day.day})"
        draw = random.Random(f"{recipe.seed} Spot(day={day}, centre=Point(lat={lat}, lon={lon}))")
        wanted = int(recipe.examples.quiet + draw.random())
        offsets = draw.sample(range(-QUIET_WITHIN_DAYS, QUIET_WITHIN_DAYS + 1), 2 * QUIET_WITHIN_DAYS + 1)
        for candidate in (Spot(spot.day + timedelta(offset), spot.centre) for offset in offsets):
            if not wanted:
                break
            if candidate not in chosen and usable(candidate.day) and not under_way.near(candidate):
                chosen.add(candidate)
                wanted -= 1
    return sorted(chosen)


class _Timeline:
    """Events by month, to find those within a day and half a window of a spot."""

    def __init__(self, events: Sequence[Event], recipe: ResolvedRecipe, until: date) -> None:
        self.reach, horizon = recipe.examples.window / 2, until.toordinal() + QUIET_WITHIN_DAYS
        months = defaultdict(list)
        for event in events:
            first, last = event.date.toordinal() - 1, (event.end_date or event.date).toordinal() + 1
            box = event.box if event.approximate else None  # anywhere in which it may have been
            radii = ((box.north - box.south) / 2, box.width / 2) if box else (0, 0)
            for centre in {box.centre if box else event.point, centre_of(event, recipe)}:
                for month in range(first // 30, min(last, horizon) // 30 + 1):
                    months[month].append((first, last, *centre, *radii))
        self.months = {month: np.array(rows) for month, rows in months.items()}

    def near(self, spot: Spot) -> bool:
        day = spot.day.toordinal()
        rows = self.months.get(day // 30, np.empty((0, 6)))
        lat, lon, height, width = rows[(rows[:, 0] <= day) & (day <= rows[:, 1]), 2:].T
        apart = np.maximum(abs(lat - spot.centre.lat) - height, abs(wrap(lon - spot.centre.lon)) - width)
        return bool((apart <= self.reach).any())
