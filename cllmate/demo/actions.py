"""How each control changes a visitor's choices."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cllmate.demo.sources import Files
from cllmate.demo.state import DemoState
from cllmate.demo.views import Choices, View
from cllmate.errors import InputError
from cllmate.forecasting.chance_maps import point_on_map
from cllmate.forecasting.schedule import today
from cllmate.weather.days import listed

UPLOAD_GONE = "Your uploaded weather is no longer in use. Upload it again if you need it."


class Outcome(NamedTuple):
    choices: Choices
    notice: str = ""


def keep(state: DemoState, choices: Choices) -> Outcome:
    return Outcome(choices)


def arrive(state: DemoState, choices: Choices, query: Mapping[str, str]) -> Outcome:
    """At what the address says, or else at today, or else at a day on which much was reported."""
    is_current = state.sources.own is not None and today() in state.sources.weather().days
    if state.notable and not is_current and "date" not in query:
        choices = choices._replace(day=str(state.notable[0][1]))
    leads = map(str, range(state.recipe.examples.leads))
    choices = choices._replace(
        day=query.get("date", choices.day),
        lead=int(query["lead"]) if query.get("lead", "") in leads else 0,
        layer=query["map"] if query.get("map") in state.layers else choices.layer,
        place=query.get("place", ""),
    )
    return Outcome(choices, UPLOAD_GONE * ("uploaded" in query))


def address(choices: Choices) -> dict[str, object]:
    """The query that `arrive` reads."""
    query = {"date": choices.day, "lead": choices.lead, "map": choices.layer, "place": choices.place}
    return {key: value for key, value in (query | {"uploaded": len(choices.uploaded)}).items() if value}


def go_to(state: DemoState, choices: Choices, notable: int) -> Outcome:
    name, day = state.notable[notable]
    layer = name if name in state.layers else state.layers[0]
    return Outcome(choices._replace(day=str(day), lead=0, layer=layer, uploaded=(), incomplete=()))


def step(state: DemoState, choices: Choices, direction: int) -> Outcome:
    """The browser has moved the date by a day. This takes it over a gap in the weather, and stops it at the end."""
    view = View(state, choices)
    at_the_end = direction * (view.typed_day - (day := view.nearest_day(direction))).days > 0
    notice = f"{day} is the {'last' if direction > 0 else 'first'} day that can be forecast from this weather."
    return Outcome(choices._replace(day=str(day)), notice * at_the_end)


def click(state: DemoState, choices: Choices, pixel: Sequence[float]) -> Outcome:
    point = point_on_map(pixel, state.recipe.lattice, choices.width)
    return Outcome(choices._replace(place=point.label()) if point else choices)


def upload(state: DemoState, choices: Choices, files: Files) -> Outcome:
    """Files are used only once they give a map, alone or with those that came before and did not."""
    refusal, incomplete = "", choices.incomplete
    for own in dict.fromkeys([files, tuple(dict.fromkeys([*choices.incomplete, *files]))]):
        try:
            state.sources.weather(own)
        except InputError as error:
            refusal = refusal or state.sources.for_visitors(error, own)
            continue
        try:
            outcome = _with_weather(state, choices, own)
            View(state, outcome.choices).require_weather()
            return outcome
        except InputError as error:
            refusal, incomplete = state.sources.for_visitors(error, own), own
    return Outcome(choices._replace(incomplete=incomplete), f"The upload is not in use. {refusal}")


def forget_upload(state: DemoState, choices: Choices) -> Outcome:
    return _with_weather(state, choices, ())


def without_expired(choices: Choices) -> Outcome:
    """The server deletes old uploads."""
    if all(Path(file).exists() for file in (*choices.uploaded, *choices.incomplete)):
        return Outcome(choices)
    return Outcome(choices._replace(uploaded=(), incomplete=()), UPLOAD_GONE)


def _with_weather(state: DemoState, choices: Choices, files: Files) -> Outcome:
    """The typed day stays, if that weather has it."""
    view = View(state, choices := choices._replace(uploaded=files, incomplete=()))
    if view.has_day:
        return Outcome(choices)
    notice = f"{view.weather.name} has {listed(view.days)}, so the date has moved from {choices.day.strip():.40}."
    return Outcome(choices._replace(day=""), notice)
