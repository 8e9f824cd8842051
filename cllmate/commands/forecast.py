"""A bulletin from a saved model and some weather."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cllmate.forecasting.bulletin import Bulletin
from cllmate.forecasting.cells import cell_bulletin
from cllmate.forecasting.places import Typed, targets_of
from cllmate.forecasting.schedule import Schedule, When
from cllmate.forecasting.windows import examples_of, window_bulletin
from cllmate.io.files import PathLike
from cllmate.models.folder import require_whole
from cllmate.models.hub import model_folder
from cllmate.models.manifest import Manifest
from cllmate.weather.daily import Weather, open_weather
from cllmate.weather.readers.memory import WeatherSource

if TYPE_CHECKING:  # torch loads only when it is needed, so that a mistake is reported first
    from cllmate.models.encoder import Encoder
    from cllmate.models.forecaster import Forecaster


def forecast(
    model: PathLike | Forecaster,
    weather: WeatherSource | Weather,
    date: When = None,
    place: Typed | Sequence[Typed] | None = None,
    *,
    start: When = None,
    end: When = None,
) -> Bulletin:
    """Forecast one `place`, several, or else the whole region.

    It reads the weather of `date`, or else of every day of the newest forecast run, or else of the last day there is.
    A model with several leads also forecasts the days after those. `start` and `end` ask for a hindcast instead.
    """
    manifest = manifest_of(model)
    if not isinstance(weather, Weather):
        with open_weather(weather, extra=manifest.recipe.examples.extra) as opened:
            return forecast(model, opened, date, place, start=start, end=end)
    places, schedule = targets_of(place, manifest), Schedule.of(weather, manifest.recipe.examples, date, start, end)
    if not manifest.recipe.has_encoder:
        return window_bulletin(examples_of(places, schedule, weather, manifest), schedule, weather, loaded(model))
    llm = None if schedule.is_hindcast else loaded(model)
    return cell_bulletin(places, schedule, weather, manifest, encoder_of(llm or model), llm)


def manifest_of(model: PathLike | Forecaster) -> Manifest:
    return Manifest.read(model) if isinstance(model, str | os.PathLike) else model.manifest


def encoder_of(model: PathLike | Forecaster) -> Encoder:
    """That of a model which has one. It leaves the LLM on the disk."""
    from cllmate.models.encoder import Encoder

    if not isinstance(model, str | os.PathLike):
        return model.encoder or Encoder.load(model.folder)
    require_whole(folder := model_folder(model))
    return Encoder.load(folder)


def loaded(model: PathLike | Forecaster) -> Forecaster:
    from cllmate.models.forecaster import Forecaster

    return model if isinstance(model, Forecaster) else Forecaster.load(model)
