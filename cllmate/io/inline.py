"""What a notebook shows of a result."""

from collections.abc import Sequence
from html import escape


def inline_html(*parts: str | Sequence[Sequence[object]]) -> str:
    """Paragraphs, and tables whose first row is the header. It has no style sheet, and all its text stays text."""

    def row(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    def shown(part: str | Sequence[Sequence[object]]) -> str:
        if isinstance(part, str):
            return f"<p>{escape(part)}</p>"
        body = "".join(row(cells, "td") for cells in part[1:])
        return f"<table><thead>{row(part[0], 'th')}</thead><tbody>{body}</tbody></table>"

    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(shown, parts))}</div>'  # a $ begins no formula
