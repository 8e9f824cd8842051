"""Adds the days of weather files to a store."""

import dataclasses
import logging
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from cllmate.errors import InputError
from cllmate.geo.geometry import region_option
from cllmate.io.dates import day_option
from cllmate.io.files import PathLike, exclusive, one_or_several, replacing_folder, require_empty
from cllmate.weather.conventions import AXES, RAIN_KINDS, STAMP_POSITIONS, ReadOptions, stored_name
from cllmate.weather.daily import Plans, on_one_grid, plan_days, values_of
from cllmate.weather.days import MIDRANGE_HOURS, listed, touched
from cllmate.weather.grid import Field
from cllmate.weather.layer import DAY, Layer, day_of, seconds
from cllmate.weather.rain_checks import checked
from cllmate.weather.readers.memory import WeatherSource
from cllmate.weather.readers.sources import Reader, is_url
from cllmate.weather.store import RECORD, STORE_MARKER, Chunk, Store, is_store, is_store_entry, write_chunk, write_store

log = logging.getLogger(__name__)

SAVE_EVERY = 60  # seconds, which is all that a kill costs
MAX_REMOTE_DAYS = 400  # without a period


def ingest(
    files: WeatherSource | Iterable[WeatherSource],
    out: PathLike,
    region: str | Sequence[float] | None = None,
    *,
    start: date | str | None = None,
    end: date | str | None = None,
    extra: str | Sequence[str] = (),
    rain: str | None = None,
    stamps: str | None = None,
    replace: bool = False,
) -> Path:
    """Put the whole days of `files` (also folders, globs, archives, zarr URLs and Datasets) into the store `out`.

    `region` (south, west, north, east), `start` and `end` limit what is taken, and `extra` names further variables.
    Where a file does not, `rain` says what a value of rain is, and `stamps` where in its period it is stamped. With
    `replace`, the files win over equally good stored days.
    """
    sources = one_or_several(files)
    store, box, names = Path(out).resolve(), region_option(region), _extra_names(extra or ())
    first, last = day_option("--from", start) or date.min, day_option("--to", end) or date.max
    if last < first:
        raise InputError(f"--to {last} is before --from {first}.")
    for option, given, choices in [("--rain", rain, RAIN_KINDS.keys()), ("--stamps", stamps, STAMP_POSITIONS.keys())]:
        if given and given not in choices:
            raise InputError(f"{option} is {given!r}, and must be one of {', '.join(choices)}.")

    with ExitStack() as opened:
        layers = Reader(opened, options := ReadOptions(names, rain, stamps)).layers(sources)
        if start is None and end is None:
            _require_short_downloads(layers)
        layers = _during(checked(layers, options), first, last)  # the whole of a file shows best what its rain is
        if missing := [name for name in names if all(layer.name != name for layer in layers)]:
            raise InputError(f"--extra: no file holds {', '.join(missing)}. Give the names that the files use.")
        opened.enter_context(exclusive(store))
        held = held_layers(store, verify=touched(layers))
        layers = on_one_grid(layers, box, next(iter(held), None))
        plans = plan_days(layers, held, replace)
        new = {
            name: {when: day for when, day in days.items() if day.layer not in held and first <= when <= last}
            for name, days in plans.items()
        }
        _add(new, store, layers, held)
        if lost := Store(store).lost() if held else None:
            log.warning("%s has lost chunks of %s. Ingest or download those days again.", store, listed(lost))
    return Path(out)


def held_layers(store: Path, verify: Container[date] = ()) -> list[Layer]:
    """All that a store holds, if it exists, less what is damaged of the days to `verify`."""
    if not is_store(store):
        require_empty(store)
        return []
    layers = Store(store).layers(verify)
    known = {*AXES, *RECORD, *(layer.name for layer in layers)}
    if foreign := [array.parent.name for array in store.glob(f"*/{STORE_MARKER}") if array.parent.name not in known]:
        raise InputError(f"{store} holds the array {foreign[0]}, which CLLMate did not write. Choose another --out.")
    return layers


def _extra_names(extra: str | Sequence[str]) -> list[str]:
    names = re.findall(r"[^\s,]+", extra if isinstance(extra, str) else ",".join(extra))
    if unfit := [name for name in names if not re.fullmatch(r"\w[\w-]*", name) or name in (*AXES, *RECORD)]:
        raise InputError(f"--extra: {unfit[0]!r} cannot name a variable of a store. Rename it in the files.")
    return names


def _require_short_downloads(layers: Sequence[Layer]) -> None:
    for layer in layers:
        if is_url(layer.file) and (days := (layer.frames[-1].stamp - layer.frames[0].stamp) // DAY) > MAX_REMOTE_DAYS:
            raise InputError(f"{layer.file} has {days:,} days to download. Choose a period with --from and --to.")


def _during(layers: Sequence[Layer], first: date, last: date) -> list[Layer]:
    """The layers without the frames that no day from `first` to `last` needs."""
    earliest, latest = seconds([first, last]).tolist()
    kept = []
    for layer in layers:
        until = latest + DAY + (layer.frames[0].start is not None)  # the next 00Z closes the last day's rain
        if frames := [frame for frame in layer.frames if earliest <= frame.stamp < until]:
            kept.append(dataclasses.replace(layer, frames=frames))
    if not kept:
        span = " to ".join(str(day_of(pick(f.stamp for own in layers for f in own.frames))) for pick in (min, max))
        raise InputError(f"{layers[0].file} runs from {span}, which has no day between --from and --to.")
    return kept


def _add(new: Plans, store: Path, layers: Sequence[Layer], held: Sequence[Layer]) -> None:
    """Write the `new` days, and swap in a store that has them every so often."""
    if not (count := sum(map(len, new.values()))):
        log.info("%s has all these days already", store)
        return
    units = {stored_name(layer.name): layer.unit.label for layer in [*held, *layers]}
    staging = store.with_name(f".{store.name}.chunks")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    staged: defaultdict[str, dict[date, Chunk]] = defaultdict(dict)

    def save() -> None:
        chunks = Store(store).chunks if held_layers(store) else {}
        with replacing_folder(store, partial(is_store_entry, variables=chunks)) as draft:
            merged = {name: chunks.get(name, {}) | staged[name] for name in chunks | staged}
            write_store(draft, layers[0].grid, units, merged, store)

    try:
        saved = time.monotonic()
        for name, when, field in tqdm(_fields(new, held), "ingesting", count, unit="field", delay=2, leave=False):
            if not np.isnan(field).all():
                staged[name][when] = write_chunk(staging / f"{name}.{when}", field, new[name][when].origin)
            if staged and time.monotonic() > saved + SAVE_EVERY:
                save()
                saved = time.monotonic()
        if not any(staged.values()):
            raise InputError(f"{layers[0].file} has only missing values in the region. Choose another, or other files.")
        save()
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _report(new, staged)


def _fields(new: Plans, held: Sequence[Layer]) -> Iterator[tuple[str, date, Field]]:
    """Every new field. Those that complete a stored day are read first, while the store is as it was."""
    completing = {
        name: {when: day for when, day in days.items() if day.terms[-1].layer in held} for name, days in new.items()
    }
    yield from [(n, *pair) for n, days in completing.items() for pair in zip(days, values_of(days), strict=True)]
    for name, days in new.items():
        rest = {when: day for when, day in days.items() if when not in completing[name]}
        yield from ((name, when, field) for when, field in zip(rest, values_of(rest), strict=True))


def _report(new: Plans, staged: dict[str, dict[date, Chunk]]) -> None:
    for name, days in new.items():
        added = {when: chunk.origin for when, chunk in staged.get(name, {}).items()}
        if added:
            log.info("%s: %d days, %s", name, len(added), listed(added))
        if blank := set(days).difference(added):
            log.warning("Left out days on which %s has only missing values: %s", name, listed(blank))
        if short := [when for when, origin in added.items() if origin.hours == 23]:
            log.info("%s is scaled up from 23 hours on %s", name, listed(short))
        if sampled := {origin.hours for origin in added.values() if name == "tp" and origin.hours < 23}:
            log.warning("tp is scaled up from %d hours a day. Hourly files give the true totals.", min(sampled))
        if midranges := [when for when, origin in added.items() if origin.hours == MIDRANGE_HOURS]:
            log.info("%s is the mean of the maximum and the minimum on %s", name, listed(midranges))
        if zones := {origin.utc_offset for origin in added.values()} - {0}:
            log.info("%s keeps its files' days, which are those of %s", name, ", ".join(f"UTC{z:+g}" for z in zones))
