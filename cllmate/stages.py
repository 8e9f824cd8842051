"""The paper's two stages of training: the causal graph as text, then raster instructions (section 4)."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from transformers import set_seed

from cllmate.dataset import Dataset
from cllmate.errors import InputError
from cllmate.examples import Example, conversation_of
from cllmate.files import file_states, fingerprint
from llava_raster.model import Network, assemble, training_dtype
from llava_raster.template import Conversation
from llava_raster.training import Lesson, train_stage

log = logging.getLogger(__name__)


def train_network(dataset: Dataset, soft: Sequence[tuple[Example, Conversation]], work: Path) -> Network:
    """Run both stages. Each has a folder in `work` named for its inputs, so only unchanged work is reused."""
    recipe = dataset.recipe
    set_seed(recipe.seed)
    try:
        network = assemble(recipe.model, recipe.raster.size, recipe.examples.channels)
        codec = network.codec(recipe.template)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot build the model from {' and '.join(recipe.model.sources)}: {error}\n"
            "Check the keys of [model] and raster.size. A gated model needs `hf auth login`."
        ) from None

    graph = [Lesson(codec.encode(talk, with_raster=False)) for talk in dataset.graph.conversations()]
    talks = [*((example, conversation_of(example, recipe)) for example in dataset.examples["train"]), *soft]
    rasters = [
        Lesson(codec.encode(talk), partial(dataset.processor, example.history) if recipe.template.raster else None)
        for example, talk in talks
    ]
    weather = hashlib.sha256()
    for example, _ in talks:
        weather.update(example.history.tobytes())

    source = recipe.model.sources[0]
    llm = source, file_states(source), training_dtype(recipe.model.precision)
    first = fingerprint(recipe.seed, llm, recipe.stage1, graph)
    inputs = recipe.model, file_states(*recipe.model.sources), dataset.processor, weather.digest()
    second = fingerprint(first, inputs, recipe.stage2, [lesson.tokens for lesson in rasters])

    plan = {"stage1": (first, recipe.stage1, graph), "stage2": (second, recipe.stage2, rasters)}
    for name, (key, stage, lessons) in plan.items():
        if not stage.epochs or not lessons:
            log.info("%s: skipped, as %s", name, "it has no epochs" if lessons else "the events have no causal links")
            continue
        folder = work / key / name
        try:
            train_stage(network, stage, lessons, folder, recipe.seed)
        except ValueError as error:
            raise InputError(str(error)) from error
        for outdated in set(work.glob(f"*/{name}")) - {folder}:
            shutil.rmtree(outdated.parent)
    return network
