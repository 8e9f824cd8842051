"""The harm that tables count, as events with amounts."""

import csv
import gzip
import json
from collections import Counter

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from cllmate import InputError, build_graph, convert_events
from cllmate.cli import main
from cllmate.events.harm import HARMS
from cllmate.events.readers import read_events
from cllmate.recipes import load_recipe
from cllmate.recipes.schema import Recipe

DEATHS, INJURIES, DISPLACED, PROPERTY, CROPS = HARMS
FLOOD = {"event": "flood", "date": "2020-01-02", "lat": 1, "lon": 2}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "events.jsonl"


def table_in(folder, *rows, name="table.csv"):
    """Of floods, with these further cells."""
    with (folder / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in (FLOOD, *rows) for key in row))
        writer.writeheader()
        writer.writerows(FLOOD | row for row in rows)
    return folder / name


@pytest.fixture
def table(tmp_path):
    return lambda *rows, **options: table_in(tmp_path, *rows, **options)


def tolls(events):
    """What each flood leads to."""
    by_id = {event.id: event for event in events}
    return [{by_id[id].event: by_id[id].amount for id in event.effects} for event in events if event.event == "flood"]


EMDAT = {"Total Deaths": 12, "No. Injured": 30, "No. Affected": 500, "No. Homeless": 70, "Total Affected": 600}
EMDAT_DAMAGE = {
    "Reconstruction Costs ('000 US$)": 9,
    "Insured Damage ('000 US$)": 700,
    "Total Damage, Adjusted ('000 US$)": 3100,
    "Total Damage ('000 US$)": 2500,
}
DESINVENTAR = {"Deaths": 0, "Missing": 4, "Victims": 90, "Affected": 40, "Relocated": 0, "Evacuated": 60}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            {"INJURIES_DIRECT": 4, "INJURIES_INDIRECT": 1, "DEATHS_DIRECT": 0, "DEATHS_INDIRECT": 2}
            | {"DAMAGE_PROPERTY": "1.2M", "DAMAGE_CROPS": "0.00K"},
            {DEATHS: 2, INJURIES: 5, PROPERTY: 1_200_000},
        ),
        ({"DAMAGE_PROPERTY_NUM": 0, "DAMAGE_CROPS_NUM": 2500, "DEATHS_DIRECT": " "}, {CROPS: 2500}),
        ({"Deaths (direct)": 1, "Deaths (indirect)": 2, "Total deaths": 3}, {DEATHS: 3}),
        ({"Deaths": 3, "Fatalities": 3, "Killed": 3}, {DEATHS: 3}),
        (EMDAT | EMDAT_DAMAGE, {DEATHS: 12, INJURIES: 30, DISPLACED: 570, PROPERTY: 2_500_000}),
        ({"No Injured": 30, "Total Affected": 600}, {INJURIES: 30, DISPLACED: 570}),
        ({"No. Injured": 30, "No. Affected": "", "Total Affected": 30}, {INJURIES: 30}),
        ({"Total Damages, Adjusted ('000 US$)": "1,200"}, {PROPERTY: 1_200_000}),
        ({"total_damage_000_usd": 5, "cropDamageUSD": 1000}, {PROPERTY: 4000, CROPS: 1000}),
        ({"Dead": 26, "Displaced": 3000, "Affected": 9000, "Area": 92615}, {DEATHS: 26, DISPLACED: 3000}),
        (DESINVENTAR | {"Losses $USD": 100, "Losses $Local": 18000}, {DISPLACED: 90, PROPERTY: 100}),
        ({"Losses $USD": 0, "Losses $Local": 18000, "Damages in crops Ha.": 2.5}, {PROPERTY: None, CROPS: None}),
        (
            {"muertos": 0, "hay_muertos": -1, "heridos": 2, "hay_heridos": -1, "hay_afectados": 0},
            {DEATHS: None, INJURIES: 2},
        ),
        ({"Muertos": 1, "Damnificados": 8, "Pérdidas $USD": 70}, {DEATHS: 1, DISPLACED: 8, PROPERTY: 70}),
        (
            {"死亡人数": 2, "受灾人口(万人)": 1.5, "直接经济损失(亿元)": 0.3},
            {DEATHS: 2, DISPLACED: 15_000, PROPERTY: 3e7},
        ),
        ({"fatality_count": 11, "Number of injuries": 1}, {DEATHS: 11, INJURIES: 1}),
        ({"Property damage (M)": 2}, {PROPERTY: 2_000_000}),
        ({"Damage (US$ m)": 2.5}, {PROPERTY: 2_500_000}),
        ({"Economic loss (10,000 yuan)": 3}, {PROPERTY: 30_000}),
        ({"Damage": 3, "Victims": 2, "Affected (households)": 5, "Deaths per 100,000": 1, "Deaths (m)": 1}, {}),
    ],
    ids=lambda value: next(iter(value), ""),
)
def test_each_catalogues_columns_give_each_harm_once_and_in_its_unit(table, cells, expected):
    assert tolls(read_events(table(cells))) == [expected]


@pytest.mark.parametrize(
    ("cells", "amounts"),
    [
        ("2.5K|1.1k|1.2M|3B|.5K|1.125M", [2500, 1100, 1.2e6, 3e9, 500, 1_125_000]),
        ("1,200|1 200|1'200|1\u202f200|1,20,000|1,200,000.50", [1200, 1200, 1200, 1200, 120_000, 1_200_000.5]),
        ("1.200,5|1.200|2,5 Mio. €|1,250 Mio", [1200.5, 1200, 2.5e6, 1.25e6]),
        ("1.200|35", [1200, 35]),
        ("1.200|0.125", [1.2, 0.125]),
        ("$2.5M|US$ 3 million|1e+05|1.5E6|\uff11\uff12|3万", [2.5e6, 3e6, 1e5, 1.5e6, 12, 30_000]),
        ("~50|>100|100+|at least 12|approx. 7|9 people", [50, 100, 100, 12, 7, 9]),
        ("several|Yes", [None, None]),
    ],
)
def test_amounts_as_people_write_them_are_read_without_a_warning(table, caplog, cells, amounts):
    events = read_events(table(*({PROPERTY: cell} for cell in cells.split("|"))))
    assert tolls(events) == [{PROPERTY: amount} for amount in amounts]
    assert "cells have" not in caplog.text


@pytest.mark.parametrize(
    ("cell", "expected", "warning"),
    [
        *((cell, {}, None) for cell in ["", "0", "0.0", "0K", "$0", "unknown", "N/A", "-", "?", "no", "not reported"]),
        *((cell, {}, "negative") for cell in ["-1", "-999.0"]),
        *(
            (cell, {}, "cannot be read")
            for cell in ["K", "3 families", "<5", "1,2,3", "2020-01-02", "9-3", "5%", "inf"]
        ),
        ("9" * 400, {}, "cannot be read"),
        ("10\N{EN DASH}20", {DEATHS: 10}, "lower end"),
        ("1 to 2 thousand", {DEATHS: 1000}, "lower end"),
        ("1,125M", {DEATHS: None}, "thousands or decimals"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_doubtful_amount_is_reported_and_never_costs_its_row(table, caplog, cell, expected, warning):
    assert tolls(read_events(table({"Dead": cell}))) == [expected]
    assert ("1 cells have" in caplog.text) == bool(warning)
    assert not warning or (warning in caplog.text and "under 'Dead' in row 2" in caplog.text)


@given(st.text("0159.,-+ eKM$'", max_size=9) | st.floats() | st.integers() | st.booleans() | st.lists(st.integers()))
def test_no_cell_costs_a_row(tmp_path_factory, cell):
    (file := tmp_path_factory.getbasetemp() / "tolls.json").write_text(json.dumps(FLOOD | {"damage_usd_bn": cell}))
    assert read_events(file)[0].event == "flood"


@given(st.lists(st.integers(1, 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from([0, 2]))
def test_a_column_in_any_locale_reads_back(tmp_path_factory, amounts, marks, decimals):
    rows = [{PROPERTY: f"{amount:,.{decimals}f}".translate(str.maketrans(",.", marks))} for amount in amounts]
    assert tolls(read_events(table_in(tmp_path_factory.getbasetemp(), *rows))) == [{PROPERTY: n} for n in amounts]


def test_a_workbooks_numbers_are_never_in_doubt_and_its_totals_are_no_events(tmp_path, caplog):
    rows = [FLOOD | {"Dead": 2, "Damage (million USD)": 1.125}, {"Dead": 2, "Damage (million USD)": 1.125}]
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame(rows).to_excel(book, sheet_name="Floods")
        pd.DataFrame({"Deaths": [2], "Injuries": [0]}).to_excel(book, sheet_name="Summary")
    assert tolls(read_events(tmp_path / "book.xlsx")) == [{DEATHS: 2, PROPERTY: 1_125_000}]
    assert "rejected" not in caplog.text


def test_a_json_wrapper_with_a_total_is_not_taken_for_a_row(tmp_path):
    (file := tmp_path / "table.json").write_text(json.dumps({"deaths": 3, "data": [FLOOD | {"deaths": 3}, FLOOD]}))
    assert tolls(read_events(file)) == [{DEATHS: 3}, {}]


def test_the_user_names_columns_and_turns_off_one_harm_or_all(table, out):
    file = table({"Deaths": 1, "Lives lost": 4, "Injured": 2, "Repairs (thousand EUR)": 7})

    def converted(*options):
        result = CliRunner().invoke(main, ["events", str(file), "--out", str(out), *options])
        return result.output if result.exit_code else tolls(read_events(out))

    named = ["--column", "deaths=Lives lost", "--column", "property damage=Repairs (thousand EUR)"]
    assert converted(*named, "--column", "injuries=") == [{DEATHS: 4, PROPERTY: 7000}]
    assert converted("--column", "people_displaced=Injured") == [{DEATHS: 1, DISPLACED: 2}]
    assert converted("--no-consequences") == [{}]
    assert "--column deaths names a consequence" in converted("--no-consequences", *named)
    assert "has no column 'Toll'" in converted("--column", "deaths=Toll")


def test_a_recipe_turns_them_off_in_tables_and_their_lines_and_a_stored_one_without_the_key_has_none(table, out):
    convert_events(file := table({"deaths": 3, "cause": "rain"}), out)
    for events in file, out:
        assert build_graph(events=events).effects["flood"] == {DEATHS: 1}
        graph = build_graph(events=events, overrides={"examples.consequences": "false"})
        assert graph.effects == {"flood": {}, "rain": {"flood": 1}}
    stored = load_recipe().model_dump(exclude={"examples": {"consequences"}})
    assert not Recipe.model_validate(stored).examples.consequences


def test_a_harm_has_its_rows_day_and_area_and_follows_from_its_event_alone(table, out):
    row = {"lat": "", "lon": "", "country": "Vietnam", "time": "21:40 UTC", "landslide_trigger": "tropical_cyclone"}
    cause, flood, deaths = convert_events(table(row | {"id": 7, "deaths": 3}), out)
    assert (cause.event, cause.effects, flood.effects, deaths.effects) == ("tropical cyclone", ("7",), (deaths.id,), ())
    assert flood.approximate and flood.time
    assert all(getattr(deaths, key) == getattr(flood, key) for key in ("date", "time", "point", "box", "approximate"))
    assert [json.loads(line)["format"] for line in out.read_text().splitlines()] == [1, 1, 2]
    assert read_events(out) == [cause, flood, deaths]


def test_a_row_that_is_repeated_rejected_or_cropped_leaves_no_toll(table, out):
    row = {"id": 7, "deaths": 3}
    others = [row | {"lat": 2, "deaths": 4}, {"id": 8, "deaths": 5, "lat": 95}, {"id": 9, "deaths": 6, "lat": 50}]
    events = convert_events([table(row, row), table(row, *others, name="more.csv")], out, region="0,0,5,5")
    assert tolls(events) == [{DEATHS: 3}, {DEATHS: 4}]
    assert len(read_events(out)) == 4


def test_a_row_that_is_itself_a_harm_keeps_the_amount_and_does_not_cause_itself(table):
    (event,) = read_events(table({"event": "Deaths", "deaths": 3}))
    assert (event.amount, event.effects) == (3, ())


def test_merged_harms_add_up_under_one_link_unless_their_units_differ(table, tmp_path, out):
    file, merges = table({"deaths": 3, "injuries": 4, PROPERTY: 50}, {"injuries": 1}), tmp_path / "merges.csv"
    merges.write_text("name,into\ndeaths,casualties\ninjuries,casualties")
    events = convert_events(file, out, merge=merges)
    assert (len(events), tolls(events)) == (5, [{"casualties": 7, PROPERTY: 50}, {"casualties": 1}])
    assert build_graph(events=file, merge=merges).effects["flood"] == {"casualties": 2, PROPERTY: 1}
    merges.write_text("name,into\ndeaths,property damage")
    with pytest.raises(InputError, match=r"merges.csv.*both people and money"):
        convert_events(file, out, merge=merges)


@pytest.mark.parametrize("own", [{"amount": "12 mm"}, {"amount": -3, "format": 1}, {"amount": 12.5}])
def test_the_amount_of_a_line_of_format_1_stays_the_users(tmp_path, out, own):
    (file := tmp_path / "mine.jsonl").write_text(json.dumps(FLOOD | {"id": 1, "event": "deaths"} | own))
    (event,) = convert_events(file, out, consequences=False)
    assert event.amount is None
    assert json.loads(out.read_text()).items() >= (own | {"format": 1}).items()


def test_an_amount_is_worded_in_its_unit():
    amounts = [(DEATHS, 1), (DEATHS, 2.4), (INJURIES, 1200), (PROPERTY, 15_300), (CROPS, 2_540_000), (CROPS, 999_999)]
    assert [HARMS[name].worded(amount) for name, amount in amounts] == [
        "1 death",
        "2 deaths",
        "1,200 injured",
        "15,000 in property damage",
        "2.5 million in crop damage",
        "1 million in crop damage",
    ]


def test_the_real_catalogues_keep_their_totals(real_data):
    def total(file, harm):
        return sum(event.amount for event in read_events(file) if event.event == harm)

    noaa = pd.read_csv(file := real_data / "catalogues" / "nyc_flash_floods_1996_2024.csv")
    assert total(file, DEATHS) == noaa.DEATHS_DIRECT.sum() + noaa.DEATHS_INDIRECT.sum() > 0
    assert total(file, PROPERTY) == noaa.DAMAGE_PROPERTY_NUM.sum() > 0
    dartmouth = pd.read_excel(file := real_data / "catalogues" / "FloodArchive.xlsx", engine="openpyxl")
    assert total(file, DISPLACED) == dartmouth.Displaced.sum() > 0


@pytest.mark.slow
def test_the_us_graph_has_the_tables_own_counts(real_data):
    with gzip.open(file := real_data / "us" / "events.csv.gz", "rt") as text:
        injuring = Counter(row["event"] for row in csv.DictReader(text) if row["injuries"] != "0")
    graph = build_graph(events=file)
    assert graph.causes(INJURIES) == injuring
    assert graph.joined.effects["tornado"][INJURIES] == 919
