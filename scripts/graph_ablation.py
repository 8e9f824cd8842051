"""What the causal graph adds where it can matter: on consequences that nothing else teaches.

    python scripts/graph_ablation.py [RECIPE] --sample --hold-out injuries --hold-out deaths --out DIR

The names of --hold-out stay in the graph, and are taken out of the encoder and of stage 2's answers. Each variant then
ranks the reports by whether they name one, which gives a ROC-AUC, averaged over the names:

    no graph           the LLM's probability of the name's first token, with stage 1 skipped
    stage 1            the same, after the recipe's stage 1, of one epoch if it has none
    graph in forecast  the encoder's probability of each cause, times the rate at which the graph has it lead there
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from cllmate.cli import recipe_and_data
from cllmate.commands.inputs import Sources
from cllmate.data.dataset import Dataset
from cllmate.data.examples import Example
from cllmate.data.prompts import answers, prompt_of
from cllmate.evaluation.bootstrap import Bootstrap, Draws, Estimate
from cllmate.evaluation.columns import METRICS
from cllmate.models.consequences import GraphRates
from cllmate.models.encoder import Encoder
from cllmate.recipes import Overrides
from cllmate.training.encoder import train_encoder
from cllmate.training.stages import TrainingData, train_network
from llava_raster.conversation import Conversation
from llava_raster.decoding import Decoder
from llava_raster.forward import TreeLlava

BATCH = 64


def by_llm(dataset: Dataset, encoder: Encoder, asked: Sequence[Example], names: Sequence[str], work: Path) -> NDArray:
    """(examples, names): log-probabilities."""
    recipe, network = dataset.recipe, train_network(TrainingData.of(dataset, encoder), work, work)
    codec, llava, rows = network.codec(recipe.template.raster, recipe.template.chat), TreeLlava(network), []
    first = [tokens[0] for tokens in codec.encode(Conversation("", "", answers=answers(names, "branches"))).answers]
    for batch in batched(asked, BATCH):
        prompts = [codec.encode(prompt_of(example, recipe)).prompt for example in batch]
        rasters = [dataset.processor.draw(example) for example in batch if recipe.template.raster]
        rows += Decoder(llava, codec, prompts, rasters, verdict=False).first_tokens[:, first].tolist()
    return np.array(rows)


def by_graph(whole: Dataset, asked: Sequence[Example], names: Sequence[str]) -> NDArray:
    named = Counter(chain.from_iterable(whole.training_spots.values()))
    rates = GraphRates.of(names, whole.graph.effects, named, len(whole.training_spots))
    said = [rates.added_to(example.view).probabilities() if example.view else {} for example in asked]
    return np.array([[own.get(name, 0) for name in names] for own in said])


def mean_roc_auc(scores: NDArray, asked: Sequence[Example], names: Sequence[str], among: list[int]) -> Draws:
    bootstrap, happened = (
        Bootstrap([asked[i].spot.day for i in among]),
        np.array([[n in e.events for n in names] for e in asked]),
    )
    by_name = zip(scores[among].T, happened[among].T, strict=True)
    return np.nanmean([bootstrap.roc_auc(own, true, range(len(among))) for own, true in by_name], 0)


def shown(draws: Draws, sign: str = "") -> str:
    return METRICS["roc_auc"].show(Estimate.of(draws), sign)


@click.command(help=__doc__)
@recipe_and_data
@click.option("--hold-out", "names", metavar="NAME", multiple=True, required=True)
@click.option("--out", type=Path, required=True, help="Where the stages are kept, so that it resumes.")
def main(
    recipe: str, events: str, weather: str, sample: bool, overrides: Overrides, names: Sequence[str], out: Path
) -> None:
    sources, names = Sources(events, weather, sample), sorted(names)
    with sources.dataset(sources.settings(recipe, overrides)) as whole:
        others = sorted(whole.graph.effects.keys() - names)
    with sources.dataset(whole.recipe.updated({"examples.names": others})) as held:
        held = replace(held, graph_events=whole.graph_events)
    if not held.cells:
        raise click.UsageError("This takes a recipe with an encoder.")
    encoder, periods = train_encoder(held, held.cells, out), {p: whole.with_events(p) for p in ("validation", "test")}
    asked = encoder.viewing([*periods["validation"], *periods["test"]])
    without, taught = (
        replace(held, recipe=held.recipe.updated({"stage1.epochs": epochs}))
        for epochs in (0, held.recipe.stage1.epochs or 1)
    )
    variants = {
        "no graph": by_llm(without, encoder, asked, names, out / "without"),
        "stage 1": by_llm(taught, encoder, asked, names, out / "with"),
        "graph in forecast": by_graph(whole, asked, names),
    }
    for period, own in periods.items():
        spots = {example.spot for example in own}
        among = [i for i, example in enumerate(asked) if example.spot in spots]
        draws = {variant: mean_roc_auc(scores, asked, names, among) for variant, scores in variants.items()}
        click.echo(f"{period}, {len(among)} examples: ROC-AUC, and its gain over no graph")
        for variant, scores in draws.items():
            click.echo(f"  {variant:18} {shown(scores)}  {shown(scores - draws['no graph'], '+')}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    main()
