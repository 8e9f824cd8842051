"""The maps that the bulletin and the demo share."""

from itertools import combinations

import numpy as np
import pytest
from PIL import ImageColor

from cllmate.forecasting.borders import inferred_state_borders, outlines
from cllmate.forecasting.canvas import GREY, HATCH, Canvas, Frame
from cllmate.forecasting.chance_maps import COLOURS, Scale, chance_map, frame_of, point_on_map
from cllmate.geo.geocoding.gazetteer import towns_within
from cllmate.geo.geometry import Box, Point
from cllmate.geo.lattice import Lattice

PLAINS, FIJI = Box(33, -103, 38, -94), Box(-21, 174, -14, -176)


def commonest_colour(image, frame, area):
    return max(image.crop(frame.rectangle(area)).getcolors(2**16))[1]


@pytest.mark.parametrize(("region", "point"), [(PLAINS, Point(36, -97)), (FIJI, Point(-16, -178))])
def test_a_click_on_a_cell_s_colour_gives_that_cell(region, point):
    chance = np.zeros((lattice := Lattice.over(region, 1)).shape)
    chance[lattice.cell_of(*point)] = 0.7
    image = chance_map(chance, lattice, "tornado", width=300)
    above_legend = np.asarray(image)[: frame_of(lattice, 300).size[1]]
    y, x = np.median(np.argwhere((above_legend == ImageColor.getrgb(COLOURS[-1])).all(2)), 0)
    assert point_on_map((x, y), lattice, 300) == pytest.approx(point, abs=0.2)
    assert point_on_map((x, image.height - 1), lattice, 300) is None


def test_chances_are_graded_and_no_forecast_differs_from_no_chance():
    chance = np.zeros((lattice := Lattice.over(PLAINS, 1)).shape)
    chance[2, :9] = np.nan, 0.001, 0.015, 0.03, 0.07, 0.15, 0.3, 0.5, 0.9
    image, frame = chance_map(chance, lattice, width=300), frame_of(lattice, 300)
    colours = [commonest_colour(image, frame, lattice.centre((2, column)).window(1)) for column in range(9)]
    assert colours == [*map(ImageColor.getrgb, [GREY, "white", *COLOURS])]
    assert ImageColor.getrgb(HATCH) in dict(map(reversed, image.getcolors(2**20)))


def test_a_sparse_catalogue_and_a_model_with_only_risks_have_grades_of_their_own():
    assert Scale.of_chance(0.004).labels == ["0.2%", "0.5%", "1%", "2%", "5%", "10%", "20%"]
    assert [Scale.of_risk().colour(risk) for risk in (1, 1.5, 58)] == [None, COLOURS[0], COLOURS[-1]]


def test_labels_never_overlap_or_leave_the_map():
    canvas = Canvas(Frame.around(PLAINS, 300), [])
    towns = list(towns_within(PLAINS.widened(1)))
    drawn = [canvas.badge(town.point, 1) and canvas.label(town.point, town.name, of_badge=True) for town in towns[:20]]
    drawn += [canvas.label(town.point, town.name) for town in towns]
    assert 10 < sum(drawn) < len(towns) / 2
    for a, b in combinations(canvas.taken, 2):
        assert min(a[2], b[2]) <= max(a[0], b[0]) or min(a[3], b[3]) <= max(a[1], b[1])
    assert np.min(canvas.taken) >= 0 and (np.max(canvas.taken, 0)[2:] <= canvas.frame.size).all()


def test_borders_lie_where_they_do_on_the_ground():
    def distance(lines, lat, lon):
        return np.hypot(*(np.concatenate(list(lines)) - (lon, lat)).T).min()

    assert distance(outlines("states", PLAINS), 36.5, -100) < 0.05  # the corner of the Texas panhandle
    assert distance(outlines("countries", Box(25, -110, 35, -100)), 31.75, -106.5) < 0.1  # El Paso
    provinces = inferred_state_borders(Box(28, 112, 34, 120))
    assert distance(provinces, 29.8, 116.1) < 0.25 < distance(provinces, 30.6, 114.3)  # where three meet; Wuhan
    assert inferred_state_borders(Box(-50, 60, -45, 65)) == []


def test_a_missing_forecast_is_hatched_at_sea_too():
    frame, low, missing = Frame.around(Box(30, -160, 40, -150), 100), Box(31, -159, 33, -157), Box(35, -155, 37, -153)
    image = Canvas(frame, [(low, None)], [missing]).image
    assert commonest_colour(image, frame, missing) == ImageColor.getrgb(GREY) != commonest_colour(image, frame, low)
