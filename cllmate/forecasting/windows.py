"""The forecasts of a model with no encoder, whose LLM reads the window around each place, or the whole region."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

from cllmate.data.examples import Example, Spot, area_of, days_read, examples_at
from cllmate.errors import InputError
from cllmate.forecasting.analogs import amounts_of, similar_days, with_amounts
from cllmate.forecasting.bulletin import Bulletin
from cllmate.forecasting.hazards import Hazards
from cllmate.forecasting.notes import beyond_training, meaning_of_numbers, provenance, weather_cautions, window_notes
from cllmate.forecasting.places import Target
from cllmate.forecasting.records import NO_WEATHER, OUTSIDE, Forecast, level_of
from cllmate.forecasting.schedule import Schedule
from cllmate.forecasting.summaries import summary_of
from cllmate.forecasting.towns import Towns, window_towns
from cllmate.forecasting.wording import Links, named_once
from cllmate.models.manifest import Manifest
from cllmate.weather.cube import Cube
from cllmate.weather.daily import Weather
from cllmate.weather.windows import coverage

if TYPE_CHECKING:
    from cllmate.models.forecaster import Forecaster

RAISED = 1.5  # times the usual odds
MAX_HINDCAST = 10_000  # forecasts
UNREPORTED = "No training event was reported in this area, so a low risk here means little."


class Asked(NamedTuple):
    windows: Towns  # that cover the region; none if it is forecast by place or as a whole
    forecasts: list[Forecast]  # of each day in turn, as they stand until the LLM has made them
    examples: dict[int, Example]  # for the position of each one that can be made


def window_bulletin(asked: Asked, schedule: Schedule, weather: Weather, forecaster: Forecaster) -> Bulletin:
    manifest, hazards = forecaster.manifest, Hazards(forecaster.manifest)
    made = dict(zip(asked.examples, _forecasts(asked, schedule, weather, forecaster, hazards), strict=True))
    forecasts = [made.get(i, missing) for i, missing in enumerate(asked.forecasts)]
    towns = {target.point: town for target, town in asked.windows.items()}
    return Bulletin(
        weather=provenance(weather, schedule.read),
        days=[summary_of(own, towns, hazards) for own in batched(forecasts, len(forecasts) // len(schedule.leads))],
        forecasts=forecasts,
        legend=meaning_of_numbers(manifest),
        notes=window_notes(manifest, schedule),
        by_place=not towns and manifest.recipe.scope == "place",
    )


def examples_of(places: Sequence[Target], schedule: Schedule, weather: Weather, manifest: Manifest) -> Asked:
    """Each of the places, or of the windows that cover the region, on each day."""
    recipe, needed = manifest.recipe, manifest.recipe.examples.min_coverage
    windows = {} if places or recipe.scope == "region" else window_towns(manifest)
    targets = places or [*windows] or [Target("the whole region", recipe.region.centre)]
    if schedule.is_hindcast and (count := len(targets) * len(schedule.leads)) > MAX_HINDCAST:
        raise InputError(
            f"That is {count:,} forecasts, and a model with no encoder gives up to {MAX_HINDCAST:,}, as its LLM makes "
            "each one. Ask for fewer days or places."
        )
    forecasts = [
        Forecast.missing(
            day, lead, name, at, area_of(at, recipe), NO_WEATHER if recipe.region.contains(*at) else OUTSIDE
        )
        for day, lead in schedule.leads.items()
        for name, at in targets
    ]
    inside = {i: (Spot(f.date, f.point), f.lead) for i, f in enumerate(forecasts) if f.caution != OUTSIDE}
    cube, examples = Cube.of(manifest.climate.matched(weather), days_read(schedule.read, recipe)), {}
    for i, example in zip(inside, examples_at(inside.values(), cube, recipe), strict=True):
        forecasts[i] = replace(forecasts[i], coverage=example.coverage)
        if example.coverage and example.coverage >= needed:
            examples[i] = example
    if not examples:
        shares = list({forecasts[i].place: forecasts[i].coverage for i in inside}.items())[:3]
        raise InputError(
            f"{weather.name} ({weather.grid.extent.label()}): weather for "
            f"{', '.join(f'{share:.0%} of the area of {name}' for name, share in shares)}, and a forecast needs "
            f"{needed:.0%}. Give weather there, or choose a place where training had some."
        )
    return Asked(windows, forecasts, examples)


def _forecasts(
    asked: Asked, schedule: Schedule, weather: Weather, forecaster: Forecaster, hazards: Hazards
) -> Iterator[Forecast]:
    manifest, examples, days = forecaster.manifest, list(asked.examples.values()), schedule.read
    extremes, links = manifest.climate.extremes, Links(manifest.graph)
    of_all = weather_cautions(weather, days, manifest.climate)
    beyond = dict(zip(days, map(extremes.beyond, manifest.climate.matched(weather).fields(days)), strict=True))
    past = similar_days(examples, forecaster), amounts_of(examples, forecaster)

    for (i, example), said, similar, amounts in zip(
        asked.examples.items(), forecaster.predict(examples), *past, strict=True
    ):
        area, events = asked.forecasts[i].area, named_once(said)
        extreme = extremes.within(beyond[example.window.day], area)
        cautions = of_all[example.window.day] + beyond_training(manifest.processor.beyond_training(example.history))
        cautions += [UNREPORTED] * (not any(area.contains(*place.point) for place in manifest.places))
        raised, known = (said.risk or 0) >= RAISED, said.risk is not None and not cautions
        chances = ((named.event, named.probability or 1) for named in events)
        yield replace(
            asked.forecasts[i],
            coverage=coverage(example.fields),
            level=level_of(raised=raised, extreme=bool(extreme), known=known, low=not said.raised),
            risk=said.risk,
            extremes=extreme,
            events=events,
            consequences=with_amounts(hazards.consequences(events, chances), amounts),
            chains=links.chains([named.event for named in events]),
            similar=similar,
            caution=" ".join(cautions) or None,
        )
