"""Training the encoder on every cell and day, reported or not."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np
import torch
import xxhash
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cllmate.data.cells import CellReports
from cllmate.data.dataset import MAX_CELLS, Dataset
from cllmate.data.encoder_fields import EncoderFields
from cllmate.data.examples import MEMORY, days_read
from cllmate.errors import InputError
from cllmate.io.files import fingerprint
from cllmate.models.encoder import Encoder, EncoderFacts
from cllmate.models.hub import model_folder, model_version
from cllmate.recipes.schema import ResolvedRecipe
from cllmate.training.carry_over import carry_over
from cllmate.training.stage_cache import TRAINING_VERSION, run_cached
from cllmate.weather.cube import Cube
from llava_raster import ranks
from llava_raster.encoder import MapEncoder, OutlookLoss
from llava_raster.loop import Track, TrainPlan

log = logging.getLogger(__name__)

FORGETFUL = 0.15  # share of the days that are shown with less of their past, as weather may come without it
FEW_DAYS = 70  # of validation


@dataclass(frozen=True)
class EncoderData:
    """All that a rank needs to train the encoder. A day's maps are made when a step takes it."""

    recipe: ResolvedRecipe
    facts: EncoderFacts
    weather: Cube
    fields: EncoderFields
    cells: CellReports
    first: Encoder | None = None  # whose weights it starts from

    @classmethod
    def of(cls, dataset: Dataset, cells: CellReports) -> EncoderData:
        recipe, days = dataset.recipe, cells.days["train"]
        facts = EncoderFacts(
            lattice=cells.lattice,
            events=cells.events,
            leads=recipe.examples.leads,
            width=recipe.encoder.width,
            networks=recipe.encoder.networks,
            reach=cells.reach,
            reports=cells.reports,
            last_day=days[-1],
        )
        fields = EncoderFields.fit(dataset.cube, cells.lattice, days)
        first = Encoder.load(model_folder(recipe.init.model)) if recipe.init.model else None
        if first:  # whose weights expect its own scale
            fields = replace(fields, mean=first.fields.mean, deviation=first.fields.deviation)
        return cls(recipe, facts, dataset.cube, fields, cells, first)

    @property
    def days(self) -> list[date]:
        return self.cells.days["train"]

    @cached_property
    def emphasis(self) -> NDArray[np.float64]:
        """How much more often each day is taken for its many reports. Its loss weighs that much less."""
        counts = np.array([len(self.cells.reported.get(day, ())) for day in self.days])
        emphasis = (counts + counts.mean() / 2) ** 0.75
        return emphasis / emphasis.mean()

    def plan(self, network: MapEncoder, seed: int) -> TrainPlan:
        """Its examples are the places in the `_order` of days."""
        settings, training, order = self.recipe.encoder, set(self.days), self._order(seed)

        def example(place: int) -> dict[str, ArrayLike]:
            day, draw = self.days[order[place]], np.random.default_rng([seed, place])
            shortest, kept = self.recipe.examples.history, 1 - settings.dropout
            memory = draw.choice([shortest, draw.integers(shortest, MEMORY)]) if draw.random() < FORGETFUL else MEMORY
            reports = self.cells.on(later := [day + timedelta(lead) for lead in range(self.facts.leads)])
            reports[[own not in training for own in later]] = np.nan
            return {
                "fields": self.fields(self.weather, day, int(memory)),
                "prior": self.cells.prior_apart([day])[0],
                "age": self.facts.age([day]).numpy()[0],
                "keep": draw.binomial(1, kept, (len(network.blocks), settings.width)) / kept,
                "reports": np.where(self.fields.has_weather(self.weather, day), reports, np.float32("nan")),
                "weight": 1 / self.emphasis[order[place]],
            }

        def prepare(places: Sequence[int]) -> tuple[dict[str, Tensor], float]:
            examples = list(map(example, places))
            batch = {key: torch.from_numpy(np.array([own[key] for own in examples], np.float32)) for key in examples[0]}
            return batch, max(1, batch["reports"][:, :, 0].isfinite().sum().item())

        def merge() -> None:
            network.cpu().requires_grad_(False).eval()

        decayed = [weight for weight in network.parameters() if weight.ndim > 2]
        groups = [
            {"params": decayed, "lr": settings.lr, "weight_decay": settings.decay(self.cells.reports)},
            {"params": [weight for weight in network.parameters() if weight.ndim <= 2], "lr": settings.lr},
        ]
        batches = list(batched(range(len(order)), settings.batch))
        summary = f"{sum(weight.numel() for weight in network.parameters()):,} weights on {len(self.days)} days"
        at_once = max(1, MAX_CELLS // self.cells.kept.size)  # days
        loss, warmup = OutlookLoss(network), len(batches) // 10
        return TrainPlan(loss, groups, batches, at_once, prepare, warmup, 1.0, False, merge, summary)

    def _order(self, seed: int) -> NDArray[np.intp]:
        """An epoch takes as many days as there are, the recent ones more often, as reporting habits drift."""
        settings, count, draw = self.recipe.encoder, len(self.days), np.random.default_rng(seed)
        ends = np.cumsum(self.emphasis * 0.5 ** (self.facts.age(self.days).double().numpy() / settings.half_life))
        steps = settings.steps(count, self.cells.reports)
        evenly = ((np.arange(count) + draw.random()) / count for _ in range(steps * settings.batch // count + 1))
        order = np.concatenate([draw.permutation(ends.searchsorted(shares * ends[-1])) for shares in evenly])
        return order[: steps * settings.batch]

    def cache_key(self) -> str:
        digest = xxhash.xxh3_128()
        for day in sorted(days_read(self.days, self.recipe)):
            digest.update(self.weather[day].tobytes())
        for day in self.days:
            digest.update(self.cells.on([day]).tobytes())
        settings = self.recipe.encoder.model_dump(exclude={"networks"}), self.facts.model_dump(exclude={"networks"})
        shape = self.weather.grid, self.recipe.examples.history
        if self.first:
            digest.update(str(model_version(self.recipe.init.model)).encode())
        return fingerprint(TRAINING_VERSION, self.recipe.seed, settings, shape, self.days, digest.hexdigest())


def train_encoder(dataset: Dataset, cells: CellReports, work: Path, track: Track | None = None) -> Encoder:
    """Train its networks in turn, each on every rank, and calibrate their mean on validation."""
    data = EncoderData.of(dataset, cells)
    try:
        networks = ranks.run_on_all_ranks(_train, data, work / data.cache_key(), track=track)
    except ValueError as error:
        raise InputError(str(error)) from error
    days = cells.days["validation"]
    if data.first and len(days) < FEW_DAYS:  # one storm would set the level, and the networks have hardly fit the rest
        days = days + data.days[-10 * FEW_DAYS :]
    return _calibrated(Encoder(data.facts, data.fields, cells.usual, cells.kept, networks), dataset.cube, cells, days)


def _train(data: EncoderData, folder: Path, track: Track | None = None) -> torch.nn.ModuleList:
    networks = torch.nn.ModuleList()
    for number in range(1, data.facts.networks + 1):
        torch.manual_seed(seed := 1000 * number + data.recipe.seed)
        networks.append(network := data.facts.network(data.fields))
        if data.first:
            carry_over(data.first, number - 1, network, data.facts)
        run_cached(data.plan(network, seed), folder / f"encoder{number}", data.recipe, track)
    return networks


def _calibrated(encoder: Encoder, weather: Cube, cells: CellReports, days: Sequence[date]) -> Encoder:
    reports, names = [], []
    for day, logits in zip(days, encoder.log_odds(weather, days, 0), strict=True):
        pairs = np.stack([logits, *cells.on([day]), *encoder.usual.on([day])])
        pairs = pairs[:, :, np.isfinite(pairs[:, 0]).all(0)]
        reports.append(pairs[:, 0])
        names.append(pairs[:2, 1:, pairs[1, 0] == 1].reshape(2, -1))
    if not any(own[1].any() for own in reports):
        return encoder
    (logits, happened, usual), facts = np.hstack(reports), encoder.facts
    named = np.hstack(names)
    report, by_name = facts.report.fit(logits, happened), facts.names.fit(*named[:, np.isfinite(named[1])])
    fitted: dict[str, object] = {"report": report, "names": by_name}
    if days != cells.days["validation"]:
        return replace(encoder, facts=facts.model_copy(update=fitted))
    skill = 1 - ((report.chance(logits) - happened) ** 2).sum() / ((usual - happened) ** 2).sum()
    log.info("Encoder: Brier skill for any report on validation weeks is %.3f", skill)
    return replace(encoder, facts=facts.model_copy(update=fitted | {"validation_skill": float(skill)}))
