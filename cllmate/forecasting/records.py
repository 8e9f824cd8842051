"""The forecast for a place and a day."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from cllmate.events.harm import HARMS
from cllmate.geo.geometry import Box, Point
from llava_raster.settings import Settings

# The most urgent first.
Level = Literal["raised risk", "extreme weather", "about the usual risk", "risk unknown", "no raised risk"]
NAMED = 6  # events of a past day
NO_WEATHER = "There is no forecast, for lack of weather."
UNREPORTED = "There is no forecast, as no training event was reported near here."
OUTSIDE = "There is no forecast, as this is outside the model's region."
EXTREMES = {"heat": "hotter", "cold": "colder", "wind": "windier", "rain": "wetter"}


def level_of(*, raised: bool, extreme: bool, known: bool, low: bool) -> Level:
    """There is no all-clear for extreme weather, nor for a case unlike those of training."""
    if raised:
        return "raised risk"
    if extreme:
        return "extreme weather"
    if not known:
        return "risk unknown"
    return "no raised risk" if low else "about the usual risk"


def percent(chance: float) -> str:
    """Never 0% or 100%, which no forecast is sure of."""
    return "<0.1%" if chance < 0.001 else f"{min(chance, 0.99):.{int(chance < 0.0995)}%}"


def times(risk: float) -> str:
    """Beyond 100 it says more of how rare the event is than of the day."""
    return "under 0.01" if risk < 0.01 else "over 100" if risk > 100 else f"{risk:.{(risk < 9.95) + (risk < 0.1)}f}"


# These have slots, since a hindcast holds a million of them.
@dataclass(frozen=True, slots=True, kw_only=True)
class ForecastEvent:
    event: str
    chance: float | None = None  # that it is reported; None, like the next two, if the model has no encoder
    usual: float | None = None
    risk: float | None = None  # chance over usual
    probability: float | None  # that a report names it, given that there is one; None if the model writes one list
    also: list[str] = field(default_factory=list)  # other names for it

    @property
    def against_usual(self) -> str:
        return f"usually {percent(self.usual)}, {times(self.risk)}x" if self.usual and self.risk is not None else ""

    @property
    def brief(self) -> str:
        if self.chance is None or self.risk is None:
            return self.event
        return f"{self.event} {percent(self.chance)} ({times(self.risk)}x usual)"

    def __str__(self) -> str:
        if self.chance is not None:
            return f"{percent(self.chance):>5}  {self.event} ({self.against_usual})"
        return f"{'-' if self.probability is None else f'{self.probability:.0%}':>4}  {self.event}"


class Chain(Settings):
    events: list[str]
    reports: list[int]  # of each link in training

    def __str__(self) -> str:
        return f"{' -> '.join(self.events)} (reported {' and '.join(map(str, self.reports))} times)"


@dataclass(frozen=True, slots=True, kw_only=True)
class Consequence(ForecastEvent):
    chain: Chain | None  # that most likely leads to it on this day
    typical: float | None = None  # the median amount on similar past days that had it; None without an archive
    bad: float | None = None  # the amount that one in ten of those exceeded
    similar_days: int | None = None

    @property
    def amount(self) -> str:
        if self.typical is None or self.bad is None:
            return ""
        harm, cases = HARMS[self.event], f"{self.similar_days} similar past {'day' + 's' * (self.similar_days != 1)}"
        bad = harm.worded(self.bad).removesuffix(harm.many).removesuffix(harm.one).strip()
        return f"If so, typically {harm.worded(self.typical)}, and {bad} in a bad case ({cases})."


class PastDay(Settings):
    date: datetime.date
    place: str
    events: list[str]

    @property
    def names(self) -> str:
        return first_of(self.events, NAMED, ", ")

    def __str__(self) -> str:
        return f"{self.date} at {self.place}: {self.names}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    date: datetime.date
    lead: int  # days since the latest weather that the model saw
    place: str
    lat: float
    lon: float
    area: Box
    coverage: float  # share of the area's cells that had weather
    level: Level
    chance: float | None = None  # of any report; None, like `usual`, with no encoder or no outlook for the cell
    usual: float | None = None
    risk: float | None  # chance over usual. With no encoder it is a ratio of odds, or None without quiet examples
    extremes: list[str]  # such as "heat", where the weather is extreme for the place
    events: list[ForecastEvent]
    consequences: list[Consequence] = field(default_factory=list)
    chains: list[Chain]
    similar: list[PastDay]  # the most similar first
    caution: str | None

    @classmethod
    def missing(cls, day: datetime.date, lead: int, place: str, point: Point, area: Box, why: str) -> Forecast:
        nothing: dict = {"coverage": 0.0, "risk": None, "extremes": [], "events": [], "chains": [], "similar": []}
        return cls(
            date=day, lead=lead, place=place, **point._asdict(), area=area, level="risk unknown", caution=why, **nothing
        )

    @property
    def is_missing(self) -> bool:
        return self.caution in (NO_WEATHER, UNREPORTED, OUTSIDE)

    @property
    def point(self) -> Point:
        return Point(self.lat, self.lon)

    @property
    def hazards(self) -> list[ForecastEvent]:
        """A model with no encoder lists its consequences among its `events` too."""
        return [named for named in self.events if all(named.event != own.event for own in self.consequences)]

    @property
    def verdict(self) -> str:
        if self.extremes:
            extreme = f"extreme {joined(self.extremes)} for this place"
            return f"Raised risk, with {extreme}" if self.level == "raised risk" else extreme.capitalize()
        if self.is_missing:
            return "No forecast"
        return "No all-clear" if self.level == "risk unknown" and self.risk is not None else self.level.capitalize()

    @property
    def extreme_weather(self) -> str:
        if not self.extremes:
            return ""
        ways = joined([EXTREMES[kind] for kind in self.extremes]).capitalize()
        return f"{ways} than 99 days in 100 here. That can do harm even where few such events get reported."

    @property
    def odds(self) -> str:
        if self.risk is None:
            return "This model gives no risk." if self.events else ""
        if self.chance is None or self.usual is None:
            return f"A report is {times(self.risk)} times as likely as usual."
        return f"Chance of any report: {percent(self.chance)} (usually {percent(self.usual)}, {times(self.risk)}x)."

    @property
    def names(self) -> str:
        return ", ".join(named.event for named in self.events) or "no event named"

    @property
    def covers(self) -> str:
        return self.area.label() + (f", with weather for {self.coverage:.0%} of it" if self.coverage < 0.9 else "")

    def lines(self) -> list[str]:
        lines = [f"{self.verdict}. {self.odds}".rstrip(), self.extreme_weather]
        if self.level == "no raised risk" and self.chance is None:
            lines += [f"If anything is reported: {self.names}"]
        else:
            lines += ["If there is a report, it may name:"] * (self.chance is None and bool(self.events))
            lines += [*map(str, self.hazards), *["What may follow:"] * bool(self.consequences)]
            for own in self.consequences:
                lines += [str(own), *(f"       {words}" for words in (own.chain, own.amount) if words)]
        if self.level != "no raised risk":
            lines += [f"Chain: {chain}" for chain in self.chains] + [f"Like {day}" for day in self.similar]
        heading = f"{self.date}  {self.place}  ({self.covers})"
        return [heading, *(f"  {line}" for line in [*lines, self.caution] if line), ""]


def joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def first_of(names: Sequence[str], count: int, between: str) -> str:
    return between.join(names[:count]) + (f" and {len(names) - count:,} more" if names[count:] else "")
