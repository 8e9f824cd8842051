"""A simulated region, whose rules a tiny model can learn and a test can check.

It lies in the empty North Pacific, where nobody will take it for real. Seasons, storms that drift north-west, cold
surges from the north and heat domes make the weather; thresholds on that weather make events, which have consequences.
"""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from cllmate.events.record import Event
from cllmate.geo.geometry import Point
from cllmate.weather.conventions import AXES, VARIABLES
from cllmate.weather.fields import T2M, U10, V10, ZERO_CELSIUS, Fields, channels

SEED = 1
FIRST_DAY = date(2018, 1, 1)
LATITUDE, LONGITUDE = np.arange(44, 27.9, -0.5), np.arange(-160, -143.9, 0.5)
TOWNS = {
    "northport": Point(41, -156),
    "highfield": Point(40, -148),
    "midvale": Point(36, -152),
    "westhaven": Point(32, -157),
    "southbay": Point(31, -147),
}
REPORTED = 0.45  # the chance that a hazard makes the news
# Event -> the chance of each direct consequence.
CONSEQUENCES = {
    "typhoon": {"strong winds": 0.7, "flight cancellations": 0.6},
    "strong winds": {"power outage": 0.5},
    "rainstorm": {"flooding": 0.7, "landslide": 0.2},
    "flooding": {"traffic disruption": 0.5},
    "snowstorm": {"road icing": 0.7, "flight cancellations": 0.3},
    "road icing": {"traffic disruption": 0.5},
    "cold wave": {"crop damage": 0.5, "road icing": 0.2},
    "heatwave": {"heatstroke": 0.6, "water shortage": 0.3},
}


def simulate(days: int, seed: int = SEED) -> tuple[list[Event], xr.Dataset]:
    random = np.random.default_rng(seed)
    fields = _weather(days, random)
    weather = xr.Dataset(
        {name: (tuple(AXES), fields[:, i], {"units": v.unit}) for i, (name, v) in enumerate(VARIABLES.items())},
        {
            "time": np.datetime64(FIRST_DAY) + np.arange(days, dtype="m8[D]"),
            "latitude": LATITUDE,
            "longitude": LONGITUDE,
        },
        {"Conventions": "CF-1.8", "title": "Simulated daily weather"},
    )
    events: list[Event] = []
    for town, point in TOWNS.items():
        local = fields[:, :, abs(LATITUDE - point.lat).argmin(), abs(LONGITUDE - point.lon).argmin()]
        for day, (kelvin, wind, rain) in enumerate(channels(local.T).T):
            for hazard in _hazards(kelvin - ZERO_CELSIUS, wind, rain):
                if random.random() < REPORTED:
                    events += _chain(hazard, f"{town}-{day}", town, FIRST_DAY + timedelta(day), random)
    return sorted(events, key=lambda event: event.date), weather


def _weather(days: int, random: np.random.Generator) -> NDArray[np.float32]:
    """(days, 4, latitude, longitude)."""
    lat, lon = np.meshgrid(LATITUDE, LONGITUDE, indexing="ij")
    fields = np.zeros((days + 6, 4, *lat.shape), np.float32)  # a system that starts late has room to finish
    for day in range(days):
        summer = -np.cos(2 * np.pi * (day - 15) / 365.25)  # -1 in January, 1 in July
        fields[day, T2M] += ZERO_CELSIUS + 17 + 10 * summer - 0.6 * (lat - 36) + random.normal(0, 1)
        fields[day, U10] += 3
        fields[day, [U10, V10]] += random.normal(0, 1, (2, 1, 1))
        centre = random.uniform([28, -160], [44, -144])
        if random.random() < 0.14 + 0.06 * summer:
            strength = random.uniform(0.5, 1.1 + 0.3 * summer)
            for age in range(4):
                fields[day + age] += strength * _storm(lat - centre[0] - 1.5 * age + 2, lon - centre[1] + 2 * age - 3)
        if random.random() < -0.09 * summer:
            for age in range(4):
                behind_front = np.exp(-(((lat - 44 + 4 * age) / 4) ** 2))
                fields[day + age] += np.multiply.outer([-10, 0, -7, 0], behind_front)
        if random.random() < 0.09 * summer:
            fields[day : day + 5, T2M] += 8 * np.exp(-((lat - centre[0]) ** 2 + (lon - centre[1]) ** 2) / 40)
    return fields[:days]


def _storm(north: NDArray[np.float64], east: NDArray[np.float64]) -> Fields:
    """An anticlockwise vortex with rain at its heart, given each cell's degrees from its centre."""
    core = np.exp(-(north**2 + east**2) / 9)
    return np.stack([-2 * core, -20 * north * core, 20 * east * core, 90 * core], dtype=np.float32)


def _hazards(celsius: float, wind: float, rain: float) -> Iterator[str]:
    if wind > 16:
        yield "typhoon" if wind > 22 and celsius > 15 else "strong winds"
    if rain > 30 or (rain > 15 and celsius < 5):
        yield "snowstorm" if celsius < 5 else "rainstorm"
    if celsius > 32:
        yield "heatwave"
    if celsius < -1:
        yield "cold wave"


def _chain(name: str, parent: str, town: str, day: date, random: np.random.Generator) -> list[Event]:
    """An event, followed by all that comes of it."""
    id = f"{parent}/{name}"
    chances = CONSEQUENCES.get(name, {}).items()
    effects = [_chain(effect, id, town, day, random) for effect, chance in chances if random.random() < chance]
    ids = tuple(chain[0].id for chain in effects)
    event = Event(id=id, event=name, date=day, place=town, effects=ids, simulated=True, **TOWNS[town]._asdict())
    return [event, *(following for chain in effects for following in chain)]
