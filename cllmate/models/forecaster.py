"""A trained model: the network with its manifest, and the folder that holds both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import batched
from pathlib import Path
from typing import Self

from tqdm.auto import tqdm

from cllmate.data.examples import Example
from cllmate.data.prompts import MIN_PROBABILITY, prompt_of
from cllmate.events.harm import HARMS
from cllmate.io.files import PathLike
from cllmate.models.archive import Archive
from cllmate.models.calibration import CANDIDATES
from cllmate.models.consequences import GraphRates
from cllmate.models.encoder import Encoder
from cllmate.models.folder import require_whole, weight_files
from cllmate.models.hub import model_folder
from cllmate.models.manifest import Manifest
from cllmate.models.predictor import Prediction
from cllmate.weather.windows import Window
from llava_raster import ranks
from llava_raster.checkpoint import load_network
from llava_raster.conversation import Reply
from llava_raster.decoding import Decoder
from llava_raster.forward import TreeLlava
from llava_raster.model import Network

BATCH_TOKENS = 2048  # of prompts decoded together


@dataclass(frozen=True)
class Forecaster:
    """Load one with `Forecaster.load` to forecast many times without loading the network again."""

    manifest: Manifest
    network: Network
    encoder: Encoder | None
    folder: Path  # from which other ranks load it

    @classmethod
    def load(cls, model: PathLike) -> Self:
        """From a model's folder or its Hub id."""
        manifest = Manifest.read(folder := model_folder(model))
        require_whole(folder)
        return cls(
            manifest, load_network(folder), Encoder.load(folder) if manifest.recipe.has_encoder else None, folder
        )

    def __repr__(self) -> str:
        names, region = len(self.manifest.vocabulary), self.manifest.recipe.region
        return f"<Forecaster {self.folder}: {names:,} kinds of event in {region.label()}>"

    @cached_property
    def archive(self) -> Archive | None:
        return Archive.load(self.folder)

    @cached_property
    def _llava(self) -> TreeLlava:
        return TreeLlava(self.network)

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        viewed = self.viewing(examples)
        return self.calibrated(self.replies(viewed), viewed)

    def viewing(self, examples: Sequence[Example]) -> Sequence[Example]:
        """The examples as the network reads them."""
        return self.encoder.viewing(examples) if self.encoder else examples

    def calibrated(self, replies: Sequence[Reply], viewed: Sequence[Example]) -> list[Prediction]:
        """A harm that is too rare for the encoder has the graph's probability, as a catalogue links every one."""
        manifest = self.manifest
        harms = HARMS if self.encoder and manifest.source == "catalogue" else ()
        rates = GraphRates.of(harms, manifest.graph, manifest.vocabulary, manifest.reports)
        views = (e.view and rates.added_to(e.view) for e in viewed)
        return list(map(manifest.calibration, replies, views, strict=True))

    def replies_to_score(self, examples: Sequence[Example]) -> list[Reply]:
        """Like `replies`, but with no search for the names of quiet examples, which no score reads."""
        said = {
            kind: iter(self.replies([e for e in examples if bool(e.events) == kind], kind)) for kind in (True, False)
        }
        return [next(said[bool(example.events)]) for example in examples]

    def replies(self, examples: Sequence[Example], names: bool = True) -> list[Reply]:
        """What the network says of examples that `viewing` gave, before calibration. The ranks share the work."""
        if ranks.world_size() > 1:  # which are sent these windows, and not all the weather
            examples = [replace(e, window=Window.holding(e.history, e.window.day)) for e in examples]
        return ranks.run_on_all_ranks(_shared_replies, self.manifest, self.folder, examples, names, forecaster=self)

    def _replies(self, examples: Sequence[Example], names: bool) -> list[Reply]:
        manifest, recipe = self.manifest, self.manifest.recipe
        codec = self.network.codec(recipe.template.raster, recipe.template.chat)
        prompts = [codec.encode(prompt_of(example, recipe)).prompt for example in examples]
        size = max(1, BATCH_TOKENS // max(map(len, prompts), default=1))
        max_tokens = 2 * manifest.answer_tokens  # room for an answer longer than any seen

        replies = []
        batches = list(zip(batched(examples, size), batched(prompts, size), strict=True))
        for batch, own_prompts in tqdm(batches, "forecasting", unit="batch", delay=2, mininterval=2):
            rasters = [manifest.processor.draw(example) for example in batch if recipe.template.raster]
            decoder = Decoder(self._llava, codec, own_prompts, rasters, verdict=recipe.has_verdict)
            if not names:
                replies += [Reply(odds, []) for odds in decoder.odds]
            elif recipe.template.answer == "list":
                replies += decoder.complete_lists(max_tokens)
            elif recipe.has_encoder:
                replies += decoder.search(CANDIDATES, max_tokens, MIN_PROBABILITY)
            else:
                replies += decoder.search(CANDIDATES, max_tokens)
        return replies


def _shared_replies(
    manifest: Manifest, folder: Path, examples: Sequence[Example], names: bool, forecaster: Forecaster | None = None
) -> list[Reply]:
    share = math.ceil(len(examples) / ranks.world_size())
    forecaster = forecaster or Forecaster(
        manifest, _loaded(folder, tuple(f.stat().st_mtime_ns for f in weight_files(folder))), None, folder
    )
    own = forecaster._replies(examples[ranks.rank() * share :][:share], names)
    return [reply for replies in ranks.gather(own) for reply in replies]


@lru_cache(1)
def _loaded(folder: Path, written: tuple[int, ...]) -> Network:
    """The network of a rank other than the leader, for as long as its files are those `written` at these times."""
    return load_network(folder)
