"""One reported event, and its line in an event file."""

import unicodedata
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from cllmate.dates import Day
from cllmate.geography import CheckedBox, Point


def tidy(text: str) -> str:
    """One spelling for text that differs only in case, spacing or Unicode form."""
    tidied = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in tidied):
        raise ValueError(f"{text!r:.60} has control characters")
    return tidied


Name = Annotated[str, Field(max_length=300), AfterValidator(tidy)]
Id = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(str.strip)]


class Event(BaseModel):
    """Keys beyond these are kept as they are."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    id: Id
    event: Name
    date: Day
    end_date: Day | None = None
    place: Name = ""
    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=360)
    box: CheckedBox | None = None  # the area reported; without one the event is a point
    causes: tuple[Id, ...] = ()  # the events that this one leads to
    format: Literal[1] = 1

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.event:
            raise ValueError("the event has no name")
        if self.end_date and self.end_date < self.date:
            raise ValueError("end_date is before date")
        return self

    @property
    def point(self) -> Point:
        return Point.at(self.lat, self.lon)


def event_lines(events: Iterable[Event]) -> str:
    return "".join(f"{event.model_dump_json(exclude_none=True)}\n" for event in events)
