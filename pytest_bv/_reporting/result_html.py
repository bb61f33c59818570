"""The HTML form of a result, which notebooks display. It needs no optional dependency."""

from collections.abc import Sequence
from html import escape

from .result_text import ResultLayout
from .tables import Table
from .text import escape_control_characters

#: Colours and fonts are left to the notebook's theme.
_CELL_STYLE = "text-align: left; padding: 0.2em 0.8em; white-space: nowrap"


def render_layout(layout: ResultLayout) -> str:
    """Return the tables and the footer of ``layout`` as an HTML fragment, with all text escaped."""
    parts = [_render_table(table) for table in layout.tables]
    if layout.footer:
        parts.append(f"<p>{'<br>'.join(map(_escape_text, layout.footer))}</p>")
    return "\n".join(['<div class="pytest-bv">', *parts, "</div>"])


def _render_table(table: Table) -> str:
    header, *rows = table
    return (
        '<table style="margin-bottom: 1em">'
        f"<thead>{_render_row('th', header)}</thead>"
        f"<tbody>{''.join(_render_row('td', row) for row in rows)}</tbody></table>"
    )


def _render_row(tag: str, cells: Sequence[str]) -> str:
    elements = (f'<{tag} style="{_CELL_STYLE}">{_escape_text(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(elements)}</tr>"


def _escape_text(text: str) -> str:
    """Return ``text`` escaped for HTML, and for MathJax, which typesets text between "$" signs."""
    return escape(escape_control_characters(text)).replace("$", "<span>$</span>")
