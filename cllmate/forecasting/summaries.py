"""A day in brief: a sentence or two, the hazards that lead it, and its areas or places, the worst first."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass

from cllmate.forecasting.areas import (
    BEYOND,
    SILENT,
    Area,
    Concern,
    Towns,
    area_of,
    chief,
    clusters,
    concerns_of,
    extremes_of,
    highest,
    states_of,
    totals,
)
from cllmate.forecasting.hazards import Hazards, combined
from cllmate.forecasting.headlines import Lead, sentences_of
from cllmate.forecasting.records import Forecast, percent

NOTABLE = ("raised risk", "extreme weather")
MAPS, CLAUSES = 4, 3  # of a day, and those of its headline below which an area may add one
REPEAT = 0.5  # of its severity, at which a hazard counts under a worse one
QUIET, SLIGHT = 0.5, 10  # a quiet day's reports over the usual; its highest chance over the least that is raised
WIDESPREAD = 0.01  # share of the cells, from which extreme weather leads


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    date: datetime.date
    headline: str
    further: str  # sentences, if there is more to say
    hazards: list[str]  # that lead, the worst first
    extremes: list[str]  # the kinds of extreme weather that lead
    quiet: bool  # over the region as a whole
    severity: float  # by which a bulletin's days are ranked
    areas: list[Area]

    def __str__(self) -> str:
        return f"{self.headline} {self.further}".rstrip()


def summary_of(forecasts: Sequence[Forecast], towns: Towns, hazards: Hazards) -> Summary:
    """Of one day's forecasts. Without `towns` they were asked for by name, and even a quiet one has a line."""
    concerns = concerns_of(forecasts, hazards)
    extremes = extremes_of(concerns, hazards)
    if towns and any(concern.forecast.chance is not None for concern in concerns):
        groups = clusters(concerns)
        spells = [own for kind in extremes.values() for own in clusters(kind, math.inf)]
        ranked = [(own, False) for own in groups] + [(own, True) for own in spells]
        ranked.sort(key=lambda pair: -combined(concern.severity for concern in pair[0]))
        extremes = {kind: own for kind, own in extremes.items() if len(own) >= WIDESPREAD * len(concerns)}
    else:
        groups = [[c] for c in concerns if not towns or c.severities or c.forecast.level in NOTABLE]
        ranked = [(own, False) for own in groups]
    slots = MAPS - any(kind in SILENT for kind in extremes)
    leads = _leads(groups, towns, slots)
    kinds = sorted((kind for kind in extremes if kind in SILENT or not leads), key=lambda kind: -len(extremes[kind]))[
        :2
    ]
    few = bool(towns and leads and not kinds) and _has_few_reports(concerns)
    if quiet := few and _peak(leads) < SLIGHT * hazards.least:
        leads = [Lead.of(leads[0].names[:1], leads[0].concerns)]
    sentences = ["A quiet day overall."] * quiet
    sentences += sentences_of(concerns, leads, {kind: extremes[kind] for kind in kinds}, towns, hazards)
    sentences += ["Otherwise it is a quiet day."] * (few and not quiet)
    if (missing := len(forecasts) - len(concerns)) and concerns and (not towns or missing > len(concerns) / 4):
        share = f"{percent(missing / len(forecasts))} of the region" if towns else f"{missing:,} of these places"
        sentences.append(f"There is no forecast for {share}.")
    return Summary(
        date=forecasts[0].date,
        headline=sentences[0],
        further=" ".join(sentences[1:]),
        hazards=[*dict.fromkeys(name for lead in leads for name in lead.names)][:slots],
        extremes=kinds,
        quiet=quiet,
        severity=combined(concern.severity for own in (concerns, *extremes.values()) for concern in own),
        areas=[area_of(own, towns, hazards, weather=weather) for own, weather in ranked],
    )


def _leads(groups: Sequence[Sequence[Concern]], towns: Towns, count: int) -> list[Lead]:
    """The worst hazards that are raised, together if they peak in the same group, and a bad area that they miss."""
    groups = [raised for own in groups if (raised := [c for c in own if c.forecast.level == "raised risk"])]
    raised, together = [concern for own in groups for concern in own], dict[int, list[str]]()
    left = chief(weights := totals(raised), len(weights))
    for _ in range(min(count, len(left))):
        chosen = [name for own in together.values() for name in own]
        left.remove(name := max(left, key=lambda name: combined(_anew(name, c, chosen) for c in raised)))
        peak = max(range(len(groups)), key=lambda i: max(c.severities.get(name, 0) for c in groups[i]))
        together.setdefault(peak, []).append(name)
    leads = [Lead.of(names, raised) for names in together.values()]

    told = {state for lead in leads for state in states_of(lead.concerns, towns)} - {BEYOND}
    bad = chief({i: combined(c.severity for c in own) for i, own in enumerate(groups)})
    passed = [groups[i] for i in bad if (states := states_of(groups[i], towns)) and told.isdisjoint(states)]
    return leads + [Lead.of(chief(totals(own), 2), own) for own in passed[: len(leads) < CLAUSES] if totals(own)]


def _has_few_reports(concerns: Sequence[Concern]) -> bool:
    chance, usual = (sum(getattr(c.forecast, key) or 0 for c in concerns) for key in ("chance", "usual"))
    return chance < QUIET * usual


def _peak(leads: Sequence[Lead]) -> float:
    return max(highest(lead.concerns, name).chance or 0 for lead in leads for name in lead.names)


def _anew(name: str, concern: Concern, chosen: Sequence[str]) -> float:
    """Its severity, less where a worse hazard already warns of the cell, so that one storm does not hide another."""
    own = concern.severities.get(name, 0)
    return own * (REPEAT if any(concern.severities.get(other, 0) > own for other in chosen) else 1)
