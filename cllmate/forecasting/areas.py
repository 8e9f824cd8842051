"""Where to act on a day: neighbouring cells with the same hazards joined into areas, or else each place by itself."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, get_args

from cllmate.events.synonyms import meaning
from cllmate.forecasting.hazards import HARM_MEANINGS, Hazards, combined, tells_of
from cllmate.forecasting.records import Forecast, ForecastEvent, Level, joined, percent, times
from cllmate.geo.geocoding.gazetteer import country_of
from cllmate.geo.geocoding.index import Feature
from cllmate.geo.geometry import Point, wrap

REACH = 2  # cells from a worse one, up to which a cell joins its area
NEIGHBOURS = list(product(range(-REACH, REACH + 1), repeat=2))
FARTHEST = 7  # cells from an area's worst
SILENT, SILENT_WEIGHT = ("heat", "cold"), 4  # whose harm is seldom reported; a cell of them over one of wind or rain
MOST, BEYOND = 0.6, "beyond"  # the share of the weight that the named states hold, or else what follows them
NAMED = 3  # hazards, states and towns of an area
MINOR = 0.2  # of the first one's weight, below which a hazard or a state is not named

type Towns = Mapping[Point, Feature | None]  # of the forecasts that were not asked for by name


class Concern(NamedTuple):
    """A forecast with the severity of each of its hazards, the worst first, or of one kind of extreme weather."""

    position: int  # among the day's forecasts
    forecast: Forecast
    severities: dict[str, float]

    @property
    def severity(self) -> float:
        return sum(self.severities.values())

    def offset(self, other: Concern) -> tuple[float, float]:
        return other.forecast.lat - self.forecast.lat, wrap(other.forecast.lon - self.forecast.lon)


@dataclass(frozen=True, slots=True, kw_only=True)
class Area:
    name: str  # of its states, or of the place
    towns: list[str]
    lat: float  # of its first town, or else of the place
    lon: float
    level: Level
    risk: float | None  # of any report where it is worst; None in an area of extreme weather
    events: list[ForecastEvent]  # its hazards, the worst first, each where it is likeliest
    consequences: list[ForecastEvent]  # that are likely or raised, likewise
    extremes: list[str]
    cells: int
    worst: int  # the position of its worst cell or place among the day's forecasts

    @property
    def point(self) -> Point:
        return Point(self.lat, self.lon)

    @property
    def verdict(self) -> str:
        """What its events and extremes do not say."""
        if self.risk is not None and all(named.chance is None for named in self.events):
            return f"{times(self.risk)}x the usual risk"
        if self.level in ("raised risk", "extreme weather") or self.cells > 1:
            return ""
        return "no all-clear" if self.level == "risk unknown" and self.risk is not None else self.level

    @property
    def around(self) -> str:
        return "" if [self.name.removeprefix("around ")] == self.towns else ", ".join(self.towns)

    @property
    def follows(self) -> str:
        return ", ".join(f"{named.event} {percent(named.chance or 0)}" for named in self.consequences)

    def __str__(self) -> str:
        where = f"{self.name} ({self.around})" if self.around else self.name
        what = [self.verdict, *(f"extreme {kind}" for kind in self.extremes), *(e.brief for e in self.events)]
        return f"{where}: {', '.join(filter(None, what))}" + (f"; may follow: {self.follows}" if self.follows else "")


def concerns_of(forecasts: Sequence[Forecast], hazards: Hazards) -> list[Concern]:
    """Of all that are not missing, the worst first."""
    own = (
        Concern(i, forecast, hazards.of(forecast)) for i, forecast in enumerate(forecasts) if not forecast.is_missing
    )
    urgency = get_args(Level).index
    return sorted(
        own, key=lambda c: (-c.severity, urgency(c.forecast.level), -(c.forecast.chance or c.forecast.risk or 0))
    )


def extremes_of(concerns: Sequence[Concern], hazards: Hazards) -> dict[str, list[Concern]]:
    """The cells of each kind, the worst first. Wind and rain count only where no hazard tells of them."""
    found = defaultdict(list)
    for concern in concerns:
        for kind in concern.forecast.extremes:
            if kind in SILENT or not concern.severities:
                told = (named.chance or 0 for named in concern.forecast.events if tells_of(kind, named.event))
                severity = hazards.least * (SILENT_WEIGHT if kind in SILENT else 1) + max(told, default=0)
                found[kind].append(concern._replace(severities={kind: severity}))
    return {kind: sorted(own, key=lambda concern: -concern.severity) for kind, own in found.items()}


def clusters(concerns: Sequence[Concern], reach: float = FARTHEST) -> list[list[Concern]]:
    """From the worst down, a cell joins the worst area near it whose own worst cell has its hazard, or starts one."""
    found, owners = list[list[Concern]](), dict[tuple[int, int], int]()
    for concern in (concern for concern in concerns if concern.severities):
        side, hazard = concern.forecast.area.width, meaning(next(iter(concern.severities)))
        row, column, turn = round(concern.forecast.lat / side), round(concern.forecast.lon / side), round(360 / side)
        near = {owners.get((row + down, (column + across) % turn), -1) for down, across in NEIGHBOURS} - {-1}
        fitting = (i for i in near if hazard in map(meaning, [*found[i][0].severities][:NAMED]))
        close = (i for i in fitting if max(map(abs, found[i][0].offset(concern))) <= reach * side)
        if (owner := min(close, default=len(found))) == len(found):
            found.append([])
        found[owner].append(concern)
        owners[row, column % turn] = owner
    return found


def totals(concerns: Iterable[Concern]) -> dict[str, float]:
    """The combined severity of each hazard under the worst of its names, the worst first."""
    severities, once = defaultdict(list), dict[str, tuple[str, float]]()
    for concern in concerns:
        for name, severity in concern.severities.items():
            severities[name].append(severity)
    for name in sorted(severities, key=lambda name: -combined(severities[name])):
        once.setdefault(meaning(name), (name, combined(severities[name])))
    return dict(once.values())


def chief[T](weights: Mapping[T, float], count: int = NAMED) -> list[T]:
    most = max(weights.values(), default=0)
    return [name for name in sorted(weights, key=lambda n: -weights[n])[:count] if weights[name] >= MINOR * most]


def highest(concerns: Iterable[Concern], name: str) -> ForecastEvent:
    own = (e for c in concerns for e in (*c.forecast.events, *c.forecast.consequences) if e.event == name)
    return max(own, key=lambda named: named.chance or 0)


def state_of(town: Feature) -> str:
    return town.state or country_of(town) or town.name


def states_of(concerns: Sequence[Concern], towns: Towns) -> list[str]:
    """That of the peak and the other chief ones, and then "beyond" if they leave out much. Windows are too wide."""
    weights = defaultdict[str, float](float)
    for concern in sorted(concerns, key=lambda concern: -concern.severity):
        if concern.forecast.chance is not None and (town := towns.get(concern.forecast.point)):
            weights[state_of(town)] += concern.severity**2
    named = chief(weights)
    if (peak := next(iter(weights), None)) and peak not in named:
        named = [peak, *named][:NAMED]
    return named + [BEYOND] * (sum(map(weights.__getitem__, named)) < MOST * sum(weights.values()))


def area_of(concerns: Sequence[Concern], towns: Towns, hazards: Hazards, *, weather: bool = False) -> Area:
    """Of cells, the worst first, or of one place. If `weather`, their severities are those of a kind of extreme."""
    worst, names = concerns[0].forecast, chief(totals(concerns))
    weights = {town: c.severity * math.sqrt(town.population) for c in concerns if (town := towns.get(c.forecast.point))}
    states = states_of(concerns, towns)
    ranked = sorted(weights, key=lambda town: -weights[town])  # the first may be a state of its own, as Shanghai is
    main = [town for town in ranked if town == ranked[0] or BEYOND in states or state_of(town) in states][:NAMED]
    if not names:  # a quiet place
        names = [named.event for named in worst.events if named.event in hazards][:1]
    harms = dict.fromkeys(e.event for c in concerns for e in c.forecast.consequences if hazards.stands_out(e))
    alone = not weather and (worst.point not in towns or worst.chance is None)
    return Area(
        name=joined(states) or worst.place,
        towns=[town.name for town in main],
        lat=main[0].lat if main else worst.lat,
        lon=main[0].lon if main else worst.lon,
        level="extreme weather" if weather else worst.level,
        risk=None if weather else worst.risk,
        events=[] if weather else [highest(concerns, name) for name in names],
        consequences=[]
        if weather
        else [highest(concerns, name) for name in sorted(harms, key=lambda name: HARM_MEANINGS.index(meaning(name)))],
        extremes=names if weather else worst.extremes if alone else [],
        cells=len(concerns),
        worst=concerns[0].position,
    )
