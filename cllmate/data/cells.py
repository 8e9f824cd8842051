"""What was reported in every cell on every day, from which an outlook is learned and by which it is scored."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cllmate.data.examples import is_located
from cllmate.data.splits import Period
from cllmate.data.usual import Usual
from cllmate.events.record import Event
from cllmate.geo.lattice import Lattice
from cllmate.recipes.schema import ResolvedRecipe

ANY = "any"  # the event that stands for any report
MAX_NAMES = 64
FOLDS = 8

Positions = Mapping[date, NDArray[np.intp]]  # in a day's flattened (events, rows, columns)


class LearnedCells(NamedTuple):
    """Those parts of `CellReports` that come from training, as a saved model has them."""

    events: tuple[str, ...]
    kept: NDArray[np.bool_]
    usual: Usual


@dataclass(frozen=True)
class CellReports:
    lattice: Lattice
    events: tuple[str, ...]  # `ANY`, then the names with enough reports in training, the commonest first
    days: dict[Period, list[date]] = field(repr=False)  # sorted: those with weather on which the catalogue was kept
    reports: int  # days and cells of training with one, where a box counts once
    reach: int  # cells from a training report, up to which the catalogue was kept
    reported: Positions = field(repr=False)
    doubtful: Positions = field(repr=False)  # where an event that is known only to a large area may have been
    learned: LearnedCells | None = field(default=None, repr=False)  # which then stand, whatever the training days hold

    @classmethod
    def of(
        cls,
        events: Iterable[Event],
        days: dict[Period, list[date]],
        recipe: ResolvedRecipe,
        learned: LearnedCells | None = None,
    ) -> Self:
        lattice, located, vague = recipe.lattice, list[Event](), list[Event]()
        for event in events:
            (located if is_located(event, recipe) else vague).append(event)
        cell_of, covered, training = cache(lattice.cell_of), cache(lattice.covered), set(days["train"])
        spots = {(e.event, e.date, cell_of(e.lat, e.lon)) for e in located if e.date in training}
        counts = Counter(sorted(name for name, _, _ in spots if name != ANY)).most_common(MAX_NAMES)
        common = (name for name, count in counts if count >= recipe.encoder.min_reports)
        names = learned.events if learned else (ANY, *common)
        index = {name: i for i, name in enumerate(names)}

        def positions(own: Iterable[Event]) -> Positions:
            found = defaultdict(set)
            for event in own:
                for row, column in covered(event.box) if event.box else [cell_of(event.lat, event.lon)]:
                    for i in 0, index.get(event.event, 0):
                        found[event.date].add((i * lattice.rows + row) * lattice.columns + column)
            return {day: np.array(sorted(own)) for day, own in found.items()}

        return cls(
            lattice,
            names,
            days,
            len({spot[1:] for spot in spots}),
            recipe.examples.reach,
            positions(located),
            positions(vague),
            learned,
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.events), *self.lattice.shape

    @cached_property
    def kept(self) -> NDArray[np.bool_]:
        """(rows, columns): where the catalogue was kept, so that no report means no event."""
        if self.learned:
            return self.learned.kept
        from scipy.ndimage import maximum_filter  # slow to import, and a forecast does not need it

        seen = np.zeros(np.prod(self.shape), bool)
        for day in filter(self.reported.__contains__, self.days["train"]):
            seen[self.reported[day]] = True
        return maximum_filter(seen.reshape(self.shape)[0], 2 * self.reach + 1)

    def on(self, days: Sequence[date]) -> NDArray[np.float32]:
        """(days, events, rows, columns): 1 where it was reported, 0 where not, and NaN where that is not known."""
        maps = np.zeros((len(days), np.prod(self.shape)), np.float32)
        for own, day in zip(maps, days, strict=True):
            own[self.doubtful.get(day, [])] = np.nan
            own[self.reported.get(day, [])] = 1
        return np.where(self.kept, maps.reshape(len(days), *self.shape), np.float32("nan"))

    @cached_property
    def usual(self) -> Usual:
        return self.learned.usual if self.learned else self._usual_of(self.days["train"])

    def usual_apart(self, days: Sequence[date]) -> NDArray[np.float32]:
        """`usual` on training `days`, each without its own fold's reports, which a learner would trust too much."""
        return np.concatenate([self._without_folds[self._fold(day)].on([day]) for day in days])

    def prior_apart(self, days: Sequence[date]) -> NDArray[np.float32]:
        """The same of `usual.prior`."""
        return np.concatenate([self._without_folds[self._fold(day)].prior.on([day]) for day in days])

    def _fold(self, day: date) -> int:
        """Of years, or of weeks where those are too few."""
        return day.toordinal() // (365 if len(self.days["train"]) > 600 else 7) % FOLDS

    @cached_property
    def _without_folds(self) -> dict[int, Usual]:
        days = self.days["train"]
        others = {fold: [day for day in days if self._fold(day) != fold] for fold in set(map(self._fold, days))}
        return {fold: self._usual_of(own or days) for fold, own in others.items()}

    def _usual_of(self, days: Sequence[date]) -> Usual:
        return Usual.fit(
            {day: self.reported.get(day, np.empty(0, np.intp)) for day in days}, self.shape, self.kept, self.reports
        )
