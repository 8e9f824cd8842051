"""A report on a saved model or on other systems' predictions."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from cllmate.commands.forecast import encoder_of, loaded, manifest_of
from cllmate.commands.inputs import Sources
from cllmate.commands.run_folder import MODEL, check_report
from cllmate.data.cells import LearnedCells
from cllmate.data.splits import Period
from cllmate.data.trained import Trained
from cllmate.errors import InputError
from cllmate.evaluation.fairness import require_unseen
from cllmate.evaluation.predictions import prediction_files
from cllmate.evaluation.report import Report
from cllmate.io.dataframes import TableSource
from cllmate.io.dates import day_option
from cllmate.io.files import PathLike, as_paths, one_or_several, paths_among
from cllmate.models.manifest import MANIFEST
from cllmate.recipes import Overrides, load_recipe
from cllmate.weather.readers.memory import WeatherSource

if TYPE_CHECKING:
    from cllmate.models.forecaster import Forecaster

FIRST, LAST = "split.test_from", "split.test_to"


def evaluate(
    model: PathLike | Forecaster | None = None,
    *,
    events: TableSource,
    weather: WeatherSource,
    out: PathLike,
    start: date | str | None = None,
    end: date | str | None = None,
    predictions: PathLike | Sequence[PathLike] | Mapping[str, PathLike] = (),
    vlm: str | None = None,
    period: Period = "test",
    recipe: PathLike | None = None,
    overrides: Overrides = None,
) -> Report:
    """Score a saved model, other systems' `predictions` and an untuned `vlm`, as far as given, beside the baselines.

    Each of `predictions` is a file of event sets, an outlook in NetCDF or a run's folder.
    The examples follow the model's recipe, or else `recipe`, or else that of the first run among `predictions`. The
    baselines learn from its training days. `start` and `end` choose another test period, which must come after those.
    A model is also scored on files that hold only that period, without the baselines that learn.
    """
    files, folder = _by_name(predictions), Path(out)
    if not model and not files and not vlm:
        raise InputError("There is nothing to score. Give a MODEL, --predictions or --vlm.")
    if period not in ("test", "validation"):
        raise InputError(f"The period is {period!r}, and must be test or validation.")
    if model and (recipe or any(not key.startswith(("evaluation", FIRST, LAST)) for key in overrides or {})):
        raise InputError(f"A model brings its own recipe. Only evaluation.*, {FIRST} and {LAST} can be set with it.")
    days = {FIRST: day_option("--from", start), LAST: day_option("--to", end)}
    overrides = {**(overrides or {}), **{key: day for key, day in days.items() if day}}
    if period == "validation" and (start or end):
        raise InputError("--from and --to choose a test period. Leave them out to score the validation weeks.")
    given = [file for path in files.values() for file in prediction_files(path)]
    check_report(folder, period, inputs=[events, *given], model=bool(model))
    runs = (path / MODEL for path in files.values() if (path / MODEL / MANIFEST).exists())
    source = model or (None if recipe else next(runs, None))
    saved = manifest_of(source) if source else None
    if saved and (first := day_option(FIRST, overrides.get(FIRST))):
        require_unseen(saved, first, "The model" if model else str(source))
        overrides = {LAST: None} | overrides  # as its own period may have ended by then
    elif saved and FIRST in overrides:
        raise InputError(f"{FIRST} must be a day. Leave it out to score the model's own test period.")
    settings = saved.recipe.updated(overrides) if saved else load_recipe(recipe or "small", overrides)
    from cllmate.evaluation.evaluator import Evaluator

    with Sources(events, weather).dataset(settings, trained_on(model) if model else None) as dataset:
        evaluator = Evaluator(dataset, period, files)
    return evaluator.run(loaded(model) if model else None, folder, vlm)


def trained_on(model: PathLike | Forecaster) -> Trained:
    saved = manifest_of(model)
    encoder = encoder_of(model) if saved.recipe.has_encoder else None
    cells = LearnedCells(encoder.facts.events, encoder.kept, encoder.usual) if encoder else None
    return Trained(saved.recipe.split, saved.climate, saved.processor, saved.vocabulary, cells)


def _by_name(given: PathLike | Sequence[PathLike] | Mapping[str, PathLike]) -> dict[str, Path]:
    """A path with no name goes by that of its folder or file, or by the whole path where two are named alike."""
    values = list(given.values()) if isinstance(given, Mapping) else one_or_several(given)
    if len(paths_among(values)) < len(values):
        raise InputError("predictions takes paths. Save an outlook with to_netcdf, or event sets as JSON Lines.")
    if isinstance(given, Mapping):
        return {name: Path(path) for name, path in given.items()}
    paths = as_paths(given)
    names = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    return {name if names.count(name) == 1 else str(path): path for name, path in zip(names, paths, strict=True)}
