"""Event files, dates and the causal graph."""

import json
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cllmate import InputError, convert_events
from cllmate.events import readers
from cllmate.events.graph import CausalGraph
from cllmate.events.readers import read_events
from cllmate.events.record import Event
from cllmate.io import records
from cllmate.io.dates import parse_day

WHERE = {"time": "2018/4/17", "location": "Harbour City", "coordinate": "20.0, 110.0, 25.0, 115.0"}
AUTHORS = {
    "0": {"event": "Heavy  Rain", **WHERE, "cause": [1], "caused by": [], "news_id": 7, "image_path": "0.png"},
    "1": {"event": "flooding", **WHERE, "cause": [], "caused by": []},
    "2": {"event": "road closure", **WHERE, "cause": [404], "caused by": [1]},
}
LINE = {"id": 1, "event": "fog", "date": "2020-01-02", "place": "bay", "lat": 1.5, "lon": 2, "causes": []}


@pytest.fixture
def write(tmp_path):
    def write(text, name="events.json"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def test_the_authors_file_becomes_event_lines(write, tmp_path, caplog):
    out = tmp_path / "events.jsonl"
    events = convert_events(write(json.dumps(AUTHORS, indent=2)), out)
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert lines[0] == {
        "id": "0",
        "event": "heavy rain",
        "date": "2018-04-17",
        "place": "harbour city",
        "lat": 22.5,
        "lon": 112.5,
        "box": [20, 110, 25, 115],
        "causes": ["1"],
        "article": 7,
        "format": 1,
    }
    assert [line["causes"] for line in lines] == [["1"], ["2"], []]  # from either end, and not to 404
    assert "left out 1 causal links" in caplog.text
    assert read_events(out) == events


def test_ids_of_several_files_stay_apart(write, tmp_path):
    files = [write(json.dumps(AUTHORS), name) for name in ("a.json", "b.json")]
    convert_events(files, tmp_path / "both.jsonl")
    assert CausalGraph.from_events(read_events(tmp_path / "both.jsonl")).effects["heavy rain"] == {"flooding": 2}
    with pytest.raises(InputError, match="also an input"):
        convert_events(files, files[0])


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff\r\n{json.dumps(LINE)}\r\n\r\n",
        json.dumps([LINE], indent=1),
        json.dumps({key.upper(): value for key, value in LINE.items()}),
        json.dumps(
            LINE | {"id": 1.0, "event": " FOG ", "date": "2020/1/2 06:00", "lat": "1.5", "causes": None, "end_date": ""}
        ),
    ],
)
def test_files_as_people_save_them_read_the_same(write, text):
    assert read_events(write(text)) == [Event(id="1", event="fog", date=date(2020, 1, 2), place="bay", lat=1.5, lon=2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no events"),
        ("id,event\n1,fog", "not JSON"),
        ("[" * 100_000, "nested over 200 deep"),
        (json.dumps(LINE | {"place": "é"}, ensure_ascii=False).encode("cp1252"), "not UTF-8"),
        ('{"0": {"event": "a"}, "0": {"event": "b"}}', "'0' comes twice"),
        (json.dumps(LINE) * 2, "'1' is used twice"),
        ("\n\n" + json.dumps(LINE | {"date": "01/02/2020"}), "line 3: date.*YYYY-MM-DD"),
        (json.dumps(LINE | {"lat": 120}), "lat"),
        (json.dumps(LINE | {"lat": float("nan")}), "lat is missing"),
        (json.dumps(LINE | {"event": " "}), "no name"),
        (json.dumps(LINE | {"event": "\x1b[2J"}), "control characters"),
        (json.dumps(LINE | {"end_date": "2019-01-01"}), "before date"),
        (json.dumps(LINE | {"box": [10, 30, 12, 32]}), "outside box"),
        (json.dumps(LINE)[:-1] + ', "notes": ' + "[" * 300 + "]" * 300 + "}", "nested over 200 deep"),
        (json.dumps(LINE | {"notes": "\ud800"}), "line 1: the key 'notes'"),
        (json.dumps(LINE | {"format": 3}), "format"),
        (json.dumps({"5": AUTHORS["1"] | {"coordinate": "110, 20, 115, 25"}}), "event 5.*south, west, north, east"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_file_is_refused_by_name_and_cause(write, text, message):
    with pytest.raises(InputError, match=f"events.json.*{message}"):
        read_events(write(text))


@pytest.mark.parametrize(
    "own",
    [
        {"time": "evening", "approximate": "yes", "model_extra": {"a": [1, None]}},
        {"time": "2020-01-02T06:00:00", "approximate": True},
        {"time": "2020-03-04T06:00:00+08:00", "end_date": "9999-12-31"},
        {"time": 1577944800, "notes": json.loads("[" * 190 + "]" * 190)},
    ],
    ids=lambda own: str(own["time"]),
)
def test_stored_lines_keep_keys_of_their_own_even_under_our_names(write, tmp_path, own):
    stored = LINE | {"id": "1", "format": 1} | own
    (event,) = convert_events(write(json.dumps(stored)), out := tmp_path / "out.jsonl")
    assert (event.time, event.approximate) == (None, None)
    assert json.loads(out.read_text()) == stored


def test_a_line_may_give_its_instant(write):
    (event,) = read_events(write(json.dumps(LINE | {"time": "2020-01-02T21:40-06:00", "deaths": 3})))
    assert (event.date, event.time, event.deaths) == (date(2020, 1, 2), datetime(2020, 1, 3, 3, 40, tzinfo=UTC), 3)


def test_cropping_drops_links_to_events_outside_and_event_lines_cannot_be_renamed(write, tmp_path):
    file = write(json.dumps([LINE | {"causes": [2, 3]}, LINE | {"id": 2}, LINE | {"id": 3, "lat": 50}]))
    events = convert_events(file, tmp_path / "out.jsonl", region="0,0,5,5")
    assert [(event.id, event.effects) for event in events] == [("1", ("2",)), ("2", ())]
    with pytest.raises(InputError, match="without --event"):
        convert_events(file, tmp_path / "out.jsonl", event="flood")


def test_an_oversized_file_is_refused(write, monkeypatch):
    monkeypatch.setattr(records, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="is over"):
        read_events(write(json.dumps(LINE)))


json_values = st.recursive(st.none() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=5)


@given(st.sampled_from([LINE, AUTHORS["0"] | {"id": 0}]), st.sampled_from(sorted(readers.KEYS)), json_values)
def test_any_value_in_any_key_is_read_or_refused_clearly(tmp_path_factory, record, key, value):
    file = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    file.write_text(json.dumps(record | {key: value}))
    try:
        assert len(read_events(file)) == 1
    except InputError as error:
        assert "fuzzed.jsonl" in str(error)


@given(st.dates(date(1900, 1, 1)), st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%Y.%m.%d", "%d %b %Y", "%B %d, %Y"]))
def test_unambiguous_dates_read_back(day, spelling):
    assert parse_day(day.strftime(spelling)) == parse_day(f"{day.year}/{day.month}/{day.day}") == day


def test_the_real_file_has_its_published_counts(real_data):
    events = read_events(real_data / "events" / "dataset_cllmate.json")
    graph = CausalGraph.from_events(events)
    # 1,551 names, two of which differ only in spacing; 2,048 pairs under "cause", and one only under "caused by".
    assert (len(events), len(graph.effects), graph.edges) == (7747, 1550, 2049)


def graph_of(links):
    events = []
    for i, (cause, effect) in enumerate(links):
        events.append(Event(**LINE | {"id": f"c{i}", "event": cause, "causes": [f"e{i}"]}))
        events.append(Event(**LINE | {"id": f"e{i}", "event": effect}))
    return CausalGraph.from_events(events)


def test_the_text_walks_breadth_first_through_cycles_and_components():
    links = [("Rain", "flood"), ("rain", "flood"), ("rain", "slide"), ("flood", "jam"), ("jam", "rain"), ("fog", "fog")]
    graph = graph_of(links)
    assert graph.effects["rain"] == {"flood": 2, "slide": 1}
    assert graph.text().splitlines() == [
        "rain can cause flood and slide.",
        "flood can cause jam.",
        "slide has no reported consequence.",
        "jam can cause rain.",
        "fog can cause fog.",
    ]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 60)), max_size=200))
def test_stage_one_states_every_link_once(links):
    graph = graph_of([(f"n{a}", f"n{b}") for a, b in links])
    stated = []
    for talk in graph.conversations():
        cause, effects = next(iter(talk.answers)).removesuffix(".").split(" can cause ")
        stated += [(cause, effect) for effect in effects.replace(" and ", ", ").split(", ")]
    assert sorted(stated) == sorted({(f"n{a}", f"n{b}") for a, b in links})
    assert sorted(graph.walk()) == sorted({f"n{node}" for link in links for node in link})
