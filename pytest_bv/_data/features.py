"""Encoding of any table as a feature matrix, for the reference models of the noise bound."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._types import Array
from .containers import is_sparse, iter_columns
from .numeric import convert_to_floats

#: A categorical column with more levels than this is one-hot encoded as a sparse matrix.
_MAX_DENSE_LEVELS = 20


def build_feature_matrix(X: Any) -> Any:
    """Return ``X`` with numeric columns standardized and categorical columns one-hot encoded.

    Free text and identifiers are dropped, so the result may have no column. It is sparse if ``X``
    is, or if a categorical column has many levels.
    """
    if is_sparse(X):
        return _scale_sparse(X)
    blocks = [block for column in iter_columns(X) for block in _encode_column(column)]
    if any(map(is_sparse, blocks)):
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    return np.hstack(blocks) if blocks else np.empty((0, 0))


def _scale_sparse(X: Any) -> Any:
    """Return the non-empty columns of ``X``, each divided by its maximum absolute value.

    The columns are not centred, which would make them dense. Non-finite values become zero.
    """
    X = sparse.csr_matrix(X, dtype=float, copy=True)
    X.data[~np.isfinite(X.data)] = 0
    X.eliminate_zeros()
    used_columns, column_indices = np.unique(X.indices, return_inverse=True)
    scales = np.zeros(len(used_columns))
    np.maximum.at(scales, column_indices, np.abs(X.data))
    shape = (X.shape[0], len(used_columns))
    return sparse.csr_matrix((X.data / scales[column_indices], column_indices, X.indptr), shape)


def _encode_column(column: Array) -> Iterator[Any]:
    """Yield the matrices that encode ``column``; none if it is free text or an identifier."""
    row_count = len(column)
    numbers = convert_to_floats(column, coerce=True)
    if numbers is not None:
        # A column of equally long arrays converts to several numeric columns.
        for values in numbers.reshape(row_count, -1).T:
            yield _standardize(values)[:, None]
        return
    code_by_level: dict[str, int] = {}
    codes = [code_by_level.setdefault(str(value), len(code_by_level)) for value in column]
    level_count = len(code_by_level)
    if level_count <= _MAX_DENSE_LEVELS:
        yield np.eye(level_count)[codes]
    elif level_count <= row_count / 2:
        yield sparse.csr_matrix((np.ones(row_count), (np.arange(row_count), codes)))


def _standardize(values: Array) -> Array:
    """Return the z-scores of ``values``, with zero for non-finite values and constant columns."""
    is_finite = np.isfinite(values)
    finite_values = values[is_finite]
    z_scores = np.zeros(len(values))
    if len(finite_values) and (std := finite_values.std()) > 0:
        z_scores[is_finite] = (finite_values - finite_values.mean()) / std
    # Rounding makes the result, and so the ties between neighbours, independent of the unit.
    return z_scores.round(10)
