"""Starting from a trained model: what a run takes over from it, and how long the run then trains."""

import logging
import math
from dataclasses import replace
from functools import reduce
from pathlib import Path

from cllmate.data.dataset import Dataset
from cllmate.errors import InputError
from cllmate.io.files import PathLike
from cllmate.models.folder import require_whole
from cllmate.models.hub import model_folder
from cllmate.models.manifest import Manifest
from cllmate.recipes import Overrides, load_recipe
from cllmate.recipes.schema import Recipe
from llava_raster.settings import Backbones

log = logging.getLogger(__name__)

# The keys that shape the weights, and those of training.
FIXED = (
    "scope model.llm model.tower model.llava model.tower_layer raster.size encoder.width "
    "examples.history examples.leads examples.extra"
)
TRAINING = (
    "raster template encoder stage1 alignment stage2 split.validation split.gap_days "
    "examples.window examples.lattice examples.quiet examples.soft examples.min_coverage"
)
LEAST_SHARE = 0.1
PACE = 0.3  # the share of its learning rate that the encoder keeps, at most
MANY_REPORTS = 3000  # at which it keeps half of that


def recipe_of(source: PathLike | None, overrides: Overrides, init: PathLike | None = None) -> Recipe:
    """That of a run, which takes its shape from the model `init`, and without a `source` its training too.

    It takes no key that names a file or a service, as the model may be a stranger's.
    """
    overrides = {**(overrides or {}), **({"init.model": _named(init)} if init else {})}
    own = load_recipe(source or "small", overrides)
    if not own.init.model:
        return own
    first = Manifest.read(own.init.model)
    require_whole(model_folder(own.init.model))
    theirs, keys = first.recipe.model_dump(), f"{FIXED} {'' if source else TRAINING}".split()
    taken = {key: reduce(dict.__getitem__, key.split("."), theirs) for key in keys}
    recipe = own.updated(taken).updated({**overrides, "split.seen_to": first.seen_to})

    for key in FIXED.split():
        asked, given = (reduce(getattr, key.split("."), settings) for settings in (own, recipe))
        if given != taken[key]:
            raise InputError(f"{key} is {taken[key]!r} in {own.init.model}, and cannot change. Leave that setting out.")
        if source and asked != given:
            log.warning("%s is %r as in %s, and not %r as in %s", key, given, own.init.model, asked, source)
    if recipe.has_encoder != first.recipe.has_encoder:
        raise InputError(f"A run cannot add an encoder to {own.init.model}, nor drop one. Leave encoder.networks out.")
    return recipe


def _named(model: PathLike) -> str:
    """A Hub id, or a path that holds from any working directory."""
    return str(model_folder(model).resolve() if Path(model).exists() or not isinstance(model, str) else model)


def backbones_of(recipe: Recipe) -> Backbones:
    """What training loads. The recipe goes on naming the pretrained models, whose licences still apply."""
    if not recipe.init.model:
        return recipe.model
    return recipe.model.model_copy(update={"llava": str(model_folder(recipe.init.model))})


def budgeted(dataset: Dataset) -> Dataset:
    """With as large a share of its recipe's steps as there are reports that the first model has not seen."""
    if not (recipe := dataset.recipe).init.model:
        return dataset
    first, spots = Manifest.read(recipe.init.model), dataset.training_spots
    if recipe.examples.extra != first.recipe.examples.extra:
        raise InputError(
            f"{recipe.init.model} reads the wind's direction, and {dataset.weather.name} has only its speed. "
            "Give weather with u10 and v10, or train without --init."
        )
    seen = sum(spot.day <= first.seen_to and first.recipe.region.contains(*spot.centre) for spot in spots)
    share = recipe.init.share or max(LEAST_SHARE, 1 - seen / len(spots))
    log.info("Starting from %s, with %.0f%% of the usual steps", recipe.init.model, 100 * share)
    if not seen and first.recipe.region.overlaps(recipe.region):
        log.info("The usual chances and the graph come from these events alone, so give the earlier years' too")

    changes: dict[str, object] = {"alignment.examples": int(share * recipe.alignment.examples)}
    for name, stage in ("stage1", recipe.stage1), ("stage2", recipe.stage2):
        if stage.max_steps:
            changes[f"{name}.max_steps"] = math.ceil(share * stage.max_steps)
        else:
            changes[f"{name}.epochs"] = share * stage.epochs
    if cells := dataset.cells:
        steps = recipe.encoder.steps(len(cells.days["train"]), cells.reports)
        changes["encoder.max_steps"] = math.ceil(share * steps)
        changes["encoder.lr"] = recipe.encoder.lr * PACE * cells.reports / (cells.reports + MANY_REPORTS)
    return replace(dataset, recipe=recipe.updated(changes))
