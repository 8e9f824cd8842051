"""What a saved model took from its training days, by which it is scored on files that may not hold those days."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import chain

from cllmate.data.cells import LearnedCells
from cllmate.data.examples import Spot
from cllmate.data.rasters import RasterProcessor
from cllmate.recipes.schema import ResolvedSplit
from cllmate.weather.climate import Climate

ENOUGH = 0.9  # of a model's training reports, with less of which the baselines would be no fair match for it


@dataclass(frozen=True)
class Trained:
    split: ResolvedSplit
    climate: Climate
    processor: RasterProcessor
    vocabulary: Mapping[str, int]  # training examples that name each event
    cells: LearnedCells | None  # if it has an encoder

    def share_in(self, spots: Mapping[Spot, tuple[str, ...]]) -> float:
        """How many reports of its names there are at the training `spots`, over how many it learned from."""
        return sum(name in self.vocabulary for name in chain(*spots.values())) / sum(self.vocabulary.values())

    def fitted(self, split: ResolvedSplit, first_report: date) -> ResolvedSplit:
        """For files that begin on a later day. If that is past its own test period, they are all tested."""
        ended = split.test_to is not None and split.test_to < first_report
        if ended and split != self.split:
            return split
        later = {"test_from": max(split.test_from, first_report), "test_to": None if ended else split.test_to}
        return split.model_copy(update=later)
