"""The paper's two stages of training: the causal graph as text, then raster instructions (section 4)."""

import hashlib
import logging
import shutil
from functools import partial
from pathlib import Path

from transformers import set_seed

from cllmate.dataset import Dataset
from cllmate.errors import InputError
from cllmate.examples import conversation_of
from cllmate.files import file_states, fingerprint
from llava_raster.model import Network, assemble, training_dtype
from llava_raster.training import Lesson, train_stage

log = logging.getLogger(__name__)


def train_network(dataset: Dataset, work: Path) -> Network:
    """Run both stages. Each has a folder in `work` named for its inputs, so only unchanged work is reused."""
    recipe = dataset.recipe
    set_seed(recipe.seed)
    try:
        network = assemble(recipe.model, recipe.raster.size)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot build the model from {recipe.model.llm} and {recipe.model.tower}: {error}\n"
            "Check model.llm, model.tower and raster.size. A gated model needs `hf auth login`."
        ) from None
    codec = network.codec(recipe.template)

    graph = [Lesson(codec.encode(talk, with_raster=False)) for talk in dataset.graph.conversations()]
    rasters = [
        Lesson(codec.encode(conversation_of(example, recipe)), partial(dataset.processor, example.fields))
        for example in dataset.examples["train"]
    ]
    weather = hashlib.sha256()
    for example in dataset.examples["train"]:
        weather.update(example.fields.tobytes())

    llm = recipe.model.llm, file_states(recipe.model.llm), training_dtype(recipe.model.precision)
    first = fingerprint(recipe.seed, llm, recipe.stage1, graph)
    inputs = recipe.model, file_states(recipe.model.tower), dataset.processor, weather.digest()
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
