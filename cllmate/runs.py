"""A run's folder, and where its events and weather come from: files, news or the sample."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cllmate.errors import InputError
from cllmate.files import PathLike, exclusive, replacing_file, require_replaceable, write_text
from cllmate.manifest import MANIFEST
from cllmate.recipes import Recipe
from cllmate.sample import write_sample
from cllmate.weather.daily import open_weather

log = logging.getLogger(__name__)

MODEL, WORK, EXTRACTED = "model", ".cllmate", "extracted.jsonl"
INPUTS = "inputs.json"  # where a run's events and weather lie, for the demo
MAX_FAILED = 0.02  # share of articles without an answer, up to which a run goes on


@contextmanager
def run_folder(out: PathLike) -> Iterator[Path]:
    folder = Path(out)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    require_replaceable(folder / MODEL, MANIFEST)  # now, not after an hour of training
    with exclusive(folder / WORK / "run"):
        yield folder


def lend_stages(source: Path, folder: Path) -> None:
    """Give a new run the early stages of another. It uses those whose inputs are its own, and trains the rest."""
    if not (folder / WORK).exists():
        for weights in [file for name in ("stage1", "alignment") for file in source.glob(f"{WORK}/*/{name}/*")]:
            with replacing_file(folder / weights.relative_to(source)) as draft:
                shutil.copyfile(weights, draft)


def run_inputs(
    recipe: Recipe, events: PathLike | None, news: PathLike | None, weather: PathLike | None, sample: bool, folder: Path
) -> tuple[PathLike, PathLike]:
    events, weather = data_files(events_from(news, events, weather, recipe, folder), weather, sample, folder)
    paths = {"events": str(Path(events).resolve()), "weather": str(Path(weather).resolve())}
    write_text(folder / WORK / INPUTS, json.dumps(paths))
    return events, weather


def events_from(
    news: PathLike | None, events: PathLike | None, weather: PathLike | None, recipe: Recipe, folder: Path
) -> PathLike | None:
    """The `events`, or those extracted from `news` into `folder`."""
    if not news:
        return events
    if events or not weather:
        raise InputError("Give --news with --weather, and without --events.")
    from cllmate.news.extraction import extract

    with open_weather(weather) as daily:
        region = recipe.region or daily.grid.extent
    funnel = extract(news, folder / EXTRACTED, region=region, **recipe.extraction.model_dump())
    log.info("%s", funnel.table())
    if funnel.failed > MAX_FAILED * funnel.articles:
        raise InputError(f"The LLM gave no answer about {funnel.failed} articles. The same command tries them again.")
    return folder / EXTRACTED


def data_files(
    events: PathLike | None, weather: PathLike | None, sample: bool, folder: Path
) -> tuple[PathLike, PathLike]:
    if sample and not events and not weather:
        return write_sample(folder / "sample")
    if events and weather and not sample:
        return events, weather
    raise InputError("Give either both --events and --weather, or --news and --weather, or --sample.")
