"""The past days that a forecast is like, and how much harm they did."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from cllmate.data.examples import Example
from cllmate.events.harm import HARMS
from cllmate.forecasting.places import name_within
from cllmate.forecasting.records import Consequence, PastDay
from cllmate.geo.geocoding.gazetteer import SAME_PLACE_DEGREES
from cllmate.geo.geometry import Point
from cllmate.models.archive import Amount

if TYPE_CHECKING:
    from cllmate.models.forecaster import Forecaster

SIMILAR, APART = 3, 4  # past days shown, and how many days from the forecast's they lie at least


def similar_days(examples: Sequence[Example], forecaster: Forecaster) -> list[list[PastDay]]:
    """For each example, the most similar first."""
    manifest = forecaster.manifest

    @cache
    def called(centre: Point) -> str:
        if manifest.recipe.scope == "region":
            return "the whole region"
        return name_within(centre.window(SAME_PLACE_DEGREES), manifest.places) or centre.label(1)

    found = forecaster.archive.nearest(examples, SIMILAR, APART) if forecaster.archive else [[]] * len(examples)
    return [[PastDay(date=e.day, place=called(e.centre), events=list(e.events)) for e in past] for past in found]


def amounts_of(examples: Sequence[Example], forecaster: Forecaster) -> list[dict[str, Amount]]:
    return forecaster.archive.amounts(examples, APART) if forecaster.archive else [{}] * len(examples)


def with_amounts(consequences: Sequence[Consequence], amounts: Mapping[str, Amount]) -> list[Consequence]:
    return [
        replace(own, typical=amount.typical, bad=amount.bad, similar_days=amount.days)
        if own.event in HARMS and (amount := amounts.get(own.event))
        else own
        for own in consequences
    ]
