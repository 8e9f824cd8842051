"""The weather that the page reads: the server's own, or files that a visitor uploads."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cllmate.errors import InputError
from cllmate.io.files import paths_among
from cllmate.weather.daily import Weather, open_weather
from cllmate.weather.readers.memory import WeatherSource, name_of
from cllmate.weather.readers.sources import weather_files

KEPT_OPEN = 4  # sets of files
NO_WEATHER = "This page was started without weather. Upload yours to get a forecast."

type Files = tuple[str, ...]  # of an upload; none stands for the server's own weather


class Opened(NamedTuple):
    weather: Weather
    written: dict[Path, int]  # when each file was, in nanoseconds
    files: ExitStack


class WeatherSources:
    """Keeps the latest few open, since opening a year of GRIB takes longer than forecasting it. Not thread-safe."""

    def __init__(self, own: WeatherSource | None, extra: tuple[str, ...]) -> None:
        self.own, self._extra = own, extra
        self._open = dict[Files, Opened]()  # the least recently used first

    def weather(self, uploaded: Files = ()) -> Weather:
        """Files that have changed are opened anew, so a store's new days appear."""
        if not (sources := uploaded or (() if self.own is None else (self.own,))):
            raise InputError(NO_WEATHER)
        written = {file: file.stat().st_mtime_ns for path in paths_among(sources) for file in weather_files(path)}
        opened = self._open.pop(uploaded, None)
        if opened and opened.written != written:
            opened.files.close()  # first, or xarray would go on reading the old file under that name
        if not opened or opened.written != written:
            files = ExitStack()
            weather = files.enter_context(open_weather(*sources, extra=self._extra))
            opened = Opened(replace(weather, name=names_of(sources)), written, files)
        self._open[uploaded] = opened
        self.close(keep=KEPT_OPEN)
        return opened.weather

    def close(self, keep: int = 0) -> None:
        while len(self._open) > keep:
            self._open.pop(next(iter(self._open))).files.close()

    def for_visitors(self, error: InputError, uploaded: Files = ()) -> str:
        """A visitor needs a file's name, not where the server keeps it, and has no command line."""
        words = str(error)
        for folder in {Path(path).parent for path in paths_among([*uploaded, self.own])}:
            words = words.replace(f"{folder}/", "") if folder.name else words
        if uploaded and re.search(r"\s--(rain|stamps|region|extra)\b", words):
            words += " Those options belong to `cllmate ingest`. Upload a zip of the store that it writes."
        return words


def names_of(sources: tuple[WeatherSource, ...]) -> str:
    names = [Path(name).name or name for name in map(name_of, sources)]
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more files"
