"""Detection of the columns that a table is sorted by.

Sorting makes neighbouring rows similar even when they are independent, so the test for dependence
has to control for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._types import Array

#: Up to this many constant runs are strata, such as sites or source files. More might be groups.
_MAX_STRATA = 9
#: The minimum number of rows in a constant run that counts as a stratum.
_MIN_RUN_LENGTH = 5
#: The maximum number of linear segments in the spline basis of a sort key.
_MAX_SPLINE_SEGMENTS = 10


class Column(NamedTuple):
    """A column's ``values``: floats if it ``is_numeric``, and otherwise category codes."""

    values: Array
    is_numeric: bool


class SortOrder(NamedTuple):
    """The explanation of a table's row order.

    Attributes
    ----------
    key_indices
        The indices of the sort keys among the columns: the discrete keys, then the continuous.
    stratum_codes
        For each row, the index of the run in which all discrete keys are constant.
    spline_bases
        For each continuous key, a basis for smooth functions of it.
    """

    key_indices: list[int]
    stratum_codes: Array
    spline_bases: list[Array]


def detect_sort_order(columns: Sequence[Column], label_count: int) -> SortOrder:
    """Return what ``columns`` are sorted by. The first ``label_count`` of them are labels."""
    key_indices = []
    is_stratum_start = np.zeros(len(columns[0].values), dtype=bool)
    for index, column in enumerate(columns):
        boundaries = _find_stratum_boundaries(column.values, is_label=index < label_count)
        if len(boundaries):
            key_indices.append(index)
            is_stratum_start[boundaries] = True

    steps_by_index = {
        index: np.diff(column.values)
        for index, column in enumerate(columns)
        if column.is_numeric and index not in key_indices
    }
    spline_bases = []
    # A secondary key is sorted only between adjacent rows that are tied on all earlier keys.
    is_tied = ~is_stratum_start[1:]
    while (key_index := _find_monotone_column(steps_by_index, is_tied)) is not None:
        key_indices.append(key_index)
        spline_bases.append(build_spline_basis(columns[key_index].values))
        is_tied &= steps_by_index.pop(key_index) == 0
    return SortOrder(key_indices, is_stratum_start.cumsum(), spline_bases)


def is_evenly_spaced(values: Array) -> bool:
    """Return whether over 70% of the steps of ``values`` are within 10% of one non-zero step."""
    steps = np.diff(values)
    median_step = np.median(steps)
    return bool(median_step != 0 and np.isclose(steps, median_step, rtol=0.1, atol=0).mean() > 0.7)


def is_cyclic(values: Array) -> bool:
    """Return whether ``values`` repeat a sorted sequence of levels, as the doses of a trial do."""
    previous = values[:-1]
    current = values[1:]
    # A restart is a step against the prevailing direction.
    is_restart = min(current > previous, current < previous, key=np.count_nonzero)
    has_few_restarts = 0 < 4 * np.count_nonzero(is_restart) <= np.count_nonzero(current != previous)
    return bool(has_few_restarts and np.ptp(current[is_restart]) == 0)


def build_spline_basis(values: Array) -> Array:
    """Return a basis of piecewise linear functions of ``values``, with knots at their quantiles."""
    segment_count = min(_MAX_SPLINE_SEGMENTS, max(2, len(values) // 10))
    knots = np.unique(np.quantile(values, np.linspace(0, 1, segment_count + 1)))
    return np.column_stack([np.interp(values, knots, heights) for heights in np.eye(len(knots))])


def _find_stratum_boundaries(values: Array, is_label: bool) -> Array:
    """Return the indices at which ``values`` change, if they form a few long constant runs.

    Short runs are ignored if they hold at most 20% of the rows. Otherwise the result is empty.
    """
    no_boundaries = np.zeros(0, dtype=int)
    is_change = values[1:] != values[:-1]
    if not is_label and np.count_nonzero(is_change) > len(values) / 2:
        return no_boundaries
    run_starts = np.flatnonzero(np.append(True, is_change))
    # Every class may have its own runs, however many classes there are. Labels with under three
    # rows per distinct value are not classes.
    class_count = len(np.unique(values)) if is_label else 0
    if 3 * class_count > len(values):
        class_count = 0
    if len(run_starts) > class_count:
        run_lengths = np.diff(np.append(run_starts, len(values)))
        is_long = run_lengths >= _MIN_RUN_LENGTH
        if run_lengths[is_long].sum() < 0.8 * len(values):
            return no_boundaries
        run_starts = run_starts[is_long]
    boundaries = np.asarray(run_starts[1:][np.diff(values[run_starts]) != 0])
    return boundaries if len(boundaries) < max(_MAX_STRATA, 2 * class_count) else no_boundaries


def _find_monotone_column(steps_by_index: dict[int, Array], is_tied: Array) -> int | None:
    """Return the index of the first column whose steps are monotone where ``is_tied``, or None."""
    for index, steps in steps_by_index.items():
        if _is_monotone(steps[is_tied]):
            return index
    return None


def _is_monotone(steps: Array) -> bool:
    """Return whether ``steps`` have one sign, except for a few, as in concatenated sorted files."""
    sign_counts = (np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    reverse_count, forward_count = sorted(sign_counts)
    return bool(
        forward_count >= 5 and reverse_count < _MAX_STRATA and 10 * reverse_count <= forward_count
    )
