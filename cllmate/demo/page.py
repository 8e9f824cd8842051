"""The page's tabs, and its API."""

import html
import io
from typing import Any

import gradio as gr
from PIL import Image

from cllmate.commands.forecast import forecast as bulletin_of
from cllmate.demo.forecast_tab import ForecastTab
from cllmate.demo.rendering import PRIVATE, QUEUED, Panel, parts
from cllmate.demo.state import DemoState
from cllmate.errors import InputError
from cllmate.events.graph import CausalGraph
from cllmate.events.graph_views import links_of, picture, statistics

TITLE = "# CLLMate\nWeather events, from the day's weather. Decision support, not an official warning."
NO_MODEL = """\
### There is no model yet
Train one on the sample, which takes a few minutes, and start this page again:
```bash
cllmate run quick --sample --out runs/sample
cllmate demo
```
Or name a model's folder or its Hub id: `cllmate demo MODEL --weather weather.zarr`."""
ALL_LINKS = "(the commonest links)"
UPLOAD_SECONDS = 3600  # for which the server keeps one


def build(state: DemoState | None) -> gr.Blocks:
    with gr.Blocks(title="CLLMate", analytics_enabled=False, delete_cache=(600, UPLOAD_SECONDS)) as page:
        gr.Markdown(TITLE, elem_id="title")
        if not state:
            gr.Markdown(NO_MODEL)
            return page
        with gr.Tab("Forecast"):
            ForecastTab(state, page)
        with gr.Tab("Causal graph") as tab:
            _graph_tab(CausalGraph(state.forecaster.manifest.graph), tab)
        with gr.Tab("Report"):
            Panel(parts.report(state.report))

        def forecast(date: str | None = "", place: str | None = "") -> dict[str, Any]:
            """The bulletin for a day (YYYY-MM-DD) and a place (a name or LAT,LON). Either may be empty."""
            day, where = ((given.strip() or None) if isinstance(given, str) else given for given in (date, place))
            try:
                return bulletin_of(state.forecaster, state.sources.weather(), day, where).model_dump(mode="json")
            except InputError as error:
                words = html.escape(state.sources.for_visitors(error), quote=False)
                raise gr.Error(words, print_exception=False) from None

        gr.api(forecast, api_name="forecast", **QUEUED)
    return page.queue(max_size=100)


def _graph_tab(graph: CausalGraph, tab: gr.Tab) -> None:
    event = gr.Dropdown([ALL_LINKS, *graph.joined.walk()], value=ALL_LINKS, label="Event", allow_custom_value=True)
    panel = Panel(elem_id="graph")

    def show(name: str | None) -> str:
        chosen = name if name and name.strip() not in ("", ALL_LINKS) else None
        try:
            links = links_of(graph, chosen) if chosen else statistics(graph)
        except InputError as error:
            return str(parts.messages([str(error)]))
        picture(graph, chosen).savefig(png := io.BytesIO(), format="png")
        return str(parts.graph(Image.open(png), links))

    gr.on([tab.select, event.change], show, event, panel, **PRIVATE)
