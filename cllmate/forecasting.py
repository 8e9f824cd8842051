"""Forecasts from a saved model and a day's weather."""

import datetime
import logging
import os
from typing import TYPE_CHECKING

from cllmate.bulletin import Bulletin, Forecast, ForecastEvent
from cllmate.dates import parse_day
from cllmate.errors import InputError
from cllmate.examples import Example, Spot, area_of
from cllmate.files import PathLike
from cllmate.geography import Point
from cllmate.manifest import Manifest
from cllmate.places import locate
from cllmate.weather.daily import Weather, open_weather
from cllmate.weather.windows import coverage, cut_windows

if TYPE_CHECKING:
    from cllmate.forecaster import Forecaster

log = logging.getLogger(__name__)

DEFAULT_PLACES = 5


def forecast(
    model: "PathLike | Forecaster",
    weather: PathLike,
    date: datetime.date | str | None = None,
    place: str | tuple[float, float] | None = None,
) -> Bulletin:
    """Forecast the events of `date` at `place`: by default, of the weather's last day at the most reported places."""
    manifest = Manifest.read(model) if isinstance(model, str | os.PathLike) else model.manifest
    targets = _targets(manifest, place)
    with open_weather(weather) as daily:
        day = _day(date, daily)
        windows = cut_windows(daily, [(day, area_of(centre, manifest.recipe)) for centre in targets.values()])
    examples = {name: Example(Spot(day, targets[name]), fields) for name, fields in zip(targets, windows, strict=True)}
    examples = _well_covered(examples, manifest, daily.name)

    from cllmate.forecaster import Forecaster  # only now, so that a mistake is reported before torch loads

    forecaster = model if isinstance(model, Forecaster) else Forecaster.load(model)
    forecasts = [
        Forecast(
            date=day,
            place=name,
            lat=example.spot.centre.lat,
            lon=example.spot.centre.lon,
            area=area_of(example.spot.centre, manifest.recipe),
            coverage=coverage(example.fields),
            risk=reply.odds / manifest.sampling_odds if reply.odds is not None and manifest.sampling_odds else None,
            events=[ForecastEvent(event=event, share=share) for event, share in reply.names.items()],
            caution=_caution(example.spot.centre, manifest),
        )
        for (name, example), reply in zip(examples.items(), forecaster.replies(list(examples.values())), strict=True)
    ]
    return Bulletin(forecasts=forecasts, notes=_notes(manifest, day))


def _targets(manifest: Manifest, place: str | tuple[float, float] | None) -> dict[str, Point]:
    recipe = manifest.recipe
    assert recipe.region
    if recipe.scope == "region":
        if place is not None:
            raise InputError("This model forecasts its whole region at once. Leave out --place.")
        return {"whole region": recipe.region.centre}
    if place is None:
        return {known.name: known.point for known in manifest.places[:DEFAULT_PLACES]}
    name, point = locate(place, manifest.places)
    if not recipe.region.contains(*point):
        raise InputError(f"{name} is outside the model's region, {recipe.region.label()}. Choose a place within it.")
    return {name: point}


def _day(asked: datetime.date | str | None, weather: Weather) -> datetime.date:
    try:
        day = weather.days[-1] if asked is None else parse_day(asked)
    except ValueError as error:
        raise InputError(f"--date: {error}.") from None
    if day not in weather.days:
        span = f"{len(weather.days)} days from {weather.days[0]} to {weather.days[-1]}"
        raise InputError(f"{weather.name}: no weather for {day}, only for {span}. Choose one of those.")
    return day


def _well_covered(examples: dict[str, Example], manifest: Manifest, source: str) -> dict[str, Example]:
    needed = manifest.recipe.examples.min_coverage
    shares = {name: coverage(example.fields) for name, example in examples.items()}
    sparse = {name: share for name, share in shares.items() if share < needed or not share}
    shortfall = ", ".join(f"{share:.0%} of the area of {name}" for name, share in sparse.items())
    if len(sparse) == len(examples):
        raise InputError(f"{source}: weather for {shortfall}, and a forecast needs {needed:.0%}. Give more of it.")
    if sparse:
        log.warning("Left out places with too little weather: %s", shortfall)
    return {name: example for name, example in examples.items() if name not in sparse}


def _caution(centre: Point, manifest: Manifest) -> str | None:
    area = area_of(centre, manifest.recipe)
    if any(area.contains(*place.point) for place in manifest.places):
        return None
    return "No training event was reported in this area, so a low risk here means little."


def _notes(manifest: Manifest, day: datetime.date) -> list[str]:
    """What the numbers mean and how far to trust them."""
    recipe, notes = manifest.recipe, []
    if manifest.simulated:
        notes.append("This model learned from simulated weather and events. It says nothing of the real world.")
    notes.append("The events are what the model expects supposing that something is reported, however low the risk.")
    if manifest.sampling_odds:
        notes.append("Risk: how many times likelier than usual a report is, by the model's uncalibrated odds.")
    if recipe.template.answer == "branches":
        notes.append("Share: how much of what is reported in such weather has this name.")
    if scores := manifest.validation:
        model, climatology = scores["model"].f1, scores["climatology"].f1
        notes.append(f"Event-set F1 on validation weeks: {model:.1f}, against {climatology:.1f} for climatology.")
    if recipe.split.test_from and day < recipe.split.test_from:
        notes.append(f"The model learned from days before {recipe.split.test_from}, and may remember this one.")
    return notes
