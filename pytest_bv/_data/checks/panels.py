"""Detection of a panel that is sorted by period, so that a member's rows are far apart.

The rows are reordered by member, and then tested as the neighbours of any table are. The verdict is
therefore that of the same panel sorted by member.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from .columns import TableColumn, rank_as_identifier, read_columns, sample_row_indices, take_ends
from .dependence import MIN_ROW_COUNT, DependenceEvidence, detect_row_dependence
from .lags import iter_member_lags

#: The number of consecutive rows in which a member column is sought.
_WINDOW_ROW_COUNT = 10_000
#: The maximum number of columns that are tested as member columns.
_MAX_COLUMN_COUNT = 32
#: The minimum number of members in a member column. Fewer are strata, which are not dependence.
_MIN_MEMBER_COUNT = 10
#: The minimum fraction of a member column's gaps that are within 50% of their median. It is 0.35
#: for independent rows, 0.75 if each period has its own order, and 1 if all have the same order.
_MIN_REGULAR_GAP_FRACTION = 0.6


class Panel(NamedTuple):
    """A table's rows in the order of their members, and the ``evidence`` of their dependence.

    Attributes
    ----------
    row_indices
        The rows, sorted by member and then by their position.
    lag
        The number of rows between those of one member. It is a median if ``member_column`` is set.
    member_column
        The column that identifies the members, or None if they are ``row_indices % lag``.
    """

    evidence: DependenceEvidence
    row_indices: Array
    lag: int
    member_column: TableColumn | None


def detect_panel(
    X: Any, y: Array, row_indices: Array, stratum_codes: Array | None = None
) -> Panel | None:
    """Return the panel that the sorted ``row_indices`` form, or None if there is no evidence.

    The arguments are those of `detect_row_dependence`. Strong evidence has priority over weak.
    """
    if len(row_indices) < MIN_ROW_COUNT:
        return None
    panels = []
    for member_codes, lag, member_column in _iter_member_codes(X, y, row_indices):
        reordered = row_indices[np.argsort(member_codes, kind="stable")]
        evidence = detect_row_dependence(X, y, reordered, stratum_codes)
        if evidence is None:
            continue
        if member_column is None and not _is_specific_to_lag(X, y, row_indices, lag, evidence):
            continue
        panel = Panel(evidence, reordered, lag, member_column)
        if member_column is not None and not evidence.is_weak:
            return panel
        panels.append(panel)
    # A divisor of the true lag mixes several members, which lowers the correlation.
    return max(
        panels,
        key=lambda panel: (not panel.evidence.is_weak, panel.evidence.correlation),
        default=None,
    )


def _is_specific_to_lag(
    X: Any, y: Array, row_indices: Array, lag: int, evidence: DependenceEvidence
) -> bool:
    """Return whether ``evidence`` at ``lag`` is clearly stronger than any at the next lag.

    Reordering a sorted table can hide its sort key from the test, which then finds dependence at
    every lag.
    """
    control_indices = row_indices[np.argsort(row_indices % (lag + 1), kind="stable")]
    control = detect_row_dependence(X, y, control_indices)
    return control is None or 1 - evidence.correlation < 0.8 * (1 - control.correlation)


def _iter_member_codes(
    X: Any, y: Array, row_indices: Array
) -> Iterator[tuple[Array, int, TableColumn | None]]:
    """Yield ``(member_codes, lag, member_column)`` for each plausible division into members."""
    column = _find_member_column(X, row_indices)
    if column is not None:
        yield column.codes, int(np.median(_compute_gaps(column))), column
    for lag in iter_member_lags(X, y, row_indices):
        yield row_indices % lag, lag, None


def _find_member_column(X: Any, row_indices: Array) -> TableColumn | None:
    """Return a column whose values recur at regular gaps, with all of ``row_indices``, or None.

    This finds unbalanced panels, which have no constant lag.
    """
    window = row_indices[:_WINDOW_ROW_COUNT]
    columns = take_ends(read_columns(X, window), _MAX_COLUMN_COUNT)
    regular_columns = [column for column in columns if _has_regular_gaps(column)]
    if regular_columns:
        return max(regular_columns, key=rank_as_identifier).read_from(X).take_rows(row_indices)
    if len(window) == len(row_indices):
        return None

    # If a period is longer than the window, its members recur only in the later rows.
    later_indices = sample_row_indices(row_indices[len(window) :], _WINDOW_ROW_COUNT)
    later_columns = take_ends(read_columns(X, later_indices), _MAX_COLUMN_COUNT)
    later_columns_by_expression = {column.expression: column for column in later_columns}
    for column in columns:
        later_column = later_columns_by_expression.get(column.expression)
        if later_column is None or column.is_fractional:
            continue
        is_unique = len(column.value_counts) == len(window)
        if is_unique and np.isin(later_column.sort_keys, column.sort_keys).any():
            whole_column = column.read_from(X).take_rows(row_indices)
            if _has_regular_gaps(whole_column):
                return whole_column
    return None


def _compute_gaps(column: TableColumn) -> Array:
    """Return the numbers of rows between consecutive occurrences of each value of ``column``."""
    order = np.argsort(column.sort_keys, kind="stable")
    keys = column.sort_keys[order]
    return np.asarray(np.diff(order)[keys[1:] == keys[:-1]])


def _has_regular_gaps(column: TableColumn) -> bool:
    """Return whether ``column`` has many values, which recur about once in each period."""
    repeated_count = np.count_nonzero(column.value_counts > 1)
    if repeated_count < max(_MIN_MEMBER_COUNT, len(column.value_counts) / 4):
        return False
    gaps = _compute_gaps(column)
    median_gap = np.median(gaps)
    regular_fraction = np.mean(abs(gaps - median_gap) <= median_gap / 2)
    # With few gaps, the fraction must also be four standard errors above that of independent rows.
    min_fraction = max(_MIN_REGULAR_GAP_FRACTION, 0.35 + 4 * 0.48 / math.sqrt(len(gaps)))
    return bool(median_gap >= _MIN_MEMBER_COUNT / 2 and regular_fraction > min_fraction)
