"""The sentences that open a day: what, where and how likely."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from cllmate.forecasting.areas import NAMED, Concern, Towns, chief, highest, states_of, totals
from cllmate.forecasting.hazards import Hazards
from cllmate.forecasting.records import first_of, joined, percent, times


class Lead(NamedTuple):
    """Hazards that are told of together, with the forecasts that have them."""

    names: list[str]
    concerns: list[Concern]

    @classmethod
    def of(cls, names: list[str], concerns: Sequence[Concern]) -> Self:
        own = (c._replace(severities={n: c.severities[n] for n in names if n in c.severities}) for c in concerns)
        return cls(names, [concern for concern in own if concern.severities])


def sentences_of(
    concerns: Sequence[Concern],
    leads: Sequence[Lead],
    extremes: Mapping[str, Sequence[Concern]],
    towns: Towns,
    hazards: Hazards,
) -> Iterator[str]:
    """Where no risk is raised, extreme weather comes first, so that no all-clear heads a heatwave."""
    raised = [concern for concern in concerns if concern.forecast.level == "raised risk"]
    weather = [f"Extreme {kind}{_where(own, towns)}." for kind, own in extremes.items()]
    yield from [] if raised else weather
    if not concerns:
        yield "There is no forecast for this day, which is no all-clear."
    elif concerns[0].forecast.chance is None:
        yield from _without_chances(concerns, raised, towns)
    elif leads:
        yield f"Raised risk of {_clause(leads[0], towns)}."
        if leads[1:]:
            yield f"Also {'; '.join(_clause(lead, towns) for lead in leads[1:])}."
    else:
        yield f"Reports are likelier than usual{_where(raised, towns)}." if raised else _no_raised_risk(concerns)
        if own := [(named, c) for c in concerns for named in c.forecast.events if named.event in hazards]:
            named, at = max(own, key=lambda pair: pair[0].chance or 0)
            where = _where([at._replace(severities={named.event: 1})], towns)
            yield f"The likeliest hazard is {named.event} ({percent(named.chance or 0)}){where}."
    yield from weather if raised else []


def _no_raised_risk(concerns: Sequence[Concern]) -> str:
    doubted = sum(bool(concern.forecast.caution) for concern in concerns) > len(concerns) / 4
    return "No risk is raised" + (", but read the cautions: this is no all-clear." if doubted else ".")


def _clause(lead: Lead, towns: Towns) -> str:
    chances = [percent(highest(lead.concerns, name).chance or 0) for name in lead.names]
    chances[0] = "up to " * (len(lead.concerns) > 1) + chances[0]
    named = [f"{name} ({chance})" for name, chance in zip(lead.names, chances, strict=True)]
    return joined(named) + _where(lead.concerns, towns)


def _without_chances(concerns: Sequence[Concern], raised: Sequence[Concern], towns: Towns) -> Iterator[str]:
    """Of a model with no encoder, which names events only supposing that there is a report."""
    if concerns[0].forecast.risk is None:
        names = joined(chief(totals(concerns))) or "no hazard"
        yield f"If anything is reported, the model expects {names}."
        yield "It gives no risk."
    elif raised:
        risk = times(max(concern.forecast.risk or 0 for concern in raised))
        yield f"Raised risk{_where(raised, towns)}: {'up to ' * (len(raised) > 1)}{risk} times the usual."
        if names := joined(chief(totals(raised))):
            yield f"A report may name {names}."
    else:
        yield _no_raised_risk(concerns)


def _where(concerns: Sequence[Concern], towns: Towns) -> str:
    """With a space before it."""
    if states := states_of(concerns, towns):
        return f" in {joined(states)}"
    worst_first = sorted(concerns, key=lambda concern: -concern.severity)
    places = [concern.forecast.place for concern in worst_first]
    if places == ["the whole region"]:
        return " in the region"
    short = [*dict.fromkeys(place.removeprefix("around ").partition(", ")[0] for place in places)]
    return f" {'around' if towns else 'at'} {first_of(short, NAMED, ', ') if short[NAMED:] else joined(short)}"
