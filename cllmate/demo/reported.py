"""What was really reported, to set beside the forecasts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date

from cllmate.data.cells import ANY
from cllmate.events.record import Event
from cllmate.forecasting.hazards import Hazards
from cllmate.geo.geometry import Box

NOTABLE = 4  # days


class Reported:
    def __init__(self, events: Iterable[Event], region: Box) -> None:
        self._days = defaultdict[date, list[Event]](list)
        for event in events:
            if event.may_lie_in(region):
                self._days[event.date].append(event)
        self._first, self._last = min(self._days, default=date.max), max(self._days, default=date.min)

    def on(self, day: date, name: str = ANY) -> list[Event] | None:
        """None where the events do not reach the day, which is not the same as a day with no report."""
        if not self._first <= day <= self._last:
            return None
        return [event for event in self._days.get(day, []) if name in (ANY, event.event)]

    def counts(self, day: date, area: Box | None = None) -> list[tuple[str, int]] | None:
        """Of each name, the commonest first. As in training, an event with a box counts wherever that reaches."""
        if (events := self.on(day)) is None:
            return None
        if area:
            events = [e for e in events if area.contains(*e.point) or (e.box and e.box.contains(*area.centre))]
        return Counter(event.event for event in events).most_common()

    def notable(self, hazards: Hazards, days: Iterable[date]) -> list[tuple[str, date]]:
        """For each of the commonest `hazards` on `days`, the day on which most was reported of it."""
        counts = defaultdict[str, Counter[date]](Counter)
        for day in days:
            for event in self._days.get(day, []):
                if event.event in hazards:
                    counts[event.event][day] += 1
        names = sorted(counts, key=lambda name: -counts[name].total())[:NOTABLE]
        return [(name, counts[name].most_common(1)[0][0]) for name in names]
