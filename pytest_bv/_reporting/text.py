"""Terminal text: escaping, encoding, display width and column alignment."""

import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

#: The text between two columns of a table.
COLUMN_SEPARATOR = "  "

#: The non-ASCII symbols in the output, and their replacements for terminals that lack them.
_ASCII_FALLBACKS = {
    "²": "^2",
    "–": "-",
    "−": "-",
    "≈": "~",
    "∞": "inf",
    "×": "x",
    "±": "+-",
    "→": "->",
    "≤": "<=",
}
_SYMBOLS = "".join(_ASCII_FALLBACKS)
_ASCII_TRANSLATION = str.maketrans(_ASCII_FALLBACKS)


class TerminalLine(NamedTuple):
    """A line of the terminal summary, which is shown in red if ``alert`` is true."""

    text: str
    alert: bool = False


def escape_control_characters(line: str) -> str:
    """Return ``line`` with each non-printable character replaced by its backslash escape.

    A user's label therefore can't inject a newline or a terminal escape sequence.
    """
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in line
    )


def encode_for_terminal(line: str) -> str:
    """Return ``line`` escaped, and restricted to characters in the encoding of ``sys.stdout``.

    If the encoding lacks any of the plugin's symbols, all of them get their ASCII replacements.
    Other characters that it lacks become backslash escapes.
    """
    line = escape_control_characters(line)
    encoding = getattr(sys.__stdout__, "encoding", None) or "ascii"
    if b"?" in _SYMBOLS.encode(encoding, "replace"):
        line = line.translate(_ASCII_TRANSLATION)
    return line.encode(encoding, "backslashreplace").decode(encoding)


def join_lines(lines: Iterable[str]) -> str:
    """Encode each of ``lines`` for the terminal, and join them with newlines."""
    return "\n".join(map(encode_for_terminal, lines))


def join_truncated(names: Sequence[str], max_count: int) -> str:
    """Join the first ``max_count`` of ``names``, and count the rest: "a, b and 3 more"."""
    joined = ", ".join(names[:max_count])
    if len(names) > max_count:
        joined += f" and {len(names) - max_count:,} more"
    return joined


def measure_width(line: str) -> int:
    """Return the number of terminal columns that ``line`` occupies.

    East Asian wide characters occupy two columns, and combining characters none.
    """
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in line)
    combining_count = sum(unicodedata.combining(character) != 0 for character in line)
    return len(line) + wide_count - combining_count


def measure_column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the width of the widest cell in each column of ``rows``."""
    return [max(map(measure_width, column)) for column in zip(*rows, strict=True)]


def align_cells(cells: Sequence[str], column_widths: Sequence[int]) -> str:
    """Return one line of a table, with ``cells`` left-aligned in columns of ``column_widths``."""
    padded_cells = [
        cell + " " * (width - measure_width(cell))
        for cell, width in zip(cells, column_widths, strict=True)
    ]
    return COLUMN_SEPARATOR.join(padded_cells).rstrip()


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each of ``rows``, with the cells encoded for the terminal and aligned."""
    encoded_rows = [[encode_for_terminal(cell) for cell in row] for row in rows]
    column_widths = measure_column_widths(encoded_rows)
    return [align_cells(row, column_widths) for row in encoded_rows]
