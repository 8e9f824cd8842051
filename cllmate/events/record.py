"""One reported event, and its line in an event file."""

import dataclasses
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    AwareDatetime,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
)
from pydantic.dataclasses import dataclass
from pydantic_core import PydanticSerializationError, to_json

from cllmate.geo.geometry import Box, CheckedBox, Point
from cllmate.io.dates import Day, parse_day
from cllmate.io.outputs import OutputFiles
from llava_raster.conversation import MAX_NAME, normalise

EVENT_FILES = OutputFiles("events")
WITH_AMOUNT = 2  # the format of a line whose `amount` is ours


@lru_cache(2**16)  # which also lets the events of a large file share their names
def tidy(text: str) -> str:
    """A user's text, normalised. Control characters are an error."""
    tidied = normalise(text)
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in tidied):
        raise ValueError(f"{text!r:.60} has control characters")
    return tidied


def id_text(value: object) -> str:
    """One spelling for 7, 7.0 and "7"."""
    if isinstance(value, str):
        return value.strip()
    if not isinstance(value, int | float):
        raise ValueError(f"{value!r:.60} is not an id")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


Name = Annotated[str, Field(max_length=MAX_NAME), AfterValidator(tidy)]
Id = Annotated[str, BeforeValidator(id_text)]
EffectIds = Annotated[
    tuple[Id, ...], Field(validation_alias=AliasChoices("causes", "effects"), serialization_alias="causes")
]


@dataclass(
    frozen=True,
    slots=True,
    kw_only=True,
    config=ConfigDict(extra="forbid", allow_inf_nan=False, serialize_by_alias=True),
)
class Event:
    """Used like a pydantic model, at a fifth of the memory: a catalogue may hold a million."""

    id: Id
    event: Name
    date: Day  # as the source gives it, which is often a local day
    time: AwareDatetime | None = None  # the instant at which it began
    end_date: Day | None = None
    place: Name = ""
    lat: Annotated[float, Field(ge=-90, le=90)]
    lon: Annotated[float, Field(ge=-180, le=360)]
    box: CheckedBox | None = None  # the area reported; without one the event is a point
    approximate: bool | None = None  # it happened somewhere in `box`, and `lat` and `lon` only mark that box
    effects: EffectIds = ()  # the events that this one leads to, which a record lists under "causes"
    amount: Annotated[float, Field(gt=0)] | None = None  # of one of the `HARMS`, in its unit
    simulated: bool | None = None  # labels every model and figure that comes of it
    format: Annotated[int, Field(ge=1, le=WITH_AMOUNT)] = 1
    # A record's other keys, which also read as attributes.
    model_extra: Annotated[dict[str, Any] | None, Field(exclude=True)] = dataclasses.field(default=None, hash=False)

    def __post_init__(self) -> None:
        if not self.event:
            raise ValueError("the event has no name")
        if self.end_date and self.end_date < self.date:
            raise ValueError("end_date is before date")
        if self.box and not self.box.contains(self.lat, self.lon):
            raise ValueError("lat and lon lie outside box, which is south, west, north, east")
        if self.amount:
            object.__setattr__(self, "format", WITH_AMOUNT)

    @classmethod
    def model_validate(cls, record: Mapping[str, Any]) -> Event:
        """Any key is allowed in a record, so a `time`, `approximate` or `amount` that is not ours is the user's own."""
        own = record.keys() - FIELDS
        if "amount" in record and record.get("format") not in (WITH_AMOUNT, str(WITH_AMOUNT)):
            own.add("amount")
        if record.get("time") is not None and not is_instant_of(record["time"], record.get("date")):
            own.add("time")
        if (flag := record.get("approximate")) is not None and not (isinstance(flag, bool) and record.get("box")):
            own.add("approximate")
        if not own:
            return _SCHEMA.validate_python(record)
        extra = {key: value for key, value in record.items() if key in own and value is not None}
        for key, value in extra.items():
            try:
                to_json([key, value])
            except PydanticSerializationError:
                raise ValueError(f"the key {key!r:.60} holds what JSON in UTF-8 cannot") from None
        return _SCHEMA.validate_python({key: record[key] for key in record.keys() - own} | {"model_extra": extra})

    def model_copy(self, update: Mapping[str, Any]) -> Self:
        """With some fields changed, unchecked."""
        changed = object.__new__(type(self))
        for name in self.__dataclass_fields__:
            object.__setattr__(changed, name, update[name] if name in update else getattr(self, name))
        return changed

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name != "model_extra" and name in (self.model_extra or ()):
                return self.model_extra[name]
            raise AttributeError(f"the event has no key {name!r}")

    @property
    def point(self) -> Point:
        return Point.at(self.lat, self.lon)

    def may_lie_in(self, region: Box) -> bool:
        return region.overlaps(self.box) if self.approximate and self.box else region.contains(self.lat, self.lon)


FIELDS = {field.name for field in dataclasses.fields(Event)} - {"model_extra", "effects"} | {"causes"}  # of a record
_SCHEMA, _INSTANT = TypeAdapter(Event), TypeAdapter[datetime](AwareDatetime)


def is_instant_of(time: object, day: object) -> bool:
    """Whether `time` is ISO with an offset, and falls on `day` in some time zone."""
    try:
        return ":" in str(time) and abs((_INSTANT.validate_python(time).date() - parse_day(day)).days) <= 1
    except ValueError:
        return False


def linked_within(events: Sequence[Event]) -> list[Event]:
    """Without their links to other events."""
    ids = {event.id for event in events}
    return [with_links(event, (), ids) for event in events]


def with_links(event: Event, more: Sequence[str], ids: set[str]) -> Event:
    """With `more` links, and with none but those to `ids`."""
    if not event.effects and not more:
        return event
    effects = tuple(id for id in dict.fromkeys([*event.effects, *more]) if id in ids)
    return event if effects == event.effects else event.model_copy(update={"effects": effects})


def event_lines(events: Iterable[Event]) -> str:
    return b"\n".join([*map(_line, events), b""]).decode()


def _line(event: Event) -> bytes:
    if not event.model_extra:
        return _SCHEMA.serializer.to_json(event, exclude_none=True)
    return to_json(_SCHEMA.dump_python(event, exclude_none=True) | event.model_extra, inf_nan_mode="null")
