"""A geopy geocoder that needs no network."""

import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from anyascii import anyascii
from geopy import Location
from geopy.geocoders.base import Geocoder
from numpy.typing import NDArray

from cllmate.geocoding.index import Entry, index_file
from cllmate.geocoding.spelling import HAN, NO_PLACE, Kind, key, names_in, readings, whole_of, words
from cllmate.geography import Box

# What a candidate gains, in powers of ten of its population.
OWN_NAME, RIGHT_KIND, LITERAL, IN_REGION = 1.0, 1.5, 0.5, 2.0
NEAR = 0.5  # degrees within which a place counts as part of a city or a county
KNOWN_TOWN = 20_000  # people, from which an area is named for it
MAX_WORDS, LARGE = 8, 1_000_000  # the latter in people

Scores = dict[Entry, float]


class Gazetteer(Geocoder):
    """Finds towns, counties, states and countries. Of namesakes it takes the most populous, preferring `region`."""

    def __init__(self, region: Box | None = None) -> None:
        self.region = region

    def geocode(self, query: str) -> Location | None:
        """`query` is a name, or several that contain each other, such as "Springfield, Illinois" or "广东省深圳市"."""
        with closing(sqlite3.connect(self._index)) as self._database:
            parts = [scores for name in names_in(query) for scores in self._split(name)]
        if not (entry := _narrowest(parts)):
            return None
        return Location(entry.name, (entry.lat, entry.lon), entry._asdict())

    @cached_property
    def _index(self) -> Path:
        return index_file()

    def _split(self, name: str) -> list[Scores]:
        """The candidates for a name, or for the two names that it is made of, as "Guangdong Huizhou" is."""
        if NO_PLACE.fullmatch(name.strip()):
            return [{}]
        if scores := self._candidates(name):
            return [scores]
        if scores := self._candidates(text := whole_of(name)):  # but the middle of China is not its south
            return [{} if _best(scores).kind == Kind.COUNTRY else scores]
        pieces, glue = (list(text), "") if re.match(f"[{HAN}]", text) else (text.split(), " ")
        for i in range(1, min(len(pieces), MAX_WORDS)):
            halves = [self._candidates(glue.join(half)) for half in (pieces[:i], pieces[i:])]
            if all(halves) and any(_nested(a, b) or _nested(b, a) for a in halves[0] for b in halves[1]):
                return halves
            if (
                not glue and i > 1 and halves[0] and _best(halves[0]).population >= LARGE
            ):  # "广州" and an unknown district
                return [{}, halves[0]]
        return [{}]

    def _candidates(self, name: str) -> Scores:
        spellings = readings(name)
        if scores := dict(sorted(self._scored(spellings), key=lambda scored: scored[1])):
            return scores
        # Many a Chinese county is known only in pinyin.
        pinyin = [(key(words(anyascii(text))), kind) for text, kind in spellings if not text.isascii() and text[1:]]
        return {entry: score for entry, score in self._scored(pinyin) if entry.country in ("CN", "TW", "HK", "MO")}

    def _scored(self, spellings: Sequence[tuple[str, Kind | None]]) -> Iterator[tuple[Entry, float]]:
        for i, (spelling, kind) in enumerate(spellings):
            found = "SELECT own, places.* FROM names JOIN places ON id = place WHERE key = ?"
            for own, _, *row in self._database.execute(found, [spelling]):
                entry = Entry(*row)
                score = (
                    math.log10(entry.population + 100)
                    + OWN_NAME * own
                    + LITERAL * (not i) * (1 + 3 * (entry.kind == kind))
                )
                score += RIGHT_KIND * (entry.kind == kind) + (entry.kind == Kind.CITY) / 2  # "Beijing" is the city
                yield entry, score + IN_REGION * bool(self.region and self.region.contains(entry.lat, entry.lon))


def largest_town(area: Box) -> str | None:
    names, points = _towns()
    inside = area.contains(*points.T)
    return names[inside.argmax()] if inside.any() else None


@cache
def _towns() -> tuple[list[str], NDArray[np.float64]]:
    with closing(sqlite3.connect(index_file())) as database:
        towns = "SELECT name, lat, lon FROM places WHERE kind = ? AND population >= ? ORDER BY population DESC"
        rows = database.execute(towns, [Kind.CITY.value, KNOWN_TOWN]).fetchall()
    return [name for name, _, _ in rows], np.array([point for _, *point in rows])


def _narrowest(parts: Sequence[Scores]) -> Entry | None:
    """From the widest part inwards. A town not found in its county or state is put there, never in its country."""
    known = [part for part in parts[::-1] if part]
    within, lost = Scores(), len(parts) > 1 and not parts[0]
    for part in sorted(known, key=lambda part: _best(part).kind > Kind.STATE):
        inner = {
            e: s + max(around) for e, s in part.items() if (around := [t for o, t in within.items() if _nested(e, o)])
        }
        outer = {e: s for e, s in within.items() if any(_nested(e, other) for other in part)}
        if inner or outer:
            within = inner or outer
        elif not within or _best(part).kind == Kind.COUNTRY or _best(within).population < KNOWN_TOWN:
            within = part  # the wider name is no area, or this one is a territory of its own
        else:
            lost = True
    return None if not within or (lost and _best(within).kind == Kind.COUNTRY) else _best(within)


def _best(scores: Scores) -> Entry:
    return max(scores, key=scores.__getitem__)


def _nested(inner: Entry, outer: Entry) -> bool:
    if inner.country != outer.country:
        return False
    if outer.kind <= Kind.STATE:
        return inner.kind > outer.kind and (outer.kind == Kind.COUNTRY or inner.state == outer.state)
    same_county = inner.county and (inner.state, inner.county) == (outer.state, outer.county)
    close = max(abs(inner.lat - outer.lat), abs(inner.lon - outer.lon)) <= NEAR
    return inner.kind >= Kind.COUNTY and bool(same_county or close)
