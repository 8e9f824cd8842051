"""The report's plots, as images that a page can hold."""

import base64
import io

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cllmate.data.cells import ANY
from cllmate.evaluation.bootstrap import Estimate
from cllmate.evaluation.columns import BOOSTED, METRICS, USUAL
from cllmate.evaluation.outlook_report import MIN_REPORTS, OutlookReport
from cllmate.evaluation.report import Report

MIN_BIN = 5  # cases, below which a point of a reliability diagram is mostly chance
BLUE, ORANGE, GREY = "#1769aa", "#d9822b", "#8795a5"
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "cllmate",  # the same report gives the same bytes
    "text.parse_math": False,  # a forecaster's name stays text
}


def plots_of(report: Report) -> dict[str, str | None]:
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        plots = {"f1": f1(report), "reliability": reliability(report), "leads": leads(report)}
        if report.outlook:
            plots |= {"skill": skill(report.outlook), "outlook_reliability": outlook_reliability(report.outlook)}
    return plots


def f1(report: Report) -> str:
    figure = Figure((7, 0.9 + 0.32 * len(report.scores)), layout="constrained")
    axes, scores = figure.subplots(), [own["f1"] for own in report.scores.values()]
    colours = [BLUE, *[GREY] * (len(scores) - 1)]
    axes.barh([name[-40:] for name in report.scores], [s.value for s in scores], xerr=_errors(scores), color=colours)
    axes.set(xlabel="Event-set F1 (%), with its 95% interval")
    axes.invert_yaxis()
    return _svg(figure)


def reliability(report: Report) -> str:
    figure = Figure((7 if report.quiet else 4, 3.5), layout="constrained")
    titles = {"events": "An event, given a report", "report": "A report"}
    if not report.quiet:
        del titles["report"]
    for axes, (kind, title) in zip(figure.subplots(1, len(titles), squeeze=False)[0], titles.items(), strict=True):
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for name, colour in _compared(report).items():
            if bins := [b for b in report.reliability[name].get(kind, []) if b.count >= MIN_BIN]:
                axes.plot([b.forecast for b in bins], [b.observed for b in bins], "o-", color=colour, label=name)
        _finish(axes, title=title, xlabel="Probability given", ylabel="Share that happened")
    return _svg(figure)


def leads(report: Report) -> str | None:
    if len(report.by_lead) == 1:
        return None
    figure = Figure((7, 3.2), layout="constrained")
    second = ("skill_any", report.outlook.by_lead) if report.outlook else ("roc_auc", report.by_lead)
    for axes, (metric, by_lead) in zip(figure.subplots(1, 2), [("f1", report.by_lead), second], strict=True):
        for i, (name, colour) in enumerate(_compared(report).items()):
            if known := {lead: s[name][metric] for lead, s in enumerate(by_lead) if metric in s.get(name, {})}:
                x, scores = [lead + 0.06 * (i - 1) for lead in known], list(known.values())
                axes.errorbar(x, [s.value for s in scores], _errors(scores), fmt="o-", color=colour, label=name)
        _finish(axes, title=METRICS[metric].label, xlabel="Lead (days)", xticks=range(len(by_lead)))
    return _svg(figure)


def skill(outlook: OutlookReport) -> str:
    """Rare events have wide intervals, which are cut off so that the others can be read."""
    events = [name for name, own in outlook.by_event[USUAL].items() if own.reports >= MIN_REPORTS or name == ANY]
    figure = Figure((7, 1.3 + 0.26 * len(events)), layout="constrained")
    (axes := figure.subplots()).axvline(0, color=GREY, linewidth=1)
    for i, (name, colour) in enumerate((compared := _compared_outlooks(outlook)).items()):
        scores = [outlook.by_event[name][event].skill for event in events]
        y = np.arange(len(events)) + 0.3 * i - 0.15 * (len(compared) - 1)
        axes.errorbar([s.value for s in scores], y, xerr=_errors(scores), fmt="o", ms=4, color=colour, label=name)
    values = [outlook.by_event[name][event].skill.value for name in compared for event in events]
    axes.set_xlim(left=max(axes.get_xlim()[0], min([0, *values]) - 0.1))
    axes.set_yticks(range(len(events)), ["any report" if event == ANY else event[:40] for event in events])
    axes.set(xlabel="Brier skill against the usual chance, with its 95% interval", ylim=(len(events) - 0.4, -0.6))
    axes.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside upper center", ncols=2)
    return _svg(figure)


def outlook_reliability(outlook: OutlookReport) -> str:
    figure = Figure((7, 3.5), layout="constrained")
    for axes, (kind, title) in zip(
        figure.subplots(1, 2), {"any": "Any report", "names": "All names"}.items(), strict=True
    ):
        axes.axline((0.1, 0.1), (1, 1), linestyle=":", color=GREY)
        least = 0.01
        for name, colour in (_compared_outlooks(outlook) | {USUAL: GREY}).items():
            bins = [b for b in outlook.reliability[name][kind] if b.count * b.observed >= MIN_BIN and b.forecast]
            if bins:
                axes.plot([b.forecast for b in bins], [b.observed for b in bins], "o-", ms=3, color=colour, label=name)
                least = min(least, *(min(b.forecast, b.observed) for b in bins))
        axes.set(xscale="log", yscale="log", xlim=(least / 2, 1.1), ylim=(least / 2, 1.1))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
            axis.set_ticks([], minor=True)
        _finish(axes, title=title, xlabel="Chance given", ylabel="Share that was reported")
    return _svg(figure)


def _compared(report: Report) -> dict[str, str]:
    colours = {report.subject: BLUE, report.rival: ORANGE, "climatology": GREY}
    return {name: colour for name, colour in colours.items() if name in report.scores}


def _compared_outlooks(outlook: OutlookReport) -> dict[str, str]:
    return {outlook.subject: BLUE} | ({BOOSTED: ORANGE} if BOOSTED in outlook.scores else {})


def _errors(scores: list[Estimate]) -> list[list[float]]:
    ends = [s.low for s in scores], [s.high for s in scores]
    return [[0 if end is None else abs(end - s.value) for end, s in zip(side, scores, strict=True)] for side in ends]


def _finish(axes: Axes, **labels: object) -> None:
    axes.set(**labels)
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
    else:
        axes.text(0.5, 0.6, "not forecast", ha="center", transform=axes.transAxes)


def _svg(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return embedded(svg, "image/svg+xml")


def embedded(file: io.BytesIO, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
