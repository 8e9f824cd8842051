"""From what a user types for a place to a point."""

import difflib
import re
from collections.abc import Sequence

from cllmate.errors import InputError
from cllmate.events.record import tidy
from cllmate.geography import Point
from cllmate.manifest import Place

COORDINATES = re.compile(r"\(?([-+]?\d+\.?\d*)°? ?([ns]?)[,; ]+([-+]?\d+\.?\d*)°? ?([ew]?)\)?")
SAME_PLACE_DEGREES = 1.0


def locate(place: str | tuple[float, float], known: Sequence[Place]) -> tuple[str, Point]:
    """The name and point of "LAT,LON", a pair of numbers, or a place among the `known` ones of the training events."""
    try:
        typed = tidy(place) if isinstance(place, str) else "{:f},{:f}".format(*place)
    except (ValueError, TypeError, IndexError):
        raise InputError(f"--place {place!r:.60} is not one name or one pair of latitude and longitude.") from None
    if match := COORDINATES.fullmatch(typed):
        lat, lon = (
            -abs(float(n)) if side in ("s", "w") else float(n) for n, side in (match.group(1, 2), match.group(3, 4))
        )
        if abs(lat) > 90 or abs(lon) > 360:
            raise InputError(f"--place {place} is not on Earth. Give the latitude first, then the longitude.")
        return Point.at(lat, lon).label(), Point.at(lat, lon)

    # "shanghai" finds "shanghai city", unless another place elsewhere starts the same way.
    found = [p for p in known if p.name == typed] or [p for p in known if p.name.startswith((f"{typed} ", f"{typed},"))]
    if found and found[0].point.separation([p.point for p in found]).max() <= SAME_PLACE_DEGREES:
        return found[0].name, found[0].point
    if found:
        raise InputError(f"--place {place} could be {' or '.join(p.name for p in found[:8])}. Give the whole name.")
    similar = difflib.get_close_matches(typed, [p.name for p in known]) or [p.name for p in known[:3]]
    raise InputError(f"The model was trained on no place named {place!r}. Give LAT,LON, or try {', '.join(similar)}.")
