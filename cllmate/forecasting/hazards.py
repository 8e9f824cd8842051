"""Which of a model's events are hazards, how much each matters on a day, and which of them leads to a consequence."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from cllmate.events.harm import HARMS
from cllmate.events.synonyms import meaning
from cllmate.forecasting.records import Chain, Consequence, Forecast, ForecastEvent
from cllmate.forecasting.wording import MAX_LINKS, MIN_REPORTS, Links
from cllmate.models.manifest import Manifest
from cllmate.models.outlook import LEAST, LIKELY, RAISED, Outlook

HARM_MEANINGS = tuple(map(meaning, HARMS))
CASUALTIES = set(map(meaning, ["deaths", "injuries", "fatalities", "casualties"]))
PRIOR_REPORTS = 20  # of average danger, which are added to each hazard's own
DANGER = (0.5, 2.0)  # the least and the most that a hazard's chance is weighted by
SEQUEL = 4  # times as many links into an event as out of it, from which the news tells of it as an impact
TELLING = {"heat": r"\bheat(wave)?\b", "cold": r"\bcold\b|\blow temp", "wind": r"\bwind\b", "rain": r"\brain|flood"}


def tells_of(extreme: str, name: str) -> bool:
    """Whether it is an event of that kind of extreme weather."""
    return bool(re.search(TELLING[extreme], meaning(name)))


def is_harm(name: str) -> bool:
    return meaning(name) in HARM_MEANINGS


def combined(severities: Iterable[float]) -> float:
    """Of several cells. The root of their squares puts a sharp peak above a wide, low spread."""
    return math.hypot(*severities)


class Hazards:
    """`least` is the chance below which the model raises no risk."""

    def __init__(self, manifest: Manifest, least: float = LEAST) -> None:
        self.least, self._links, self._reports = least, Links(manifest.graph), Counter[str]()
        for name, count in manifest.vocabulary.items():
            self._reports[meaning(name)] += count
        effects, self._causes = self._links.effects, defaultdict[str, Counter[str]](Counter)
        for cause, own in effects.items():
            for effect, count in own.items():
                self._causes[effect][cause] = count
        self._impacts = set(HARM_MEANINGS) | {
            effect
            for effect, causes in self._causes.items()
            if manifest.source == "news" and causes.total() > SEQUEL * (effects.get(effect, Counter()).total() + 1)
        }
        self._casualties = sum((self._causes[harm] for harm in CASUALTIES), Counter[str]())
        self.danger, self._chain = cache(self._danger), cache(self._chain_of)

    def __contains__(self, name: str) -> bool:
        return name != "any" and meaning(name) not in self._impacts

    def _danger(self, name: str) -> float:
        """The root of how many times as often as the average hazard it killed or injured in training."""
        if not (self._casualties and (reports := sum(n for own, n in self._reports.items() if own in self))):
            return 1
        average, own = self._casualties.total() / reports, meaning(name)
        ratio = (self._casualties[own] / average + PRIOR_REPORTS) / (self._reports[own] + PRIOR_REPORTS)
        return min(max(math.sqrt(ratio), DANGER[0]), DANGER[1])

    def severity(self, name: str, chance: float, usual: float) -> float:
        """By which hazards, cells and areas are ranked: the chance above the usual, weighted by the danger."""
        return max(chance - usual, chance / 10) * self.danger(name)

    def stands_out(self, named: ForecastEvent) -> bool:
        """Whether it is likely or raised."""
        return (named.chance or 0) >= min(LIKELY, max(RAISED * (named.usual or 0), self.least))

    def of(self, forecast: Forecast) -> dict[str, float]:
        """The severity of each hazard that calls for attention, the worst first."""
        own = [named for named in forecast.events if named.event in self]
        if forecast.chance is not None:
            own = list(filter(self.stands_out, own)) or own[: forecast.level == "raised risk"]
            severities = {e.event: self.severity(e.event, e.chance or 0, e.usual or 0) for e in own}
        elif forecast.risk is None or forecast.level == "raised risk":
            severities = {e.event: (forecast.risk or 1) * (e.probability or 1) * self.danger(e.event) for e in own}
        else:
            severities = {}
        return dict(sorted(severities.items(), key=lambda pair: -pair[1]))

    def leading(self, outlook: Outlook) -> list[str]:
        """The hazards that are raised on its first day, the worst first."""
        severities = defaultdict(list)
        for i, row, column in np.argwhere(outlook.raised[0]).tolist():
            if (name := outlook.events[i]) in self:
                at = 0, i, row, column
                severities[name].append(self.severity(name, outlook.chance[at].item(), outlook.usual[at].item()))
        return sorted(severities, key=lambda name: -combined(severities[name]))

    def consequences(self, events: Iterable[ForecastEvent], chances: Iterable[tuple[str, float]]) -> list[Consequence]:
        """The harms among `events`, people first, each with the chain that the day's `chances` make likeliest."""
        if not (harms := [named for named in events if is_harm(named.event)]):
            return []
        by_meaning = defaultdict[str, float](float)
        for name, chance in chances:
            by_meaning[meaning(name)] += chance
        once = {meaning(named.event): named for named in reversed(harms)}
        return [
            Consequence(
                **{key: getattr(named, key) for key in named.__slots__}, chain=self._chain_to(named.event, by_meaning)
            )
            for named in filter(None, map(once.get, HARM_MEANINGS))
        ]

    def _chain_to(self, consequence: str, chances: Mapping[str, float]) -> Chain | None:
        """Back from it, each step is to the cause with the highest product of its chance and the link's rate.

        Past the first step, the cause has to explain a fair part of its effect.
        """
        path = [meaning(consequence)]
        while len(path) <= MAX_LINKS:
            shares = {
                cause: chances[cause] * count / max(self._reports[cause], count)
                for cause, count in self._causes.get(path[0], {}).items()
                if cause in chances and cause not in path and cause not in HARM_MEANINGS
                if count >= MIN_REPORTS or not path[1:]
            }
            if not shares or (path[1:] and max(shares.values()) < chances[path[0]] / 5):
                break
            path.insert(0, max(shares, key=shares.__getitem__))
        return self._chain(*path[:-1], effect=consequence) if path[1:] else None

    def _chain_of(self, *causes: str, effect: str) -> Chain:
        reports = [self._links.effects[a][b] for a, b in zip(causes, [*causes[1:], meaning(effect)], strict=True)]
        return Chain(events=[*map(self._links.names.__getitem__, causes), effect], reports=reports)
