"""A forecast's events as a reader wants them: each thing named once, and joined by what causes what."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from cllmate.events.graph import CausalGraph
from cllmate.events.synonyms import meaning
from cllmate.forecasting.records import Chain, ForecastEvent
from cllmate.models.predictor import Prediction

MAX_CHAINS, MAX_LINKS = 2, 3
MIN_REPORTS = 2  # of a link that leads beyond the forecast's own events
USUAL = 0.2  # share of a cause's commonest link, from which one to another forecast event is preferred

Graph = Mapping[str, Mapping[str, int]]


def named_once(said: Prediction) -> list[ForecastEvent]:
    """The forecast's events, each under its likeliest name and with the chance that any of its names is used."""
    names = defaultdict(list)
    for name in dict.fromkeys([*said.events, *said.probabilities]):
        names[meaning(name)].append(name)
    events = []
    for first, *also in (own for own in names.values() if own[0] in said.events):
        chance = 1 - math.prod(1 - said.probabilities[n] for n in (first, *also)) if said.probabilities else None
        events.append(ForecastEvent(event=first, probability=chance, also=also))
    return sorted(events, key=lambda named: -(named.probability or 0))


class Links:
    """A causal graph with its synonyms joined."""

    def __init__(self, graph: Graph) -> None:
        joined = CausalGraph({cause: dict(effects) for cause, effects in graph.items()}).joined
        self.names = {meaning(name): name for name in joined.effects}
        self.effects: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for cause, effects in joined.effects.items():
            self.effects[meaning(cause)].update({meaning(effect): count for effect, count in effects.items()})

    def chains(self, events: Sequence[str]) -> list[Chain]:
        """Paths that start at `events` which no other of them mainly causes, and keep to `events` while they can."""
        own = {meaning(name): name for name in events}
        caused = {b for a in own for b in own if self.effects[a][b] > self.effects[b][a]}
        chains, told = list[Chain](), set[str]()
        for start in sorted(own, key=caused.__contains__):
            path = [start]
            while len(path) <= MAX_LINKS:
                onward = [e for e, n in self.effects[path[-1]].most_common() if e in own or n >= MIN_REPORTS]
                if not (onward := [e for e in onward if e not in path and e not in told]):
                    break
                counts = self.effects[path[-1]]
                path.append(next((e for e in onward if e in own and counts[e] >= USUAL * counts[onward[0]]), onward[0]))
            if path[1:] and start not in told:
                reports = [self.effects[a][b] for a, b in pairwise(path)]
                chains.append(Chain(events=[own.get(step) or self.names[step] for step in path], reports=reports))
                told.update(path)
        return chains[:MAX_CHAINS]
