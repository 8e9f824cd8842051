"""Amounts as tables write them: 1,200, 1.200,5, $2.5M or 10-20, perhaps under a heading that gives their unit."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

MAX_CHARACTERS = 60  # of an amount
SCALES = {
    word: scale
    for scale, words in {
        1e3: "k thousand thousands miles milliers tausend tsd ribu nghin",
        1e4: "万",
        1e5: "lakh lakhs",
        1e6: "m mn mln mio million millions millones milhoes millionen juta trieu",
        1e7: "crore crores",
        1e8: "亿",
        1e9: "b bn billion billions mrd milliard milliards milliarden miliar",
    }.items()
    for word in words.split()
}
CURRENCIES = set(
    str.split(
        "$ € £ ¥ ₹ 元 us usd dollar dollars eur euro euros gbp chf cad aud nzd cny rmb yuan jpy yen inr rs rupees idr "
        "rp rupiah vnd php pesos brl mxn cop"
    )
)
# Words that add nothing to a heading or an amount.
FILLERS = set(
    str.split("in of en de number num count people persons personas 人 est estimated reported approx about around ca")
)
NOTHING = re.compile(r"[?.-]*|no|nil|none|false|null|nat?|nan|#?n[./]?[ad]\.?|unk(nown)?|tbd|no data|not \w+")
UNCOUNTED = re.compile(r"yes|true|some|several|many|(a )?few|dozens|hundreds|thousands")
AT_LEAST = re.compile(r"^(at least|over|more than|[>≥~≈]=?)|\+$")
RANGE = re.compile(r"(?<![\d.,]e)[-~]| to ")
NUMBER = re.compile(r"[.,]?\d(?:[\d.,'’ ]*\d)?(?:e[+-]?\d{1,2})?")
IN_DOUBT = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # whether its mark is before thousands or decimals
GROUPED = r"[1-9]\d{0,2}(?:[_'’ ]\d{2,3})*[_'’ ]\d{3}"  # India's groups have two digits
SPELLINGS = {  # by their decimal mark
    mark: re.compile(rf"(\d*|{GROUPED.replace('_', other)})(?:[{mark}](\d+))?(e.+)?") for mark, other in (".,", ",.")
}
POWER_OF_TEN = re.compile(r"(?<![\d,.]\d)(?<!\d)(?:10*)?(?:[,. ]?000)+s?(?!\d)")  # as in '000 US$ and 10,000 yuan


class Heading(NamedTuple):
    words: list[str]  # that say what is counted
    scale: float
    has_currency: bool

    @classmethod
    def parse(cls, heading: str) -> Heading:
        scale, heading = 1.0, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
        if power := POWER_OF_TEN.search(heading):
            scale, heading = 10.0 ** power[0].count("0"), heading.replace(power[0], " ", 1)
        words = _words(heading)
        has_currency = not CURRENCIES.isdisjoint(words)
        is_money = has_currency or re.search("damage|loss|cost", heading.lower())  # "Deaths (m)" are not millions
        scales = [word for word in words if word in SCALES and (is_money or word not in ("k", "m", "b", "miles"))]
        rest = [word for word in words if word not in (*scales, *CURRENCIES, *FILLERS)]
        return cls(rest, scale * math.prod(SCALES[word] for word in scales), has_currency)


class Reading(NamedTuple):
    amount: float | None  # None if there were some, but the cell does not say how many
    remark: str = ""  # what the user should be told of such cells


UNREADABLE = Reading(0, "an amount that cannot be read, and is left out")
NEGATIVE = Reading(0, "a negative amount, which is taken as unknown")
AMBIGUOUS = Reading(None, "an amount whose mark may be before thousands or decimals, so the harm has no amount")
LOWER_END = "a range, of which the lower end is kept"


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """Those that a column's unambiguous numbers show. The commas of 1,200,000 show a decimal point."""
    numbers = (n for cell in cells if isinstance(cell, str) for n in NUMBER.findall(cell[:MAX_CHARACTERS].lower()))
    fitting = ([mark for mark, spelling in SPELLINGS.items() if spelling.fullmatch(number)] for number in numbers)
    return {marks[0] for marks in fitting if len(marks) == 1}


def read_amount(cell: object, marks: set[str], scale: float = 1) -> Reading:
    """`marks` and `scale` are those of the cell's column. Its own scale, as in 2.5K, replaces the column's."""
    if isinstance(cell, float):
        cell, marks = repr(cell), {"."}
    text = unicodedata.normalize("NFKC", str(cell)[: MAX_CHARACTERS + 1]).strip().lower()
    text = re.sub(r"[\u2010-\u2015\N{MINUS SIGN}]", "-", text)
    if NOTHING.fullmatch(text):
        return Reading(0)
    if UNCOUNTED.fullmatch(text):
        return Reading(None)
    if re.fullmatch(r"-[\d.,]+", text):
        return NEGATIVE
    ends = [_number_and_scale(end) for end in RANGE.split(AT_LEAST.sub("", text))]
    if len(text) > MAX_CHARACTERS or len(ends) > 2 or None in ends:
        return UNREADABLE
    known = list(filter(None, ends))
    values = [_value(number, own or known[-1][1], scale, marks) for number, own in known]  # 1-2M begins at 1M
    low, high = values[0], values[-1]
    if low.remark or len(values) == 1:
        return low
    return low._replace(remark=LOWER_END) if (low.amount or 0) <= (high.amount or 0) else UNREADABLE


def _number_and_scale(text: str) -> tuple[str, float | None] | None:
    if not (number := NUMBER.search(text)):
        return None
    rest = f"{text[: number.start()]} {text[number.end() :]}"
    words = [word for word in _words(rest) if word not in CURRENCIES and word not in FILLERS]
    if re.search(r"[^\w\s.$€£¥₹]", rest) or len(words) > 1 or not SCALES.keys() >= set(words):
        return None
    return number[0], SCALES[words[0]] if words else None


def _value(number: str, own_scale: float | None, scale: float, marks: set[str]) -> Reading:
    if not IN_DOUBT.fullmatch(number):
        marks = set(SPELLINGS)
    elif not marks and not own_scale and scale <= 1e3:
        marks = set(SPELLINGS) - set(number)  # nobody counts thousandths of a person or of a dollar
    elif len(marks) != 1:
        return AMBIGUOUS
    for mark in marks:
        if parts := SPELLINGS[mark].fullmatch(number):
            whole, decimals, exponent = parts.groups("")
            value = float(f"0{re.sub(r'\D', '', whole)}.{decimals}{exponent}") * (own_scale or scale)
            return Reading(float(f"{value:.15g}"))  # or 1.1K would be 1100.0000000000002
    return UNREADABLE


def _words(text: str) -> list[str]:
    plain = "".join(c for c in unicodedata.normalize("NFKD", text.lower()) if not unicodedata.combining(c))
    return re.findall(r"[万亿元$€£¥₹]|[^\W_万亿元]+", plain)
