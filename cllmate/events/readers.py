"""Event files: our event lines, and the JSON that the paper's authors released."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cllmate.errors import InputError, explain
from cllmate.events.record import Event, event_lines, id_text
from cllmate.files import PathLike, as_paths, write_text
from cllmate.geography import Box
from cllmate.records import read_records, with_plain_keys

log = logging.getLogger(__name__)

KEYS = {*Event.model_fields, "time", "location", "coordinate", "cause", "caused_by", "news_id"}


def convert_events(files: PathLike | Sequence[PathLike], out: PathLike) -> list[Event]:
    """Write the events of `files` as event lines. With several files, each id gets its file's number in front."""
    paths = as_paths(files)
    if Path(out).resolve() in [path.resolve() for path in paths]:
        raise InputError(f"{out} is also an input, and would be overwritten. Choose another --out.")
    events = []
    for number, path in enumerate(paths, 1):
        prefix = f"{number}:" if len(paths) > 1 else ""
        events += [
            event.model_copy(update={"id": prefix + event.id, "causes": tuple(prefix + id for id in event.causes)})
            for event in read_events(path)
        ]
    write_text(Path(out), event_lines(events))
    return events


def read_events(path: PathLike) -> list[Event]:
    """Read an event file of either kind. One bad record refuses the file, so none is ever lost unnoticed."""
    file = Path(path)
    events, effects = [], defaultdict(list)
    for where, record in _records(file):
        try:
            record = with_plain_keys(record, KEYS)
            causes = record.pop("caused_by", [])
            if not isinstance(causes, list):
                raise ValueError("caused by must be a list of ids")
            by_authors = "coordinate" in record and "lat" not in record
            events.append(Event.model_validate(_from_authors(record) if by_authors else record))
            for cause_id in causes:
                effects[id_text(cause_id)].append(events[-1].id)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{file}, {where}: {cause}. Correct or remove that record.") from None
    if not events:
        raise InputError(f"{file} holds no events. docs/data.md describes event files.")
    return _link(events, effects, file)


def _records(file: Path) -> Iterator[tuple[str, Any]]:
    """Each record, after where to find it. The authors' file is one map from ids to records."""
    for where, value in read_records(file, "docs/data.md describes event files."):
        is_map = isinstance(value, dict) and any(isinstance(record, dict) for record in value.values())
        if is_map and "event" not in with_plain_keys(value, KEYS):
            yield from ((f"event {id}", {"id": id} | r if isinstance(r, dict) else r) for id, r in value.items())
        else:
            yield where, value


def _from_authors(record: dict[str, Any]) -> dict[str, Any]:
    box = Box.parse(record["coordinate"])
    names = {"id": "id", "event": "event", "time": "date", "location": "place", "cause": "causes", "news_id": "article"}
    return {ours: record[theirs] for theirs, ours in names.items() if theirs in record} | {
        "box": box,
        **box.centre._asdict(),
    }


def _link(events: list[Event], effects: dict[str, list[str]], file: Path) -> list[Event]:
    """Join the links that either end states, and drop those to events that the file lacks."""
    ids = Counter(event.id for event in events)
    if len(ids) < len(events):
        raise InputError(f"{file}: the id {ids.most_common(1)[0][0]!r} is used twice. Give each event its own.")
    dangling = sum(id not in ids for id in effects) + sum(id not in ids for event in events for id in event.causes)
    if dangling:
        log.warning("%s: left out %d causal links to ids that are not in the file", file, dangling)
    linked = ([id for id in dict.fromkeys([*event.causes, *effects[event.id]]) if id in ids] for event in events)
    return [event.model_copy(update={"causes": tuple(causes)}) for event, causes in zip(events, linked, strict=True)]
