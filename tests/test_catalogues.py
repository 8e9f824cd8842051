"""Event tables as their users save them, place names, and views of the graph."""

import csv
import json
import time
from collections import Counter
from datetime import date, datetime
from urllib.parse import parse_qs, urlsplit

import networkx as nx
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from loopback import serving
from PIL import Image

from cllmate import InputError, build_graph, convert_events
from cllmate.cli import main
from cllmate.dates import orders_of, parse_day
from cllmate.events.names import causes_in
from cllmate.events.readers import read_events
from cllmate.geocoding import services
from cllmate.geocoding.services import locate_all
from cllmate.geography import Box, Point

CLEAN = """event,date,end_date,place,lat,lon,cause
flood,2020-10-07,2020-10-13,Huế,16.5,107.5,Typhoon Linfa
landslide,2020-02-03,,Lima,-12.25,-77,heavy rain and snowmelt
"""
EXPECTED = [
    ("typhoon", date(2020, 10, 7), date(2020, 10, 13), 16.5, 107.5, 1),
    ("flood", date(2020, 10, 7), date(2020, 10, 13), 16.5, 107.5, 0),
    ("heavy rain", date(2020, 2, 3), None, -12.25, -77, 1),
    ("snowmelt", date(2020, 2, 3), None, -12.25, -77, 1),
    ("landslide", date(2020, 2, 3), None, -12.25, -77, 0),
]


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding, newline="")
        return tmp_path / name

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "events.jsonl"


def summary(events):
    return [(e.event, e.date, e.end_date, e.lat, e.lon, len(e.causes)) for e in events]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffDisasters, 2020\n\n" + CLEAN.upper().replace("\n", "\r\n,,,,,,\r\n"),
        "sep=;\nHazard;Start Date;End Date;Location;Latitude (°);Longitude (°);Trigger\n"
        "flood;07.10.2020;13.10.2020;Huế;16,5;107,5;Typhoon Linfa\n"
        "landslide;03.02.2020;N/A;Lima;-12,25;-77;Heavy rain, snowmelt\n",
        "type\tbegan\tended\tlat\tlong\tmain cause\n"
        "flood\t10/7/20 6:00\t10/13/20\t16°30'N\t107.5 E\tTyphoons Linfa, Nangka\n"
        "landslide\t2/3/20\t \t12.25S\t77W\theavy rain/snowmelt\n",
        "Disaster Type,Start Year,Start Month,Start Day,End Year,End Month,End Day,Latitude,Longitude,Origin\n"
        "flood,2020,10,7,2020,10,13,16.5,107.5,typhoon\nlandslide,2020,2,3,,,,-12.25,-77,heavy rain; snowmelt\n",
    ],
)
def test_tables_as_people_save_them_give_the_same_events(write, text):
    assert summary(read_events(write(text))) == EXPECTED


def test_workbooks_and_json_lines_give_the_same_events(write, tmp_path):
    table = pd.read_csv(write(CLEAN), parse_dates=["date", "end_date"])
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["from the archive"]}).to_excel(book, sheet_name="About")
        for i in range(2):
            table[i : i + 1].to_excel(book, sheet_name=f"Part {i}", startrow=3, startcol=1, index=False)
    table.to_json(tmp_path / "table.jsonl", orient="records", lines=True, date_format="iso")
    assert summary(read_events(tmp_path / "book.xlsx")) == summary(read_events(tmp_path / "table.jsonl")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("event,date,lat,lon\nfog,01/02/2020,1,2", "row 2.*could be swapped.*--dates", {"dates": "dmy"}),
        ("event,date,lat,lon\nfog,01/02/20,1,2", "could be swapped", {"dates": "dmy"}),
        ("event,noted,lat,lon\nfog,2020-02-01,1,2", "--column date=NAME", {"columns": {"date": "Noted"}}),
        ("date,lat,lon\n2020-02-01,1,2", "--event", {"event": "fog"}),
        ("event,date,lat,lon,note\nfog,2020-02-01,1,2,très épais", "not UTF-8.*--encoding", {"encoding": "cp1252"}),
    ],
)
def test_what_a_table_leaves_open_is_asked_and_never_guessed(write, out, text, message, options):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        convert_events(file := write(text, encoding="cp1252"), out)
    assert summary(convert_events(file, out, **options)) == [("fog", date(2020, 2, 1), None, 1, 2, 0)]


@given(
    st.lists(st.dates(date(1950, 1, 1), date(2025, 1, 1))),
    st.sampled_from(["%d/%m/%Y", "%m-%d-%Y", "%y.%m.%d", "%m/%d/%y"]),
)
def test_a_column_of_dates_is_read_right_or_refused(days, spelling):
    written = [day.strftime(spelling) for day in days]
    for day, text in zip(days, written, strict=True):
        try:
            assert parse_day(text, orders_of(written)) == day
        except ValueError:
            assert len(orders_of(written)) > 1


def test_geojson_and_linked_records_with_only_places_are_read(write):
    point = (
        '{"geometry": {"type": "Point", "coordinates": [2, 1]}, "properties": {"event": "fog", "date": "2020-02-01"}}'
    )
    geojson = write(f'{{"type": "FeatureCollection", "features": [{point}]}}', "events.geojson")
    assert summary(read_events(geojson)) == [("fog", date(2020, 2, 1), None, 1, 2, 0)]
    linked = write('{"id": 1, "event": "fog", "date": "2020-02-01", "place": "Hanoi", "causes": [1]}', "events.jsonl")
    assert read_events(linked)[0].point.separation(PLACES["Hà Nội"]) < 0.1


def test_rows_with_only_a_place_are_located_and_bad_rows_are_listed(write, out):
    rows = [
        "flood,2020-01-02,Đà Nẵng,,",
        "=flood,2020-13-45,Hue,,",
        "flood,2020-01-02,Xyzzyton,,",
        "fog,2020-01-02,,95,2",
    ]
    (event,) = convert_events(write("\n".join(["event,date,place,lat,lon", *rows])), out)
    assert event.point.separation([16.07, 108.22]) < 0.1
    rejected = list(csv.DictReader(out.with_name("events.jsonl.rejected.csv").read_text().splitlines()))
    assert [row["where"] for row in rejected] == ["row 3", "row 4", "row 5"]
    assert [
        "calendar" in rejected[0]["reason"],
        "not found" in rejected[1]["reason"],
        "90" in rejected[2]["reason"],
    ] == [True] * 3


@pytest.mark.parametrize(
    ("cell", "causes"),
    [
        ('Tropical Storm "Fung-wong"', ["tropical storm"]),
        ("Typhoons  Damrey and Saola", ["typhoon"]),
        ("Tropical Cyclone, Morakot", ["tropical cyclone"]),
        ("Tropical Stom Florence; Heavy Rain", ["tropical storm", "heavy rain"]),
        ("Storm Surge Gloria", ["storm surge"]),
        ("Heavy Rain / Tropical System", ["heavy rain", "tropical system"]),
        ("storm damage", ["storm damage"]),
        ("storm, lightning and heat", ["storm", "lightning", "heat"]),
        ("Hurricane Ida flooding", ["hurricane flooding"]),
        ("cyclone destruction", ["cyclone destruction"]),
        ("Ice jam/break-up", ["ice jam/break-up"]),
        ("0", []),
    ],
)
def test_a_named_storm_is_reduced_to_its_kind(cell, causes):
    assert causes_in(cell) == causes


def test_noaas_export_works_as_it_is(real_data):
    file = real_data / "catalogues" / "nyc_flash_floods_1996_2024.csv"
    floods = [event for event in read_events(file) if event.event == "flash flood"]
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert [e.date for e in floods] == [datetime.strptime(row["BEGIN_DATE"], "%m/%d/%Y").date() for row in rows]
    assert Point(40.7, -74).separation([event.point for event in floods]).max() < 1.2
    assert build_graph(events=file).causes("flash flood") == {"heavy rain": 255, "tropical system": 13}


def test_the_dartmouth_archive_works_as_it_is(real_data):
    events = read_events(real_data / "catalogues" / "FloodArchive.xlsx")
    names = Counter(event.event for event in events)
    assert names["flood"] > 5100
    assert not any("harvey" in name or "amphan" in name for name in names)
    assert (events[1].date, events[1].end_date, events[0].causes) == (date(1985, 1, 1), date(1985, 1, 5), ("1",))


PLACES = {
    "广东省深圳市": (22.5, 114.1),
    "陕西": (35, 108.5),
    "Shanxi Province": (37.5, 112.3),
    "tỉnh Quảng Nam": (15.6, 108),
    "Hà Nội": (21, 105.8),
    "Paris (Texas)": (33.7, -95.6),
    "吉林省长春市朝阳区": (43.9, 125.3),
    "Hong Kong, China": (22.3, 114.2),
    "Paris": (48.9, 2.3),
    "Paris, Texas": (33.7, -95.6),
    "QUEENS CO., NY": (40.7, -73.8),
    "Xyzzyton, Ohio": (40.3, -82.8),
    "guangdong huizhou city": (23.1, 114.4),
    "the Netherlands": (52.2, 5.5),
}


def test_the_gazetteer_knows_places_as_people_write_them_and_invents_none():
    found = locate_all(
        [
            *PLACES,
            "Xyzzyton",
            "Xyzzyton, France",
            "southern China",
            "Victoria, China",
            "长江",
            "",
            "'; DROP TABLE names",
        ]
    )
    assert {name: place.point.separation(PLACES[name])[0] < 0.7 for name, place in found.items()} == dict.fromkeys(
        PLACES, True
    )


def test_of_namesakes_the_one_in_the_region_wins():
    assert locate_all(["Valencia"], region=Box(36, -9, 44, 3))["Valencia"].point.lat > 39
    assert locate_all(["Valencia"], region=Box(0, -74, 12, -60))["Valencia"].point.lat < 11


def test_the_gazetteer_finds_the_authors_places_from_their_names(real_data):
    events = read_events(real_data / "events" / "dataset_cllmate.json")
    found = locate_all([event.place for event in events])
    assert sum(e.place in found and bool(e.box.contains(*found[e.place].point)) for e in events) > 0.85 * len(events)


def test_nominatim_is_asked_slowly_once_by_name_and_an_outage_is_no_missing_place(tmp_path, monkeypatch):
    monkeypatch.setattr(services, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(services, "DELAY", 0.1)
    monkeypatch.setattr(services, "ERROR_DELAY", 0.1)
    asked, down = [], ["b"]

    def answer(request):
        (name,) = parse_qs(urlsplit(request.path).query)["q"]
        asked.append((name, time.monotonic(), request.headers["User-Agent"]))
        request.reply([{"lat": "1.5", "lon": "2", "display_name": name}][: name != "c"], 503 if name in down else 200)

    with serving(answer) as server:
        geocoder = f"nominatim,scheme=http,domain={server.url.removeprefix('http://')}"
        with pytest.raises(InputError, match="failed on 'b'"):
            locate_all(["a&x=1", "b", "c"], geocoder)
        down.clear()
        for _ in range(2):
            assert {name: place.point for name, place in locate_all(["a&x=1", "b", "c"], geocoder).items()} == {
                "a&x=1": (1.5, 2),
                "b": (1.5, 2),
            }
    assert Counter(name for name, _, _ in asked) == {"a&x=1": 1, "b": 4, "c": 1}
    assert asked[2][1] - asked[1][1] >= 0.1
    assert asked[0][2].startswith("CLLMate/")


def test_the_graph_is_described_drawn_and_merged_by_a_table(write, tmp_path):
    rows = [("landslide", "rain"), ("landslide", "rain"), ("Landslides", "rain"), ("<b>$^$ & co", "landslide")]
    file = write("event,cause,date,lat,lon\n" + "".join(f"{a},{b},2020-01-02,1,2\n" for a, b in rows))

    def graph(*arguments):
        return " ".join(CliRunner().invoke(main, ["graph", "--events", str(file), *map(str, arguments)]).output.split())

    assert "4 kinds of event and 3 links, reported 4 times" in graph("--out", folder := tmp_path / "graph")
    assert nx.read_graphml(folder / "graph.graphml").edges["landslide", "<b>$^$ & co"] == {"reports": 1}
    assert Image.open(folder / "graph.png").width > 600
    assert (folder / "merges.csv").read_text() == "name,into,reports\nlandslides,landslide,1\n"
    assert "Causes of landslide 3 rain Consequences of landslide 1 <b>" in graph(
        "--event", "Landslide", "--merge", folder / "merges.csv"
    )
    assert "Try landslide" in graph("--event", "lanslide")


def test_every_page_of_records_is_read(tmp_path):
    pages = [[{"event": "flood", "date": f"2020-10-{day}", "lat": 16.5, "lon": 107.5}] for day in (17, 27)]
    (tmp_path / "pages.json").write_text("\n".join(map(json.dumps, pages)))
    convert_events([tmp_path / "pages.json"], out=tmp_path / "events.jsonl")
    assert len((tmp_path / "events.jsonl").read_text().splitlines()) == 2
