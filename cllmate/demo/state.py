"""A model with its weather, its events and its report, which all visitors share."""

import atexit
import json
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Self

from cllmate.commands.run_folder import INPUTS, MODEL, WORK
from cllmate.data.examples import on_weather_days
from cllmate.demo.reported import Reported
from cllmate.demo.sources import WeatherSources
from cllmate.demo.weather_maps import VARIABLES, Variable
from cllmate.evaluation.report import REPORT_HTML
from cllmate.events.readers import read_events
from cllmate.forecasting.hazards import Hazards
from cllmate.forecasting.schedule import days_up_to
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike, is_given
from cllmate.models.forecaster import Forecaster
from cllmate.models.manifest import MANIFEST
from cllmate.recipes.schema import ResolvedRecipe
from cllmate.weather.daily import Weather
from cllmate.weather.readers.memory import WeatherSource

SEARCHED = (".", MODEL, f"*/{MODEL}", f"runs/*/{MODEL}")  # for a model, where none is named
WEATHER_LAYERS: dict[str, Variable] = {f"weather: {variable.name}": variable for variable in reversed(VARIABLES)}


@dataclass(frozen=True)
class DemoState:
    forecaster: Forecaster
    sources: WeatherSources
    reported: Reported
    report_file: Path | None

    @classmethod
    def open(cls, model: PathLike | None, weather: WeatherSource | None, events: TableSource | None) -> Self | None:
        """None if no model is named and none is found."""
        found = (file.parent for folder in SEARCHED for file in Path().glob(f"{folder}/{MANIFEST}"))
        if not (model := model or max(found, key=lambda folder: folder.stat().st_mtime, default=None)):
            return None
        forecaster = Forecaster.load(model)
        recipe, folder = forecaster.manifest.recipe, forecaster.folder
        folder = folder if folder.name == MODEL else folder.resolve()  # as "." and a link have no parent to tell
        paths = json.loads(noted.read_bytes()) if (noted := folder.parent / WORK / INPUTS).exists() else {}
        inputs = {name: path for name, path in paths.items() if Path(path).exists()}
        weather = weather if is_given(weather) else inputs.get("weather")
        events = events if is_given(events) else inputs.get("events")
        sources = WeatherSources(weather, recipe.examples.extra)
        atexit.register(sources.close)  # for a server that is never stopped
        reports = [] if events is None else read_events(events, recipe.region, recipe.examples.consequences)
        if weather is not None:
            reports = on_weather_days(reports, sources.weather())
        report_file = folder.parent / REPORT_HTML if folder.name == MODEL else None
        return cls(forecaster, sources, Reported(reports, recipe.region), report_file)

    @property
    def recipe(self) -> ResolvedRecipe:
        return self.forecaster.manifest.recipe

    @property
    def report(self) -> str | None:
        file = self.report_file
        return file.read_text(encoding="utf-8") if file and file.exists() else None

    @cached_property
    def hazards(self) -> Hazards:
        return Hazards(self.forecaster.manifest)

    @cached_property
    def layers(self) -> list[str]:
        """What a map can show: any report, each event of the encoder, and the weather."""
        return [*(self.forecaster.encoder.facts.events if self.forecaster.encoder else ()), *WEATHER_LAYERS]

    @cached_property
    def notable(self) -> list[tuple[str, date]]:
        """Hazards and their worst days, in the test period if that has any."""
        days = self.days(self.sources.weather()) if self.sources.own is not None else []
        unseen = [day for day in days if day >= self.recipe.split.test_from]
        return self.reported.notable(self.hazards, unseen) or self.reported.notable(self.hazards, days)

    def days(self, weather: Weather) -> list[date]:
        """Those that can be forecast from, as the weather has the days before them too."""
        known = set(weather.days)
        return [day for day in weather.days if known.issuperset(days_up_to(day, self.recipe.examples.history))]
