"""Links of the causal graph, drawn a row each, so that no arrows cross and the picture is as narrow as a phone."""

import re
import textwrap
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from anyascii import anyascii

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, ARROW, CAUSE, EFFECT = "#1d2b36", "#8aa6bc", "#dcebf7", "#fde8d7"
# In points.
WIDTH, MARGIN, BOX, TRUNK = 288, 5, 100, 10  # of the picture; around it; a name's box; from a box to where arrows part
FONT, LINE, PADDING, GAP = 10, 12, 7, 4
CHARACTERS, LINES = 16, 3  # of a name
DPI = 160
NOT_IN_FONT = re.compile(r"[^\0-\u052f\u1e00-\u1eff]+")  # matplotlib's has Latin, Greek and Cyrillic


class Fan(NamedTuple):
    """Some of one event's links."""

    event: str
    others: Mapping[str, int]  # with the reports of each link
    inward: bool = False  # whether the others are its causes
    left_out: int = 0  # rarer links


def draw(title: str, fans: Collection[Fan]) -> Figure:
    """Causes stand to the left of their consequences."""
    from matplotlib.figure import Figure

    figure = Figure(dpi=DPI)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH))
    axes.set_axis_off()
    axes.text(MARGIN, MARGIN, title, va="top", size=FONT, weight="bold", color=INK)
    y, most = MARGIN + 2.0 * LINE, max((count for fan in fans for count in fan.others.values()), default=1)
    for fan in fans:
        y = _draw_fan(axes, fan, y, most) + 2 * GAP
    axes.set_ylim(y, 0)
    figure.set_size_inches(WIDTH / 72, y / 72)
    return figure


def _draw_fan(axes: Axes, fan: Fan, top: float, most: int) -> float:
    """Returns its lower edge."""
    from matplotlib.patches import FancyBboxPatch

    def box(name: str, x: float, y: float) -> None:
        label, colour = _label(name), CAUSE if x == MARGIN else EFFECT
        corner, height = (x, y - _height(name) / 2), _height(name)
        axes.add_patch(FancyBboxPatch(corner, BOX, height, "round,pad=0,rounding_size=4", fc=colour, ec="none"))
        axes.text(x + BOX / 2, y, label, ha="center", va="center", size=FONT, color=INK, parse_math=False)

    left, right = MARGIN + BOX, WIDTH - MARGIN - BOX  # where arrows start and end
    own_x, other_x, trunk = (right, MARGIN, right - TRUNK) if fan.inward else (MARGIN, right, left + TRUNK)
    start, end = (left, trunk) if fan.inward else (trunk, right)
    rows, y = list[float](), top
    for other, count in fan.others.items():
        height = _height(other) if rows else max(_height(other), _height(fan.event))
        rows.append(row := y + height / 2)
        box(other, other_x, row)
        width = 1 + 5 * count / most
        style = {"width": width, "headwidth": width + 5, "headlength": 7, "color": ARROW, "lw": 0}
        axes.annotate("", (end, row), (start, row), arrowprops=style)
        backing = {"fc": "w", "ec": "none", "pad": 1}
        axes.text(
            (start + end - 7) / 2, row, f"{count:,}", ha="center", va="center", size=FONT, color=INK, bbox=backing
        )
        y += height + GAP
    box(fan.event, own_x, rows[0])
    axes.plot([right if fan.inward else left, trunk, trunk], [rows[0], rows[0], rows[-1]], color=ARROW, lw=1.5)
    if fan.left_out:
        axes.text(other_x + BOX / 2, y, f"and {fan.left_out:,} more", ha="center", va="top", size=FONT, color=INK)
    return y + LINE * bool(fan.left_out)


def _label(name: str) -> str:
    legible = NOT_IN_FONT.sub(lambda script: anyascii(script[0]), name)
    return textwrap.fill(legible, CHARACTERS, max_lines=LINES, placeholder="…")


def _height(name: str) -> float:
    return LINE * (_label(name).count("\n") + 1) + PADDING
