"""The overlap correction κ: the variance that is hidden because training sets share rows.

docs/method.md derives the method. B is the disagreement of fits on disjoint halves of the data,
W that of fits within one half, and S the spread of the full-size fits.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from .._types import Array
from .estimates import UNMEASURABLE, Estimate
from .evaluation_set import EvaluationSet
from .half_samples import HalfSamples
from .kappa import Kappa, KappaCaveat
from .swaps import SizeFactor
from .training_sizes import Overlap

#: The features per training row from which data is wide. Here, κ for least squares is 9% too low
#: when it is measured on half the rows.
_WIDE_FEATURES_PER_ROW = 0.1
#: The features per training row beyond which the error that W / S doesn't reveal stops growing.
_MAX_FEATURES_PER_ROW = 0.5
#: The factor by which W / S may lie outside the range that the training size explains.
_SIZE_EFFECT_TOLERANCE = 1.15


class _PooledDisagreement(NamedTuple):
    """B and W pooled over the replicates. The last axis of each array is (between, within).

    Attributes
    ----------
    relative_deviations
        Each replicate's contribution to the relative standard errors of ``means``.
    poisson_variances
        Under 0-1 loss, the relative variances of ``means`` as Poisson counts. Otherwise 0.
    """

    means: Array
    relative_deviations: Array
    poisson_variances: Array


class OverlapCorrection(HalfSamples):
    """Measures κ as B / W on half the rows, and extrapolates it to the full training size."""

    def __init__(self, points: EvaluationSet, overlap: Overlap) -> None:
        super().__init__(points, overlap.size_ratio, overlap.ceiling)
        self.overlap = overlap
        self.size_factor = SizeFactor(points, overlap)

    @property
    def fit_count(self) -> int:
        """The number of half-sample fits and swap fits."""
        return super().fit_count + self.size_factor.fit_count

    def estimate_kappa(self, spread: Estimate, column: int) -> Kappa:
        """Estimate κ for the subset in ``column``. ``spread`` is S over all the points."""
        ceiling = self.overlap.ceiling
        if self.failure is not None:
            caveat = KappaCaveat("half_sample_failure", self.failure)
            return Kappa.create_unmeasured(ceiling, UNMEASURABLE, caveat)
        half_kappa = self._estimate_half_size_kappa(column)
        if half_kappa is None:
            caveat = KappaCaveat("no_disagreement" if len(self.replicates) > 1 else "too_few_fits")
            return Kappa.create_unmeasured(ceiling, "halves", caveat)
        overlap_factor = self.overlap.extrapolate_kappa(half_kappa.value) / half_kappa.value
        extrapolated = half_kappa.scale(overlap_factor)
        if not self.needs_swaps(spread):
            return Kappa(extrapolated, ceiling)
        return self._estimate_full_size_kappa(half_kappa, extrapolated.value, spread)

    def needs_swaps(self, spread: Estimate) -> bool:
        """Return whether κ may depend on size: the data is wide, or W / ``spread`` unusual."""
        if self.failure is not None or len(self.replicates) < 2:
            return False
        is_wide = self.overlap.features_per_row >= _WIDE_FEATURES_PER_ROW
        return is_wide or self._compute_unexplained_ratio(spread) != 1

    def _estimate_half_size_kappa(self, column: int) -> Estimate | None:
        """Return B / W for the subset in ``column``, or None if too few fits have disagreed."""
        pooled = self._pool_replicates(column) if len(self.replicates) >= 2 else None
        if pooled is None:
            return None
        between, within = pooled.means
        kappa = float(between / within)
        # B and W are treated as independent, which doubles the degrees of freedom.
        deviations = kappa * (pooled.relative_deviations * [1, -1]).ravel()
        return Estimate(value=kappa, errors={"halves": deviations}, positive=True)

    def _pool_replicates(self, column: int) -> _PooledDisagreement | None:
        """Return B and W for the subset in ``column``, or None unless both are positive."""
        disagreements, weights = self._stack_replicates(column)
        sums = disagreements.sum(axis=0)
        if not (sums > 0).all():
            return None
        count = len(disagreements)
        total_weights = weights.sum(axis=0)
        # The delta method, on the log scale.
        influences = disagreements / sums - weights / total_weights
        event_weight = self.points.max_weight if self.points.loss.discrete else 0.0
        return _PooledDisagreement(
            means=sums / total_weights,
            relative_deviations=influences * math.sqrt(count / (count - 1)),
            poisson_variances=event_weight / (2 * sums),
        )

    def _compute_unexplained_ratio(self, spread: Estimate) -> float:
        """Return W / ``spread`` divided by the nearest value that the training size explains.

        The result is 1 unless it differs from 1 by more than two standard errors.
        """
        pooled = None if spread.value <= 0 else self._pool_replicates(0)
        if pooled is None:
            return 1.0
        # A variance falls at most as 1 / size, and the probability of a label flip as 1 / √size.
        max_ratio = self.overlap.size_ratio ** (0.5 if self.points.loss.discrete else 1)
        ratio = float(pooled.means[1]) / spread.value
        explained = min(max(ratio, 1 / _SIZE_EFFECT_TOLERANCE), max_ratio * _SIZE_EFFECT_TOLERANCE)
        unexplained = ratio / explained
        within_error = max(
            math.hypot(*pooled.relative_deviations[:, 1]), math.sqrt(pooled.poisson_variances[1])
        )
        relative_error = math.hypot(within_error, *spread.errors["fits"] / spread.value)
        return unexplained if abs(math.log(unexplained)) > 2 * relative_error else 1.0

    def _estimate_full_size_kappa(
        self, half_kappa: Estimate, extrapolated: float, spread: Estimate
    ) -> Kappa:
        """Combine a prior range for κ at the full size with the swaps' estimate, on the log scale.

        ``half_kappa`` is B / W, ``extrapolated`` is its value at the full size's overlap, and
        ``spread`` is S. The range follows from W / S and from the features per row.
        """
        ceiling = self.overlap.ceiling
        features_per_row = self.overlap.features_per_row
        # κ changes in the direction of the unexplained part of W / S, and by less.
        range_start = min(max(extrapolated, 1), ceiling)
        range_end = min(max(extrapolated * self._compute_unexplained_ratio(spread), 1), ceiling)
        log_shift = math.log(range_end / range_start) / 2
        log_radius = abs(log_shift)
        if features_per_row >= _WIDE_FEATURES_PER_ROW:
            log_radius += math.log1p(min(features_per_row, _MAX_FEATURES_PER_ROW))
        kappa = half_kappa.scale(extrapolated / half_kappa.value * math.exp(log_shift))

        factor = self.size_factor.estimate_factor()
        if factor is not None:
            relative_deviations = factor.errors["swaps"] / factor.value
            # Inverse-variance weighting. A uniform value within ±r has a variance of r² / 3.
            scaled_variance = 3 * float(relative_deviations @ relative_deviations)
            weight = log_radius**2 / (log_radius**2 + scaled_variance) if scaled_variance else 1.0
            kappa = kappa.scale((half_kappa.value * factor.value / kappa.value) ** weight)
            kappa = kappa.add_error_source("swaps", relative_deviations * weight * kappa.value)
            log_radius *= 1 - weight

        failure = self.size_factor.failure
        distances = (-kappa.value * math.expm1(-log_radius), kappa.value * math.expm1(log_radius))
        kappa = replace(kappa, systematic_error={UNMEASURABLE if failure else "swaps": distances})
        if factor is None and failure:
            return Kappa(kappa, ceiling, KappaCaveat("swap_failure", failure))
        return Kappa(kappa, ceiling)
