"""Print a model's outlook of the sample's tornado outbreak beside what was reported, and whether it beat the baselines.

Usage: python scripts/show_outbreak.py RUN_FOLDER, after `cllmate run --sample --out RUN_FOLDER`
"""

import sys
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
import xarray as xr

import cllmate
from cllmate.data.cells import ANY
from cllmate.data.sample import EVENTS, WEATHER
from cllmate.data.splits import period_of
from cllmate.evaluation.bootstrap import Estimate
from cllmate.evaluation.columns import BOOSTED, METRICS, MODEL, USUAL, markdown
from cllmate.evaluation.outlook_report import OutlookReport
from cllmate.evaluation.report import Report
from cllmate.events.readers import read_events
from cllmate.events.record import Event
from cllmate.geo.lattice import Lattice

OUTBREAK, HAZARD = date(2010, 5, 10), "tornado"
LISTED = 7  # events
POOLED = "skill_pooled"


def with_reports(outlook: xr.Dataset, events: Sequence[Event], lattice: Lattice) -> xr.Dataset:
    """A day's `outlook`, with the number of `reports` of each event in each cell."""
    reports = xr.zeros_like(outlook.chance, int)
    for event in events:
        row, column = lattice.cell_of(*event.point)
        reports[np.isin(outlook.event, [ANY, event.event]), row, column] += 1
    return outlook.assign(reports=reports)


def maps(hazard: xr.Dataset) -> str:
    """The chance in each cell, and beside it the reports. A cell with no outlook is a question mark."""

    def line(label: str, *sides: Sequence[float]) -> str:
        cells = ([("?" if np.isnan(value) else str(round(value) or ".")).rjust(4) for value in own] for own in sides)
        return label.rjust(4) + "    ".join(map("".join, cells))

    west, name = -hazard.longitude.values, hazard.event.item()
    labels = (f"{lat:g} N" for lat in hazard.latitude.values)
    rows = map(line, labels, 100 * hazard.chance.values, hazard.reports.values, strict=True)
    titles = f"     Chance of {name}, %".ljust(4 * len(west) + 9) + f"Reports of {name}"
    return "\n".join([titles, line("W", west, west), *rows])


def totals(outlook: xr.Dataset) -> str:
    """For the events that were most expected or most reported, the cells that have one."""
    cells = outlook.assign(reports=outlook.reports > 0).sum(["latitude", "longitude"]).to_dataframe()
    leading = cells[["chance", "reports"]].max(axis=1).nlargest(LISTED).index
    rows = [
        ["any report" if name == ANY else name, f"{own.usual:.1f}", f"{own.chance:.1f}", f"{own.reports}"]
        for name, own in cells.loc[leading].iterrows()
    ]
    return markdown([["cells with", "usually", "expected by the model", "reported"], *rows])


def verdict(report: OutlookReport) -> str:
    def answer(lead: Estimate) -> str:
        if lead.low is None or lead.high is None:
            return "The period is too short to tell."
        return "Yes." if lead.low > 0 else "No." if lead.high < 0 else "Not clearly: they are within noise."

    show = METRICS[POOLED].show
    skill = show(report.scores[MODEL][POOLED])
    lines = [f"Over all {report.days} test days, the model's pooled Brier skill is {skill}, with its 95% interval."]
    for name, rival in ("climatology", USUAL), ("the boosted trees", BOOSTED):
        lead = report.differences[rival][POOLED]
        lines.append(f"Did it beat {name}? {answer(lead)} Its lead is {show(lead, '+')}.")
    return "\n".join(lines)


def main(run: Path) -> None:
    if not (report := Report.found_in(run)) or not (sample := run / "sample").is_dir():
        sys.exit(f"{run} holds no run of the sample. Make one with `cllmate run quick --sample --out {run}`.")
    if not report.outlook:
        print("This model has no encoder, and so no outlook to show.")
        return
    recipe = report.recipe
    outlook = cllmate.hindcast(run, sample / WEATHER, OUTBREAK, OUTBREAK)[["chance", "usual"]].squeeze("time")
    events = [e for e in read_events(sample / EVENTS) if e.date == OUTBREAK and recipe.region.contains(*e.point)]
    outlook = with_reports(outlook, events, recipe.lattice)
    tested = "in" if period_of(OUTBREAK, recipe.split) == "test" else "NOT in"
    parts = [
        f"The Oklahoma tornado outbreak of {OUTBREAK}, which is {tested} the test period. The model reads that day's "
        "observed weather.\nOklahoma City lies at 35.5 N, 97.5 W.",
        *([maps(outlook.sel(event=HAZARD))] if HAZARD in outlook.event else []),
        totals(outlook),
        verdict(report.outlook),
    ]
    print("\n\n".join(parts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
