"""The terminal line that shows the progress of a long experiment."""

import os
import sys
import time
from collections.abc import Callable

from .labels import get_term_label

#: The time before the line first appears, so that a fast experiment prints nothing.
_INITIAL_DELAY_SECONDS = 2.0
#: The minimum time between two updates.
_REFRESH_INTERVAL_SECONDS = 0.2

# VT100 control sequences.
_SAVE_CURSOR = "\x1b7"
_RESTORE_CURSOR = "\x1b8"
_DISABLE_WRAPPING = "\x1b[?7l"
_ENABLE_WRAPPING = "\x1b[?7h"
_ERASE_TO_END_OF_LINE = "\x1b[K"


def _write_to_stderr(output: str) -> None:
    """Write ``output`` to standard error, if that is a terminal."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(output, end="", file=sys.stderr, flush=True)


class ProgressLine:
    """A context manager that shows the number of completed fits, and erases it on exit.

    It writes after the cursor and then restores the cursor, which preserves pytest's output on the
    same line. It is disabled in CI and on a dumb terminal.

    Parameters
    ----------
    write
        Writes a string to the terminal. None means standard error.
    """

    def __init__(self, write: Callable[[str], None] | None) -> None:
        self._write = write or _write_to_stderr
        self._next_update_time = time.monotonic() + _INITIAL_DELAY_SECONDS
        self._is_enabled = not os.getenv("CI") and os.getenv("TERM") != "dumb"
        self._is_visible = False
        self._term_label = ""
        self._compute_interval: Callable[[float], tuple[float, float]] | None = None

    def set_term(
        self, term: str, split: str, compute_interval: Callable[[float], tuple[float, float]]
    ) -> None:
        """Show ``term`` of a loss with this ``split``. ``compute_interval`` takes a confidence level."""
        self._term_label = get_term_label(term, (term,), split)
        self._compute_interval = compute_interval

    def update(self, fit_count: int) -> None:
        """Show ``fit_count`` and the term's 95% interval, if an update is due."""
        if not self._is_enabled or time.monotonic() < self._next_update_time:
            return
        self._next_update_time = time.monotonic() + _REFRESH_INTERVAL_SECONDS
        self._is_visible = True
        line = f" bv: {fit_count} fits"
        if self._compute_interval is not None:
            low, high = self._compute_interval(0.95)
            line += f", {self._term_label} {low:.3g} to {high:.3g}"
        self._write(
            f"{_SAVE_CURSOR}{_DISABLE_WRAPPING}{line}"
            f"{_ERASE_TO_END_OF_LINE}{_ENABLE_WRAPPING}{_RESTORE_CURSOR}"
        )

    def __enter__(self) -> ProgressLine:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._is_visible:
            self._write(_ERASE_TO_END_OF_LINE)
