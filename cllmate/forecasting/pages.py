"""Forecasts as HTML, for the standalone page and for the demo. Every name in them is escaped."""

import io
from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from cllmate.forecasting.contents import BulletinData
from cllmate.forecasting.panels import EXTREME_COLOURS, colour_of, legend_of, panels_of
from cllmate.forecasting.records import percent, times

COLOURS = {
    "raised risk": "#e4572e",
    "extreme weather": "#f3a712",
    "about the usual risk": "#e6d9a8",
    "risk unknown": "#b9c0c6",
    "no raised risk": "#a9d3b7",
}


def data_url(image: Image.Image) -> str:
    image.save(webp := io.BytesIO(), "webp", lossless=True, quality=20, method=2)
    return f"data:image/webp;base64,{b64encode(webp.getvalue()).decode()}"


_templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
_templates.globals.update(colours=COLOURS, extreme_colours=EXTREME_COLOURS, colour_of=colour_of, panels_of=panels_of)
_templates.filters.update(percent=percent, times=times, data_url=data_url)
parts: Any = _templates.get_template("parts.html").module  # its macros
STYLE = Path(__file__).with_name("style.css").read_text(encoding="utf-8")


def standalone(bulletin: BulletinData) -> str:
    return _templates.get_template("page.html").render(bulletin=bulletin, legend=legend_of(bulletin))
