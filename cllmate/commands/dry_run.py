"""What a run would take, without training."""

from cllmate.commands.inputs import Sources
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike
from cllmate.recipes import Overrides
from cllmate.weather.readers.memory import WeatherSource


def dry_run(
    recipe: PathLike = "small",
    *,
    events: TableSource | None = None,
    weather: WeatherSource | None = None,
    sample: bool = False,
    overrides: Overrides = None,
) -> str:
    """Check the data, the models and the packages of a run, and say what it would take. No weights are fetched."""
    sources = Sources(events, weather, sample)
    with sources.dataset(sources.settings(recipe, overrides)) as dataset:
        from cllmate.training.estimates import describe
        from cllmate.training.stages import build_on_meta_device, check_batches

        check_batches(dataset)
        return describe(dataset, build_on_meta_device(dataset.recipe))
