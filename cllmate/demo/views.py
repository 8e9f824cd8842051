"""What the page shows for a visitor's choices: a day's map, and a place's card."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from cllmate.commands.forecast import forecast
from cllmate.data.cells import ANY
from cllmate.data.examples import Spot, area_of, days_read, examples_at
from cllmate.demo.reading import Reading
from cllmate.demo.sources import Files
from cllmate.demo.state import WEATHER_LAYERS, DemoState
from cllmate.demo.weather_maps import weather_map
from cllmate.errors import InputError
from cllmate.forecasting.chance_maps import chance_map, frame_of
from cllmate.forecasting.notes import outlook_notes, provenance, weather_cautions, window_notes
from cllmate.forecasting.outlooks import daily_outlooks
from cllmate.forecasting.places import targets_of
from cllmate.forecasting.records import Forecast
from cllmate.forecasting.schedule import Schedule, today
from cllmate.forecasting.windows import examples_of
from cllmate.geo.geometry import Point
from cllmate.io.dates import parse_day
from cllmate.models.outlook import Outlook
from cllmate.weather.cube import Cube
from cllmate.weather.daily import Weather
from cllmate.weather.days import listed

WIDE, NARROW = 760, 380  # CSS pixels of a map


class Choices(NamedTuple):
    """The values of the page's controls."""

    day: str = ""  # whose weather is read, as typed
    lead: int = 0
    layer: str = ANY
    place: str = ""
    reports: bool = True  # whether the map has them
    narrow: bool = False  # whether the screen is a phone's
    uploaded: Files = ()
    incomplete: Files = ()  # an upload that waits for the rest of its files

    @property
    def width(self) -> int:
        return NARROW if self.narrow else WIDE


class Card(NamedTuple):
    forecast: Forecast
    reported: list[tuple[str, int]] | None
    reading: Reading | None  # None where there is no weather


@dataclass(frozen=True)
class View:
    """Any part of it may raise an `InputError`, in words for a visitor."""

    state: DemoState
    choices: Choices

    @cached_property
    def weather(self) -> Weather:
        return self.state.sources.weather(self.choices.uploaded)

    @cached_property
    def days(self) -> list[date]:
        if not (days := self.state.days(self.weather)):
            raise InputError(
                f"{self.weather.name} has only {listed(self.weather.days)}, and the model reads "
                f"{self.state.recipe.examples.history} days in a row. Add the days before."
            )
        return days

    @cached_property
    def typed_day(self) -> date:
        """With none typed it is today, or else the last of the weather."""
        if not self.choices.day.strip():
            return today() if today() in self.days else self.days[-1]
        try:
            return parse_day(self.choices.day)
        except ValueError as error:
            raise InputError(f"{error}. Choose from {listed(self.days)}.") from None

    @cached_property
    def schedule(self) -> Schedule:
        """Of the one day that is forecast."""
        if (day := self.typed_day) not in self.days:
            lacking = "too few days before" if day in self.weather.days else "no weather for"
            raise InputError(f"{self.weather.name} has {lacking} {day}. Choose from {listed(self.days)}.")
        return Schedule.of(self.weather, self.state.recipe.examples, day).part([day + timedelta(self.choices.lead)])

    @property
    def has_day(self) -> bool:
        with suppress(InputError):
            return self.typed_day in self.days
        return False

    @property
    def valid_day(self) -> date:
        return self.schedule.days[0]

    def nearest_day(self, direction: int) -> date:
        """The typed day, or the next that there is in that direction, or else the end of the weather."""
        day, days = self.typed_day, self.days
        return days[
            min(bisect_left(days, day), len(days) - 1) if direction > 0 else max(bisect_right(days, day) - 1, 0)
        ]

    @cached_property
    def outlook(self) -> Outlook | None:
        if not (encoder := self.state.forecaster.encoder):
            return None
        ((outlook, _),) = daily_outlooks(self.schedule, self.weather, self.state.forecaster.manifest, encoder)
        return outlook

    def require_weather(self) -> None:
        """Refuse weather that lacks a variable, or from which nothing can be forecast."""
        if self.state.recipe.scope == "region":
            examples_of([], self.schedule, self.weather, self.state.forecaster.manifest)
        elif not self.outlook and np.isnan(self._cube(self.schedule.read).values).all():
            raise InputError(
                f"{self.weather.name} covers {self.weather.grid.extent.label()}. Give weather of the model's region, "
                f"{self.state.recipe.region.label()}."
            )

    @property
    def source(self) -> str:
        return provenance(self.weather, self.schedule.read)

    @property
    def cautions(self) -> list[str]:
        return weather_cautions(self.weather, self.schedule.read, self.state.forecaster.manifest.climate)[
            self.typed_day
        ]

    @property
    def notes(self) -> list[str]:
        manifest, encoder = self.state.forecaster.manifest, self.state.forecaster.encoder
        if encoder:
            return outlook_notes(manifest, encoder, self.weather, self.schedule)
        return window_notes(manifest, self.schedule)

    @property
    def has_card(self) -> bool:
        return self.state.recipe.scope == "region" or bool(self.choices.place.strip())

    @cached_property
    def map(self) -> Image.Image:
        """It needs no LLM."""
        recipe, layer, width = self.state.recipe, self.choices.layer, self.choices.width
        events = self.state.reported.on(self.valid_day, ANY if layer in WEATHER_LAYERS else layer)
        reported = [event.point for event in events] if events is not None and self.choices.reports else None
        lattice, chosen = recipe.lattice, self._chosen_point
        cell = lattice.cell_of(*chosen) if chosen and recipe.has_encoder else None
        if layer not in WEATHER_LAYERS and (outlook := self.outlook):
            chance = outlook.chance[0, outlook.events.index(layer)]
            return chance_map(chance, lattice, layer, least=outlook.least, reported=reported, marked=cell, width=width)
        area = lattice.centre(cell).window(lattice.spacing) if cell else chosen and area_of(chosen, recipe)
        cube, frame = self._cube([self.typed_day]), frame_of(lattice, width)
        return weather_map(WEATHER_LAYERS[layer], cube[self.typed_day], cube.grid, frame, reported, area)

    @cached_property
    def card(self) -> Card:
        forecaster, recipe = self.state.forecaster, self.state.recipe
        place = self.choices.place.strip() if recipe.scope == "place" else None
        forecasts = forecast(forecaster, self.weather, self.typed_day, place).forecasts
        own = next(own for own in forecasts if own.date == self.valid_day)
        cube = self._cube(days_read(self.schedule.read, recipe))
        (example,) = examples_at([(Spot(own.date, own.area.centre), own.lead)], cube, recipe)
        reading = Reading.of(example, forecaster) if example.coverage else None
        return Card(own, self.state.reported.counts(own.date, own.area), reading)

    @property
    def _chosen_point(self) -> Point | None:
        with suppress(InputError):  # which the card tells
            for target in targets_of(self.choices.place.strip(), self.state.forecaster.manifest):
                return target.point
        return None

    def _cube(self, days: Iterable[date]) -> Cube:
        return Cube.of(self.state.forecaster.manifest.climate.matched(self.weather), days)
