"""The causal graph of events, and the text from which stage 1 learns it (paper, section 3.1.2)."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import TYPE_CHECKING, Self

from cllmate.events.record import Event
from cllmate.events.synonyms import meaning
from cllmate.io.inline import inline_html
from llava_raster.conversation import Conversation

if TYPE_CHECKING:
    import pandas as pd

TASK = "You know what weather and climate events lead to."
EFFECTS_A_SENTENCE = 16  # an event with more gets several sentences, so nothing needs cutting
LINK_COLUMNS, SHOWN_LINKS = ["cause", "effect", "reports"], 20


@dataclass(frozen=True)
class CausalGraph:
    """Every event name, with what it caused and how often that was reported, commonest first."""

    effects: dict[str, dict[str, int]]

    @classmethod
    def from_events(cls, events: Sequence[Event]) -> Self:
        """Count the links that have both ends among `events`."""
        names = {event.id: event.event for event in events}
        counts: dict[str, Counter[str]] = {name: Counter() for name in sorted(names.values())}
        for event in events:
            counts[event.event].update(names[id] for id in event.effects if id in names)
        return cls.from_counts(counts)

    @classmethod
    def from_counts(cls, counts: Mapping[str, Mapping[str, int]]) -> Self:
        return cls({name: dict(sorted(c.items(), key=lambda edge: (-edge[1], edge[0]))) for name, c in counts.items()})

    def __repr__(self) -> str:
        return f"<CausalGraph of {len(self.effects):,} events and {self.edges:,} links>"

    def _repr_html_(self) -> str:
        rows = [[*ends, count] for ends, count in self.links.most_common(SHOWN_LINKS)]
        title = f"{len(self.effects):,} events and {self.edges:,} links."
        return inline_html(f"{title} The most reported:", [LINK_COLUMNS, *rows]) if rows else inline_html(title)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each link, the most reported first."""
        import pandas as pd  # slow to import

        return pd.DataFrame([(*ends, count) for ends, count in self.links.most_common()], columns=LINK_COLUMNS)

    @property
    def edges(self) -> int:
        return sum(map(len, self.effects.values()))

    @cached_property
    def links(self) -> Counter[tuple[str, str]]:
        """The reports of each cause and effect."""
        return Counter({(cause, effect): n for cause, own in self.effects.items() for effect, n in own.items()})

    @cached_property
    def synonyms(self) -> dict[str, list[str]]:
        """The names of each `meaning`, first that with the most reported links."""
        reports = Counter(dict.fromkeys(self.effects, 0))
        for ends, count in self.links.items():
            reports.update(dict.fromkeys(ends, count))
        names = defaultdict(list)
        for name in sorted(reports, key=lambda name: (-reports[name], name)):
            names[meaning(name)].append(name)
        return dict(names)

    @cached_property
    def joined(self) -> Self:
        """As people are shown it: synonyms under their first name, without the links from one to another."""
        first = {name: names[0] for names in self.synonyms.values() for name in names}
        counts: dict[str, Counter[str]] = {name: Counter() for name in sorted(first.values())}
        for (cause, effect), count in self.links.items():
            if first[cause] != first[effect] or cause == effect:
                counts[first[cause]][first[effect]] += count
        return self.from_counts(counts)

    def causes(self, effect: str) -> dict[str, int]:
        """What caused `effect` and how often that was reported, commonest first."""
        return dict(Counter({cause: own[effect] for cause, own in self.effects.items() if effect in own}).most_common())

    def walk(self) -> Iterator[str]:
        """Every name once, breadth first, starting anew from the most consequential name not yet reached."""
        seen = set()
        for start in sorted(self.effects, key=lambda name: -sum(self.effects[name].values())):
            queue = deque([start])
            while queue:
                if (name := queue.popleft()) not in seen:
                    seen.add(name)
                    queue.extend(self.effects[name])
                    yield name

    def sentences(self, cause: str) -> Iterator[str]:
        for *others, last in batched(self.effects[cause], EFFECTS_A_SENTENCE):
            yield f"{cause} can cause {', '.join(others)}{' and ' if others else ''}{last}."

    def text(self) -> str:
        """The whole graph in words, in the order of `walk`."""
        lines = (list(self.sentences(name)) or [f"{name} has no reported consequence."] for name in self.walk())
        return "".join(f"{line}\n" for group in lines for line in group)

    def conversations(self) -> list[Conversation]:
        """Stage 1's examples: each sentence that states a link, as the answer to a question."""
        return [
            Conversation(TASK, f"What can {cause} cause?", answers={sentence: 1.0})
            for cause in self.walk()
            for sentence in self.sentences(cause)
        ]
