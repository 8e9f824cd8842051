"""What the model is asked and how it answers (paper, sections 3.2.2 and 3.2.3)."""

import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from math import inf
from typing import Literal

import numpy as np

from llava_raster.processor import Fields, channels
from llava_raster.settings import Settings

RASTER = "<image>"
REPORT, QUIET = "Yes", "No"
MAX_NAME = 300  # characters
ZERO_CELSIUS = 273.15  # K
# Spelled out because `strftime` follows the locale, and a prompt must not.
MONTHS = "January February March April May June July August September October November December"

FULL_TASK = (
    "You are a forecaster of weather and climate events. You are shown one day's weather as a picture whose red "
    "channel is the temperature at 2 metres, whose green channel is the wind speed at 10 metres and whose blue "
    "channel is the total precipitation. The date, the area and statistics of those three variables follow the "
    "picture. Name the events that are likely to be reported there on that day. Include both the weather itself and "
    "what it leads to for people, transport, buildings and nature."
)
COMPACT_TASK = "Will the news report weather events here today? If so, name one."
# The compact prompt grades the area's means: a small LLM reads a word better than digits, and in fewer tokens.
# Each word comes with the value below which it applies.
WARMTH = {"arctic": -10, "freezing": 0, "cold": 8, "cool": 15, "mild": 21, "warm": 26, "hot": 29, "baking": inf}  # C
WIND = {"calm": 2, "gentle": 3.5, "fresh": 5, "windy": 7, "stormy": 10, "violent": inf}  # m/s
RAIN = {"dry": 0.3, "damp": 3, "showers": 8, "rainy": 16, "pouring": 32, "drenched": inf}  # mm/day


@dataclass(frozen=True)
class Conversation:
    """One exchange. The reply is a verdict, if `chance` is given, and after a yes any one of the answers."""

    task: str
    question: str
    chance: float | None = None  # that the verdict is yes: 1 or 0 for what happened, between them for a soft label
    answers: Mapping[str, float] = field(default_factory=dict)  # each with its weight


@dataclass(frozen=True)
class Reply:
    """What a forecaster says, before calibration."""

    odds: float | None  # of a report against none; None if it gives no verdict
    names: list[str]  # supposing a report, likeliest first
    shares: list[float] | None = None  # of all mentions, for each name; None if the names are one written list


class Template(Settings):
    """The wording of prompts and the form of answers."""

    prompt: Literal["full", "compact"]  # full: the paper's content in the LLM's chat format; compact: few tokens
    answer: Literal["list", "branches"]  # one sorted JSON list, or each event as its own continuation
    raster: bool = True
    context: bool = True  # statistics of the weather; the date and the place are always given

    def ask(self, day: date, where: str, fields: Fields, lead: int = 0) -> Conversation:
        """The prompt for the events of `day`, given the `fields` of `lead` days before. It skips missing cells."""
        temperature, wind, rain = (cells[~np.isnan(cells)] for cells in channels(fields))
        celsius = temperature - ZERO_CELSIUS
        if self.prompt == "compact":
            words = [MONTHS.split()[day.month - 1], where]
            if self.context:
                words += [_grade(celsius.mean(), WARMTH), _grade(wind.mean(), WIND), _grade(rain.mean(), RAIN)]
            return Conversation(COMPACT_TASK, " ".join([*words, f"+{lead}"] if lead else words))

        lines = [f"Date: {day}. Area: {where}." + (f" Days since this weather: {lead}." if lead else "")]
        if self.context:
            variables = {"Temperature (C)": celsius, "Wind speed (m/s)": wind, "Precipitation (mm)": rain}
            lines += [
                f"{name}: max {cells.max():z.1f}, min {cells.min():z.1f}, mean {cells.mean():z.1f}."
                for name, cells in variables.items()
            ]
        return Conversation(FULL_TASK, "\n".join(lines))

    def answers(self, events: Collection[str]) -> dict[str, float]:
        """The answers that teach `events`, which may be a mapping to their probabilities if each is its own answer."""
        names = sorted(set(events))
        if self.answer == "list" and names:
            return {json.dumps(names, ensure_ascii=False): 1.0}
        # With a space in front, a name has the tokens that it has in running text.
        return {f" {name}": events[name] if isinstance(events, Mapping) else 1.0 for name in names}


def _grade(value: float, scale: dict[str, float]) -> str:
    return next(word for word, below in scale.items() if value < below)


def plain_name(text: str) -> str:
    """What a network wrote, spelled as event names are: short, printable, lower-case and singly spaced."""
    printable = "".join(c if c.isprintable() else " " for c in unicodedata.normalize("NFKC", text).lower())
    return " ".join(printable[:MAX_NAME].split())


def listed_names(answer: str) -> list[str]:
    """The finished names in a list answer, which may itself be unfinished or malformed."""
    quoted = re.findall(r'"((?:[^"\\]|\\.)*)"', answer)
    return [re.sub(r'\\(["\\])', r"\1", name) for name in quoted]
