"""The forecasts of a model with an encoder, in which a place has the numbers of its cell."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cllmate.data.examples import Spot, examples_at
from cllmate.errors import InputError
from cllmate.events.synonyms import meaning
from cllmate.forecasting.analogs import similar_days
from cllmate.forecasting.bulletin import Bulletin
from cllmate.forecasting.conditions import conditions_of
from cllmate.forecasting.notes import outlook_notes, provenance, weather_cautions
from cllmate.forecasting.outlooks import daily_outlooks
from cllmate.forecasting.places import Target, cell_names
from cllmate.forecasting.records import Chain, Forecast, ForecastEvent, foremost, level_of
from cllmate.forecasting.schedule import Schedule, today
from cllmate.forecasting.wording import Links
from cllmate.geo.geometry import Box
from cllmate.geo.lattice import Cell
from cllmate.models.manifest import Manifest
from cllmate.models.outlook import LIKELY, RAISED, Outlook, is_raised
from cllmate.models.predictor import Prediction
from cllmate.weather.cube import Cube
from cllmate.weather.daily import Weather

if TYPE_CHECKING:
    from cllmate.models.encoder import Encoder
    from cllmate.models.forecaster import Forecaster

MAX_FORECASTS = 500_000  # in a bulletin
FEW = 3  # events that are listed however unlikely they are
UNSEEN = 0.5  # training reports, as which a name counts that had none
NO_WEATHER = "There is no forecast, for lack of weather."
UNREPORTED = "There is no forecast, as no training event was reported near here."
CONDITIONAL = "An event's probability is another number: the chance that it is named, supposing that there is a report."

Chains = Callable[[tuple[str, ...]], list[Chain]]


class Site(NamedTuple):
    target: Target
    cell: Cell
    area: Box
    has_reports: bool  # nearby in training


def cell_bulletin(
    places: Sequence[Target],
    schedule: Schedule,
    weather: Weather,
    manifest: Manifest,
    encoder: Encoder,
    llm: Forecaster | None,
) -> Bulletin:
    """Of the places, or else of every cell. With no `llm` it has only the encoder's names, and no analogs."""
    sites = _sites(places, manifest, encoder)
    if (count := len(sites) * len(schedule.days)) > MAX_FORECASTS:
        raise InputError(
            f"That is {count:,} forecasts, and a bulletin holds up to {MAX_FORECASTS:,}. Ask for fewer days or places, "
            "or write the whole map to NetCDF with --out outlook.nc."
        )
    of_all, chains = weather_cautions(weather, schedule.read, manifest.climate), cache(Links(manifest.graph).chains)
    forecasts = []
    for outlook, cube in daily_outlooks(schedule, weather, manifest, encoder):
        read = outlook.days[0] - timedelta(outlook.leads[0])
        own = list(_forecasts(sites, outlook, cube, of_all.get(read, []), manifest, chains))
        if llm:
            asked = own if places else foremost(own, len(schedule.days))
            worded = dict(zip(map(id, asked), _worded(asked, outlook, cube, llm, chains), strict=True))
            own = [worded.get(id(forecast), forecast) for forecast in own]
        forecasts += own
    notes = [*outlook_notes(manifest, encoder, weather, schedule), CONDITIONAL]
    if not llm:
        notes.append("A hindcast has only the names that were common in training, and no similar past days.")
    elif not places:
        notes.append("Only the foremost cells have rare names and similar past days. Ask for a place to get its own.")
    return Bulletin(weather=provenance(weather, schedule.read), forecasts=forecasts, notes=notes, gridded=not places)


def _sites(places: Sequence[Target], manifest: Manifest, encoder: Encoder) -> list[Site]:
    """With no `places`, the cells that the weather of training lets the model forecast."""
    lattice, climate = encoder.facts.lattice, manifest.climate
    if not places:
        known = Cube(climate.grid, [day := today()], np.where(climate.known, 0, np.float32("nan"))[None, None])
        cells = np.argwhere(encoder.kept & encoder.fields.has_weather(known, day)).tolist()
        names = cell_names(lattice, manifest.places)
        places = [
            Target(names.get((r, c)) or lattice.centre((r, c)).label(1), lattice.centre((r, c))) for r, c in cells
        ]
    own = ((target, lattice.cell_of(*target.point)) for target in places)
    return [Site(t, cell, lattice.centre(cell).window(lattice.spacing), bool(encoder.kept[cell])) for t, cell in own]


def _forecasts(
    sites: Sequence[Site], outlook: Outlook, cube: Cube, of_all: list[str], manifest: Manifest, chains: Chains
) -> Iterator[Forecast]:
    """What the encoder says of a day."""
    (day,), (lead,), (rows, columns) = outlook.days, outlook.leads, np.transpose([site.cell for site in sites])
    conditions = conditions_of(cube[day - timedelta(lead)], manifest)
    chances, usuals = outlook.chance[0, :, rows, columns], outlook.usual[0, :, rows, columns]
    raised = is_raised(chances, usuals, outlook.least)
    listed = raised | (chances >= LIKELY)  # (sites, events)
    orders = 1 + np.argsort(-chances[:, 1:], kind="stable")
    np.put_along_axis(listed, orders[:, :FEW], True, axis=1)

    for site, chance, usual, any_raised, order, wanted in zip(
        sites, chances.tolist(), usuals.tolist(), raised.any(1), orders, listed, strict=True
    ):
        if known := not math.isnan(chance[0]):
            events = [_event(outlook.events[i], chance[i], usual[i], chance[0]) for i in order[wanted[order]]]
            cautions = of_all + conditions.cautions.get(site.cell, [])
        else:
            events, cautions = [], [NO_WEATHER if site.has_reports else UNREPORTED]
        extremes = conditions.extremes.get(site.cell, [])
        low = chance[0] < LIKELY and chance[0] < max(outlook.least, usual[0] / RAISED)
        yield Forecast(
            date=day,
            lead=lead,
            place=site.target.name,
            lat=site.target.point.lat,
            lon=site.target.point.lon,
            area=site.area,
            coverage=conditions.coverage[site.cell].item(),
            level=level_of(raised=any_raised, extreme=bool(extremes), known=not cautions, low=low),
            chance=chance[0] if known else None,
            usual=usual[0] if known else None,
            risk=chance[0] / usual[0] if known else None,
            extremes=extremes,
            events=events,
            chains=chains(tuple(named.event for named in events)),
            similar=[],
            caution=" ".join(cautions) or None,
        )


def _event(name: str, chance: float, usual: float, of_any: float) -> ForecastEvent:
    return ForecastEvent(event=name, chance=chance, usual=usual, risk=chance / usual, probability=chance / of_any)


def _worded(
    forecasts: Sequence[Forecast], outlook: Outlook, cube: Cube, llm: Forecaster, chains: Chains
) -> Iterator[Forecast]:
    """Each with the LLM's rare names and with its analogs. A cell is asked about once."""
    spots = dict.fromkeys((Spot(f.date, f.area.centre), f.lead) for f in forecasts if f.chance is not None)
    examples = [example for example in examples_at(spots, cube, llm.manifest.recipe) if example.coverage]
    said = zip(llm.predict(examples), similar_days(examples, llm), strict=True)
    answers = dict(zip((example.spot.centre for example in examples), said, strict=True))
    for forecast in forecasts:
        if answer := answers.get(forecast.area.centre):
            events = with_rare_names(forecast, answer[0], outlook, llm.manifest)
            yield replace(forecast, events=events, chains=chains(tuple(e.event for e in events)), similar=answer[1])
        else:
            yield forecast


def with_rare_names(forecast: Forecast, said: Prediction, outlook: Outlook, manifest: Manifest) -> list[ForecastEvent]:
    """Its events, and those that only the LLM knows. One of those goes under a likelier name for the same thing."""
    chance, usual, rare = forecast.chance or 0, forecast.usual or 0, []
    for name, probability in said.probabilities.items():
        if name not in outlook.events:
            share = manifest.vocabulary.get(name, UNSEEN) / manifest.reports
            rare.append(_event(name, chance * probability, usual * share, chance))
    events = list[ForecastEvent]()
    for named in sorted([*forecast.events, *rare], key=lambda named: -(named.chance or 0)):
        own, own_usual, seen = named.chance or 0, named.usual or 0, named.event in manifest.vocabulary
        if named.event in outlook.events:
            events.append(named)
        elif same := next((listed for listed in events if meaning(listed.event) == meaning(named.event)), None):
            events[events.index(same)] = replace(same, also=[*same.also, named.event])
        elif own >= LIKELY or is_raised(own, own_usual, outlook.least) or (len(events) < FEW and seen):
            events.append(named)
    return events
