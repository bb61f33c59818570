"""Positional access to the rows and columns of arrays, data frames, sparse matrices and lists."""

import copy
import gc
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series
from scipy import sparse

from .._errors import BVError
from .._statistics.array_ops import get_rows
from .._types import Array


def is_pandas(data: object) -> bool:
    """Return whether ``data`` is a data frame or series of pandas, or of a library with its API."""
    # narwhals takes microseconds to answer, and the leakage audit asks about every object that a
    # model references.
    if not hasattr(type(data), "iloc"):
        return False
    return bool(is_pandas_like_dataframe(data) or is_pandas_like_series(data))


def is_sparse(data: object) -> bool:
    """Return whether ``data`` is a SciPy sparse array or matrix."""
    return bool(sparse.issparse(data))


def wrap_in_narwhals(data: Any) -> Any:
    """Return ``data`` as a narwhals frame or series, or None if it is pandas or is unsupported."""
    if isinstance(data, np.ndarray | list) or is_pandas(data):
        return None
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    return None if wrapped is data else wrapped


def make_indexable(name: str, data: Any) -> Any:
    """Return ``data`` in a container that `take_rows` supports, unconverted where possible.

    Raises `BVError`, naming the parameter ``name``, if ``data`` has no ordered rows.
    """
    if is_sparse(data):
        return data if data.format in ("csr", "csc") else data.tocsr()
    if isinstance(data, np.matrix):
        return np.asarray(data)
    table = wrap_in_narwhals(data)
    if isinstance(table, nw.LazyFrame):
        raise BVError(f"{name} is a lazy frame, which has no row order. Collect it first.")
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return list(data)
    if table is not None or len(getattr(data, "shape", ())) > 0:
        return data
    if hasattr(data, "__array__") and np.ndim(data) > 0:
        return np.asarray(data)
    message = (
        f"{name} must be an array, data frame, sparse matrix or list with one entry per row, "
        f"got {type(data).__name__}."
    )
    if isinstance(data, Mapping):
        message += " Convert it to a data frame."
    raise BVError(message)


def count_rows(data: Any) -> int:
    """Return the length of the first axis of ``data``."""
    return int(data.shape[0]) if hasattr(data, "shape") else len(data)


def count_features(data: Any) -> int:
    """Return the number of values in a row of ``data``. A string or other object counts as one."""
    if hasattr(data, "shape"):
        return math.prod(data.shape[1:])
    first_row = data[0]
    if isinstance(first_row, list | tuple) and first_row:
        return len(first_row) * count_features(first_row)
    if isinstance(first_row, dict):
        return len(first_row)
    return math.prod(getattr(first_row, "shape", ()))


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector within the context."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def take_rows(data: Any, row_indices: Array) -> Any:
    """Return a copy of ``data``'s rows at ``row_indices``, in the same container and dtypes."""
    if isinstance(data, list):
        # Allocating many small lists triggers collections, which would take most of the time.
        with _disable_garbage_collection():
            return [copy.copy(data[index]) for index in row_indices.tolist()]
    if is_pandas(data):
        if len(row_indices) > 1 and (np.diff(row_indices) == 1).all():
            # A slice keeps a RangeIndex, which forecasters require and pandas 2's take drops.
            return data.iloc[row_indices[0] : row_indices[-1] + 1].copy()
        return data.take(row_indices)
    if (table := wrap_in_narwhals(data)) is not None:
        return table[row_indices].to_native()
    return get_rows(data, row_indices) if type(data) is np.ndarray else data[row_indices]


def take_columns(data: Any, column_indices: Array) -> Any:
    """Return the columns at ``column_indices``, as an array unless ``data`` is pandas or sparse."""
    if is_pandas(data):
        return data.take(column_indices, axis=1)
    matrix = data if is_sparse(data) else np.asarray(data)
    return matrix[:, column_indices]


def to_dense_array(name: str, data: Any) -> Array:
    """Return ``data`` as a dense array, in which a missing value is NaN or None.

    Raises `BVError`, naming the parameter ``name``, if the rows differ in length.
    """
    if is_sparse(data):
        return np.asarray(data.toarray())
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.asarray(np.ma.filled(data.astype(object), np.nan))
    if (table := wrap_in_narwhals(data)) is not None:
        return _convert_to_numpy(table)
    if hasattr(data, "detach"):
        # A PyTorch tensor, which may track gradients or be on a GPU.
        return np.asarray(data.detach().cpu().numpy())
    try:
        array = np.asarray(data)
    except ValueError:
        raise BVError(f"{name} must have the same number of values in every row.") from None
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        # A string dtype would turn a NaN into the label "nan".
        return np.array(data, dtype=object)
    return array


def _convert_to_numpy(table: Any) -> Array:
    """Return a narwhals frame or series as an array, although NumPy has no 128-bit integers."""
    dtypes = table.schema.values() if isinstance(table, nw.DataFrame) else [table.dtype]
    if not any(map(_has_128_bit_integers, dtypes)):
        return np.asarray(table.to_numpy())
    if isinstance(table, nw.DataFrame):
        return np.column_stack([_convert_to_numpy(column) for column in table.iter_columns()])
    limits = np.iinfo(np.int64)
    is_integer = table.dtype.is_integer()
    if is_integer and limits.min <= (table.min() or 0) and (table.max() or 0) <= limits.max:
        return np.asarray(table.cast(nw.Int64).to_numpy())
    return np.fromiter(table.to_list(), dtype=object)


def _has_128_bit_integers(dtype: Any) -> bool:
    """Return whether the narwhals ``dtype``, or one nested in it, is a 128-bit integer."""
    if isinstance(dtype, nw.Struct):
        return any(_has_128_bit_integers(field.dtype) for field in dtype.fields)
    if isinstance(dtype, nw.List | nw.Array):
        return _has_128_bit_integers(dtype.inner)
    return bool(dtype == nw.Int128 or dtype == nw.UInt128)


def convert_target_list(y: Any) -> Any:
    """Return ``y`` as an array if it is a list, with a string dtype for strings; else unchanged."""
    if not isinstance(y, list):
        return y
    values = to_dense_array("y", y)
    return np.array(y) if values.dtype == object else values


def flatten_column(data: Any) -> Any:
    """Return the only column of ``data`` if its shape is ``(rows, 1)``, and otherwise ``data``."""
    if tuple(getattr(data, "shape", ()))[1:] != (1,):
        return data
    if is_pandas(data):
        return data.iloc[:, 0]
    if (table := wrap_in_narwhals(data)) is not None:
        return table[:, 0].to_native()
    matrix = data.toarray() if is_sparse(data) else data
    return matrix[:, 0]


def get_column_names(data: Any) -> list[Hashable] | None:
    """Return the column names of ``data``, or None if it is not a data frame."""
    frame = data if is_pandas(data) else wrap_in_narwhals(data)
    return list(frame.columns) if hasattr(frame, "columns") else None


def iter_columns(data: Any) -> Iterator[Array]:
    """Yield each column of the dense table ``data`` as a one-dimensional array.

    Rows of unequal length are yielded as a single column of objects.
    """
    if is_pandas(data) and data.ndim == 2:
        yield from (np.asarray(column) for _, column in data.items())
    elif isinstance(table := wrap_in_narwhals(data), nw.DataFrame):
        for column in table.iter_columns():
            values = _convert_to_numpy(column)
            if values.ndim > 1:
                # An array or struct column has several values in each row.
                yield from values.reshape(len(values), -1).T
            else:
                yield values
    else:
        try:
            array = to_dense_array("X", data)
        except BVError:
            array = np.fromiter(data, dtype=object)
        yield from array.reshape(len(array), -1).T
