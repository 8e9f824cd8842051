"""Forecasters that need no network. They get the model's training examples, validation and calibration."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice, product
from statistics import fmean

import numpy as np

from cllmate.calibration import CANDIDATES, Calibration, Prediction
from cllmate.dataset import Dataset
from cllmate.evaluation.scores import mean_f1
from cllmate.examples import Example
from cllmate.periods import YEAR_DAYS
from llava_raster.template import Reply

Baseline = Callable[[Sequence[Example]], list[Prediction]]
Uncalibrated = Callable[[Sequence[Example]], list[Reply]]

# Settings to choose from on validation. The first of each is used where there is none.
SEASON_DAYS, PLACE_DEGREES = (30, 15, 60), (8, 4, 16)  # widths of climatology's kernels
LEAVES = (4, 2, 8)
ANALOG_BATCH = 256  # examples compared with the past at once


def constant(dataset: Dataset) -> Baseline:
    """The commonest events, wherever and whenever."""
    return _tune([partial(_Tally(dataset).rank, days=np.inf, degrees=np.inf)], dataset)


def climatology(dataset: Dataset) -> Baseline:
    """The commonest events near the place at that time of year."""
    tally = _Tally(dataset)
    widths = product(SEASON_DAYS, PLACE_DEGREES)
    return _tune((partial(tally.rank, days=days, degrees=degrees) for days, degrees in widths), dataset)


def trees(dataset: Dataset) -> Baseline:
    """Extra trees on statistics of all the weather that the model sees."""
    from cllmate.trees import Trees  # slow to import, and a forecast does not need it

    count = fmean(len(example.events) for example in dataset.with_events("train"))

    def rank(forest: Trees, examples: Sequence[Example]) -> list[Reply]:
        tops = ((chance, dict(islice(names.items(), CANDIDATES))) for chance, names in forest.predict(examples))
        return [Reply(p and p / (1 - p), list(top), [own / count for own in top.values()]) for p, top in tops]

    return _tune((partial(rank, Trees(dataset, leaf)) for leaf in LEAVES), dataset)


def analog(dataset: Dataset) -> Baseline:
    """The events that followed the most similar training weather at the same lead (paper, equations 9 and 10)."""
    past = dataset.with_events("train")
    leads, then = np.array([example.lead for example in past]), _variables(past)
    mean = np.nanmean(then, axis=(1, 2), keepdims=True)
    span = np.nanmax(then, axis=(1, 2), keepdims=True) - np.nanmin(then, axis=(1, 2), keepdims=True)

    def scale(cells: np.ndarray) -> np.ndarray:
        cells -= mean
        cells /= np.where(span, span, 1)
        return np.nan_to_num(cells, copy=False)  # missing cells take the mean

    lengths = np.einsum("vpc,vpc->vp", scale(then), then)

    def forecast(examples: Sequence[Example]) -> list[Prediction]:
        nearest = []
        for batch in (examples[i : i + ANALOG_BATCH] for i in range(0, len(examples), ANALOG_BATCH)):
            now = scale(_variables(batch))
            squared = (now**2).sum(2)[..., None] + lengths[:, None] - 2 * now @ then.transpose(0, 2, 1)
            same_lead = np.array([example.lead for example in batch])[:, None] == leads
            nearest += np.where(same_lead, np.sqrt(squared.clip(0)).sum(0), np.inf).argmin(1).tolist()
        return [Prediction(events=list(past[i].events)) for i in nearest]

    return forecast


BASELINES = {"trees": trees, "climatology": climatology, "constant list": constant, "top-1 analog": analog}


def _variables(examples: Sequence[Example]) -> np.ndarray:
    """(4, examples, cells) of the latest day."""
    return np.stack([example.fields[:4].reshape(4, -1) for example in examples], axis=1, dtype=float)


class _Tally:
    """Counts of the training events, weighted by nearness in season and place."""

    def __init__(self, dataset: Dataset) -> None:
        past = {example.spot: example.events for example in dataset.with_events("train")}
        self.days = np.array([spot.day.toordinal() for spot in past])
        self.centres = np.array([spot.centre for spot in past])
        self.names, self.name_of = np.unique([name for names in past.values() for name in names], return_inverse=True)
        self.example_of = np.repeat(np.arange(len(past)), list(map(len, past.values())))

    def rank(self, examples: Sequence[Example], days: float, degrees: float) -> list[Reply]:
        replies = []
        for example in examples:
            season = (self.days - example.spot.day.toordinal() + YEAR_DAYS / 2) % YEAR_DAYS - YEAR_DAYS / 2
            remoteness = (season / days) ** 2 + (example.spot.centre.separation(self.centres) / degrees) ** 2
            counts = np.bincount(self.name_of, np.exp((remoteness.min() - remoteness) / 2)[self.example_of])
            top = np.argsort(-counts, kind="stable")[:CANDIDATES]
            replies.append(Reply(None, self.names[top].tolist(), (counts[top] / counts.sum()).tolist()))
        return replies


def _tune(candidates: Iterable[Uncalibrated], dataset: Dataset) -> Baseline:
    """The candidate with the best F1 on validation, once calibrated there."""
    validation = dataset.examples["validation"] if dataset.with_events("validation") else []

    def tried(rank: Uncalibrated) -> tuple[float, Baseline]:
        replies = rank(validation)
        calibration = Calibration.fit(replies, validation, dataset.examples["train"])
        f1 = mean_f1(list(map(calibration, replies)), validation) if validation else 0
        return f1, lambda examples: list(map(calibration, rank(examples)))

    return max(map(tried, islice(candidates, None if validation else 1)), key=lambda trial: trial[0])[1]
