"""The cells or the windows that cover a region, and the towns that they are named for."""

import math
from collections import Counter, defaultdict
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cllmate.forecasting.places import Target, most_reported, spelled
from cllmate.geo.geocoding.gazetteer import all_towns_within, towns_within
from cllmate.geo.geocoding.index import Feature
from cllmate.geo.geometry import Point, wrap
from cllmate.geo.lattice import Cell, Lattice
from cllmate.models.manifest import Manifest

HOME = 0.05  # share of the training reports, from which a country's towns go before larger ones across its border

type Towns = dict[Target, Feature | None]


def cell_towns(cells: NDArray[np.bool_], manifest: Manifest) -> Towns:
    """The centre of each cell that `cells` marks, named for its largest town or else for its most reported place."""
    lattice, reports, places = manifest.recipe.lattice, Counter[str](), dict[Cell, str]()
    largest = _largest_towns(lattice)
    for place in manifest.places:
        if own := largest.get(cell := lattice.cell_of(*place.point)):
            reports[own[0].country] += place.reports
        elif not place.name[0].isdigit():
            places.setdefault(cell, spelled(place.name))
    home, towns = {country for country, count in reports.items() if count >= HOME * reports.total()}, {}
    for row, column in np.argwhere(cells).tolist():
        town = max(largest.get(cell := (row, column), []), key=lambda town: town.country in home, default=None)
        name = ", ".join(dict.fromkeys([town.name, town.state or town.name])) if town else places.get(cell)
        towns[_around(name, lattice.centre(cell))] = town
    return towns


def window_towns(manifest: Manifest) -> Towns:
    """Windows that cover the region, from north-west to south-east, each named for its largest town with weather."""
    region, side, grid = manifest.recipe.region, manifest.recipe.examples.window, manifest.climate.grid
    known, (grid_latitudes, grid_longitudes) = manifest.climate.known, map(np.array, grid)

    def centres(start: float, span: float) -> list[float]:
        count = max(1, math.ceil(span / side - 0.05))
        return (start + (np.arange(count) + 0.5) * span / count).tolist()

    def has_weather(town: Feature) -> bool:
        return bool(known[abs(grid_latitudes - town.lat).argmin(), abs(wrap(grid_longitudes - town.lon)).argmin()])

    latitudes, longitudes = centres(region.south, region.north - region.south), centres(region.west, region.width)
    own_side, towns = min((region.north - region.south) / len(latitudes), region.width / len(longitudes)), {}
    for point in (Point.at(round(lat, 2), round(lon, 2)) for lat in latitudes[::-1] for lon in longitudes):
        largest = list(towns_within(tile := point.window(own_side)))
        town = next(filter(has_weather, largest), None)
        towns[_around(town.name if town else most_reported(tile, manifest.places), point)] = town
    return towns


def _around(name: str | None, point: Point) -> Target:
    return Target(f"around {name}" if name else point.label(1), point)


@lru_cache(4)
def _largest_towns(lattice: Lattice) -> dict[Cell, list[Feature]]:
    """That of each country in a cell, the largest first."""
    towns = defaultdict[Cell, dict[str, Feature]](dict)
    for town in all_towns_within(lattice.extent):
        towns[lattice.cell_of(town.lat, town.lon)].setdefault(town.country, town)
    return {cell: list(own.values()) for cell, own in towns.items()}
