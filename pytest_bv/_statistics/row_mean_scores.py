"""Scores under a metric that is a mean of per-row losses: pinball loss and absolute error."""

from functools import cached_property

import numpy as np

from .._types import Array
from .estimates import compute_deviations
from .evaluation_set import ALL_ROWS, EvaluationSet, Subset
from .losses.metrics import Pinball
from .metric_scores import Gap, MetricScores


class RowMeanScores(MetricScores):
    """Applies Welford's update at each point, with Jensen's gap in place of the sum of squares."""

    metric: Pinball
    is_convex = True

    def __init__(self, metric: Pinball, points: EvaluationSet, fold_count: int) -> None:
        super().__init__(metric, points, fold_count)
        self._mean_residuals = np.zeros(points.labels.shape)
        self._summed_losses = np.zeros(len(points))
        self._summed_gaps = np.zeros(len(points))
        #: Per fit and subset: the weighted sum of its losses, and of its increments to the gap.
        self._loss_scores: list[Array] = []
        self._gap_scores: list[Array] = []

    @cached_property
    def constant_loss(self) -> float:
        """The loss of predicting the metric's quantile of the targets."""
        best_constant = self._compute_target_quantiles(np.array([self.metric.quantile]))
        return self.metric.compute_loss(self._targets, best_constant, self._points.weights)

    def add_fit(self, prediction: Array, row_indices: Array | slice) -> None:
        """Add one fit's ``prediction`` for the points at ``row_indices``."""
        repeat_number = self.repeat_count + 1
        residuals = self._targets[row_indices] - prediction
        old_mean = self._mean_residuals[row_indices]
        new_mean = old_mean + (residuals - old_mean) / repeat_number
        losses = self.metric.compute_row_losses(residuals)
        increments = (
            losses
            + (repeat_number - 1) * self.metric.compute_row_losses(old_mean)
            - repeat_number * self.metric.compute_row_losses(new_mean)
        )
        # The loss is linear on each side of the label, so these increments are rounding error.
        increments[(residuals * old_mean >= 0).all(axis=1)] = 0
        self._mean_residuals[row_indices] = new_mean
        self._summed_losses[row_indices] += losses
        self._summed_gaps[row_indices] += increments
        self._loss_scores.append(self._points.sum_by_subset(losses, row_indices))
        self._gap_scores.append(self._points.sum_by_subset(increments, row_indices))
        self._fit_count += 1

    def compute_losses(self, subset: Subset) -> Array:
        """Return each fit's contribution to the loss on ``subset``, of shape (repeats, folds)."""
        return _select_contributions(self._loss_scores, subset).reshape(-1, self._fold_count)

    def compute_gap(self, subset: Subset) -> Gap:
        """Return the gap on ``subset``, the mean increment of the fits after the first repeat."""
        contributions = _select_contributions(self._gap_scores, subset)
        increments = contributions[self._fold_count :] * self._fold_count
        return Gap(float(increments.mean()), compute_deviations(increments), "fits")

    def compute_pointwise(self, row_indices: Array | slice) -> tuple[Array, Array]:
        """Return the mean loss and the gap at each of ``row_indices``."""
        losses = self._summed_losses[row_indices] / self.repeat_count
        gaps = self._summed_gaps[row_indices] / (self.repeat_count - 1)
        return losses, gaps

    def compute_sampling_errors(self) -> tuple[Array, Array]:
        """Return the deviations of the loss, and of the gap, due to the sampling of points."""
        losses, gaps = self.compute_pointwise(ALL_ROWS)
        return (
            self._points.compute_sampling_errors(losses),
            self._points.compute_sampling_errors(gaps),
        )


def _select_contributions(scores: list[Array], subset: Subset) -> Array:
    """Return each fit's contribution to the mean on ``subset``, from its per-subset ``scores``."""
    return np.array([sums[subset.column] / subset.weight for sums in scores])
