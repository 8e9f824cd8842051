"""One key for the ways in which a place's name is written."""

import re
import unicodedata
from enum import IntEnum

from anyascii import anyascii


class Kind(IntEnum):
    COUNTRY, STATE, COUNTY, CITY = range(4)


HAN = "\u3400-\u9fff"
# Words that say what a place is and not which, in the spelling of `words`. The longer come first.
KINDS = {
    Kind.STATE: r"(?:\w+ )?(?:autonomous region|zizhiqu)|special administrative region|sar|province|state|oblast|krai"
    r"|governorate|department|region|sheng|(?:壮族|回族|维吾尔)?自治区|特别行政区|省",
    Kind.COUNTY: r"(?:\w+ )?(?:autonomous (?:prefecture|county)|zizhizhou)|prefecture|county|co|parish|district|regency"
    r"|borough|league|xian|qu|自治州|自治县|地区|新区|[县縣区區]",
    Kind.CITY: r"city|municipality|township|town|village|shi|街道|[市镇鎮乡鄉村]",
}
TITLES = {
    Kind.STATE: r"(?:state|province|provincia|estado|republic) (?:of|de)|tinh",
    Kind.COUNTY: r"county|huyen|quan",
    Kind.CITY: r"(?:city|town) of|thanh pho|tp|thi xa",
}
MAX_NAMES = 6  # in one query
# Rivers and parts of China, which villages are named after.
NO_PLACE = re.compile("(华[南北东中]|[东西]北|西南|江南|长江|黄河|珠江|淮河)(流域|地区)?")
PART_OF = r"(?:north|south)?(?:east|west)(?:ern)?|(?:north|south)(?:ern)?|central|downtown|greater|coastal|near|in"


def words(name: str) -> str:
    """Lower-case, and without accents, punctuation or anything in brackets. Chinese stays as it is."""
    plain = re.sub(r"\(.*?\)|['’ʻ`.]", "", unicodedata.normalize("NFKC", name))
    if not plain.isascii():
        plain = re.sub(f"[^{HAN}]+", lambda other: anyascii(other[0]), plain)
    return re.sub(r"^st ", "saint ", " ".join(re.findall(f"[a-z0-9{HAN}]+", plain.lower()))).removeprefix("the ")


def key(text: str) -> str:
    """Of `words`, since "Ha Noi" is "Hanoi"."""
    return text.replace(" ", "")


def readings(name: str) -> list[tuple[str, Kind | None]]:
    """The keys that a name may stand for, the most literal first, each with the kind of place that it then claims."""
    text = words(name)
    found: dict[str, Kind | None] = {key(text): None}
    for kind in KINDS:
        # Chinese has no space before the word for the kind.
        if match := re.fullmatch(f"(.+?)(?: |(?<=[{HAN}]{{2}}))(?:{KINDS[kind]})", text):
            found[key(text)] = kind
            found.setdefault(key(re.sub(r" (autonomous|zizhi).*", "", text)), kind)  # the word before may be its own
            found.setdefault(key(match[1]), kind)
            break
        if match := re.fullmatch(f"(?:{TITLES[kind]}) (.+)", text):
            found.setdefault(key(match[1]), kind)
    return [(spelling, kind) for spelling, kind in found.items() if spelling and not spelling.isdigit()]


def names_in(query: str) -> list[str]:
    """The names in a query, the narrowest first."""
    spaced = re.sub(f"(?<=[{HAN}]{{2}})([省市县縣区區])(?=[{HAN}]{{2}})", r"\1,", unicodedata.normalize("NFKC", query))
    names = [name for name in re.split(r"[,、;/()]", spaced) if words(name)][:MAX_NAMES]
    return names[::-1] if re.match(f"[{HAN}]", query.strip()) else names


def whole_of(name: str) -> str:
    """ "Texas" for "the central Texas"."""
    return re.sub(f"^(?:(?:{PART_OF}) (?:of )?)+", "", words(name))
