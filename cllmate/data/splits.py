"""Which days train, which validate and which test."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Literal

from cllmate.errors import InputError
from cllmate.recipes.schema import ResolvedSplit, Split

Period = Literal["train", "validation", "test"]
PERIODS: tuple[Period, ...] = ("train", "validation", "test")
TEST_SHARE = 0.15
YEAR_DAYS = 365.25
LONGEST_LULL = timedelta(366)  # without a report, in a catalogue that was being kept


def resolve(split: Split, event_days: Sequence[date]) -> ResolvedSplit:
    """Give `split` a first test day if it has none, so that the last events up to `test_to` are tested."""
    days = sorted(day for day in event_days if (split.train_from or date.min) <= day <= (split.test_to or date.max))
    if not days and not split.test_from:
        raise InputError("No event lies in the region from split.train_from to split.test_to. Check these settings.")
    unseen = split.seen_to + timedelta(1) if split.seen_to else date.min
    if split.test_to and split.test_to < unseen:
        raise InputError(f"The model of --init learned from days up to {split.seen_to}. Set a later split.test_to.")
    first = split.test_from or max(days[int(len(days) * (1 - TEST_SHARE))], unseen)
    return ResolvedSplit.model_validate(dict(split, test_from=first))


def period_of(day: date, split: ResolvedSplit) -> Period | None:
    """None for a day before training, after the test period or in the gap beside a validation week."""
    if split.train_from and day < split.train_from:
        return None
    if day >= split.test_from:
        return None if split.test_to and day > split.test_to else "test"
    if _validates(day, split.validation):
        return "validation"
    nearby = (day + timedelta(offset) for offset in range(-split.gap_days, split.gap_days + 1))
    return None if any(_validates(other, split.validation) for other in nearby) else "train"


def catalogued(days: Iterable[date], event_days: Iterable[date]) -> set[date]:
    """Those `days` on which a catalogue was kept, so that no report means no event."""
    reports = sorted(set(event_days))

    def kept(day: date) -> bool:
        if (i := bisect_left(reports, day)) == len(reports):
            return False
        return reports[i] == day or (i > 0 and reports[i] - reports[i - 1] <= LONGEST_LULL)

    return set(filter(kept, days))


def in_graph(day: date, split: ResolvedSplit) -> bool:
    return split.graph == "all" or period_of(day, split) == "train"


def week_of(day: date) -> int:
    """The number of its Monday-to-Sunday week."""
    return (day.toordinal() - 1) // 7


def _validates(day: date, share: float) -> bool:
    """Evenly spaced weeks. They drift through the seasons, and depend on no data."""
    week = week_of(day)
    return int((week + 1) * share) > int(week * share)
