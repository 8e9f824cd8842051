"""Forecasters that need no network. They learn from the model's training examples and are tuned on its validation."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np

from cllmate.dataset import Dataset
from cllmate.evaluation.scores import MAX_NAMED, Ranking, best_length, score
from cllmate.examples import Example

Baseline = Callable[[Sequence[Example]], list[Ranking]]

# Widths of climatology's kernels. The first of each is used where there is no validation.
SEASON_DAYS, PLACE_DEGREES = (30, 15, 60), (8, 4, 16)
YEAR_DAYS = 365.25


def constant(dataset: Dataset) -> Baseline:
    """The commonest events, wherever and whenever."""
    return _tune([partial(_Tally(dataset).rank, days=np.inf, degrees=np.inf)], dataset)


def climatology(dataset: Dataset) -> Baseline:
    """The commonest events near the place at that time of year."""
    tally = _Tally(dataset)
    widths = product(SEASON_DAYS, PLACE_DEGREES)
    return _tune([partial(tally.rank, days=days, degrees=degrees) for days, degrees in widths], dataset)


def analog(dataset: Dataset) -> Baseline:
    """The events of the training example with the most similar weather (paper, equations 9 and 10)."""
    past = dataset.with_events("train")

    def variable(examples: Sequence[Example], channel: int) -> np.ndarray:
        return np.stack([example.fields[channel].ravel() for example in examples], dtype=float)

    def forecast(examples: Sequence[Example]) -> list[Ranking]:
        distance = np.zeros((len(examples), len(past)))
        for channel in range(4):
            then, now = variable(past, channel), variable(examples, channel)
            mean, span = np.nanmean(then), np.nanmax(then) - np.nanmin(then) or 1
            then, now = (np.nan_to_num((cells - mean) / span) for cells in (then, now))  # missing cells take the mean
            squared = (now**2).sum(1)[:, None] + (then**2).sum(1) - 2 * now @ then.T
            distance += np.sqrt(squared.clip(0))
        return [past[i].events for i in distance.argmin(1)]

    return forecast


BASELINES = {"top-1 analog": analog, "constant list": constant, "climatology": climatology}


class _Tally:
    """Counts of the training events, weighted by nearness in season and place."""

    def __init__(self, dataset: Dataset) -> None:
        past = dataset.with_events("train")
        self.days = np.array([example.spot.day.toordinal() for example in past])
        self.centres = np.array([example.spot.centre for example in past])
        self.names, self.name_of = np.unique([name for e in past for name in e.events], return_inverse=True)
        self.example_of = np.repeat(np.arange(len(past)), [len(example.events) for example in past])

    def rank(self, examples: Sequence[Example], days: float, degrees: float) -> list[Ranking]:
        rankings: list[Ranking] = []
        for example in examples:
            season = (self.days - example.spot.day.toordinal() + YEAR_DAYS / 2) % YEAR_DAYS - YEAR_DAYS / 2
            remoteness = (season / days) ** 2 + (example.spot.centre.separation(self.centres) / degrees) ** 2
            counts = np.bincount(self.name_of, np.exp((remoteness.min() - remoteness) / 2)[self.example_of])
            rankings.append(self.names[np.argsort(-counts, kind="stable")[:MAX_NAMED]].tolist())
        return rankings


def _tune(candidates: Sequence[Baseline], dataset: Dataset) -> Baseline:
    """The candidate and list length that do best on validation."""
    validation, training = dataset.with_events("validation"), dataset.with_events("train")

    def cut(rank: Baseline) -> Baseline:
        length = best_length(rank(validation), validation, training)
        return lambda examples: [ranking[:length] for ranking in rank(examples)]

    return max(
        map(cut, candidates), key=lambda baseline: score(baseline(validation), validation).f1 if validation else 0
    )
