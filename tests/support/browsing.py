"""The demo's server, and a visitor to it in a headless browser."""

import base64
import io
import os
import re
from contextlib import contextmanager

from PIL import Image
from playwright.sync_api import expect

import cllmate

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 664}


@contextmanager
def served(*arguments, **options):
    environment = dict(os.environ)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    page = cllmate.serve(*arguments, **options, block=False)
    try:
        yield page.local_url
    finally:
        page.close()
        os.environ.clear()
        os.environ.update(environment)


class Visitor:
    def __init__(self, page):
        self.page = page
        self.date, self.place = (page.get_by_role("textbox", name=name) for name in ("Date", "Place"))
        self.map, self.answer, self.message = (page.locator(f"#{id}") for id in ("map", "answer", "message"))
        self.heading, self.image = self.map.locator("h2"), self.map.locator("img")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def ask(self, day, place):
        self.date.fill(day)
        self.place.fill(place)
        self.press("Forecast")

    def upload(self, *files):
        self.page.locator("input[type=file]").set_input_files(files)

    def picture(self):
        return Image.open(io.BytesIO(base64.b64decode(self.image.get_attribute("src").partition(",")[2]))).convert(
            "RGB"
        )

    def reading(self):
        self.page.get_by_role("button", name="What the language model reads").click()
        expect(self.page.locator("#prompt")).to_be_visible()
        return self.page.locator("#reading")

    def sees_card(self, pattern):
        expect(self.answer.locator("h3").first).to_contain_text(re.compile(pattern))
