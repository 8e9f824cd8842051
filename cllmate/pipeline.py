"""The stages joined up: from an event file and weather to a model and its report."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cllmate.conversations import write_conversations
from cllmate.dataset import Dataset, load_dataset
from cllmate.errors import InputError
from cllmate.evaluation.report import PREDICTIONS, REPORT_HTML, REPORT_JSON, Report, require_test_examples, write_report
from cllmate.events.readers import read_events
from cllmate.files import PathLike, exclusive, file_states, fingerprint, require_replaceable, write_text
from cllmate.graph import CausalGraph
from cllmate.manifest import MANIFEST, Manifest
from cllmate.periods import period_of, resolve
from cllmate.recipes import load_recipe
from cllmate.sample import write_sample
from cllmate.weather.daily import weather_files

if TYPE_CHECKING:
    from cllmate.forecaster import Forecaster

log = logging.getLogger(__name__)

Overrides = Mapping[str, Any] | None
MODEL, WORK = "model", ".cllmate"


def run(
    recipe: PathLike = "small",
    *,
    out: PathLike,
    events: PathLike | None = None,
    weather: PathLike | None = None,
    sample: bool = False,
    overrides: Overrides = None,
) -> Report:
    """Train a model into `out` and score it on the test period. A second call redoes only what has changed."""
    settings = load_recipe(recipe, overrides)
    with _run_folder(out) as folder:
        events, weather = _inputs(events, weather, sample, folder)
        inputs = settings, version("cllmate"), file_states(events, *weather_files(Path(weather)))
        done = folder / WORK / "done"

        def state() -> str:
            outputs = (folder / name for name in (MODEL, PREDICTIONS, REPORT_HTML, REPORT_JSON))
            return fingerprint(inputs, file_states(settings.model.llm, settings.model.tower, *outputs))

        if done.exists() and done.read_text() == state():
            log.info("Nothing has changed since the last run")
            return Report.model_validate_json((folder / REPORT_JSON).read_bytes())

        dataset = load_dataset(settings, events, weather)
        require_test_examples(dataset)
        report = write_report(_train(dataset, folder), dataset, folder)
        write_text(done, state())
        return report


def train(
    recipe: PathLike = "small",
    *,
    out: PathLike,
    events: PathLike | None = None,
    weather: PathLike | None = None,
    sample: bool = False,
    overrides: Overrides = None,
) -> "Forecaster":
    """Like `run`, but it stops at the model, so settings can be chosen without seeing a test score."""
    settings = load_recipe(recipe, overrides)
    with _run_folder(out) as folder:
        return _train(load_dataset(settings, *_inputs(events, weather, sample, folder)), folder)


def evaluate(model: PathLike, *, events: PathLike, weather: PathLike, out: PathLike) -> Report:
    """Score a saved model on its recipe's test period. The baselines learn from the earlier days of the same files."""
    dataset = load_dataset(Manifest.read(model).recipe, events, weather)
    require_test_examples(dataset)
    from cllmate.forecaster import Forecaster

    return write_report(Forecaster.load(model), dataset, Path(out))


def write_dataset(
    recipe: PathLike = "small",
    *,
    out: PathLike,
    events: PathLike | None = None,
    weather: PathLike | None = None,
    sample: bool = False,
    overrides: Overrides = None,
) -> Dataset:
    """Write the examples as LLaVA conversations and pictures into the folder `out`."""
    with TemporaryDirectory() as scratch:
        dataset = load_dataset(load_recipe(recipe, overrides), *_inputs(events, weather, sample, Path(scratch)))
    write_conversations(dataset, Path(out))
    return dataset


def build_graph(
    recipe: PathLike = "small",
    *,
    events: PathLike | None = None,
    weather: PathLike | None = None,
    sample: bool = False,
    overrides: Overrides = None,
) -> CausalGraph:
    """The causal graph that stage 1 would learn. Without weather, the region and the days are not limited by it."""
    settings = load_recipe(recipe, overrides)
    if events and not weather and not sample:
        inside = [e for e in read_events(events) if not settings.region or settings.region.contains(e.lat, e.lon)]
        split = resolve(settings.split, [event.date for event in inside])
        return CausalGraph.from_events([event for event in inside if period_of(event.date, split) == "train"])
    with TemporaryDirectory() as scratch:
        return load_dataset(settings, *_inputs(events, weather, sample, Path(scratch))).graph


@contextmanager
def _run_folder(out: PathLike) -> Iterator[Path]:
    folder = Path(out)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    require_replaceable(folder / MODEL, MANIFEST)  # now, not after an hour of training
    with exclusive(folder / WORK / "run"):
        yield folder


def _inputs(events: PathLike | None, weather: PathLike | None, sample: bool, folder: Path) -> tuple[PathLike, PathLike]:
    if sample and not events and not weather:
        return write_sample(folder / "sample")
    if events and weather and not sample:
        return events, weather
    raise InputError("Give either both --events and --weather, or --sample.")


def _train(dataset: Dataset, folder: Path) -> "Forecaster":
    # Imported only now, so that a mistake in the data is reported before torch loads.
    from cllmate.forecaster import write_model
    from cllmate.stages import train_network

    network = train_network(dataset, folder / WORK)
    if (folder / MODEL / MANIFEST).exists():  # a report must not outlive the model that it scored
        for name in REPORT_JSON, REPORT_HTML, PREDICTIONS:
            (folder / name).unlink(missing_ok=True)
    return write_model(network, dataset, folder / MODEL)
