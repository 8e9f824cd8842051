"""A set of forecasts, and the forms in which it is printed."""

import html
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from pydantic_core import to_json

from cllmate.errors import InputError
from cllmate.forecasting.contents import BulletinData
from cllmate.forecasting.records import Consequence, Forecast, ForecastEvent
from cllmate.io.sheets import csv_text

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

COLUMNS = str.split(
    "date lead place lat lon area coverage level chance usual risk "
    "event event_chance event_usual event_risk probability_given_report chain caution weather "
    "extremes kind event_chain typical bad similar_days"
)
NUMBERS = ("chance", "usual", "risk")
IN_FULL, WORST_IN_FULL = 12, 3  # forecasts up to which the table spells each out; a day's areas that it does above that
INDENTED = 20_000  # forecasts, above which JSON is for programs alone


class Bulletin(BulletinData):
    def __repr__(self) -> str:
        span = " to ".join(dict.fromkeys(str(day.date) for day in (self.days[0], self.days[-1])))
        worst = f"Worst on {self.worst_day.date}: " if self.days[1:] else ""
        return f"<Bulletin of {span}, forecasts: {len(self.forecasts):,}. {worst}{self.worst_day.headline}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        """In a frame, which keeps the page's styles and the notebook's apart."""
        page, style = html.escape(self.to_html()), "width: 100%; height: 46rem; border: 0"
        return f'<iframe title="CLLMate bulletin" sandbox style="{style}" srcdoc="{page}"></iframe>'

    def table(self) -> str:
        lines = []
        for day in self.chief_days:
            areas = [f"{i:>3}. {area}" for i, area in enumerate(self.shown(day), 1)]
            lines += [f"{day.date:%a} {day.date}  {day}", *[""] * bool(areas), *areas, ""]
        if remarks := [*self.unforecast, *filter(None, [self.uncovered]), *self.cautions()]:
            lines += [*remarks, ""]
        if len(self.forecasts) <= IN_FULL:
            in_full = self.forecasts
        else:
            day, lines = self.worst_day, [*lines, f"{self.days_left_out} {self.tally}".lstrip(), ""]
            in_full = [self.worst_of(day, area) for area in day.areas[:WORST_IN_FULL]]
        return "\n".join([*lines, *(line for own in in_full for line in own.lines()), self.weather, *self.notes])

    def to_json(self) -> str:
        return self.model_dump_json(indent=self._indent)

    def to_csv(self) -> str:
        """A row for each event and consequence, or one where a forecast names none. The first has the notes."""
        rows, exact = self._rows(), {prefix + key for prefix in ("", "event_") for key in NUMBERS}

        def printed() -> Iterator[dict[str, object]]:
            for i, row in enumerate(rows):
                # To significant digits, since a rare event's usual chance would round to zero.
                digits = {key: f"{row[key]:.6g}" for key in exact if row.get(key) is not None}
                yield row | digits | ({} if i else {"notes": self._all_notes})

        return csv_text([*COLUMNS, "notes"], printed()).rstrip("\n")

    def to_pandas(self) -> pd.DataFrame:
        """The rows of the CSV, with the notes in `attrs`."""
        import pandas as pd

        numbers = [*NUMBERS, *(f"event_{key}" for key in NUMBERS), "probability_given_report", "typical", "bad"]
        frame = pd.DataFrame(self._rows(), columns=COLUMNS)
        frame = frame.astype({"date": "datetime64[s]", "similar_days": "Int64"} | dict.fromkeys(numbers, "float64"))
        frame.attrs["notes"] = self._all_notes
        return frame

    def to_xarray(self) -> xr.Dataset:
        """What the NetCDF outlook of the same days holds."""
        import xarray as xr

        from cllmate.forecasting.netcdf import write_netcdf

        if not (self.gridded and self.outlooks):
            raise InputError(
                "Only a forecast of the whole region, by a model with an encoder, has the chances in every cell. "
                "Leave out the places, or use to_pandas()."
            )
        with TemporaryDirectory() as scratch:
            notes = [self._all_notes, *self.cautions()]
            write_netcdf(file := Path(scratch, "outlook.nc"), self.outlooks.values(), self.weather, notes)
            return xr.load_dataset(file)

    def to_geojson(self) -> str:
        features = [
            {"type": "Feature", "geometry": {"type": "Point", "coordinates": [f.lon, f.lat]}, "properties": f}
            for f in self.forecasts
        ]
        collection = {"type": "FeatureCollection", "features": features} | self.model_dump(exclude={"forecasts"})
        return to_json(collection, indent=self._indent).decode()

    def to_png(self) -> bytes:
        """Each day's headline, maps and areas."""
        from cllmate.forecasting.posters import poster

        return poster(self)

    def to_html(self) -> str:
        """A page that needs no other file."""
        from cllmate.forecasting.pages import standalone

        return standalone(self)

    @property
    def _indent(self) -> int | None:
        return 2 if len(self.forecasts) <= INDENTED else None

    @property
    def _all_notes(self) -> str:
        return " ".join(filter(None, [*self.notes, self.uncovered]))

    def _rows(self) -> Iterator[dict[str, object]]:
        for forecast in self.forecasts:
            row = _fields(forecast, "date", "lead", "place", "lat", "lon", "coverage", "level", "caution", *NUMBERS)
            row |= {"area": forecast.area.label(), "chain": "; ".join(map(str, forecast.chains))}
            row |= {"weather": self.weather, "extremes": "; ".join(forecast.extremes)}
            for named in (own := [*forecast.hazards, *forecast.consequences]):
                yield row | _event_columns(named)
            if not own:
                yield row


def _event_columns(named: ForecastEvent) -> dict[str, object]:
    columns = {"event": named.event, "kind": "event", "probability_given_report": named.probability}
    columns |= {f"event_{key}": getattr(named, key) for key in NUMBERS}
    if isinstance(named, Consequence):
        amounts = _fields(named, "typical", "bad", "similar_days")
        return {**columns, **amounts, "kind": "consequence", "event_chain": str(named.chain or "")}
    return {**columns}


def _fields(of: Forecast | Consequence, *keys: str) -> dict[str, object]:
    return {key: getattr(of, key) for key in keys}
