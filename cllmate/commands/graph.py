"""The causal graph of some events, or the part of it that stage 1 learns."""

from pathlib import Path

from cllmate.commands.inputs import Sources
from cllmate.data.sample import PACKED_EVENTS
from cllmate.data.splits import in_graph, resolve
from cllmate.errors import InputError
from cllmate.events.graph import CausalGraph
from cllmate.events.names import merged, read_merges
from cllmate.events.readers import read_events
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike, is_given
from cllmate.recipes import Overrides
from cllmate.weather.readers.memory import WeatherSource


def build_graph(
    recipe: PathLike = "small",
    *,
    events: TableSource | None = None,
    weather: WeatherSource | None = None,
    sample: bool = False,
    overrides: Overrides = None,
    training: bool = False,
    merge: PathLike | None = None,
    out: PathLike | None = None,
    event: str | None = None,
) -> CausalGraph:
    """The causal graph of the `events`, with the names of the table `merge` merged.

    With `training`, `weather` or a split among the `overrides`, it is the part that stage 1 would learn.

    The folder `out` gets it as GraphML, as text and as a picture (of `event`, if given), and a table of names that
    could be merged.
    """
    sources = Sources(events, weather, sample)
    settings = sources.settings(recipe, overrides)
    consequences = settings.examples.consequences
    training = training or any(key.startswith("split") for key in overrides or {})
    if sample and not (training or is_given(events) or is_given(weather)):
        chosen = read_events(PACKED_EVENTS, consequences=consequences)
    elif sample or is_given(weather) or not is_given(events):
        with sources.dataset(settings) as dataset:
            chosen = dataset.graph_events
    elif not training:
        chosen = read_events(events, settings.region, consequences)
    elif region := settings.region:
        chosen = [event for event in read_events(events, region, consequences) if region.contains(*event.point)]
        split = resolve(settings.split, [event.date for event in chosen])
        if not (chosen := [event for event in chosen if in_graph(event.date, split)]):
            raise InputError("No event lies in the region on a training day. Check region and split.")
    else:
        raise InputError("Stage 1 learns only within its region. Give --weather, or --set region=S,W,N,E.")
    chosen = merged(chosen, read_merges(merge)) if merge else chosen
    if out:
        from cllmate.events.graph_views import write_views

        write_views(chosen, Path(out), event)
    return CausalGraph.from_events(chosen)
