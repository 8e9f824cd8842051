"""Past days with their weather and events, and the search for the most similar (paper, equations 9 and 10)."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from cllmate.data.examples import Example, Spot
from cllmate.data.rasters import extent
from cllmate.errors import InputError, require_known_format
from cllmate.geo.geometry import Point
from cllmate.weather.fields import BASE, V10, channels

ARCHIVE, ARCHIVE_FORMAT = "archive.safetensors", 2
KEPT_SIDE = 24  # cells a side, at most, in a model's archive
BATCH = 256  # examples compared with the past at once
SIMILAR, BAD = 100, 0.9  # past cases that an amount is taken from, at most, and the quantile that is its bad case


class Analog(NamedTuple):
    day: date
    centre: Point
    lead: int
    events: tuple[str, ...]
    amounts: Mapping[str, float] = {}  # of those that have one, summed over the area


class Amount(NamedTuple):
    """Of a consequence, where it was reported."""

    typical: float  # the median
    bad: float  # which one case in ten exceeded
    days: int  # the similar cases that these come from, each a day and a place

    @classmethod
    def of(cls, cases: NDArray[np.float64]) -> Self:
        typical, bad = np.quantile(cases, [0.5, BAD], method="inverted_cdf").tolist()
        return cls(typical, bad, len(cases))


@dataclass(frozen=True)
class Archive:
    entries: list[Analog]
    cells: NDArray[np.float32]  # (4, entries, cells) of each one's latest day, from `mean` in units of `span`
    mean: NDArray[np.float64]  # (4, 1, 1)
    span: NDArray[np.float64]
    stride: int  # between the rows and columns that are kept

    @classmethod
    def of(
        cls, past: Sequence[Example], compact: bool = False, amounts: Mapping[Spot, Mapping[str, float]] = {}
    ) -> Self:
        stride = math.ceil(max(past[0].fields.shape[1:]) / KEPT_SIDE) if compact else 1
        low, high, mean = (own[:, None, None] for own in extent(e.fields[BASE, ::stride, ::stride] for e in past))
        entries = [Analog(e.spot.day, e.spot.centre, e.lead, e.events, amounts.get(e.spot, {})) for e in past]
        return cls(entries, _cells(past, stride, mean, high - low), mean, high - low, stride)

    def nearest(self, examples: Sequence[Example], count: int = 1, apart: int = 0) -> list[list[Analog]]:
        """For each example, the most similar entries of its lead, on distinct days at least `apart` from its own."""
        found: list[list[Analog]] = []
        days = np.array([entry.day.toordinal() for entry in self.entries])
        for ranked in self._ranked(examples, apart):
            found.append([])
            while ranked.size and len(found[-1]) < count:
                found[-1].append(self.entries[ranked[0]])
                ranked = ranked[days[ranked] != days[ranked[0]]]
        return found

    def amounts(self, examples: Sequence[Example], apart: int = 1) -> list[dict[str, Amount]]:
        """For each example, how large each consequence was in the most similar entries that had it."""
        if not self._amounts:
            return [{} for _ in examples]
        found: list[dict[str, Amount]] = []
        for ranked in self._ranked(examples, apart):
            past = {name: own[ranked][own[ranked] > 0][:SIMILAR] for name, own in self._amounts.items()}
            found.append({name: Amount.of(own) for name, own in past.items() if own.size})
        return found

    def _ranked(self, examples: Sequence[Example], apart: int) -> Iterator[NDArray[np.intp]]:
        """For each example, the entries of its lead at least `apart` days from its own, the most similar first."""
        leads, days = np.array([(entry.lead, entry.day.toordinal()) for entry in self.entries]).T
        for batch in batched(examples, BATCH):
            now = _cells(batch, self.stride, self.mean, self.span)
            squared = np.vecdot(now, now)[..., None] + self._lengths[:, None] - 2 * (now @ self.cells.mT)
            for example, distances in zip(batch, np.sqrt(squared.clip(0)).sum(0), strict=True):
                eligible = np.flatnonzero((leads == example.lead) & (abs(days - example.spot.day.toordinal()) >= apart))
                yield eligible[distances[eligible].argsort(kind="stable")]

    @cached_property
    def _amounts(self) -> dict[str, NDArray[np.float64]]:
        names = sorted({name for entry in self.entries for name in entry.amounts})
        return {name: np.array([entry.amounts.get(name, 0.0) for entry in self.entries]) for name in names}

    @cached_property
    def _lengths(self) -> NDArray[np.float32]:
        return np.vecdot(self.cells, self.cells)

    def save(self, folder: Path) -> None:
        facts = json.dumps({"format": ARCHIVE_FORMAT, "stride": self.stride, "entries": self.entries}, default=str)
        arrays: dict[str, NDArray] = {
            "cells": np.ascontiguousarray(self.cells, np.float16),
            "mean": self.mean,
            "span": self.span,
        }
        save_file(arrays, folder / ARCHIVE, {"cllmate": facts})  # under one key, as several are saved in any order

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """A model's, if it has one. An exported model has none."""
        if not (file := folder / ARCHIVE).exists():
            return None
        try:
            with safe_open(file, "np") as saved:
                facts = json.loads(saved.metadata()["cllmate"])
                cells, mean, span = map(saved.get_tensor, ("cells", "mean", "span"))
        except SafetensorError as error:
            raise InputError(f"{file} is damaged ({error}). Copy it again, or delete it.") from None
        require_known_format(file, facts["format"], ARCHIVE_FORMAT)
        rows = facts["entries"]
        entries = [
            Analog(date.fromisoformat(day), Point(*at), lead, tuple(events), *amounts)
            for day, at, lead, events, *amounts in rows
        ]
        return cls(entries, cells.astype(np.float32), mean, span, facts["stride"])


def _cells(examples: Sequence[Example], stride: int, mean: NDArray, span: NDArray) -> NDArray[np.float32]:
    """Filled an example at a time, since years of a large grid take gigabytes."""
    cells = np.empty((4, len(examples), *examples[0].fields[0, ::stride, ::stride].shape), np.float32)
    origin, unit = mean.astype(np.float32), np.where(span, span, 1).astype(np.float32)
    for example, own in zip(examples, cells.swapaxes(0, 1), strict=True):
        fields = example.fields[BASE, ::stride, ::stride]
        if not span[V10].any():  # the past knew the wind only as a speed, which stands for u10
            fields = np.insert(channels(fields), V10, 0, axis=0)
        np.divide(fields - origin, unit, out=own)
        np.copyto(own, 0, where=np.isnan(own))  # missing cells take the mean
    return cells.reshape(4, len(examples), -1)
