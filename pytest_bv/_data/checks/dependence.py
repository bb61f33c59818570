"""Tests for strong dependence between neighbouring rows.

The measure is the *design effect*: the variance of a fit divided by its variance with independent
rows. For least squares it is one plus twice the sum of the autocorrelations of the scores.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._types import Array
from ..containers import take_rows
from . import surrogate
from .sort_order import Column, build_spline_basis, detect_sort_order, is_cyclic, is_evenly_spaced

#: Dependence is strong above this design effect.
_STRONG_DESIGN_EFFECT = 1.8
#: Where the design effect is unknown, dependence is strong above this lag-1 autocorrelation.
_STRONG_CORRELATION = 0.5
#: The z-score above which an autocorrelation is significant. It rejects under 1% of independent
#: tables.
_CRITICAL_Z_SCORE = 2.8
#: Labels with up to this many distinct values are treated as classes.
MAX_CLASS_COUNT = 20
#: Residuals with under this fraction of a column's variance may be a spline's approximation error.
_SPLINE_ERROR_FRACTION = 0.1
#: A feature is a smooth curve if its first differences have at least this lag-1 autocorrelation.
#: The differences within a time series, or between groups, are uncorrelated.
_SMOOTH_STEP_CORRELATION = 0.3
#: The numbers of lags over which autocorrelations are summed.
_LAG_WINDOWS = (1, 3, 8, 20)
#: Tables with fewer rows are not tested.
MIN_ROW_COUNT = 20
#: A long table is tested on this many evenly spaced segments ...
_SEGMENT_COUNT = 80
#: ... of this many consecutive rows.
_SEGMENT_LENGTH = 125


class DependenceEvidence(NamedTuple):
    """The result of a test that found dependence between neighbouring rows or blocks.

    Attributes
    ----------
    quantity
        What is autocorrelated: "residuals", "scores" (residuals times features), "features" or
        "features and labels".
    correlation
        Its lag-1 autocorrelation.
    design_effect
        The estimated design effect, which is known only for residuals and scores.
    is_weak
        Whether the evidence justifies a note, but not an error.
    lag_count, standard_error
        The number of lags whose autocorrelations sum to ``(design_effect - 1) / 2``, and the
        standard error of that sum for independent rows.
    min_block_size
        If the evidence is from time steps, the shortest blocks that it allows. Otherwise None.
    """

    quantity: str
    correlation: float
    design_effect: float | None = None
    is_weak: bool = False
    lag_count: int = 1
    standard_error: float = 0.0
    min_block_size: int | None = None


class _Autocorrelation(NamedTuple):
    """The ``total`` of the autocorrelations over a window of lags, and its ``z_score``."""

    total: float
    z_score: float


@dataclass(frozen=True)
class _OrderEffects:
    """The variation that a table's order explains: smooth ``regressors``, and stratum means."""

    regressors: Array
    stratum_codes: Array

    def compute_residuals(
        self, values: Array, *covariates: Array, min_variance_fraction: float = 1e-12
    ) -> Array:
        """Return the standardized residuals of ``values`` on these effects and ``covariates``."""
        regressors = np.hstack([self.regressors, *covariates])
        regressors = surrogate.center_columns(regressors, self.stratum_codes)
        basis = surrogate.compute_orthonormal_basis(regressors)
        return surrogate.compute_residuals(values, basis, self.stratum_codes, min_variance_fraction)

    def compute_median_correlation(self, values: Array, *covariates: Array) -> float:
        """Return the median, over the columns of ``values``, of the residual lag-1 autocorrelation.

        An autocorrelation counts as zero if it is not significant, or if the residuals are small
        enough to be a spline's approximation error.
        """
        residuals = self.compute_residuals(
            values, *covariates, min_variance_fraction=_SPLINE_ERROR_FRACTION
        )
        correlations = [
            correlation if z_score > _CRITICAL_Z_SCORE else 0.0
            for correlation, z_score in map(_compute_lag_one_correlation, residuals.T)
        ]
        return float(np.median(correlations)) if correlations else 0.0


def detect_row_dependence(
    X: Any, y: Array, row_indices: Array, stratum_codes: Array | None = None
) -> DependenceEvidence | None:
    """Test whether neighbours among ``row_indices`` are more similar than sorting explains.

    ``stratum_codes`` assigns each row of ``X`` to a stratum, and strata may have different means.
    Returns None if there is no evidence of strong dependence.
    """
    row_indices = _take_segments(row_indices)
    row_count = len(row_indices)
    if row_count < MIN_ROW_COUNT:
        return None
    label_columns = list(surrogate.iter_usable_columns(y[row_indices]))
    if not label_columns:
        return None
    targets = surrogate.build_target_matrix(label_columns)
    first_label = label_columns[0].values
    # A zero-inflated label may be sorted only by whether it is zero, and text only by whether it
    # is the most frequent class.
    label_columns.append(Column((first_label == first_label.min()).astype(int), is_numeric=False))
    label_count = len(label_columns)

    columns = [*label_columns, *surrogate.iter_usable_columns(take_rows(X, row_indices))]
    key_indices, strata, key_bases = detect_sort_order(columns, label_count)
    if stratum_codes is not None:
        _, strata = np.unique(strata + stratum_codes[row_indices] * row_count, return_inverse=True)
    non_key_features = [
        column.values
        for index, column in enumerate(columns)
        if index >= label_count and index not in key_indices and column.is_numeric
    ]
    features = surrogate.build_design_matrix(non_key_features, row_count)
    ranks = (np.arange(row_count) + 0.5) / row_count
    effects = _OrderEffects(_build_order_regressors(ranks, key_bases, non_key_features), strata)

    if any(index < label_count for index in key_indices):
        # Sorted labels carry no evidence, and a single feature might be a secondary sort key.
        correlation = effects.compute_median_correlation(features, build_spline_basis(ranks))
        if correlation > _STRONG_CORRELATION and features.shape[1] > 1:
            return DependenceEvidence("features", correlation)
        return None

    # Residuals may follow any curve along a continuous key, so with such a key they count only if
    # it looks like the time axis of a series.
    residuals = effects.compute_residuals(targets, features)
    has_time_key = len(key_bases) == 1 and is_evenly_spaced(columns[key_indices[-1]].values)
    if not key_bases or (has_time_key and _is_random_walk(residuals[:, 0])):
        if key_indices or strata.any():
            # Slopes may differ between strata or along a key, so only the intercept is tested.
            feature_basis = features[:, :0]
        else:
            feature_basis = surrogate.compute_orthonormal_basis(features)
        evidence = detect_score_dependence(surrogate.compute_scores(residuals, feature_basis))
        if evidence is not None:
            has_classes = len(np.unique(first_label)) <= MAX_CLASS_COUNT
            is_weak = has_classes and _is_weak(evidence, effects.compute_residuals(targets))
            return evidence._replace(is_weak=is_weak)

    if key_bases:
        features = drop_smooth_columns(features)
    return _detect_joint_correlation(effects, targets, features)


def detect_score_dependence(
    scores: list[Array],
    min_z_score: float = _CRITICAL_Z_SCORE,
    min_design_effect: float = _STRONG_DESIGN_EFFECT,
) -> DependenceEvidence | None:
    """Return evidence from the first of ``scores`` whose design effect exceeds the minimum.

    ``scores`` is from `surrogate.compute_scores`, with one row for each row or block of the table,
    in order. The design effect is the largest over the lag windows whose z-score exceeds
    ``min_z_score``.
    """
    for quantity, series in zip(("residuals", "scores"), scores, strict=False):
        windows = [window for window in _LAG_WINDOWS if 8 * window <= len(series)]
        autocorrelations = _sum_autocorrelations(series, windows)
        significant_sums = [
            (total, z_score, window)
            for (total, z_score), window in zip(autocorrelations, windows, strict=True)
            if z_score > min_z_score and 1 + 2 * total > min_design_effect
        ]
        if significant_sums:
            total, z_score, window = max(significant_sums)
            return DependenceEvidence(
                quantity,
                correlation=autocorrelations[0].total,
                design_effect=1 + 2 * total,
                lag_count=window,
                standard_error=total / z_score,
            )
    return None


def _take_segments(row_indices: Array) -> Array:
    """Return ``row_indices`` or, for a long table, evenly spaced segments of consecutive ones."""
    if len(row_indices) <= _SEGMENT_COUNT * _SEGMENT_LENGTH:
        return row_indices
    starts = np.linspace(0, len(row_indices) - _SEGMENT_LENGTH, _SEGMENT_COUNT).astype(int)
    return np.concatenate([row_indices[start : start + _SEGMENT_LENGTH] for start in starts])


def _build_order_regressors(ranks: Array, key_bases: list[Array], features: list[Array]) -> Array:
    """Return regressors for the smooth variation that a table's row order can explain.

    They are ``key_bases``, splines of the first two cyclic ``features``, and functions of the rows'
    fractional ``ranks``, which model the trend left by a sort key that the table no longer has.
    """
    normal_scores = special.ndtri(ranks)
    cycle_bases = [build_spline_basis(values) for values in islice(filter(is_cyclic, features), 2)]
    return np.column_stack([ranks, normal_scores, normal_scores**2, *key_bases, *cycle_bases])


def drop_smooth_columns(features: Array) -> Array:
    """Return ``features`` without the smooth functions of a sort key, such as Fourier terms."""
    is_rough = [
        _compute_lag_one_correlation(steps).total < _SMOOTH_STEP_CORRELATION
        for steps in np.diff(features, axis=0).T
    ]
    return features[:, is_rough]


def _detect_joint_correlation(
    effects: _OrderEffects, targets: Array, features: Array
) -> DependenceEvidence | None:
    """Return evidence if both ``targets`` and most ``features`` are strongly autocorrelated.

    The targets alone prove nothing, since they may be any function of a sort key.
    """
    correlation = effects.compute_median_correlation(targets)
    if correlation > _STRONG_CORRELATION:
        correlation = min(correlation, effects.compute_median_correlation(features))
    if correlation > _STRONG_CORRELATION:
        return DependenceEvidence("features and labels", correlation)
    return None


def _is_weak(evidence: DependenceEvidence, label_residuals: Array) -> bool:
    """Return whether ``evidence`` on class labels, which least squares fits poorly, is too weak.

    The design effect must be larger if ``label_residuals``, which are not adjusted for the
    features, show no dependence. The thresholds admit subsets of scikit-learn's digits (ordered by
    writer, with mixed labels) and single features of its breast cancer data (ordered by date).
    """
    min_design_effect = 2.1 if detect_score_dependence([label_residuals]) else 5.0
    return evidence.correlation < 0.2 and (evidence.design_effect or 0) < min_design_effect


def _is_random_walk(values: Array) -> bool:
    """Return whether evenly spaced ``values`` resemble a random walk, and not a curve plus noise.

    When the lag doubles, squared second differences stay constant for noise, about double for a
    strongly autocorrelated series, and grow sixteenfold for a smooth curve. Taking their medians
    makes the test robust to a few jumps.
    """

    def compute_roughness(lag: int) -> float:
        """Return the median squared second difference of ``values`` at ``lag``."""
        second_differences = values[2 * lag :] - 2 * values[lag:-lag] + values[: -2 * lag]
        return float(np.median(second_differences**2))

    roughness_1, roughness_2, roughness_4 = map(compute_roughness, (1, 2, 4))
    # For noise, log(roughness_2 / roughness_1) has a standard error of about 3 / √n.
    min_ratio = max(1.4, np.exp(_CRITICAL_Z_SCORE * 3 / len(values) ** 0.5))
    exceeds_noise = min_ratio * roughness_1 < roughness_2
    return bool(exceeds_noise and 1.2 * roughness_2 < roughness_4 < 2.5 * roughness_2)


def _compute_lag_one_correlation(values: Array) -> _Autocorrelation:
    """Return the lag-1 autocorrelation of the vector ``values``, with its z-score."""
    return _sum_autocorrelations(values[:, None], [1])[0]


def _sum_autocorrelations(series: Array, windows: Iterable[int]) -> list[_Autocorrelation]:
    """Return, for each of ``windows``, the sum of the autocorrelations from lag 1 to that lag.

    The columns of ``series`` are pooled.
    """
    series = surrogate.center_columns(series)
    cumulative_sums = np.cumsum(series, axis=0)
    sum_of_squares = float(np.einsum("ij,ij->", series, series))
    # Each row's inner product with the sum of all earlier rows.
    all_lag_products = np.einsum("ij,ij->i", series[1:], cumulative_sums[:-1])
    autocorrelations = []
    for window in windows:
        products = all_lag_products.copy()
        products[window:] -= np.einsum(
            "ij,ij->i", series[window + 1 :], cumulative_sums[: -window - 1]
        )
        # For independent rows the products are martingale differences, so their norm estimates the
        # standard error of their sum, even with heavy tails or heteroscedasticity.
        total = float(products.sum())
        standard_error = float(np.linalg.norm(products))
        if standard_error > 1e-20:
            autocorrelations.append(
                _Autocorrelation(total / sum_of_squares, total / standard_error)
            )
        else:
            autocorrelations.append(_Autocorrelation(0.0, 0.0))
    return autocorrelations
