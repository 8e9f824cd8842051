"""The scores of a model and its rivals on one period, as data and as text."""

from pathlib import Path
from typing import Literal, Self

import pandas as pd
from pydantic import Field

from cllmate.data.splits import Period
from cllmate.evaluation.columns import (
    BOOSTED,
    EVENT_SET,
    METRICS,
    SHUFFLED,
    USUAL,
    Bin,
    Part,
    Scores,
    as_markdown,
    grid,
)
from cllmate.evaluation.outlook_report import TOO_SHORT, OutlookReport, standing, titled
from cllmate.io.inline import inline_html
from cllmate.io.outputs import OutputFiles
from cllmate.recipes.schema import ResolvedRecipe
from llava_raster.settings import Settings

REPORT_JSON, REPORT_HTML = "report.json", "report.html"
REPORT_FILES = OutputFiles("a report")

PERFECT_WEATHER = "Scores at lead 0 use the day's own weather, so they assume a perfect weather forecast."


class EventCounts(Settings):
    reported: int
    named: int
    hits: int


class Report(Settings):
    """The first forecaster is the subject: the model, or else the first predictions file."""

    format: Literal[1, 2] = 2
    period: Period
    simulated: bool
    examples: int  # with events, at lead 0
    quiet: int
    outlook: OutlookReport | None = None  # if the recipe has an encoder
    scores: Scores  # at lead 0
    differences: Scores  # the subject's score less each other forecaster's, with paired intervals
    llm_differences: Scores = Field(default_factory=dict)  # likewise, of the LLM alone and those of other runs
    by_lead: list[Scores]
    by_event: dict[str, dict[str, EventCounts]]  # forecaster -> name -> counts, for the most reported names
    reliability: dict[str, dict[str, list[Bin]]]  # forecaster -> "events" or "report" -> bins
    threshold: float | None  # the model's, from which its risk counts as raised
    notes: tuple[str, ...] = ()  # on what the forecasters learned from, where that differs or is not the usual
    missing: dict[str, str]  # metric -> why, and the fix
    left_out: dict[str, int]
    recipe: ResolvedRecipe

    @classmethod
    def found_in(cls, folder: Path) -> Self | None:
        try:
            return cls.model_validate_json((folder / REPORT_JSON).read_bytes())
        except OSError, ValueError:
            return None

    @property
    def subject(self) -> str:
        return next(iter(self.scores))

    @property
    def headline(self) -> str:
        split, kind = self.recipe.split, "simulated " if self.simulated else ""
        span = f"from {split.test_from}" + (f" to {split.test_to}" if split.test_to else "")
        span = span if self.period == "test" else f"before {split.test_from}"
        span += ", whose causal links the model has seen" if split.graph == "all" else ""
        quiet = "" if self.outlook else f" and {self.quiet} quiet ones"
        return f"{self.examples} {kind}{self.period} examples with events{quiet}, {span}"

    @property
    def rival(self) -> str:
        """The strongest baseline that the report has. Without training data, it has no trees."""
        return next(name for name in (BOOSTED, "trees", USUAL, SHUFFLED) if name in self.scores)

    @property
    def trust(self) -> str:
        """Whether to trust the subject, and for what, in plain words."""
        if self.outlook and self.outlook.subject != BOOSTED:
            return f"{self.outlook.trust} {PERFECT_WEATHER}"
        leads = {"climatology": "climatology"} if "climatology" in self.scores else {}
        leads[self.rival] = f"the {self.rival}"
        if (least := self.differences[next(iter(leads))]["f1"].low) is None:
            return f"{TOO_SHORT.format(titled(self.subject))} {PERFECT_WEATHER}"
        against = (f"{standing(self.differences[name]['f1'])} that of {title}" for name, title in leads.items())
        return (
            f"{'Trust' if least > 0 else 'Do not rely on'} {titled(self.subject)} to say which events a report "
            f"names: its F1 is {', and '.join(against)}. {PERFECT_WEATHER}"
        )

    def table(self) -> str:
        """The leading scores, as Markdown that also reads well in a terminal."""
        return as_markdown(self._summary())

    def __repr__(self) -> str:
        return self.table()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return inline_html(*self._summary())

    def to_pandas(self) -> pd.DataFrame:
        """A row for each forecaster, lead and metric, with its value and the ends of its interval."""
        leads = *enumerate(self.outlook.by_lead if self.outlook else []), (0, self.scores), *enumerate(self.by_lead)
        rows = {
            (name, lead, metric): (score.value, score.low, score.high)
            for lead, scores in leads
            for name, own in scores.items()
            for metric, score in own.items()
        }
        keys = pd.MultiIndex.from_tuples(rows, names=["forecaster", "lead", "metric"])
        return pd.DataFrame(rows.values(), keys, ["value", "low", "high"], float).reset_index()

    def _summary(self) -> list[Part]:
        columns = EVENT_SET if self.outlook else EVENT_SET | {"roc_auc": METRICS["roc_auc"]}
        brackets = "" if self.scores[self.subject]["f1"].low is None else " (95% intervals in brackets)"
        parts: list[Part] = [self.trust, *self.notes, *(self.outlook.summary() if self.outlook else [])]
        parts += [self.headline + brackets, grid(self.scores, columns)]
        if lead := self.differences.get(self.rival, {}).get("f1"):
            parts.append(f"F1 of {self.subject} less that of the {self.rival}: {METRICS['f1'].show(lead, '+')}")
        return parts + [f"{METRICS[name].label} is missing. {fix}" for name, fix in self.missing.items()]
