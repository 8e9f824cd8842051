"""The stages of training: the causal graph as text, the alignment, then raster instructions (paper, section 3.2)."""

import gc
import hashlib
import logging
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import torch
from transformers import set_seed

from cllmate.data.dataset import Dataset
from cllmate.data.examples import Example
from cllmate.data.prompts import conversation_of
from cllmate.data.rasters import RasterProcessor
from cllmate.errors import InputError, needing_extra
from cllmate.io.files import fingerprint
from cllmate.models.encoder import Encoder
from cllmate.models.hub import model_version
from cllmate.recipes.schema import Recipe
from cllmate.training.init import backbones_of
from cllmate.training.lazy import Mapped, OnDisk
from cllmate.training.soft_labels import soft_examples
from cllmate.training.stage_cache import TRAINING_VERSION, run_cached
from llava_raster import ranks
from llava_raster.alignment import alignment_plan
from llava_raster.conversation import Conversation, Raster
from llava_raster.loop import WEIGHTS, Track, TrainPlan, optimise
from llava_raster.model import Network, assemble, training_dtype
from llava_raster.schedule import step_count
from llava_raster.training import TrainSample, lora_plan

log = logging.getLogger(__name__)

FEW_STEPS = 100
VALIDATION_BATCHES = 4  # whose loss is logged during stage 2

Labelled = Sequence[tuple[Example, Conversation]]


@dataclass(frozen=True)
class TrainingData:
    """All that a rank needs to train."""

    recipe: Recipe
    processor: RasterProcessor
    graph: list[Conversation]  # of stage 1
    aligned: Labelled
    labelled: Labelled  # of stage 2
    validation: Labelled = ()

    @classmethod
    def of(cls, dataset: Dataset, encoder: Encoder | None, last_stage: int = 2) -> TrainingData:
        recipe, graph, stage = dataset.recipe, dataset.graph.conversations(), dataset.recipe.stage2
        if last_stage == 1:
            return cls(recipe, dataset.processor, graph, [], [])
        examples, (reported, taught) = dataset.examples["train"], stage2_counts(dataset)
        examples = examples if reported == len(examples) else random.Random(recipe.seed).sample(examples, reported)
        aligned = recipe.alignment.examples if recipe.template.raster else 0
        soft = soft_examples(dataset, encoder, max(taught, aligned)) if encoder and max(taught, aligned) else []

        def with_replies(own: Sequence[Example]) -> list[tuple[Example, Conversation]]:
            return [(e, conversation_of(e, recipe)) for e in (encoder.viewing(own) if encoder else own)]

        labelled, held_out = with_replies(examples) + soft[:taught], dataset.examples["validation"]
        validation = with_replies(held_out[:: len(held_out) // (VALIDATION_BATCHES * stage.batch) + 1])
        return cls(recipe, dataset.processor, graph, soft[:aligned], labelled, validation)

    def samples(self, network: Network) -> tuple[Sequence[TrainSample], ...]:
        """Those of stage 1, of stage 2 and of its validation. Each is tokenised when it is taken."""
        codec = network.codec(seen := self.recipe.template.raster, self.recipe.template.chat)

        def sample(pair: tuple[Example, Conversation]) -> TrainSample:
            draw, said = self.drawn(pair)
            return TrainSample(codec.encode(said), draw if seen else None)

        graph = Mapped(lambda said: TrainSample(codec.encode(said, with_raster=False)), self.graph)
        return graph, Mapped(sample, self.labelled), Mapped(sample, self.validation)

    def drawn(self, pair: tuple[Example, Conversation]) -> tuple[Callable[[], Raster], Conversation]:
        return partial(self.processor.draw, pair[0]), pair[1]

    def on_disk(self, scratch: Path) -> TrainingData:
        """With its examples in files, so that each rank reads only those that it trains on."""

        def written(name: str, own: Labelled) -> Labelled:
            return OnDisk.of(own, scratch / name, shared=own[0][0].window.cube) if own else own

        return replace(self, aligned=written("aligned", self.aligned), labelled=written("labelled", self.labelled))


def stage2_counts(dataset: Dataset) -> tuple[int, int]:
    """How many of the training examples stage 2 has steps for, and how many soft-labelled ones go with them."""
    recipe, count = dataset.recipe, len(dataset.examples["train"])
    soft = recipe.examples.soft * recipe.has_encoder / recipe.examples.leads
    if budget := recipe.stage2.max_steps * recipe.stage2.batch:
        count = min(count, math.ceil(budget / (1 + soft)))
    return count, round(soft * count)


def build_on_meta_device(recipe: Recipe) -> Network:
    """The network without weights, which shows within seconds whether the recipe can be trained here."""
    for table, extra in ("runtime", "deepspeed"), ("tracking", "wandb"):
        if getattr(getattr(recipe, table), extra):
            with needing_extra(f"{table}.{extra}", extra):
                distribution(extra)
    if (file := recipe.runtime.deepspeed) and not (Path(file).is_file() and ranks.launched()):
        raise InputError(f"runtime.deepspeed needs the file {file}, and a start through scripts/launch.sh or torchrun.")
    with torch.device("meta"):
        return _assemble(recipe, pretrained=False)


def train_network(data: TrainingData, work: Path, scratch: Path, track: Track | None = None) -> Network:
    """Run the stages on every rank."""
    try:
        folders = list(_folders(data, work))
        shared = data.on_disk(scratch) if ranks.world_size() > 1 else data
        return ranks.run_on_all_ranks(_train, shared, folders, track=track)
    except ValueError as error:
        raise InputError(str(error)) from error


def _train(data: TrainingData, stages: Sequence[Path], track: Track | None = None) -> Network:
    recipe = data.recipe

    def after(done: Sequence[Path]) -> Network:
        gc.collect()
        set_seed(recipe.seed)
        network = _assemble(recipe, pretrained=True)
        for folder in done:
            run_cached(_plan(folder.name, network, data), folder, recipe, track)
        return network

    for i, folder in enumerate(stages):  # DeepSpeed keeps the network that it trains, so each of its stages gets one
        if recipe.runtime.deepspeed and folder.name != "alignment" and not ranks.from_leader((folder / WEIGHTS).exists):
            optimise(_plan(folder.name, after(stages[:i]), data), folder, recipe.seed, recipe.runtime, track)
    return after(stages)


def _plan(stage: str, network: Network, data: TrainingData) -> TrainPlan:
    recipe, (graph, rasters, validation) = data.recipe, data.samples(network)
    if stage == "stage1":
        return lora_plan(network, recipe.stage1, graph, recipe.seed)
    if stage == "alignment":
        return alignment_plan(network, recipe.alignment, Mapped(data.drawn, data.aligned), recipe.seed)
    return lora_plan(network, recipe.stage2, rasters, recipe.seed, validation)


def _folders(data: TrainingData, work: Path) -> Iterator[Path]:
    """That of each stage to run, under a key of all that decides its result."""
    recipe, (graph, rasters, _) = data.recipe, data.samples(build_on_meta_device(data.recipe))
    seed, versions = recipe.seed, list(map(model_version, backbones_of(recipe).sources))
    llm = TRAINING_VERSION, versions[0], training_dtype(recipe.model.precision)
    vision = seed, versions, recipe.model.tower_layer, llm, data.processor

    first = fingerprint(seed, llm, recipe.stage1.cache_key, _tokens(graph))
    if recipe.stage1.epochs and graph:
        yield work / first / "stage1"
    else:
        log.info("stage1: skipped, as %s", "it has no epochs" if graph else "the events have no causal links")

    labels = [said.answers for _, said in data.aligned]  # the probe reads no prompt
    between = fingerprint(vision, recipe.alignment, labels, _digest(data.aligned))
    if data.aligned:
        yield work / between / "alignment"
    if rasters:
        yield (
            work
            / fingerprint(first, between, recipe.stage2.cache_key, _tokens(rasters), _digest(data.labelled))
            / "stage2"
        )


def check_batches(dataset: Dataset, last_stage: int = 2) -> None:
    """Refuse those that would leave ranks idle, and warn of too few steps, before any stage runs."""
    recipe, later = dataset.recipe, last_stage == 2
    runs = {
        "encoder": later and recipe.has_encoder,
        "stage1": recipe.stage1.epochs and dataset.graph.edges,
        "alignment": later and recipe.has_encoder and recipe.template.raster and recipe.alignment.examples,
        "stage2": later,
    }
    for name in filter(runs.get, runs):
        ranks.require_work_for_all(name, getattr(recipe, name).batch)
    stage, count = recipe.stage2, sum(stage2_counts(dataset))
    steps = step_count(count, stage.batch, stage.epochs, stage.max_steps)
    if later and steps < min(FEW_STEPS, stage.max_steps or FEW_STEPS) and not recipe.init.model:
        log.warning(
            "Stage 2 has only %d steps (%d examples in batches of %d), which may be too few to learn from. "
            "Lower stage2.batch, or add events.",
            *(steps, count, stage.batch),
        )


def _assemble(recipe: Recipe, pretrained: bool) -> Network:
    try:
        with needing_extra(recipe.model.tower, "timm"):
            network = assemble(backbones_of(recipe), recipe.raster.size, recipe.channels, pretrained)
        network.codec(recipe.template.raster, recipe.template.chat)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot build the model from {' and '.join(recipe.model.sources)}: {error}\n"
            "Check the keys of [model] and raster.size. A gated model needs `hf auth login`."
        ) from None
    return network


def _digest(labelled: Labelled) -> str:
    """Of the weather, and of what the encoder saw in it."""
    digest = hashlib.sha256()
    for example, _ in labelled:
        digest.update(example.history.tobytes() + (example.view.maps.tobytes() if example.view else b""))
    return digest.hexdigest()


def _tokens(samples: Sequence[TrainSample]) -> str:
    """A digest of what the LLM reads and is taught, so it changes with any wording or tokenizer."""
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(repr([*vars(sample.tokens).values()]).encode())
    return digest.hexdigest()
