"""Forecasts from a saved model and a day's weather."""

import datetime
import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from cllmate.bulletin import Bulletin, Forecast, ForecastEvent
from cllmate.dates import day_option
from cllmate.errors import InputError
from cllmate.examples import Example, Spot, area_of, examples_at
from cllmate.files import PathLike
from cllmate.geography import Point
from cllmate.manifest import Manifest
from cllmate.places import locate
from cllmate.weather.conventions import VARIABLES
from cllmate.weather.daily import Weather, open_weather
from cllmate.weather.layer import ANALYSIS, moment
from cllmate.weather.windows import coverage

if TYPE_CHECKING:
    from cllmate.forecaster import Forecaster

log = logging.getLogger(__name__)

DEFAULT_PLACES = 5
COARSE = 3  # times the step of the training grid


def forecast(
    model: "PathLike | Forecaster",
    weather: PathLike,
    date: datetime.date | str | None = None,
    place: str | tuple[float, float] | None = None,
) -> Bulletin:
    """Forecast from the weather of `date` at `place`: by default, its last day and the most reported places.

    A model with several leads gives a forecast for that day and for each that follows.
    """
    manifest = Manifest.read(model) if isinstance(model, str | os.PathLike) else model.manifest
    recipe, targets = manifest.recipe, _targets(manifest, place)
    with open_weather(weather, extra=recipe.examples.extra) as given:
        day, daily = _day(date, given, recipe.examples.history), manifest.climate.matched(given)
        today = examples_at([(Spot(day, centre), 0) for centre in targets.values()], daily, recipe)
        doubt = manifest.climate.doubt_about_rain(daily, day)
    asked = [
        (name, replace(example, spot=Spot(day + datetime.timedelta(lead), example.spot.centre), lead=lead))
        for name, example in _well_covered(dict(zip(targets, today, strict=True)), manifest, given).items()
        for lead in range(recipe.examples.leads)
    ]

    from cllmate.forecaster import Forecaster  # only now, so that a mistake is reported before torch loads

    forecaster = model if isinstance(model, Forecaster) else Forecaster.load(model)
    forecasts = [
        Forecast(
            date=example.spot.day,
            lead=example.lead,
            place=name,
            lat=example.spot.centre.lat,
            lon=example.spot.centre.lon,
            area=area_of(example.spot.centre, recipe),
            coverage=coverage(example.fields),
            risk=said.risk,
            events=[ForecastEvent(event=event, probability=said.probabilities.get(event)) for event in said.events],
            caution=" ".join(filter(None, [doubt, *_cautions(example, given, manifest)])) or None,
        )
        for (name, example), said in zip(asked, forecaster.predict([example for _, example in asked]), strict=True)
    ]
    return Bulletin(forecasts=forecasts, notes=[_provenance(given, day), *_notes(manifest, day)])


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


def _day(asked: datetime.date | str | None, weather: Weather, history: int) -> datetime.date:
    day = day_option("--date", asked) or weather.days[-1]
    if day not in weather.days:
        nearest = min(weather.days, key=lambda known: abs(known - day))
        raise InputError(f"{weather.name}: no weather for {day}. Add it, or choose another: the nearest is {nearest}.")
    if lacking := sorted({day - datetime.timedelta(back) for back in range(history)}.difference(weather.days)):
        raise InputError(f"{weather.name}: no weather for {lacking[-1]}. The model reads {history} days, so add it.")
    return day


def _well_covered(examples: dict[str, Example], manifest: Manifest, weather: Weather) -> dict[str, Example]:
    needed = manifest.recipe.examples.min_coverage
    shares = {name: min(map(coverage, example.history)) for name, example in examples.items()}
    sparse = {name: share for name, share in shares.items() if share < needed or not share}
    shortfall = ", ".join(f"{share:.0%} of the area of {name}" for name, share in sparse.items())
    if len(sparse) == len(examples):
        raise InputError(
            f"{weather.name} ({weather.grid.extent.label()}): weather for {shortfall}, and a forecast needs "
            f"{needed:.0%}. Give weather there, or choose a place where training had some."
        )
    if sparse:
        log.warning("Left out places with too little weather: %s", shortfall)
    return {name: example for name, example in examples.items() if name not in sparse}


def _cautions(example: Example, weather: Weather, manifest: Manifest) -> Iterator[str]:
    """The ways in which the example is unlike those of training."""
    area = area_of(example.spot.centre, manifest.recipe)
    if not any(area.contains(*place.point) for place in manifest.places):
        yield "No training event was reported in this area, so a low risk here means little."
    if beyond := manifest.processor.beyond_training(example.history):
        yield f"The weather here is {' and '.join(beyond)} than any that the model learned from, and it may miss that."
    if (step := weather.grid.steps[0]) > COARSE * (trained := manifest.climate.grid.steps[0]):
        yield f"The weather has a cell every {step:.3g} degrees and training had {trained:.3g}, so peaks are lost."


def _provenance(weather: Weather, day: datetime.date) -> str:
    origins = {weather.plans[name][day].origin for name in VARIABLES}
    issues = {"an analysis" if o.issued == ANALYSIS else f"the {o.source} run of {moment(o.issued)}" for o in origins}
    return f"The weather of {day} is from {' and '.join(sorted(issues))}."


def _notes(manifest: Manifest, day: datetime.date) -> list[str]:
    """What the numbers mean and how far to trust them."""
    recipe, notes = manifest.recipe, []
    if manifest.simulated:
        notes.append("This model learned from simulated weather and events. It says nothing of the real world.")
    notes.append("The events are what the model expects supposing that something is reported, however low the risk.")
    if recipe.examples.quiet:
        notes.append("Risk: how many times likelier than usual for the place and season a report is.")
        notes.append("It measures news and not danger, so a low risk is no all-clear.")
    if recipe.template.answer == "branches":
        notes.append("Percentages: the chance that a report names the event in just these words.")
    if f1 := manifest.validation_f1:
        notes.append(
            f"Event-set F1 on validation weeks: {f1['model']:.1f}, against {f1['climatology']:.1f} for climatology."
        )
    elif recipe.examples.quiet or recipe.template.answer == "branches":
        notes.append("The model had no validation weeks, so these numbers are not calibrated.")
    if recipe.split.test_from and day < recipe.split.test_from:
        notes.append(f"The model learned from days before {recipe.split.test_from}, and may remember this one.")
    return notes
