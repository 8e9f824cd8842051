"""Outlooks scored on every cell and day, and the files of other systems."""

from datetime import date, timedelta

import numpy as np
import pytest
import xarray as xr
from sklearn.metrics import average_precision_score, roc_auc_score

from cllmate import InputError
from cllmate.data.cells import CellReports
from cllmate.evaluation.outlook_file import OutlookFile
from cllmate.evaluation.outlook_scorer import Tally, scored_outlooks, weeks
from cllmate.geo.lattice import Lattice
from cllmate.models.outlook import Outlook

LATTICE, EVENTS = Lattice(north=36, west=-2, rows=3, columns=4, spacing=1.0), ("any", "hail", "flash flood")
DAYS = [date(2020, 1, 6) + timedelta(i) for i in range(140)]
RANDOM = np.random.default_rng(0)
CHANCE = (RANDOM.random((140, 3, 3, 4)) ** 4).astype(np.float32)
TRUTH = (RANDOM.random(CHANCE.shape) < CHANCE).astype(np.float32)
USUAL = np.full_like(CHANCE, 0.2)
CELLS = CellReports(LATTICE, EVENTS, {"train": DAYS[:1]}, 1, 5, {DAYS[0]: np.array([0])}, {})


def report_of(chance, truth=TRUTH, usual=USUAL, events=EVENTS, trees=None, scored=EVENTS):
    days, tallies = DAYS[: len(truth)], {}
    given = {"model": (chance, events), "boosted trees": (usual if trees is None else trees, scored)}
    for name, (maps, names) in (given | {"usual chance": (usual, scored)}).items():
        tallies[name] = Tally(scored)
        for week in weeks(days):
            own = list(map(days.index, week))
            outlook = Outlook(LATTICE, names, week, [0] * len(own), maps[own], usual[own], least=0.02)
            tallies[name].add(outlook, truth[own], usual[own])
    return scored_outlooks([tallies], days, 0.02).report


def test_scores_are_those_of_all_known_cell_days_at_once():
    truth = TRUTH.copy()
    truth[:9, :, 0], truth[20:30, 2] = np.nan, np.nan
    report, known = report_of(CHANCE, truth), np.isfinite(truth)
    scores = {key: own.value for key, own in report.scores["model"].items()}
    for kind, events in {"any": np.s_[:, :1], "pooled": np.s_[:, 1:]}.items():
        chance, happened = (maps[events][known[events]] for maps in (CHANCE, truth))
        skill = 1 - ((chance - happened) ** 2).sum() / ((0.2 - happened) ** 2).sum()
        assert scores[f"skill_{kind}"] == pytest.approx(skill, abs=1e-6)
        assert scores[f"average_precision_{kind}"] == pytest.approx(average_precision_score(happened, chance), abs=3e-3)
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(truth[:, 0][known[:, 0]], CHANCE[:, 0][known[:, 0]]), 1e-3)

    flood = report.by_event["model"]["flash flood"]
    assert (report.cases, flood.cases) == (140 * 12 - 9 * 4, 130 * 12 - 9 * 4)
    assert flood.brier == pytest.approx(np.nanmean((CHANCE - truth)[:, 2] ** 2))
    assert flood.usual_brier == pytest.approx(np.nanmean((0.2 - truth)[:, 2] ** 2))
    assert 0 < flood.skill.low < flood.skill.value < flood.skill.high
    assert report.differences_by_event["usual chance"]["flash flood"] == flood.skill


def test_warnings_are_counted_at_the_levels_of_bulletins():
    usual, truth = np.full((1, 3, 1, 5), 0.005, np.float32), np.zeros((1, 3, 1, 5), np.float32)
    usual[0, 0], chance = 0.08, usual.copy()
    chance[0, 0, 0] = 0.2, 0.12, 0.09, 0.09, 0.17  # raised and likely; likely; neither; neither; both
    chance[0, 1, 0] = 0.005, 0.015, 0.03, 0.005, 0.15  # thrice the usual but too slight; raised; and likely too
    truth[0, 0, 0], truth[0, 1, 0] = (1, 0, 1, 1, 0), (1, 0, 1, 0, 0)
    report = report_of(chance, truth, usual)
    of_any, hail, _ = report.by_event["model"].values()

    assert dict(of_any.raised) == {"hits": 1, "false_alarms": 1, "misses": 2}
    assert dict(of_any.likely) == {"hits": 1, "false_alarms": 2, "misses": 2}
    assert dict(hail.raised) == {"hits": 1, "false_alarms": 1, "misses": 1}
    assert dict(hail.likely) == {"hits": 0, "false_alarms": 1, "misses": 2}
    of_places = (
        report.scores["model"][f"raised_{key}"] for key in ("hit_rate", "false_alarm_rate", "false_alarm_ratio")
    )
    assert [own.value for own in of_places] == pytest.approx([200 / 3, 50, 100 / 3])
    bins = [(b.forecast, b.observed, b.count) for b in report.reliability["model"]["any"]]
    np.testing.assert_allclose(bins, [(0.09, 1, 2), (0.145, 0, 2), (0.2, 1, 1)], 1e-6)
    assert "too short to tell" in report.trust


def test_events_are_matched_by_name_and_what_is_lacking_is_the_usual_chance():
    chance = CHANCE[:, [0, 2, 1]]
    chance[:7, 0] = np.nan
    report = report_of(chance, events=("any", "flash flood", "fog"))
    assert report.lacking == {"model": (7 + 140) * 12}
    assert report.by_event["model"]["hail"].skill.value == 0
    assert report.by_event["model"]["flash flood"].brier == pytest.approx(((CHANCE - TRUTH)[:, 2] ** 2).mean())


def test_the_report_trusts_only_what_clearly_beats_the_usual_chance():
    chance, truth = CHANCE.copy(), TRUTH.copy()
    chance[:, 2], truth[:, 2] = 0, 0  # perfect, but about an event that was never reported
    assert report_of(chance, truth).trust == (
        "Trust the model over the usual chance for whether anything is reported, and for hail. It shows no clear skill "
        "for the other 1 of 2 events. Against the boosted trees, its skill is above theirs for any report, and above "
        "theirs over all names."
    )
    shifted = report_of(CHANCE[::-1], trees=CHANCE).trust
    assert shifted.startswith("Do not rely on the model")
    assert "below theirs for any report" in shifted


def test_hazards_and_consequences_are_also_pooled_apart():
    assert "hazards" not in report_of(CHANCE).table()
    names = "any", "hail", "injuries"
    report = report_of(CHANCE, events=names, scored=names)
    for kind, event in {"hazards": 1, "harms": 2}.items():
        skill = 1 - ((CHANCE - TRUTH)[:, event] ** 2).sum() / ((0.2 - TRUTH[:, event]) ** 2).sum()
        assert report.scores["model"][f"skill_{kind}"].value == pytest.approx(skill, abs=1e-6)
        assert f"{skill:.3f}" in report.table()


def test_a_usual_name_that_the_period_lacks_is_pointed_out():
    truth = TRUTH.copy()
    truth[:, 2] = 0
    assert "no report of flash flood, though many are usual" in report_of(CHANCE, truth).table()
    assert not report_of(CHANCE, truth, usual=USUAL / 100).notes


def clean():
    axes = {"time": np.array(DAYS[:9], "M8[s]"), "event": list(EVENTS)}
    axes |= {"latitude": [36.0, 35, 34], "longitude": [-2.0, -1, 0, 1]}
    return xr.Dataset({"chance": (list(axes), CHANCE[:9].copy())}, axes)


def read(outlook, folder):
    outlook.to_netcdf(folder / "theirs.nc")
    return OutlookFile(folder / "theirs.nc", CELLS, DAYS[:9]).outlook(None, DAYS[:9]).chance


@pytest.mark.parametrize(
    "saved",
    [
        lambda d: d.sortby("latitude").assign_coords(longitude=d.longitude % 360).sortby("longitude"),
        lambda d: d.transpose("event", "longitude", "latitude", "time").isel(event=[2, 0, 1], time=np.s_[::-1]),
        lambda d: d.assign_coords(event=["Any", "HAIL", " Flash  Flood"], time=d.time + np.timedelta64(12, "h")),
        lambda d: d.assign_coords(event=d.event.astype("S")).rename(latitude="Lat", longitude="lon", chance="CHANCE"),
        lambda d: d.reindex(latitude=[38, 37, 36, 35, 34], event=[*EVENTS, "fog"]).expand_dims(member=[0]),
        lambda d: d.reindex(longitude=range(-180, 181)),
        lambda d: d.convert_calendar("noleap").assign_coords(latitude=d.latitude.astype("f4") + 1e-5),
    ],
    ids=["0 to 360", "order", "case and noon", "bytes and other names", "more", "global", "calendar and rounding"],
)
def test_an_outlook_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    np.testing.assert_array_equal(read(saved(clean()), tmp_path), CHANCE[:9])


def test_a_part_of_an_outlook_leaves_the_rest_missing(tmp_path):
    expected = np.full_like(CHANCE[:9], np.nan)
    expected[2:4, 1, :, 1:] = CHANCE[2:4, 1, :, 1:]
    part = clean().isel(time=[2, 3], event=1, longitude=np.s_[1:])
    np.testing.assert_array_equal(read(part, tmp_path), expected)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (lambda d: d * 100, "Divide percentages"),
        (lambda d: d.assign(chance=d.chance.assign_attrs(units="%")), "in percent"),
        (lambda d: d.where(d.latitude > 34, -999), "chance of -999"),
        (lambda d: d.assign_coords(latitude=d.latitude + 0.5), "latitude 36.5.*multiples of 1 degrees"),
        (lambda d: d.assign_coords(latitude=d.latitude - 20), "none of the region's cells"),
        (lambda d: d.assign_coords(time=d.time + np.timedelta64(9, "D")), "none of the days from 2020-01-06"),
        (lambda d: d.assign_coords(time=range(9)), "not dates"),
        (lambda d: d.assign_coords(event=list("abc")), "none of the events"),
        (lambda d: d.assign_coords(event=["any", "hail", "Hail"]), "event hail twice"),
        (lambda d: d.expand_dims(member=[0, 1]), "further dimension, member"),
        (lambda d: d.rename(chance="p"), "has no chance"),
        (lambda d: d * np.nan, "only missing values"),
    ],
)
def test_a_bad_outlook_is_named_with_the_cause(tmp_path, saved, message):
    with pytest.raises(InputError, match=f"theirs.nc.*{message}"):
        read(saved(clean()), tmp_path)


def test_a_file_that_is_not_netcdf_is_refused(tmp_path):
    (file := tmp_path / "theirs.nc").write_text("date,chance")
    with pytest.raises(InputError, match="cannot be read as an outlook"):
        OutlookFile(file, CELLS, DAYS)


def test_the_verdict_says_so_when_an_outlook_is_worse_than_the_usual_chance():
    assert "clearly worse than the usual chance" in report_of(1 - CHANCE).trust
    assert "clearly worse" not in report_of(CHANCE).trust
