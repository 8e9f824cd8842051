"""A pandas DataFrame where an event file would be."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cllmate
from cllmate import InputError
from cllmate.events.readers import read_events, save_events
from cllmate.events.record import Event, event_lines
from cllmate.io.dataframes import as_table
from cllmate.io.sheets import TableOptions
from cllmate.news.articles import open_corpus

TABLE = """id,event,date,end_date,lat,lon,place
7,Hail,2021-05-17,,35.1,-97.3,
,Flood,2021-05-18,2021-05-20,36.2,-98.4,Enid
9,Tornado,,,34.0,-99.0,
"""
EXPECTED = [
    Event(id="7", event="hail", date=date(2021, 5, 17), lat=35.1, lon=-97.3),
    Event(
        id="row 2", event="flood", date=date(2021, 5, 18), end_date=date(2021, 5, 20), lat=36.2, lon=-98.4, place="enid"
    ),
]
LINKED = [
    Event(id="a", event="rain", date=date(2021, 5, 17), lat=1, lon=2, effects=("b",), time="2021-05-17T21:40-06:00"),
    Event(id="b", event="flood", date=date(2021, 5, 18), lat=1, lon=2, box=(0, 0, 9, 9), approximate=True),
]


def table(**options):
    return pd.read_csv(io.StringIO(TABLE), **options)


def dated():
    return table(parse_dates=["date", "end_date"])


@pytest.mark.parametrize(
    "frame",
    [
        table,
        dated,
        lambda: table(dtype=str, keep_default_na=False),
        lambda: dated().convert_dtypes(),
        lambda: dated().astype({"lat": "f4"}).convert_dtypes(dtype_backend="pyarrow"),
        lambda: dated().astype({"event": "category", "place": "category", "date": "category", "lat": "f4"}),
        lambda: dated().set_index("date"),
        lambda: dated().set_index("date").rename_axis(None).to_period("D"),
        lambda: dated().set_index(["date", "event"]),
        lambda: dated().set_index("date", drop=False),
        lambda: dated().assign(date=lambda own: own.date.dt.date, id=pd.Series([np.int64(7), None, 9], dtype=object)),
        lambda: dated().assign(date=lambda own: own.date.dt.tz_localize("Asia/Tokyo")).set_axis([30, 20, 20]),
    ],
    ids=str.split("plain dated text nullable arrow categories index periods levels both objects zone"),
)
def test_a_table_as_pandas_holds_it_gives_the_events_of_its_rows(frame, caplog, tmp_path):
    given = frame()
    assert read_events(given) == EXPECTED
    assert "the DataFrame of events: rejected 1 of 3 rows\n  iloc[2]: it has no date" in caplog.text
    assert read_events(save_events(as_table(given, "events"), tmp_path)) == EXPECTED
    pd.testing.assert_frame_equal(given, frame())


def test_an_instant_keeps_its_zone_and_its_local_day():
    stamp = pd.Timestamp("2021-05-17 21:40", tz="America/Chicago")
    (event,) = read_events(pd.DataFrame({"event": "hail", "lat": 35, "lon": -97}, index=[stamp]))
    assert (event.date, event.time) == (date(2021, 5, 17), pd.Timestamp("2021-05-18 02:40Z"))


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, lambda events: pd.read_json(io.StringIO(event_lines(events)), lines=True)]
)
def test_event_lines_keep_their_links_and_areas(frame, tmp_path):
    assert read_events(frame(LINKED)) == LINKED
    assert read_events(save_events(as_table(frame(LINKED), "events"), tmp_path)) == LINKED
    assert cllmate.build_graph(events=frame(LINKED)).effects["rain"] == {"flood": 1}


def test_a_dataframe_is_converted_beside_a_file_and_with_the_same_options(tmp_path):
    (file := tmp_path / "table.csv").write_text(TABLE.replace("event", "what"))
    for _ in range(2):  # the second time replaces its own output
        events = cllmate.convert_events(
            [pd.read_csv(file)[1:], file], tmp_path / "out.jsonl", columns={"event": "what"}
        )
    assert [(event.id, event.event) for event in events] == [
        ("1:row 1", "flood"),
        ("2:7", "hail"),
        ("2:row 2", "flood"),
    ]


def test_news_may_be_a_dataframe():
    frame = pd.DataFrame({"text": ["Hail fell.", None], "title": pd.NA}, pd.to_datetime(["2021-05-17 21:40", None]))
    with open_corpus(as_table(frame, "news"), TableOptions()) as corpus:
        assert [(own.title, own.content, own.day) for own in corpus] == [("", "Hail fell.", date(2021, 5, 17))]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (xr.Dataset({"t2m": 290}), "not this Dataset. If it is the weather, give it as weather="),
        (table().event, "not this Series"),
        (table()[:0], "the DataFrame of events holds no events"),
        (pd.DataFrame(), "holds no events"),
        (table().drop(columns="date"), "no column for the date"),
        (table().assign(date="01/02/2021"), r"iloc\[2\]: the day and month of '01/02/2021' could be swapped"),
    ],
)
def test_what_is_no_table_of_events_is_refused_with_the_cause(given, message):
    with pytest.raises(InputError, match=message):
        cllmate.build_graph(events=given)
