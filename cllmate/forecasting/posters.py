"""A bulletin as one picture, for a chat or a slide."""

import io
from collections.abc import Iterator, Sequence

from anyascii import anyascii
from PIL import Image, ImageDraw

from cllmate.forecasting.canvas import DENSITY, FAINT, INK, font_of, with_legend
from cllmate.forecasting.contents import BulletinData
from cllmate.forecasting.panels import WIDTH, Panel, legend_of, panels_of

GAP = 10 * DENSITY
LINES, LINES_A_DAY = 10, 3  # of areas: for a single day, and for each of several
LONGEST = 1500  # characters of a paragraph


def poster(bulletin: BulletinData) -> bytes:
    panels, legend = [panels_of(bulletin, day) for day in bulletin.chief_days], legend_of(bulletin)
    width, strips = max(2, *map(len, panels)) * (WIDTH * DENSITY + GAP) - GAP, list[Image.Image]()
    for day, own in zip(bulletin.chief_days, panels, strict=True):
        strips += [_text(f"{day.date:%A} {day.date}", width, 13, FAINT), _text(day.headline, width, 17, bold=True)]
        strips += [_text(day.further, width, 14)] * bool(day.further)
        strips += [
            with_legend(_row(own, width), legend.title, legend.scale.legend if legend.scale else [], legend.keys)
        ]
        areas = bulletin.shown(day)[: LINES_A_DAY if bulletin.days[1:] else LINES]
        strips += [*(_text(f"{i}. {area}", width, 12) for i, area in enumerate(areas, 1)), _text("", width, 12)]
    remarks = [*bulletin.unforecast, *bulletin.cautions()]
    footer = [bulletin.uncovered, bulletin.days_left_out, bulletin.weather, *bulletin.notes]
    strips += [*(_text(line, width, 12) for line in remarks), _text(" ".join(filter(None, footer)), width, 10, FAINT)]

    image, top = Image.new("RGB", (width + 2 * GAP, sum(strip.height for strip in strips) + 2 * GAP), "white"), GAP
    for strip in strips:
        image.paste(strip, (GAP, top))
        top += strip.height
    image.save(png := io.BytesIO(), "png", compress_level=3)
    return png.getvalue()


def _row(panels: Sequence[Panel], width: int) -> Image.Image:
    captions = [_text(", ".join(filter(None, panel[:2])), panel.image.width, 11) for panel in panels]
    top = max(caption.height for caption in captions)
    row = Image.new("RGB", (width, top + panels[0].image.height), "white")
    for i, (panel, caption) in enumerate(zip(panels, captions, strict=True)):
        row.paste(caption, (left := i * (panel.image.width + GAP), top - caption.height))
        row.paste(panel.image, (left, top))
    return row


def _text(text: str, width: int, size: int, colour: str = INK, *, bold: bool = False) -> Image.Image:
    font, spacing = font_of(size, bold), round(1.35 * size * DENSITY)

    def lines() -> Iterator[str]:
        line = ""
        for word in anyascii(text[:LONGEST] + " ..." * (len(text) > LONGEST)).split():
            if line and font.getlength(f"{line} {word}") > width:
                yield line
                line = ""
            line = f"{line} {word}".lstrip()
        yield line

    own = list(lines())
    draw = ImageDraw.Draw(image := Image.new("RGB", (width, len(own) * spacing + GAP // 2), "white"))
    for i, line in enumerate(own):
        draw.text((0, i * spacing), line, colour, font)
    return image
