"""Bias, variance, noise and total from running moments: per point, and as means with errors."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._types import Array
from .array_ops import iter_row_blocks
from .estimates import UNMEASURABLE, Estimate, Interval
from .evaluation_set import Subset
from .half_samples import HalfSamples
from .kappa import Kappa
from .level_absences import Shortfalls
from .moments import RunningMoments
from .overlap import OverlapCorrection
from .subset_estimator import SubsetEstimator

#: By term name: the estimates of a subset's means, and the values at each of its points.
type Terms = tuple[dict[str, Estimate], dict[str, Array]]


@dataclass(frozen=True)
class TermEstimator:
    """Estimates the terms of an exact loss. It caches, so create a new one after adding fits.

    Attributes
    ----------
    population
        Whether the points are a random sample, whose sampling error the bounds then include.
    ddof
        The delta degrees of freedom of the variance over repeats.
    shortfalls
        What the fits so far have missed of the effect of absent rare levels, if there are any.
    """

    moments: RunningMoments
    half_samples: HalfSamples | None = None
    population: bool = False
    ddof: int = 1
    shortfalls: Shortfalls | None = None

    @property
    def correction(self) -> OverlapCorrection | None:
        """``half_samples`` if they measure κ, and None if they only detect outlier fits."""
        return self.half_samples if isinstance(self.half_samples, OverlapCorrection) else None

    @property
    def needs_swaps(self) -> bool:
        """Whether κ may differ between half the training size and the full size."""
        return self.correction is not None and self.correction.needs_swaps(self._overall.spread)

    def estimate_terms(self, subset: Subset) -> Terms:
        """Return the estimates of ``subset``'s terms, and their values at each of its points.

        Without labels there is only a variance. The noise is present only if it is known.
        """
        points = self.moments.points
        row_indices = subset.row_indices
        estimator = self._overall if subset.per is None else self._create_subset_estimator(subset)
        spread = estimator.spread.scale(self._ddof_factor)
        if not points.has_labels:
            variance = self._estimate_variance(spread, Estimate(value=math.inf), subset)
            point_variances = self._distribute_variance(variance.value, row_indices)
            return {"variance": variance}, {"variance": point_variances}

        # Selecting points by their label breaks E[noise] = 0, so a class's noise stays in its bias.
        noise = None if subset.per == "class" or points.noise is None else points.noise[row_indices]
        uses_truth = noise is not None and self.moments.truth is not None
        if noise is not None and uses_truth:
            point_totals = self.moments.truth_loss[row_indices] / self.moments.repeat_count + noise
        else:
            point_totals = self.moments.observed[row_indices] / self.moments.repeat_count
        mean_loss = points.compute_mean(point_totals, row_indices)
        total = estimator.estimate_total(mean_loss, uses_truth=uses_truth)
        variance = self._estimate_variance(spread, total, subset)
        point_variances = self._distribute_variance(variance.value, row_indices)

        if self.correction is None:
            point_biases = self._compute_centre_loss(point_variances, row_indices, uses_truth)
        else:
            point_biases = point_totals - point_variances
        # The loss of the centre against the true function already excludes the noise.
        if noise is not None and (self.correction is not None or not uses_truth):
            point_biases = point_biases - noise

        bias = total.subtract(variance)
        if noise is not None:
            bias = bias.add_constant(-points.compute_mean(noise, row_indices))
        # A stated noise level may exceed the noise in these rows, and leave a negative bias.
        min_bias = -math.inf if noise is not None and not uses_truth else 0.0
        bias = replace(
            bias,
            value=points.compute_mean(point_biases, row_indices),
            valid_range=Interval(min_bias, points.loss.max_loss),
        )

        estimates = {"bias": bias, "variance": variance}
        pointwise = {"total": point_totals, "variance": point_variances, "bias": point_biases}
        if noise is not None:
            mean_noise = points.compute_mean(noise, row_indices)
            estimates["noise"] = Estimate(value=mean_noise, positive=True)
            pointwise["noise"] = noise
        estimates["total"] = total
        if self.population:
            for term, values in pointwise.items():
                deviations = points.compute_sampling_errors(values, row_indices)
                estimates[term] = estimates[term].add_error_source("points", deviations)
        for term in ("bias", "variance"):
            estimates[term] = replace(estimates[term], enclosing_total=estimates["total"])
        return estimates, pointwise

    def estimate_kappa(self, subset: Subset) -> Kappa | None:
        """Return the overlap correction κ for ``subset``, or None if the method needs none."""
        if self.correction is None:
            return None
        return self.correction.estimate_kappa(self._overall.spread, subset.column)

    def is_variance_capped(self, variance: Estimate, total: Estimate) -> bool:
        """Return whether ``variance`` was capped at ``total``, which κ × spread would exceed."""
        return self.correction is not None and variance.value >= total.value > 0

    def compute_model_cross_term(self) -> Array:
        """Return the cross term between bias and variance at each point, which should be zero."""
        moments = self.moments
        loss = moments.points.loss
        targets = self._get_targets(uses_truth=True)
        cross_terms = []
        for block in iter_row_blocks(*targets.shape):
            centre = loss.to_primal(moments.mean[block])
            dual_gap = loss.to_dual(centre) - moments.dual_sum[block] / moments.repeat_count
            cross_terms.append(loss.compute_inner_product(targets[block] - centre, dual_gap))
        return np.concatenate(cross_terms)

    def estimate_noise_cross_term(self) -> tuple[float, float] | None:
        """Return the noise's mean cross term, and its standard error if its expectation is zero.

        Returns None if the true function is unknown.
        """
        points = self.moments.points
        truth = self.moments.truth
        if truth is None:
            return None
        labels = self._get_targets(uses_truth=False)
        cross_terms = points.loss.compute_noise_cross_term(labels, truth, self._mean_dual)
        # If a rare label happens not to occur, the observed cross terms understate the error.
        expected_stds = points.loss.compute_noise_cross_std(truth, self._mean_dual)
        standard_error = max(
            float(np.linalg.norm(points.compute_unit_contributions(values)))
            for values in (cross_terms, expected_stds)
        )
        return points.compute_mean(cross_terms), standard_error

    def compute_vote_terms(self) -> list[float] | None:
        """Return Domingos's bias, variance and net variance, which only 0-1 loss has.

        Returns None under the overlap correction, which is not defined for them.
        """
        if self.correction is not None:
            return None
        points = self.moments.points
        pointwise = points.loss.compute_vote_terms(points.labels, self._mean_dual)
        return None if pointwise is None else [points.compute_mean(term) for term in pointwise]

    def _create_subset_estimator(self, subset: Subset) -> SubsetEstimator:
        scores = self._scores[..., subset.column] * (self.moments.fold_count / subset.weight)
        return SubsetEstimator(
            self.moments, self.half_samples, subset, scores, self.population, self.shortfalls
        )

    @cached_property
    def _overall(self) -> SubsetEstimator:
        """The estimator for all the points."""
        return self._create_subset_estimator(self.moments.points.subsets[0])

    @cached_property
    def _scores(self) -> Array:
        """The scores, of shape (fits, `Score`, subsets)."""
        return np.array(self.moments.scores)

    @cached_property
    def _centre(self) -> Array:
        """Each point's central prediction: the mean, taken in dual coordinates."""
        return self.moments.points.loss.to_primal(self.moments.mean)

    @cached_property
    def _mean_dual(self) -> Array:
        return self.moments.dual_sum / self.moments.repeat_count

    @property
    def _ddof_factor(self) -> float:
        """The factor that converts a variance over repeats from ``ddof=1`` to ``ddof``."""
        return (self.moments.repeat_count - 1) / (self.moments.repeat_count - self.ddof)

    def _get_targets(self, uses_truth: bool) -> Array:
        """Return the truth if ``uses_truth`` and it is known, or else the labels, made relative."""
        points = self.moments.points
        if uses_truth and self.moments.truth is not None:
            return self.moments.truth
        return points.loss.to_relative(points.labels, points.labels)

    def _compute_centre_loss(
        self, point_variances: Array, row_indices: Array | slice, uses_truth: bool
    ) -> Array:
        """Return the loss of the central prediction at ``row_indices``, over unlimited repeats.

        The centre of k repeats has a k-th of ``point_variances`` itself, which is subtracted.
        """
        targets = self._get_targets(uses_truth)[row_indices]
        losses = self.moments.points.loss.compute_divergence(targets, self._centre[row_indices])
        return np.asarray(losses - point_variances * (self.ddof / self.moments.repeat_count))

    def _estimate_variance(self, spread: Estimate, total: Estimate, subset: Subset) -> Estimate:
        """Return κ × ``spread`` for ``subset``, capped at ``total`` and at the loss's maximum."""
        max_variance = self.moments.points.loss.max_variance
        kappa = self.estimate_kappa(subset)
        if kappa is None:
            return replace(spread, valid_range=Interval(0.0, max_variance))
        variance = kappa.scale_spread(spread)
        cap = min(total.value, max_variance)
        if variance.value > cap > 0:
            # κ is overestimated by an unknown amount, so the lower bound assumes κ = 1.
            variance = replace(variance.scale(cap / variance.value), floor=spread, value=cap)
            distances = (max(cap - spread.value, 0.0), 0.0)
            systematic_error = {**variance.systematic_error, UNMEASURABLE: distances}
            variance = replace(variance, systematic_error=systematic_error)
        upper_limit = min(total.compute_bounds().high, max_variance)
        return replace(variance, valid_range=Interval(0.0, upper_limit))

    def _distribute_variance(self, variance: float, row_indices: Array | slice) -> Array:
        """Return values at ``row_indices`` whose mean is ``variance``, in proportion to the spread.

        Values that κ raises above the loss's maximum variance are capped, and the excess is
        redistributed over the other points.
        """
        points = self.moments.points
        max_variance = points.loss.max_variance
        spreads = self.moments.spread[row_indices]
        mean_spread = points.compute_mean(spreads, row_indices)
        if mean_spread > 0:
            variances = spreads * (variance / mean_spread)
        else:
            # Points with zero weight may vary although the weighted mean is zero.
            variances = spreads * (1 / (self.moments.repeat_count - self.ddof))
        if self.correction is None or variances.max() <= max_variance:
            return variances
        capped = np.minimum(variances, max_variance)
        capped_mean = points.compute_mean(capped, row_indices)
        fill_fraction = (variance - capped_mean) / (max_variance - capped_mean or 1)
        return np.asarray(capped + (max_variance - capped) * fill_fraction)
