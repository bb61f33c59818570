"""Conversion of a table's column to floats, for the package's own models."""

import datetime
from typing import Any

import numpy as np

from .._types import Array


def convert_to_floats(column: Array, *, coerce: bool = False) -> Array | None:
    """Return ``column`` as a new float array with NaN for missing values, or None if not numeric.

    Booleans and numbers convert, in a numeric or an object dtype. With ``coerce``, so do dates,
    durations, numeric strings, and columns that contain ``pandas.NA``.
    """
    kind = column.dtype.kind
    if not coerce:
        may_hold_numbers = kind == "O" and not isinstance(column[0], str | bytes)
        if kind not in "biuf" and not may_hold_numbers:
            return None
    if kind in "mM":
        return np.where(np.isnat(column), np.nan, column.astype(float))
    try:
        if coerce and kind == "O":
            return np.array([_coerce_scalar(value) for value in column], dtype=float)
        return column.astype(float)
    except TypeError, ValueError, OverflowError:
        return None


def _coerce_scalar(value: Any) -> Any:
    """Return a missing value as NaN, a date or duration as a number, and others unchanged."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return np.nan
    if isinstance(value, datetime.datetime):
        # A naive datetime is read as UTC, so that the result is independent of the local time zone.
        return (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)).timestamp()
    if isinstance(value, datetime.date):
        return value.toordinal()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return value
