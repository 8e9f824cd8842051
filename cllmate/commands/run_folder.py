"""A run's folder: its model, its report and its working files."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from itertools import chain
from pathlib import Path

from cllmate.commands.inputs import Sources
from cllmate.data.examples import MEMORY
from cllmate.data.splits import Period
from cllmate.errors import InputError
from cllmate.evaluation.predictions import PREDICTIONS, QUIET_PREDICTIONS
from cllmate.evaluation.report import REPORT_FILES, REPORT_HTML, REPORT_JSON, Report
from cllmate.events.readers import save_events
from cllmate.io.dataframes import TableSource, as_table
from cllmate.io.files import PathLike, exclusive, write_text
from cllmate.io.outputs import Inputs, read_ledger
from cllmate.models.folder import MODEL_FOLDER
from cllmate.models.hub import model_folder
from cllmate.recipes.schema import Recipe
from cllmate.weather.daily import Weather
from cllmate.weather.readers.memory import WeatherSource
from cllmate.weather.snapshot import snapshot
from llava_raster.atomic import replacing_file

MODEL, WORK = "model", ".cllmate"
SCRATCH = f"{WORK}/scratch"  # which lasts as long as the run
INPUTS = "inputs.json"  # where a run's events and weather lie, for the demo
COPIES = "inputs"  # of those that were given in memory
SCORED = (PREDICTIONS, QUIET_PREDICTIONS, REPORT_HTML, REPORT_JSON)

type OpenRun = tuple[TableSource, dict[str, PathLike], Weather]  # the events, the files of both inputs, and the weather


@contextmanager
def open_run(settings: Recipe, recipe: PathLike | None, sources: Sources, folder: Path) -> Iterator[OpenRun]:
    """Open the `sources`, as the only process that trains into `folder`."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    if settings.init.model and model_folder(settings.init.model).resolve() == (folder / MODEL).resolve():
        raise InputError(
            f"The run would replace the model that it starts from. Give --out another folder than {folder}."
        )
    MODEL_FOLDER.check(folder / MODEL, inputs=[recipe, sources.events])  # now, not after an hour of training
    with exclusive(folder / WORK / "run"), sources.open(settings, folder) as (events, weather, daily):
        files = _as_files(events, weather, daily, settings, folder / WORK / COPIES)
        write_text(folder / WORK / INPUTS, json.dumps({key: str(Path(own).resolve()) for key, own in files.items()}))
        (folder / SCRATCH).mkdir(exist_ok=True)
        try:
            yield events, files, daily
        finally:
            shutil.rmtree(folder / SCRATCH, ignore_errors=True)  # NFS keeps a file while it is mapped


def _as_files(
    events: TableSource, weather: WeatherSource, daily: Weather, settings: Recipe, copies: Path
) -> dict[str, PathLike]:
    """What was given in memory is copied: of the weather, only the daily values that the run can read."""
    table, split = as_table(events, "events"), settings.split
    if not isinstance(weather, str | os.PathLike):
        first = split.train_from - timedelta(MEMORY + settings.examples.leads) if split.train_from else date.min
        weather = snapshot(daily, copies, first, split.test_to or date.max)
    files = {"events": table if isinstance(table, Path) else save_events(table, copies), "weather": weather}
    wanted = {Path(file).resolve() for file in files.values()}
    for earlier in (copy for copy in copies.glob("*") if copy.resolve() not in wanted):
        shutil.rmtree(earlier) if earlier.is_dir() else earlier.unlink()
    return files


def check_report(folder: Path, period: Period, inputs: Inputs, also: Sequence[str] = (), model: bool = True) -> None:
    """Refuse a `folder` where a report, with the predictions of a `model` and the files `also`, would cost a file."""
    files = [folder / name for name in (*(SCORED if model else (REPORT_HTML, REPORT_JSON)), *also)]
    if period == "validation" and (report := Report.found_in(folder)) and report.period == "test":
        raise InputError(f"{folder} holds a report of the test period. Give the validation report another --out.")
    adopt_report(folder, also)
    REPORT_FILES.check(*files, inputs=inputs)


def adopt_report(folder: Path, also: Sequence[str] = ()) -> None:
    """A report that came without its ledger, as in a copy, shows by its content that it is ours."""
    if not read_ledger(folder)[REPORT_JSON] and (report := Report.found_in(folder)):
        own = SCORED if report.subject == "model" else (REPORT_HTML, REPORT_JSON)
        files = (file for name in (*own, *also) if (file := folder / name).is_file())
        REPORT_FILES.adopt(
            *(file for file in files if file.suffix != ".html" or b"<title>CLLMate" in file.read_bytes())
        )


def lend_stages(source: Path, folder: Path) -> None:
    """Give a new run the early stages of another. It uses those whose inputs are its own, and trains the rest."""
    if not (folder / WORK).exists():
        for weights in chain(
            *(source.glob(f"{WORK}/*/{name}/*.safetensors") for name in ("encoder*", "stage1", "alignment"))
        ):
            with replacing_file(folder / weights.relative_to(source)) as draft:
                shutil.copyfile(weights, draft)
