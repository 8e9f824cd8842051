"""What a model folder holds beside the network: all that prepares an input or explains an output."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Literal, Self

from cllmate.data.rasters import RasterProcessor
from cllmate.errors import InputError, explain, require_known_format
from cllmate.events.record import Event
from cllmate.geo.geometry import Point
from cllmate.io.files import PathLike
from cllmate.models.calibration import Calibration
from cllmate.models.hub import model_folder
from cllmate.recipes.schema import ResolvedRecipe
from cllmate.weather.climate import Climate
from llava_raster.settings import Settings

MANIFEST, MODEL_FORMAT = "cllmate.json", 2


class Place(Settings):
    name: str
    point: Point
    reports: int  # training events there


class Manifest(Settings):
    format: int = MODEL_FORMAT
    recipe: ResolvedRecipe
    simulated: bool
    source: Literal["news", "catalogue"] = "catalogue"  # of the reports
    last_day: date | None = None  # that it learned from, or a model that it started from did
    processor: RasterProcessor
    climate: Climate
    answer_tokens: int  # in the longest training answer
    calibration: Calibration
    validation_f1: dict[str, float]  # of the model and of climatology; empty if the recipe holds nothing out
    vocabulary: dict[str, int]  # training examples that name each event
    reports: int = 0  # training examples with events, in a model with an encoder
    graph: dict[str, dict[str, int]]
    places: list[Place]  # most reported first

    @property
    def seen_to(self) -> date:
        return self.last_day or self.recipe.split.test_from - timedelta(1)

    @classmethod
    def read(cls, folder: PathLike) -> Self:
        file = model_folder(folder, MANIFEST) / MANIFEST
        if not file.is_file():
            raise InputError(f"{folder} is not a model: it has no {MANIFEST}. Give the model/ folder of a run.")
        try:
            require_known_format(file, json.loads(text := file.read_bytes()).get("format", 1), MODEL_FORMAT)
            return cls.model_validate_json(text).model_copy(update={"format": MODEL_FORMAT})  # it only adds keys
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{file} is damaged ({explain(error)}). Copy it again.") from None


def places_of(events: Sequence[Event]) -> list[Place]:
    """Each named place at the point most often given for it, and each unnamed point."""
    points: defaultdict[str, Counter[Point]] = defaultdict(Counter)
    for event in (event for event in events if not event.approximate):
        points[event.place or event.point.label()][event.point] += 1
    places = [Place(name=name, point=c.most_common(1)[0][0], reports=c.total()) for name, c in points.items()]
    return sorted(places, key=lambda place: (-place.reports, place.name))
