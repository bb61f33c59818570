"""Validation of the values that users and models supply.

Every function takes the ``name`` of the parameter, with which its `BVError` starts.
"""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from .._errors import BVError
from .._statistics.evaluation_set import Partition
from .._statistics.losses.base import Domain
from .._types import Array
from .containers import count_rows, make_indexable, to_dense_array

#: For each bounded domain, the comparison with zero that its values satisfy.
_DOMAIN_COMPARISONS = {"non-negative": np.greater_equal, "positive": np.greater}


def build_value_error(name: str, values: Array, is_invalid: Array, requirement: str) -> BVError:
    """Return an error that counts the ``values`` where ``is_invalid``, and locates the first.

    ``requirement`` completes the phrase "``name`` must be". The value is user data, so the message
    quotes it only if it is missing or infinite.
    """
    first_index = tuple(np.argwhere(is_invalid)[0])
    value = values[first_index]
    is_quotable = is_missing(value) or value in (np.inf, -np.inf)
    description = value if is_quotable else "an invalid value"
    return BVError(
        f"{name} must be {requirement}, got {description} at position {first_index[0]} "
        f"({int(is_invalid.sum())} invalid in total)."
    )


def is_missing(value: Any) -> bool:
    """Return whether the scalar ``value`` is None, NaN, NaT or ``pandas.NA``."""
    # For pandas.NA the comparison returns pandas.NA, which has no truth value.
    equals_itself = value == value
    return value is None or not isinstance(equals_itself, bool | np.bool_) or not equals_itself


def find_missing(values: Array) -> Array:
    """Return a mask of the elements of ``values`` that are None, NaN, NaT or ``pandas.NA``."""
    if values.dtype.kind in "fmM":
        return np.asarray(np.isnan(values))
    if values.dtype.kind == "O" and set(map(type, values.flat)) != {str}:
        return np.fromiter(map(is_missing, values.flat), dtype=bool).reshape(values.shape)
    return np.zeros(values.shape, dtype=bool)


def check_finite(name: str, data: Any) -> Array:
    """Return ``data`` as a dense array, or raise `BVError` if a value is missing or infinite."""
    values = to_dense_array(name, data)
    if values.dtype.kind == "f":
        # A finite sum proves that every value is finite, without allocating a mask.
        with np.errstate(over="ignore", invalid="ignore"):
            if np.isfinite(np.einsum("i->", values.reshape(-1))):
                return values
        is_invalid = ~np.isfinite(values)
    elif values.dtype.kind in "mMO":
        is_invalid = find_missing(values)
    else:
        return values
    if is_invalid.any():
        raise build_value_error(name, values, is_invalid, "free of missing and infinite values")
    return values


def check_numeric(name: str, data: Any, domain: Domain = "finite") -> Array:
    """Return ``data`` as a float array, or raise `BVError` unless it is real and in ``domain``."""
    values = check_finite(name, data)
    if values.dtype.kind == "O" and not any(isinstance(item, str | bytes) for item in values.flat):
        with suppress(TypeError):
            values = check_finite(name, values.astype(float))
    if values.dtype.kind not in "biuf":
        type_names = _format_type_names(values.flat[:1000].tolist())
        raise BVError(f"{name} must be real numbers, got values of type {type_names}.")
    return check_domain(name, values, domain).astype(float, copy=False)


def check_domain(name: str, values: Array, domain: Domain) -> Array:
    """Return the finite ``values``, or raise `BVError` if any is outside ``domain``."""
    if domain in _DOMAIN_COMPARISONS:
        is_valid = _DOMAIN_COMPARISONS[domain](values, 0)
        if not is_valid.all():
            raise build_value_error(name, values, ~is_valid, domain)
    return values


def factorize(name: str, values: Array) -> tuple[list[Hashable], Array]:
    """Return the sorted distinct ``values`` as Python objects, and each value's index among them.

    NumPy dates become strings. Raises `BVError` if the values can't be sorted.
    """
    if values.dtype.kind != "O":
        distinct, codes = np.unique(values, return_inverse=True)
        if distinct.dtype.kind in "mM":
            distinct = distinct.astype(str)
        return distinct.tolist(), codes.reshape(values.shape)
    try:
        labels = sorted(set(values.flat))
    except TypeError:
        type_names = _format_type_names(values.flat)
        raise BVError(f"{name} must hold labels of one type, got {type_names}.") from None
    code_by_label = {label: code for code, label in enumerate(labels)}
    codes = np.fromiter(map(code_by_label.__getitem__, values.flat), np.intp)
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    return labels, codes.reshape(values.shape)


def check_row_count(name: str, data: Any, row_count: int, table_name: str) -> Any:
    """Return ``data`` made indexable, or raise `BVError` unless it has ``row_count`` rows.

    ``table_name`` names the table whose rows ``data`` must match, such as "X".
    """
    data = make_indexable(name, data)
    if count_rows(data) != row_count:
        raise BVError(
            f"{name} must have one entry per row of {table_name} ({row_count}), "
            f"got {count_rows(data)}."
        )
    return data


def check_column(name: str, data: Any, row_count: int, table_name: str) -> Array:
    """Return ``data`` as an array of shape ``(row_count,)`` with no missing or infinite value."""
    values = to_dense_array(name, check_row_count(name, data, row_count, table_name))
    if values.size != row_count:
        raise BVError(f"{name} must have shape ({row_count},), got {values.shape}.")
    return check_finite(name, values.reshape(row_count))


def build_partition(name: str, data: Any, row_count: int, table_name: str) -> Partition:
    """Validate ``data`` as `check_column` does, and partition the rows by its distinct values."""
    return Partition(*factorize(name, check_column(name, data, row_count, table_name)))


def _format_type_names(values: Iterable[object]) -> str:
    """Return the distinct type names of ``values``, sorted and separated by commas."""
    return ", ".join(sorted({type(value).__name__ for value in values}))
