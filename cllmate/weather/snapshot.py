"""A copy of some days of open weather as a store, for weather that has no file of its own."""

from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import xxhash

from cllmate.io.files import fingerprint, replacing_folder
from cllmate.weather.daily import Weather, values_of
from cllmate.weather.store import is_store, write_chunk, write_store


def snapshot(weather: Weather, folder: Path, first: date, last: date) -> Path:
    """The store in `folder` that holds the days from `first` to `last`. It is named for them, and so written once."""
    within = {name: {d: own for d, own in days.items() if first <= d <= last} for name, days in weather.plans.items()}
    plans, values = {name: days for name, days in within.items() if days} or weather.plans, xxhash.xxh3_128()
    for days in plans.values():
        for field in values_of(days):
            values.update(field.tobytes())
    origins = {name: [(day, own.origin) for day, own in days.items()] for name, days in plans.items()}
    store = folder / f"weather-{fingerprint(weather.grid, origins, values.hexdigest())}.zarr"
    if not is_store(store):
        with replacing_folder(store, lambda _: True) as draft, TemporaryDirectory(dir=folder) as staging:
            chunks = {
                name: {
                    day: write_chunk(Path(staging, f"{name}.{day}"), field, own.origin)
                    for (day, own), field in zip(days.items(), values_of(days), strict=True)
                }
                for name, days in plans.items()
            }
            units = {name: next(iter(days.values())).layer.unit.label for name, days in plans.items()}
            write_store(draft, weather.grid, units, chunks, store)
    return store
