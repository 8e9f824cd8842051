"""What the LLM reads for one forecast, with what each part of it means."""

from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple, Self

from PIL import Image

from cllmate.data.examples import Example
from cllmate.data.prompts import LIKELIHOOD, prompt_of
from cllmate.data.rasters import picture
from cllmate.demo.weather_maps import VARIABLES
from cllmate.geo.geometry import Box
from cllmate.models.forecaster import Forecaster
from cllmate.recipes.schema import ResolvedRecipe


class Reading(NamedTuple):
    raster: Image.Image | None  # its first three channels; None if the model is shown none
    channels: int
    area: Box  # of the raster
    task: str
    question: str
    glossary: list[tuple[str, str]]  # words of the question, and their meaning

    @classmethod
    def of(cls, example: Example, forecaster: Forecaster) -> Self:
        (viewed,), recipe = forecaster.viewing([example]), forecaster.manifest.recipe
        prompt, raster = prompt_of(viewed, recipe), forecaster.manifest.processor.draw(viewed)
        shown = picture(raster) if recipe.template.raster else None
        glossary = list(_glossary(prompt.question, viewed, recipe))
        return cls(shown, len(raster), example.window.box, prompt.task, prompt.question, glossary)


def _glossary(question: str, example: Example, recipe: ResolvedRecipe) -> Iterator[tuple[str, str]]:
    words, side = question.removesuffix(":").split(), recipe.examples.window
    if recipe.template.prompt == "compact":  # the full one explains itself
        yield words[0], "The month. The model is not told the day, which it would memorise."
        yield (
            recipe.region.square_of(example.spot.centre, side),
            f"The {side:g}-degree map square: its row from the south and its column from the west, from A on.",
        )
        for _, variable, unit, scale, _ in VARIABLES if recipe.template.context else ():
            word = next(word for word in words if word in scale)
            yield word, f"Over the raster's area, the mean {variable} is {span_of(word, scale)} {unit}."
        if example.lead:
            yield f"+{example.lead}", "The days from this weather to the day that is forecast."
    percentages = {word: 100 * below for word, below in LIKELIHOOD.items()}
    for word in dict.fromkeys(word for word in words if word in LIKELIHOOD):
        yield word, f"By the encoder, {span_of(word, percentages)}% of reports here would name the event after it."


def span_of(word: str, scale: Mapping[str, float]) -> str:
    """The values that a `scale` of the prompt grades as `word`."""
    low, high = dict(zip(scale, [-inf, *scale.values()], strict=False))[word], scale[word]
    return f"under {high:g}" if low == -inf else f"at least {low:g}" if high == inf else f"{low:g} to {high:g}"
