"""Events and weather joined into examples, with everything learned from them taken from the training days alone."""

import difflib
import logging
import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from cllmate.data.cells import CellReports
from cllmate.data.examples import (
    Example,
    Spot,
    days_read,
    examples_at,
    is_located,
    on_weather_days,
    quiet_spots,
    reported,
)
from cllmate.data.rasters import RasterProcessor
from cllmate.data.splits import PERIODS, Period, catalogued, period_of, resolve
from cllmate.data.trained import ENOUGH, Trained
from cllmate.errors import InputError
from cllmate.events.graph import CausalGraph
from cllmate.events.readers import read_events
from cllmate.events.record import Event
from cllmate.io.dataframes import TableSource
from cllmate.recipes.schema import Recipe, ResolvedRecipe
from cllmate.weather.conventions import COMPONENTS, VARIABLES
from cllmate.weather.cube import Cube
from cllmate.weather.daily import Weather
from cllmate.weather.fields import EXTRAS

log = logging.getLogger(__name__)

MIN_TRAINING_EXAMPLES = 20
ENOUGH_EXAMPLES = 10_000  # with events that are kept for the baselines and the archive, where stage 2 takes fewer
VALIDATION_SHARE = 1 / 3  # of `evaluation.examples`
MAX_CELLS = 25_000  # of an encoder's lattice


@dataclass(frozen=True)
class Dataset:
    recipe: ResolvedRecipe
    weather: Weather  # readable for as long as it is open
    cube: Cube  # those of its days that a model reads
    examples: dict[Period, list[Example]]  # those with events, then the quiet ones; each spot at every lead
    cells: CellReports | None  # if the recipe has an encoder
    training_spots: dict[Spot, tuple[str, ...]]  # all that have events, of which `examples` may hold a sample
    training_events: list[Event]
    graph_events: list[Event]  # those whose links stage 1 learns
    processor: RasterProcessor
    left_out: dict[str, int]  # what and why -> how many
    trained: Trained | None = None  # the model that it is for, whose training examples it may lack altogether

    @cached_property
    def graph(self) -> CausalGraph:
        return CausalGraph.from_events(self.graph_events)

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(own):,} {period}" for period, own in self.examples.items())
        return f"<Dataset of {counts} examples, tested from {self.recipe.split.test_from}>"

    @property
    def simulated(self) -> bool:
        return any(event.simulated for event in self.training_events)

    def with_events(self, period: Period) -> list[Example]:
        return [example for example in self.examples[period] if example.events]


def load_dataset(
    settings: Recipe, file: TableSource, weather: Weather, trained: Trained | None = None, scratch: Path | None = None
) -> Dataset:
    """Build the examples of an event `file`.

    To score a `trained` model they are on its grid, and only its own training days train, if the file holds them.
    Other ranks map the weather from a file in `scratch`. Without one, they are sent it.
    """
    region, days = settings.region or weather.grid.extent, set(weather.days)
    if trained:
        weather = trained.climate.matched(weather)
    elif not weather.has_wind_direction and set(COMPONENTS) & set(settings.examples.extra):
        log.info("The wind is a speed alone, so the model does without its direction")
        settings = settings.updated({"examples.extra": [n for n in settings.examples.extra if n not in COMPONENTS]})
        weather = replace(weather, channels=[*VARIABLES, *settings.examples.extra])

    events = on_weather_days(as_dated := read_events(file, region, settings.examples.consequences), weather)
    inside = [event for event in events if region.contains(event.lat, event.lon)]
    usable = [event for event in inside if event.date in days]
    if not usable:
        raise InputError(
            f"None of the {len(events)} events lies within {region.label()} on a day of {weather.name} "
            f"({weather.days[0]} to {weather.days[-1]}). Give weather that covers the events, or set region."
        )
    split = resolve(settings.split, [event.date for event in usable])
    reach = settings.examples.history + settings.examples.leads - 2  # days that an example's weather goes back
    split = split.model_copy(update={"gap_days": max(split.gap_days, reach)})
    split = trained.fitted(split, min(event.date for event in usable)) if trained else split
    unseen = min(split.test_from, trained.split.test_from) if trained else split.test_from  # by training
    recipe = ResolvedRecipe.model_validate(dict(settings, region=region, split=split))
    if recipe.has_encoder and recipe.lattice.rows * recipe.lattice.columns > MAX_CELLS:
        raise InputError(f"The region has over {MAX_CELLS:,} cells. Set a smaller region, or a wider examples.lattice.")

    # An event that its source dates in the test period stays out of training, though its weather's day is earlier.
    early = {moved.id for own, moved in zip(as_dated, events, strict=True) if moved.date < unseen <= own.date}
    events, inside, usable = ([e for e in own if e.id not in early] for own in (events, inside, usable))

    periods = {day: None if unseen <= day < split.test_from else period_of(day, split) for day in days}
    named, all_days = _named(usable, recipe.examples.names, trained), {event.date for event in events}
    training = (event for event in named if periods[event.date] == "train" and is_located(event, recipe))
    learns = not trained or trained.share_in(reported(list(training), recipe)) >= ENOUGH
    periods = periods if learns else {day: period if period == "test" else None for day, period in periods.items()}
    left_out = Counter(
        {
            "events outside the region": len(events) - len(inside),
            "events on days that the weather lacks": len(inside) - len(usable),
            "events on the eve of the test period": len(early),
            "events that are not among examples.names": len(usable) - len(named),
            "events known only to an area larger than a window": sum(not is_located(e, recipe) for e in named),
            "events beside a validation week or outside the split": sum(not periods[e.date] for e in named),
        }
    )
    own_events = {period: [e for e in named if periods[e.date] == period] for period in PERIODS}
    names, spots, own_days = {}, {}, {}
    for period in PERIODS:
        # An event on the first test day must not even rule a quiet day before it in or out.
        end = date.max if period == "test" else unseen
        own_days[period] = catalogued((d for d in days if periods[d] == period), (d for d in all_days if d < end))
        names[period] = reported([event for event in own_events[period] if is_located(event, recipe)], recipe)
        spots[period] = _sample(list(names[period]), period, recipe)
        left_out[f"{period} examples beyond the budget"] = len(names[period]) - len(spots[period])
        if recipe.has_verdict:
            known = [event for event in events if event.date < end and event.may_lie_in(region)]
            spots[period] += quiet_spots(spots[period], known, own_days[period].__contains__, recipe)

    leads, wanted = range(recipe.examples.leads), {spot.day for own in spots.values() for spot in own}
    wanted = wanted.union(*own_days.values()) if recipe.has_encoder else wanted
    cube = Cube.of(weather, days_read((day - timedelta(lead) for day in wanted for lead in leads), recipe), scratch)
    examples = {}
    for period in PERIODS:
        candidates = examples_at(product(spots[period], leads), cube, recipe)
        examples[period] = [replace(e, events=names[period].get(e.spot, ())) for e in candidates if e.coverage]
        left_out["examples with no weather in their area"] += len(candidates) - len(examples[period])

    if learns:
        _require_enough(examples["train"], recipe, +left_out)
    histories, learned = (example.history for example in examples["train"]), trained.cells if trained else None
    in_order = {period: sorted(own) for period, own in own_days.items()}
    dataset = Dataset(
        recipe=recipe,
        weather=weather,
        cube=cube,
        examples=examples,
        cells=CellReports.of(named, in_order, recipe, learned) if recipe.has_encoder else None,
        training_spots=names["train"],
        training_events=own_events["train"],
        graph_events=[event for event in named if split.graph == "all" or periods[event.date] == "train"],
        processor=trained.processor if trained else RasterProcessor.fit(recipe.raster, histories),
        left_out=dict(+left_out),
        trained=trained,
    )
    _announce(dataset)
    return dataset


def _named(events: list[Event], names: Sequence[str], trained: Trained | None) -> list[Event]:
    known = {event.event for event in events}.union(names if trained else ())  # which a later period need not have
    for name in sorted(set(names) - known):
        similar = difflib.get_close_matches(name, known) or sorted(known)[:3]
        raise InputError(f"examples.names has {name!r}, which no event is called. There are {', '.join(similar)}.")
    return [event for event in events if event.event in names] if names else events


def _sample(spots: list[Spot], period: Period, recipe: Recipe) -> list[Spot]:
    """As many as the period's budget allows. The choice is the same for every seed."""
    stage, tested = recipe.stage2, recipe.evaluation.examples
    limits = {"train": stage.max_steps and max(stage.max_steps * stage.batch, ENOUGH_EXAMPLES), "test": tested}
    limit = limits.get(period, math.ceil(VALIDATION_SHARE * tested))
    return sorted(random.Random(0).sample(spots, limit)) if 0 < limit < len(spots) else spots


def _require_enough(training: Sequence[Example], recipe: Recipe, left_out: Counter[str]) -> None:
    count = len({example.spot for example in training if example.events})
    if count < MIN_TRAINING_EXAMPLES:
        raise InputError(
            f"Only {count} examples with events and weather fall on training days before {recipe.split.test_from}, "
            f"and at least {MIN_TRAINING_EXAMPLES} are needed. Add events, or set a later split.test_from."
            + "".join(f"\nLeft out {number} {what}." for what, number in left_out.items())
        )
    if recipe.has_verdict and all(example.events for example in training):
        raise InputError("No training day is free of events, so risk cannot be learned. Set examples.quiet=0.")
    for channel, name in enumerate(recipe.examples.extra, EXTRAS.start):
        if not any(np.isfinite(example.fields[channel]).any() for example in training):
            raise InputError(f"{name} is missing from every training example. Take it out of examples.extra.")


def _announce(dataset: Dataset) -> None:
    log.info("The test period starts on %s", dataset.recipe.split.test_from)
    for period, examples in dataset.examples.items():
        count = len(dataset.with_events(period))
        quiet = f", {len(examples) - count} quiet" * dataset.recipe.has_verdict
        log.info("%s: %d examples with events%s", period, count, quiet)
    if not dataset.training_spots:
        return
    if cells := dataset.cells:
        log.info(
            "Outlook: %d cells, %d training days, %d names",
            cells.kept.sum(),
            len(cells.days["train"]),
            len(cells.events) - 1,
        )
    for what, count in dataset.left_out.items():
        log.info("Left out %d %s", count, what)
    log.info("Causal graph: %d events, %d links", len(dataset.graph.effects), dataset.graph.edges)
