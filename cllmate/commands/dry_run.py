"""What a run would take, without training."""

from cllmate.commands.inputs import Sources
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike
from cllmate.recipes import Overrides
from cllmate.training.init import budgeted
from cllmate.weather.readers.memory import WeatherSource


def dry_run(
    recipe: PathLike | None = None,
    *,
    events: TableSource | None = None,
    weather: WeatherSource | None = None,
    sample: bool = False,
    overrides: Overrides = None,
    init: PathLike | None = None,
) -> str:
    """Check the data, the models and the packages of a run, and say what it would take. No weights are fetched."""
    sources = Sources(events, weather, sample)
    with sources.dataset(sources.settings(recipe, overrides, init)) as dataset:
        from cllmate.training.estimates import describe
        from cllmate.training.stages import build_on_meta_device, check_batches

        check_batches(dataset := budgeted(dataset))
        return describe(dataset, build_on_meta_device(dataset.recipe))
