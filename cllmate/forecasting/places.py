"""From what a user types for a place to a point, and from a point to what people call it."""

import difflib
import math
import re
import string
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

from cllmate.errors import InputError
from cllmate.events.record import tidy
from cllmate.geo.geocoding.coordinates import parse_pair
from cllmate.geo.geocoding.gazetteer import (
    SAME_PLACE_DEGREES,
    Address,
    Gazetteer,
    Match,
    country_of,
    full_name,
    towns_around,
    towns_within,
)
from cllmate.geo.geocoding.index import Feature
from cllmate.geo.geocoding.spelling import Kind, readings
from cllmate.geo.geometry import Box, Point
from cllmate.models.manifest import Manifest, Place

MAX_PLACES, MAX_CHARACTERS = 5000, 400  # in one forecast, and in one place
VILLAGE = 5000  # people, below which a bare name more likely means something that the gazetteer lacks
SMALL_AREA = 1.5  # degrees across, up to which a state or a country is one place, as Hong Kong is


class Target(NamedTuple):
    name: str
    point: Point


type Typed = str | tuple[float, float] | Address | Target


def targets_of(place: Typed | Sequence[Typed] | None, manifest: Manifest) -> list[Target]:
    """Each of the places once. None stands for the whole region. Some may lie outside it, but not all."""
    recipe = manifest.recipe
    if not place:
        return []
    if recipe.scope == "region":
        raise InputError("This model forecasts its whole region at once. Leave out the place.")
    places = [place] if isinstance(place, str) or isinstance(place[0], Real) else place
    if len(places) > MAX_PLACES:
        raise InputError(f"{len(places)} places are too many. Give up to {MAX_PLACES}, or none for the whole region.")
    targets = list(dict.fromkeys(locate(typed, manifest.places, recipe.region) for typed in places))  # type: ignore[arg-type]
    if not any(recipe.region.contains(*point) for _, point in targets):
        raise InputError(
            f"{targets[0].name} is outside the model's region, {recipe.region.label()}. Choose a place in it."
        )
    return targets


def locate(place: Typed, known: Sequence[Place], region: Box | None = None) -> Target:
    """From coordinates with or without a name, a place among the `known` ones of training, or any other name."""
    if isinstance(place, Target):
        return place
    if isinstance(place, Address):
        return _look_up(place, known, region)
    try:
        typed = tidy(place) if isinstance(place, str) else "{:f},{:f}".format(*place)
    except ValueError, TypeError, IndexError:
        raise InputError(f"The place {place!r:.60} is not a name or a pair of latitude and longitude.") from None
    if len(typed) > MAX_CHARACTERS:
        raise InputError(f"The place {place!r:.60} is over {MAX_CHARACTERS} characters. Give one name, or LAT,LON.")
    if pair := parse_pair(typed):
        town = name_within((point := point_on_earth(*pair, f"The place {place}")).window(SAME_PLACE_DEGREES), known)
        return Target(f"{point.label()}, near {town}" if town else point.label(), point)
    if own := next((own for own in known if own.name == typed), None):
        return Target(_described(own), own.point)
    for gap in re.finditer(r"[,;] ?| ", typed):
        before, after = typed[: gap.start()], typed[gap.end() :]
        for name, pair in (before, parse_pair(after)), (after, parse_pair(before)):
            # With a further number beside them, which two are the coordinates is not clear.
            if pair and not any(re.fullmatch(r"[-+\d. ]*", cell) for cell in re.split("[,;]", name)):
                return Target(spelled(name), point_on_earth(*pair, f"The place {place}"))
    return _look_up(" ".join(str(place).split()), known, region)


def point_on_earth(lat: float, lon: float, where: str) -> Point:
    if not (abs(lat) <= 90 and abs(lon) <= 360):
        raise InputError(f"{where} is not on Earth. Give the latitude first, then the longitude.")
    return Point.at(lat, lon)


def _look_up(query: str | Address, known: Sequence[Place], region: Box | None) -> Target:
    typed, match = str(query).lower(), Gazetteer(region).match(query)
    longer = [own for own in known if own.name.startswith((f"{typed} ", f"{typed},"))]  # "shanghai city"
    if match and (not longer or not region or region.contains(*match.places[0].point)):
        place = _one_place(query, match, region)
        same = (own.point for own in longer if place.point.separation(own.point)[0] <= SAME_PLACE_DEGREES / 2)
        return Target(full_name(place), next(same, place.point))
    if longer and longer[0].point.separation([own.point for own in longer]).max() <= SAME_PLACE_DEGREES:
        return Target(_described(longer[0]), longer[0].point)
    if longer:
        raise InputError(f"{str(query)!r} could be {' or '.join(own.name for own in longer[:8])}. Give the whole name.")
    similar = difflib.get_close_matches(typed, [own.name for own in known]) or [own.name for own in known[:3]]
    advice = f"Give LAT,LON, or try {', '.join(similar)}" if similar else "Give LAT,LON"
    raise InputError(f"No place is known as {str(query)!r:.60}. {advice}.")


def _one_place(query: str | Address, match: Match, region: Box | None) -> Feature:
    """A forecast is for one spot, so anything less than one certain place is refused."""
    place, shown = match.places[0], f"{str(query)!r:.80}"
    if not match.complete:
        raise InputError(
            f"No place is known as {shown}, only {full_name(place)}. Check its spelling, or give NAME,LAT,LON."
        )
    if match.places[1:]:
        raise InputError(f"{shown} is several places: {_choices(match.places, 'and')}. Give them one by one.")
    if match.namesakes:
        raise InputError(f"{shown} could be {_choices([place, *match.namesakes])}. Give one of these.")
    if _is_wide(match):
        towns = list(filter(place.holds, towns_within(region or Box(-90, -180, 90, 180))))
        raise InputError(
            f"{shown} is all of {full_name(place)}, and a forecast is for one spot. Give LAT,LON or a town"
            + (f", such as {_choices(towns[:3])}." if towns else ".")
        )
    if place.kind == Kind.CITY and place.population < VILLAGE and match.is_bare:
        raise InputError(
            f"{shown} is known only as a small place, {_choices([place])}. Give that in full, or else LAT,LON."
        )
    return match.city or place


def _is_wide(match: Match) -> bool:
    return bool(match.box and not match.city and max(match.box.north - match.box.south, match.box.width) > SMALL_AREA)


def _choices(places: Sequence[Feature], joint: str = "or") -> str:
    """Each as it can be typed."""
    return f" {joint} ".join(f'"{full_name(place)},{place.lat:.2f},{place.lon:.2f}"' for place in places[:6])


def _described(place: Place) -> str:
    """The name of a place of training with its state and country, which tell it from its namesakes."""
    match = Gazetteer(place.point.window(2 * SAME_PLACE_DEGREES), fame=math.inf).match(place.name)
    same = match and (match.city or match.places[0])
    if match and same and _is_wide(match) and same.box.contains(*place.point):
        return f"{place.point.label()}, in {full_name(same)}"
    if not same or same.point.separation(place.point)[0] > SAME_PLACE_DEGREES:
        if not (towns := towns_around(place.point, SAME_PLACE_DEGREES)):
            return spelled(place.name)
        same = towns[0]
    given = {key for name in place.name.split(",") for key, _ in readings(name)}
    state = "" if re.search(r", [a-z]{2}$", place.name) else same.state  # which its code names
    more = (name for name in (state, country_of(same)) if name and readings(name)[-1][0] not in given)
    return ", ".join(dict.fromkeys([spelled(place.name), *more]))


def name_within(area: Box, known: Sequence[Place]) -> str | None:
    """Its largest town, or else its most reported place."""
    return next((town.name for town in towns_within(area)), None) or most_reported(area, known)


def most_reported(area: Box, known: Sequence[Place]) -> str | None:
    named = (spelled(place.name) for place in known if not place.name[0].isdigit() and area.contains(*place.point))
    return next(named, None)


def spelled(name: str) -> str:
    """In capitals where a name has them, and a state's code too."""
    return name if name[:1].isdigit() else re.sub(r", \w\w$", lambda code: code[0].upper(), string.capwords(name))
