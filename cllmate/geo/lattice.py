"""The cells of a region. Each is a point of a lattice, with the area that is nearer to it than to any other."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cllmate.geo.geometry import TOLERANCE, Box, Point, wrap

Cell = tuple[int, int]  # row and column


class Lattice(NamedTuple):
    north: int  # the first row's latitude and the first column's longitude, in units of `spacing`
    west: int
    rows: int
    columns: int
    spacing: float  # degrees

    @classmethod
    def over(cls, region: Box, spacing: float) -> Self:
        """The cells that hold the region's points."""
        edges = region.south, region.north, wrap(region.west), wrap(region.west) + region.width
        south, north, west, east = (round(degrees / spacing) for degrees in edges)
        return cls(north, west, north - south + 1, min(east - west + 1, math.ceil(360 / spacing)), spacing)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def latitude(self) -> NDArray[np.float64]:
        """Descending."""
        return ((self.north - np.arange(self.rows)) * self.spacing).round(6)

    @property
    def longitude(self) -> NDArray[np.float64]:
        """Ascending, past 180 if it crosses the date line."""
        return ((self.west + np.arange(self.columns)) * self.spacing).round(6)

    @property
    def extent(self) -> Box:
        """To the outer edges of its cells."""
        north, west = self.north + 0.5, self.west - 0.5
        return Box(*(edge * self.spacing for edge in (north - self.rows, west, north, west + self.columns)))

    def centre(self, cell: Cell) -> Point:
        return Point.at((self.north - int(cell[0])) * self.spacing, (self.west + int(cell[1])) * self.spacing)

    def cell_of(self, lat: float, lon: float) -> Cell:
        """The nearest one."""
        middle = (self.west + (self.columns - 1) / 2) * self.spacing  # from which no column is over half a turn away
        row, column = (
            self.north - round(lat / self.spacing),
            round(round(middle + wrap(lon - middle), 6) / self.spacing),
        )
        return min(max(row, 0), self.rows - 1), min(max(column - self.west, 0), self.columns - 1)

    def covered(self, box: Box) -> list[Cell]:
        """Those whose centres lie in `box`. A box that is narrower than a cell has those of its middle."""
        row, column = self.cell_of(*box.centre)
        rows = np.flatnonzero((box.south - TOLERANCE <= self.latitude) & (self.latitude <= box.north + TOLERANCE))
        columns = np.flatnonzero(box.contains(box.south, self.longitude))
        return [(r, c) for r in rows.tolist() or [row] for c in columns.tolist() or [column]]
