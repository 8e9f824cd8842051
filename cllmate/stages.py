"""The stages of training: the causal graph as text, the alignment, then raster instructions (paper, section 3.2)."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from transformers import set_seed

from cllmate.dataset import Dataset
from cllmate.errors import InputError
from cllmate.examples import Example, conversation_of
from cllmate.files import PathLike, file_states, fingerprint
from cllmate.soft_labels import soft_examples
from llava_raster.alignment import align
from llava_raster.model import Network, assemble, training_dtype
from llava_raster.template import Conversation
from llava_raster.training import Lesson, train_stage

log = logging.getLogger(__name__)


def train_network(dataset: Dataset, weather: PathLike, work: Path) -> Network:
    """Run the stages. Each has a folder in `work` named for its inputs, so only unchanged work is reused."""
    recipe, seen = dataset.recipe, dataset.recipe.template.raster
    set_seed(recipe.seed)
    try:
        network = assemble(recipe.model, recipe.raster.size, recipe.examples.channels)
        codec = network.codec(recipe.template)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot build the model from {' and '.join(recipe.model.sources)}: {error}\n"
            "Check the keys of [model] and raster.size. A gated model needs `hf auth login`."
        ) from None

    taught = round(recipe.examples.soft * len({example.spot for example in dataset.with_events("train")}))
    aligned = recipe.alignment.examples if seen else 0
    soft = soft_examples(dataset, weather, max(taught, aligned))
    talks = [*((example, conversation_of(example, recipe)) for example in dataset.examples["train"]), *soft[:taught]]

    source = recipe.model.sources[0]
    llm = source, file_states(source), training_dtype(recipe.model.precision)
    vision = recipe.seed, recipe.model, file_states(*recipe.model.sources), llm, dataset.processor

    graph = [Lesson(codec.encode(talk, with_raster=False)) for talk in dataset.graph.conversations()]
    first = fingerprint(recipe.seed, llm, recipe.stage1, graph)
    if recipe.stage1.epochs and graph:
        _run(partial(train_stage, network, recipe.stage1, graph, seed=recipe.seed), work / first / "stage1")
    else:
        log.info("stage1: skipped, as %s", "it has no epochs" if graph else "the events have no causal links")

    between = fingerprint(vision, recipe.alignment, _digest(soft[:aligned]))
    if labelled := [(partial(dataset.processor, example.history), talk) for example, talk in soft[:aligned]]:
        _run(partial(align, network, recipe.alignment, labelled, seed=recipe.seed), work / between / "alignment")

    rasters = [Lesson(codec.encode(talk), partial(dataset.processor, e.history) if seen else None) for e, talk in talks]
    second = fingerprint(first, between, recipe.template, recipe.stage2, _digest(talks))
    _run(partial(train_stage, network, recipe.stage2, rasters, seed=recipe.seed), work / second / "stage2")
    return network


def _digest(talks: Sequence[tuple[Example, Conversation]]) -> str:
    digest = hashlib.sha256()
    for example, talk in talks:
        digest.update(example.history.tobytes() + repr(talk).encode())
    return digest.hexdigest()


def _run(stage: Callable[[Path], None], folder: Path) -> None:
    """Run a stage, then clear away what it left for other inputs."""
    try:
        stage(folder)
    except ValueError as error:
        raise InputError(str(error)) from error
    for outdated in set(folder.parents[1].glob(f"*/{folder.name}")) - {folder}:
        shutil.rmtree(outdated.parent)
