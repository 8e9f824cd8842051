"""Event lists in a table's shape, such as NOAA's Storm Events and the Dartmouth flood archive."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from anyascii import anyascii
from pydantic import ValidationError

from cllmate.dates import parse_day
from cllmate.errors import InputError, explain
from cllmate.events.names import causes_in, kind_of
from cllmate.events.record import Event, id_text
from cllmate.geocoding.services import OFFLINE, Found, locate_all
from cllmate.geography import Box
from cllmate.sheets import Layout, Row, Sheet

log = logging.getLogger(__name__)

COLUMNS = {
    "id": "id event_id disno no 编号",
    "event": "event_type disaster_subtype disaster_type hazard_type event hazard disaster phenomenon type category "
    "event_name 事件类型 灾害类型 灾种 事件 loại_thiên_tai",
    "date": "date begin_date start_date event_date began start from_date begin_date_time datetime time timestamp "
    "日期 开始日期 发生日期 发生时间 时间 ngày",
    "year": "start_year begin_year year 年",
    "month": "start_month begin_month month 月",
    "day": "start_day begin_day day 日",
    "year_month": "begin_yearmonth",
    "end_date": "end_date ended end to_date end_date_time 结束日期",
    "end_year": "end_year",
    "end_month": "end_month",
    "end_day": "end_day",
    "end_year_month": "end_yearmonth",
    "place": "place location place_name city town locality 地点 城市 địa_điểm",
    "county": "county district cz_name_str cz_name 区县",
    "state": "state province state_abbr 省份 tỉnh",
    "country": "country 国家",
    "lat": "lat latitude begin_lat start_lat 纬度",
    "lon": "lon longitude long lng begin_lon start_lon 经度",
    "cause": "cause main_cause flood_cause caused_by trigger origin 原因",
    "noaa": "episode_id",  # these two only show whose table it is
    "dartmouth": "validation",
}
PLACES = ("place", "county", "state", "country")
SHOWN = 5  # rejected rows


class Rejected(NamedTuple):
    file: str
    where: str
    reason: str


def read_catalogue(
    file: Path, layout: Layout, event: str | None = None, geocoder: str = OFFLINE, region: Box | None = None
) -> tuple[list[Event], list[Rejected]]:
    """The events of a table, each with those of its cause column. `event` names them all where no column does."""
    rows = list(Sheet(file, COLUMNS, layout).rows())
    given = {name for _, row in rows for name in row}
    event = event or ("flood" if {"dartmouth", "cause"} <= given and "event" not in given else None)
    _require_columns(file, given | {"event"} if event else given)

    dates = ((where, row[name]) for where, row in rows for name in ("date", "end_date") if name in row)
    orders = layout.orders(file, dates, usual="mdy" if {"noaa", "county"} <= given else None)
    found = locate_all({_place(row) for _, row in rows if not {"lat", "lon"} & set(row)}, geocoder, region)
    ids = Counter(str(row.get("id")) for _, row in rows)
    own_ids = "None" not in ids and len(ids) == len(rows)

    events, rejected = list[Event](), list[Rejected]()
    for number, (where, row) in enumerate(rows, 1):
        try:
            named = {"event": event} | row if event else row
            events += _events(named, id_text(row["id"]) if own_ids else str(number), orders, found)
        except ValueError as error:
            rejected.append(
                Rejected(str(file), where, explain(error) if isinstance(error, ValidationError) else str(error))
            )
    if not events:
        raise InputError(f"{file} has no row that can be used. In {rejected[0].where}, {rejected[0].reason}.")
    if rejected:
        shown = "".join(f"\n  {row.where}: {row.reason}" for row in rejected[:SHOWN])
        log.warning("%s: rejected %d of %d rows%s", file, len(rejected), len(rows), shown)
    return events, rejected


def _require_columns(file: Path, given: Collection[str]) -> None:
    if not given:
        raise InputError(f"{file} holds no events under a known header. Name its columns with --column OURS=THEIRS.")
    needs = {
        "event": ("event" in given, "--column event=NAME, or name all its events with --event"),
        "date": ("date" in given or "day" in given, "--column date=NAME"),
        "place": (any(name in given for name in ("lat", *PLACES)), "--column place=NAME, or lat and lon"),
    }
    for name, (met, fix) in needs.items():
        if not met:
            raise InputError(f"{file} has no column for the {name}. Run `cllmate events` with {fix}.")


def _events(row: Row, id: str, orders: Collection[str], found: Mapping[str, Found]) -> Iterator[Event]:
    if "event" not in row or not (start := _day(row, "", orders)):
        raise ValueError(f"it has no {'date' if 'event' in row else 'event'}")
    if "lat" in row or "lon" in row:
        lat, lon = _degrees(row, "lat", "ns"), _degrees(row, "lon", "ew")
        if lat == lon == 0:
            raise ValueError("0, 0 stands for missing coordinates")
    elif place := found.get(_place(row)):
        lat, lon = place.point
    else:
        raise ValueError(f"the place {_place(row)!r} was not found" if _place(row) else "it has no place")

    shared: dict[str, Any] = {"date": start, "end_date": _day(row, "end_", orders), "lat": lat, "lon": lon}
    shared["place"] = _place(row)[:300]
    effect = Event(id=id, event=kind_of(str(row["event"])), **shared)
    causes = [name for name in causes_in(str(row.get("cause", ""))) if name != effect.event]
    events = [Event(id=f"{id}/{name}", event=name, causes=(id,), **shared) for name in causes]
    yield from [*events, effect]


def _day(row: Row, prefix: str, orders: Collection[str]) -> date | None:
    whole, year, month, day, both = (row.get(prefix + name) for name in ("date", "year", "month", "day", "year_month"))
    if prefix and str(whole).lower() in ("ongoing", "continuing", "present", "unknown"):
        return None
    if both and day:
        return parse_day(f"{str(both)[:4]}-{str(both)[4:]}-{day}")
    if year and month and day and (not whole or re.fullmatch(r"[\d:]+", str(whole))):  # then that is a time of day
        return parse_day(f"{year}-{month}-{day}" if str(month).isdigit() else f"{day} {month} {year}")
    return parse_day(whole, orders) if whole or (whole := None if year else day) else None


def _place(row: Row) -> str:
    if "noaa" in row and "county" in row:  # its Houston is the county, and some zones are named for a part of one
        county = re.sub(r"(?i) (co\.|county\b|\(zone\)).*", "", str(row["county"]))
        row = row | {"county": f"{county} County"}
    return ", ".join(dict.fromkeys(str(row[name]) for name in PLACES if name in row))


def _degrees(row: Row, name: str, sides: str) -> float:
    """With a decimal point or comma, minutes and seconds, or a letter for the hemisphere."""
    text = anyascii(re.sub("[°º]", " ", str(row.get(name, "")))).lower().replace(",", ".").strip()
    with suppress(ValueError):
        return float(text)
    number, mark = r"(\d+(?:\.\d*)?|\.\d+)", r"['\" ]"
    match = re.fullmatch(rf"([-+{sides}]?) ?{number}(?:{mark}+{number})?(?:{mark}+{number})?{mark}*([{sides}]?)", text)
    if not match:
        raise ValueError(f"{name} is {row[name]!r:.40}, which is not degrees" if name in row else f"it has no {name}")
    size = sum(float(part) / 60**i for i, part in enumerate(match.groups()[1:4]) if part)
    return -size if {match[1], match[5]} & {"-", sides[1]} else size
