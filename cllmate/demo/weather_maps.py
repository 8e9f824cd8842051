"""The weather as a map like those of chances, with what was reported on top."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from cllmate.data.prompts import RAIN, WARMTH, WIND
from cllmate.forecasting.canvas import DENSITY, Canvas, Frame, Mark, with_legend
from cllmate.forecasting.chance_maps import Scale, draw_reports, label_towns
from cllmate.geo.geometry import Box, Point
from cllmate.geo.lattice import Lattice
from cllmate.weather.fields import ZERO_CELSIUS, Channel, Fields, channels
from cllmate.weather.grid import Grid

MOST_ACROSS = 160  # cells of a weather map


class Variable(NamedTuple):
    channel: Channel
    name: str
    unit: str
    scale: Mapping[str, float]  # the prompt's words for it, each with the value below which it applies
    colours: str


VARIABLES = [
    Variable(Channel.TEMPERATURE, "temperature", "°C", WARMTH, "RdYlBu_r"),
    Variable(Channel.WIND, "wind speed", "m/s", WIND, "YlGn"),
    Variable(Channel.RAIN, "rain", "mm a day", RAIN, "PuBu"),
]


def weather_map(
    variable: Variable, fields: Fields, grid: Grid, frame: Frame, reported: Sequence[Point] | None, area: Box | None
) -> Image.Image:
    """In the grades that a prompt has words for, with the `area` outlined."""
    lattice = Lattice.over(frame.view, max(grid.steps[0], frame.view.width / MOST_ACROSS))
    regrid = grid.regridder(Grid(tuple(lattice.latitude), tuple(lattice.longitude)))
    values = regrid(channels(fields)[variable.channel]) - ZERO_CELSIUS * (variable.channel == Channel.TEMPERATURE)
    *steps, _ = variable.scale.values()
    colours = list(map(to_hex, colormaps[variable.colours](np.linspace(0.05, 0.85, len(steps) + 1))))
    cells = (
        (lattice.centre((r, c)).window(lattice.spacing), colours[bisect_right(steps, values[r, c])])
        for r, c in np.argwhere(np.isfinite(values)).tolist()
    )
    canvas, keys = Canvas(frame, cells), list[tuple[Mark, str]]([("hatch", "no weather")])
    keys += draw_reports(canvas, reported)
    if area:
        keys.append(("outline", "chosen area"))
        canvas.outline(area)
    label_towns(canvas, values, lattice, Scale([], []), frame.size[0] // DENSITY // 50)
    labels = [f"<{steps[0]:g}", *(f"{step:g}" for step in steps)]
    title = f"{variable.name.capitalize()} in {variable.unit.replace('°', 'degrees ')}, from"
    return with_legend(canvas.image, title, list(zip(colours, labels, strict=True)), keys)
