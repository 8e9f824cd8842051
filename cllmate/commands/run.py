"""From events and weather to a model and its report."""

import logging
from pathlib import Path

from cllmate.commands.inputs import Sources
from cllmate.commands.run_folder import MODEL, SCORED, SCRATCH, WORK, check_report, open_run
from cllmate.commands.train import train_model
from cllmate.data.dataset import load_dataset
from cllmate.evaluation.report import Report
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike, digests, fingerprint, write_text
from cllmate.models.folder import MODEL_FOLDER
from cllmate.models.hub import model_version
from cllmate.recipes import Overrides
from cllmate.training.init import backbones_of
from cllmate.weather.readers.memory import WeatherSource
from cllmate.weather.readers.sources import is_url, weather_files

log = logging.getLogger(__name__)

CODE = [Path(__file__).parents[2] / package for package in ("cllmate", "llava_raster")]


def run(
    recipe: PathLike | None = None,
    *,
    out: PathLike,
    events: TableSource | None = None,
    news: TableSource | None = None,
    weather: WeatherSource | None = None,
    sample: bool = False,
    overrides: Overrides = None,
    init: PathLike | None = None,
) -> Report:
    """Train a model into `out` and score it on the test period. A second call redoes only what has changed."""
    sources = Sources(events, weather, sample, news)
    settings = sources.settings(recipe, overrides, init)
    check_report(folder := Path(out), "test", inputs=[events])
    with open_run(settings, recipe, sources, folder) as (events, given, daily):
        files = *CODE, given["events"], *weather_files(given["weather"]), settings.evaluation.categories
        key, done = (settings.model_dump(exclude={"runtime", "tracking"}), digests(*files)), folder / WORK / "done"

        def state() -> str:
            models = map(model_version, (*backbones_of(settings).sources, settings.evaluation.bertscore))
            own = (folder / MODEL / name for name in MODEL_FOLDER.own_files(folder / MODEL))
            return fingerprint(key, *models, digests(*own, *(folder / name for name in SCORED)))

        unchanged = done.exists() and not is_url(given["weather"]) and done.read_text() == state()
        if unchanged and (report := Report.found_in(folder)):
            log.info("Nothing has changed since the last run")
            return report

        dataset = load_dataset(settings, events, daily, scratch=folder / SCRATCH)
        from cllmate.evaluation.evaluator import Evaluator  # slow to import, and an unchanged run does not need it

        report = Evaluator(dataset).run(train_model(dataset, folder), folder)
        write_text(done, state())
        return report
