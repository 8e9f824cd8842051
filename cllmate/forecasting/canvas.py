"""A map to draw on: sea, land and borders, with coloured areas, marks, labels and a legend. Sizes are in CSS pixels."""

import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import matplotlib
import numpy as np
from anyascii import anyascii
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from cllmate.forecasting.borders import Line, inferred_state_borders, outlines
from cllmate.geo.geometry import Box, Point, wrap

DENSITY = 2  # of the picture's pixels to a CSS pixel, along each side
SMOOTH = 2  # times as fine as the picture, at which lines are drawn
INK, FAINT, SEA, GREY, HATCH, OUTLINE = "#1d2b36", "#55636e", "#dbe9f2", "#e9ebed", "#b9c0c6", "#0b57d0"
ROW, BADGE = 17, 7.5  # height of a line of the legend, and radius of a numbered disc
TALLEST = 0.85  # a map's height over its width

type Mark = Literal["dot", "ring", "cross", "hatch", "outline"]
type Rectangle = tuple[float, float, float, float]  # left, top, right and bottom, in the picture's pixels


class Frame(NamedTuple):
    """The part of the world that a map shows, in an equirectangular projection."""

    view: Box
    size: tuple[int, int]  # in the picture's pixels

    @classmethod
    def around(cls, area: Box, width: int, shape: float | None = None) -> Frame:
        """The least that shows `area` undistorted, with a height of `shape` times its width if that is given."""
        squeeze, up = max(math.cos(math.radians(area.centre.lat)), 0.2), area.north - area.south
        shape = shape or min(max(up / (area.width * squeeze), 0.4), TALLEST)
        across = max(area.width, up / shape / squeeze)
        (lat, lon), up = area.centre, across * squeeze * shape
        view = Box(lat - up / 2, lon - across / 2, lat + up / 2, lon + across / 2)
        return cls(view, (width * DENSITY, round(width * shape) * DENSITY))

    def pixels(self, lon_lat: ArrayLike) -> NDArray[np.float64]:
        """Of (..., 2) positions whose longitudes are on the view's side of the date line."""
        south, west, north, east = self.view
        return (np.asarray(lon_lat) - (west, north)) / (east - west, south - north) * self.size

    def pixel(self, point: Point) -> tuple[float, float]:
        middle = (self.view.west + self.view.east) / 2
        x, y = self.pixels((middle + wrap(point.lon - middle), point.lat)).tolist()
        return x, y

    def rectangle(self, area: Box) -> Rectangle:
        (x, y), (south, west, north, east) = self.pixel(area.centre), self.view
        dx, dy = area.width / (east - west) * self.size[0], (area.north - area.south) / (north - south) * self.size[1]
        return round(x - dx / 2), round(y - dy / 2), round(x + dx / 2), round(y + dy / 2)

    def point(self, pixel: Sequence[float]) -> Point | None:
        across, down, (south, west, north, east) = pixel[0] / self.size[0], pixel[1] / self.size[1], self.view
        inside = 0 <= across <= 1 and 0 <= down <= 1
        return Point.at(north - down * (north - south), west + across * (east - west)) if inside else None


class Canvas:
    """Land outside the areas that it is given is hatched, as having no forecast."""

    def __init__(self, frame: Frame, areas: Iterable[tuple[Box, str | None]], missing: Iterable[Box] = ()) -> None:
        """Each of the `areas` has a colour, or else is plain land and sea. The `missing` are hatched at sea too."""
        self.frame, self.taken, base = frame, list[Rectangle](), _base(frame)
        self.image, plain, colours = base.unknown.copy(), Image.new("1", frame.size), Image.new("RGBA", frame.size)
        for rectangle in map(frame.rectangle, missing):
            self.image.paste(base.hatch.crop(rectangle), (int(rectangle[0]), int(rectangle[1])))
        on_plain, on_colours = ImageDraw.Draw(plain), ImageDraw.Draw(colours)
        for area, colour in areas:
            on_plain.rectangle(rectangle := frame.rectangle(area), 1)
            if colour:
                on_colours.rectangle(rectangle, colour)
        self.image.paste(base.plain, mask=plain)
        self.image.paste(colours, mask=colours)
        self.image.paste(INK, mask=base.lines)
        self.draw = ImageDraw.Draw(self.image)

    def mark(self, point: Point, mark: Mark, colour: str | None = None, radius: float = 2.5) -> None:
        _mark(self.draw, self.frame.pixel(point), mark, colour, radius)

    def outline(self, area: Box) -> None:
        left, top, right, bottom = self.frame.rectangle(area)
        for colour, out, width in ("white", 3, 4), (OUTLINE, 2, 2):
            out *= DENSITY
            self.draw.rectangle((left - out, top - out, right + out, bottom + out), None, colour, width * DENSITY)

    def label(self, point: Point, text: str, *, of_badge: bool = False, room: float = 0) -> bool:
        """Write beside the point, if any side of it is within the map and `room` away from every label and badge."""
        (x, y), font, text = self.frame.pixel(point), font_of(10, of_badge), anyascii(text)
        width, height, gap = font.getlength(text), font.size * 1.2, (BADGE + 2 if of_badge else 4) * DENSITY
        sides = (gap, -height / 2), (-gap - width, -height / 2), (-width / 2, -gap - height), (-width / 2, gap)
        for dx, dy in sides:
            own = left, top, right, bottom = x + dx, y + dy, x + dx + width, y + dy + height
            if not of_badge:  # it keeps its own mark clear too
                own = min(left, x - gap), min(top, y - gap), max(right, x + gap), max(bottom, y + gap)
            if self._take(own, room * DENSITY):
                self.draw.text((left, top), text, INK, font, stroke_width=3, stroke_fill="white")
                return True
        return False

    def badge(self, point: Point, number: int) -> bool:
        """A number in a disc, if there is room."""
        (x, y), r = self.frame.pixel(point), BADGE * DENSITY
        if has_room := self._take((x - r, y - r, x + r, y + r), 0):
            self.draw.circle((x, y), r, INK, "white", DENSITY)
            self.draw.text((x, y), str(number), "white", font_of(8 if number < 100 else 6, bold=True), "mm")
        return has_room

    def _take(self, own: Rectangle, room: float) -> bool:
        within = min(own[:2]) >= 0 and own[2] <= self.frame.size[0] and own[3] <= self.frame.size[1]
        if is_free := within and all(_apart(own, other, room) for other in self.taken):
            self.taken.append(own)
        return is_free


def with_legend(
    above: Image.Image, title: str, steps: Sequence[tuple[str, str]], keys: Sequence[tuple[Mark, str]]
) -> Image.Image:
    """Below maps: a bar of `steps`, each a colour and the value at which it starts, and what marks mean."""
    (width, top), font, row, pad = above.size, font_of(10), ROW * DENSITY, 6 * DENSITY
    lines, x = [list[tuple[float, Mark, str]]()], float(pad)
    for mark, text in keys:
        if lines[-1] and x + row + font.getlength(text) > width:
            lines, x = [*lines, []], pad
        lines[-1].append((x, mark, text))
        x += row + font.getlength(text) + 2 * pad
    image = Image.new("RGB", (width, top + pad + (2 * bool(steps) + len(lines)) * row), "white")
    image.paste(above)
    draw, y = ImageDraw.Draw(image), top + pad
    if steps:
        draw.text((pad, y), anyascii(title), INK, font)
        step, y = min((width - 2 * pad) // len(steps), 60 * DENSITY), y + row - pad // 2
        for i, (colour, text) in enumerate(steps):
            draw.rectangle((left := pad + i * step, y, left + step - 2, y + row - pad // 2), colour)
            dark = Image.new("RGB", (1, 1), colour).convert("L").tobytes()[0] < 140
            draw.text((left + pad // 2, y + 2), text, "white" if dark else INK, font)
        y += row + pad // 2
    for i, line in enumerate(lines):
        for x, mark, text in line:
            _mark(draw, (x + row * 0.35, y + (i + 0.4) * row), mark, None, 3)
            draw.text((x + row, y + i * row + 1), text, FAINT, font)
    return image


@cache
def font_of(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    file = Path(matplotlib.get_data_path(), "fonts", "ttf", f"DejaVuSans{'-Bold' * bold}.ttf")
    return ImageFont.truetype(file, size * DENSITY)


def _apart(one: Rectangle, other: Rectangle, room: float) -> bool:
    return max(one[0] - other[2], other[0] - one[2], one[1] - other[3], other[1] - one[3]) >= room


def _mark(draw: ImageDraw.ImageDraw, at: tuple[float, float], mark: Mark, colour: str | None, radius: float) -> None:
    (x, y), r = at, radius * DENSITY
    match mark:
        case "dot":
            draw.circle(at, r + 1, INK, "white", 1)
        case "ring":
            draw.circle(at, r + 1, colour or "white", INK, 2)
        case "cross":
            draw.line([(x - r, y - r), (x + r, y + r), at, (x - r, y + r), (x + r, y - r)], INK, 3)
        case "outline":
            draw.rectangle((x - 1.6 * r, y - 1.6 * r, x + 1.6 * r, y + 1.6 * r), None, OUTLINE, 2 * DENSITY)
        case "hatch":
            draw.rectangle((x - (r := 1.6 * r), y - r, x + r, y + r), GREY, HATCH)
            draw.line([(x - r, y), (x, y - r), (x + r, y - r), (x - r, y + r), (x, y + r), (x + r, y)], HATCH)


class Base(NamedTuple):
    plain: Image.Image
    unknown: Image.Image  # with hatched land
    hatch: Image.Image  # all over
    lines: Image.Image  # how opaque the shores and borders are


@lru_cache(16)
def _base(frame: Frame) -> Base:
    fine = frame._replace(size=(frame.size[0] * SMOOTH, frame.size[1] * SMOOTH))

    def path(line: Line) -> list[float]:
        return fine.pixels(line).ravel().tolist()

    land, lines = Image.new("L", fine.size), Image.new("L", fine.size)
    on_land, on_lines = ImageDraw.Draw(land), ImageDraw.Draw(lines)
    for line in outlines("land", frame.view):
        on_land.polygon(path(line), 255)
    for line in outlines("lakes", frame.view):
        on_land.polygon(path(line), 0)
    for line in [*outlines("states", frame.view), *inferred_state_borders(frame.view)]:
        on_lines.line(path(line), 110, SMOOTH + 1)
    for line in outlines("countries", frame.view):
        on_lines.line(path(line), 200, 2 * SMOOTH)
    is_land, shores = np.asarray(land) > 0, np.zeros(fine.size[::-1], bool)
    shores[:-3] |= is_land[3:] != is_land[:-3]
    shores[:, :-3] |= is_land[:, 3:] != is_land[:, :-3]
    lines = Image.fromarray(np.maximum(np.asarray(lines) * is_land, shores * np.uint8(150)))

    rows, columns = np.ogrid[: frame.size[1], : frame.size[0]]
    plain, unknown, hatch = (Image.new("RGB", frame.size, colour) for colour in (SEA, SEA, GREY))
    hatch.paste(HATCH, mask=Image.fromarray((rows + columns) % (5 * DENSITY) == 0))
    plain.paste("white", mask=(land := land.reduce(SMOOTH)))
    unknown.paste(hatch, mask=land)
    return Base(plain, unknown, hatch, lines.reduce(SMOOTH))
