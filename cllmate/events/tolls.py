"""The harm that each row of a table counts, from columns that may add up, overlap or be in other units."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from cllmate.events.harm import HARMS
from cllmate.events.headings import HARM_COLUMNS, INCLUDED, NEED_A_CURRENCY, Role
from cllmate.events.record import WITH_AMOUNT, Event
from cllmate.io.amounts import Heading, Reading, decimal_marks, read_amount
from cllmate.io.sheets import MAX_HEADING, Header, Picker, TableRow

NAMED = {harm.replace(" ", "_"): harm for harm in HARMS}  # as --column calls them
# What a heading's words spell -> its place in the order of preference, its harm and its role.
KNOWN = {
    "".join(Heading.parse(alias).words): (rank, harm, role)
    for harm, roles in HARM_COLUMNS.items()
    for role, aliases in roles.items()
    for rank, alias in enumerate(aliases.split())
}
ZEROS = ("0", "", None, 0, "0.00K")  # most cells, which are not worth keeping


@dataclass(eq=False)
class _Column:
    heading: str
    harm: str
    role: Role
    cells: set[float | str] = field(default_factory=set)  # which as a whole show how each is meant

    def keep(self, cell: object) -> tuple[_Column, float | str]:
        self.cells.add(kept := cell if isinstance(cell, float) else sys.intern(str(cell)))
        return self, kept

    @cached_property
    def readings(self) -> dict[float | str, Reading]:
        marks, scale = decimal_marks(self.cells), Heading.parse(self.heading[:MAX_HEADING]).scale
        yes = (-1, "-1", "-1.0") if self.role == Role.FLAG else ()
        return {cell: Reading(None) if cell in yes else read_amount(cell, marks, scale) for cell in self.cells}


def _totals(cells: Sequence[tuple[_Column, float | str]]) -> dict[str, float | None]:
    amounts, shown = {harm: defaultdict[Role, float](float) for harm in HARMS}, set[str]()
    for column, cell in cells:
        amount, own = column.readings[cell].amount, amounts[column.harm]
        if amount is None or (amount and column.role in (Role.SIGN, Role.FLAG)):
            shown.add(column.harm)
        else:
            own[column.role] = own[column.role] + amount if column.role == Role.PART else max(own[column.role], amount)

    def total(harm: str) -> float:
        own = amounts[harm]
        rest = own[Role.WIDER] and max(own[Role.WIDER] - total(INCLUDED[harm]), 0)
        return own[Role.WHOLE] or own[Role.PART] or rest or own[Role.OVERLAPPING]

    return {harm: amount or None for harm in HARMS if (amount := total(harm)) or harm in shown}


class Tolls:
    """Of one table. It is shown all the rows, through `picker`, before it is asked for any row's."""

    def __init__(self, stated: Collection[str]) -> None:
        self.guessed = [harm for name, harm in NAMED.items() if name not in stated]
        self.columns: dict[str, _Column] = {}
        self.remarks = Counter[str]()
        self.examples: dict[str, str] = {}  # the first cell of each remark
        self._totals = lru_cache(2**14)(_totals)  # as most amounts are round numbers

    def picker(self, header: Header, positions: Mapping[str, int]) -> Picker:
        """What gives a row under `header` its cells that count harm. `positions` are those of our other columns."""
        headings = [str(heading).strip() for heading in header]
        named = {i: (NAMED[name], Role.WHOLE) for name, i in positions.items() if name in NAMED}
        free = {i: heading for i, heading in enumerate(headings) if i not in positions.values()}
        columns = [
            (i, self.columns.setdefault(headings[i], _Column(headings[i], *use)))
            for i, use in sorted((named | self._guess(free)).items())
        ]

        def pick(row: TableRow, cells: Sequence[Any]) -> None:
            for i, column in columns:
                if i < len(cells) and cells[i] not in ZEROS:
                    row["tolls"] = (*row.get("tolls", ()), column.keep(cells[i]))

        return pick

    def of(self, row: TableRow, where: str) -> dict[str, float | None]:
        """Each harm that the row shows, with its amount if it gives one in the harm's unit."""
        for column, cell in row["tolls"]:
            if remark := column.readings[cell].remark:
                self.remarks[remark] += 1
                self.examples.setdefault(remark, f"{cell!r:.40} under {column.heading!r:.60} in {where}")
        return self._totals(row["tolls"])

    def _guess(self, headings: Mapping[int, str]) -> dict[int, tuple[str, Role]]:
        """A heading with a word that we do not know, such as "Affected (households)", is of something else."""
        found: dict[str, int] = {}
        for i, heading in headings.items():
            words, _, has_currency = Heading.parse(heading[:MAX_HEADING])
            plain = [word for word in words if word not in ("total", "no")]
            key = next(filter(KNOWN.__contains__, map("".join, (words, plain))), None)
            if key and KNOWN[key][1] in self.guessed and (has_currency or key not in NEED_A_CURRENCY.split()):
                found.setdefault(key, i)
        if "relocated" not in found:  # anywhere but in DesInventar, victims may be the dead
            found.pop("victims", None)
        chosen: dict[int, tuple[str, Role]] = {}
        for key in sorted(found, key=lambda key: KNOWN[key][0]):
            _, harm, role = KNOWN[key]
            if role not in (Role.WHOLE, Role.WIDER) or (harm, role) not in chosen.values():
                chosen[found[key]] = harm, role
        return chosen


def with_tolls(id: str, name: str, tolls: dict[str, float | None], shared: dict[str, Any]) -> list[Event]:
    """A row's event and its harms. If it is itself one of them, it keeps that amount."""
    harms = {f"{id}>{harm}": harm for harm in tolls if harm != name}
    return [
        Event(id=id, event=name, effects=tuple(harms), amount=tolls.get(name), **shared),
        *(Event(id=own, event=harm, amount=tolls[harm], format=WITH_AMOUNT, **shared) for own, harm in harms.items()),
    ]


def is_toll(event: Event) -> bool:
    """Whether it came of a table's column, whatever it was merged into since."""
    return event.format == WITH_AMOUNT and event.id.rpartition(">")[2] in HARMS
