"""The paper's two tables on the user's data: its baselines (table 1) and its ablations (table 2)."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cllmate.commands.evaluate import evaluate
from cllmate.commands.inputs import Sources
from cllmate.commands.run import run
from cllmate.commands.run_folder import check_report, lend_stages
from cllmate.evaluation.columns import (
    BOOSTED,
    ENCODER,
    HEADLINE,
    LLM,
    METRICS,
    MODEL,
    NAMING,
    PRINTED_TEXT,
    SHUFFLED,
    TEXT,
    UNTUNED,
    Metric,
    Scores,
    grid,
    markdown,
)
from cllmate.evaluation.evaluator import sharing_baselines
from cllmate.evaluation.paper import published
from cllmate.evaluation.predictions import LLM_PREDICTIONS
from cllmate.evaluation.report import REPORT_FILES, Report
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike
from cllmate.models.baselines import BASELINES
from cllmate.recipes import Overrides
from cllmate.weather.readers.memory import WeatherSource

log = logging.getLogger(__name__)

LLAVA_TUNING = "llava-tuning"
ABLATIONS: dict[str, dict[str, object]] = {
    "no-graph": {"stage1.epochs": 0},
    "no-context": {"template.context": False},
    "no-raster": {"template.raster": False},
}


def make_tables(
    recipe: PathLike = "small",
    *,
    out: PathLike,
    events: TableSource | None = None,
    news: TableSource | None = None,
    weather: WeatherSource | None = None,
    sample: bool = False,
    overrides: Overrides = None,
    extract_only: bool = False,
) -> str:
    """Train the recipe and its variants, each in a folder of `out`, and give the tables as Markdown."""
    folder, sources = Path(out), Sources(events, weather, sample, news)
    settings = sources.settings(recipe, overrides)
    overrides = {**(overrides or {}), "split.test_from": settings.split.test_from}  # the runs see the sample as files
    overrides["stage1.epochs"] = settings.stage1.epochs or 1  # the paper's whole method, from which no-graph differs
    check_report(folder, "test", inputs=[recipe, events], also=["tables.md"])
    with sources.open(settings, folder) as (events, weather, _):
        if extract_only:  # which lets a script free the extractor's GPUs
            return ""
    rivals = settings.evaluation
    tuning = {"model.llava": rivals.llava or None, "stage1.epochs": 0, "alignment.examples": 0, "stage2.tower_lr": 0}
    no_bertscore = {"evaluation.bertscore": ""}  # it is slow, and is taken for all of them at the end
    variants = ABLATIONS | {LLAVA_TUNING: tuning}

    with sharing_baselines():
        log.info("Run 1 of %d: the whole recipe", 1 + len(variants))
        run(recipe, out=folder / "full", events=events, weather=weather, overrides=overrides | no_bertscore)
        for number, (name, changes) in enumerate(variants.items(), 2):
            log.info("Run %d of %d: %s", number, 1 + len(variants), name)
            lend_stages(folder / "full", folder / name)
            run(recipe, out=folder / name, events=events, weather=weather, overrides=overrides | changes | no_bertscore)
        others = {name: folder / name for name in variants}
        others |= {_llm_of(name): folder / name / LLM_PREDICTIONS for name in variants if settings.has_encoder}
        inputs: dict[str, Any] = {"events": events, "weather": weather, "out": folder, "vlm": rivals.vlm}
        report = evaluate(
            folder / "full" / "model", **inputs, predictions=others, overrides={"evaluation": rivals.model_dump()}
        )

    baselines = [MODEL, LLAVA_TUNING, _llm_of(LLAVA_TUNING), UNTUNED, BOOSTED, *BASELINES]
    notes = [f"{METRICS[name].label} is missing. {fix}" for name, fix in report.missing.items()]
    if not rivals.llava:
        notes.append(f"{LLAVA_TUNING} starts from the recipe's own backbones, as evaluation.llava names no checkpoint.")
    parts = [
        f"{report.headline}. 95% intervals are in brackets.",
        *_table("1: baselines", report, baselines, ["LLaVA tuning", "top-1 similarity"]),
        *_table("2: ablations", report, [MODEL, ENCODER, *ABLATIONS, SHUFFLED], list(ABLATIONS)),
        *(_of_llms(report) if report.outlook else []),
        *notes,
    ]
    REPORT_FILES.write({folder / "tables.md": (text := "\n\n".join(parts) + "\n")})
    return text


def _table(title: str, report: Report, names: Sequence[str], paper: Sequence[str]) -> list[str]:
    scores = {name: report.scores[name] for name in names if name in report.scores}
    return [
        f"### Table {title}",
        _leading(scores, HEADLINE, "Model's lead in F1", report.differences),
        "On words:",
        markdown(grid(scores, TEXT)),
        "On printed lists, with the paper's rows from its own, larger corpus:",
        markdown(grid(scores | published("CLLMate", *paper), PRINTED_TEXT)),
    ]


def _of_llms(report: Report) -> list[str]:
    scores = {name: report.scores[name] for name in (LLM, *map(_llm_of, ABLATIONS))}
    return [
        f"Above, the model's lead over the {ENCODER} is what the LLM adds. The variants share that encoder, whose "
        "probabilities decide most names. What the graph, the context and the raster add shows in the LLM's own list:",
        _leading(scores, NAMING, "Whole LLM's lead in F1", report.llm_differences),
    ]


def _llm_of(variant: str) -> str:
    return f"{variant}, {LLM}"


def _leading(scores: Scores, metrics: Mapping[str, Metric], label: str, differences: Scores) -> str:
    """With a column of differences in F1 after the first."""
    leads = [label, *(METRICS["f1"].show(differences.get(name, {}).get("f1"), "+") for name in scores)]
    return markdown([[*row[:2], lead, *row[2:]] for row, lead in zip(grid(scores, metrics), leads, strict=True)])
