"""The columns of a table of dependent rows that could be passed as ``groups=`` or ``time=``."""

import re
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from .columns import TableColumn, rank_as_identifier, read_columns
from .sort_order import is_evenly_spaced

#: The minimum number of groups that ``groups=`` accepts.
MIN_GROUP_COUNT = 10
#: The minimum fraction of a column's runs, or of its steps, that must fit the pattern.
_MIN_MATCHING_FRACTION = 0.8
#: Matches text that starts with a year and a month, quarter or week, as ``time=`` accepts it.
_ISO_DATE_PREFIX = re.compile(r"\d{4}(-?Q\d|-W\d\d|-\d\d)")
#: Integers in this range are read as years.
_MIN_YEAR = 1800
_MAX_YEAR = 2100


class UnitColumns(NamedTuple):
    """The expressions of the columns that could be ``groups`` and ``time``, or None for neither."""

    groups: str | None
    time: str | None


def find_unit_columns(X: Any, row_indices: Array) -> UnitColumns:
    """Return the columns that explain why neighbours among ``row_indices`` of ``X`` are dependent.

    A group's rows are consecutive. Times are in order, within each group if there are groups.
    """
    columns = read_columns(X, row_indices)
    grouping_columns = [column for column in columns if _has_contiguous_groups(column)]
    group_column = max(
        (column for column in grouping_columns if not _is_calendar(column)),
        key=rank_as_identifier,
        default=None,
    )
    time_columns = [
        column
        for column in columns
        if column not in grouping_columns or _is_calendar(column)
        if _is_time(column, group_column)
    ]
    time_column = max(
        time_columns,
        key=lambda column: (_is_calendar(column), len(column.value_counts)),
        default=None,
    )
    if time_column is None and group_column is None:
        # A year of birth is an attribute of a group, and its values are in no order.
        group_column = max(grouping_columns, key=rank_as_identifier, default=None)
    return UnitColumns(
        None if group_column is None else group_column.expression,
        None if time_column is None else time_column.expression,
    )


def _has_contiguous_groups(column: TableColumn) -> bool:
    """Return whether ``column`` has enough values, most of them in one run of several rows."""
    value_count = len(column.value_counts)
    if not MIN_GROUP_COUNT <= value_count <= len(column.values) * 2 / 3:
        return False
    run_count = np.count_nonzero(np.diff(column.codes)) + 1
    return bool(value_count >= _MIN_MATCHING_FRACTION * run_count)


def _is_iso_text(column: TableColumn) -> bool:
    """Return whether ``column`` holds dates as ISO 8601 text."""
    return column.values.dtype.kind in "OU" and all(
        isinstance(value, str) and _ISO_DATE_PREFIX.match(value) for value in column.values
    )


def _is_calendar(column: TableColumn) -> bool:
    """Return whether ``column`` holds dates or years."""
    if column.is_date or _is_iso_text(column):
        return True
    numbers = column.numbers
    return numbers is not None and bool(np.all((numbers >= _MIN_YEAR) & (numbers <= _MAX_YEAR)))


@np.errstate(over="ignore", invalid="ignore")
def _is_time(column: TableColumn, group_column: TableColumn | None) -> bool:
    """Return whether ``column`` advances in one direction, within any groups of ``group_column``.

    Numbers that aren't years must also be evenly spaced, unlike a cumulative measurement.
    """
    if column.numbers is not None:
        values = column.numbers
    elif column.is_date or _is_iso_text(column):
        values = np.unique(column.values.astype(str), return_inverse=True)[1]
    else:
        return False
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    if group_column is not None:
        steps = steps[np.diff(group_column.codes) == 0]
    steps = steps[steps != 0]
    forward_count = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    if len(steps) < MIN_GROUP_COUNT or forward_count < _MIN_MATCHING_FRACTION * len(steps):
        return False
    if _is_calendar(column):
        return True
    if group_column is None and forward_count < len(steps):
        # An hour or a month restarts, and so doesn't order the rows.
        return False
    if group_column is not None and len(column.value_counts) == len(values):
        # A row number differs between the groups, which a time doesn't.
        return False
    return is_evenly_spaced(steps.cumsum())
