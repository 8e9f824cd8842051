"""Files of JSON records, as event files and predictions are."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from cllmate.errors import InputError

MAX_BYTES = 500 * 2**20  # about two million events


@contextmanager
def opened(file: Path, advice: str, encoding: str | None = None) -> Iterator[TextIO]:
    """A text file in `encoding`, or else in Unicode."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. {advice}")
    with file.open("rb") as start:
        unicode = json.detect_encoding(start.read(4))
    try:
        with file.open(encoding=encoding or unicode, newline="") as text:
            yield text
    except UnicodeError:
        raise InputError(
            f"{file} is not {encoding or 'UTF-8'} text. "
            "Save it in UTF-8, or name its --encoding, such as cp1252 or gb18030."
        ) from None


def require_small(file: Path) -> None:
    if file.is_file() and file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES // 2**20} MB. Keep only your region's records, or split it.")


def read_records(file: Path, advice: str, encoding: str | None = None) -> Iterator[tuple[str, Any]]:
    """Each record, after where to find it. A file is a run of JSON values: records, or lists of them."""
    with opened(file, advice, encoding) as text:
        try:
            for line, value in _values(text, file):
                if isinstance(value, list):
                    yield from ((f"record {i}", record) for i, record in enumerate(value, 1))
                elif value != {}:
                    yield f"line {line}", value
        except UnicodeError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"{file} is not JSON or JSON Lines ({error}). {advice}") from None


def _values(text: TextIO, file: Path) -> Iterator[tuple[int, Any]]:
    """A line at a time, until a value runs over its line. The rest is then read at once."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=lambda _: None)
    for number, line in enumerate(iter(lambda: text.readline(MAX_BYTES), ""), 1):
        try:
            yield number, decoder.decode(line) if line.strip() else {}
        except json.JSONDecodeError:
            require_small(file)
            rest, start, counted = "\n" * (number - 1) + line + text.read(), 0, 0
            number = 1
            while (start := json.decoder.WHITESPACE.match(rest, start).end()) < len(rest):  # type: ignore[attr-defined]
                number, counted = number + rest.count("\n", counted, start), start
                value, start = decoder.raw_decode(rest, start)
                yield number, value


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
