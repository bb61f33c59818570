"""Detection and replacement of the placeholder labels that rows of zero weight may have."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np

from .._errors import BVError
from .._types import Array
from .containers import take_rows
from .validation import check_column, check_finite, check_numeric, check_row_count, find_missing


def check_weights(name: str, weights: Any, row_count: int, table_name: str) -> Array:
    """Return ``weights`` as ``row_count`` non-negative floats, or raise `BVError`."""
    return check_numeric(name, check_column(name, weights, row_count, table_name), "non-negative")


def find_zero_weights(weights: Any, row_count: int, table_name: str) -> Array:
    """Return a mask of the rows at which the option ``weights``, which may be None, is 0."""
    if weights is None:
        return np.zeros(row_count, dtype=bool)
    return np.asarray(check_weights("weights", weights, row_count, table_name) == 0)


def find_missing_labels(labels: Array, is_candidate: Array) -> Array:
    """Return a mask of the rows in ``is_candidate`` that have a missing or infinite label."""
    is_missing = np.zeros(len(labels), dtype=bool)
    if is_candidate.any():
        values = labels[is_candidate]
        is_invalid = ~np.isfinite(values) if values.dtype.kind == "f" else find_missing(values)
        is_missing[is_candidate] = is_invalid.reshape(len(values), -1).any(axis=1)
    return is_missing


def has_shared_label(labels: Array, is_candidate: Array) -> bool:
    """Return whether ``is_candidate`` selects some rows but not all, and they have equal labels."""
    if not is_candidate.any() or is_candidate.all():
        return False
    values = labels[is_candidate]
    return bool((values == values[0]).all())


def has_sentinel_label(labels: Array, is_candidate: Array, other_labels: Array) -> bool:
    """Return whether the rows in ``is_candidate`` share a number that can't be a real label.

    It must be absent from ``other_labels``. If those are integers, it must also not continue their
    range, as a class or a count that is excluded by its weight does. Otherwise it must occur twice.
    """
    if not has_shared_label(labels, is_candidate) or not other_labels.size:
        return False
    shared_values = set(np.ravel(labels[is_candidate][0]).tolist())
    other_values = set(other_labels.ravel().tolist())
    if shared_values & other_values or not _are_numbers(shared_values | other_values):
        return False
    if not _are_integers(other_values):
        return bool(is_candidate.sum() > 1)
    low = min(other_values)
    high = max(other_values)
    return all(value < 0 <= low or not low - 1 <= value <= high + 1 for value in shared_values)


def has_unknown_class(labels: Array, is_candidate: Array, training_labels: Array) -> bool:
    """Return whether the rows in ``is_candidate`` share a class that no other row has.

    The other rows are the rest of ``labels``, and ``training_labels``.
    """
    if not has_shared_label(labels, is_candidate):
        return False
    known_values = {*training_labels.ravel().tolist(), *labels[~is_candidate].ravel().tolist()}
    could_be_classes = not _are_numbers(known_values) or _are_integers(known_values)
    return could_be_classes and not known_values.issuperset(labels[is_candidate].ravel().tolist())


def _are_numbers(values: set[Hashable]) -> bool:
    """Return whether all of ``values`` are real numbers."""
    return all(isinstance(value, Real) for value in values)


def _are_integers(values: set[Any]) -> bool:
    """Return whether all of the numbers ``values`` are whole."""
    return all(float(value).is_integer() for value in values)


def substitute_labels(name: str, labels: Array, is_substituted: Array) -> Array:
    """Apply `substitute_rows` to ``labels``, or raise `BVError` if any other label is missing."""
    if not is_substituted.any():
        return check_finite(name, labels)
    if is_substituted.all():
        raise BVError(
            f"{name} must have a row that counts, but every row is unlabelled or has weight 0."
        )
    # Zeros keep the substituted rows out of an error's position and count.
    checked_labels = labels.copy()
    checked_labels[is_substituted] = 0
    check_finite(name, checked_labels)
    return np.asarray(substitute_rows(name, labels, is_substituted, name))


def substitute_rows(name: str, data: Any, is_substituted: Array, table_name: str) -> Any:
    """Return the argument ``data``, or None, with the first other row at each of ``is_substituted``.

    The substituted rows have weight 0, so the choice of that row affects no term.
    """
    if data is None or not is_substituted.any():
        return data
    row_count = len(is_substituted)
    row_indices = np.where(is_substituted, np.argmin(is_substituted), np.arange(row_count))
    return take_rows(check_row_count(name, data, row_count, table_name), row_indices)
