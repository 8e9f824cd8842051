"""From events and weather to a model."""

from pathlib import Path
from typing import TYPE_CHECKING

from cllmate.commands.inputs import Sources
from cllmate.commands.run_folder import MODEL, SCORED, SCRATCH, WORK, adopt_report, open_run
from cllmate.data.dataset import Dataset, load_dataset
from cllmate.evaluation.report import REPORT_FILES
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike
from cllmate.models.manifest import MANIFEST
from cllmate.recipes import Overrides
from cllmate.training.init import budgeted
from cllmate.training.tracking import tracking
from cllmate.weather.climate import Climate
from cllmate.weather.readers.memory import WeatherSource

if TYPE_CHECKING:
    from cllmate.models.forecaster import Forecaster


def train(
    recipe: PathLike | None = None,
    *,
    out: PathLike,
    events: TableSource | None = None,
    news: TableSource | None = None,
    weather: WeatherSource | None = None,
    sample: bool = False,
    overrides: Overrides = None,
    init: PathLike | None = None,
    stage: int = 2,
) -> Forecaster | None:
    """Like `run`, but it stops at the model, so settings can be chosen without seeing a test score.

    With `stage` 1 it stops after the causal graph and gives nothing. A later call goes on from there.
    """
    sources = Sources(events, weather, sample, news)
    settings = sources.settings(recipe, overrides, init)
    with open_run(settings, recipe, sources, Path(out)) as (events, _, daily):
        return train_model(load_dataset(settings, events, daily, scratch=Path(out) / SCRATCH), Path(out), stage)


def train_model(dataset: Dataset, folder: Path, last_stage: int = 2) -> Forecaster | None:
    # Imported only now, so that a mistake in the data is reported before torch loads.
    from cllmate.training.encoder import train_encoder
    from cllmate.training.saving import write_model
    from cllmate.training.stages import TrainingData, build_on_meta_device, check_batches, train_network

    check_batches(taught := budgeted(dataset), last_stage)
    build_on_meta_device(recipe := dataset.recipe)
    climate = (
        Climate.of(dataset.weather, recipe.region, recipe.split.train_from, recipe.split.test_from)
        if last_stage == 2
        else None
    )
    with tracking(recipe, folder) as track:
        encoder = train_encoder(taught, dataset.cells, folder / WORK, track) if dataset.cells and climate else None
        network = train_network(TrainingData.of(taught, encoder, last_stage), folder / WORK, folder / SCRATCH, track)
        if not climate:
            return None
        if (folder / MODEL / MANIFEST).exists():  # a report must not outlive the model that it scored
            adopt_report(folder)
            REPORT_FILES.remove(*(folder / name for name in SCORED))
        return write_model(network, encoder, dataset, climate, folder / MODEL, track)
