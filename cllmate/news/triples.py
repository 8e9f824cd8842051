"""Holds what an LLM said against its article, and works out the day that it means."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice

from cllmate.dates import MONTH, MONTHS, parse_day
from cllmate.events.names import kind_of
from cllmate.geocoding.spelling import HAN, key, readings, whole_of, words
from cllmate.news.articles import Article
from cllmate.news.prompt import Triple
from llava_raster.settings import Settings

MIN_QUOTE_BYTES, MAX_NAME_WORDS = 8, 6
NOTHING = re.compile(
    r"|n/?a|none|null|unknown|unclear|unspecified|not (given|stated|specified|mentioned)|it|this|(weather ?)?(event)?"
)
DAYS_AGO = {
    "day before yesterday|前[天日]": 2,
    "yesterday|last night|昨[天日晚夜]": 1,
    "today|tonight|overnight|this (morning|afternoon|evening)|今[天日晨早晚]|当[天日]|目前": 0,
    "tomorrow|[明后][天日]": -1,
}
NUMBERS = str.split("one two three four five six seven")
WEEKDAYS = dict(
    zip(str.split("monday tuesday wednesday thursday friday saturday sunday"), "一二三四五六日", strict=True)
)
TIME_OF_DAY = (
    r"(?:the |early |late |in |at |around |\s)*(?:morning|afternoon|evening|night|[\d:]+ ?[ap]\.?m\b.*|\d+:\d\d.*)?"
)
ORDINAL = "(?:st|nd|rd|th)?"
AHEAD = 31  # days within which a date without a year lies after the article, rather than a year before


class Dropped(ValueError):
    """Its message completes "triples that ..."."""


class Claim(Settings):
    """A triple that holds up."""

    article: str
    cause: str
    effect: str
    place: str
    day: date
    quote: str


def checked(triple: Triple, article: Article) -> Claim:
    text = f"{article.title}\n{article.content}"
    pieces = [_bare(piece) for piece in re.split(r"\.\.\.|…", triple.quote)]
    if len("".join(pieces).encode()) < MIN_QUOTE_BYTES or not all(piece in _bare(text) for piece in pieces):
        raise Dropped("quote words that are not in the article")
    cause, effect = _name(triple.cause), _name(triple.effect)
    if cause == effect:
        raise Dropped("name no clear cause and effect")
    place = " ".join(triple.place.split())
    if NOTHING.fullmatch(place.lower()) or not place.isprintable():
        raise Dropped("give no place")
    # A name in another script than the article's cannot be checked.
    if bool(re.search(f"[{HAN}]", place)) == bool(re.search(f"[{HAN}]", text)):
        names = [spelling for spelling, _ in readings(whole_of(place.split(",")[0]))]
        if not any(name in key(words(text.replace("(", " "))) for name in names):
            raise Dropped("give a place that is not in the article")
    day = day_meant(triple.time, article)
    return Claim(article=article.id, cause=cause, effect=effect, place=place, day=day, quote=triple.quote.strip())


def day_meant(time: str, article: Article) -> date:
    """The day that `time` stands for. If neither it nor the article gives one, that is the article's own date."""
    text, published = _plain(f"{article.title}\n{article.content}"), article.day
    try:
        day: date | None = parse_day(time)
    except ValueError:
        day = next(_days_in(_plain(time), published), None) if published else None
    if not published:
        if day and str(day.year) in text:
            return day
        raise Dropped("give no certain day")

    if not day and not re.fullmatch(f"{NOTHING.pattern}|{TIME_OF_DAY}", _plain(time)):
        raise Dropped("give no certain day")
    mentioned = set(_days_in(text, published))
    if day and day != published and day not in mentioned:  # a model's own idea, or only its guess at the year
        day = next((known for known in mentioned if (known.month, known.day) == (day.month, day.day)), None)
        if not day and mentioned - {published}:
            raise Dropped("give a day that is not in the article")
    if day and day > published:
        raise Dropped("lie in the future")
    return day or published


def _days_in(text: str, published: date) -> Iterator[date]:
    """The days that a text of the day `published` speaks of, the most exactly given first."""
    dated = [
        r"(?:(?P<year>\d{4}) ?[-/年])(?P<month>\d\d?)[-/月](?P<day>\d\d?)",
        r"(?P<month>\d\d?)月(?P<day>\d\d?)[日号](?P<year>)",
        rf"\b(?P<day>\d\d?){ORDINAL} (?:of )?(?P<month>{MONTH})\b(?:,? (?P<year>\d{{4}}))?",
        rf"\b(?P<month>{MONTH})\.? (?P<day>\d\d?){ORDINAL}\b(?!:)(?:,? (?P<year>\d{{4}}))?",
    ]
    for pattern in dated:
        for match in re.finditer(pattern, text):
            month = int(match["month"]) if match["month"].isdigit() else MONTHS.index(match["month"][:3]) + 1
            yield from islice(_past(month, int(match["day"]), match["year"], published), 1)
        text = re.sub(pattern, " ", text)
    for match in re.finditer(r"(?<!\d)(\d\d?)[日号]|\bthe (\d\d?)(?:st|nd|rd|th)\b", text):  # of a month close by
        nearby = (published + timedelta(offset) for offset in range(7, -24, -1))
        yield from islice((day for day in nearby if day.day == int(match[1] or match[2])), 1)
    for number in re.findall(rf"(\d\d?|{'|'.join(NUMBERS)}) ?(?:days? ago|天前)", text):
        yield published - timedelta(int(number) if number.isdigit() else NUMBERS.index(number) + 1)
    for weekday, (english, chinese) in enumerate(WEEKDAYS.items()):
        for match in re.finditer(f"(last |next |上个?|下个?)?(?:{english}|(?:周|星期){chinese})", text):
            ago, this_week = (published.weekday() - weekday) % 7, published.weekday() - weekday
            by_word = {"l": ago or 7, "n": ago - 7, "上": this_week + 7, "下": this_week - 7}
            yield published - timedelta(by_word[match[1][0]] if match[1] else ago)
    yield from (published - timedelta(ago) for pattern, ago in DAYS_AGO.items() if re.search(pattern, text))


def _past(month: int, day: int, year: str | None, published: date) -> Iterator[date]:
    for own_year in [int(year)] if year else range(published.year + 1, published.year - 2, -1):
        with suppress(ValueError):
            if (found := date(own_year, month, day)) <= published + timedelta(AHEAD) or year:
                yield found


def _name(text: str) -> str:
    if not text.isprintable() or NOTHING.fullmatch(name := kind_of(text.replace("_", " ")).strip(".")):
        raise Dropped("name no clear cause and effect")
    if not re.search("[a-z]", name) or re.search(f"[{HAN}]", name):
        raise Dropped("are not in English")
    if len(name.split()) > MAX_NAME_WORDS:
        raise Dropped("name no clear cause and effect")
    return name


def _bare(text: str) -> str:
    return re.sub(r"\W+", "", _plain(text))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().strip()
