"""Days as people spell them, where the spelling can mean only one day."""

import re
from datetime import date, datetime
from typing import Annotated

from pydantic import BeforeValidator

from cllmate.errors import InputError

YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?(?:[T ]\d{1,2}:\d\d.*)?|(\d{4})(\d\d)(\d\d)")
WITH_MONTH_NAME = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def parse_day(value: object) -> date:
    """Read a day that has its year first or its month in words. A time of day is ignored."""
    text = str(value).strip()
    if match := YEAR_FIRST.fullmatch(text):
        try:
            return date(*(int(part) for part in match.groups() if part))
        except ValueError:
            raise ValueError(f"{text!r:.60} is not a day of the calendar") from None
    for spelling in WITH_MONTH_NAME:
        try:
            return datetime.strptime(re.sub(r"[-,.\s]+", " ", text), spelling).date()
        except ValueError:
            continue
    raise ValueError(f"{text!r:.60} is not a date with a certain day and month; write it as YYYY-MM-DD")


def day_option(option: str, value: object) -> date | None:
    try:
        return None if value is None else parse_day(value)
    except ValueError as error:
        raise InputError(f"{option}: {error}.") from None


Day = Annotated[date, BeforeValidator(parse_day)]
