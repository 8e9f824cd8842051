"""The forecasts of a model with an encoder, in which a place has the numbers of its cell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cllmate.data.examples import Spot, examples_at
from cllmate.errors import InputError
from cllmate.events.synonyms import meaning
from cllmate.forecasting.analogs import amounts_of, similar_days, with_amounts
from cllmate.forecasting.bulletin import Bulletin
from cllmate.forecasting.conditions import conditions_of
from cllmate.forecasting.contents import lines_a_day
from cllmate.forecasting.hazards import Hazards, is_harm, tells_of
from cllmate.forecasting.notes import meaning_of_numbers, outlook_notes, provenance, weather_cautions
from cllmate.forecasting.outlooks import daily_outlooks
from cllmate.forecasting.places import Target
from cllmate.forecasting.records import NO_WEATHER, OUTSIDE, UNREPORTED, Forecast, ForecastEvent, joined, level_of
from cllmate.forecasting.schedule import Schedule, today
from cllmate.forecasting.summaries import summary_of
from cllmate.forecasting.towns import Towns, cell_towns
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
CONDITIONAL = "An event's probability is another number: the chance that it is named, supposing that there is a report."


class Site(NamedTuple):
    target: Target
    cell: Cell
    area: Box
    never: str | None  # why it has no forecast, whatever the weather


def cell_bulletin(
    places: Sequence[Target],
    schedule: Schedule,
    weather: Weather,
    manifest: Manifest,
    encoder: Encoder,
    llm: Forecaster | None,
) -> Bulletin:
    """Of the places, or else of every cell. With no `llm` it has only the encoder's names, and no analogs."""
    covered, uncovered = ({}, None) if places else _region(manifest, encoder)
    sites = [_site(target, manifest, encoder) for target in places or covered]
    if (count := len(sites) * len(schedule.days)) > MAX_FORECASTS:
        raise InputError(
            f"That is {count:,} forecasts, and a bulletin holds up to {MAX_FORECASTS:,}. Ask for fewer days or places, "
            "or write the whole map to a NetCDF file, such as outlook.nc."
        )
    of_all, towns = weather_cautions(weather, schedule.read, manifest.climate), {t.point: covered[t] for t in covered}
    reader = OutlookReader(manifest, encoder.least, every_consequence=bool(places or llm))
    forecasts, days, outlooks = [], [], {}
    for outlook, cube in daily_outlooks(schedule, weather, manifest, encoder):
        read = outlook.days[0] - timedelta(outlook.leads[0])
        own = list(reader.forecasts(sites, outlook, cube, of_all.get(read, [])))
        days.append(day := summary_of(own, towns, reader.hazards))
        if llm:
            shown = (area.worst for area in day.areas[: lines_a_day(len(schedule.days), by_place=False)])
            asked = range(len(own)) if places else sorted(set(shown))
            for i, forecast in zip(asked, reader.worded([own[i] for i in asked], outlook, cube, llm), strict=True):
                own[i] = forecast
        forecasts += own
        outlooks[day.date] = _only(["any", *day.hazards], outlook) if places else outlook
    notes = [*outlook_notes(manifest, encoder, weather, schedule), CONDITIONAL]
    if not llm:
        notes.append("A hindcast has only the names that were common in training, and no similar past days.")
    elif not places:
        notes.append("Only an area's worst cell has rare names and similar past days. Ask for a place to get its own.")
    return Bulletin(
        weather=provenance(weather, schedule.read),
        days=days,
        forecasts=forecasts,
        uncovered=uncovered,
        legend=meaning_of_numbers(manifest),
        notes=notes,
        gridded=not places,
        by_place=bool(places),
        outlooks=outlooks,
    )


def _region(manifest: Manifest, encoder: Encoder) -> tuple[Towns, str | None]:
    """The cells that the weather and the reports of training let the model forecast, and what that leaves out."""
    climate = manifest.climate
    known = Cube(climate.grid, [day := today()], np.where(climate.known, 0, np.float32("nan"))[None, None])
    covered = encoder.kept & encoder.fields.has_weather(known, day)
    inside, outside = (cell_towns(own, manifest) for own in (covered, ~covered))
    if not outside:
        return inside, None
    largest = [town.name for town in sorted(filter(None, outside.values()), key=lambda town: -town.population)[:FEW]]
    return inside, (
        f"There is no forecast for {len(outside):,} of the region's {covered.size:,} cells, where training had no "
        f"weather or no reports{f', such as those of {joined(largest)}' * bool(largest)}."
    )


def _site(target: Target, manifest: Manifest, encoder: Encoder) -> Site:
    cell = (lattice := encoder.facts.lattice).cell_of(*target.point)
    if not lattice.extent.contains(*target.point):
        return Site(target, cell, target.point.snap(lattice.spacing).window(lattice.spacing), OUTSIDE)
    return Site(target, cell, lattice.centre(cell).window(lattice.spacing), None if encoder.kept[cell] else UNREPORTED)


def _only(names: Sequence[str], outlook: Outlook) -> Outlook:
    kept = list(map(outlook.events.index, names))
    return replace(outlook, events=tuple(names), chance=outlook.chance[:, kept], usual=outlook.usual[:, kept])


class OutlookReader:
    """Turns a day's outlook into forecasts. Unless it gives `every_consequence`, it gives those that stand out."""

    def __init__(self, manifest: Manifest, least: float, every_consequence: bool) -> None:
        self.manifest, self.hazards, self.every_consequence = manifest, Hazards(manifest, least), every_consequence
        # A consequence has a chain of its own.
        graph = {
            cause: {e: n for e, n in effects.items() if not is_harm(e)} for cause, effects in manifest.graph.items()
        }
        self.chains = cache(Links(graph).chains)

    def forecasts(self, sites: Sequence[Site], outlook: Outlook, cube: Cube, of_all: list[str]) -> Iterator[Forecast]:
        """What the encoder says of a day."""
        (day,), (lead,), (rows, columns) = outlook.days, outlook.leads, np.transpose([site.cell for site in sites])
        conditions, names = conditions_of(cube[day - timedelta(lead)], self.manifest), outlook.events
        chances, usuals = outlook.chance[0, :, rows, columns], outlook.usual[0, :, rows, columns]
        raised, harms = is_raised(chances, usuals, outlook.least), np.array(list(map(is_harm, names)))
        listed = raised | (chances >= LIKELY) | (harms & self.every_consequence)  # (sites, events)
        orders = 1 + np.argsort(harms[1:] - chances[:, 1:], kind="stable")  # the likeliest first, and harms last
        np.put_along_axis(listed, orders[:, : min(FEW, (~harms[1:]).sum())], True, axis=1)

        for site, chance, usual, any_raised, order, wanted in zip(
            sites, chances.tolist(), usuals.tolist(), raised.any(1), orders, listed, strict=True
        ):
            if site.never == OUTSIDE:
                yield Forecast.missing(day, lead, site.target.name, site.target.point, site.area, OUTSIDE)
                continue
            extremes, coverage = conditions.extremes.get(site.cell, []), conditions.coverage[site.cell].item()
            if math.isnan(chance[0]):
                missing = Forecast.missing(
                    day, lead, site.target.name, site.target.point, site.area, site.never or NO_WEATHER
                )
                level = level_of(raised=False, extreme=bool(extremes), known=False, low=False)
                yield replace(missing, coverage=coverage, extremes=extremes, level=level)
                continue
            for kind in extremes:
                wanted[[i for i in order if tells_of(kind, names[i])][:1]] = True
            own = [_event(names[i], chance[i], usual[i], chance[0]) for i in order[wanted[order]]]
            events, cautions = [e for e in own if not is_harm(e.event)], of_all + conditions.cautions.get(site.cell, [])
            low = chance[0] < LIKELY and chance[0] < max(outlook.least, usual[0] / RAISED)
            yield Forecast(
                date=day,
                lead=lead,
                place=site.target.name,
                lat=site.target.point.lat,
                lon=site.target.point.lon,
                area=site.area,
                coverage=coverage,
                level=level_of(raised=any_raised, extreme=bool(extremes), known=not cautions, low=low),
                chance=chance[0],
                usual=usual[0],
                risk=chance[0] / usual[0],
                extremes=extremes,
                events=events,
                consequences=self.hazards.consequences(own, zip(names, chance, strict=True)),
                chains=self.chains(tuple(named.event for named in events)),
                similar=[],
                caution=" ".join(cautions) or None,
            )

    def worded(
        self, forecasts: Sequence[Forecast], outlook: Outlook, cube: Cube, llm: Forecaster
    ) -> Iterator[Forecast]:
        """Each with the LLM's rare names, and with its analogs and their amounts. A cell is asked about once."""
        spots = dict.fromkeys((Spot(f.date, f.area.centre), f.lead) for f in forecasts if f.chance is not None)
        examples = [example for example in examples_at(spots, cube, self.manifest.recipe) if example.coverage]
        said = zip(llm.predict(examples), similar_days(examples, llm), amounts_of(examples, llm), strict=True)
        answers = dict(zip((example.spot.centre for example in examples), said, strict=True))
        for forecast in forecasts:
            if forecast.is_missing or forecast.area.centre not in answers:
                yield forecast
                continue
            prediction, similar, amounts = answers[forecast.area.centre]
            own = with_rare_names(forecast, prediction, outlook, self.manifest)
            events = [named for named in own if not is_harm(named.event)]
            rare = self.hazards.consequences(own, ((named.event, named.chance or 0) for named in events))
            known = {meaning(named.event) for named in forecast.consequences}
            consequences = forecast.consequences + [named for named in rare if meaning(named.event) not in known]
            yield replace(
                forecast,
                events=events,
                consequences=with_amounts(consequences, amounts),
                chains=self.chains(tuple(named.event for named in events)),
                similar=similar,
            )


def _event(name: str, chance: float, usual: float, of_any: float) -> ForecastEvent:
    return ForecastEvent(event=name, chance=chance, usual=usual, risk=chance / usual, probability=chance / of_any)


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
        wanted = len(events) < FEW or is_harm(named.event)
        if named.event in outlook.events:
            events.append(named)
        elif same := next((listed for listed in events if meaning(listed.event) == meaning(named.event)), None):
            events[events.index(same)] = replace(same, also=[*same.also, named.event])
        elif own >= LIKELY or is_raised(own, own_usual, outlook.least) or (seen and wanted):
            events.append(named)
    return events
