"""What a bulletin leads with, on made-up chances over real places."""

import math
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from cllmate.forecasting.hazards import Hazards
from cllmate.forecasting.records import NO_WEATHER, Forecast, ForecastEvent
from cllmate.forecasting.summaries import summary_of
from cllmate.forecasting.towns import cell_towns, window_towns
from cllmate.geo.geometry import Box, Point
from cllmate.geo.lattice import Lattice
from cllmate.models.manifest import Place
from cllmate.models.outlook import Outlook
from cllmate.weather.grid import Grid

DAY, LATTICE = date(2010, 5, 10), Lattice.over(Box(30, -110, 42, -84), 1)
MODEL = SimpleNamespace(
    source="catalogue",
    vocabulary={"hail": 30_000, "thunderstorm wind": 30_000, "tornado": 5000, "flash flood": 10_000, "heavy rain": 900},
    graph={
        "hail": {"injuries": 90, "property damage": 9000},
        "thunderstorm wind": {"injuries": 1000, "property damage": 20_000},
        "tornado": {"injuries": 700, "deaths": 170, "property damage": 4000},
        "heavy rain": {"flash flood": 800},
        "flash flood": {"deaths": 250, "property damage": 5000},
        **{harm: {} for harm in ("deaths", "injuries", "property damage")},
    },
    places=[Place(name="tulsa, ok", point=Point(36.1, -95.9), reports=9)],
    recipe=SimpleNamespace(lattice=LATTICE),
)
HAZARDS = Hazards(MODEL)


@pytest.fixture(scope="module")
def towns():
    return cell_towns(np.ones(LATTICE.shape, bool), MODEL)


def event(name, chance):
    return ForecastEvent(event=name, chance=chance, usual=0.01, risk=chance / 0.01, probability=None)


def day_with(towns, *storms, extreme=None):
    """Each storm is a name, a latitude, a longitude and a peak chance, which falls off over about two cells."""
    forecasts = []
    for name, at in towns:
        own = [event(what, top * math.exp(-((at.lat - y) ** 2 + (at.lon - x) ** 2) / 3)) for what, y, x, top in storms]
        chance, extremes = max([0.005, *(e.chance for e in own)]), ["heat"] * bool(extreme and extreme.contains(*at))
        level = "raised risk" if chance > 0.02 else "extreme weather" if extremes else "no raised risk"
        numbers = {"chance": chance, "usual": 0.03, "risk": chance / 0.03, "extremes": extremes, "level": level}
        blank = Forecast.missing(DAY, 0, name, at, at.window(1), NO_WEATHER)
        forecasts.append(replace(blank, caution=None, events=sorted(own, key=lambda e: -e.chance), **numbers))
    return summary_of(forecasts, {target.point: town for target, town in towns.items()}, HAZARDS)


def test_a_dangerous_hazard_leads_commoner_ones_and_a_consequence_never_does(towns):
    storms = [("hail", 0.7), ("thunderstorm wind", 0.35), ("tornado", 0.25), ("property damage", 0.9)]
    day = day_with(towns, *((name, 35, -97, top) for name, top in storms))
    assert day.headline.startswith("Raised risk of tornado (up to 25%), ") and "hail (70%)" in day.headline
    assert day.headline.endswith(" in Oklahoma and Texas.")
    assert sorted(day.hazards) == ["hail", "thunderstorm wind", "tornado"]
    assert (len(day.areas), day.areas[0].towns[0]) == (1, "Oklahoma City")
    chance = np.float32([0.9, *(top for _, top in storms)]).reshape(1, -1, 1, 1)
    outlook = Outlook(LATTICE, ("any", *dict(storms)), [DAY], [0], chance, np.full_like(chance, 0.01), 0.02)
    assert HAZARDS.leading(outlook) == day.hazards


def test_an_outbreak_hides_no_other_area_and_the_worst_is_first(towns):
    outbreak = [(name, 35, -97, 0.6) for name in ("hail", "thunderstorm wind", "tornado", "lightning")]
    day = day_with(towns, *outbreak, ("flash flood", 33, -87, 0.35), ("heavy snow", 40, -105, 0.06))
    assert [(area.name, area.events[0].event) for area in day.areas] == [
        ("Oklahoma and Texas", "tornado"),
        ("Alabama", "flash flood"),
        ("Colorado", "heavy snow"),
    ]
    assert day.further == "Also flash flood (up to 35%) in Alabama."


def test_a_second_area_of_the_leading_hazard_is_in_the_headline(towns):
    day = day_with(towns, ("hail", 35, -97, 0.8), ("hail", 33, -87, 0.25))
    assert str(day) == "Raised risk of hail (up to 80%) in Oklahoma and Texas. Also hail (up to 25%) in Alabama."


def test_synonyms_share_one_map(towns):
    assert day_with(towns, ("heavy rain", 35, -97, 0.4), ("heavy rainfall", 35, -97, 0.3)).hazards == ["heavy rain"]


def test_a_quiet_day_says_so_but_a_heatwave_is_never_quiet(towns):
    slight, heat = ("hail", 39, -98, 0.05), Box(33.5, -94.5, 36.5, -90.5)
    assert str(day_with(towns, slight)) == "A quiet day overall. Raised risk of hail (up to 5.0%) in Kansas."
    assert (
        str(day_with(towns, slight, extreme=heat))
        == "Raised risk of hail (up to 5.0%) in Kansas. Extreme heat in Arkansas."
    )
    assert (
        str(day_with(towns, ("hail", 39, -98, 0.25)))
        == "Raised risk of hail (up to 25%) in Kansas. Otherwise it is a quiet day."
    )
    assert day_with(towns, extreme=heat).headline == "Extreme heat in Arkansas."
    assert (
        str(day_with(towns, ("hail", 39, -98, 0.01)))
        == "No risk is raised. The likeliest hazard is hail (1.0%) in Kansas."
    )


@pytest.mark.parametrize(
    ("chances", "chain"),
    [
        ({"hail": 0.7, "thunderstorm wind": 0.2, "tornado": 0.3}, "tornado"),
        ({"hail": 0.7, "thunderstorm wind": 0.2, "tornado": 0.01}, "hail"),
        ({"hail": 0.01, "flash flood": 0.3, "heavy rain": 0.2}, "heavy rain, flash flood"),
        ({"hail": 0.01, "flash flood": 0.3, "heavy rain": 0.001}, "flash flood"),
    ],
)
def test_a_consequence_comes_from_the_day_s_hazards_and_not_from_its_commonest_cause(chances, chain):
    (damage,) = HAZARDS.consequences([event("property damage", 0.4), event("hail", 0.1)], chances.items())
    assert damage.chain.events == [*chain.split(", "), "property damage"]


def test_what_the_news_tells_of_only_as_an_impact_is_no_hazard():
    graph = {
        "typhoon": {"school closures": 30, "flooding": 30},
        "flooding": {"death": 20},
        "school closures": {},
        "death": {},
    }
    hazards = Hazards(SimpleNamespace(source="news", vocabulary={}, graph=graph))
    assert [name for name in graph if name in hazards] == ["typhoon", "flooding"]


def test_a_cell_is_named_for_its_main_town_on_the_catalogue_s_side_of_the_border(towns):
    names = {target.point: target.name for target in towns}
    assert [names[point] for point in [(36, -96), (35, -90), (32, -106)]] == [
        "around Tulsa, Oklahoma",
        "around Memphis, Tennessee",
        "around El Paso, Texas",  # Ciudad Juárez is larger
    ]


def test_a_window_is_named_for_a_town_that_has_weather():
    grid = Grid(tuple(np.arange(36, 29.9, -0.5)), tuple(np.arange(120, 128.1, 0.5)))
    recipe = SimpleNamespace(region=Box(30, 120, 36, 128), examples=SimpleNamespace(window=8))

    def name(known):
        climate = SimpleNamespace(grid=grid, known=np.broadcast_to(known, grid.shape))
        return next(iter(window_towns(SimpleNamespace(recipe=recipe, climate=climate, places=[])))).name

    assert name(np.array(grid[1]) < 123) == "around Shanghai"
    assert name(np.array(grid[1]) > 125) == "around Gwangju"
