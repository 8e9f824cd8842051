"""A geocoder that needs no network: which of the candidates for its names a query means."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cllmate.geo.geocoding.candidates import (
    COMPARABLE,
    LARGE,
    NEAR,
    Candidates,
    all_countries,
    as_anything,
    as_country,
    as_state,
    best,
    country_named,
    features,
    inside,
    of_kind,
)
from cllmate.geo.geocoding.index import Feature
from cllmate.geo.geocoding.spelling import Kind, groups_in, names_in, words
from cllmate.geo.geometry import Box, Point, wrap

AREAS = Kind.COUNTRY, Kind.STATE
KNOWN_TOWN, FAMOUS = 20_000, 500_000  # people, from which an area is named for a town, and the world knows of it
HAS_DISTRICTS = 100_000  # people, from which a city may be divided into districts
FAME = 2.0  # in powers of ten: how far a famous place must outscore its namesake in the region
SAME_PLACE_DEGREES = 1.0


class Address(NamedTuple):
    """A place as a table's columns give it. Each name keeps the meaning of its column."""

    place: str = ""
    county: str = ""
    state: str = ""
    country: str = ""
    city: str = ""  # holds `place`, and may hold `county` or lie in it

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(filter(None, [self.place, self.city, self.county, self.state, self.country])))

    @property
    def is_one_name(self) -> bool:
        """Whether no column says where its place or its city is."""
        return list(filter(None, self)) in ([self.place], [self.city])

    @property
    def is_local(self) -> bool:
        """Whether it names anything within its state or country."""
        return bool(self.place or self.city or self.county)


class Found(NamedTuple):
    name: str
    point: Point
    box: Box | None = None  # around a state, a country or a list of places, if no more than that is known


class Match(NamedTuple):
    places: list[Feature]  # several for a list, in its order
    namesakes: list[Feature]  # of the first, elsewhere and of comparable size
    complete: bool  # every name was found, and where the others say
    box: Box | None  # unless it is one town or county
    city: Feature | None  # that shares the name of its state, as New York does
    is_bare: bool  # one name, with nothing to say where it is

    @property
    def found(self) -> Found:
        return Found(self.places[0].name, self.places[0].point, self.box)


class Gazetteer:
    """Finds towns, counties, states and countries. Of namesakes it takes the largest in `region`, or a famous one.

    `states` are all the names in a table's column of states, which together show their country.
    """

    def __init__(self, region: Box | None = None, states: Iterable[str] = (), fame: float = FAME) -> None:
        self.region, self.fame = region, fame
        options = [{state.sovereign for state in as_state(name)} for name in set(states)]
        votes = Counter(chain(*options))
        self.countries = {c for own in options for c in own if votes[c] == max(map(votes.__getitem__, own))}

    def match(self, query: str | Address) -> Match | None:
        """`query` is a name, several that contain each other ("Springfield, Illinois", "广东省深圳市"), or a list."""
        address = query if isinstance(query, Address) else Address(query)
        if (around := self.area_of(address)) is None:
            return None
        found, complete = _narrowest(_counties(address.county, around), around)
        if address.city:
            found, complete = _city(address.city, found, around, complete)
        if groups_in(address.place):
            places_found, whole = _places(address.place, _union(found) or around)
            is_in_city = bool(address.city and found)  # which stands for a street or a quarter that is not known
            found, complete = places_found or found, complete and (whole or is_in_city)
        if not (found or around):
            return None

        ranked = [self._ranked(scores) for scores in found or [around]]
        places, namesakes = list(dict.fromkeys(own[0] for own in ranked)), ranked[0][1:]
        if not found and namesakes and (address.state or not address.country):  # Washington, or Western Australia
            return None
        if address.state and not self._states(address) and namesakes:
            return None
        places = [place for place in places if not any(map(place.holds, places))]
        apart = places[0].point.separation([place.point for place in places]).max() > SAME_PLACE_DEGREES
        is_area = not found or apart or any(place.kind in AREAS for place in places)
        cities = {f: s for f, s in of_kind((found or [around])[0], Kind.CITY).items() if _is_city_of(f, places[0])}
        return Match(
            places,
            namesakes,
            complete,
            box=_box_around(places) if is_area else None,
            city=best(cities) if cities else None,
            is_bare=address.is_one_name and len(_parts(str(address), False)) == 1,
        )

    def area_of(self, address: Address) -> Candidates | None:
        """The states or countries that the columns allow, or None if they name one that is unknown."""
        countries = as_country(address.country) if address.country else {}
        if address.country and not countries:
            return None
        return (self._states(address) or countries or None) if address.state else countries

    def _states(self, address: Address) -> Candidates:
        states = as_state(address.state) or _union(map(as_state, names_in(address.state)))
        if address.country:
            states = inside(states, as_country(address.country))
            return of_kind(states, *AREAS) or states
        # A number is a code in most countries.
        states = {state: score for state, score in states.items() if not address.state.isdigit()}
        return {s: score for s, score in states.items() if s.sovereign in self.countries or self._has(s)} or states

    def _ranked(self, scores: Candidates) -> list[Feature]:
        """The candidate that is meant, then its comparable namesakes."""
        if local := {feature: score for feature, score in scores.items() if self._has(feature)}:
            anywhere, here = best(scores), best(local)
            is_country = anywhere.kind == Kind.COUNTRY and not anywhere.code and here.kind not in AREAS
            outshines = anywhere.population >= FAMOUS and scores[anywhere] - scores[here] > self.fame
            scores = scores if outshines or (is_country and here.population < FAMOUS) else local
        ranked, least = list[Feature](), max(scores.values()) - COMPARABLE
        for feature in sorted(scores, key=scores.__getitem__, reverse=True):
            if scores[feature] >= least and not any(_same_place(feature, other) for other in ranked):
                ranked.append(feature)
        if ranked[0].kind == Kind.COUNTY:  # "Lhasa" is the city, unless the name says otherwise
            seats = {town: score for town, score in scores.items() if score >= least and ranked[0].holds(town)}
            ranked[0] = best(seats) if seats else ranked[0]
        return ranked

    def _has(self, feature: Feature) -> bool:
        if not self.region:
            return False
        around = feature.kind in AREAS and feature.box.contains(*self.region.centre)
        return bool(around or self.region.contains(feature.lat, feature.lon))


def _union(parts: Iterable[Candidates]) -> Candidates:
    return dict(chain.from_iterable(map(dict.items, parts)))


def _places(text: str, around: Candidates) -> tuple[list[Candidates], bool]:
    """The candidates for each place that free text names in `around`, and whether all its names were found."""
    results = [
        _narrowest(_parts(group, bool(around)), around, is_list=bool(re.search(" and |[&/、]", group)))
        for group in groups_in(text)
    ]
    return [scores for own, _ in results for scores in own], all(whole for _, whole in results)


def _city(name: str, counties: list[Candidates], around: Candidates, complete: bool) -> tuple[list[Candidates], bool]:
    """A city in its county, or a district in its city. If neither is known, one of the two is only a namesake."""
    cities, whole = _places(name, around)
    if not counties:
        return cities, whole
    in_county, all_in_county = _places(name, county := _union(counties))
    if in_county:
        return in_county, complete and all_in_county
    if districts := [own for part in counties if (own := inside(part, _union(cities)))]:
        return districts, complete and whole
    towns = of_kind(_union(cities), Kind.CITY)
    if towns and best(towns).population > min(HAS_DISTRICTS, best(county).population):
        return cities, whole
    return counties, False


def _counties(cell: str, around: Candidates) -> list[Candidates]:
    """The candidates for each name in a column of counties. Some counties are known only by their seats."""
    parts = (part for group in groups_in(cell) for name in names_in(group) for part in as_anything(name, False))
    parts = (of_kind(part, Kind.STATE, Kind.COUNTY, Kind.CITY) for part in parts)
    return [of_kind(inside(part, around) if around else part, Kind.COUNTY) or part for part in parts]


def _parts(group: str, in_area: bool) -> list[Candidates]:
    """The candidates for each name, the narrowest first."""
    if ("(" in group or "," in group) and (country := country_named(group)) and len(set(names_in(group))) > 1:
        return [country]
    parts = [part for i, name in enumerate(names_in(group)) for part in as_anything(name, bool(i) or in_area)]
    known = list(filter(None, parts))
    # States are a list, unless they are two and name a town, as "Nevada, Missouri" does.
    towns = (inside(_namesake_towns(one), of_kind(other, Kind.STATE)) for one, other in permutations(known, 2))
    if known[1:] and all(best(part).kind == Kind.STATE for part in known) and (known[2:] or not any(towns)):
        return [of_kind(part, Kind.STATE) for part in parts]
    if known[1:] and inside(known[-1], of_kind(known[0], *AREAS)) and not inside(known[0], of_kind(known[-1], *AREAS)):
        return parts[::-1]  # "Maharashtra (Pune, Satara)"
    return parts


def _namesake_towns(part: Candidates) -> Candidates:
    """Those that bear its best candidate's name, and do not merely also go by it."""
    name = words(best(part).name)
    return {town: score for town, score in of_kind(part, Kind.CITY).items() if words(town.name).startswith(name)}


def _narrowest(parts: Sequence[Candidates], around: Candidates, is_list: bool = True) -> tuple[list[Candidates], bool]:
    """The candidates for each place that `parts` name in `around`, and whether all the parts were found.

    From the widest inwards, a part lies in the one before, or else is its neighbour in a list. Unless it `is_list`,
    the first name may also be a quarter that the gazetteer lacks.
    """
    nest, found, complete = [around], list[Candidates](), True
    for part in reversed(parts):
        if not (last := nest[-1]):
            nest += [of_kind(part, *AREAS) if best(part).kind in AREAS and parts[1:] else part] if part else []
        elif wider := _repeated(part, last):
            nest[-1] = wider
        elif inner := inside(part, last):
            nest.append(inner)
        elif not (is_list or found) and part is parts[0] and any(_is_quarter(part, level) for level in nest[1:]):
            continue
        elif beside := _beside(part, nest):
            found.append(last)
            nest = beside
        else:
            complete = False
    return [*nest[1:][-1:], *found[::-1]], complete and all(parts)


def _repeated(part: Candidates, last: Candidates) -> Candidates:
    """Those of `last` that `part` only confirms, as their country or as the county around a town."""
    wider = part if best(last).kind == Kind.CITY else of_kind(part, Kind.COUNTRY)
    if not any(area.holds(best(last)) or area == best(last) for area in wider if area.kind < Kind.CITY):
        return {}
    return {f: score for f, score in last.items() if any(area.holds(f) or area == f for area in wider)}


def _is_quarter(part: Candidates, around: Candidates) -> bool:
    """Whether a name before that of a large city is a common one, and too small a place to be listed with it."""
    if not part or (city := best(around)).kind != Kind.CITY or city.population < LARGE:
        return False
    towns = sorted((f for f in of_kind(part, Kind.CITY) if f.country == city.country), key=lambda f: -f.population)
    if not towns or towns[0].population >= LARGE or best(part).kind in AREAS:
        return False
    return any(town.state != towns[0].state and town.population >= towns[0].population / 20 for town in towns)


def _beside(part: Candidates, nest: list[Candidates]) -> list[Candidates]:
    """`nest` with `part` in place of its narrowest levels. A town never leaves the state that was named for it."""
    for depth in range(len(nest) - 1, 0, -1):
        left, around = best(nest[depth]), nest[depth - 1]
        if left.kind in AREAS:
            peers = of_kind(part, left.kind)
        else:  # but not a village that shares its name with a city's quarter
            peers = {f: s for f, s in part.items() if f.kind < Kind.CITY or f.population > left.population / 30}
        if around:
            peers = inside(peers, around)
        elif left.kind != Kind.COUNTRY:
            peers = {peer: score for peer, score in peers.items() if peer.country == left.country}
        if peers:
            return [*nest[:depth], peers]
    return []


def _is_city_of(town: Feature, area: Feature) -> bool:
    """São Paulo and New York may mean their cities, but Quebec and Oklahoma do not."""
    share = town.population / max(1, area.population)
    return area.kind == Kind.STATE and area.holds(town) and share > (0.1 if town.name == area.name else 0.25)


def _same_place(one: Feature, other: Feature) -> bool:
    """A capital is a state of its own, within the province of its name."""
    wide, narrow = sorted((one, other), key=lambda feature: feature.kind)
    if wide.kind == Kind.STATE and wide.country == narrow.country and narrow.population >= FAMOUS:
        return bool(wide.box.contains(narrow.lat, narrow.lon))
    return wide.holds(narrow) or max(abs(one.lat - other.lat), abs(wrap(one.lon - other.lon))) <= NEAR


def _box_around(places: Sequence[Feature]) -> Box:
    boxes, anchor = [place.box for place in places], places[0].lon
    wests = [wrap(place.lon - anchor) - (place.lon - place.box.west) % 360 for place in places]
    east = max(west + box.width for west, box in zip(wests, boxes, strict=True))
    south, north = min(box.south for box in boxes), max(box.north for box in boxes)
    edges = (wrap(anchor + min(wests)), wrap(anchor + east)) if east - min(wests) < 360 else (-180, 180)
    return Box(*(round(edge, 2) for edge in (south, edges[0], north, edges[1])))


def full_name(feature: Feature) -> str:
    return str(Address(feature.name, "", feature.state, country_of(feature)))


def country_of(feature: Feature) -> str:
    return next((country.name for country in all_countries() if country.country == feature.country), "")


def towns_around(point: Point, degrees: float) -> list[Feature]:
    """The nearest first."""
    band = features("lat BETWEEN ? AND ? AND bounds = ''", point.lat - degrees, point.lat + degrees)
    near = [town for town in band if abs(wrap(town.lon - point.lon)) <= degrees]
    return sorted(near, key=lambda town: abs(town.lat - point.lat) + abs(wrap(town.lon - point.lon)))


def towns_within(area: Box) -> Iterator[Feature]:
    """The well-known ones, the largest first."""
    towns, points = _known_towns()
    return (towns[i] for i in np.flatnonzero(area.contains(*points.T)))


def all_towns_within(area: Box) -> list[Feature]:
    """However small, the largest first."""
    where = "kind = ? AND lat BETWEEN ? AND ? AND (lon - ? + 720) % 360 <= ? ORDER BY population DESC"
    near = features(where, Kind.CITY.value, area.south, area.north, area.west, area.width)  # % drops fractions
    return _without_quarters([town for town in near if area.contains(town.lat, town.lon)])


def _without_quarters(towns: Sequence[Feature]) -> list[Feature]:
    """GeoNames gives some quarters, such as New South Memphis, the people of their whole city."""
    cities = {(town.name, town.state): town for town in reversed(towns)}

    def is_quarter(town: Feature) -> bool:
        city = cities.get((town.name.rpartition(" ")[2], town.state), town)
        return (
            city.name != town.name and 1 <= town.population / max(city.population, 1) < 1.1 and _same_place(town, city)
        )

    return [town for town in towns if not is_quarter(town)]


@cache
def _known_towns() -> tuple[list[Feature], NDArray[np.float64]]:
    """The largest first, with their points."""
    towns = features("kind = ? AND population >= ? ORDER BY population DESC", Kind.CITY.value, KNOWN_TOWN)
    towns = _without_quarters(towns)
    return towns, np.array([(town.lat, town.lon) for town in towns])
