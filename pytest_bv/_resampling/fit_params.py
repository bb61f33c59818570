"""Separation of ``fit_params`` into per-row values, which are resampled with ``X``, and others."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data.containers import count_rows, make_indexable, take_rows, to_dense_array
from .._data.validation import check_row_count
from .._errors import BVError
from .._types import Array


def split_fit_params(
    fit_params: Mapping[str, Any], row_count: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the ``fit_params`` that have one entry for each of ``row_count`` rows, and the others.

    Validation data, such as ``eval_set`` or ``X_val``, is never per-row, whatever its length.
    Raises `BVError` for a ``sample_weight`` of another length.
    """
    row_params = {}
    other_params = {}
    for key, value in fit_params.items():
        row_values = _convert_row_param(key, value, row_count)
        if row_values is None:
            other_params[key] = value
        else:
            row_params[key] = row_values
    return row_params, other_params


def take_param_rows(row_params: Mapping[str, Any], row_indices: Array) -> dict[str, Any]:
    """Return ``row_params`` with each value restricted to ``row_indices``."""
    return {key: take_rows(values, row_indices) for key, values in row_params.items()}


def find_zero_sample_weights(fit_params: Mapping[str, Any], row_count: int) -> Array:
    """Return a mask of the rows at which every ``sample_weight`` in ``fit_params`` is 0."""
    row_params, _ = split_fit_params(fit_params, row_count)
    masks = [
        (to_dense_array(key, values).reshape(row_count, -1) == 0).all(axis=1)
        for key, values in row_params.items()
        if key.rpartition("__")[2] == "sample_weight" and row_count
    ]
    return np.asarray(np.all(masks, axis=0)) if masks else np.zeros(row_count, dtype=bool)


def _convert_row_param(key: str, value: Any, row_count: int) -> Any:
    """Return ``value`` in an indexable form if it is a per-row parameter, and otherwise None."""
    # A pipeline's keys have the form "step__name".
    name = key.rpartition("__")[2]
    if name.startswith(("eval_", "validation_")) or name.endswith("_val"):
        return None
    try:
        values = make_indexable(key, value)
    except BVError:
        # A scalar, or an object such as a callback.
        return None
    if name == "sample_weight":
        check_row_count(f"fit_params[{key!r}]", values, row_count, "X")
    return values if count_rows(values) == row_count else None
