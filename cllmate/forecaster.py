"""A trained model: the network with its manifest, and the folder that holds both."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors import SafetensorError
from tqdm.auto import tqdm

from cllmate.dataset import Dataset
from cllmate.errors import InputError
from cllmate.evaluation.baselines import climatology
from cllmate.evaluation.scores import MAX_NAMED, best_length, score
from cllmate.examples import Example, conversation_of
from cllmate.files import PathLike, replacing_folder
from cllmate.manifest import MANIFEST, Manifest, places_of
from llava_raster.checkpoint import load_network, save_network
from llava_raster.decoding import Decoder, Reply
from llava_raster.model import Network

BATCH_TOKENS = 2048  # of prompts decoded together


@dataclass(frozen=True)
class Forecaster:
    """Load one with `Forecaster.load` to forecast many times without loading the network again."""

    manifest: Manifest
    network: Network

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        return cls(Manifest.read(folder), _load_network(Path(folder)))

    def replies(self, examples: Sequence[Example], count: int | None = None) -> list[Reply]:
        """What the model says of each example's weather. `count` overrides how many events a ranking names."""
        manifest, recipe = self.manifest, self.manifest.recipe
        codec = self.network.codec(recipe.template)
        prompts = [codec.encode(conversation_of(example, recipe)).prompt for example in examples]
        size = max(1, BATCH_TOKENS // max(map(len, prompts), default=1))
        max_tokens = 2 * manifest.answer_tokens  # room for an answer longer than any seen

        replies = []
        for i in tqdm(range(0, len(examples), size), "forecasting", unit="batch", delay=2, mininterval=2):
            rasters = [manifest.processor(example.fields) for example in examples[i : i + size]]
            decoder = Decoder(self.network, codec, prompts[i : i + size], rasters, verdict=bool(manifest.sampling_odds))
            if recipe.template.answer == "list":
                replies += decoder.complete_lists(max_tokens)
            else:
                replies += decoder.search(count or manifest.named, max_tokens)
        return replies


def write_model(network: Network, dataset: Dataset, folder: Path) -> Forecaster:
    """Save a trained network, and settle its manifest on validation with the weights as they were saved."""
    recipe, training, validation = dataset.recipe, dataset.with_events("train"), dataset.with_events("validation")
    codec = network.codec(recipe.template)
    answers = [answer for example in training for answer in codec.encode(conversation_of(example, recipe)).answers]
    quiet = len(dataset.examples["train"]) - len(training)
    manifest = Manifest(
        recipe=recipe,
        simulated=any(event.simulated for event in dataset.training_events),
        processor=dataset.processor,
        sampling_odds=len(training) / quiet if quiet else None,
        answer_tokens=max(map(len, answers)),
        named=MAX_NAMED,
        validation={},
        vocabulary=dict(Counter(name for example in training for name in example.events).most_common()),
        graph=dataset.graph.effects,
        places=places_of(dataset.training_events),
    )
    with replacing_folder(folder, MANIFEST) as draft:
        save_network(network, draft)
        network.llava.to("meta")  # frees the memory that the saved copy now needs
        saved = _load_network(draft)

        forecasts = [list(reply.names) for reply in Forecaster(manifest, saved).replies(validation)]
        named = best_length(forecasts, validation, training)
        if recipe.template.answer == "branches":
            forecasts = [names[:named] for names in forecasts]
        scores = {}
        if validation:
            scores["model"] = score(forecasts, validation)
            scores["climatology"] = score(climatology(dataset)(validation), validation)

        manifest = manifest.model_copy(update={"named": named, "validation": scores})
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        (draft / "recipe.toml").write_text(recipe.to_toml(), encoding="utf-8")
    return Forecaster(manifest, saved)


def _load_network(folder: Path) -> Network:
    try:
        return load_network(folder)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"The network in {folder} does not load ({error}). Copy the whole folder again.") from None
