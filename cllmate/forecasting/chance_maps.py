"""A day's chances of one event as a map, for the bulletin and the demo."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cllmate.forecasting.canvas import Canvas, Frame, Mark, with_legend
from cllmate.geo.geocoding.gazetteer import towns_within
from cllmate.geo.geometry import Box, Point
from cllmate.geo.lattice import Cell, Lattice
from cllmate.models.outlook import LEAST

COLOURS = ("#fff6c9", "#fee391", "#fec44f", "#fb9238", "#ea5630", "#c0182b", "#7a0a52")
CHANCES = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6)
RISKS = (1.5, 2, 3, 5, 10, 20, 50)
TRIED = 150  # towns for which a map tries to find room


class Scale(NamedTuple):
    steps: Sequence[float]  # at which each of the `COLOURS` starts
    labels: Sequence[str]

    @classmethod
    def of_chance(cls, least: float) -> Scale:
        """From half of the least chance that is raised. All of a model's maps share it, so a quiet day is pale."""
        steps = CHANCES[max(bisect_right(CHANCES, least / 2) - 1, 0) :][: len(COLOURS)]
        return cls(steps, [f"{100 * step:g}%" for step in steps])

    @classmethod
    def of_risk(cls) -> Scale:
        return cls(RISKS, [f"{step:g}x" for step in RISKS])

    def colour(self, value: float) -> str | None:
        return (None, *COLOURS)[bisect_right(self.steps, value)]

    @property
    def legend(self) -> list[tuple[str, str]]:
        return list(zip(COLOURS, self.labels, strict=True))


def chance_map(
    chance: NDArray[np.floating],
    lattice: Lattice,
    name: str = "any",
    *,
    least: float = LEAST,
    reported: Sequence[Point] | None = None,
    marked: Cell | None = None,
    width: int = 720,
) -> Image.Image:
    """The whole lattice in graded colours, with borders, towns and a legend. A NaN cell is hatched as unforecast.

        image = chance_map(outlook.chance[0, i], outlook.lattice, outlook.events[i], least=outlook.least)
        point = point_on_map(clicked_pixel, outlook.lattice)

    `chance` is (rows, columns). The points that were `reported` are drawn on top, and the `marked` cell is outlined.
    Lettering suits a picture that is shown `width` CSS pixels wide. It has twice as many pixels, for sharp screens.
    """
    scale, keys = Scale.of_chance(least), list[tuple[Mark, str]]([("hatch", "no forecast")])
    canvas = Canvas(frame_of(lattice, width), graded_cells(chance, lattice, scale))
    keys += draw_reports(canvas, reported)
    if marked:
        keys.append(("outline", "chosen cell"))
        canvas.outline(lattice.centre(marked).window(lattice.spacing))
    label_towns(canvas, chance, lattice, scale, width // 50)
    title = f"Chance of {'any report' if name == 'any' else name} in a cell, from"
    return with_legend(canvas.image, title, scale.legend, keys)


def draw_reports(canvas: Canvas, reported: Sequence[Point] | None) -> list[tuple[Mark, str]]:
    """Gives the legend's key, unless it is not known what was `reported`."""
    for point in set(reported or ()):
        canvas.mark(point, "dot", radius=2)
    return [] if reported is None else [("dot", "reported" if reported else "reported (none)")]


def point_on_map(pixel: Sequence[float], lattice: Lattice, width: int = 720) -> Point | None:
    """What the pixel (x, y) of a `chance_map` of that `width` shows, or None in its legend."""
    return frame_of(lattice, width).point(pixel)


def frame_of(lattice: Lattice, width: int) -> Frame:
    return Frame.around(lattice.extent.widened(lattice.spacing / 2), width)


def graded_cells(chance: NDArray[np.floating], lattice: Lattice, scale: Scale) -> list[tuple[Box, str | None]]:
    known = np.argwhere(np.isfinite(chance)).tolist()
    return [(lattice.centre((r, c)).window(lattice.spacing), scale.colour(chance[r, c])) for r, c in known]


def label_towns(canvas: Canvas, chance: NDArray[np.floating], lattice: Lattice, scale: Scale, count: int) -> None:
    """The largest towns that have a forecast and room. One counts for more with each step of its cell's colour."""
    weights, extent = {}, lattice.extent
    for town in towns_within(canvas.frame.view):
        if extent.contains(town.lat, town.lon) and np.isfinite(own := chance[lattice.cell_of(town.lat, town.lon)]):
            weights[town] = town.population * 2 ** bisect_right(scale.steps, own)
    tried = sorted(weights, key=weights.__getitem__, reverse=True)[:TRIED]
    for town in islice((town for town in tried if canvas.label(town.point, town.name, room=10)), count):
        canvas.mark(town.point, "ring", radius=1.5)
