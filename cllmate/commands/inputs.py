"""Where the events and the weather of a command come from: files, memory, news or the sample."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from cllmate.data.dataset import Dataset, load_dataset
from cllmate.data.sample import with_test_period, write_sample
from cllmate.data.trained import Trained
from cllmate.errors import InputError
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike, is_given
from cllmate.recipes import Overrides
from cllmate.recipes.schema import Recipe
from cllmate.training.init import recipe_of
from cllmate.weather.daily import Weather, open_weather
from cllmate.weather.readers.memory import WeatherSource

log = logging.getLogger(__name__)

EXTRACTED = "extracted.jsonl"
MAX_FAILED = 0.02  # share of articles without an answer, up to which a run goes on

type Opened = tuple[TableSource, WeatherSource, Weather]  # the events, and the weather as given and as read


class Sources(NamedTuple):
    """As the user names them."""

    events: TableSource | None
    weather: WeatherSource | None
    sample: bool = False
    news: TableSource | None = None

    def settings(self, recipe: PathLike | None, overrides: Overrides, init: PathLike | None = None) -> Recipe:
        """The recipe as it applies to them."""
        settings = recipe_of(recipe, overrides, init)
        return with_test_period(settings) if self.sample else settings

    @contextmanager
    def open(self, recipe: Recipe, folder: Path) -> Iterator[Opened]:
        """The sample, or the events that are extracted from news, are written into `folder`."""
        events, weather, news = (own if is_given(own) else None for own in (self.events, self.weather, self.news))
        if self.sample and events is weather is news is None:
            events, weather = write_sample(folder / "sample")
        elif self.sample or weather is None or (events is None) == (news is None):
            raise InputError("Give either both --events and --weather, or --news and --weather, or --sample.")
        with open_weather(weather, extra=recipe.examples.extra, region=recipe.weather_box) as daily:
            if news is not None:
                from cllmate.commands.extract import extract

                region = recipe.region or daily.grid.extent
                funnel = extract(news, folder / EXTRACTED, region=region, **recipe.extraction.model_dump())
                log.info("%s", funnel.table())
                if funnel.failed > MAX_FAILED * funnel.articles:
                    raise InputError(f"{funnel.failed} articles got no answer. The same command tries them again.")
            yield folder / EXTRACTED if events is None else events, weather, daily

    @contextmanager
    def dataset(self, recipe: Recipe, trained: Trained | None = None) -> Iterator[Dataset]:
        """The dataset of a run, with nothing written."""
        with TemporaryDirectory() as scratch, self.open(recipe, Path(scratch)) as (events, _, weather):
            yield load_dataset(recipe, events, weather, trained)
