"""The time order of a table's rows, and the default size of the blocks that they are drawn in."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._data.checks.autocorrelation import estimate_block_lengths
from .._data.containers import is_pandas, is_sparse, iter_columns
from .._data.validation import check_column, factorize
from .._errors import BVError
from .._types import Array
from .data_checks import MIN_UNITS_WITH_FOLDS, MIN_UNITS_WITHOUT_FOLDS

#: The minimum number of distinct training times from which autocorrelation is estimated.
_MIN_TIME_COUNT = 60
#: Matches text that sorts in time order: 2024, 2024-03, 2024Q1, 2024-W09 or 2024-03-01 12:00.
_ISO_DATE_PATTERN = re.compile(r"\d{4}(-?Q\d|-W\d\d|-\d\d(-\d\d([T ]\d\d:[\d:.]+Z?)?)?)?")
#: A numeric column is read as years if all its values are integers in this range.
_MIN_YEAR = 1800
_MAX_YEAR = 2100
#: A date column is read as the rows' time if its steps in one direction outnumber those in the
#: other by this factor. An unordered one, such as a date of birth, is only a feature.
_MIN_STEP_RATIO = 4


def encode_times(time: Any, row_count: int) -> Array:
    """Return each row's rank, from 0, among the distinct values of the ``time`` argument."""
    values = check_column("time", time, row_count, "X")
    is_ordered_categorical = getattr(getattr(time, "dtype", None), "ordered", False)
    if is_ordered_categorical:
        # A Series has its codes under `.cat`, and a Categorical has them directly.
        values = np.asarray(getattr(time, "cat", time).codes)
    if values.dtype.kind not in "OUS":
        return np.asarray(np.unique(values, return_inverse=True)[1])
    if values.dtype.kind == "S":
        values = values.astype(str)
    distinct_times, codes = factorize("time", values)
    for value in distinct_times:
        if isinstance(value, str) and not _ISO_DATE_PATTERN.fullmatch(value):
            raise BVError(
                "time must be numbers, dates or ISO 8601 text such as 2024-03-01, got other text, "
                "whose order is ambiguous. Convert it, for example with pandas.to_datetime."
            )
    return codes


def choose_block_size(
    X: Any,
    y: Array,
    times: Array,
    trained_indices: Array,
    train_indices_by_split: Sequence[Array],
    check_length: bool,
) -> int:
    """Return the block size that the autocorrelation calls for, capped to leave enough blocks.

    Parameters
    ----------
    X, y, times
        The data, and the result of `encode_times`.
    trained_indices
        The rows on which the autocorrelation is estimated.
    train_indices_by_split
        The training rows of each split, which set the cap.
    check_length
        Whether to raise `BVError` if the series is too short to estimate the autocorrelation, or
        to be divided into blocks that are long enough for it.
    """
    time_counts = _count_times(times, train_indices_by_split)
    max_time_count = max(time_counts)
    min_time_count = min(time_counts)
    max_block_size = max(
        1, min(max_time_count // MIN_UNITS_WITH_FOLDS, min_time_count // MIN_UNITS_WITHOUT_FOLDS)
    )
    remedy = "Pass groups= for a panel's members instead of time=, or choose a block_size."
    if check_length and max_time_count < _MIN_TIME_COUNT:
        raise BVError(
            f"time has {max_time_count} distinct training values, so the series is too short to "
            f"estimate its autocorrelation, which requires {_MIN_TIME_COUNT}. {remedy}"
        )
    block_lengths = estimate_block_lengths(X, y, trained_indices, times)
    if check_length and round(block_lengths.minimum) > max_block_size:
        scope = " in the shortest split" if min_time_count < max_time_count else ""
        raise BVError(
            f"time has {min_time_count} distinct training values{scope}, which allows "
            f"block_size <= {max_block_size}, but the estimated autocorrelation requires "
            f"block_size >= {block_lengths.minimum:.0f}. The series is too short, and smaller "
            f"blocks would understate the variance. {remedy}"
        )
    return min(round(block_lengths.recommended), max_block_size)


def compute_fallback_block_size(times: Array, train_indices_by_split: Sequence[Array]) -> int:
    """Return the block size for a series that `choose_block_size` rejects as too short.

    No training sets are drawn from it, so the blocks only give the measured rows' sampling error.
    """
    return max(1, max(_count_times(times, train_indices_by_split)) // MIN_UNITS_WITH_FOLDS)


def _count_times(times: Array, indices_by_split: Sequence[Array]) -> list[int]:
    """Return the number of distinct ``times`` in each split."""
    return [int(np.count_nonzero(np.bincount(times[indices]))) for indices in indices_by_split]


def check_time_order(X: Any, block_size: int) -> None:
    """Raise `BVError` if the dates in ``X`` show that its rows aren't in time order.

    One increasing date column or index level is enough to accept the order. ``block_size`` is the
    argument that implied it, for the message.
    """
    findings = []
    for location, dates in _iter_date_columns(X):
        forward_count = np.count_nonzero(np.greater(dates[1:], dates[:-1]))
        backward_count = np.count_nonzero(np.less(dates[1:], dates[:-1]))
        if forward_count and not backward_count:
            return
        smaller_count, larger_count = sorted((forward_count, backward_count))
        is_row_time = location == "index" or larger_count >= _MIN_STEP_RATIO * smaller_count
        if backward_count and is_row_time:
            findings.append(f"the dates in X's {location} go backwards {backward_count:,} times")
    if findings:
        raise BVError(
            f"block_size={block_size} without time= requires rows in time order, but "
            f"{findings[0]}. Pass each row's time as time=, or a panel's members as groups=."
        )


def _iter_date_columns(X: Any) -> Iterator[tuple[str, Array]]:
    """Yield ``(location, values)`` for each index level and column of ``X`` with dates or years."""
    if is_pandas(X):
        for level in map(X.index.get_level_values, range(X.index.nlevels)):
            is_datetime_or_period = hasattr(level, "to_period") or hasattr(level, "to_timestamp")
            if is_datetime_or_period:
                if not level.hasnans:
                    yield "index", level.asi8
            # A plain index of integers that look like years is more likely to be row numbers.
            elif X.index.nlevels > 1 and _is_date_column(np.asarray(level)):
                yield "index", np.asarray(level)
    if not is_sparse(X):
        for column_index, values in enumerate(iter_columns(X)):
            if _is_date_column(values):
                yield f"column {column_index}", values


def _is_date_column(values: Array) -> bool:
    """Return whether ``values`` are all years, all date objects of one type, or ``datetime64``."""
    if values.dtype.kind in "iuf" and _MIN_YEAR <= values[0] <= _MAX_YEAR:
        is_year = (values >= _MIN_YEAR) & (values <= _MAX_YEAR) & (values == values.round())
        return bool(is_year.all())
    if values.dtype.kind == "O" and hasattr(values[0], "year"):
        return set(map(type, values)) == {type(values[0])}
    return values.dtype.kind == "M"
