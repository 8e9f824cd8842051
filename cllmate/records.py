"""Files of JSON records, as event files and predictions are."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from cllmate.errors import InputError

MAX_BYTES = 500 * 2**20  # about two million records


def read_records(file: Path, advice: str) -> Iterator[tuple[str, Any]]:
    """Each record, after where to find it. A file is a run of JSON values: records, or lists of them."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. {advice}")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES // 2**20} MB. Keep only your region's records.")
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=lambda _: None)
    try:
        text = file.read_text(encoding="utf-8-sig")
        start, line, counted = 0, 1, 0
        while (start := json.decoder.WHITESPACE.match(text, start).end()) < len(text):  # type: ignore[attr-defined]
            line, counted = line + text.count("\n", counted, start), start
            value, start = decoder.raw_decode(text, start)
            if isinstance(value, list):
                yield from ((f"record {i}", record) for i, record in enumerate(value, 1))
            elif value != {}:
                yield f"line {line}", value
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as JSON in UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON or JSON Lines ({error}). {advice}") from None


def with_plain_keys(record: Any, known: Collection[str]) -> dict[str, Any]:
    """The record with its `known` keys in one spelling, and no empty values."""
    if not isinstance(record, dict):
        raise ValueError(f"{record!r:.60} is not a record")
    plain = ((key.strip().lower().replace(" ", "_").replace("-", "_"), key, value) for key, value in record.items())
    pairs = [(ours if ours in known else key, value) for ours, key, value in plain if value not in (None, "")]
    return _without_repeats(pairs)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} comes twice")
    return table
