"""What the tabs share: their HTML, in which every name is escaped and pictures are inline, and their queue."""

from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
import jinja2

from cllmate.forecasting import pages

HERE = Path(__file__).parent
# One request at a time uses all cores and the open weather files. The others wait their turn.
QUEUED: dict[str, Any] = {"concurrency_id": "model", "concurrency_limit": 1}
PRIVATE = QUEUED | {"api_visibility": "private", "show_progress": "hidden", "trigger_mode": "always_last"}


_templates = jinja2.Environment(loader=jinja2.FileSystemLoader(HERE), autoescape=True)
_templates.globals["bulletin"], _templates.filters["data_url"] = pages.parts, pages.data_url
parts: Any = _templates.get_template("parts.html").module  # its macros
STYLE = pages.STYLE + (HERE / "style.css").read_text(encoding="utf-8")
SESSION_SCRIPT, PANEL_SCRIPT = ((HERE / name).read_text(encoding="utf-8") for name in ("session.js", "panel.js"))
Panel = partial(gr.HTML, js_on_load=PANEL_SCRIPT)
