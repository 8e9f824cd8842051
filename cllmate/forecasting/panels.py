"""The maps of one of a bulletin's days: one for each leading hazard, with the areas numbered as in their lines."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from cllmate.forecasting.areas import MINOR, Area
from cllmate.forecasting.canvas import Canvas, Frame, Mark
from cllmate.forecasting.chance_maps import COLOURS, Scale, graded_cells, label_towns
from cllmate.forecasting.contents import BulletinData
from cllmate.forecasting.records import EXTREMES, OUTSIDE, Forecast, percent, times
from cllmate.forecasting.summaries import MAPS, Summary
from cllmate.geo.geometry import Box, wrap
from cllmate.models.outlook import Outlook

WIDTH, SHAPE = 330, 0.76  # of a map, and its height over that
LEAST_VIEW, LEAST_VIEW_OF_PLACES = 13, 5  # cells across
BADGES, PLACES, TOWNS = 5, 30, 4  # areas and places that a map numbers, and other towns that it names
EXTREME_COLOURS = {"heat": "#d6336c", "cold": "#4c6ef5", "wind": "#12a089", "rain": "#1c7ed6"}


class Panel(NamedTuple):
    title: str
    peak: str  # in words
    image: Image.Image


class Legend(NamedTuple):
    title: str
    scale: Scale | None
    keys: list[tuple[Mark, str]]


def legend_of(bulletin: BulletinData) -> Legend:
    keys = list[tuple[Mark, str]]([("hatch", "no forecast")])
    if bulletin.by_place:
        keys += [("ring", "a place"), ("cross", "a place with no forecast")]
    if bulletin.outlooks:
        return Legend("Chance from", Scale.of_chance(next(iter(bulletin.outlooks.values())).least), keys)
    has_risk = any(forecast.risk is not None for forecast in bulletin.forecasts)
    return Legend("Risk from", Scale.of_risk() if has_risk else None, keys)


def panels_of(bulletin: BulletinData, day: Summary) -> list[Panel]:
    maps = DayMaps(bulletin, day)
    if outlook := bulletin.outlooks.get(day.date):
        panels = [maps.of_hazard(outlook, name) for name in day.hazards or ["any"]]
    else:
        panels = [maps.of_risk()]
    return [*panels, *(maps.of_extreme(kind) for kind in day.extremes if not bulletin.by_place)][:MAPS]


class DayMaps:
    """A single day's are zoomed in on their hazards. Several days share one view, so that they can be compared."""

    def __init__(self, bulletin: BulletinData, day: Summary) -> None:
        self.by_place, self.zoomed = bulletin.by_place, not (bulletin.by_place or bulletin.days[1:] or day.quiet)
        self.forecasts = [forecast for forecast in bulletin.on(day) if forecast.caution != OUTSIDE]
        self.made = [forecast for forecast in self.forecasts if not forecast.is_missing]
        self.areas = dict(enumerate(bulletin.shown(day), 1))
        self.side = self.forecasts[0].area.width if bulletin.outlooks else 1  # of a cell
        self.whole = _around([f.point.window(0) if self.by_place else f.area for f in self.forecasts])
        if self.by_place:
            self.whole = _at_least(self.whole.widened(self.side / 4), LEAST_VIEW_OF_PLACES * self.side)

    def of_hazard(self, outlook: Outlook, name: str) -> Panel:
        chance, scale = outlook.chance[0, i := outlook.events.index(name)], Scale.of_chance(outlook.least)
        canvas = self._canvas(graded_cells(chance, outlook.lattice, scale), _core(outlook, i) if i else [])
        self._number(canvas, lambda area: not i or any(named.event == name for named in area.events))
        if not self.by_place or len(self.forecasts) < TOWNS:
            label_towns(canvas, chance, outlook.lattice, scale, TOWNS)
        return Panel(name.capitalize() if i else "Any report", _peak(self.made, outlook, i), canvas.image)

    def of_extreme(self, kind: str) -> Panel:
        extreme = [forecast.area for forecast in self.made if kind in forecast.extremes]
        colours = [*((f.area, None) for f in self.made), *((area, EXTREME_COLOURS[kind]) for area in extreme)]
        self._number(canvas := self._canvas(colours, extreme), lambda area: kind in area.extremes)
        return Panel(f"Extreme {kind}", f"{EXTREMES[kind]} than 99 days in 100", canvas.image)

    def of_risk(self) -> Panel:
        """Of a model with no encoder. The windows of places would cover each other, so each is only a dot."""
        scale, made = Scale.of_risk(), sorted(self.made, key=lambda forecast: forecast.risk or 0)
        canvas = self._canvas([(f.area, None if self.by_place else scale.colour(f.risk or 0)) for f in made], [])
        self._number(canvas, lambda _: True, scale)
        if made and (peak := made[-1].risk):
            return Panel("Risk of a report", f"{'up to ' * (len(made) > 1)}{times(peak)}x usual", canvas.image)
        return Panel("Where there is a forecast", "", canvas.image)

    def _canvas(self, colours: Iterable[tuple[Box, str | None]], focus: Sequence[Box]) -> Canvas:
        view = self.whole
        if focus and self.zoomed:
            view = min(_at_least(_around(focus), LEAST_VIEW * self.side), view, key=lambda own: own.width)
        frame = Frame.around(view.widened(view.width / 20), WIDTH, SHAPE if self.zoomed or self.by_place else None)
        return Canvas(frame, colours, (f.area for f in self.forecasts if f.is_missing and not self.by_place))

    def _number(self, canvas: Canvas, is_shown: Callable[[Area], bool], scale: Scale | None = None) -> None:
        """Every place has a mark, and the worst have their numbers and then their names, as far as there is room."""
        for forecast in sorted(self.forecasts, key=lambda forecast: forecast.risk or 0) if self.by_place else ():
            colour = scale.colour(forecast.risk or 0) if scale else None
            canvas.mark(forecast.point, "cross" if forecast.is_missing else "ring", colour, 10 if colour else 2.5)
        areas = {number: area for number, area in self.areas.items() if self.by_place or is_shown(area)}
        numbered = [
            area for n, area in [*areas.items()][: PLACES if self.by_place else BADGES] if canvas.badge(area.point, n)
        ]
        for area in numbered:
            if area.towns or self.by_place:  # a window's name does not go at its centre, where the town is not
                canvas.label(area.point, [*area.towns, area.name][0].partition(", ")[0][:22], of_badge=True)


def colour_of(value: float | None, scale: Scale | None) -> tuple[str, bool]:
    """Of a number on the page, as on the maps, and whether that is so dark that it needs white letters."""
    colour = scale.colour(value or 0) if scale else None
    return colour or "#eef1f3", colour in COLOURS[4:]


def _peak(forecasts: Sequence[Forecast], outlook: Outlook, event: int) -> str:
    cells = [(0, event, *outlook.lattice.cell_of(*forecast.point)) for forecast in forecasts]
    if not cells:
        return "no forecast"
    peak = max(cells, key=lambda cell: outlook.chance[cell])
    return f"{'up to ' * (len(cells) > 1)}{percent(outlook.chance[peak])}, usually {percent(outlook.usual[peak])}"


def _core(outlook: Outlook, event: int) -> list[Box]:
    """The cells where it is well above the usual, leaving out its fringes."""
    excess = np.nan_to_num(outlook.chance[0, event] - outlook.usual[0, event])
    cells = np.argwhere(excess >= 1.5 * MINOR * excess.max()).tolist()
    return [outlook.lattice.centre((r, c)).window(3 * outlook.lattice.spacing) for r, c in cells]


def _around(areas: Sequence[Box]) -> Box:
    anchor = areas[0].centre.lon
    wests = [anchor + wrap(area.centre.lon - anchor) - area.width / 2 for area in areas]
    east = max(west + area.width for west, area in zip(wests, areas, strict=True))
    return Box(min(area.south for area in areas), min(wests), max(area.north for area in areas), east)


def _at_least(area: Box, width: float) -> Box:
    more = max(width - area.width, 0) / 2
    return Box(area.south, area.west - more, area.north, area.east + more)
