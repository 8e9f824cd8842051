"""A set of forecasts, and the forms in which it is printed."""

import datetime
import json

from cllmate.geography import Box
from cllmate.sheets import csv_text
from llava_raster.settings import Settings


class ForecastEvent(Settings):
    event: str
    probability: float | None  # that a report names it; None if the model writes one list


class Forecast(Settings):
    date: datetime.date
    lead: int  # days since the latest weather that the model saw
    place: str
    lat: float
    lon: float
    area: Box
    coverage: float  # share of the area's cells that had weather
    risk: float | None  # None if the model saw no quiet days
    events: list[ForecastEvent]
    caution: str | None


class Bulletin(Settings):
    forecasts: list[Forecast]
    notes: list[str]

    def table(self) -> str:
        lines = []
        for forecast in self.forecasts:
            risk = "" if forecast.risk is None else f"  risk {forecast.risk:.{1 if forecast.risk > 0.1 else 2}f}x"
            lines.append(f"{forecast.date}  {forecast.place}  ({forecast.area.label()}){risk}")
            for event in forecast.events:
                lines.append(f"  {'-' if event.probability is None else f'{event.probability:.0%}':>4}  {event.event}")
            lines += [] if forecast.events else ["  The model names no event."]
            lines += [f"  {forecast.caution}", ""] if forecast.caution else [""]
        return "\n".join(lines + self.notes)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def to_csv(self) -> str:
        """A row for each event, or one with no event where a forecast names none."""
        columns = ["date", "lead", "place", "lat", "lon", "coverage", "risk", "event", "probability", "caution"]
        forecasts = (forecast.model_dump() for forecast in self.forecasts)
        return csv_text(columns, (row | event for row in forecasts for event in row["events"] or [{}])).rstrip("\n")

    def to_geojson(self) -> str:
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": [forecast.lon, forecast.lat]},
                "properties": forecast.model_dump(mode="json"),
            }
            for forecast in self.forecasts
        ]
        return json.dumps({"type": "FeatureCollection", "features": features, "notes": self.notes}, indent=2)
