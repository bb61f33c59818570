"""The terms of a metric that has no exact decomposition."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._types import Array
from .estimates import Estimate, Interval, compute_deviations
from .evaluation_set import EvaluationSet, Subset
from .fold_scores import FoldScores
from .losses.metrics import Metric, Pinball
from .metric_scores import Gap, MetricScores
from .opaque_scores import OpaqueTargetScores
from .row_mean_scores import RowMeanScores
from .terms import TermEstimator, Terms


def create_metric_scores(metric: Metric, points: EvaluationSet, fold_count: int) -> MetricScores:
    """Return an empty accumulator for ``metric`` on ``points``, in repeats of ``fold_count``."""
    if isinstance(metric, Pinball):
        return RowMeanScores(metric, points, fold_count)
    if metric.has_opaque_targets:
        return OpaqueTargetScores(metric, points, fold_count)
    return FoldScores(metric, points, fold_count)


@dataclass(frozen=True, kw_only=True)
class EffectEstimator(TermEstimator):
    """Estimates a metric's total and its variance effect, which is κ times the `Gap`.

    The bias is the total minus the variance effect. ``scores`` has the metric's values. ``moments``
    and ``half_samples`` use the squared distance between predictions, from which κ is measured.
    """

    scores: MetricScores

    def estimate_terms(self, subset: Subset) -> Terms:
        """Return the estimates of ``subset``'s terms, and their values at each of its points.

        Both are empty if the metric is undefined on ``subset``. Only a metric that is a mean over
        rows has pointwise values.
        """
        losses = self.scores.compute_losses(subset)
        if np.isnan(losses).any():
            return {}, {}
        total = self._estimate_total(losses, subset)
        estimates = {"total": total}
        pointwise = {}
        if self.scores.metric.split == "effect":
            effect, gap_factor = self._estimate_effect(subset)
            valid_range = Interval(effect.valid_range.low, total.compute_bounds().high)
            effect = replace(effect, valid_range=valid_range)
            estimates = {"bias": total.subtract(effect), "variance": effect, "total": total}
            losses_and_gaps = self.scores.compute_pointwise(subset.row_indices)
            if losses_and_gaps is not None:
                pointwise = _split_loss(*losses_and_gaps, gap_factor)
        if self.population and subset.per is None:
            for term, estimate in estimates.items():
                deviations = self.compute_sampling_errors(term, subset)
                estimates[term] = estimate.add_error_source("points", deviations)
        return estimates, pointwise

    def compute_sampling_errors(self, term: str, subset: Subset) -> Array:
        """Return the deviations of ``term`` on ``subset`` that are due to the sampling of points.

        They are those of all the points, scaled by the square root of the ratio of the weights.
        """
        loss_deviations, gap_deviations = self._sampling_errors
        gap_factor = 0.0 if term == "total" else self._estimate_effect(subset)[1]
        deviations = _split_loss(loss_deviations, gap_deviations, gap_factor)[term]
        weight_ratio = self.moments.points.subsets[0].weight / subset.weight
        return np.asarray(deviations * np.sqrt(weight_ratio))

    def compute_model_cross_term(self) -> Array:
        """Return zeros, because the bias is defined as the total minus the variance effect."""
        return np.zeros(len(self.moments.points))

    def compute_vote_terms(self) -> None:
        """Return None, because Domingos's terms exist only for 0-1 loss."""

    @cached_property
    def _sampling_errors(self) -> tuple[Array, Array]:
        return self.scores.compute_sampling_errors()

    @cached_property
    def _overall_gap(self) -> Gap:
        return self.scores.compute_gap(self.moments.points.subsets[0])

    def _estimate_total(self, losses: Array, subset: Subset) -> Estimate:
        """Return the total of ``subset`` from ``losses``, of shape (repeats, folds).

        A few repeats can agree by chance, so the bounds allow for one more row changing.
        """
        points = self.moments.points
        repeat_count, fold_count = losses.shape
        value = float(losses.sum()) / repeat_count
        row_error_loss = self.scores.row_error_loss
        if row_error_loss is not None:
            margin = row_error_loss * (points.subsets[0].weight / (subset.weight * repeat_count))
            rare_event_margin = (margin, margin)
        else:
            rare_event_margin = self._convert_squared_total(value, subset).rare_event_margin
        systematic_error = {}
        if self.shortfalls is not None:
            _, level_margin = self._convert_squared_total(value, subset).systematic_error["fits"]
            systematic_error["fits"] = (0.0, level_margin)
        total = Estimate(
            value=value,
            errors={"repeats": compute_deviations(losses.sum(axis=1))},
            positive=True,
            rare_event_margin=rare_event_margin,
            systematic_error=systematic_error,
        )
        if fold_count == 1:
            return total
        # Single folds overstate the error, since their rows differ, but have more degrees of
        # freedom than the repeats. The narrower bounds apply.
        by_fold = replace(total, errors={"fits": compute_deviations(losses.ravel() * fold_count)})
        return replace(total, floor=by_fold, ceiling=by_fold)

    def _convert_squared_total(self, value: float, subset: Subset) -> Estimate:
        """Return the total squared distance of ``subset``, rescaled to the metric's ``value``."""
        moments = self.moments
        summed_loss = moments.points.compute_mean(
            moments.observed[subset.row_indices], subset.row_indices
        )
        estimator = self._create_subset_estimator(subset)
        total = estimator.estimate_total(summed_loss / moments.repeat_count, uses_truth=False)
        return self._convert_to_metric(total, value)

    def _estimate_effect(self, subset: Subset) -> tuple[Estimate, float]:
        """Return the variance effect on ``subset``, and its ratio to the gap."""
        gap = self._overall_gap if subset.per is None else self.scores.compute_gap(subset)
        spread = self._create_subset_estimator(subset).spread
        if gap.value > 0 or spread.value == 0:
            # As a multiple of the spread, the gap inherits the spread's safeguards.
            estimate = self._convert_to_metric(spread, gap.value)
        elif gap.deviations.any():
            estimate = Estimate(value=gap.value)
        else:
            total = self._estimate_total(self.scores.compute_losses(subset), subset)
            estimate = Estimate(
                value=gap.value, rare_event_margin=(0.0, total.rare_event_margin[1])
            )
        estimate = estimate.add_error_source(gap.source, gap.deviations)
        # Variance can lower a metric that is not convex.
        estimate = replace(estimate, positive=self.scores.is_convex)

        kappa = self.estimate_kappa(subset)
        if kappa is None:
            return estimate.scale(self._ddof_factor), self._ddof_factor
        if estimate.value >= 0:
            return kappa.scale_spread(estimate), kappa.value
        return estimate.scale(kappa.value), kappa.value

    def _convert_to_metric(self, squared: Estimate, value: float) -> Estimate:
        """Rescale the squared-distance estimate ``squared`` to the metric's ``value``.

        Unless both are positive, the factor is the ratio of their losses for a constant prediction.
        """
        if squared.value > 0 and value > 0:
            return squared.scale(value / squared.value)
        squared_constant_loss = self.moments.points.constant_loss
        factor = self.scores.constant_loss / squared_constant_loss if squared_constant_loss else 0.0
        return replace(squared.scale(factor), value=value)


def _split_loss(losses: Array, gaps: Array, gap_factor: float) -> dict[str, Array]:
    """Split ``losses`` into terms, of which the variance effect is ``gap_factor * gaps``."""
    return {"bias": losses - gap_factor * gaps, "variance": gap_factor * gaps, "total": losses}
