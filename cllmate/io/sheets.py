"""Tables as spreadsheets and programs give them: CSV, Excel, Parquet, JSON or a DataFrame. And CSV to open."""

import csv
import io
import logging
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cllmate.errors import InputError, needing_extra
from cllmate.io.dataframes import MemoryTable, OpenTable
from cllmate.io.dates import ORDERS, in_doubt, orders_of
from cllmate.io.delimited import MAX_LINE, split_rows
from cllmate.io.records import opened, read_records, unpacked
from cllmate.io.workbooks import Worksheet, drop_copies, read_workbook

log = logging.getLogger(__name__)

HEADER_WITHIN = 30  # rows, above which there may be a title and notes
MAX_HEADING = 200  # characters that are compared
SEPARATORS = ",;\t|"
BLANKS = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-"}
PARQUET, WORKBOOKS = b"PAR1", (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # how their files begin
ADVICE = "docs/events.md describes the files that are read."

TableRow = dict[str, Any]
Header = tuple[Any, ...]
Picker = Callable[[TableRow, Sequence[Any]], None]  # adds to a row from all its cells
RawRows = Iterator[tuple[str, Header, Sequence[Any]]]  # where each row is, its header and its cells


@dataclass(frozen=True)
class TableOptions:
    """What a user may have to say about a table."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our name -> the table's, or "" for none
    dates: str | None = None  # the order of a date in digits
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.dates not in (None, *ORDERS):
            raise InputError(f"--dates is {self.dates!r}, and must be one of {', '.join(ORDERS)}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Try cp1252 or gb18030.") from None

    def orders(self, file: OpenTable, dates: Iterable[tuple[str, object]], usual: str | None = None) -> set[str]:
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


@dataclass
class Sheet:
    """Reads the columns that `names` knows: our name for each -> what tables call it, the most telling first."""

    file: OpenTable
    names: Mapping[str, str]
    options: TableOptions = field(default_factory=TableOptions)
    # From our name for a column and its heading, to what converts its cells if the heading calls for that.
    converter: Callable[[str, str], Callable[[Any], Any] | None] = field(default=lambda name, heading: None)
    # From a header and the positions of our columns, to what reads further ones, which make no header and no row.
    picker: Callable[[Header, Mapping[str, int]], Picker] | None = None
    # What reading has met so far.
    headings: dict[str, None] = field(default_factory=dict, init=False)  # all of them, in order
    columns: dict[str, str] = field(default_factory=dict, init=False)  # our name -> its heading

    def rows(self, with_unused: bool = False) -> Iterator[tuple[str, TableRow]]:
        """Each row that is not empty, after where to find it, under our names and without its blank cells.

        `with_unused` adds the key "unused", with the text in the other columns by their headings.
        """
        if unknown := set(self.options.columns).difference(self.names):
            raise InputError(f"--column {unknown.pop()}: the columns that can be named are {', '.join(self.names)}.")
        columns_under, last_header = lru_cache(self._note), None
        picker_under = lru_cache(lambda header: self.picker and self.picker(header, columns_under(header)))
        for where, header, cells in self._raw_rows():
            if header is not last_header:
                last_header, columns, pick = header, columns_under(header).items(), picker_under(header)
                converters = [(name, own) for name, i in columns if (own := self.converter(name, str(header[i])))]
            row: TableRow = {}
            for name, i in columns:
                cell = cells[i] if i < len(cells) else ""
                if type(cell) is str:
                    if (cell := cell.strip()).lower() not in BLANKS:
                        row[name] = sys.intern(cell)  # rows that are kept then share their repeated text
                elif str(cell).lower() not in BLANKS:  # a workbook's whole numbers are floats too
                    row[name] = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
            try:
                for name, convert in converters:
                    if name in row:
                        row[name] = convert(row[name])
            except ValueError as error:
                raise InputError(f"{self.file}, {where}: {error}.") from None
            if row and pick:
                pick(row, cells)
            if row and with_unused:
                used = {i for _, i in columns}
                others = (pair for i, pair in enumerate(zip(header, cells, strict=False)) if i not in used)
                texts = {str(heading).strip(): str(cell).strip() for heading, cell in others}
                row["unused"] = {heading: text for heading, text in texts.items() if text.lower() not in BLANKS}
            if row:
                yield where, row
        if absent := [theirs for ours, theirs in self.options.columns.items() if theirs and ours not in self.columns]:
            raise InputError(f"{self.file} has no column {absent[0]!r}, only {list(self.headings)!r:.300}.")

    def has(self, headings: str) -> bool:
        """Whether reading has met any of these."""
        return bool(self.among(headings))

    def among(self, headings: str) -> list[str]:
        """Those of them that it has met, as the table spells them."""
        met = {_spelled(heading): heading for heading in reversed(self.headings)}
        return [met[heading] for heading in map(_spelled, headings.split()) if heading in met]

    @cached_property
    def is_json(self) -> bool:
        if isinstance(self.file, MemoryTable) or self._start.startswith((PARQUET, *WORKBOOKS)):
            return False
        named = self.file.suffix.lower() in (".json", ".jsonl", ".ndjson")
        return named or self._start.translate(None, b"\0\xef\xbb\xbf\xff\xfe \r\n\t").startswith((b"{", b"[{"))

    @cached_property
    def _start(self) -> bytes:
        with unpacked(self._path, ADVICE) as stream:
            return stream.read(256)

    @property
    def _path(self) -> Path:
        assert isinstance(self.file, Path)
        return self.file

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        usual = (name for name in self.names if name not in self.options.columns)
        return {name: list(map(_spelled, self.names[name].split())) for name in usual}

    def positions(self, header: Iterable[object]) -> dict[str, int]:
        """A column that the user names is matched to the letter if it can be, and is taken for nothing else."""
        headings = list(enumerate(map(str, header)))[::-1]
        exact, spelled = ({spell(heading): i for i, heading in headings} for spell in (str.strip, _spelled))
        spelled.pop("", None)
        stated = {
            name: i
            for name, heading in self.options.columns.items()
            if heading and (i := exact.get(heading.strip(), spelled.get(_spelled(heading)))) is not None
        }
        free = {heading: i for heading, i in spelled.items() if i not in stated.values()}
        usual = {name: [free[alias] for alias in aliases if alias in free] for name, aliases in self._aliases.items()}
        return stated | {name: matches[0] for name, matches in usual.items() if matches}

    def _note(self, header: Header) -> dict[str, int]:
        positions, headings = self.positions(header), [str(heading).strip() for heading in header]
        self.headings |= dict.fromkeys(filter(None, headings))
        self.columns |= {name: headings[i] for name, i in positions.items()}
        return positions

    def _find_header(self, rows: Sequence[Sequence[Any]]) -> tuple[int, int, int]:
        """Of the likeliest header: how many of our columns it names, how many cells it fills, and its position."""
        scores = [(len(self.positions(row)), sum(cell != "" for cell in row)) for row in rows[:HEADER_WITHIN]]
        best = max(scores, key=lambda score: score[0], default=(0, 0))
        return *best, scores.index(best) if scores else 0

    def _raw_rows(self) -> RawRows:
        if isinstance(self.file, MemoryTable):
            self._note(header := self.file.header)
            yield from ((where, header, cells) for where, cells in self.file.rows())
        elif self.is_json:
            is_known = lru_cache(lambda keys: bool(self.positions(keys)))
            for where, record in read_records(self.file, ADVICE, self.options.encoding):
                yield from _json_rows(self.file, where, record, is_known)
        elif self._start.startswith(PARQUET):
            yield from _parquet_rows(self.file)
        elif self._start.startswith(WORKBOOKS):
            yield from self._workbook_rows()
        else:
            yield from self._csv_rows()

    def _csv_rows(self) -> RawRows:
        csv.field_size_limit(MAX_LINE)
        with opened(self._path, ADVICE, self.options.encoding) as text:
            lines = iter(lambda: text.readline(MAX_LINE), "")
            first = list(islice(lines, HEADER_WITHIN))
            try:
                found = {mark: self._find_header(list(csv.reader(first, delimiter=mark))) for mark in SEPARATORS}
                separator = max(found, key=lambda mark: found[mark][:2])
                (known, _, position), lines = found[separator], chain(first, lines)
                header = next(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), position, None), [])
            except csv.Error as error:
                raise InputError(f"{self.file} is not a CSV file ({error}). {ADVICE}") from None
            self._note(headings := tuple(header))
            number = position + 1
            try:
                for cells in split_rows(lines, separator, len(header)) if known else ():
                    number += 1
                    if cells != header:
                        yield f"row {number}", headings, cells
            except csv.Error as error:
                raise InputError(f"{self.file}, row {number + 1} {error}.") from None

    def _workbook_rows(self) -> RawRows:
        for name, (header, _, rows) in self._worksheets.items():
            yield from ((f"{name} row {number}".lstrip(), header, cells) for number, cells in rows.items())

    @cached_property
    def _worksheets(self) -> dict[str, Worksheet]:
        """A sheet for each year, say, but not one of notes. A sheet that filters another adds nothing."""
        book = {name: rows for name, rows in read_workbook(self._path, ADVICE).items() if rows}
        found = {name: self._find_header(rows) for name, rows in book.items()}
        enough = min(2, max((known for known, _, _ in found.values()), default=0))
        sheets = {}
        for name, rows in book.items():
            known, _, position = found[name]
            if known < enough:
                log.warning("%s: left out the sheet %r, which has no header like the others'", self.file, name)
                continue
            header, numbered = tuple(rows[position]), enumerate(map(tuple, rows[position + 1 :]), position + 2)
            below = {number: cells for number, cells in numbered if cells != header and set(cells) != {""}}
            sheets[name] = Worksheet(header, self._note(header), below)
        if len(book) == 1:
            return {"": sheets.popitem()[1]}  # whose name says nothing
        sizes = {name: len(sheet.rows) for name, sheet in sheets.items()}
        drop_copies(sheets.values())
        for name, sheet in sheets.items():
            if copies := sizes[name] - len(sheet.rows):
                log.warning("%s: left out %d rows of the sheet %r, which another one has", self.file, copies, name)
        return sheets


def _json_rows(file: Path, where: str, value: Any, is_known: Callable[[Header], bool]) -> RawRows:
    """A record, or those inside a wrapper such as {"articles": [...]} or a map from ids."""
    if not isinstance(value, dict):
        raise InputError(f"{file}, {where}: {value!r:.60} is not a record. {ADVICE}")
    lists = {key: of for key, of in value.items() if isinstance(of, list) and of and isinstance(of[0], dict)}
    if "features" not in lists and is_known(tuple(key for key in value if key not in lists)):
        yield where, tuple(value), list(value.values())
        return
    for name, record in enumerate(chain(*lists.values()), 1) if lists else value.items():
        if isinstance(record, dict) and isinstance(record.get("properties"), dict):  # GeoJSON
            shape = record.get("geometry") or {}
            point = shape.get("coordinates", ()) if shape.get("type") == "Point" else ()
            record = dict(zip(["lon", "lat"], point, strict=False)) | record["properties"]
        if isinstance(record, dict):
            yield f"record {name}", tuple(record), list(record.values())


def _parquet_rows(file: Path) -> RawRows:
    with needing_extra(f"Reading {file}", "parquet"):
        from pyarrow import ArrowException, parquet

    try:
        with unpacked(file, ADVICE) as stream:
            batches = parquet.ParquetFile(stream).iter_batches(500)
            for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                yield f"row {number}", tuple(record), list(record.values())
    except ArrowException as error:
        raise InputError(f"{file} is not a whole Parquet file ({error}). Write it again.") from None


def _spelled(name: str) -> str:
    """ "Begin Date", "begin_date" and "Begin date (UTC)" are one name, as are "País" and "pais"."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", unicodedata.normalize("NFKD", name[:MAX_HEADING]).lower())


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """With short numbers, and text that a spreadsheet will not run as a formula."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return round(value, 4)
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([columns, *([cell(row.get(column)) for column in columns] for row in rows)])
    return text.getvalue()
