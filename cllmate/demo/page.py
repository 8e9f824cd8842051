"""The page's layout, and what its controls do."""

import html
import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from cllmate.demo import MAX_UPLOAD_MB
from cllmate.demo.state import DemoState
from cllmate.errors import InputError
from cllmate.events.graph import CausalGraph
from cllmate.events.graph_views import links_of, picture, statistics
from cllmate.forecasting.maps import FIELDS, point_at
from cllmate.forecasting.pages import parts

TITLE = "# CLLMate\nWeather events in words, from the day's weather. Decision support, not an official warning."
NO_MODEL = """\
### There is no model yet
Train one on the sample, which takes a few minutes, and start this page again:
```bash
cllmate run --sample --out runs/sample
cllmate demo
```
Or name a model's folder or its Hub id: `cllmate demo MODEL --weather weather.zarr`."""
ALL_LINKS = "(the commonest links)"
Picture = partial(gr.Image, interactive=False, show_label=False, buttons=[], format="png", type="pil")
# One forecast at a time uses all cores. The others wait their turn.
QUEUED: dict[str, Any] = {"concurrency_id": "model", "concurrency_limit": 1}
PRIVATE: dict[str, Any] = QUEUED | {"api_visibility": "private", "show_progress": "minimal", "trigger_mode": "multiple"}


def build(state: DemoState | None) -> gr.Blocks:
    with gr.Blocks(title="CLLMate", analytics_enabled=False, delete_cache=(600, 3600)) as page:
        gr.Markdown(TITLE)
        if not state:
            gr.Markdown(NO_MODEL)
            return page
        with gr.Tab("Forecast"):
            _forecast_tab(state, page)
        with gr.Tab("Causal graph") as tab:
            _graph_tab(CausalGraph(state.forecaster.manifest.graph), tab)
        with gr.Tab("Report"):
            framed = (
                f'<iframe class="cl-report" title="Report" sandbox srcdoc="{html.escape(state.report or "")}"></iframe>'
            )
            gr.HTML(framed if state.report else parts.message("This model has no report. `cllmate run` writes one."))

        def forecast(date: str = "", place: str = "") -> dict[str, Any]:
            """The bulletin for a day (YYYY-MM-DD) and a place (a name or LAT,LON). Either may be empty."""
            try:
                return state.bulletin(date, place).model_dump(mode="json")
            except InputError as error:
                raise gr.Error(
                    html.escape(_without_folders(error, state.weather), quote=False), print_exception=False
                ) from None

        gr.api(forecast, api_name="forecast", **QUEUED)
    return page.queue(max_size=100)


def _forecast_tab(state: DemoState, page: gr.Blocks) -> None:
    first_day, first_place, _ = next(iter(state.notable), ("", next(iter(state.places), ""), ""))
    with gr.Row(equal_height=True):
        day = gr.Textbox(str(first_day), label="Date", placeholder="YYYY-MM-DD, or empty for the last", max_length=40)
        place = gr.Textbox(
            first_place,
            label="Place",
            placeholder="A name or LAT,LON, or click a map",
            max_length=200,
            visible=bool(state.places),
            scale=2,
        )
        go = gr.Button("Forecast", variant="primary")
    with gr.Row():
        notable = [
            gr.Button(", ".join(filter(None, [name, at, str(on)])), size="sm", min_width=270)
            for on, at, name in state.notable
        ]
    with gr.Row():
        with gr.Column(min_width=300):
            answer = gr.HTML(padding=False, elem_id="answer")
        with gr.Column(min_width=300):
            evidence = gr.HTML(padding=False, elem_id="evidence")
    with gr.Row():
        maps = [Picture(alt_text=title, min_width=280, elem_classes="cl-map") for title, _, _ in FIELDS]
    with gr.Row(equal_height=True):
        raster = Picture(show_label=True, elem_classes="cl-raster", label="What the model sees", height=220)
        legend = "In the raster, red is temperature, green is wind speed and blue is rain."
        if state.forecaster.encoder:
            legend += " Further channels hold the encoder's maps, whose likeliest events end the prompt."
        prompt = gr.Textbox(label="What it is asked", info=legend, lines=4, interactive=False, scale=2)
        upload = gr.File(label=f"Your own weather (NetCDF, GRIB or zip, up to {MAX_UPLOAD_MB} MB)", height=220)
    notes = gr.HTML(padding=False)
    inputs, outputs = [day, place, upload], [answer, evidence, notes, raster, prompt, *maps]

    def show(typed_day: str, typed_place: str, file: str | None) -> Iterator[list[Any]]:
        try:
            view = state.view(typed_day, typed_place, file)
        except InputError as error:  # the maps stay, to choose another place on
            yield [parts.message(_without_folders(error, file or state.weather)), "", "", None, "", *[gr.skip()] * 3]
            return
        cards = "<br>".join(map(parts.card, view.bulletin.forecasts))
        beside = parts.evidence(view.bulletin.forecasts[0], view.reported)
        yield [cards, beside, parts.notes(view.bulletin), view.raster, view.prompt, *[gr.skip()] * 3]
        yield [*[gr.skip()] * 5, *view.maps]

    def clicked(selected: gr.SelectData) -> Any:
        point = point_at(selected.index, state.forecaster.manifest.climate.grid)
        return point.label() if point else gr.skip()

    def then_show(trigger: Callable[..., Any], change: Callable[..., Any], changed: list[Any]) -> None:
        event = trigger(change, None, changed, api_visibility="private", trigger_mode="multiple")
        event.then(show, inputs, outputs, **PRIVATE)

    gr.on([page.load, go.click, day.submit, place.submit, upload.clear], show, inputs, outputs, **PRIVATE)
    then_show(upload.upload, lambda: "", [day])
    for button, (on, at, _) in zip(notable, state.notable, strict=True):
        then_show(button.click, lambda on=on, at=at: (str(on), at, None), inputs)
    for image in maps if state.places else []:
        then_show(image.select, clicked, [place])


def _graph_tab(graph: CausalGraph, tab: gr.Tab) -> None:
    event = gr.Dropdown([ALL_LINKS, *graph.walk()], value=ALL_LINKS, label="Event")
    with gr.Row():
        drawn = Picture(alt_text="The causal graph", height=620, scale=2, min_width=300, elem_id="graph")
        links = gr.Textbox(
            label="Times reported in training", lines=16, max_lines=28, interactive=False, autoscroll=False
        )

    def show(name: str) -> tuple[Image.Image, str]:
        chosen = None if name == ALL_LINKS else name
        picture(graph, chosen).savefig(png := io.BytesIO(), format="png")
        return Image.open(png).convert("RGB"), links_of(graph, chosen) if chosen else statistics(graph)

    gr.on([tab.select, event.change], show, event, [drawn, links], **PRIVATE)


def _without_folders(error: InputError, weather: Any) -> str:
    """A visitor needs the file's name, and not where the server keeps it."""
    folder = Path(weather or "").parent
    return str(error).replace(f"{folder}/", "") if folder.name else str(error)
