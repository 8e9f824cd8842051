"""All that the page shows of a model, its weather and its events."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from PIL import Image

from cllmate.commands.forecast import forecast
from cllmate.commands.run_folder import INPUTS, MODEL, WORK
from cllmate.data.examples import Example, Spot, days_read, examples_at, on_weather_days
from cllmate.data.prompts import prompt_of
from cllmate.data.rasters import picture
from cllmate.errors import InputError
from cllmate.evaluation.report import REPORT_HTML
from cllmate.events.readers import read_events
from cllmate.events.record import Event
from cllmate.forecasting.bulletin import Bulletin
from cllmate.forecasting.maps import field_map
from cllmate.forecasting.places import spelled
from cllmate.io.files import PathLike
from cllmate.models.forecaster import Forecaster
from cllmate.models.manifest import MANIFEST
from cllmate.weather.cube import Cube
from cllmate.weather.daily import open_weather
from cllmate.weather.fields import ZERO_CELSIUS, Channel, channels

NOTABLE = 4  # days


class View(NamedTuple):
    bulletin: Bulletin
    reported: list[str] | None  # None if the events do not reach the day
    maps: Iterator[Image.Image]  # drawn when they are taken, so that the words need not wait
    raster: Image.Image | None  # None where there is no weather
    prompt: str


@dataclass(frozen=True)
class DemoState:
    forecaster: Forecaster
    weather: PathLike | None
    events: list[Event]

    @classmethod
    def open(cls, model: PathLike | None, weather: PathLike | None, events: PathLike | None) -> Self | None:
        """None if no model is named and none is found."""
        found = (file.parent for runs in (".", "*", "runs/*") for file in Path().glob(f"{runs}/{MODEL}/{MANIFEST}"))
        if not (model := model or max(found, key=lambda folder: folder.stat().st_mtime, default=None)):
            return None
        forecaster = Forecaster.load(model)
        if (noted := forecaster.folder.parent / WORK / INPUTS).exists():
            inputs = {name: path for name, path in json.loads(noted.read_bytes()).items() if Path(path).exists()}
            weather, events = weather or inputs.get("weather"), events or inputs.get("events")
        recipe = forecaster.manifest.recipe
        reports = read_events(events, recipe.region, recipe.examples.consequences) if events else []
        if weather and any(event.time for event in reports):
            with open_weather(weather) as daily:
                reports = on_weather_days(reports, daily)
        return cls(forecaster, weather, reports)

    @cached_property
    def places(self) -> list[str]:
        """Those of training, the most reported first. A model of the whole region has none."""
        manifest = self.forecaster.manifest
        return [spelled(place.name) for place in manifest.places] if manifest.recipe.scope == "place" else []

    @cached_property
    def notable(self) -> list[tuple[date, str, str]]:
        """A day, a place and its chief event: where most was reported, in the test period if that has any weather."""
        if not self.weather:
            return []
        recipe = self.forecaster.manifest.recipe
        test_from = recipe.split.test_from
        with open_weather(self.weather) as weather:
            days = set(weather.days[recipe.examples.history - 1 :])
        spots = defaultdict(list)
        for event in self.events:
            if event.date in days and recipe.region.contains(*event.point):
                spots[event.date, spelled(event.place or event.point.label()) if self.places else ""].append(event)
        chief: dict[str, tuple[date, str, str]] = {}
        known = set(self.places)
        for (day, place), own in sorted(spots.items(), key=lambda spot: (spot[0][0] < test_from, -len(spot[1]))):
            if not place or place in known:
                name = max(own, key=lambda event: len(event.effects)).event
                chief.setdefault(name, (day, place, name))
        return list(chief.values())[:NOTABLE]

    @property
    def report(self) -> str | None:
        file = self.forecaster.folder.parent / REPORT_HTML
        return file.read_text(encoding="utf-8") if self.forecaster.folder.name == MODEL and file.exists() else None

    def bulletin(self, day: str, place: str) -> Bulletin:
        return forecast(self.forecaster, self._source(None), day.strip() or None, place.strip() or None)

    def view(self, day: str, place: str, upload: str | None) -> View:
        """With no `day`, it is the last of the weather."""
        manifest, recipe = self.forecaster.manifest, self.forecaster.manifest.recipe
        if self.places and not place.strip():
            raise InputError("Choose a place: type a name or LAT,LON, or click on a map.")
        with open_weather(self._source(upload), extra=recipe.examples.extra) as given:
            bulletin = forecast(self.forecaster, given, day.strip() or given.days[-1], place if self.places else None)
            first, weather = bulletin.forecasts[0], manifest.climate.matched(given)
            (example,) = examples_at(
                [(Spot(first.date, first.area.centre), 0)],
                Cube.of(weather, days_read([first.date], recipe)),
                recipe,
            )
            (fields,) = map(channels, weather.fields([first.date]))
        fields[Channel.TEMPERATURE] -= ZERO_CELSIUS
        days = [event.date for event in self.events]
        here = {e.event for e in self.events if e.date == first.date and first.area.contains(*e.point)}
        return View(
            bulletin,
            sorted(here) if days and min(days) <= first.date <= max(days) else None,
            (field_map(own, fields[own], weather.grid, first.area if self.places else None) for own in Channel),
            *(self._inputs(example) if example.coverage else (None, "")),
        )

    def _inputs(self, example: Example) -> tuple[Image.Image, str]:
        """The raster's first three channels, and the prompt."""
        (viewed,), manifest = self.forecaster.viewing([example]), self.forecaster.manifest
        asked = prompt_of(viewed, manifest.recipe)
        return (
            picture(manifest.processor.draw(viewed)).resize((336, 336), Image.Resampling.NEAREST),
            "\n".join([asked.task, *["[the raster]"] * manifest.recipe.template.raster, asked.question]),
        )

    def _source(self, upload: str | None) -> PathLike:
        if not (source := upload or self.weather):
            raise InputError("There is no weather yet. Upload a file, or start the page with --weather.")
        return source
