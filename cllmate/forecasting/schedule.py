"""Which days are forecast, and from the weather of which."""

import logging
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple, Self

from cllmate.errors import InputError
from cllmate.io.dates import day_option
from cllmate.recipes.schema import Examples
from cllmate.weather.daily import Weather
from cllmate.weather.days import listed
from cllmate.weather.layer import ANALYSIS, day_of, moment

log = logging.getLogger(__name__)

STALE_DAYS = 2  # a forecast run of more days ago is used only for a date that is asked for

type When = date | str | None


class Schedule(NamedTuple):
    days: list[date]  # in order
    leads: dict[date, int]  # of those that can be forecast: the days since the latest weather that is read
    is_hindcast: bool
    skipped: Sequence[date] = ()  # that were asked for, and lack some of the weather that is read

    @classmethod
    def of(cls, weather: Weather, examples: Examples, day: When = None, start: When = None, end: When = None) -> Self:
        """From `start` to `end`, or else `day` or the newest weather, with the days of lead after it."""
        known = set(weather.days)
        whole = [own for own in weather.days if known.issuperset(days_up_to(own, examples.history))]
        if is_hindcast := start is not None or end is not None:
            if day is not None:
                raise InputError("Give either a date, or the first and the last day of a period.")
            first, last = _period(start, end, weather, whole or weather.days, examples.leads)
            days = days_up_to(last, (last - first).days + 1)
        else:
            days = _run_or_day(day, weather)
        readable, most = set(whole), examples.leads if is_hindcast else 1
        # The shortest lead comes last, and so it stays.
        leads = {own: n for own in days for n in reversed(range(most)) if own - timedelta(n) in readable}
        if not leads:
            lacking = max(set(days_up_to(days[0], examples.history)) - known)
            raise InputError(
                f"{weather.name}: no weather for {lacking}, and the model reads {examples.history} days. Add it"
                + (f", or choose a day of {listed(whole)}." if whole else f" to {listed(weather.days)}.")
            )
        if missing := sorted(set(days) - set(leads)):
            log.warning("No forecast for %s: the model reads %d days of weather", listed(missing), examples.history)
        if is_hindcast:
            return cls(days, leads, True, missing)
        leads |= {max(leads) + timedelta(lead): lead for lead in range(1, examples.leads)}
        return cls(list(leads), leads, False, [day for day in missing if day not in leads])

    @property
    def read(self) -> list[date]:
        """The latest days of weather that the forecasts read, in order."""
        return sorted({day - timedelta(lead) for day, lead in self.leads.items()})

    def part(self, days: Sequence[date]) -> Schedule:
        return Schedule(list(days), {day: self.leads[day] for day in days if day in self.leads}, self.is_hindcast)


def days_up_to(last: date, count: int) -> list[date]:
    return [last - timedelta(back) for back in reversed(range(count))]


def today() -> date:
    return datetime.now(UTC).date()


def _period(start: When, end: When, weather: Weather, whole: Sequence[date], leads: int) -> tuple[date, date]:
    """An end that is not given is that of the weather."""
    first, last = day_option("The first day", start), day_option("The last day", end)
    if first and last and first > last:
        raise InputError(f"The first day, {first}, is after the last, {last}. Swap them.")
    earliest, latest = weather.days[0], weather.days[-1] + timedelta(leads - 1)
    for day in first, last:
        if day and not earliest <= day <= latest:
            raise InputError(
                f"{day} is outside {weather.name}. Add weather, or choose a day from {earliest} to {latest}."
            )
    return first or min(whole[0], last or latest), last or max(weather.days[-1], first or earliest)


def _run_or_day(asked: When, weather: Weather) -> list[date]:
    day = day_option("The date", asked) or weather.days[-1]
    if day not in weather.days:
        nearest = min(weather.days, key=lambda known: abs(known - day))
        raise InputError(
            f"{weather.name}: no weather for {day}. It has {listed(weather.days)}. "
            f"Add the day, or choose another: the nearest is {nearest}."
        )
    if asked is not None or weather.origin(day).issued == ANALYSIS:
        return [day]
    runs = {own: issued for own in weather.days if (issued := weather.origin(own).issued) != ANALYSIS}
    if (age := (today() - day_of(newest := max(runs.values()))).days) > STALE_DAYS:
        raise InputError(
            f"The newest forecast run in {weather.name}, of {moment(newest)}, is {age} days old. "
            "Run `cllmate download ifs`, or name a date to use it all the same."
        )
    return [own for own, issued in runs.items() if issued == newest]
