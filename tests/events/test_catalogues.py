"""Event tables as their users save them, and views of the graph."""

import bz2
import csv
import gzip
import io
import json
import logging
import lzma
import subprocess
import sys
import zipfile
from collections import Counter
from compression import zstd
from datetime import UTC, date, datetime

import networkx as nx
import pandas as pd
import pytest
from click.testing import CliRunner
from geopy.distance import distance
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cllmate import InputError, build_graph, convert_events
from cllmate.cli import main
from cllmate.events.names import causes_in
from cllmate.events.readers import read_events
from cllmate.geo.geometry import Box, Point
from cllmate.io import records
from cllmate.io.dates import orders_of, parse_day
from cllmate.io.delimited import split_rows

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
    return [(e.event, e.date, e.end_date, e.lat, e.lon, len(e.effects)) for e in events]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ", "),
        "\ufeffDisasters, 2020\n\n" + CLEAN.upper().replace("\n", "\r\n,,,,,,\r\n"),
        "sep=;\nHazard;Start Date;End Date;Location;Latitude (°);Longitude (°);Trigger\n"
        "flood;07.10.2020;13.10.2020;Huế;16,5;107,5;Typhoon Linfa\n"
        "landslide;03.02.2020;N/A;Lima;-12,25;-77;Heavy rain, snowmelt\n",
        "type\tbegan\tended\tlat\tlong\tmain cause\n"
        "flood\t10/7/20 6:00\t10/13/20\t16°30'N\t107.5 E\tTyphoons Linfa, Nangka\n"
        "landslide\t2/3/20\t \t12.25S\t77W\theavy rain/snowmelt\n",
        "Disaster Type,Start Year,Start Month,Start Day,End Year,End Month,End Day,Latitude,Longitude,Origin\n"
        "flood,2020,10,7,2020,10,13,16.5,107.5,typhoon\nlandslide,2020,2,3,,,,-12.25,-77,heavy rain; snowmelt\n",
        "Fecha de inicio;Fecha de fin;Evento;Latitud;Longitud;Causa\n"
        "7 de octubre de 2020;13/10/2020;flood;16,5;107,5;typhoon\n"
        "3-feb-2020;;landslide;-12,25;-77;heavy rain, snowmelt",
        "Date de début;Date de fin;Événement;Latitude;Longitude;Cause\n"
        "7 oct. 2020;13/10/2020;flood;16,5;107,5;typhoon\n"
        "3 février 2020;;landslide;-12,25;-77;heavy rain, snowmelt",
        "Data de início;Data de fim;Tipo de evento;Latitude;Longitude;Causa\n"
        "07/out/2020;13/10/2020;flood;16,5;107,5;typhoon\n"
        "03/02/2020;31/12/9999;landslide;-12,25;-77;heavy rain, snowmelt",
        "Datum;Ende;Ereignis;Breitengrad;Längengrad;Ursache\n"
        "7. Oktober 2020;13.10.2020;flood;16,5;107,5;typhoon\n"
        "3.2.2020;2099-12-31;landslide;-12,25;-77;heavy rain, snowmelt",
        "Tanggal;Bulan;Tahun;Tanggal selesai;Jenis Bencana;Lintang;Bujur;Penyebab\n"
        "7;Oktober;2020;13/10/2020;flood;16,5;107,5;typhoon\n"
        "3;2;2020;9999;landslide;-12,25;-77;heavy rain, snowmelt",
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
    table.to_parquet(tmp_path / "table.parquet")
    assert summary(read_events(tmp_path / "table.parquet")) == EXPECTED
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
    assert read_events(linked)[0].point.separation([21, 105.8]) < 0.1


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
    ida = [e.time.astimezone(UTC) for e in floods if e.date == date(2021, 9, 1)]
    assert Counter(time.day for time in ida) == {1: 5, 2: 31}
    assert build_graph(events=file).causes("flash flood") == {"heavy rain": 255, "tropical system": 13}


def test_the_dartmouth_archive_works_as_it_is(real_data):
    events = read_events(real_data / "catalogues" / "FloodArchive.xlsx")
    names = Counter(event.event for event in events)
    assert names["flood"] > 5100
    assert not any("harvey" in name or "amphan" in name for name in names)
    assert (events[1].date, events[1].end_date, events[0].effects) == (date(1985, 1, 1), date(1985, 1, 5), ("1",))


def test_the_graph_is_described_drawn_and_merged_by_a_table(write, tmp_path):
    rows = [("landslide", "rain"), ("landslide", "rain"), ("Landslides", "rain"), ("<b>$^$ & co", "landslide")]
    file = write("event,cause,date,lat,lon\n" + "".join(f"{a},{b},2020-01-02,1,2\n" for a, b in rows))

    def graph(*arguments):
        return " ".join(CliRunner().invoke(main, ["graph", "--events", str(file), *map(str, arguments)]).output.split())

    assert "3 kinds of event and 2 links, reported 4 times" in graph("--out", folder := tmp_path / "graph")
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


def zipped(content, names=("table.csv",)):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, zstd.compress, zipped], ids=["gz", "bz2", "xz", "zst", "zip"]
)
def test_a_compressed_table_is_read_within_the_limit_on_its_unpacked_size(tmp_path, monkeypatch, pack):
    (file := tmp_path / "table").write_bytes(packed := pack(CLEAN.encode() + b"\n" * 5000))
    assert summary(read_events(file)) == EXPECTED
    (cut := tmp_path / "cut").write_bytes(packed[:-20])
    with pytest.raises(InputError, match="cut cannot be unpacked"):
        read_events(cut)
    monkeypatch.setattr(records, "MAX_BYTES", 2 * len(packed))
    with pytest.raises(InputError, match=r"is over.*unpacked"):
        read_events(file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Wanneer;Wat;Waar\n22/04/2021;mist;4,65", r"no column for the event.*\['Wanneer', 'Wat', 'Waar'\]"),
        (b"event,date,lat,x\nfog,2020-01-02,1,2", "no column for the longitude"),
        (b"event,date,lat,lon\n", "holds no events"),
        (b"event,date,lat,lon\nfog,2020-01-02,1,5,2,5", "row 2 has more cells"),
        (b'event,date,lat,lon,note\nfog,2020-01-02,1,2,"cut\nfog,2020-01-03,1,2,"x"', "row 2 has a quote"),
        (b"%PDF-1.7\n%\xe2\xe3", "not a text file"),
        (zipped(CLEAN, ["a.csv", "b.csv"]), "zip of 2 files"),
        (b"event,date,lat,lon\nearthquake,2020-01-02,1,2", r"no weather events, only earthquake \(1\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_true_cause(tmp_path, content, message):
    (file := tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_events(file)


def test_parquet_without_pyarrow_names_the_extra(tmp_path, monkeypatch):
    (file := tmp_path / "table.parquet").write_bytes(b"PAR1")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"\[parquet\]"):
        read_events(file)


@given(st.lists(st.lists(st.text('a,"\n;'), min_size=3, max_size=3)))
def test_well_formed_rows_are_split_as_they_were_written(rows):
    csv.writer(text := io.StringIO(newline="")).writerows(rows)
    text.seek(0)
    assert list(split_rows(text, ",", 3)) == rows


@pytest.mark.parametrize(
    "story", ['the "old mill" road', 'of 2" fell, and melted', 'up to 2"', 'a "wall", then "rain", they said', '"Big"']
)
def test_undoubled_quotes_shift_no_cell_and_swallow_no_row(story):
    lines = [f'1,"{story}","",7\n', "2,,,8\n", '3,"two\n', 'lines","",9\n']
    assert list(split_rows(iter(lines), ",", 4)) == [
        ["1", story, "", "7"],
        ["2", "", "", "8"],
        ["3", "two\nlines", "", "9"],
    ]


STATED = """Type,Date (start),Date (end),Year,Month,Day,lat,lon
River,2020-01-02,2020-01-05,2021,3,4,1,2
,2020-01-02,2020-01-05,2021,3,4,1,2"""


@pytest.mark.parametrize(
    ("columns", "names", "day"),
    [
        ({}, ["flood", "flood"], date(2020, 1, 2)),
        ({"event": "type"}, ["river", "flood"], date(2020, 1, 2)),
        ({"date": "Date (end)"}, ["flood", "flood"], date(2020, 1, 5)),
        ({"year": "Year", "month": "Month", "day": "Day"}, ["flood", "flood"], date(2021, 3, 4)),
        ({"date": ""}, ["flood", "flood"], date(2021, 3, 4)),
    ],
)
def test_what_the_user_states_wins(write, out, columns, names, day):
    events = convert_events(write(STATED), out, event="flood", columns=columns)
    assert [(event.event, event.date) for event in events] == [(name, day) for name in names]


def test_a_table_of_nothing_but_other_disasters_is_kept_if_the_user_names_them(write, out):
    file = write("Disaster Type,date,lat,lon\nEarthquake,2020-01-02,1,2")
    assert [event.event for event in convert_events(file, out, event="quake")] == ["quake"]


def test_a_stated_column_that_a_json_table_lacks_is_refused(write, out):
    file = write('{"data": [{"event": "fog", "date": "2020-01-02", "lat": 1, "lon": 2}], "page": 1}', "table.json")
    assert len(convert_events(file, out)) == 1
    with pytest.raises(InputError, match="no column 'why'"):
        convert_events(file, out, columns={"cause": "why"})


def test_the_summary_says_which_columns_were_used(write, out, caplog):
    caplog.set_level(logging.INFO, "cllmate")
    convert_events(write("Type,Began,Deaths,Latitude,Long\nRiver,2020-01-02,3,1,2"), out, event="flood")
    assert "columns used: date=Began, lat=Latitude, lon=Long, deaths=Deaths\n" in caplog.text
    assert "columns not used: Type\n" in caplog.text


def test_one_id_is_one_event_within_a_table_and_across_tables(write, out, caplog):
    def table(name, *rows):
        return write("id,event,date,lat,lon,cause\n" + "\n".join(rows), name)

    flood, hail = "7,flood,2020-01-02,1,2,rain", "8,hail,2020-01-03,1,2,"
    first = table("a.csv", flood, flood, "7,flood,2020-01-02,5,6,", ",fog,2020-01-02,1,2,", hail)
    second = table("b.csv", hail, "7,fog,2021-01-02,1,2,")
    events = convert_events([first, second], out)
    assert [event.id for event in events] == ["1:7/rain", "1:7", "1:7#2", "1:row 4", "1:8", "2:7"]
    assert read_events(out) == events
    assert caplog.text.count("1 rows repeat an earlier row's id") == 2


def test_a_sheet_that_filters_another_adds_nothing_even_without_ids(tmp_path):
    table = pd.DataFrame({"event": ["hail", "hail", "fog"], "date": "2020-01-02", "lat": 1, "lon": 2})
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        table.to_excel(book, sheet_name="All", index=False)
        table[:2].to_excel(book, sheet_name="Hail", index=False)
    assert [event.event for event in read_events(tmp_path / "book.xlsx")] == ["hail", "hail", "fog"]


@pytest.mark.parametrize(
    ("header", "rows", "kept"),
    [
        (
            "Disaster Group,Disaster Subgroup,Disaster Type,Disaster Subtype",
            "Technological,Transport,Road,Road|Natural,Geophysical,Earthquake,Tsunami|Natural,Hydrological,Flood,",
            ["flood"],
        ),
        ("DisNo.,Disaster Subtype", "1,Water|2,Viral disease|3,Landslide (wet)", ["landslide (wet)"]),
        ("disasterNumber,incidentType", "1,Biological|2,Fire|3,Chemical", ["fire"]),
        ("Serial,Event", "1,FIRE|2,ACCIDENT|3,FORESTFIRE", ["forestfire"]),
        ("event,cause", "earthquake,|epidemic,flood|accident,|sismo,", ["flood", "epidemic", "accident"]),
    ],
)
def test_other_disasters_are_left_out_and_counted_but_impacts_are_kept(write, caplog, header, rows, kept):
    file = write(f"date,lat,lon,{header}\n" + "".join(f"2020-01-02,1,2,{row}\n" for row in rows.split("|")))
    assert [event.event for event in read_events(file)] == kept
    assert "2 rows are not weather" in caplog.text


@pytest.mark.parametrize(
    ("header", "cells", "lon", "time"),
    [
        ("BEGIN_DATE,BEGIN_TIME,CZ_TIMEZONE", "05/17/2021,2140,CST-6", -100, "21:40:00-06:00"),
        ("BEGIN_DATE,BEGIN_TIME,CZ_TIMEZONE", "05/17/2021,30,ESt", -74, "00:30:00-05:00"),
        ("BEGIN_DATE,BEGIN_TIME,CZ_TIMEZONE", "05/17/2021,0,GST10", 145, "00:00:00+10:00"),
        ("BEGIN_DATE_TIME,CZ_TIMEZONE", "17-MAY-21 09:00:00,AST", -150, "09:00:00-09:00"),
        ("BEGIN_DATE_TIME,CZ_TIMEZONE", "17-MAY-21 09:00:00,AST", -66, "09:00:00-04:00"),
        ("BEGIN_DATE_TIME,CZ_TIMEZONE", "17-MAY-21 09:00:00,UNK", -66, None),
        ("date,timezone", "2021-05-17 06:00,CST", 114, "06:00:00+08:00"),
        ("date,time,tz", "2021-05-17,9:40 PM,America/New_York", -74, "21:40:00-04:00"),
        ("year,month,day,time,utc_offset", "2021,5,17,12:05 am,5.5", 77, "00:05:00+05:30"),
        ("Tanggal,Jam", "17/05/2021,21.40 WIB", 107, "21:40:00+07:00"),
        ("date,Time (UTC+8)", "2021-05-17,06:00", 114, "06:00:00+08:00"),
        ("date,tz", "2021-05-17T06:00:00.250+05:45,UTC", 85, "06:00:00+05:45"),
        ("timestamp", "20210517T214000Z", 0, "21:40:00+00:00"),
        ("date", "2021-05-17 21:40", 0, None),
        ("date,time,tz", "2021-05-17,21:40:00,3", -97, None),
        ("date,time,tz", "2021-05-17,21:40:00,0", -97, "21:40:00+00:00"),
        ("date,time,tz", "2021-05-17,21:40:00,8", 75, "21:40:00+08:00"),
        ("date,time,tz", "2021-05-17,21:40:00,UTC+3", -97, "21:40:00+03:00"),
        ("date", "2021-05-17T00:00:00.000Z", -100, None),
    ],
)
def test_a_time_with_a_known_zone_is_the_instant_and_the_date_stays_the_sources(write, out, header, cells, lon, time):
    convert_events(write(f"event,lat,lon,{header}\nhail,30,{lon},{cells}"), out)
    (event,) = read_events(out)
    assert (event.date, event.time and event.time.isoformat()) == (date(2021, 5, 17), time and f"2021-05-17T{time}")


def test_a_stamp_in_utc_may_be_of_the_day_after_the_local_date(write):
    (event,) = read_events(write("event,lat,lon,date,timestamp\nhail,30,-100,2021-05-17,2021-05-18T03:40Z"))
    assert (event.date, event.time) == (date(2021, 5, 17), datetime(2021, 5, 18, 3, 40, tzinfo=UTC))


@given(st.text("0129:.-+ TZhpmUC/", max_size=14), st.text("0159:.-+UTC/", max_size=7))
def test_no_time_or_zone_costs_a_row_or_moves_its_date(tmp_path_factory, time, zone):
    file = tmp_path_factory.getbasetemp() / "times.csv"
    file.write_text(f"event,lat,lon,date,time,tz\nhail,1,2,2021-05-17,{time},{zone}")
    assert [event.date for event in read_events(file)] == [date(2021, 5, 17)]


@pytest.mark.parametrize(
    ("header", "cells", "point"),
    [
        ("省,市,县", "四川省,广元市,青川县", (32.58, 105.24)),
        ("省,市", "四川省,广元市", (32.44, 105.82)),
        ("Departamento,Municipio,País", "Antioquia,Medellín,Colombia", (6.25, -75.57)),
        ("Negara,Provinsi,Kabupaten", "Indonesia,Jawa Barat,Garut", (-7.25, 107.9)),
        ("Location,City,State", "Xyzzy Road,Paris,Texas", (33.66, -95.56)),
        ("District,City,Country", "Chaoyang,Beijing,China", (39.9, 116.4)),
        ("District,City", "Baiyun,Guangzhou", (23.12, 113.25)),
        ("Location,City,Country", "Riverside,Jacksonville,USA", (30.33, -81.66)),
        ("Location,City", "Chaoyang,Beijing", (39.9, 116.4)),
        ("Location,City", "Wuhan,Beijing", (39.9, 116.4)),
        ("County,City", "Lamar,Paris", (33.66, -95.56)),
        ("Location,Country Code", "Hyderabad,PK", (25.4, 68.37)),
        ("Location,ISO3", "Cordoba,ESP", (37.89, -4.77)),
        ("Location,Country/Territory", "Cordoba,Spain", (37.89, -4.77)),
        ("Location,Donor,Where", "Hyderabad,Japan,Pakistan", (25.4, 68.37)),
        ("City,Department", "Florencia,Cauca", (1.68, -77.07)),
        ("City,ST", "Portland,ME", (43.66, -70.26)),
        ("City,Oblast", "Kirovsk,Murmansk", (67.61, 33.67)),
        ("City,Region,Department,Wind", "Denver,West,Public Works,NE", (39.74, -104.98)),
        ("City,Country,Region", "Hanoi,Vietnam,Asia", (21.03, 105.85)),
        ("District,Country,Latitude,Longitude", "Kandy,Sri Lanka,0,0", (7.29, 80.63)),
        ("Town,Latitude,Longitude", "Hanoi,-999,-999", (21.03, 105.85)),
        ("CZ_NAME,CZ_TYPE,STATE", "KING AND QUEEN,Z,VIRGINIA", (37.7, -76.9)),
        ("CZ_NAME,CZ_TYPE,STATE", "HOUSTON,C,TEXAS", (31.32, -95.42)),
        ("CZ_NAME,CZ_TYPE,STATE", "NORTHERN QUEENS (ZONE),Z,NY", (40.75, -73.85)),
    ],
)
def test_a_row_is_placed_by_its_narrowest_known_name(write, header, cells, point):
    (event,) = read_events(write(f"event,date,{header}\nflood,2020-01-02,{cells}"))
    assert distance(event.point, point).km < 40
    assert not event.approximate


@pytest.mark.parametrize(
    ("text", "inside"),
    [
        ("event,date,state,country\nfog,2020-01-02,CA,USA", (34.05, -118.24)),
        ("event,date,country\nfog,2020-01-02,Vietnam", (10.8, 106.7)),
        ("event,date,CZ_NAME,CZ_TYPE,STATE\nfog,2020-01-02,SOUTHWEST UTAH,Z,UTAH", (37.7, -113.1)),
        ("event,date,CZ_NAME,CZ_TYPE,STATE\nfog,2020-01-02,SOUTHERN SIERRA NEVADA,Z,CALIFORNIA", (36, -118.4)),
        ("event,date,CZ_NAME,CZ_TYPE,STATE\nfog,2020-01-02,CENTRAL SIERRA,Z,CALIFORNIA", (37.5, -119.3)),
        ("event,date,CZ_NAME,CZ_TYPE,STATE\nfog,2020-01-02,NORTHERN PLAINS,Z,TEXAS", (36, -101.8)),
        ("event,date,location,country\nfog,2020-01-02,Nagano prefecture,Japan", (35.5, 137.8)),
        ("event,date,Prefecture\nfog,2020-01-02,Nagano", (35.5, 137.8)),
        ("event,date,CZ_NAME,CZ_TYPE,STATE\nfog,2020-01-02,COACHELLA VALLEY,Z,CALIFORNIA", (33.7, -116.2)),
        ('{"id": 1, "event": "fog", "date": "2020-01-02", "place": "Sichuan", "causes": []}', (30.66, 104.07)),
    ],
)
def test_an_event_known_only_to_a_state_or_country_is_that_area(write, caplog, text, inside):
    (event,) = read_events(write(text))
    assert event.approximate and event.box.contains(*inside)
    assert "known only to an area" in caplog.text


def test_a_marine_zone_is_not_put_on_land(write):
    with pytest.raises(InputError, match="'ERIE, LAKE ERIE' was not found"):
        read_events(write("event,date,CZ_NAME,CZ_TYPE,STATE\nfog,2020-01-02,ERIE,Z,LAKE ERIE"))


def test_a_region_crops_a_conversion_but_not_what_a_run_reads(write, out, caplog):
    file = write(CLEAN + "fog,2020-01-02,,Madrid,,,")
    assert summary(convert_events(file, out, region="8,102,24,110")) == EXPECTED[:2]
    assert "Left out 4 events outside the region" in caplog.text
    assert len(read_events(file, Box(8, 102, 24, 110))) == 6
    with pytest.raises(InputError, match=r"None of the 6 events.*south, west, north, east"):
        convert_events(file, out, region="70,0,80,10")


def test_every_shared_case_is_right_through_the_command_line(real_data, out):
    cases = json.loads((real_data / "cases" / "expected.json").read_text(encoding="utf-8"))
    cases = [case for case in cases if case["command"] == "events"]
    assert cases
    for case in cases:
        name, expect = case["file"], case["expect"]
        result = CliRunner().invoke(main, ["events", str(real_data / "cases" / name), *case["args"], "--out", str(out)])
        assert result.exit_code == 0, result.output
        first, *_ = events = read_events(out)
        assert (len(events), str(first.date), first.event) == (expect["count"], expect["date"], expect["event"]), name
        if "time" in expect:
            assert first.time == datetime.fromisoformat(expect["time"])
        for event, point in zip(events, expect.get("points", [(expect["lat"], expect["lon"])]), strict=False):
            in_area = expect.get("or_unplaced") and event.approximate and event.box.contains(*point)
            assert in_area or distance(event.point, point).km <= expect.get("km", 1), name


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_large_catalogue_is_converted_and_read_back_in_little_memory(real_data, out):
    program = """if True:
        import sys
        from cllmate import convert_events
        from cllmate.events.readers import read_events
        print(len(convert_events(*sys.argv[1:])), len(read_events(sys.argv[2])))
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    printed = subprocess.check_output([sys.executable, "-c", program, real_data / "us" / "events.csv.gz", out])
    written, read, kilobytes = map(int, printed.split())
    assert (written, read) == (370_356 + 122_753,) * 2  # the rows, and the harms that their README counts
    assert kilobytes < 400_000


def test_a_sheet_with_fewer_renamed_or_reordered_columns_adds_only_its_own_rows(tmp_path):
    table = pd.DataFrame({"event": ["hail", "hail", "fog"], "date": "2020-01-02", "lat": 1, "lon": 2, "cause": "cold"})
    table["deaths"] = 0
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        table[:1][["lon", "lat", "date", "event"]].to_excel(book, sheet_name="Worst", index=False)
        table.to_excel(book, sheet_name="All", index=False)
        table[2:].rename(columns={"lat": "Latitude"}).assign(note="x").to_excel(book, sheet_name="Fog")
        table[2:].assign(deaths=3).drop(columns="cause").to_excel(book, sheet_name="Late", index=False)
    names = [event.event for event in read_events(tmp_path / "book.xlsx")]
    assert names == ["cold", "hail", "cold", "hail", "cold", "fog", "fog", "deaths"]


@pytest.mark.parametrize(
    ("header", "cells", "point"),
    [
        ("Latitude (°S),Longitude (°W)", "23.5,46.6", (-23.5, -46.6)),
        ("Lat °S,lon_west", "23°30',46.6W", (-23.5, -46.6)),
        ("Latitud Sur,Longitud (°O)", "23.5,46.6", (-23.5, -46.6)),
        ("南纬,西经", "23.5,200", (-23.5, 160)),
        ("Breite (°N),Länge (°O)", "-23.5,46.6", (-23.5, 46.6)),
        ("Lat (N/S),Lon (west negative)", "23.5,46.6", (23.5, 46.6)),
        ("Lat (d m s),Lon (-W)", "23 30 0,-46.6", (23.5, -46.6)),
    ],
)
def test_a_headings_hemisphere_is_the_sign(write, header, cells, point):
    assert read_events(write(f"event,date,{header}\nfog,2020-01-02,{cells}"))[0].point == point


@pytest.mark.parametrize("cell", ["-46.6", "46.6E"])
def test_a_cell_that_contradicts_its_headings_hemisphere_is_refused(write, cell):
    with pytest.raises(InputError, match=r"table.csv, row 2.*either hemisphere"):
        read_events(write(f"event,date,lat,Lon (°W)\nfog,2020-01-02,1,{cell}"))


def test_a_region_keeps_an_area_that_overlaps_it(write, out):
    file = write("event,date,country\n" + "".join(f"fog,2020-01-02,{name}\n" for name in ("Vietnam", "Fiji", "Peru")))
    for region, kept in {"18,102,24,110": "vietnam", "-20,-179.5,-15,-170": "fiji", "-9,-76,-8,-75": "peru"}.items():
        assert [event.place for event in convert_events(file, out, region=region)] == [kept]


def test_a_time_may_be_a_fraction_of_the_day_and_one_that_cannot_be_read_is_counted(tmp_path, caplog):
    table = pd.DataFrame(
        {"event": "fog", "date": "2020-01-02", "time": [0.9, 0.25, "dusk"], "tz": 0, "lat": 1, "lon": 2}
    )
    table.to_excel(tmp_path / "table.xlsx")
    table.to_csv(tmp_path / "table.csv")
    for name in "table.xlsx", "table.csv":
        assert [e.time and f"{e.time:%H:%M}" for e in read_events(tmp_path / name)] == ["21:36", "06:00", None]
    assert caplog.text.count("1 rows have a time that cannot be read") == 2
