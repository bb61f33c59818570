"""The summary at the end of a pytest run, fitted to the width of the terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from . import summary, verdicts
from .records import TestRecord
from .summary_rows import TERM_HEADERS, SummaryRow, build_run_rows
from .text import (
    COLUMN_SEPARATOR,
    TerminalLine,
    align_cells,
    encode_for_terminal,
    measure_column_widths,
    measure_width,
)

#: In a table of more rows than this, the routine rows are only counted.
_MAX_LISTED_ROWS = 40
#: The width, in terminal columns, below which a table column isn't narrowed.
_MIN_COLUMN_WIDTH = 10
#: The choices of (include_terms, include_guards), from the widest table to the narrowest.
_COLUMN_CHOICES = ((True, True), (True, False), (False, False))
_INDENT = "  "


def render_summary(
    tests: Sequence[TestRecord], seed: int, width: int, verbose: bool
) -> list[TerminalLine]:
    """Render the table of guards of ``tests``, then the notes and ``seed``, in ``width`` columns.

    A long table omits its routine rows unless ``verbose``. The list is empty if no test has a
    result.
    """
    if not any(test["results"] for test in tests):
        return []
    rows = build_run_rows(tests)
    listed_rows = rows
    if not verbose and len(rows) > _MAX_LISTED_ROWS:
        listed_rows = [row for row in rows if not row.is_routine]

    footer = []
    omitted_count = len(rows) - len(listed_rows)
    if omitted_count:
        noun = "more rows" if listed_rows else "rows"
        footer.append(f"{omitted_count:,} {noun} are plain passes. To list them, pass -v.")
    footer += verdicts.explain_statuses(row.verdict for row in listed_rows)
    footer += [f"{call_names}: {note}" for call_names, note in summary.collect_notes(tests)]
    footer.append(f"--bv-seed={seed}")

    lines = list(_render_table(listed_rows, width)) if listed_rows else []
    for paragraph in footer:
        lines += map(TerminalLine, _wrap_text(encode_for_terminal(paragraph), width, _INDENT))
    return lines


def _render_table(rows: Sequence[SummaryRow], width: int) -> Iterator[TerminalLine]:
    """Yield the lines of the table of ``rows``, under a heading for each module.

    To fit in ``width``, optional columns are dropped first, and then the widest ones are narrowed.
    """
    for include_terms, include_guards in _COLUMN_CHOICES:
        table = _build_cells(rows, include_terms, include_guards)
        column_widths = measure_column_widths(table)
        if _compute_table_width(column_widths) <= width:
            break
    while _compute_table_width(column_widths) > width and max(column_widths) > _MIN_COLUMN_WIDTH:
        column_widths[column_widths.index(max(column_widths))] -= 1

    header, *body = table
    yield from map(TerminalLine, _render_row(header, column_widths))
    previous_module = None
    for row, cells in zip(rows, body, strict=True):
        if row.module != previous_module:
            yield from map(TerminalLine, _wrap_text(encode_for_terminal(row.module), width))
            previous_module = row.module
        for line in _render_row(cells, column_widths):
            yield TerminalLine(line, alert=row.is_failure)


def _build_cells(
    rows: Sequence[SummaryRow], include_terms: bool, include_guards: bool
) -> list[list[str]]:
    """Return the cells of the header and of ``rows``, encoded for the terminal.

    ``include_terms`` adds the columns of each call's terms, and ``include_guards`` that of the
    marker. A name or a set of terms that repeats the previous row's is left blank.
    """
    header = ["test", "loss"]
    if include_terms:
        header += TERM_HEADERS
    if include_guards:
        header.append("guard")
    table = [[*header, "result", "verdict"]]

    previous_call = None
    for row in rows:
        call = (row.module, row.name)
        cells = ["" if call == previous_call else _INDENT + row.name, row.loss]
        previous_call = call
        if include_terms:
            cells += ["" if row.repeats_terms else cell for cell in row.term_cells]
        if include_guards:
            cells.append(row.guard)
        finding = row.finding if include_terms else row.finding or row.term_phrase
        table.append([*cells, finding, row.verdict])
    return [[encode_for_terminal(cell) for cell in cells] for cells in table]


def _compute_table_width(column_widths: Sequence[int]) -> int:
    return sum(column_widths) + len(COLUMN_SEPARATOR) * (len(column_widths) - 1)


def _render_row(cells: Sequence[str], column_widths: Sequence[int]) -> Iterator[str]:
    """Yield the lines of one row, with ``cells`` wrapped to ``column_widths``.

    The first cell is the test's name, which gets a line of its own if it is too wide.
    """
    name, *other_cells = cells
    if measure_width(name) > column_widths[0]:
        yield from _wrap_text(name, _compute_table_width(column_widths), _INDENT)
        name = ""
    wrapped_cells = [
        _wrap_text(cell, width) for cell, width in zip(other_cells, column_widths[1:], strict=True)
    ]
    for line_cells in zip_longest([name], *wrapped_cells, fillvalue=""):
        yield align_cells(line_cells, column_widths)


def _wrap_text(paragraph: str, width: int, indent: str = "") -> list[str]:
    """Wrap ``paragraph`` to ``width`` terminal columns, with ``indent`` after the first line."""
    if measure_width(paragraph) <= width:
        return [paragraph]
    # textwrap counts characters, but wide ones occupy two columns: shorten until every line fits.
    for max_length in range(width, len(indent) + 1, -1):
        lines = textwrap.wrap(
            paragraph, max_length, subsequent_indent=indent, break_on_hyphens=False
        )
        if all(measure_width(line) <= width for line in lines):
            return lines
    return [paragraph]
