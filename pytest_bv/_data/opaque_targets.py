"""Targets that are neither numbers nor class labels, such as survival records.

The model and the scorer receive them unchanged. The rest of the package handles only an identifier
of each row's target, which is a hash of its value scaled to [0, 1).
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, is_dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._errors import BVError
from .._types import Array
from .containers import (
    count_rows,
    get_column_names,
    is_pandas,
    is_sparse,
    iter_columns,
    take_rows,
    to_dense_array,
    wrap_in_narwhals,
)
from .hashing import hash_rows

#: The number of bits of a row's hash that its identifier keeps. A float64 represents them exactly.
_IDENTIFIER_BITS = 53


@dataclass(frozen=True, eq=False)
class OpaqueTargets:
    """The user's ``values``, with their sorted ``identifiers`` and the row index of each."""

    values: Any
    identifiers: Array
    row_indices: Array

    @classmethod
    def from_values(cls, values: Any) -> OpaqueTargets:
        """Index the rows of ``values`` by their identifiers."""
        return cls(values, *np.unique(compute_identifiers(values), return_index=True))

    def select_values(self, identifiers: Array) -> Any:
        """Return the targets with ``identifiers``, in that order and in the user's container."""
        positions = np.searchsorted(self.identifiers, identifiers.ravel())
        return take_rows(self.values, self.row_indices[positions])


def is_opaque(y: Any) -> bool:
    """Return whether each row of ``y`` is a record or another object, or has two axes or more."""
    if is_sparse(y) or count_rows(y) == 0:
        return False
    series = wrap_in_narwhals(y)
    if isinstance(series, nw.Series) and isinstance(series.dtype, nw.Struct):
        return True
    try:
        values = to_dense_array("y", y)
    except BVError:
        # The rows differ in length.
        return True
    if values.dtype.names is not None or values.ndim > 2:
        return True
    if values.dtype.kind != "O" or values.ndim != 1:
        return False
    is_collection = isinstance(values[0], Mapping | Sequence | Set | np.ndarray)
    return (is_collection and not isinstance(values[0], str | bytes)) or is_dataclass(values[0])


def is_record_frame(y: Any) -> bool:
    """Return whether ``y`` is a data frame with both numeric and other columns, as records have."""
    if get_column_names(y) is None:
        return False
    return len({column.dtype.kind in "iuf" for column in iter_columns(y)}) > 1


def compute_identifiers(y: Any) -> Array:
    """Return a number in [0, 1) for each row of the opaque ``y``. Equal rows have equal numbers."""
    # A row hash is a sum over columns, whose high bits are the best mixed.
    high_bits = hash_rows(*_split_fields(y)) >> np.uint64(64 - _IDENTIFIER_BITS)
    return np.asarray(high_bits / 2**_IDENTIFIER_BITS)


def extract_numeric_fields(y: Any) -> Array:
    """Return the numeric fields of the opaque ``y`` as columns, or else its identifiers.

    The checks for duplicate and dependent rows read these as the labels.
    """
    columns = [field for field in _split_fields(y) if field.dtype.kind in "biuf"]
    if not columns:
        return compute_identifiers(y)
    return np.asarray(np.nan_to_num(np.column_stack(columns).astype(float), posinf=0, neginf=0))


def _split_fields(y: Any) -> list[Array]:
    """Return the values of ``y`` as one-dimensional arrays: one for each field, or one of objects."""
    names = getattr(getattr(y, "dtype", None), "names", None)
    if names and not is_pandas(y):
        return [column for name in names for column in iter_columns(y[name])]
    series = wrap_in_narwhals(y)
    if isinstance(series, nw.Series):
        y = series.to_frame().to_native()
    return list(iter_columns(y))
