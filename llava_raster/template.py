"""What the model is asked and how it answers (paper, sections 3.2.2 and 3.2.3)."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from math import inf
from typing import Literal

import numpy as np

from llava_raster.processor import Fields, channels
from llava_raster.settings import Settings

RASTER = "<image>"
REPORT, QUIET = "Yes", "No"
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
    """One exchange. The reply is the verdict, if any, followed by any one of the answers."""

    task: str
    question: str
    verdict: str = ""
    answers: tuple[str, ...] = ()


class Template(Settings):
    """The wording of prompts and the form of answers."""

    prompt: Literal["full", "compact"]  # full: the paper's content in the LLM's chat format; compact: few tokens
    answer: Literal["list", "branches"]  # one sorted JSON list, or each event as its own continuation

    def ask(self, day: date, where: str, fields: Fields) -> Conversation:
        """The prompt that goes with the raster of `fields`. Statistics leave out missing cells."""
        temperature, wind, rain = (cells[~np.isnan(cells)] for cells in channels(fields))
        celsius = temperature - ZERO_CELSIUS
        if self.prompt == "compact":
            month = MONTHS.split()[day.month - 1]
            weather = f"{_grade(celsius.mean(), WARMTH)} {_grade(wind.mean(), WIND)} {_grade(rain.mean(), RAIN)}"
            return Conversation(COMPACT_TASK, f"{month} {where} {weather}")

        variables = {"Temperature (C)": celsius, "Wind speed (m/s)": wind, "Precipitation (mm)": rain}
        statistics = [
            f"{name}: max {cells.max():z.1f}, min {cells.min():z.1f}, mean {cells.mean():z.1f}."
            for name, cells in variables.items()
        ]
        return Conversation(FULL_TASK, "\n".join([f"Date: {day}. Area: {where}.", *statistics]))

    def answers(self, events: Collection[str]) -> tuple[str, ...]:
        """The answers that teach `events`."""
        names = sorted(set(events))
        if self.answer == "list" and names:
            return (json.dumps(names, ensure_ascii=False),)
        # With a space in front, a name has the tokens that it has in running text.
        return tuple(f" {name}" for name in names)


def _grade(value: float, scale: dict[str, float]) -> str:
    return next(word for word, below in scale.items() if value < below)


def listed_names(answer: str) -> list[str]:
    """The finished names in a list answer, which may itself be unfinished or malformed."""
    quoted = re.findall(r'"((?:[^"\\]|\\.)*)"', answer)
    return [re.sub(r'\\(["\\])', r"\1", name) for name in quoted]
