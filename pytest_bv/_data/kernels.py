"""The number of features behind a precomputed kernel or distance matrix."""

from typing import Any

import numpy as np

from .containers import count_rows, is_sparse, take_columns, take_rows, to_dense_array

#: The most rows from which the feature count is estimated. Its error is then a few percent.
_MAX_SAMPLE_ROWS = 300


def estimate_feature_count(matrix: Any) -> float:
    """Return the effective number of features that gave the square ``matrix``.

    Double centring gives the inner products G of the centred features, from a kernel or from
    squared distances. With p independent features of equal variance, the diagonal of G has the mean
    p and its other entries have the mean square p, so p = mean(Gᵢᵢ)² / mean(Gᵢⱼ²).

    The result is 0 for a sparse graph of neighbours, and for values that aren't finite numbers.
    """
    row_count = count_rows(matrix)
    if is_sparse(matrix) or row_count < 2:
        return 0.0
    indices = np.linspace(0, row_count - 1, min(row_count, _MAX_SAMPLE_ROWS)).astype(int)
    sample = to_dense_array("X", take_columns(take_rows(matrix, indices), indices))
    if sample.dtype.kind not in "biuf" or not np.isfinite(sample).all() or not sample.any():
        return 0.0
    products = sample / np.abs(sample, dtype=float).max()
    is_distance = np.abs(products.diagonal()).mean() < np.abs(products).mean() / 2
    if is_distance:
        products = -(products**2) / 2
    products = products - products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    mean_square = np.mean(products[~np.eye(len(indices), dtype=bool)] ** 2)
    return float(products.diagonal().mean() ** 2 / mean_square) if mean_square else 0.0
