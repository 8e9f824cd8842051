"""The scores of outlooks on every cell and day of a period, and what they say of whether to trust one."""

import pandas as pd

from cllmate.data.cells import ANY
from cllmate.evaluation.bootstrap import MIN_WEEKS, Estimate
from cllmate.evaluation.columns import (
    BOOSTED,
    KIND_SKILL,
    METRICS,
    MODEL,
    RANKING,
    SKILL,
    USUAL,
    Bin,
    Metric,
    Part,
    Scores,
    as_markdown,
    grid,
)
from cllmate.io.inline import inline_html
from llava_raster.settings import Settings

MIN_REPORTS = 10  # below which skill may come only from saying less than the usual chance
TOO_SHORT = f"The period is too short to tell whether to trust {{}}: that takes {MIN_WEEKS} weeks."


class Warnings(Settings):
    """Cell-days at one level of a bulletin."""

    hits: int
    false_alarms: int
    misses: int


class EventScores(Settings):
    cases: int  # cell-days
    reports: int
    brier: float
    usual_brier: float
    skill: Estimate
    average_precision: float | None  # None if it was never reported
    raised: Warnings
    likely: Warnings


class OutlookReport(Settings):
    """The first forecaster is the subject."""

    days: int
    cases: int  # cell-days at lead 0
    reports: int  # those of them with a report
    least: float  # the chance below which no risk is raised
    scores: Scores  # at lead 0
    differences: Scores  # the subject's score less each other forecaster's, with paired intervals
    by_lead: list[Scores]
    by_event: dict[str, dict[str, EventScores]]  # forecaster -> "any" or name, at lead 0
    differences_by_event: Scores  # forecaster -> "any" or name -> the subject's skill less its own
    reliability: dict[str, dict[str, list[Bin]]]  # forecaster -> "any" or "names" -> bins
    lacking: dict[str, int]  # forecaster -> chances that it did not give, which are scored as the usual chance
    unreported: tuple[str, ...] = ()  # names that are usual in such a period, and that it lacks

    def __repr__(self) -> str:
        return self.table()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return inline_html(*self.summary())

    def to_pandas(self) -> pd.DataFrame:
        """A row for each forecaster and event, at lead 0."""
        rows = [
            {"forecaster": name, "event": event} | own.model_dump()
            for name, events in self.by_event.items()
            for event, own in events.items()
        ]
        return pd.json_normalize(rows, sep="_").rename(columns={"skill_value": "skill"})

    @property
    def skills(self) -> dict[str, Metric]:
        """Hazards and consequences are also pooled apart, where there are both."""
        return SKILL | (KIND_SKILL if self.scores[USUAL].keys() >= KIND_SKILL.keys() else {})

    @property
    def subject(self) -> str:
        return next(iter(self.scores))

    @property
    def headline(self) -> str:
        return f"Outlooks for all {self.cases:,} cell-days of {self.days} days, of which {self.reports:,} have a report"

    @property
    def trusted(self) -> list[str]:
        """The events whose skill has its whole interval above zero."""
        events = self.by_event[self.subject].items()
        return [name for name, own in events if own.reports >= MIN_REPORTS and (own.skill.low or 0) > 0]

    @property
    def trust(self) -> str:
        who, events = titled(self.subject), self.by_event[self.subject]
        if all(own.skill.low is None for own in events.values()):
            return TOO_SHORT.format(who)
        trusted, anything = self.trusted, "whether anything is reported"
        names, others = [name for name in trusted if name != ANY], len(events.keys() - {ANY, *trusted})
        good, rest = ([anything], []) if ANY in trusted else ([], [anything])
        good += [", ".join(names)] if names else []
        rest += [f"the other {others} of {others + len(names)} events" if names else "any one event"] if others else []
        if not good:
            text = f"Do not rely on {who}: it does not clearly beat the usual chance for any event."
        else:
            text = f"Trust {who} over the usual chance for {', and for '.join(good)}."
            text += f" It shows no clear skill for {', or for '.join(rest)}." if rest else ""
        if ANY in events and (events[ANY].skill.high or 0) < 0:
            text += " For any report it is clearly worse than the usual chance, as when reporting habits change."
        leads = self.differences.get(BOOSTED, {})
        kinds = {"skill_any": "for any report", "skill_pooled": "over all names"}
        against = [f"{standing(leads[key])} theirs {kind}" for key, kind in kinds.items() if key in leads]
        return text + f" Against the boosted trees, its skill is {', and '.join(against)}." * bool(against)

    def table(self) -> str:
        return as_markdown(self.summary())

    def summary(self) -> list[Part]:
        parts: list[Part] = [self.headline, grid(self.scores, self.skills | {"roc_auc": RANKING["roc_auc"]})]
        if lead := self.differences.get(BOOSTED, {}).get("skill_pooled"):
            shown = METRICS["skill_pooled"].show(lead, "+")
            parts.append(f"Pooled skill of {self.subject} less that of the boosted trees: {shown}")
        return [*parts, *self.notes]

    @property
    def notes(self) -> list[str]:
        total = sum(own.cases for own in self.by_event[USUAL].values())
        notes = [
            f"{name} lacks {count:,} of the {total:,} chances, which are scored as the usual chance."
            for name, count in self.lacking.items()
        ]
        if self.unreported:
            notes.append(
                f"The period has no report of {', '.join(self.unreported)}, though many are usual. If its events call "
                "these otherwise or leave them out, their scores and the pooled ones mean little."
            )
        return notes


def titled(name: str) -> str:
    return "the model" if name == MODEL else name


def standing(lead: Estimate) -> str:
    return "above" if (lead.low or 0) > 0 else "below" if (lead.high or 0) < 0 else "not clearly different from"
