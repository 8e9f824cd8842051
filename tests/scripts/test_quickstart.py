"""scripts/quickstart.sh, with tiny backbones on a part of the sample."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import show_outbreak

import cllmate
from cllmate.evaluation.bootstrap import Estimate
from cllmate.evaluation.report import Report

pytestmark = pytest.mark.slow

OKLAHOMA = "33.5,-100.5,36.5,-93.5"


@pytest.fixture(scope="module")
def quickstart(tiny, tmp_path_factory):
    """The run's folder, and what was printed. It installs nothing."""
    root = tmp_path_factory.mktemp("quickstart")
    shutil.copytree(Path(show_outbreak.__file__).parent, root / "scripts")
    (root / "scripts" / "setup.sh").write_text(f'PATH="{Path(sys.executable).parent}:$PATH"')
    small = {"split.train_from": "2009-04-01", "split.test_from": None, "split.test_to": "2010-05-31"}
    small |= {"region": OKLAHOMA, "stage2.max_steps": 1, "evaluation.examples": 30, "encoder.min_reports": 10}
    command = ["bash", "scripts/quickstart.sh", *(f"--set={key}={value}" for key, value in (tiny | small).items())]
    done = subprocess.run([*command, "--out", "run"], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return root / "run", done.stdout


def test_it_tests_2010_and_writes_the_bulletin_of_the_outbreak(quickstart):
    run, printed = quickstart
    assert str(Report.found_in(run).recipe.split.test_from) == "2010-01-01"
    assert "2010-05-10, which is in the test period" in printed
    assert "simulated" not in printed
    assert "tornado" in (run / "outbreak.html").read_text()


def test_the_maps_show_the_models_chances_beside_the_tables_tornadoes(quickstart):
    run, printed = quickstart
    inside = "33.5 <= latitude <= 36.5 and -100.5 <= longitude <= -93.5"
    table = pd.read_csv(run / "sample/events.csv").query(f"date == '2010-05-10' and event == 'tornado' and {inside}")
    counts = table[["latitude", "longitude"]].round().value_counts()
    chance = cllmate.hindcast(run, run / "sample", "2010-05-10", "2010-05-10").chance.sel(event="tornado").squeeze()
    for lat in 34, 35, 36:
        (row,) = (line.replace(".", "0").split()[2:] for line in printed.splitlines() if line.startswith(f"{lat} N"))
        chances = [round(100 * value) for value in chance.sel(latitude=lat).values]
        assert list(map(int, row)) == chances + [counts.get((lat, lon), 0) for lon in range(-100, -93)]
    (totals,) = (line.split("|") for line in printed.splitlines() if line.startswith("| tornado "))
    assert (float(totals[3]), int(totals[4])) == (round(chance.sum().item(), 1), len(counts))


@pytest.mark.parametrize(
    ("lead", "answer"),
    [
        ({"value": 0.02, "low": 0.01, "high": 0.03}, "Yes. Its lead is +0.020 (+0.010, +0.030)"),
        ({"value": 0.02, "low": -0.01, "high": 0.05}, "Not clearly"),
        ({"value": -0.02, "low": -0.03, "high": -0.01}, "No. Its lead is -0.020"),
        ({"value": 0.02}, "The period is too short"),
    ],
)
@pytest.mark.parametrize(("rival", "name"), [("usual chance", "climatology"), ("boosted trees", "the boosted trees")])
def test_the_verdict_follows_the_report(quickstart, rival, name, lead, answer):
    outlook = Report.found_in(quickstart[0]).outlook
    outlook.differences[rival]["skill_pooled"] = Estimate(**lead)
    assert f"Did it beat {name}? {answer}" in show_outbreak.verdict(outlook)
