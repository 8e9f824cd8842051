"""Event lists in a table's shape, such as NOAA's Storm Events, EM-DAT and the Dartmouth flood archive."""

import logging
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from cllmate.errors import InputError, explain
from cllmate.events.area_columns import add_area_columns
from cllmate.events.dating import END, START, Dating
from cllmate.events.headings import ALL_HAZARDS, COLUMNS, DARTMOUTH, FEMA, NOAA
from cllmate.events.locating import AREAS, PLACES, address_of, american_address, coordinates_of, place_name, position_of
from cllmate.events.names import NOT_WEATHER, OTHER_DISASTERS, causes_in, kind_of
from cllmate.events.record import Event, id_text
from cllmate.events.tolls import NAMED, Tolls, with_tolls
from cllmate.geo.geocoding.coordinates import hemisphere_reader
from cllmate.geo.geocoding.gazetteer import Address
from cllmate.geo.geocoding.services import OFFLINE, locate_all
from cllmate.geo.geometry import Box
from cllmate.io.dataframes import OpenTable
from cllmate.io.sheets import Sheet, TableOptions, TableRow
from llava_raster.conversation import MAX_NAME

log = logging.getLogger(__name__)

CLASSES = ("group", "subgroup", "type")
SHOWN = 5  # rejected rows, or names


class Rejected(NamedTuple):
    file: str
    where: str
    reason: str


@dataclass
class CatalogueReader:
    """Reads tables in turn, and an event that several of them hold under one id only once."""

    options: TableOptions = field(default_factory=TableOptions)
    event: str | None = None  # what all rows are
    geocoder: str = OFFLINE
    region: Box | None = None  # where places are looked for
    consequences: bool = True  # whether the harms that a row counts become events
    rejected: list[Rejected] = field(default_factory=list, init=False)
    seen: set[tuple[object, ...]] = field(default_factory=set, init=False)  # each event's id, name, day and point

    def read(self, file: OpenTable) -> list[Event]:
        """The events of a table, each after those of its cause column and before the harms that it counts."""
        table = _Catalogue(file, self)
        events = table.events()
        table.log_summary()
        self.rejected += table.rejected
        return events


class _Catalogue:
    def __init__(self, file: OpenTable, reader: CatalogueReader) -> None:
        self.file, self.reader, self.tolls = file, reader, Tolls(reader.options.columns)
        names, picker = COLUMNS | dict.fromkeys(NAMED, ""), self.tolls.picker if reader.consequences else None
        self.sheet = Sheet(file, names, reader.options, hemisphere_reader, picker)
        self.rows = deque(self.sheet.rows())
        self.size, self.rejected = len(self.rows), list[Rejected]()
        self.counts, self.not_weather, self.ids = Counter[str](), Counter[str](), Counter[str]()
        self.is_noaa, self.of_all_hazards = self.sheet.has(NOAA), self.sheet.has(ALL_HAZARDS)
        self.is_american = self.is_noaa or self.sheet.has(FEMA)
        self.address_of = american_address if self.is_american else address_of
        self.event = reader.event
        if self.sheet.has(DARTMOUTH) and "cause" in self.sheet.columns and "event" not in self.sheet.columns:
            self.event = self.event or "flood"
        self._drop_columns(self._overruled())
        if not self.is_american and next(self._addresses(), None) is not None:
            add_area_columns(self.sheet, [row for _, row in self.rows], address_of)
        self._require_columns()
        self.dating = Dating(self.sheet, self.rows, self.is_noaa)
        self._keep_weather()
        self.found = locate_all(set(self._addresses()), reader.geocoder, reader.region)

    def events(self) -> list[Event]:
        events: list[Event] = []
        for number in range(1, len(self.rows) + 1):
            where, row = self.rows.popleft()  # each row makes room for its event
            try:
                events += self._events(row, number, where)
            except ValueError as error:
                self.rejected.append(Rejected(str(self.file), where, explain(error)))
        if not events and not self.counts:
            first = self.rejected[0]
            raise InputError(f"{self.file} has no row that can be used. In {first.where}, {first.reason}.")
        return events

    def log_summary(self) -> None:
        columns = self.sheet.columns
        used = {heading: column.harm.replace(" ", "_") for heading, column in reversed(self.tolls.columns.items())}
        used |= {heading: name for name, heading in reversed(columns.items())}
        log.info("%s: read %d rows", self.file, self.size)
        log.info("  columns used: %s", ", ".join(f"{name}={heading}" for heading, name in reversed(used.items())))
        log.info("  columns not used: %s", ", ".join(h for h in self.sheet.headings if h not in used) or "none")
        if self.not_weather:
            total, names = self.not_weather.total(), _commonest(self.not_weather)
            log.warning("%s: %d rows are not weather, and are left out: %s", self.file, total, names)
        for what, count in self.counts.items():
            log.warning("%s: %d rows %s", self.file, count, what)
        for remark, count in self.tolls.remarks.items():
            log.warning("%s: %d cells have %s. The first is %s", self.file, count, remark, self.tolls.examples[remark])
        if self.rejected:
            shown = "".join(f"\n  {row.where}: {row.reason}" for row in self.rejected[:SHOWN])
            log.warning("%s: rejected %d of %d rows%s", self.file, len(self.rejected), self.size, shown)

    def _overruled(self) -> set[str]:
        """The columns that would contradict what the user states."""
        stated = {name for name, heading in self.reader.options.columns.items() if heading}
        overruled = {"event"} if self.event else set()
        for whole, *parts in START, END:
            if whole in stated:
                overruled.update(parts)
            elif stated >= set(parts[:3]):
                overruled.update([whole, *parts])
        if "date" in stated and self.is_noaa and not self.sheet.columns["date"].lower().startswith("begin"):
            overruled.add("time")  # which is that of the beginning
        return overruled - stated

    def _drop_columns(self, names: Collection[str]) -> None:
        for name in self.sheet.columns.keys() & names:
            del self.sheet.columns[name]
            for _, row in self.rows:
                row.pop(name, None)

    def _require_columns(self) -> None:
        given, headings = self.sheet.columns, f"{list(self.sheet.headings)!r:.300}"
        if not self.sheet.headings or (given and not self.rows):
            raise InputError(f"{self.file} holds no events. Give a table with a header and rows below it.")
        needs = {
            "event": (self.event or "event" in given, "--column event=NAME, or name all its events with --event"),
            "date": ("date" in given or "day" in given, "--column date=NAME"),
            "place": (given.keys() & {"lat", "lon", *PLACES}, "--column place=NAME, or lat and lon"),
            "latitude": ("lat" in given or "lon" not in given, "--column lat=NAME"),
            "longitude": ("lon" in given or "lat" not in given, "--column lon=NAME"),
        }
        if unmet := {name: fix for name, (met, fix) in needs.items() if not met}:
            raise InputError(
                f"{self.file} has no column for the {' or '.join(unmet)} among its headings {headings}. "
                f"Run `cllmate events` with {'; '.join(unmet.values())}."
            )

    def _keep_weather(self) -> None:
        """Leave out the rows whose name or class shows another kind of disaster."""

        @lru_cache(2**14)
        def is_other(name: str) -> bool:
            if (name := name.lower()) in ("fire", "incendio"):  # FEMA's is a wildfire, and DesInventar's is not
                return self.of_all_hazards and not self.is_american
            return bool(NOT_WEATHER.fullmatch(name) or (self.of_all_hazards and OTHER_DISASTERS.fullmatch(name)))

        names, kept = [name for name in (*CLASSES, "event") if name in self.sheet.columns], deque[Any]()
        for entry in self.rows:
            row = entry[1]
            others = [str(row[name]) for name in names if name in row and is_other(str(row[name]))]
            if others and (self.of_all_hazards or "cause" not in row):  # an epidemic may follow from a flood
                self.not_weather[others[0].lower()] += 1
            else:
                kept.append(entry)
        if kept:
            self.rows = kept
        elif self.event:
            self.not_weather.clear()
        else:
            raise InputError(
                f"{self.file} holds no weather events, only {_commonest(self.not_weather)}. "
                "If these are what you forecast, name them with --event."
            )

    def _addresses(self) -> Iterator[Address]:
        for _, row in self.rows:
            with suppress(ValueError):  # the row is rejected in its turn
                if not coordinates_of(row):
                    yield self.address_of(row)

    def _events(self, row: TableRow, number: int, where: str) -> list[Event]:
        if not (name := row.get("event") or self.event or row.get("type")):
            raise ValueError("it has no event")
        name, start = kind_of(str(name)), self.dating.start(row)
        if point := coordinates_of(row):
            shared: dict[str, Any] = {"lat": point[0], "lon": point[1]}
        else:
            shared = position_of(self.found.get(self.address_of(row)), place_name(row))
        if clock := self.dating.clock(row):
            shared["time"] = self.dating.instant(row, clock, start, shared["lon"])
        shared |= {"date": start, "end_date": self.dating.end(row), "place": place_name(row)[:MAX_NAME]}

        own_id = id_text(row["id"]) if "id" in row else None
        id = own_id or (f"row {number}" if "id" in self.sheet.columns else str(number))
        while own_id and id in self.ids:
            id = f"{id}#{self.ids[id] + 1}"
        if "tolls" in row:
            events = with_tolls(id, name, self.tolls.of(row, where), shared)
        else:
            events = [Event(id=id, event=name, **shared)]
        if "cause" in row:
            causes = [cause for cause in causes_in(str(row["cause"])) if cause != name]
            events[:0] = [Event(id=f"{id}/{cause}", event=cause, effects=(id,), **shared) for cause in causes]

        if own_id:
            if (key := (own_id, name, start, shared["lat"], shared["lon"])) in self.reader.seen:
                self.counts["repeat an earlier row's id, event, day and place, and are left out"] += 1
                return []
            self.reader.seen.add(key)
            self.ids.update({own_id, id})
            if id != own_id:
                self.counts["give an earlier row's id to another event, day or place, and are kept as ID#2 and on"] += 1
        if "approximate" in shared:
            self.counts[AREAS] += 1
        if clock and not shared["time"]:
            self.counts["have a time in no known zone, so only their day is kept"] += 1
        elif not clock and row.get("time") not in (None, row.get("date")):
            self.counts["have a time that cannot be read, so only their day is kept"] += 1
        return events


def _commonest(names: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in names.most_common(SHOWN)) + ", ..." * (len(names) > SHOWN)
