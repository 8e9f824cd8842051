"""What stands beside the forecasts: where their weather came from, what the numbers mean, and how far to trust them."""

from collections.abc import Sequence
from datetime import date
from itertools import batched
from typing import TYPE_CHECKING

from cllmate.data.examples import MEMORY
from cllmate.forecasting.records import percent
from cllmate.forecasting.schedule import Schedule, days_up_to, today
from cllmate.models.manifest import Manifest
from cllmate.models.outlook import LIKELY, RAISED
from cllmate.weather.climate import SPANS, Climate
from cllmate.weather.daily import Weather
from cllmate.weather.days import listed
from cllmate.weather.layer import ANALYSIS, day_of, moment

if TYPE_CHECKING:
    from cllmate.models.encoder import Encoder

COARSE = 3  # times the step of the training grid
MOST_OF_MEMORY = 20  # days


def provenance(weather: Weather, days: Sequence[date]) -> str:
    origin, span = weather.origin(days[-1]), " to ".join(dict.fromkeys(map(str, (days[0], days[-1]))))
    if origin.issued == ANALYSIS:
        source, age = origin.source, (today() - days[-1]).days
    else:
        source, age = f"the {origin.source} run of {moment(origin.issued)}", (today() - day_of(origin.issued)).days
    how_old = "of today" if age < 1 else "1 day old" if age == 1 else f"{age:,} days old"
    return f"Weather of {span} from {source}, {how_old}."


def weather_cautions(weather: Weather, days: Sequence[date], climate: Climate) -> dict[date, list[str]]:
    """For each of `days`, the ways in which the whole region's weather is unlike that of training."""
    step, trained, cautions = weather.grid.steps[0], climate.grid.steps[0], dict[date, list[str]]()
    coarse = f"The weather has a cell every {step:.3g} degrees and training had {trained:.3g}, so peaks are lost."
    for spell in batched(reversed(days), max(SPANS)):
        doubt = climate.doubt_about_rain(climate.matched(weather), spell[0])
        cautions |= dict.fromkeys(spell, ([doubt] if doubt else []) + [coarse] * (step > COARSE * trained))
    return cautions


def beyond_training(ways: Sequence[str]) -> list[str]:
    caution = f"The weather here is {' and '.join(ways)} than any that the model learned from, and it may miss that."
    return [caution] if ways else []


def meaning_of_numbers(manifest: Manifest) -> str:
    recipe, reported = manifest.recipe, "in the news" if manifest.source == "news" else "reported"
    if recipe.has_encoder:
        side = recipe.lattice.spacing
        return f"A chance is that of the event being {reported} in a cell of about {110 * side:.0f} km."
    if recipe.examples.quiet:
        return f"Risk is how many times likelier than usual for the place and season it is that anything is {reported}."
    return f"This model gives no risk, only what it expects supposing that something is {reported}."


def window_notes(manifest: Manifest, schedule: Schedule) -> list[str]:
    """Of a model with no encoder."""
    recipe, notes = manifest.recipe, []
    if recipe.template.answer == "branches":
        notes.append("An event's probability is the chance that it is named, supposing that something is reported.")
    else:
        notes.append("The events are what the model expects supposing that something is reported.")
    if f1 := manifest.validation_f1:
        notes.append(
            f"Event-set F1 on validation weeks: {f1['model']:.1f}, against {f1['climatology']:.1f} for climatology."
        )
    elif recipe.examples.quiet or recipe.template.answer == "branches":
        notes.append("The model had no validation weeks, so these numbers are not calibrated.")
    return _framed(notes, manifest, schedule)


def outlook_notes(manifest: Manifest, encoder: Encoder, weather: Weather, schedule: Schedule) -> list[str]:
    notes = [
        "Usual is the chance for the cell and season in training, and risk is the day's chance over that.",
        f"An event is likely from {LIKELY:.0%}. Its risk is raised from {RAISED:g} times the usual chance, if that "
        f"comes to {percent(encoder.least)} or more.",
    ]
    if (skill := encoder.facts.validation_skill) is None:
        notes.append("The model had no validation weeks, so these numbers are not calibrated.")
    else:
        notes.append(
            f"Brier skill for any report on validation weeks: {skill:z.2f}, where the usual chance scores 0 and a "
            "perfect forecast 1. It was scored on the weather of training, and errors of a weather forecast lower it."
        )
    known = set(weather.days)
    counts = {day: len(known.intersection(days_up_to(day, MEMORY))) for day in schedule.read}
    if counts[day := min(counts, key=counts.__getitem__)] < MOST_OF_MEMORY:
        notes.append(
            f"The weather has only {counts[day]} of the {MEMORY} days up to {day} that the model reads, so it knows "
            "less of how wet the ground is. Add the earlier days for a better forecast of floods."
        )
    return _framed(notes, manifest, schedule)


def _framed(notes: list[str], manifest: Manifest, schedule: Schedule) -> list[str]:
    simulated = "This model learned from simulated weather and events. It says nothing of the real world."
    test_from, history = manifest.recipe.split.test_from, manifest.recipe.examples.history
    source, keeper = ("news reports", "the news") if manifest.source == "news" else ("past reports", "the catalogue")
    return [
        *[simulated] * manifest.simulated,
        f"This is decision support learned from {source} of events, not an official warning.",
        meaning_of_numbers(manifest),
        *notes,
        f"A hazard that {keeper} seldom records gets low numbers, however dangerous it is.",
        *(
            [f"There is no forecast for {listed(schedule.skipped)}, as the model reads {history} days of weather."]
            if schedule.skipped
            else []
        ),
        *[f"The model learned from days before {test_from}, and may remember them."] * (schedule.days[0] < test_from),
    ]
