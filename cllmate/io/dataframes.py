"""A pandas DataFrame in the place of a file: its rows, with the plain values that a file's cells have."""

import csv
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from cllmate.errors import InputError
from cllmate.io.files import PathLike

if TYPE_CHECKING:  # which is slow to import, and a file does not need it
    import pandas as pd

type TableSource = PathLike | pd.DataFrame  # as a user gives it
type OpenTable = Path | MemoryTable

BATCH = 10_000  # rows that are converted at once
DATED = ("datetime64", "datetime", "date", "period")  # pandas' kinds of index
FIXES = {
    "Dataset": "If it is the weather, give it as weather=. If it lists {what}, give its to_dataframe().",
    "Series": "Give the whole table.",
    "list": "Make a DataFrame of it, or join several files with convert_events.",
}


def as_table(given: TableSource, what: str) -> OpenTable:
    """`what` it should hold is for messages."""
    if isinstance(given, str | os.PathLike):
        return Path(given)
    import pandas as pd

    if not isinstance(given, pd.DataFrame):
        fix = FIXES.get(kind := type(given).__name__, "").format(what=what)
        raise InputError(f"The {what} must be a path or a pandas.DataFrame, not this {kind}. {fix}".strip())
    return MemoryTable(given, f"the DataFrame of {what}")


@dataclass(frozen=True, eq=False)
class MemoryTable:
    frame: pd.DataFrame
    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def header(self) -> tuple[str, ...]:
        return tuple(heading for heading, _ in self._columns)

    def rows(self) -> Iterator[tuple[str, Sequence[Any]]]:
        """Each row, after where to find it. A missing value is None."""
        for start in range(0, len(self.frame), BATCH):
            columns = (_cells(column.iloc[start : start + BATCH]) for _, column in self._columns)
            yield from ((f"iloc[{i}]", cells) for i, cells in enumerate(zip(*columns, strict=True), start))

    def records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        header = self.header
        for where, cells in self.rows():
            yield where, {heading: cell for heading, cell in zip(header, cells, strict=True) if cell is not None}

    def has_lists(self, *headings: str) -> bool:
        """Whether a column with one of these holds lists, as one from JSON may and one from CSV cannot."""
        named = (column for heading, column in self._columns if heading.strip().lower() in headings)
        return any(isinstance(cell, list) for column in named for cell in _cells(column.dropna().iloc[:1]))

    def write_csv(self, stream: TextIO) -> None:
        (writer := csv.writer(stream)).writerow(self.header)
        for _, cells in self.rows():
            writer.writerow(int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)

    @cached_property
    def _columns(self) -> list[tuple[str, pd.Series]]:
        """Then the levels of its index that have names, or that hold dates."""
        columns = [(_heading(label), column) for label, column in self.frame.items()]
        for level in map(self.frame.index.get_level_values, range(self.frame.index.nlevels)):
            name = "date" if level.name is None and level.inferred_type in DATED else level.name
            if name is not None and name not in self.frame.columns:
                columns.append((_heading(name), level.to_series()))
        return columns


def _heading(label: object) -> str:
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)


def _cells(column: pd.Series) -> list[Any]:
    values: Any = column
    if getattr(column.dtype, "numpy_dtype", column.dtype) == "float32":  # whose 35.1 would widen to 35.099998
        values = column.to_numpy("float32", na_value=math.nan).astype(str).astype(float)
    return [None if missing else _plain(cell) for cell, missing in zip(values.tolist(), column.isna(), strict=True)]


def _plain(cell: Any) -> Any:
    """A value of JSON. Dates and the like are text."""
    if cell is None or type(cell) in (str, float, int, bool, dict):
        return cell
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if hasattr(cell, "dtype") and cell.dtype.kind not in "Mm":  # NumPy's
        return _plain(cell.tolist())
    return str(cell)
