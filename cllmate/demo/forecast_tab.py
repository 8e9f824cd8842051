"""The controls, the map and the card, and how they are wired."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr

from cllmate.data.cells import ANY
from cllmate.demo import MAX_UPLOAD_MB, actions
from cllmate.demo.actions import Outcome
from cllmate.demo.rendering import PRIVATE, Panel, parts
from cllmate.demo.state import WEATHER_LAYERS, DemoState
from cllmate.demo.views import Choices, View
from cllmate.errors import InputError

IS_NARROW = "() => innerWidth < 600"
# The browser moves the date, so that no click is lost while a map is being drawn.
NEXT_DAY = """day => /^\\d{4}-\\d\\d-\\d\\d$/.test(day) && Date.parse(day)
    ? new Date(Date.parse(day) + %d * 86400000).toISOString().slice(0, 10) : day"""

type Values = dict[Any, Any]  # by component
type Action = Callable[[DemoState, Choices], Outcome]


class ForecastTab:
    def __init__(self, state: DemoState, page: gr.Blocks) -> None:
        self.state, recipe = state, state.recipe
        with gr.Row(elem_id="controls"):
            with gr.Row():
                earlier = gr.Button("◀ Day", scale=0, min_width=70)
                day = gr.Textbox(label="Date", placeholder="YYYY-MM-DD", max_length=40, max_lines=1, min_width=120)
                later = gr.Button("Day ▶", scale=0, min_width=70)
            with gr.Row():
                leads = range(recipe.examples.leads)
                lead = gr.Dropdown(
                    list(leads), label="Days ahead", filterable=False, visible=len(leads) > 1, min_width=90
                )
                layer = gr.Dropdown(
                    [("any report" if name == ANY else name, name) for name in state.layers],
                    label="Hazard" if recipe.has_encoder else "Map",
                    filterable=False,
                    min_width=150,
                )
                place = gr.Textbox(
                    label="Place",
                    placeholder="A name, or LAT,LON",
                    max_length=200,
                    max_lines=1,
                    visible=recipe.scope == "place",
                    min_width=150,
                )
            with gr.Row():
                go = gr.Button("Forecast", variant="primary", min_width=90)
                self.upload = gr.UploadButton("Upload weather", file_count="multiple", min_width=140)
        self.message = Panel(elem_id="message")
        with gr.Row():
            with gr.Column(scale=5, min_width=320):
                self.map = Panel(elem_id="map")
                with gr.Row(elem_id="under-map"):
                    self.forget = gr.Button("Stop using my upload", variant="primary", size="sm", visible=False)
                    reports = gr.Checkbox(True, label="Show reports")
                    notable = [gr.Button(f"{name}, {on}", size="sm") for name, on in state.notable]
            with gr.Column(scale=3, min_width=300):
                self.answer = Panel(elem_id="answer")
        with gr.Accordion("What the language model reads", open=False):
            self.reading = Panel(parts.reading(), elem_id="reading")
        self.notes = Panel(elem_id="notes")
        gr.Markdown(f"Uploads are NetCDF, GRIB or zip files of up to {MAX_UPLOAD_MB} MB each.", elem_classes="cl-small")
        narrow = gr.Checkbox(visible=False)
        self.controls = day, lead, layer, place, reports, narrow, gr.State(()), gr.State(())  # as `Choices` has them

        def arrive(values: Values, request: gr.Request) -> Values:
            return self.show_map(values, partial(actions.arrive, query=dict(request.query_params)))

        def click(values: Values, event: gr.EventData) -> Values:
            return self.show_map(values, partial(actions.click, pixel=event.pixel))

        def upload(values: Values) -> Values:
            files = tuple(map(str, values[self.upload]))
            return self.show_map(values, partial(actions.upload, files=files)) | {self.upload: None}

        self.on(page.load(None, None, narrow, js=IS_NARROW).then, arrive)
        self.on(day.submit, self.show_map)
        self.on(lead.input, self.show_map)
        for trigger in layer.input, reports.input:
            self.on(trigger, partial(self.show_map, keeps_card=True), card=False)
        for trigger in go.click, place.submit:
            self.on(trigger, self.show_map, reveal=True)
        self.on(self.map.click, click, reveal=True)
        self.on(self.upload.upload, upload, self.upload)
        self.on(self.forget.click, partial(self.show_map, action=actions.forget_upload))
        for button, direction in (earlier, -1), (later, 1):
            step = partial(self.show_map, action=partial(actions.step, direction=direction))
            self.on(button.click(None, day, day, js=NEXT_DAY % direction, trigger_mode="multiple").then, step)
        for i, button in enumerate(notable):
            self.on(button.click, partial(self.show_map, action=partial(actions.go_to, notable=i)))

    def on(
        self,
        trigger: Callable[..., Any],
        show: Callable[..., Values],
        *also: Any,
        card: bool = True,
        reveal: bool = False,
    ) -> None:
        """The map comes first, as the card waits for the LLM. To `reveal` the card is to scroll to it."""
        panels = self.message, self.map, self.answer, self.reading, self.notes, self.forget
        progress = {"show_progress": "full", "show_progress_on": self.map} if also else {}  # GRIB takes seconds
        shown = trigger(show, {*self.controls, *also}, {*self.controls, *panels, *also}, **PRIVATE | progress)
        if card:
            shown.then(partial(self.show_card, reveal=reveal), {*self.controls}, {self.answer, self.reading}, **PRIVATE)

    def show_map(self, values: Values, action: Action = actions.keep, keeps_card: bool = False) -> Values:
        shown: Values
        given = self._choices(values)
        choices, *said = actions.without_expired(given)
        try:
            choices, notice = action(self.state, choices)
            view, said = View(self.state, choices), [*said, notice]
            choices = choices._replace(day=str(view.typed_day))
            shown = {
                self.map: parts.day_map(view, WEATHER_LAYERS.get(choices.layer)),
                self.notes: parts.notes(view.notes),
            }
            if not (keeps_card and view.has_card):
                shown[self.answer] = parts.waiting() if view.has_card else parts.overview(view)
                shown[self.reading] = parts.reading()
        except InputError as error:
            said.append(self.state.sources.for_visitors(error, choices.uploaded))
            shown = {self.map: "", self.notes: "", self.answer: "", self.reading: parts.reading()}
        # A control is written only if its value has changed, since the visitor may have gone on typing.
        shown |= {control: new for control, old, new in zip(self.controls, given, choices, strict=True) if new != old}
        return shown | {
            self.message: parts.messages(list(filter(None, said)), actions.address(choices)),
            self.forget: gr.Button(visible=bool(choices.uploaded) and self.state.sources.own is not None),
        }

    def show_card(self, values: Values, reveal: bool) -> Values:
        view = View(self.state, self._choices(values))
        if not view.has_card or not view.has_day:  # then the map's answer stands
            return {self.answer: gr.skip()}
        try:
            card = view.card
        except InputError as error:
            return {self.answer: parts.messages([self.state.sources.for_visitors(error, view.choices.uploaded)])}
        reading = parts.reading(card.reading, self.state.recipe.has_encoder)
        return {self.answer: parts.card(card, reveal), self.reading: reading}

    def _choices(self, values: Values) -> Choices:
        day, lead, layer, place, *others = (values[control] for control in self.controls)
        return Choices(day or "", lead or 0, layer or self.state.layers[0], place or "", *others)
