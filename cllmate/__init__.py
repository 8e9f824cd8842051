"""Forecast weather events in words from weather rasters. Each command is a function here; see docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from llava_raster.ranks import cluster as cluster

if TYPE_CHECKING:
    from cllmate.demo import serve as serve
    from cllmate.downloads import download_era5 as download_era5
    from cllmate.downloads import download_events as download_events
    from cllmate.downloads import download_ifs as download_ifs
    from cllmate.errors import InputError as InputError
    from cllmate.evaluation.tables import make_tables as make_tables
    from cllmate.events.readers import convert_events as convert_events
    from cllmate.exporting import export as export
    from cllmate.forecaster import Forecaster as Forecaster
    from cllmate.forecasting import forecast as forecast
    from cllmate.news.extraction import extract as extract
    from cllmate.pipeline import evaluate as evaluate
    from cllmate.pipeline import run as run
    from cllmate.pipeline import train as train
    from cllmate.previews import build_graph as build_graph
    from cllmate.previews import dry_run as dry_run
    from cllmate.previews import write_dataset as write_dataset
    from cllmate.weather.ingest import ingest as ingest

# Loaded on first use, so that `cllmate --help` waits for neither xarray nor torch.
_HOMES = {
    "serve": "demo",
    "download_era5": "downloads",
    "download_events": "downloads",
    "download_ifs": "downloads",
    "InputError": "errors",
    "make_tables": "evaluation.tables",
    "convert_events": "events.readers",
    "export": "exporting",
    "Forecaster": "forecaster",
    "forecast": "forecasting",
    "extract": "news.extraction",
    "build_graph": "previews",
    "dry_run": "previews",
    "evaluate": "pipeline",
    "run": "pipeline",
    "train": "pipeline",
    "write_dataset": "previews",
    "ingest": "weather.ingest",
}
__all__ = ["cluster", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cllmate' has no attribute {name!r}")
    return getattr(import_module(f"cllmate.{_HOMES[name]}"), name)
