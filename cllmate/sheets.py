"""Tables as spreadsheets and programs save them: CSV, Excel, Parquet and JSON. And CSV for spreadsheets to open."""

import csv
import io
import logging
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cllmate.dates import ORDERS, in_doubt, orders_of
from cllmate.errors import InputError
from cllmate.records import MAX_BYTES, opened, read_records

log = logging.getLogger(__name__)

HEADER_WITHIN = 30  # rows, above which there may be a title and notes
SEPARATORS = ",;\t|"
BLANKS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-")
ADVICE = "docs/events.md describes the files that are read."

Row = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    """What a user may have to say about a table."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our name -> the table's
    dates: str | None = None  # the order of a date in digits
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.dates not in (None, *ORDERS):
            raise InputError(f"--dates is {self.dates!r}, and must be one of {', '.join(ORDERS)}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Try cp1252 or gb18030.") from None

    def orders(self, file: Path, dates: Iterable[tuple[str, object]], usual: str | None = None) -> set[str]:
        """The orders in which the table's `dates` may be read, once it is sure that they all agree."""
        if order := self.dates:
            return {order}
        distinct = {str(value): where for where, value in dates}
        orders = orders_of(distinct)
        orders = {usual} if usual and usual in orders else orders
        for value, where in distinct.items():
            if in_doubt(value, orders):
                raise InputError(
                    f"{file}, {where}: the day and month of {value!r} could be swapped, and the other dates do not "
                    "settle it. Say --dates dmy or --dates mdy, or write dates as YYYY-MM-DD."
                )
        return orders


@dataclass(frozen=True)
class Sheet:
    """Reads the columns that `names` knows: our name for each -> what tables call it, the most telling first."""

    file: Path
    names: Mapping[str, str]
    layout: Layout = field(default_factory=Layout)

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Each row that is not empty, after where to find it, under our names and without its blank cells."""
        if unknown := set(self.layout.columns).difference(self.names):
            raise InputError(f"--column {unknown.pop()}: the columns that can be named are {', '.join(self.names)}.")
        columns = cache(self._columns)
        for where, header, cells in self._cells():
            own = {name: cells[i] for name, i in columns(header).items() if i < len(cells)}
            if row := {name: _plain(cell) for name, cell in own.items() if str(cell).strip().lower() not in BLANKS}:
                yield where, row

    @cached_property
    def is_json(self) -> bool:
        if self._start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1")):
            return False
        named = self.file.suffix.lower() in (".json", ".jsonl", ".ndjson")
        return named or self._start.translate(None, b"\0\xef\xbb\xbf\xff\xfe \r\n\t").startswith((b"{", b"[{"))

    @cached_property
    def _start(self) -> bytes:
        if not self.file.is_file():
            raise InputError(f"{self.file} is not a file. {ADVICE}")
        with self.file.open("rb") as file:
            return file.read(256)

    def _columns(self, header: Iterable[object]) -> dict[str, int]:
        positions = {_spelled(name): i for i, name in reversed(list(enumerate(header)))}
        given = {name: _spelled(column) for name, column in self.layout.columns.items()}
        columns = {name: positions[column] for name, column in given.items() if column in positions}
        for name, aliases in self.names.items():
            usual = (alias for alias in map(_spelled, aliases.split()) if alias not in given.values())
            if name not in given and (alias := next((a for a in usual if a in positions), None)):
                columns[name] = positions[alias]
        return columns

    def _cells(self) -> Iterator[tuple[str, tuple[Any, ...], Sequence[Any]]]:
        if self.is_json:
            for where, record in read_records(self.file, ADVICE, self.layout.encoding):
                yield from _json_rows(
                    self.file, where, record, bool(isinstance(record, dict) and self._columns(record))
                )
        elif self._start.startswith(b"PAR1"):
            yield from _parquet_rows(self.file)
        elif self._start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            sheets = {name: rows for name, rows in _workbook(self.file).items() if rows}
            best = max((self._header(rows)[0] for rows in sheets.values()), default=0)
            for name, rows in sheets.items():  # a sheet for each year, but not one of notes
                if self._header(rows)[0] < min(best, 2):
                    log.warning("%s: left out the sheet %r, which has no header like the others'", self.file, name)
                else:
                    yield from self._below_header(enumerate(rows, 1), f"{name} row" if len(sheets) > 1 else "row")
        else:
            yield from self._csv_rows()

    def _csv_rows(self) -> Iterator[tuple[str, tuple[Any, ...], Sequence[Any]]]:
        csv.field_size_limit(2**24)
        with opened(self.file, ADVICE, self.layout.encoding) as text:
            first = list(islice(text, HEADER_WITHIN))
            try:
                separator = max(SEPARATORS, key=lambda mark: self._header(list(csv.reader(first, delimiter=mark)))[0])
                reader = csv.reader(chain(first, text), delimiter=separator, strict=True)
                for where, header, cells in self._below_header(enumerate(reader, 1), "row"):
                    if any(cell.strip() for cell in cells[len(header) :]):
                        raise InputError(
                            f"{self.file}, {where} has more cells than the header. Quote its {separator!r}."
                        )
                    yield where, header, cells
            except csv.Error as error:
                raise InputError(f"{self.file} is not a whole CSV file ({error}). Check its quotes.") from None

    def _header(self, rows: Sequence[Sequence[Any]]) -> tuple[int, int]:
        """How many of our columns the likeliest header names, and its position."""
        counts = [len(self._columns(row)) for row in rows[:HEADER_WITHIN]] or [0]
        return max(counts), counts.index(max(counts))

    def _below_header(self, rows: Iterator[tuple[int, Any]], label: str) -> Iterator[tuple[str, tuple[Any, ...], Any]]:
        first = list(islice(rows, HEADER_WITHIN))
        if first:
            position = self._header([cells for _, cells in first])[1]
            header = tuple(first[position][1])
            if absent := set(self.layout.columns).difference(self._columns(header)):
                raise InputError(
                    f"{self.file} has no column {self.layout.columns[absent.pop()]!r}, only {header!r:.300}."
                )
            below = chain(first[position + 1 :], rows)
            yield from ((f"{label} {number}", header, cells) for number, cells in below if tuple(cells) != header)


def _json_rows(file: Path, where: str, value: Any, is_row: bool) -> Iterator[tuple[str, tuple[Any, ...], list[Any]]]:
    """A record, or those inside a wrapper such as {"articles": [...]} or a map from ids."""
    if not isinstance(value, dict):
        raise InputError(f"{file}, {where}: {value!r:.60} is not a record. {ADVICE}")
    lists = [inner for inner in value.values() if isinstance(inner, list) and inner and isinstance(inner[0], dict)]
    if is_row and not (lists and (len(value) == 1 or "features" in value)):
        yield where, tuple(value), list(value.values())
        return
    for name, record in enumerate(chain(*lists), 1) if lists else value.items():
        if isinstance(record, dict) and isinstance(record.get("properties"), dict):  # GeoJSON
            shape = record.get("geometry") or {}
            point = shape.get("coordinates", ()) if shape.get("type") == "Point" else ()
            record = dict(zip(["lon", "lat"], point, strict=False)) | record["properties"]
        if isinstance(record, dict):
            yield f"record {name}", tuple(record), list(record.values())


def _parquet_rows(file: Path) -> Iterator[tuple[str, tuple[Any, ...], list[Any]]]:
    from pyarrow import ArrowException, parquet

    try:
        batches = parquet.ParquetFile(file).iter_batches(500)
        for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield f"row {number}", tuple(record), list(record.values())
    except ArrowException as error:
        raise InputError(f"{file} is not a whole Parquet file ({error}). Write it again.") from None


def _workbook(file: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as parts:
                if sum(part.file_size for part in parts.infolist()) > 2 * MAX_BYTES:
                    raise InputError(f"{file} unpacks to over {2 * MAX_BYTES // 2**20} MB. Save it as CSV.")
        with file.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        return {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} is not a whole workbook ({error}). Save it again, without a password.") from None


def _spelled(name: object) -> str:
    """ "Begin Date", "begin_date" and "Begin date (UTC)" are one name."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", unicodedata.normalize("NFKC", str(name)).lower())


def _plain(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():  # a workbook has no other kind of number
        return int(cell)
    return cell.strip() if isinstance(cell, str) else cell


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """With short numbers, and text that a spreadsheet will not run as a formula."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return round(value, 4)
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([columns, *([cell(row.get(column)) for column in columns] for row in rows)])
    return text.getvalue()
