"""The causal graph for people and for other programs: statistics, one event's links, GraphML and a picture."""

import difflib
import io
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx

from cllmate.errors import InputError
from cllmate.events.graph import CausalGraph
from cllmate.events.graph_picture import Fan, draw
from cllmate.events.names import suggest_merges
from cllmate.events.record import Event
from cllmate.events.synonyms import meaning
from cllmate.io.files import write_text
from cllmate.io.outputs import OutputFiles
from llava_raster.conversation import plain_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINKS_LISTED, LINKS_DRAWN = 10, 24


def network(graph: CausalGraph) -> nx.DiGraph:
    """Each name as it was reported, with the one that it is `counted_as`, and the number of `reports` on each edge."""
    links = nx.DiGraph()
    links.add_nodes_from((name, {"counted_as": names[0]}) for names in graph.synonyms.values() for name in names)
    links.add_weighted_edges_from(((*ends, count) for ends, count in graph.links.items()), "reports")
    return links


def statistics(graph: CausalGraph) -> str:
    synonyms, graph = [names for names in graph.synonyms.values() if names[1:]], graph.joined
    links, parts = graph.links, list(map(len, nx.weakly_connected_components(network(graph))))
    lines = [
        f"{len(graph.effects)} kinds of event and {graph.edges} links, reported {links.total()} times",
        f"{max(parts, default=0)} kinds are joined in the largest part, and {parts.count(1)} stand alone",
    ]
    if synonyms:
        lines.append(f"Synonyms are counted as one kind, such as {' and '.join(synonyms[0][:2])}")
    commonest = [f"{count:>6}  {cause} -> {effect}" for (cause, effect), count in links.most_common(LINKS_LISTED)]
    return "\n".join([*lines, *(["", "Commonest links", *commonest] if commonest else [])])


def links_of(graph: CausalGraph, event: str) -> str:
    name, *synonyms = known_names(graph, event)
    graph, lines = graph.joined, [f"Counted as {name}: {', '.join(synonyms)}"] if synonyms else []
    for title, links in {"Causes": graph.causes(name), "Consequences": graph.effects[name]}.items():
        lines += [f"{title} of {name}", *([f"{n:>6}  {other}" for other, n in links.items()] or ["  none reported"])]
    return "\n".join(lines)


def known_names(graph: CausalGraph, event: str) -> list[str]:
    """The graph's names for `event`, first that under which they are joined."""
    if not (names := graph.synonyms.get(meaning(name := plain_name(event)))):
        similar = difflib.get_close_matches(name, graph.joined.effects) or list(graph.joined.walk())[:3]
        raise InputError(f"The graph has no event {event!r}. Try {', '.join(similar)}.")
    return names


def picture(graph: CausalGraph, event: str | None = None) -> Figure:
    """The commonest links, or the commonest causes and consequences of one `event`."""
    joined = graph.joined
    if event:
        name = known_names(graph, event)[0]
        fans = _fans_of(name, joined.causes(name), joined.effects[name])
    else:
        drawn = defaultdict[str, dict[str, int]](dict)
        for (cause, effect), count in joined.links.most_common(LINKS_DRAWN):
            drawn[cause][effect] = count
        fans = [Fan(cause, effects) for cause, effects in drawn.items()]
    return draw("The commonest links, with their reports" if fans else "No links were reported", fans)


def _fans_of(name: str, causes: dict[str, int], effects: dict[str, int]) -> list[Fan]:
    """Each side has half the room, and what the other does not need."""
    fans = []
    for own, other in (causes, effects), (effects, causes):
        shown = dict(islice(own.items(), max(LINKS_DRAWN // 2, LINKS_DRAWN - len(other))))
        fans.append(Fan(name, shown, inward=own is causes, left_out=len(own) - len(shown)))
    return [fan for fan in fans if fan.others]


def write_views(events: Sequence[Event], folder: Path, event: str | None = None) -> None:
    graph = CausalGraph.from_events(events)
    picture(graph, event).savefig(png := io.BytesIO(), format="png")
    nx.write_graphml(network(graph), xml := io.BytesIO())
    views: dict[str, str | bytes] = {"png": png.getvalue(), "graphml": xml.getvalue(), "txt": graph.text()}
    OutputFiles("a graph").write({folder / f"graph.{suffix}": view for suffix, view in views.items()})
    if not (folder / "merges.csv").exists():  # the user may have edited it
        write_text(folder / "merges.csv", suggest_merges(events))
