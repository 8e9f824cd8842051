"""The causal graph for people and for other programs: statistics, one event's links, GraphML and a picture."""

import difflib
import io
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import networkx as nx

from cllmate.errors import InputError
from cllmate.events.graph import CausalGraph
from cllmate.events.names import suggest_merges
from cllmate.events.record import Event
from cllmate.events.synonyms import meaning
from cllmate.io.files import write_text
from cllmate.io.outputs import OutputFiles
from llava_raster.conversation import plain_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINKS_LISTED, LINKS_DRAWN = 10, 24
INK, CAUSE, EFFECT = "#1d2b36", "#dcebf7", "#fde8d7"


def network(graph: CausalGraph) -> nx.DiGraph:
    """With the number of `reports` on each edge."""
    return nx.DiGraph(
        {cause: {e: {"reports": n} for e, n in effects.items()} for cause, effects in graph.effects.items()}
    )


def statistics(graph: CausalGraph) -> str:
    graph = graph.joined
    links, parts = graph.links, list(map(len, nx.weakly_connected_components(network(graph))))
    lines = [
        f"{len(graph.effects)} kinds of event and {graph.edges} links, reported {links.total()} times",
        f"{max(parts, default=0)} kinds are joined in the largest part, and {parts.count(1)} stand alone",
    ]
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
    """The commonest links, or those of one `event`, with causes to the left of their consequences."""
    from matplotlib.figure import Figure

    name, graph, drawn = event and known_names(graph, event)[0], graph.joined, nx.DiGraph()
    for (cause, effect), count in graph.links.most_common():
        loops = cause == effect or (cause in drawn and effect in drawn and nx.has_path(drawn, effect, cause))
        if not loops and name in (None, cause, effect):
            drawn.add_edge(cause, effect, reports=count)
        if drawn.number_of_edges() == LINKS_DRAWN:
            break
    places = _columns(drawn)
    columns = max((x for x, _ in places.values()), default=0) + 1
    tallest = max(Counter(x for x, _ in places.values()).values(), default=1)
    figure = Figure((max(6, 2.9 * columns), 1.2 + 0.55 * tallest), 130, layout="constrained")
    axes = figure.add_subplot(xlim=(-0.4, columns - 0.6), ylim=(1, 0))
    axes.set_axis_off()
    axes.set_title("Links reported most often, with their counts" if drawn else "No links were reported", color=INK)

    boxes = {}
    for node, (x, y) in places.items():
        box = {"boxstyle": "round,pad=0.35", "fc": CAUSE if drawn.out_degree(node) else EFFECT, "ec": "none"}
        label = textwrap.fill(textwrap.shorten(node, 40), 20)
        boxes[node] = axes.text(x, y, label, ha="center", va="center", color=INK, bbox=box, parse_math=False)
    most = max(graph.links.values(), default=1)
    for cause, effect, count in drawn.edges(data="reports"):
        arrow = {"arrowstyle": "-|>", "color": "#5b7f9b", "alpha": 0.55, "lw": 0.7 + 4 * count / most, "shrinkB": 6}
        axes.annotate("", (0, 0.5), (1, 0.5), boxes[effect], boxes[cause], arrow | {"shrinkA": 6}, zorder=1)
        # A count stands where its arrow is farthest from its neighbours.
        span = places[effect][0] - places[cause][0]
        along = (0.68 if drawn.out_degree(cause) >= drawn.in_degree(effect) else 0.32) / span
        across, down = (a + along * (b - a) for a, b in zip(places[cause], places[effect], strict=True))
        backing = {"fc": "w", "ec": "none", "pad": 0.6}
        axes.text(across, down, count, ha="center", va="center", size=8, color=INK, bbox=backing)
    return figure


def write_views(events: Sequence[Event], folder: Path, event: str | None = None) -> None:
    graph = CausalGraph.from_events(events)
    picture(graph, event).savefig(png := io.BytesIO(), format="png")
    nx.write_graphml(network(graph), xml := io.BytesIO())
    views: dict[str, str | bytes] = {"png": png.getvalue(), "graphml": xml.getvalue(), "txt": graph.text()}
    OutputFiles("a graph").write({folder / f"graph.{suffix}": view for suffix, view in views.items()})
    if not (folder / "merges.csv").exists():  # the user may have edited it
        write_text(folder / "merges.csv", suggest_merges(events))


def _columns(drawn: nx.DiGraph) -> dict[str, tuple[int, float]]:
    """Each node's column and height. It goes near the mean height of its causes, which keeps crossings few."""
    places: dict[str, tuple[int, float]] = {}
    for x, nodes in enumerate(nx.topological_generations(drawn)):
        nodes.sort(key=lambda node: fmean([places[cause][1] for cause in drawn.pred[node]] or [0]))
        places |= {node: (x, (i + 0.5) / len(nodes)) for i, node in enumerate(nodes)}
    return places
