"""The interval that each amount of rain covers, in files that do not state it.

ERA5 gives the hour before each stamp, ERA5-Land all since 00Z, GFS all since the last sixth hour and IFS all since the
run began, under the same name and attributes. The values tell them apart: a running total falls only where it restarts.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from cllmate.weather.grid import Grid
from cllmate.weather.layer import ANALYSIS, DAY, HOUR, Frame, Layer
from cllmate.weather.sums import Term, summed

NEVER = 2**40
PERIODS = (0, 6 * HOUR, 12 * HOUR, DAY, NEVER)  # after which a total may restart; 0 if it does at every stamp
NOISE, WET = 0.07, 0.2  # mm: what packing may take from a total, and what counts as rain
EVIDENCE = 8  # wet cells that keep their rain from one stamp to the next, to show a running total
BATCH, BATCHES = 48, 40  # pairs of frames read at once, and how many such stretches of a record at most
LAND_STEP = 0.1  # degrees of ERA5-Land's grid


def with_intervals(layers: Sequence[Layer]) -> list[Layer]:
    """The layers, with a start for every amount."""
    unclear = [layer for layer in layers if layer.unit.amount and not layer.daily and layer.frames[0].start is None]
    rain = [layer for layer in unclear if layer.name == "tp"]
    own = {layer.file: _restart([_corner(layer)]) for layer in rain}

    @cache
    def pooled(convention: str) -> tuple[int | None, int]:
        """For files that are too short or too dry to tell alone: the verdict on all, and their usual spacing."""
        stamps = sorted({f.stamp for layer in unclear if layer.convention == convention for f in layer.frames})
        spacing = Counter(np.diff(stamps).tolist()).most_common(1)
        return _restart([layer for layer in rain if layer.convention == convention]), spacing[0][0] if spacing else HOUR

    def settled(layer: Layer) -> Layer:
        period = own.get(layer.file)
        period = pooled(layer.convention)[0] if period is None else period
        start_of = _rule(layer, period, lambda: pooled(layer.convention)[1])
        return replace(layer, frames=[frame._replace(start=start_of(frame)) for frame in layer.frames])

    return [settled(layer) if layer in unclear else layer for layer in layers]


def _rule(layer: Layer, period: int | None, pooled_spacing: Callable[[], int]) -> Callable[[Frame], int]:
    forecast, ecmwf = layer.frames[0].origin.issued != ANALYSIS, layer.convention == "ecmwf"
    if period is None:  # next to no rain, or one stamp a day
        land = np.isclose(layer.grid.steps[0], LAND_STEP, rtol=0.02)
        period = (NEVER if forecast else DAY if land else 0) if ecmwf else 0
    if period == NEVER:
        return lambda frame: frame.origin.issued if forecast else -NEVER
    if period:
        return lambda frame: (frame.stamp - 1) // period * period
    if ecmwf and not forecast:  # even in a 3- or 6-hourly subset
        return lambda frame: frame.stamp - HOUR
    stamps = sorted({frame.stamp for frame in layer.frames})
    gaps = np.diff(stamps).tolist() or [pooled_spacing()]
    # An amount covers the time since the stamp before it, unless that one is missing.
    covered = dict(zip(stamps, map(min, [gaps[0], *gaps], [*gaps, gaps[-1]]), strict=False))
    return lambda frame: frame.stamp - covered[frame.stamp]


def _restart(layers: Sequence[Layer]) -> int | None:
    """The period after which the layers' totals restart, or None if their values do not show it."""
    runs: defaultdict[int, dict[int, Term]] = defaultdict(dict)
    for layer in layers:
        for frame in layer.frames:
            runs[frame.origin.issued][frame.stamp] = Term(layer, frame.step)
    # Each pair of successive frames, with the longest period that starts anew between them.
    pairs = [
        (max(p for p in PERIODS[:-1] if not p or (before - 1) // p != (after - 1) // p), run[before], run[after])
        for run in runs.values()
        for before, after in pairwise(sorted(run))
        if after - before < DAY
    ]
    periods = sorted({period for period, _, _ in pairs})
    fell, kept = set(), Counter[int]()

    def verdict() -> int | None:
        for period in periods:
            if period in fell:
                return period if period != periods[0] else 0
            if kept[period] < EVIDENCE:
                return None
        return NEVER if DAY in periods else None

    for first in range(0, len(pairs), max(BATCH, len(pairs) // BATCHES)):
        batch = pairs[first : first + BATCH]
        with closing(summed([[term] for _, *terms in batch for term in terms])) as fields:
            for (period, _, _), before, after in zip(batch, fields, fields, strict=True):
                if (after < before * 0.99 - NOISE).any():
                    fell.add(period)
                kept[period] += int((before > WET).sum())
                if verdict() == 0:
                    return 0
        if verdict():
            return verdict()
    if periods and not fell and kept.total() >= EVIDENCE:  # a running total, which no wet midnight put to the test
        return DAY if ANALYSIS in runs else NEVER
    return next((period for period in periods if period in fell), None)


def _corner(layer: Layer) -> Layer:
    """The part of the layer that lies in one chunk of its file, and so reads quickest."""
    rows, columns = (
        max(2, int(np.cumprod(cells // size == cells[0] // size).sum()))
        for cells, size in zip((layer.rows, layer.columns), layer.chunks[1:], strict=True)
    )
    return layer.on(Grid(layer.grid.latitude[:rows], layer.grid.longitude[:columns])) or layer
