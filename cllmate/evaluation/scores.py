"""Event-set precision, recall and F1."""

from collections.abc import Collection, Sequence
from statistics import fmean, median_low

from cllmate.examples import Example
from llava_raster.settings import Settings

MAX_NAMED = 8  # the longest list that a ranking forecaster may give

Ranking = Sequence[str]  # event names, likeliest first


class Scores(Settings):
    """Percentages, taken for each example on exact names and then averaged."""

    precision: float
    recall: float
    f1: float


def score(forecasts: Sequence[Collection[str]], examples: Sequence[Example]) -> Scores:
    """Score forecasts of examples that have events. An empty forecast scores zero."""
    counts = [
        (len(set(forecast) & set(example.events)), len(set(forecast)), len(example.events))
        for forecast, example in zip(forecasts, examples, strict=True)
    ]
    return Scores(
        precision=100 * fmean(hits / max(named, 1) for hits, named, _ in counts),
        recall=100 * fmean(hits / true for hits, _, true in counts),
        f1=100 * fmean(2 * hits / (named + true) for hits, named, true in counts),
    )


def best_length(rankings: Sequence[Ranking], validation: Sequence[Example], training: Sequence[Example]) -> int:
    """How many of its ranked events a forecaster should name: the best on validation, else a usual training count."""
    if not validation:
        return min(median_low(len(example.events) for example in training), MAX_NAMED)
    return max(range(1, MAX_NAMED + 1), key=lambda n: score([ranking[:n] for ranking in rankings], validation).f1)
