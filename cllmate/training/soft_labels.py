"""More training examples than were ever reported: cells and days that the encoder labels.

A report names one or two events, and a soft label gives the probability of each, so the LLM learns more from it.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cllmate.data.dataset import Dataset
from cllmate.data.examples import Example, Spot, examples_at
from cllmate.data.prompts import conversation_of
from cllmate.models.encoder import Encoder
from llava_raster.conversation import Conversation

log = logging.getLogger(__name__)

CELLS_A_DAY, FEWEST_DAYS = 8, 400  # each day costs a pass over the whole map, however few of its cells are drawn


def soft_examples(dataset: Dataset, encoder: Encoder, count: int) -> list[tuple[Example, Conversation]]:
    """Up to `count` of them in random order, all on training days."""
    random = np.random.default_rng(dataset.recipe.seed)
    drawn = (example for example in _drawn(dataset, encoder, count, random) if example.coverage)
    labelled = [(example, said) for example in drawn if (said := conversation_of(example, dataset.recipe)).answers]
    log.info("The encoder labels %d more training examples", len(labelled))
    return [labelled[i] for i in random.permutation(len(labelled))]


def _drawn(dataset: Dataset, encoder: Encoder, count: int, random: np.random.Generator) -> Iterator[Example]:
    """Days are drawn as they had reports, and their cells mostly where the encoder expects one."""
    days, lattice = [spot.day for spot in dataset.training_spots], encoder.facts.lattice
    if len(distinct := sorted(set(days))) > (most := max(count // CELLS_A_DAY, FEWEST_DAYS)):
        kept = {distinct[i] for i in random.permutation(len(distinct))[:most]}
        days = [day for day in days if day in kept]
    drawn = random.integers([len(days), dataset.recipe.examples.leads], size=(count, 2)).tolist()
    for (day, lead), wanted in sorted(Counter((days[i], lead) for i, lead in drawn).items()):
        outlook = encoder.outlook(dataset.cube, [day], lead)
        if (weights := np.nan_to_num(outlook.chance[0, 0].ravel().astype(float))).any():
            chosen = random.choice(
                weights.size, min(wanted, int(np.count_nonzero(weights))), False, weights / weights.sum()
            )
            cells = [divmod(i, lattice.columns) for i in chosen.tolist()]
            examples = examples_at(((Spot(day, lattice.centre(c)), lead) for c in cells), dataset.cube, dataset.recipe)
            yield from (replace(e, view=view) for e, view in zip(examples, encoder.views(outlook, cells), strict=True))
