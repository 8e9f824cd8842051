"""The scores of a model and its baselines on the test period, as data, text and a page."""

import json
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import jinja2

from cllmate.dataset import Dataset
from cllmate.errors import InputError
from cllmate.evaluation.baselines import BASELINES
from cllmate.evaluation.scores import Scores, score
from cllmate.files import write_text
from cllmate.recipes import Recipe
from llava_raster.settings import Settings

if TYPE_CHECKING:
    from cllmate.forecaster import Forecaster

REPORT_JSON, REPORT_HTML, PREDICTIONS = "report.json", "report.html", "predictions.jsonl"
SHOWN_EXAMPLES = 12


class Report(Settings):
    format: Literal[1] = 1
    simulated: bool
    examples: dict[str, int]  # with events, in each period
    left_out: dict[str, int]
    scores: dict[str, Scores]  # "model", then the baselines
    recipe: Recipe

    @property
    def headline(self) -> str:
        split, kind = self.recipe.split, "simulated " if self.simulated else ""
        period = f"from {split.test_from}" + (f" to {split.test_to}" if split.test_to else "")
        return f"Event-set scores (%) on {self.examples['test']} {kind}test examples {period}"

    def table(self) -> str:
        rows = [f"{name:<15}{s.precision:>10.1f}{s.recall:>8.1f}{s.f1:>7.1f}" for name, s in self.scores.items()]
        return "\n".join([self.headline, f"{'':<15}{'precision':>10}{'recall':>8}{'F1':>7}", *rows])


def require_test_examples(dataset: Dataset) -> None:
    if not dataset.with_events("test"):
        raise InputError(
            f"No event with weather falls in the test period from {dataset.recipe.split.test_from}. "
            "Change split.test_from or split.test_to, or use `cllmate train`, which scores nothing."
        )


def write_report(forecaster: "Forecaster", dataset: Dataset, out: Path) -> Report:
    """Forecast every test example that has events, and write the predictions and both forms of the report."""
    test = dataset.with_events("test")
    forecasts = [list(reply.names) for reply in forecaster.replies(test)]
    baselines = {name: score(fit(dataset)(test), test) for name, fit in BASELINES.items()}
    report = Report(
        simulated=forecaster.manifest.simulated,
        examples={period: len(dataset.with_events(period)) for period in dataset.examples},
        left_out=dataset.left_out,
        scores={"model": score(forecasts, test), **baselines},
        recipe=dataset.recipe,
    )

    pairs = list(zip(test, forecasts, strict=True))
    lines = ({"date": str(e.spot.day), **e.spot.centre._asdict(), "events": names} for e, names in pairs)
    page = jinja2.Template((files(__package__) / "report.html").read_text(encoding="utf-8"), autoescape=True)
    shown = pairs[:: max(1, len(pairs) // SHOWN_EXAMPLES)][:SHOWN_EXAMPLES]
    write_text(out / PREDICTIONS, "".join(f"{json.dumps(line, ensure_ascii=False)}\n" for line in lines))
    write_text(out / REPORT_HTML, page.render(report=report, shown=shown))
    write_text(out / REPORT_JSON, report.model_dump_json(indent=1))
    return report
