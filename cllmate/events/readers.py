"""Event files: our event lines, the JSON that the paper's authors released, and tables."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cllmate.errors import InputError, explain
from cllmate.events.catalogue import CatalogueReader
from cllmate.events.locating import AREAS, position_of
from cllmate.events.record import FIELDS, Event, id_text, linked_within, with_links
from cllmate.events.tolls import is_toll
from cllmate.geo.geocoding.services import locate_all
from cllmate.geo.geometry import Box
from cllmate.io.dataframes import MemoryTable, OpenTable, TableSource, as_table
from cllmate.io.records import read_records, require_small, with_plain_keys
from cllmate.io.sheets import ADVICE, Sheet
from llava_raster.atomic import replacing_file

log = logging.getLogger(__name__)

REQUIRED = {"id", "event", "date", "lat", "lon"}
LISTS = ("causes", "effects", "caused by", "caused_by", "box")  # which show a DataFrame to hold event lines
KEYS = {*FIELDS, "location", "coordinate", "cause", "caused_by", "news_id"}


def read_events(source: TableSource, region: Box | None = None, consequences: bool = True) -> list[Event]:
    """All the events of a DataFrame or a file of any kind. Place names are looked for in `region` first.

    Without `consequences`, it leaves out the harms that a table counts, also once they have become event lines.
    """
    return read_with(as_table(source, "events"), CatalogueReader(region=region, consequences=consequences))


def read_with(file: OpenTable, reader: CatalogueReader) -> list[Event]:
    if isinstance(file, MemoryTable):
        is_table = reader.options.columns or reader.event or not file.has_lists(*LISTS)
        return reader.read(file) if is_table else _event_lines(file, reader)
    require_small(file, ADVICE)
    if reader.options.columns or not Sheet(file, {}).is_json:
        return reader.read(file)
    is_table = bool(reader.event)
    for _, record in _records(file, reader.options.encoding):
        keys = {key.strip().lower() for key in record} if isinstance(record, dict) else REQUIRED
        if keys & {"causes", "format", "coordinate"}:
            if reader.event:
                raise InputError(f"{file} is no table, and its events have names. Convert it without --event.")
            is_table = False
            break
        is_table = is_table or "cause" in keys or not keys >= REQUIRED
    return reader.read(file) if is_table else _event_lines(file, reader)


def save_events(table: MemoryTable, folder: Path) -> Path:
    """A file in `folder` that reads as the same events."""
    file = folder / ("events.jsonl" if table.has_lists(*LISTS) else "events.csv")
    with replacing_file(file) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as text:
        if file.suffix == ".csv":
            table.write_csv(text)
        else:
            text.writelines(f"{json.dumps(record, default=str)}\n" for _, record in _rows_as_records(table))
    return file


def _event_lines(file: OpenTable, reader: CatalogueReader) -> list[Event]:
    """Ours or the authors'. One bad record refuses the file, as others may link to it."""
    events: list[Any] = []  # where a record has only a place, it stands in for its event until all places are known
    effects, unplaced, where = defaultdict(list), {}, ""
    try:
        for where, record in _records(file, reader.options.encoding):
            record = with_plain_keys(record, KEYS)
            if not isinstance(causes := record.pop("caused_by", []), list):
                raise ValueError("caused by must be a list of ids")
            if "lat" not in record and "coordinate" in record:
                record = _from_authors(record)
            if "lat" not in record and "lon" not in record and isinstance(record.get("place"), str):
                unplaced[len(events)] = where
            events.append(record if len(events) in unplaced else Event.model_validate(record))
            for cause in causes:
                effects[id_text(cause)].append(id_text(record.get("id")))
        found = locate_all({events[i]["place"] for i in unplaced}, reader.geocoder, reader.region)
        for i, where in unplaced.items():  # noqa: B007
            place = events[i]["place"]
            events[i] = Event.model_validate(position_of(found.get(place), place) | events[i])
    except ValueError as error:
        raise InputError(f"{file}, {where}: {explain(error)}. Correct or remove that record.") from None
    if not events:
        raise InputError(f"{file} holds no events. {ADVICE}")
    if areas := sum(bool(events[i].approximate) for i in unplaced):
        log.warning("%s: %d events %s", file, areas, AREAS)
    events = _linked(events, effects, file)
    return events if reader.consequences else linked_within([event for event in events if not is_toll(event)])


def _records(file: OpenTable, encoding: str | None) -> Iterator[tuple[str, Any]]:
    """Each record, after where to find it. The authors' file is one map from ids to records."""
    values = _rows_as_records(file) if isinstance(file, MemoryTable) else read_records(file, ADVICE, encoding)
    for where, value in values:
        is_map = isinstance(value, dict) and "event" not in value and dict in map(type, value.values())
        if is_map and not any(key.strip().lower() == "event" for key in value):
            yield from ((f"event {id}", {"id": id} | r if isinstance(r, dict) else r) for id, r in value.items())
        else:
            yield where, value


def _rows_as_records(table: MemoryTable) -> Iterator[tuple[str, dict[str, Any]]]:
    """Undoes what pandas makes of event lines, of the authors' map from ids, and of a list of `Event`."""
    for label, (where, row) in zip(table.frame.index, table.records(), strict=True):
        record = row.pop("model_extra", {}) | {"causes" if key == "effects" else key: cell for key, cell in row.items()}
        flags = {key: bool(record[key]) for key in ("approximate", "simulated") if record.get(key) in (0, 1)}
        yield where, ({} if "id" in map(str.lower, record) else {"id": str(label)}) | record | flags


def _from_authors(record: dict[str, Any]) -> dict[str, Any]:
    box = Box.parse(record["coordinate"])
    names = {"id": "id", "event": "event", "time": "date", "location": "place", "cause": "causes", "news_id": "article"}
    renamed = {ours: record[theirs] for theirs, ours in names.items() if theirs in record}
    return renamed | {"box": box, **box.centre._asdict()}


def _linked(events: list[Event], effects: Mapping[str, list[str]], file: OpenTable) -> list[Event]:
    """Join the links that either end states, and drop those to events that the file lacks."""
    ids = {event.id for event in events}
    if len(ids) < len(events):
        twice, _ = Counter(event.id for event in events).most_common(1)[0]
        raise InputError(f"{file}: the id {twice!r} is used twice. Give each event its own.")
    dangling = sum(id not in ids for id in effects) + sum(id not in ids for event in events for id in event.effects)
    if dangling:
        log.warning("%s: left out %d causal links to ids that are not in the file", file, dangling)
    return [with_links(event, effects.get(event.id, ()), ids) for event in events]
