"""The graph as people see it: with synonyms joined, in words and in a picture."""

from itertools import combinations

import pytest
from matplotlib.text import Annotation

from cllmate.events.graph import CausalGraph
from cllmate.events.graph_views import links_of, network, picture, statistics
from cllmate.forecasting.wording import Links

NEWS = CausalGraph(
    {
        "heavy rainfall": {"flooding": 28, "heavy rain": 5, "floods": 3},
        "heavy rain": {"flooding": 30},
        "flooding": {"injuries": 2},
        "floods": {"injury": 1},
        "tornado": {},
        "injuries": {},
        "injury": {},
    }
)
PHONE = 358  # pixels that a page 390 wide has for a picture


def test_the_text_the_picture_and_a_bulletin_give_a_link_one_count():
    assert "61  heavy rainfall -> flooding" in statistics(NEWS)
    assert "61  heavy rainfall" in links_of(NEWS, "flood")
    assert links_drawn(picture(NEWS)) == [("heavy rainfall", "61", "flooding"), ("flooding", "3", "injuries")]
    assert Links(NEWS.effects).chains(["heavy rain"])[0].reports == [61, 3]


def test_stage_one_and_other_programs_get_the_names_as_reported():
    assert NEWS.joined.edges == 2
    assert "heavy rainfall can cause flooding, heavy rain and floods." in NEWS.text()
    assert network(NEWS).edges["heavy rainfall", "flooding"] == {"reports": 28}
    assert network(NEWS).nodes["floods"] == {"counted_as": "flooding"}


@pytest.mark.parametrize(
    ("typed", "name"),
    [(" Flood ", "flooding"), ("Tornadoes", "tornado"), ("injury", "injuries"), ("downpours", "heavy rainfall")],
)
def test_an_event_is_found_by_a_plural_or_a_synonym(typed, name):
    assert f"Causes of {name}\n" in links_of(NEWS, typed)


def links_drawn(figure):
    """As a reader follows them: along a count's row, and up to the name that a shared line leads to."""
    texts = [text for text in figure.axes[0].texts if text.get_ha() == "center" and " more" not in text.get_text()]
    middle = figure.axes[0].get_xlim()[1] / 2
    placed = sorted((*text.get_position()[::-1], " ".join(text.get_text().split())) for text in texts)
    arrows = [(text.xyann, text.xy) for text in figure.axes[0].texts if isinstance(text, Annotation)]
    links = []
    for (start, row), (end, _) in arrows:
        (count,) = (text for y, x, text in placed if y == row and start < x < end)
        names = [(x, text) for y, x, text in placed if y <= row and abs(x - middle) > middle / 3]
        links.append(([text for x, text in names if x < start][-1], count, [text for x, text in names if x > end][-1]))
    return links


def test_each_count_stands_on_its_own_arrow_and_no_link_is_dropped_for_closing_a_loop():
    graph = CausalGraph({"rain": {"flood": 1900, "slide": 4}, "flood": {"slide": 7, "flood": 2}, "slide": {"rain": 6}})
    assert set(links_drawn(picture(graph))) == {(a, f"{n:,}", b) for (a, b), n in graph.links.items()}
    assert links_drawn(picture(graph, "slides")) == [
        ("flood", "7", "slide"),
        ("rain", "4", "slide"),
        ("slide", "6", "rain"),
    ]


def test_an_events_many_causes_do_not_crowd_out_its_consequences():
    causes = {f"cause {i}": {"flood": 100 - i} for i in range(40)}
    figure = picture(CausalGraph(causes | {"flood": {"mud": 1}, "mud": {}}), "flood")
    first, *others, last = links_drawn(figure)
    assert (first, len(others), last) == (("cause 0", "100", "flood"), 22, ("flood", "1", "mud"))
    assert "and 17 more" in [text.get_text() for text in figure.axes[0].texts]


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("event", [None, "暴雨", "fog"])
def test_on_a_phone_every_word_is_legible_inside_the_picture_and_clear_of_the_others(event):
    effects = {"suspension of train services in the whole province " * 4: 56_761, "$^$": 2, "lũ lụt": 1}
    graph = CausalGraph(
        {"暴雨": effects, "tropical storm surge": {"暴雨": 3}, "fog": {}} | {name: {} for name in effects}
    )
    (figure := picture(graph, event)).draw_without_rendering()
    texts = [text for text in figure.axes[0].texts if text.get_text()]
    assert min(text.get_size() for text in texts) / 72 / figure.get_figwidth() * PHONE >= 12
    extents = [text.get_window_extent() for text in texts]
    assert all(figure.bbox.contains(*corner) for extent in extents for corner in extent.corners())
    assert not any(a.overlaps(b) for a, b in combinations(extents, 2))
