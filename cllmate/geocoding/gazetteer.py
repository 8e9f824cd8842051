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
from cllmate.geocoding.spelling import HAN, Kind, key, readings, whole_of, words
from cllmate.geography import Box, Point

# What a candidate gains, in powers of ten of its population.
OWN_NAME, RIGHT_KIND, LITERAL, IN_REGION = 1.0, 1.5, 0.5, 2.0
NEAR = 1.5  # degrees within which a place counts as part of a city or a county
KNOWN_TOWN = 20_000  # people, from which an area is named for it
MAX_PARTS, MAX_WORDS = 6, 8

Scores = dict[Entry, float]


class Gazetteer(Geocoder):
    """Finds towns, counties, states and countries. Of namesakes it takes the most populous, preferring `region`."""

    def __init__(self, region: Box | None = None) -> None:
        self.region = region

    def geocode(self, query: str) -> Location | None:
        """`query` is a name, or several that contain each other, such as "Springfield, Illinois" or "广东省深圳市"."""
        with closing(sqlite3.connect(self._index)) as self._database:
            parts = [scores for name in _names(query) for scores in self._split(name)]
        if not (entry := _narrowest(parts)):
            return None
        return Location(entry.name, (entry.lat, entry.lon), entry._asdict())

    @cached_property
    def _index(self) -> Path:
        return index_file()

    def _split(self, name: str) -> list[Scores]:
        """The candidates for a name, or for the two names that it is made of, as "Guangdong Huizhou" is."""
        if scores := self._candidates(name):
            return [scores]
        if scores := self._candidates(text := whole_of(name)):  # but the middle of China is not its south
            return [{} if max(scores, key=scores.__getitem__).kind == Kind.COUNTRY else scores]
        pieces, glue = (list(text), "") if re.match(f"[{HAN}]", text) else (text.split(), " ")
        for i in range(1, min(len(pieces), MAX_WORDS)):
            halves = [self._candidates(glue.join(half)) for half in (pieces[:i], pieces[i:])]
            if all(halves) and any(_nested(a, b) or _nested(b, a) for a in halves[0] for b in halves[1]):
                return halves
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
                score = math.log10(entry.population + 100) + OWN_NAME * own + LITERAL * (not i)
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


def _names(query: str) -> list[str]:
    """The names in a query, the narrowest first."""
    spaced = re.sub(f"(?<=[{HAN}]{{2}})([省市县縣区區])(?=[{HAN}]{{2}})", r"\1,", query)
    names = [name for name in re.split(r"[,，、;/]", spaced) if words(name)][:MAX_PARTS]
    return names[::-1] if re.match(f"[{HAN}]", query.strip()) else names


def _narrowest(parts: Sequence[Scores]) -> Entry | None:
    """The place that most other parts contain. An unknown town is put in its county or state, never its country."""

    def merit(i: int, entry: Entry) -> tuple[int, float]:
        around = [[s for other, s in part.items() if _nested(entry, other)] for j, part in enumerate(parts) if j != i]
        return sum(map(bool, around)), parts[i][entry] + sum(max(scores, default=0) for scores in around) - 100 * i

    merits = {(i, entry): merit(i, entry) for i, part in enumerate(parts) for entry in part}
    if not merits:
        return None
    i, entry = max(merits, key=merits.__getitem__)
    if not merits[i, entry][0]:  # namesakes elsewhere do not count, if a wider area is named
        for j in range(i + 1, len(parts)):
            if parts[j] and (wider := max(parts[j], key=parts[j].__getitem__)).kind < entry.kind:
                i, entry = j, wider
                break
    return None if i and entry.kind == Kind.COUNTRY else entry


def _nested(inner: Entry, outer: Entry) -> bool:
    if (inner.kind < outer.kind and outer.kind <= Kind.STATE) or inner.country != outer.country:
        return False
    if outer.kind <= Kind.STATE:
        return inner.kind > outer.kind and (outer.kind == Kind.COUNTRY or inner.state == outer.state)
    close = Point(inner.lat, inner.lon).separation([outer.lat, outer.lon])[0] <= NEAR
    return inner.kind >= Kind.COUNTY and bool(close)
