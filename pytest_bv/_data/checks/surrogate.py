"""A least-squares surrogate for the user's model, whose residuals are tested for dependence."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._types import Array
from ..containers import is_sparse, iter_columns, take_rows
from ..hashing import hash_rows
from ..numeric import convert_to_floats
from .sort_order import Column

#: The maximum number of a table's columns that are read.
_MAX_COLUMNS = 128
#: The maximum number of features in the regression.
_MAX_FEATURES = 16
#: The maximum number of targets in the regression.
_MAX_TARGETS = 3
#: Standardized residuals are clipped at this magnitude, so that no outlier dominates a test.
_MAX_RESIDUAL = 5


class LeastSquaresFit(NamedTuple):
    """The standardized ``features`` of a regression, and its standardized ``residuals``."""

    features: Array
    residuals: Array


def fit_least_squares(X: Any, y: Array, row_indices: Array) -> LeastSquaresFit | None:
    """Regress ``y`` on the numeric columns of ``X`` at ``row_indices``. None if it is constant."""
    label_columns = list(iter_usable_columns(y[row_indices]))
    if not label_columns:
        return None
    columns = iter_usable_columns(take_rows(X, row_indices), include_categories=False)
    features = build_design_matrix([column.values for column in columns], len(row_indices))
    basis = compute_orthonormal_basis(features)
    return LeastSquaresFit(features, compute_residuals(build_target_matrix(label_columns), basis))


def iter_usable_columns(X: Any, include_categories: bool = True) -> Iterator[Column]:
    """Yield the non-constant numeric columns of ``X``, imputed and scaled to at most 1.

    With ``include_categories``, string and object columns are yielded as category codes. Columns
    with a date dtype are skipped. At most ``_MAX_COLUMNS`` columns are read.
    """
    if is_sparse(X):
        nonzero_counts = np.bincount(X.tocsr().indices, minlength=X.shape[1])
        densest_indices = np.argsort(-nonzero_counts, kind="stable")[:_MAX_COLUMNS]
        X = X[:, np.sort(densest_indices)].toarray()
    columns = list(iter_columns(X))
    # Drop the middle columns: sort keys, such as identifiers and times, tend to be at either end.
    del columns[_MAX_COLUMNS // 2 : -_MAX_COLUMNS // 2]
    for column in columns:
        numbers = convert_to_floats(column)
        if numbers is not None:
            numbers = _impute_and_scale(numbers)
            if numbers.min() < numbers.max():
                yield Column(numbers, is_numeric=True)
        elif include_categories and column.dtype.kind in "OUS":
            yield Column(_encode_by_frequency(column), is_numeric=False)


def build_design_matrix(features: Sequence[Array], row_count: int) -> Array:
    """Return an evenly spaced subset of ``features`` as standardized columns, one per ten rows."""
    feature_count = min(len(features), _MAX_FEATURES, row_count // 10)
    indices = np.linspace(0, len(features) - 1, feature_count).astype(int)
    matrix = np.array([features[index] for index in indices]).reshape(feature_count, row_count).T
    matrix = center_columns(matrix)
    return np.asarray(matrix / matrix.std(axis=0))


def build_target_matrix(label_columns: Sequence[Column]) -> Array:
    """Return up to ``_MAX_TARGETS`` float columns from the first of ``label_columns``.

    A categorical column contributes the indicators of its most frequent classes.
    """
    targets = []
    for values, is_numeric in label_columns[:_MAX_TARGETS]:
        if is_numeric:
            targets.append(values)
        else:
            targets += [values == code for code in range(min(_MAX_TARGETS, values.max() + 1))]
    return np.array(targets[:_MAX_TARGETS], dtype=float).T


def sum_by_code(values: Array, codes: Array) -> Array:
    """Return an array whose row ``k`` is the sum of the rows of ``values`` with code ``k``."""
    row_count = len(codes)
    indicators = sparse.csc_array((np.ones(row_count), codes, np.arange(row_count + 1)))
    return np.asarray(indicators @ values)


def center_columns(values: Array, stratum_codes: Array | None = None) -> Array:
    """Return ``values`` minus their column means, within each stratum if there are several."""
    if stratum_codes is None or not stratum_codes.any():
        return np.asarray(values - np.einsum("i...->...", values) / len(values))
    stratum_means = sum_by_code(values, stratum_codes) / np.bincount(stratum_codes)[:, None]
    return np.asarray(values - stratum_means[stratum_codes])


def compute_orthonormal_basis(matrix: Array) -> Array:
    """Return an orthonormal basis for the column space of ``matrix``, which may be singular."""
    gram = matrix.T @ matrix
    # The floor keeps a column of pure rounding error from being scaled up to unit norm.
    norms = np.sqrt(np.maximum(gram.diagonal(), 1e-18 * len(matrix)))
    eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms))
    is_nonzero = eigenvalues > 1e-8
    transform = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]) / norms[:, None]
    return np.asarray(matrix @ transform)


def compute_residuals(
    values: Array,
    basis: Array,
    stratum_codes: Array | None = None,
    min_variance_fraction: float = 1e-12,
) -> Array:
    """Return the standardized, clipped residuals of each column of ``values``.

    The regressors are the orthonormal ``basis`` and an intercept for each stratum. A column whose
    residuals have at most ``min_variance_fraction`` of its variance is returned as zeros.
    """
    residuals = center_columns(values, stratum_codes)
    residuals -= basis @ (basis.T @ residuals)
    variances = np.square(residuals).mean(axis=0)
    is_substantial = variances > min_variance_fraction * values.var(axis=0) + 1e-28
    standardized = residuals * is_substantial / np.sqrt(np.maximum(variances, 1e-300))
    return np.asarray(np.clip(standardized, -_MAX_RESIDUAL, _MAX_RESIDUAL))


def compute_scores(
    residuals: Array, feature_basis: Array, codes: Array | None = None
) -> list[Array]:
    """Return the least-squares scores of the intercept and, separately, of all coefficients.

    A score is a row's contribution to the gradient: its residual times a regressor.
    ``feature_basis`` is an orthonormal basis for the centred features; if it has no column, only
    the intercept's scores are returned. With ``codes``, the rows that share a code are summed.
    """
    blocks = [residuals / len(residuals) ** 0.5]
    blocks += [feature_basis * column[:, None] for column in residuals.T]
    if codes is not None:
        blocks = [sum_by_code(block, codes) for block in blocks]
    intercept_scores = blocks[0]
    return [intercept_scores, np.hstack(blocks)] if feature_basis.size else [intercept_scores]


def _encode_by_frequency(column: Array) -> Array:
    """Return category codes from 0 for the most frequent, with ties in order of appearance.

    The codes don't depend on the categories' names, so renaming them can't change a verdict.
    """
    _, first_indices, codes, counts = np.unique(
        hash_rows(column), return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort([first_indices, -counts]))[codes]


def _impute_and_scale(values: Array) -> Array:
    """Replace non-finite ``values`` in place with the median, and scale the result to [-1, 1]."""
    is_finite = np.isfinite(values)
    if not is_finite.all():
        values[~is_finite] = np.median(values[is_finite]) if is_finite.any() else 0
    # On this scale, products neither overflow nor underflow.
    return np.asarray(values / max(abs(values).max(), 1e-300))
