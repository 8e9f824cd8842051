"""Event files: our event lines, and the JSON that the paper's authors released."""

import json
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

log = logging.getLogger(__name__)

MAX_BYTES = 500 * 2**20  # about two million events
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
            record = _with_plain_keys(record)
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
    """Each record, after where to find it. A file is a run of JSON values: records, or lists or id maps of them."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. Give event lines (.jsonl) or the authors' event JSON.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES // 2**20} MB. Keep only your region's events.")
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=lambda _: None)
    try:
        text = file.read_text(encoding="utf-8-sig")
        start, line, counted = 0, 1, 0
        while (start := json.decoder.WHITESPACE.match(text, start).end()) < len(text):  # type: ignore[attr-defined]
            line, counted = line + text.count("\n", counted, start), start
            value, start = decoder.raw_decode(text, start)
            if isinstance(value, list):
                yield from ((f"record {i}", record) for i, record in enumerate(value, 1))
            elif isinstance(value, dict) and any(isinstance(r, dict) for r in value.values()) and not _is_record(value):
                yield from ((f"event {id}", {"id": id} | r if isinstance(r, dict) else r) for id, r in value.items())
            elif value != {}:
                yield f"line {line}", value
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as JSON in UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON or JSON Lines ({error}). docs/data.md describes event files.") from None


def _is_record(value: dict[str, Any]) -> bool:
    return "event" in _with_plain_keys(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} comes twice")
    return table


def _with_plain_keys(record: Any) -> dict[str, Any]:
    """Known keys in one spelling, and no empty values."""
    if not isinstance(record, dict):
        raise ValueError(f"{record!r:.60} is not an event record")
    plain = ((key.strip().lower().replace(" ", "_").replace("-", "_"), key, value) for key, value in record.items())
    pairs = [(known if known in KEYS else key, value) for known, key, value in plain if value not in (None, "")]
    return _without_repeats(pairs)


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
