"""Block lengths for a time series or a panel, estimated from its autocorrelation.

A block is a range of consecutive time steps that is resampled as one unit. In every function,
``row_indices`` selects the rows of ``X`` and ``y`` to use, and ``time_codes`` gives the rank of
each row's time among the distinct times.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from ..._types import Array
from ..containers import take_rows
from . import surrogate
from .dependence import DependenceEvidence, detect_score_dependence

#: The fraction of the variance that blocks of the minimum acceptable length fail to capture.
_MAX_MISSED_VARIANCE_FRACTION = 0.2
#: Longer tables are subsampled to about this many rows.
_MAX_ROW_COUNT = 50_000
#: The maximum number of time steps or blocks in a series whose autocorrelation is computed.
_MAX_SERIES_LENGTH = 5000
#: With fewer time steps than this, the trend and the features absorb the labels' autocorrelation by
#: overfitting, so the residuals understate it.
_MIN_STEPS_FOR_RESIDUALS = 200


class BlockLengths(NamedTuple):
    """Block lengths, in time steps, that keep most of the dependence within blocks.

    ``recommended`` adds a margin to ``minimum`` for estimation error, and for a model that explains
    less than least squares does.
    """

    minimum: float
    recommended: float


class _AggregatedSeries(NamedTuple):
    """The least-squares ``scores`` and standardized ``labels``, summed by time step or block."""

    scores: list[Array]
    labels: Array


def estimate_block_lengths(X: Any, y: Array, row_indices: Array, time_codes: Array) -> BlockLengths:
    """Return the block lengths that the autocorrelation of the rows requires."""
    step_count = int(np.ptp(time_codes[row_indices])) + 1
    bin_width = math.ceil(step_count / _MAX_SERIES_LENGTH)
    series = _aggregate_by_code(X, y, row_indices, time_codes // bin_width)
    label_length = _estimate_block_length(series.labels)
    minimum = max(map(_estimate_block_length, series.scores))
    if step_count < _MIN_STEPS_FOR_RESIDUALS:
        minimum = max(minimum, label_length)
    # The autocorrelation of trending or seasonal labels never decays, so their length is capped to
    # leave 25 blocks. Fewer would make the variance estimate imprecise.
    recommended = max(2 * minimum, min(label_length, step_count / bin_width / 25), 1)
    return BlockLengths(minimum * bin_width, recommended * bin_width)


def detect_block_dependence(
    X: Any, y: Array, row_indices: Array, time_codes: Array, block_size: int
) -> DependenceEvidence | None:
    """Return evidence that neighbouring blocks of ``block_size`` steps are dependent, or None."""

    def compute_recent_scores(codes: Array) -> list[Array]:
        """Return the scores summed by ``codes``, for the last ``_MAX_SERIES_LENGTH`` codes."""
        row_codes = codes[row_indices]
        is_recent = row_codes > row_codes.max() - _MAX_SERIES_LENGTH
        return _aggregate_by_code(X, y, row_indices[is_recent], codes).scores

    block_scores = compute_recent_scores(time_codes // block_size)
    if evidence := detect_score_dependence(block_scores):
        return evidence
    # With few blocks that test has little power. The autocorrelation between time steps can still
    # show that blocks of this size miss over half of the variance.
    step_scores = compute_recent_scores(time_codes)
    step_evidence = detect_score_dependence(step_scores)
    if step_evidence is None:
        return None
    min_block_length = max(map(_estimate_block_length, step_scores))
    min_block_size = math.ceil(2 * min_block_length * _MAX_MISSED_VARIANCE_FRACTION)
    if block_size < min_block_size and detect_score_dependence(
        block_scores, min_z_score=-math.inf, min_design_effect=1
    ):
        return step_evidence._replace(min_block_size=min_block_size)
    return None


def _aggregate_by_code(X: Any, y: Array, row_indices: Array, codes: Array) -> _AggregatedSeries:
    """Regress ``y`` on ``X`` and a linear trend, and sum the scores and labels by ``codes``."""
    if len(row_indices) > _MAX_ROW_COUNT:
        keep_probability = _MAX_ROW_COUNT / len(row_indices)
        row_indices = row_indices[
            np.random.default_rng(0).random(len(row_indices)) < keep_probability
        ]
    codes = codes[row_indices] - codes[row_indices].min()
    label_columns = list(surrogate.iter_usable_columns(y[row_indices]))
    if not label_columns:
        return _AggregatedSeries([np.zeros((1, 1))], np.zeros((1, 1)))
    targets = surrogate.build_target_matrix(label_columns)
    columns = surrogate.iter_usable_columns(take_rows(X, row_indices), include_categories=False)
    features = surrogate.build_design_matrix(
        [column.values for column in columns], len(row_indices)
    )
    trend = surrogate.center_columns(codes[:, None] / (codes.max() + 1))

    regressors = [trend, features]
    if codes.max() >= 50 * features.shape[1]:
        # Squares and cubes absorb most of the seasonality that a month or hour feature explains,
        # which is not autocorrelation. They need 50 time steps per feature.
        regressors += [features**2, features**2 * features]
    basis = surrogate.compute_orthonormal_basis(surrogate.center_columns(np.hstack(regressors)))
    residuals = surrogate.compute_residuals(targets, basis)
    scores = surrogate.compute_scores(
        residuals, surrogate.compute_orthonormal_basis(features), codes
    )
    standardized_targets = surrogate.compute_residuals(targets, basis=trend[:, :0])
    return _AggregatedSeries(scores, surrogate.sum_by_code(standardized_targets, codes))


def _estimate_block_length(series: Array) -> float:
    """Return the block length that misses ``_MAX_MISSED_VARIANCE_FRACTION`` of a sum's variance.

    Long blocks of length ``b`` miss the fraction ``2 Σ k ρₖ / (b (1 + 2 Σ ρₖ))``, where ``ρₖ`` is
    the autocorrelation at lag ``k``, pooled over the columns of ``series``.
    """
    step_count = len(series)
    spectrum = fft.rfft(surrogate.center_columns(series), 2 * step_count, axis=0)
    autocovariances = fft.irfft(np.square(abs(spectrum)).sum(axis=1))[:step_count]
    if step_count < 6 or autocovariances[0] <= 1e-20:
        return 0.0
    correlations = autocovariances[1:] / autocovariances[0]
    # Truncate at the first autocorrelation that is at most one standard error above zero.
    standard_error = step_count**-0.5
    lag_count = int(np.argmax(np.append(correlations, 0) <= standard_error))
    truncated = correlations[:lag_count]
    mean_lag = 2 * np.arange(1, lag_count + 1) @ truncated / (1 + 2 * truncated.sum())
    if lag_count >= 2 and correlations[0] > 2 * standard_error:
        mean_lag = max(mean_lag, _extrapolate_mean_lag(correlations, lag_count, step_count))
    return float(mean_lag) / _MAX_MISSED_VARIANCE_FRACTION


def _extrapolate_mean_lag(correlations: Array, lag_count: int, step_count: int) -> float:
    """Return ``2 Σ k ρₖ / (1 + 2 Σ ρₖ)`` under geometric decay, ``ρₖ = ρ₁ φᵏ⁻¹``.

    A short series underestimates its autocorrelation at long lags, so ``φ`` is fitted to the first
    ``correlations``, of which ``lag_count`` are significant. The series has ``step_count`` steps.
    """
    # Weak autocorrelation, such as a lagged feature leaves, needs more than four lags to show φ.
    max_lag_count = 4 if correlations[0] > 0.5 else max(4, step_count // 50)
    leading = correlations[: min(lag_count + 1, max_lag_count)]
    decay = np.clip(leading[1:].sum() / leading[:-1].sum(), 0, 1)
    # After detrending, the estimate of φ is biased low by about (2 + 4 φ) / n. One standard error
    # is added too, or the accepted series would be those whose φ is most underestimated.
    bias = (2 + 4 * decay) / step_count
    standard_error = math.sqrt((1 - decay**2) / step_count / leading[0])
    decay = min(decay + (bias + standard_error), 1 - 1 / step_count)
    correlation_sum = leading[0] / (1 - decay)
    return float(2 * correlation_sum / (1 - decay) / (1 + 2 * correlation_sum))
