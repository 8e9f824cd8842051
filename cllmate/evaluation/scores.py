"""Scores of the events that a forecaster names, one for each example."""

from collections.abc import Collection, Sequence
from statistics import fmean

from cllmate.calibration import Prediction
from cllmate.examples import Example


def set_scores(named: Collection[str], true: Collection[str]) -> dict[str, float]:
    """Precision, recall and F1 on exact names, in percent. An empty forecast scores zero."""
    named, true = set(named), set(true)
    hits = 100 * len(named & true)
    return {
        "precision": hits / max(len(named), 1),
        "recall": hits / max(len(true), 1),
        "f1": 2 * hits / max(len(named) + len(true), 1),
    }


def event_brier(prediction: Prediction, true: Collection[str]) -> float:
    """The squared errors of the probabilities, summed over all names. A name that is not given has probability 0."""
    chances = dict.fromkeys(true, 0.0) | prediction.chances
    return sum((chance - (name in true)) ** 2 for name, chance in chances.items())


def mean_f1(predictions: Sequence[Prediction], examples: Sequence[Example]) -> float:
    """Over the examples that have events."""
    return fmean(set_scores(p.events, e.events)["f1"] for p, e in zip(predictions, examples, strict=True) if e.events)
