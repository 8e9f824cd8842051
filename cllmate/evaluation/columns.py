"""The scores by name, with their labels, and tables of them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cllmate.evaluation.bootstrap import Estimate
from llava_raster.settings import Settings

MODEL, LLM, ENCODER, SHUFFLED = "model", "LLM alone", "encoder alone", "model, weather shuffled"
BOOSTED, USUAL, UNTUNED = "boosted trees", "usual chance", "untuned VLM"

Scores = dict[str, dict[str, Estimate]]  # forecaster -> metric -> score
Part = str | list[list[str]]  # a paragraph, or a table below its header


class Metric(NamedTuple):
    label: str
    digits: int = 1

    def show(self, estimate: Estimate | None, sign: str = "") -> str:
        """Such as "20.7 (17.9, 23.4)"."""
        if not estimate:
            return "-"
        value, *ends = (f"{n:{sign}z.{self.digits}f}" for n in dict(estimate).values() if n is not None)
        return f"{value} ({', '.join(ends)})" if ends else value


EVENT_SET = {"precision": Metric("Precision"), "recall": Metric("Recall"), "f1": Metric("F1")}
PROBABILITY = {
    "event_brier": Metric("Brier, events", 2),
    "risk_brier": Metric("Brier, risk", 3),
    "roc_auc": Metric("Risk ROC-AUC", 2),
    "hit_rate": Metric("Hit rate", 0),
    "false_alarm_rate": Metric("False-alarm rate", 0),
}
CATEGORY = {
    f"{kind}_{level}": Metric(f"{kind.title()}, {level}")
    for kind in ("phenomena", "consequences")
    for level in ("coarse", "fine")
}
TEXT = {
    "bleu1": Metric("BLEU-1"),
    "bleu2": Metric("BLEU-2"),
    "rouge1": Metric("ROUGE-1"),
    "rouge2": Metric("ROUGE-2"),
    "rouge_l": Metric("ROUGE-L"),
    "meteor": Metric("METEOR"),
    "bertscore": Metric("BERTScore"),
}
PRINTED_TEXT = {f"printed_{name}": metric for name, metric in TEXT.items()}
SKILL = {"skill_any": Metric("Brier skill, any report", 3), "skill_pooled": Metric("Brier skill, pooled", 3)}
KIND_SKILL = {"skill_hazards": Metric("Brier skill, hazards", 3), "skill_harms": Metric("Brier skill, consequences", 3)}
RANKING = {
    "roc_auc": Metric("ROC-AUC, any report", 3),
    "average_precision_any": Metric("Average precision, any report", 3),
    "average_precision_pooled": Metric("Average precision, pooled", 3),
}
LEVELS = {"raised": "Raised risk", "likely": "Likely"}
RATES = {"hit_rate": "hit rate", "false_alarm_rate": "false-alarm rate", "false_alarm_ratio": "false-alarm ratio"}
WARNINGS = {f"{level}_{rate}": Metric(f"{LEVELS[level]}: {RATES[rate]}") for level in LEVELS for rate in RATES}
METRICS = SKILL | KIND_SKILL | RANKING | WARNINGS | EVENT_SET | PROBABILITY | CATEGORY | TEXT | PRINTED_TEXT
HEADLINE = {name: METRICS[name] for name in ("f1", "roc_auc", "phenomena_coarse", "phenomena_fine")}
NAMING = {name: metric for name, metric in HEADLINE.items() if name != "roc_auc"}


class Bin(Settings):
    forecast: float  # the mean probability given
    observed: float  # the share that happened
    count: int


def grid(scores: Scores, metrics: Mapping[str, Metric], sign: str = "") -> list[list[str]]:
    """A header, and a row for each forecaster that has any of `metrics`."""
    rows = [
        [name, *(metric.show(own.get(key), sign) for key, metric in metrics.items())]
        for name, own in scores.items()
        if own.keys() & metrics.keys()
    ]
    return [["", *(metric.label for metric in metrics.values())], *rows]


def escaped(text: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"([\\|<\[])", r"\\\1", " ".join(text.split()))


def markdown(rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(escaped, row)) for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in cells)


def as_markdown(parts: Sequence[Part]) -> str:
    return "\n\n".join(escaped(part) if isinstance(part, str) else markdown(part) for part in parts)
