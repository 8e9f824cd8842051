"""A report on a saved model or on other systems' predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cllmate.commands.inputs import Sources
from cllmate.commands.run_folder import MODEL, check_report
from cllmate.data.splits import Period
from cllmate.errors import InputError
from cllmate.evaluation.predictions import prediction_files
from cllmate.evaluation.report import Report
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike, as_paths
from cllmate.models.manifest import MANIFEST, Manifest
from cllmate.recipes import Overrides, load_recipe
from cllmate.weather.readers.memory import WeatherSource


def evaluate(
    model: PathLike | None = None,
    *,
    events: TableSource,
    weather: WeatherSource,
    out: PathLike,
    predictions: PathLike | Sequence[PathLike] | Mapping[str, PathLike] = (),
    vlm: str | None = None,
    period: Period = "test",
    recipe: PathLike | None = None,
    overrides: Overrides = None,
) -> Report:
    """Score a saved model, other systems' `predictions` and an untuned `vlm`, as far as given, beside the baselines.

    Each of `predictions` is a file of event sets, an outlook in NetCDF or a run's folder.
    The examples follow the model's recipe, or else `recipe`, or else that of the first run among `predictions`. The
    baselines learn from its training days.
    """
    files, folder = _by_name(predictions), Path(out)
    if not model and not files and not vlm:
        raise InputError("There is nothing to score. Give a MODEL, --predictions or --vlm.")
    if period not in ("test", "validation"):
        raise InputError(f"The period is {period!r}, and must be test or validation.")
    if model and (recipe or any(not key.startswith(("evaluation", "split.test_to")) for key in overrides or {})):
        raise InputError("A model brings its own recipe. Only evaluation.* and split.test_to can be set with it.")
    given = [file for path in files.values() for file in prediction_files(path)]
    check_report(folder, period, inputs=[events, *given], model=bool(model))
    runs = (path / MODEL for path in files.values() if (path / MODEL / MANIFEST).exists())
    source = model or (None if recipe else next(runs, None))
    saved = Manifest.read(source) if source else None
    settings = saved.recipe.updated(overrides) if saved else load_recipe(recipe or "small", overrides)
    from cllmate.evaluation.evaluator import Evaluator

    with Sources(events, weather).dataset(settings, saved.climate if saved and model else None) as dataset:
        evaluator = Evaluator(dataset, period, files)
    if not model:
        return evaluator.run(None, folder, vlm)
    from cllmate.models.forecaster import Forecaster

    return evaluator.run(Forecaster.load(model), folder, vlm)


def _by_name(given: PathLike | Sequence[PathLike] | Mapping[str, PathLike]) -> dict[str, Path]:
    """A path with no name goes by that of its folder or file, or by the whole path where two are named alike."""
    if isinstance(given, Mapping):
        return {name: Path(path) for name, path in given.items()}
    paths = as_paths(given)
    names = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    return {name if names.count(name) == 1 else str(path): path for name, path in zip(names, paths, strict=True)}
