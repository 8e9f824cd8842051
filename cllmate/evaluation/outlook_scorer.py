"""Outlooks scored on every cell and day, a week at a time, so that a longer period takes no more memory."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from cllmate.data.splits import week_of
from cllmate.evaluation.bootstrap import Bootstrap, Draws, Estimate, differences, estimates, ratio
from cllmate.evaluation.columns import LEVELS, RATES, USUAL, Bin
from cllmate.evaluation.outlook_report import EventScores, OutlookReport, Warnings
from cllmate.events.harm import HARMS
from cllmate.models.outlook import LIKELY, Maps, Outlook

PER_DECADE, DECADES = 200, 8  # steps of chance by which cell-days are ranked; less than the lowest counts as a tie
STEPS = PER_DECADE * DECADES
PER_BIN = PER_DECADE // 4  # steps in a bin of a reliability diagram
MISSED = 20  # reports that the usual chance expects of a name, from which to find none is suspect
COUNTS = "tp_count", "fp_count", "fn_count", "tn_count"  # hits, false alarms, misses and the rest


class Tally:
    """One forecaster's sums at one lead."""

    def __init__(self, events: Sequence[str]) -> None:
        self.events, self.lacking = tuple(events), 0
        # For each week:
        self.errors: list[NDArray] = []  # (events,), squared and summed
        self.warnings: list[NDArray] = []  # (`LEVELS`, `COUNTS`, events and then a place as a whole)
        self.ranked_any: list[NDArray] = []  # like `ranked`
        # For the whole period:
        self.ranked = np.zeros((len(events), 2, STEPS))  # cell-days without and with a report, by their chance
        self.given = np.zeros((len(events), STEPS))  # the sum of those chances

    def add(self, outlook: Outlook, truth: Maps, usual: Maps) -> Maps:
        """Count a week, where `truth` is not NaN. Gives the chances that were scored, in the order of `events`."""
        from scores.probability import brier_score  # slow to import

        def by_name[T: np.generic](maps: NDArray[T], absent: object) -> NDArray[T]:
            blank = np.full_like(maps[:, 0], absent)
            own = dict(zip(outlook.events, maps.swapaxes(0, 1), strict=True))
            return np.stack([own.get(name, blank) for name in self.events], 1)

        def cases(maps: NDArray) -> xr.DataArray:
            return xr.DataArray(maps.swapaxes(0, 1)[:, scored], dims=("event", "case"))

        known, chance = np.isfinite(truth), by_name(outlook.chance, np.nan)
        scored, self.lacking = known.any(1), self.lacking + int((known & np.isnan(chance)).sum())
        chance = np.where(np.isnan(chance), usual, chance)
        brier = brier_score(cases(chance).astype(float), cases(truth), preserve_dims=["event"], check_args=False)
        self.errors.append(np.nan_to_num(brier.values) * known.sum((0, 2, 3)))

        raised, likely, of_place = outlook.raised, chance >= LIKELY, np.hstack([truth, truth[:, :1]])
        levels = (by_name(raised, False), raised.any(1, keepdims=True)), (likely, likely.any(1, keepdims=True))
        warned, yes, no = np.array([np.hstack(level) for level in levels]), of_place == 1, of_place == 0
        kinds = warned & yes, warned & no, ~warned & yes, ~warned & no
        self.warnings.append(np.stack([np.count_nonzero(kind, (1, 3, 4)) for kind in kinds], 1))

        event, given, happened = np.nonzero(known)[1], chance[known], truth[known].astype(int)
        step = (STEPS + PER_DECADE * np.log10(given.clip(10.0**-DECADES))).astype(int).clip(0, STEPS - 1)
        ranked = np.bincount((2 * event + happened) * STEPS + step, minlength=self.ranked.size)
        self.ranked += (ranked := ranked.reshape(self.ranked.shape))
        self.ranked_any.append(np.array(ranked[0], np.int32))
        self.given += np.bincount(event * STEPS + step, given, self.given.size).reshape(self.given.shape)
        return chance

    def skills(self, usual: Tally, bootstrap: Bootstrap) -> dict[str, Draws]:
        skills = 1 - ratio(bootstrap.total(self.errors), bootstrap.total(usual.errors))
        return dict(zip(self.events, skills.T, strict=True))

    def scores(self, usual: Tally, bootstrap: Bootstrap) -> dict[str, Draws]:
        from scores.categorical import BasicContingencyManager

        ours, theirs = (bootstrap.total(own.errors) for own in (self, usual))
        ranked = bootstrap.total(self.ranked_any)
        names, harms = np.arange(len(self.events)) > 0, np.isin(self.events, list(HARMS))
        pools = {"any": ~names, "pooled": names} | ({"hazards": names & ~harms, "harms": harms} if harms.any() else {})
        scores = {f"skill_{key}": 1 - ratio(ours[:, own].sum(1), theirs[:, own].sum(1)) for key, own in pools.items()}
        scores |= {
            "roc_auc": roc_auc(ranked),
            "average_precision_any": average_precision(ranked),
            "average_precision_pooled": average_precision(self.ranked[None, 1:].sum(1)),
        }
        for level, counts in zip(LEVELS, np.array(self.warnings)[..., -1].swapaxes(0, 1), strict=True):
            table = BasicContingencyManager(
                dict(zip(COUNTS, map(xr.DataArray, bootstrap.total(counts).T), strict=True))
            )
            scores |= {f"{level}_{key}": 100 * getattr(table, key)().values for key in RATES}
        return scores

    def by_event(self, usual: Tally, bootstrap: Bootstrap) -> dict[str, EventScores]:
        skills, warnings = self.skills(usual, bootstrap), np.sum(self.warnings, 0).astype(int)
        ours, theirs = (np.sum(own.errors, 0) for own in (self, usual))
        return {
            name: EventScores(
                cases=(cases := int(ranked.sum())),
                reports=(reports := int(ranked[1].sum())),
                brier=ours[i] / cases,
                usual_brier=theirs[i] / cases,
                skill=Estimate.of(skills[name]),
                average_precision=float(average_precision(ranked)) if reports else None,
                **{
                    level: Warnings(hits=hits, false_alarms=false_alarms, misses=misses)
                    for level, (hits, false_alarms, misses, _) in zip(LEVELS, warnings[..., i].tolist(), strict=True)
                },
            )
            for i, (name, ranked) in enumerate(zip(self.events, self.ranked, strict=True))
            if ranked.any()
        }

    def unreported(self) -> list[str]:
        """The names that it expects often, and that were never reported."""
        totals = zip(self.events, self.given.sum(1), self.ranked[:, 1].sum(1), strict=True)
        return [name for name, expected, reports in totals if expected >= MISSED and not reports]

    def reliability(self) -> dict[str, list[Bin]]:
        def bins(events: slice) -> list[Bin]:
            parts = self.given[events], self.ranked[events, 1], self.ranked[events].sum(1)
            sums = zip(*(own.sum(0).reshape(-1, PER_BIN).sum(1) for own in parts), strict=True)
            return [Bin(forecast=given / n, observed=reports / n, count=int(n)) for given, reports, n in sums if n]

        return {"any": bins(slice(1)), "names": bins(slice(1, None))}


def roc_auc(ranked: NDArray[np.float64]) -> Draws:
    """From counts as in `Tally.ranked`. Ties count half."""
    without, reported = np.moveaxis(ranked, -2, 0)
    return ratio(np.vecdot(reported, without.cumsum(-1) - without / 2), reported.sum(-1) * without.sum(-1))


def average_precision(ranked: NDArray[np.float64]) -> Draws:
    """The mean, over the reports, of the share reported among the cell-days with at least that chance."""
    without, reported = np.moveaxis(ranked[..., ::-1], -2, 0)
    precision = reported.cumsum(-1) / (reported + without).cumsum(-1).clip(1)
    return ratio(np.vecdot(reported, precision), reported.sum(-1))


def weeks(days: Sequence[date]) -> list[list[date]]:
    return [list(own) for _, own in groupby(days, week_of)]


class ScoredOutlooks(NamedTuple):
    report: OutlookReport
    draws: list[dict[str, dict[str, Draws]]]  # lead -> forecaster -> metric


def scored_outlooks(by_lead: Sequence[Mapping[str, Tally]], days: Sequence[date], least: float) -> ScoredOutlooks:
    """From each lead's tallies of the `weeks` of `days`."""
    bootstrap, today = Bootstrap(days), by_lead[0]
    draws = [{name: tally.scores(own[USUAL], bootstrap) for name, tally in own.items()} for own in by_lead]
    report = OutlookReport(
        days=len(days),
        cases=int(today[USUAL].ranked[0].sum()),
        reports=int(today[USUAL].ranked[0, 1].sum()),
        least=least,
        scores=estimates(draws[0]),
        differences=differences(draws[0]),
        by_lead=list(map(estimates, draws)),
        by_event={name: tally.by_event(today[USUAL], bootstrap) for name, tally in today.items()},
        differences_by_event=differences({name: own.skills(today[USUAL], bootstrap) for name, own in today.items()}),
        reliability={name: tally.reliability() for name, tally in today.items()},
        lacking={name: tally.lacking for name, tally in today.items() if tally.lacking},
        unreported=tuple(today[USUAL].unreported()),
    )
    return ScoredOutlooks(report, draws)
