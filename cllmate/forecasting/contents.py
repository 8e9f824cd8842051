"""What a bulletin holds, and how much of it a reader is shown."""

import datetime
from collections import Counter, defaultdict
from functools import cached_property

from pydantic import ConfigDict, Field, SkipValidation

from cllmate.forecasting.areas import Area
from cllmate.forecasting.records import Forecast, first_of
from cllmate.forecasting.summaries import Summary
from cllmate.models.outlook import Outlook
from cllmate.weather.days import listed
from llava_raster.settings import Settings

CHIEF_DAYS, CAUTIONS = 15, 8  # that are shown
AREAS, AREAS_A_DAY, PLACES = 20, 4, 300  # lines: for a region, in all and on each day at least; for named places
BROAD = 0.05  # share of the forecasts
EXAMPLES = 3  # of the cells to which a caution applies


def lines_a_day(days: int, by_place: bool) -> int:
    return max((PLACES if by_place else AREAS) // min(days, CHIEF_DAYS), AREAS_A_DAY)


class BulletinData(Settings):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    weather: str  # its source and age
    days: list[Summary]
    forecasts: list[Forecast]
    uncovered: str | None = None  # the part of the region that the model never forecasts
    legend: str  # what the numbers are
    notes: list[str]
    gridded: bool = False  # whether the forecasts are those of all the region's cells
    by_place: bool = False  # whether they are of places that were asked for
    # Of each day, for the maps. Those of places hold only the leading hazards.
    outlooks: SkipValidation[dict[datetime.date, Outlook]] = Field(default={}, exclude=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BulletinData) and self.model_dump() == other.model_dump()  # arrays do not compare

    @cached_property
    def _positions(self) -> dict[datetime.date, list[int]]:
        positions = defaultdict(list)
        for i, forecast in enumerate(self.forecasts):
            positions[forecast.date].append(i)
        return positions

    def on(self, day: Summary) -> list[Forecast]:
        return [self.forecasts[i] for i in self._positions[day.date]]

    def worst_of(self, day: Summary, area: Area) -> Forecast:
        return self.forecasts[self._positions[day.date][area.worst]]

    @property
    def worst_day(self) -> Summary:
        return max(self.days, key=lambda day: day.severity)

    @property
    def chief_days(self) -> list[Summary]:
        """Every day or, of a long period, the worst, in order."""
        return sorted(sorted(self.days, key=lambda day: -day.severity)[:CHIEF_DAYS], key=lambda day: day.date)

    @property
    def days_left_out(self) -> str:
        return f"These are the {CHIEF_DAYS} worst of {len(self.days):,} days." if self.days[CHIEF_DAYS:] else ""

    def shown(self, day: Summary) -> list[Area]:
        return day.areas[: lines_a_day(len(self.days), self.by_place)]

    @property
    def tally(self) -> str:
        """What stands for the forecasts that have no line."""
        levels = Counter("no forecast" if f.is_missing else f.level for f in self.forecasts).most_common()
        tally = "; ".join(f"{level}: {count:,}" for level, count in levels)
        return f"Of {len(self.forecasts):,} forecasts, {tally}. JSON, CSV and GeoJSON list them all."

    @property
    def unforecast(self) -> list[str]:
        """Why there is no forecast, and where. Every place that was asked for is named."""
        return self._with_places(missing=True)

    def cautions(self, broad: bool = False) -> list[str]:
        """The commonest, with where they apply. The `broad` ones are of a named place, or of much of the region."""
        least = BROAD * len(self.forecasts) if broad and not self.by_place else 0
        return self._with_places(missing=False, least=least)[:CAUTIONS]

    def _with_places(self, missing: bool, least: float = 0) -> list[str]:
        own = defaultdict[str, list[Forecast]](list)
        for forecast in self.forecasts:
            if forecast.caution and forecast.is_missing == missing:
                own[forecast.caution].append(forecast)
        lines, everywhere = [], len({forecast.place for forecast in self.forecasts})
        for words, forecasts in sorted(own.items(), key=lambda pair: -len(pair[1])):
            if len(forecasts) < least:
                break
            places, days = [*dict.fromkeys(f.place for f in forecasts)], {f.date for f in forecasts}
            where = first_of(places, len(places) if missing and self.by_place else EXAMPLES, "; ")
            when = f" When: {listed(days)}." if len(days) < len(self.days) else ""
            is_everywhere = len(places) == everywhere > EXAMPLES and not self.by_place
            lines.append(f"{words} Where: {'everywhere' if is_everywhere else where}.{when}")
        return lines
