"""The search for the lag at which the rows of one member recur in a balanced panel.

It works on first differences, which remove trends, smooth curves and the effects of periods, but
not the effects of members.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import fft

from ..._types import Array
from ..containers import take_rows
from . import surrogate
from .dependence import MAX_CLASS_COUNT, MIN_ROW_COUNT, detect_score_dependence, drop_smooth_columns
from .sort_order import detect_sort_order, is_cyclic

#: The maximum number of rows in a regression. On a longer table the search reads the labels alone,
#: which then have enough power.
_MAX_REGRESSION_ROW_COUNT = 10_000
#: The minimum number of members on which a lag is confirmed, where there are as many.
_MIN_CONFIRMING_MEMBER_COUNT = 100
#: A column with up to this many levels is a category, as in a sorted table. More may be members.
_MAX_CATEGORY_LEVEL_COUNT = 9
#: Autocorrelations are summed over up to this many multiples of a lag.
_MAX_MULTIPLE_COUNT = 16
#: The largest of m null z-scores is near √(2 ln m). A lag's z-score must exceed that by this much,
#: which has a probability of under 0.001.
_Z_SCORE_MARGIN = 1.3


def iter_member_lags(X: Any, y: Array, row_indices: Array) -> Iterator[int]:
    """Yield the lags, at most two, at which ``row_indices`` are significantly alike.

    Lags count the rows that ``row_indices`` omit too.
    """
    min_z_score = math.sqrt(2 * math.log(len(row_indices))) + _Z_SCORE_MARGIN
    all_series = _build_series(X, y, row_indices)
    for lag in dict.fromkeys(_find_lag(series, row_indices, min_z_score) for series in all_series):
        if lag is not None and _is_confirmed(X, y, row_indices, lag, min_z_score):
            yield lag


def _is_confirmed(X: Any, y: Array, row_indices: Array, lag: int, min_z_score: float) -> bool:
    """Return whether rows ``lag`` apart are alike in a way that the table's order can't explain.

    Unlike the search, this test allows for correlated columns and unequal variances.
    """
    if _is_factorial_design(X, row_indices[:_MAX_REGRESSION_ROW_COUNT]):
        # The labels may be any function of the factors, and so recur at many lags.
        return False
    member_count = _MAX_REGRESSION_ROW_COUNT * lag // len(row_indices)
    is_selected = row_indices % lag < max(member_count, _MIN_CONFIRMING_MEMBER_COUNT)
    row_indices = row_indices[is_selected][:_MAX_REGRESSION_ROW_COUNT]
    row_indices = _drop_most_extreme_member(X, y, row_indices, lag)
    fit = surrogate.fit_least_squares(X, y, row_indices)
    if fit is None:
        return False
    label_column = next(surrogate.iter_usable_columns(y[row_indices]))
    _, class_codes = np.unique(label_column.values, return_inverse=True)
    features = drop_smooth_columns(fit.features)
    has_classes = not label_column.is_numeric or class_codes.max() < MAX_CLASS_COUNT
    stratum_codes = None
    if has_classes or detect_sort_order([label_column], label_count=1).key_indices:
        # Labels may be in runs of equal length, or in a repeating order as scikit-learn's digits are.
        stratum_codes = class_codes
        all_series = [features]
    elif _has_continuous_sort_key(X, row_indices):
        # The labels may be any function of such a key, including a periodic one.
        all_series = [features]
    else:
        all_series = [features, fit.residuals]

    # The levels of a category may alternate in any pattern, and may have any effects.
    category_basis = _build_category_basis(X, row_indices, stratum_codes)
    all_series = [
        surrogate.compute_residuals(series, category_basis, stratum_codes) for series in all_series
    ]
    order = np.argsort(row_indices[1:] % lag, kind="stable")
    return any(
        detect_score_dependence([np.diff(series, axis=0)[order]], min_z_score, min_design_effect=1)
        for series in all_series
    )


def _drop_most_extreme_member(X: Any, y: Array, row_indices: Array, lag: int) -> Array:
    """Return ``row_indices`` without the member whose summed residual is largest in magnitude.

    One deviating member, such as every 20th row, is a stratum and not evidence of a panel. With
    under four members none is dropped, since too few would remain.
    """
    fit = surrogate.fit_least_squares(X, y, row_indices) if lag >= 4 else None
    if fit is None:
        return row_indices
    member_codes = row_indices % lag
    residual_sums = np.bincount(member_codes, fit.residuals[:, 0])
    return np.asarray(row_indices[member_codes != abs(residual_sums).argmax()])


def _build_category_basis(X: Any, row_indices: Array, stratum_codes: Array | None) -> Array:
    """Return an orthonormal basis for the effects of the columns with few levels, within strata.

    It has at most one column for every four rows, so that the residuals keep most of their variance.
    """
    indicators = []
    for values, _ in surrogate.iter_usable_columns(take_rows(X, row_indices)):
        levels = np.unique(values)
        if len(levels) <= _MAX_CATEGORY_LEVEL_COUNT:
            indicators += [values == level for level in levels[1:]]
    del indicators[len(row_indices) // 4 :]
    matrix = np.array(indicators, dtype=float).reshape(len(indicators), len(row_indices)).T
    return surrogate.compute_orthonormal_basis(surrogate.center_columns(matrix, stratum_codes))


def _is_factorial_design(X: Any, row_indices: Array) -> bool:
    """Return whether each column steps through its levels in a fixed order, and some do so again."""
    has_cycle = False
    for values, _ in surrogate.iter_usable_columns(take_rows(X, row_indices)):
        run_values = values[np.append(True, values[1:] != values[:-1])]
        level_count = len(np.unique(run_values))
        is_periodic = np.array_equal(run_values[level_count:], run_values[:-level_count])
        if not is_periodic or 2 * level_count > len(values):
            return False
        has_cycle |= len(run_values) > level_count
    return has_cycle


def _has_continuous_sort_key(X: Any, row_indices: Array) -> bool:
    """Return whether ``row_indices`` are sorted by a column that changes in most rows."""
    columns = surrogate.iter_usable_columns(take_rows(X, row_indices))
    # A cyclic column is sorted only within each period, as a panel's members are.
    return any(
        np.count_nonzero(np.diff(column.values)) > len(row_indices) / 2
        and detect_sort_order([column], label_count=0).key_indices
        and not is_cyclic(column.values)
        for column in columns
    )


def _build_series(X: Any, y: Array, row_indices: Array) -> list[Array]:
    """Return matrices in which a lag may show: the residuals, and the features of a short table."""
    if len(row_indices) > _MAX_REGRESSION_ROW_COUNT:
        label_columns = list(surrogate.iter_usable_columns(y[row_indices]))
        return [surrogate.build_target_matrix(label_columns)[:, :1]] if label_columns else []
    fit = surrogate.fit_least_squares(X, y, row_indices)
    return [] if fit is None else [fit.residuals, fit.features]


def _find_lag(series: Array, row_indices: Array, min_z_score: float) -> int | None:
    """Return the lag at whose multiples ``series`` is most autocorrelated, or None.

    ``series`` has a row for each of ``row_indices``, and the lag's z-score exceeds ``min_z_score``.
    """
    correlations = _compute_step_autocorrelations(series, row_indices)
    if correlations is None:
        return None
    row_count = len(correlations)
    # A member has two rows or more. Lags 0 and 1 stay in the arrays, so that a lag is an index.
    lag_count = min(row_count * 2 // 3, row_count - MIN_ROW_COUNT // 2)
    sums = np.zeros(lag_count)
    pair_counts = np.zeros(lag_count)
    z_scores = np.zeros(lag_count)
    for multiple in range(1, _MAX_MULTIPLE_COUNT + 1):
        terms = correlations[::multiple][:lag_count]
        reached = slice(len(terms))
        sums[reached] += terms
        pair_counts[reached] += row_count - multiple * np.arange(len(terms))
        # By Bartlett's formula, differenced noise has var(ρₖ) = 1.5 (n - k) / n².
        standard_errors = np.sqrt(1.5 * pair_counts[reached]) / row_count
        z_scores[reached] = np.maximum(z_scores[reached], sums[reached] / standard_errors)
    z_scores[:2] = 0
    best_lag = int(z_scores.argmax())
    if z_scores[best_lag] < min_z_score:
        return None
    return _find_fundamental_lag(correlations, best_lag)


def _find_fundamental_lag(correlations: Array, lag: int) -> int:
    """Return the smallest divisor of ``lag`` at whose other multiples rows are alike too.

    With many periods, the multiples of the true lag score as well as it does.
    """
    row_count = len(correlations)

    def compute_mean(lags: Array) -> float:
        """Return the autocorrelation at ``lags``, per pair of rows."""
        lags = lags[lags < row_count]
        return float(correlations[lags].sum() / (row_count - lags).sum())

    multiples = np.arange(1, _MAX_MULTIPLE_COUNT + 1)
    # A true divisor has the same mean as ``lag``. Any other has the chance correlation between
    # different members, which is large if they are few.
    min_mean = 0.8 * abs(compute_mean(lag * multiples))
    candidates = np.arange(2, lag // 2 + 1)
    for divisor in candidates[lag % candidates == 0]:
        lags = divisor * multiples
        if compute_mean(lags[lags % lag != 0]) > min_mean:
            return int(divisor)
    return lag


def _compute_step_autocorrelations(series: Array, row_indices: Array) -> Array | None:
    """Return the autocorrelations of the first differences of ``series``, pooled over its columns.

    The pool is scaled to have the null variance of one column. Returns None if all are constant.
    """
    steps = np.diff(series, axis=0)
    steps = steps[:, np.ptp(steps, axis=0) > 1e-9]
    if not steps.size:
        return None
    steps = surrogate.center_columns(steps)
    # Clipping at three times the mean magnitude keeps a pair of outliers from looking like a lag.
    steps = np.clip(steps / abs(steps).mean(axis=0), -3, 3)
    steps /= np.linalg.norm(steps, axis=0)
    positions = row_indices[1:] - row_indices[0]
    row_count = int(positions[-1]) + 1
    padded_count = fft.next_fast_len(2 * row_count, real=True)
    padded = np.zeros((steps.shape[1], padded_count), dtype=np.float32)
    padded[:, positions] = steps.T
    power = np.square(abs(fft.rfft(padded))).sum(axis=0)
    return np.asarray(fft.irfft(power, padded_count)[:row_count] / math.sqrt(steps.shape[1]))
