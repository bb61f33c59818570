"""Conversion of a call's ``cv`` argument to validated arrays of row indices."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from .._data.memory import check_memory
from .._errors import BVError, summarize_error
from .._models.seeding import seed_global_rngs
from .._statistics.budget import MAX_FITS_GUARDED
from .._types import Array

_CV_REQUIREMENT = "cv must be a scikit-learn splitter, or pairs (train, test) of row positions"
#: The arrays of one 8-byte integer per row that a split needs: its indices, units and their order.
_ARRAYS_PER_SPLIT = 4
#: More splits than this need over `MAX_FITS_GUARDED` fits for their first two repeats. They are
#: refused on any machine if splits × rows also exceeds the second number, which is 4 GiB of arrays.
_MAX_LARGE_SPLIT_COUNT = MAX_FITS_GUARDED // 2
_MAX_SPLIT_INDEX_COUNT = 2**27


def resolve_splits(
    cv: Any, X: Any, y: Array, group_codes: Array | None, times: Array | None
) -> list[tuple[Array, Array]]:
    """Return the sorted ``(train_indices, test_indices)`` of each split of ``cv``.

    ``group_codes`` and ``times`` have an integer code for each row, if the call has those options.
    Raise `BVError` if a split is malformed, or has a row or a group on both sides.
    """
    if isinstance(cv, Integral):
        raise BVError(
            f"{_CV_REQUIREMENT}, got {cv!r}. Omit it for repeated 5-fold cross-validation, or name "
            "the splitter, as in cv=KFold(10, shuffle=True)."
        )
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise BVError(f"{_CV_REQUIREMENT}, got {cv!r}.")
    if hasattr(cv, "split"):
        cv = _run_splitter(cv, X, y, group_codes, times)
    splits = _collect_splits(cv, len(y))
    if not splits:
        raise BVError("cv has no splits. A generator yields them only once, so pass a list.")
    return [
        _validate_split(split_index, split, len(y), group_codes)
        for split_index, split in enumerate(splits)
    ]


def _run_splitter(
    splitter: Any, X: Any, y: Array, group_codes: Array | None, times: Array | None
) -> list[Any]:
    """Return the splits of ``splitter``. Given ``times``, a `TimeSeriesSplit` splits those."""
    from sklearn.model_selection import TimeSeriesSplit

    # The splits define what is measured, so they must not depend on the seed or on earlier calls:
    # use a copy of the splitter, and a fixed state of the global generators.
    splitter = copy.deepcopy(splitter)
    # A splitter need not have get_n_splits, and the errors of split() are reported below.
    split_count = 0
    with suppress(Exception):
        split_count = int(splitter.get_n_splits(X, y, group_codes))
    _check_split_count(split_count, len(y))
    try:
        with seed_global_rngs(0):
            if times is None or not isinstance(splitter, TimeSeriesSplit):
                return _collect_splits(splitter.split(X, y, group_codes), len(y))
            return [
                (np.isin(times, train_times), np.isin(times, test_times))
                for train_times, test_times in splitter.split(np.arange(times.max() + 1))
            ]
    except BVError:
        raise
    except ValueError as error:
        message = (
            f"cv={type(splitter).__name__} could not split the data ({summarize_error(error)})."
        )
        if group_codes is None and "groups" in str(error):
            message += (
                " Pass groups= or, to draw rows within a few groups, "
                "cv=list(cv.split(X, y, groups))."
            )
        raise BVError(message) from error


def _collect_splits(splits: Iterable[Any], row_count: int) -> list[Any]:
    """Return ``splits`` as a list. Raise `BVError` as soon as there are too many to hold."""
    collected_splits = []
    for split in splits:
        collected_splits.append(split)
        _check_split_count(len(collected_splits), row_count)
    return collected_splits


def _check_split_count(split_count: int, row_count: int) -> None:
    """Raise `BVError` if ``split_count`` splits of ``row_count`` rows are too many to run."""
    remedy = (
        "Use fewer splits, as in cv=KFold(10, shuffle=True), or omit cv for repeated 5-fold "
        "cross-validation."
    )
    if split_count > _MAX_LARGE_SPLIT_COUNT and split_count * row_count > _MAX_SPLIT_INDEX_COUNT:
        raise BVError(
            f"cv has at least {split_count:,} splits of {row_count:,} rows, and each must be fitted "
            f"twice or more. {remedy}"
        )
    operation = f"cv, with at least {split_count:,} splits of {row_count:,} rows,"
    check_memory(operation, _ARRAYS_PER_SPLIT * split_count * row_count, remedy)


def _validate_split(
    split_index: int, split: Any, row_count: int, group_codes: Array | None
) -> tuple[Array, Array]:
    """Return ``split`` as sorted training and test indices that share no row and no group."""
    try:
        train, test = (np.asarray(selection) for selection in split)
    except TypeError, ValueError:
        raise BVError(f"{_CV_REQUIREMENT}, but split {split_index} is not such a pair.") from None
    train_indices = _validate_row_indices(split_index, train, row_count)
    test_indices = _validate_row_indices(split_index, test, row_count)
    shared_row_count = _count_shared_codes(train_indices, test_indices)
    if shared_row_count:
        raise BVError(
            f"cv split {split_index} trains on {shared_row_count:,} of the rows that it measures. "
            "Make its train and test rows disjoint."
        )
    if group_codes is not None:
        shared_group_count = _count_shared_codes(
            group_codes[train_indices], group_codes[test_indices]
        )
        if shared_group_count:
            raise BVError(
                f"cv split {split_index} has {shared_group_count:,} groups on both sides. Use a "
                "splitter that keeps each group's rows together, such as GroupKFold."
            )
    return train_indices, test_indices


def _count_shared_codes(codes: Array, other_codes: Array) -> int:
    """Count the distinct values that occur in both arrays of non-negative integers."""
    shared_codes = other_codes[np.isin(other_codes, codes, kind="table")]
    return int(np.count_nonzero(np.bincount(shared_codes)))


def _validate_row_indices(split_index: int, selection: Array, row_count: int) -> Array:
    """Convert ``selection``, a boolean mask or row positions, to sorted and distinct indices."""
    if selection.dtype == bool and selection.shape == (row_count,):
        selection = np.flatnonzero(selection)
    if selection.size == 0:
        raise BVError(
            f"cv split {split_index} must have rows to train on and rows to measure, got an empty "
            "side."
        )
    is_index_array = selection.ndim == 1 and selection.dtype.kind in "iu"
    if not is_index_array or selection.min() < 0 or selection.max() >= row_count:
        raise BVError(
            f"cv split {split_index} must have row positions from 0 to {row_count - 1}, or boolean "
            "masks. Convert index labels to positions."
        )
    row_indices = np.sort(selection)
    if not np.diff(row_indices).all():
        raise BVError(
            f"cv split {split_index} lists a row twice. To give rows more weight, use weights=."
        )
    return row_indices.astype(np.intp)
