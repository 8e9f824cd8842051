"""A model, the baselines and other systems' predictions, scored on the same examples."""

import logging
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import count, islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cllmate.data.cells import CellReports
from cllmate.data.dataset import Dataset
from cllmate.data.examples import Example
from cllmate.data.splits import Period
from cllmate.errors import InputError
from cllmate.evaluation.bootstrap import Bootstrap, differences, estimates
from cllmate.evaluation.categories import Categories
from cllmate.evaluation.columns import BOOSTED, ENCODER, LLM, MODEL, SHUFFLED, UNTUNED, USUAL
from cllmate.evaluation.fairness import fairness_notes, require_unseen
from cllmate.evaluation.outlook_file import OutlookFile
from cllmate.evaluation.outlook_scorer import ScoredOutlooks
from cllmate.evaluation.outlooks import Outlooks
from cllmate.evaluation.page import render
from cllmate.evaluation.predictions import (
    LLM_PREDICTIONS,
    PREDICTIONS,
    QUIET_PREDICTIONS,
    Predictions,
    is_outlook,
    prediction_lines,
    read_predictions,
)
from cllmate.evaluation.report import REPORT_FILES, REPORT_HTML, REPORT_JSON, Report
from cllmate.evaluation.scorer import Scorer
from cllmate.evaluation.text import TextMetrics
from cllmate.io.files import write_text
from cllmate.models.baselines import BASELINES
from cllmate.models.calibration import CANDIDATES, Calibration
from cllmate.models.manifest import MANIFEST, Manifest
from cllmate.models.outlook import OutlookPredictor
from cllmate.models.predictor import Prediction, Predictor
from cllmate.recipes.schema import ResolvedRecipe
from llava_raster.conversation import Reply

if TYPE_CHECKING:
    from cllmate.models.forecaster import Forecaster

log = logging.getLogger(__name__)

RESERVED = {MODEL, LLM, ENCODER, SHUFFLED, UNTUNED, BOOSTED, USUAL, *BASELINES}

_baselines: ContextVar[dict[str, Any]] = ContextVar("baselines")


@contextmanager
def sharing_baselines() -> Iterator[None]:
    """For reports that all have the same examples: the first one fits the baselines, and the rest take those."""
    with _baselines.set({}):
        yield


def _shared[T](key: str, make: Callable[[], T]) -> T:
    if key not in (made := _baselines.get({})):
        made[key] = make()
    return made[key]


class Evaluator:
    """Making one checks all that a user supplies, so that a mistake shows before any slow work."""

    def __init__(self, dataset: Dataset, period: Period = "test", files: Mapping[str, Path] | None = None) -> None:
        self.dataset, self.period, self.examples = dataset, period, dataset.examples[period]
        recipe, cells, self.files = dataset.recipe, dataset.cells, files or {}
        if not any(example.events and not example.lead for example in self.examples):
            fix = "Change the keys of [split], or use `cllmate train`, which scores nothing."
            if dataset.trained:
                later = f"The model can be tested from {dataset.trained.split.test_from} on, after its training days."
                fix = later if period == "test" else "Give the files that the model learned from."
            span = f"test_from is {recipe.split.test_from}, and test_to {recipe.split.test_to or 'is not set'}"
            raise InputError(f"No event with weather falls in the {period} period ({span}). {fix}")
        if taken := RESERVED.intersection(self.files):
            raise InputError(f"Predictions cannot go by {taken.pop()!r}, which the report uses. Rename the file.")
        runs = {
            name: Manifest.read(path / MODEL) for name, path in self.files.items() if (path / MODEL / MANIFEST).exists()
        }
        for name, run in runs.items() if period == "test" else ():
            require_unseen(run, recipe.split.test_from, str(self.files[name]))
        self.notes = fairness_notes(dataset, {name: run.recipe.split.test_from for name, run in runs.items()})
        self.categories = Categories(recipe.evaluation.categories)
        self.given: dict[str, Predictions] = {}
        self.outlooks: dict[str, OutlookPredictor] = {}
        for name, path in self.files.items():
            if not is_outlook(path):
                spacing = cells.lattice.spacing if cells else None
                self.given[name] = read_predictions(path, self.examples, recipe.scope == "region", spacing)
                if name in runs and (encoder := _encoder_of(path, runs[name].recipe, recipe)):
                    self.outlooks[name] = encoder
            elif cells:
                self.outlooks[name] = OutlookFile(path, cells, cells.days[period])
            else:
                raise InputError(f"{path} is an outlook, which takes a recipe with an encoder, such as small.")

    def run(self, forecaster: Forecaster | None, out: Path, vlm: str | None = None) -> Report:
        """Ask every forecaster, and write the report and the model's predictions into `out`."""
        dataset, examples = self.dataset, self.examples
        by_name = self._of_model(forecaster) if forecaster else {}
        outlooks, listed = self._of_outlooks(dataset.cells, forecaster) if dataset.cells else (None, {})
        by_name |= {name: self.given.get(name) or listed[name] for name in self.files}
        if vlm:
            from cllmate.models.vlm import UntunedVlm

            by_name[UNTUNED] = self._on_reports(UntunedVlm(vlm, dataset, out / ".cllmate" / "vlm"))
        if forecaster:
            by_name[SHUFFLED] = self._on_reports(forecaster, shuffled=True)
        log.info("Fitting the baselines and scoring")
        by_name |= {name: listed[name] for name in (BOOSTED, USUAL) if name in listed}
        baselines = BASELINES if dataset.training_spots else {}
        by_name |= _shared("lists", lambda: {name: fit(dataset).predict(examples) for name, fit in baselines.items()})

        report = self._score(by_name, outlooks, forecaster.manifest if forecaster else None)
        texts = prediction_lines(by_name[MODEL], examples) if forecaster else {}
        texts[REPORT_HTML] = render(report, dataset, by_name[report.subject])
        texts[REPORT_JSON] = report.model_dump_json(indent=1)
        REPORT_FILES.write({out / name: text for name, text in texts.items()})
        if forecaster and QUIET_PREDICTIONS not in texts:
            REPORT_FILES.remove(out / QUIET_PREDICTIONS)
        if LLM in by_name and (out / LLM_PREDICTIONS).parent.is_dir():
            write_text(out / LLM_PREDICTIONS, prediction_lines(by_name[LLM], examples)[PREDICTIONS])
        return report

    def _of_model(self, forecaster: Forecaster) -> dict[str, Predictions]:
        """The model, and each of its parts alone."""
        replies = forecaster.replies_to_score(viewed := forecaster.viewing(self.examples))
        said = {MODEL: forecaster.calibrated(replies, viewed)}
        if forecaster.encoder:
            said[LLM] = list(map(forecaster.manifest.calibration, replies))
            said[ENCODER] = forecaster.calibrated([Reply(None, [])] * len(viewed), viewed)
        return {name: list(map(_likeliest, predictions)) for name, predictions in said.items()}

    def _of_outlooks(
        self, cells: CellReports, forecaster: Forecaster | None
    ) -> tuple[ScoredOutlooks, dict[str, Predictions]]:
        """Their scores, and the events that each names in the examples' cells, given a report there."""
        encoder = forecaster.encoder if forecaster else None
        outlooks = Outlooks(self.dataset, cells, self.period, encoder.fields if encoder else None)
        own = {MODEL: encoder} if encoder else {}
        tallied = {name: outlooks.tallied(predictor) for name, predictor in (own | self.outlooks).items()}
        tallied |= _shared("outlooks", outlooks.baselines)
        if forecaster:
            calibration = forecaster.manifest.calibration
        else:
            training, validation = (self.dataset.with_events(period) for period in ("train", "validation"))
            calibration = Calibration.fit([Reply(None, [])] * len(validation), validation, training)

        def listed(probabilities: dict[str, float] | None) -> Prediction | None:
            if not probabilities:
                return None
            top = dict(sorted(probabilities.items(), key=lambda named: -named[1])[:CANDIDATES])
            return Prediction(events=calibration.best_list(top), probabilities=top)

        return outlooks.scored(tallied), {
            name: [listed(tallied[name].probabilities.get(i)) for i in range(len(self.examples))]
            for name in (*self.outlooks, BOOSTED if BOOSTED in tallied else USUAL)
        }

    def _on_reports(self, predictor: Predictor, shuffled: bool = False) -> Predictions:
        """Ask only about the examples with events."""
        asked = [example for example in self.examples if example.events]
        said = map(_likeliest, predictor.predict(shuffle_weather(asked) if shuffled else asked))
        return [next(said) if example.events else None for example in self.examples]

    def _score(
        self, by_name: Mapping[str, Predictions], outlooks: ScoredOutlooks | None, model: Manifest | None
    ) -> Report:
        recipe, bootstrap = self.dataset.recipe, Bootstrap([example.spot.day for example in self.examples])
        leads = list(takewhile(lambda a: a.truths, (Scorer(self.examples, lead, bootstrap) for lead in count())))
        by_lead = [{name: a.events(e) | a.risk(e) for name, e in by_name.items()} for a in leads]
        for own, of_outlooks in zip(by_lead, outlooks.draws if outlooks else [], strict=False):
            for name in own.keys() & of_outlooks.keys():
                own[name]["roc_auc"] = of_outlooks[name]["roc_auc"]

        today, text = leads[0], TextMetrics(recipe.evaluation.bertscore, recipe.evaluation.bertscore_layer)
        draws = {
            name: by_lead[0][name] | today.categories(predictions, self.categories) | today.text(predictions, text)
            for name, predictions in by_name.items()
        }
        of_llms = {name: own for name, own in draws.items() if name.endswith(LLM)}
        return Report(
            period=self.period,
            simulated=model.simulated if model else self.dataset.simulated,
            examples=len(today.truths),
            quiet=len(today.examples) - len(today.truths),
            outlook=outlooks.report if outlooks else None,
            scores=estimates(draws),
            differences=differences(draws),
            llm_differences=differences({LLM: draws[LLM]} | of_llms) if LLM in draws else {},
            by_lead=list(map(estimates, by_lead)),
            by_event={name: today.by_event(predictions) for name, predictions in by_name.items()},
            reliability={name: today.reliability(predictions) for name, predictions in by_name.items()},
            threshold=model.calibration.threshold if model and recipe.has_verdict else None,
            notes=tuple(self.notes),
            missing=text.missing,
            left_out=self._left_out(today),
            recipe=recipe,
        )

    def _left_out(self, today: Scorer) -> dict[str, int]:
        left_out = dict(self.dataset.left_out)
        names = [name for truth in today.truths.values() for name in truth]
        if unsorted := sum(not self.categories.of(name) for name in names):
            left_out[f"of the {len(names)} scored events from category accuracy, as no rule fits them"] = unsorted
        for name, predictions in self.given.items():
            if absent := sum(e.events != () and not said for said, e in zip(predictions, self.examples, strict=True)):
                log.warning("%s has no line for %d examples with events, which score zero", name, absent)
                left_out[f"examples with events by {name}, on which it scores zero"] = absent
            riskless = sum(not said or said.risk is None for said in predictions)
            if self.dataset.recipe.has_verdict and 0 < riskless < len(predictions):
                log.warning("%s has no risk for %d examples, so its risk is not scored", name, riskless)
                left_out[f"risks by {name}, so that none of its risks is scored"] = riskless
        return left_out


def _encoder_of(run: Path, theirs: ResolvedRecipe, recipe: ResolvedRecipe) -> OutlookPredictor | None:
    """That of a run's folder, if it reads the same weather and forecasts the same cells and leads."""
    alike = theirs.lattice == recipe.lattice and theirs.examples.extra == recipe.examples.extra
    if not (recipe.has_encoder and theirs.has_encoder and alike and theirs.examples.leads >= recipe.examples.leads):
        return None
    from cllmate.models.encoder import Encoder  # which loads torch

    return Encoder.load(run / MODEL)


def _likeliest(said: Prediction) -> Prediction:
    """An encoder gives every name that it knows a probability, which would swell the file of predictions."""
    return said.model_copy(update={"probabilities": dict(islice(said.probabilities.items(), CANDIDATES))})


def shuffle_weather(examples: Sequence[Example]) -> list[Example]:
    """Give each example the weather of another in its season, so that only its date and place are still true."""
    seasons = defaultdict(list)
    for i in random.Random(0).sample(range(len(examples)), len(examples)):
        seasons[examples[i].lead, examples[i].spot.day.month % 12 // 3].append(i)
    donors = {i: season[position - 1] for season in seasons.values() for position, i in enumerate(season)}
    return [replace(example, window=examples[donors[i]].window) for i, example in enumerate(examples)]
