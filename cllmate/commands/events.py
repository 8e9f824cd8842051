"""From event tables and files to one file of event lines."""

import logging
from collections.abc import Mapping, Sequence
from itertools import batched
from pathlib import Path

from cllmate.errors import InputError
from cllmate.events.catalogue import CatalogueReader, Rejected
from cllmate.events.names import merged, read_merges
from cllmate.events.readers import read_with
from cllmate.events.record import EVENT_FILES, Event, event_lines, linked_within
from cllmate.events.tolls import NAMED
from cllmate.geo.geocoding.services import OFFLINE
from cllmate.geo.geometry import Box, region_option
from cllmate.io.dataframes import OpenTable, TableSource, as_table
from cllmate.io.files import PathLike, one_or_several
from cllmate.io.outputs import OutputFiles
from cllmate.io.sheets import TableOptions, csv_text

log = logging.getLogger(__name__)

REJECTED_FILES = OutputFiles("rejected rows")


def convert_events(
    files: TableSource | Sequence[TableSource],
    out: PathLike,
    *,
    columns: Mapping[str, str] | None = None,
    event: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    geocoder: str = OFFLINE,
    region: str | Sequence[float] | None = None,
    merge: PathLike | None = None,
    consequences: bool = True,
) -> list[Event]:
    """Write the events of `files` as event lines. With several files, each id gets its file's number in front.

    Only events within `region` are kept. `merge` is a table of names to merge. With `consequences`, the deaths,
    injuries, people displaced and damage that a table counts become events too. The other options are for tables, whose
    rejected rows are listed beside `out`.
    """
    paths = [as_table(own, "events") for own in one_or_several(files)]
    options, box = TableOptions(columns or {}, dates, encoding), region_option(region)
    file, rejects = Path(out), Path(f"{out}.rejected.csv")
    EVENT_FILES.check(file, inputs=[*paths, merge])
    if not consequences and (named := [name for name in NAMED if options.columns.get(name)]):
        raise InputError(f"--column {named[0]} names a consequence, and --no-consequences reads none. Drop one.")
    reader, merges = CatalogueReader(options, event, geocoder, box, consequences), read_merges(merge) if merge else {}
    events: list[Event] = []
    for number, path in enumerate(paths, 1):
        own = read_with(path, reader)
        events += (_with_prefix(event, f"{number}:") for event in own) if len(paths) > 1 else own
    events = _cropped(events, box, paths) if box else events
    events = merged(events, merges) if merges else events
    with EVENT_FILES.writing(file) as draft, draft.open("w", encoding="utf-8") as lines:
        lines.writelines(map(event_lines, batched(events, 10_000, strict=False)))
        if rejected := reader.rejected:
            REJECTED_FILES.check(rejects, inputs=[*paths, merge])
            REJECTED_FILES.write({rejects: csv_text(Rejected._fields, map(Rejected._asdict, rejected))})
            log.warning("%s lists all %d rejected rows", rejects, len(rejected))
        else:
            REJECTED_FILES.remove(rejects)
    return events


def _cropped(events: list[Event], region: Box, paths: Sequence[OpenTable]) -> list[Event]:
    inside = [event for event in events if event.may_lie_in(region)]
    if not inside:
        raise InputError(
            f"None of the {len(events)} events of {', '.join(map(str, paths))} lies within {region.label()}. "
            f"The first is at {events[0].point.label()}. Give --region as south, west, north, east."
        )
    if outside := len(events) - len(inside):
        log.warning("Left out %d events outside the region", outside)
    return linked_within(inside)


def _with_prefix(event: Event, prefix: str) -> Event:
    return event.model_copy(update={"id": prefix + event.id, "effects": tuple(prefix + id for id in event.effects)})
