"""What the spread and the total lack when rare levels have been absent from too few fits.

Suppose that a row's prediction moves by a divergence D in the fits that lack its level, which have
probability q. That adds q(1 - q) D to the row's spread. If k of R repeats have lacked the level,
the estimate holds k(R - k) / R(R - 1) times D instead. The difference has an expectation of zero,
so it cancels over many levels, and remains where a few levels with a large D were never absent.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .evaluation_set import EvaluationSet
from .moments import RunningMoments


class Shortfalls(NamedTuple):
    """The expected minus the observed effect of absent levels, as `sum_by_subset` returns it."""

    spread: Array
    total: Array


class LevelAbsences:
    """Accumulates the predictions of the fits that lack a level, at the ``points`` that have it.

    ``row_indices`` and ``level_indices`` are aligned, with one entry per occurrence of a level.
    """

    def __init__(self, points: EvaluationSet, row_indices: Array, level_indices: Array) -> None:
        self._points = points
        self._row_indices = row_indices
        self._level_indices = level_indices
        #: Per occurrence, the number of repeats that lacked its level.
        self._absence_counts = np.zeros(len(row_indices))
        #: Whether the sums hold a diagnostic fit, which the first such repeat replaces.
        self._has_diagnostic = np.zeros(len(row_indices), dtype=bool)
        self._dual_sums = np.zeros((len(row_indices), points.labels.shape[1]))
        self._loss_sums = np.zeros(len(row_indices))

    def add_fit(self, predictions: Array, row_indices: Array | None, level_counts: Array) -> None:
        """Add a repeat's encoded ``predictions`` for ``row_indices``, or for all points if None.

        ``level_counts`` has the number of its training rows with each level.
        """
        occurrence_indices = np.flatnonzero(level_counts[self._level_indices] == 0)
        positions = self._row_indices[occurrence_indices]
        if row_indices is not None and len(positions):
            position_by_row = np.full(len(self._points), -1)
            position_by_row[row_indices] = np.arange(len(row_indices))
            positions = position_by_row[positions]
            occurrence_indices = occurrence_indices[positions >= 0]
            positions = positions[positions >= 0]
        if len(positions):
            duals, losses = self._evaluate_predictions(predictions[positions], occurrence_indices)
            first_indices = occurrence_indices[self._absence_counts[occurrence_indices] == 0]
            self._dual_sums[first_indices] = 0
            self._loss_sums[first_indices] = 0
            self._dual_sums[occurrence_indices] += duals
            self._loss_sums[occurrence_indices] += losses
            self._absence_counts[occurrence_indices] += 1

    def add_diagnostic_fit(self, predictions: Array, occurrence_indices: Array) -> None:
        """Add the encoded ``predictions`` at ``occurrence_indices`` of a fit without their levels."""
        with np.errstate(over="ignore", invalid="ignore"):
            duals, losses = self._evaluate_predictions(predictions, occurrence_indices)
        is_used = (self._absence_counts[occurrence_indices] == 0) & np.isfinite(losses)
        used_indices = occurrence_indices[is_used]
        self._dual_sums[used_indices] = duals[is_used]
        self._loss_sums[used_indices] = losses[is_used]
        self._has_diagnostic[used_indices] = True

    def compute_shortfalls(
        self, moments: RunningMoments, probabilities: Array, weights: Array
    ) -> Shortfalls | None:
        """Return the shortfalls of ``moments``, or None if no occurrence has a measured change.

        Each occurrence's level is absent with its entry in ``probabilities``, and its part in the
        shortfalls is multiplied by its entry in ``weights``.
        """
        loss = self._points.loss
        repeat_count = moments.repeat_count
        is_measured = self._has_diagnostic | (self._absence_counts > 0)
        is_used = is_measured & (self._absence_counts < repeat_count) & (weights > 0)
        if not is_used.any():
            return None
        row_indices = self._row_indices[is_used]
        probabilities = probabilities[is_used]
        absent_counts = self._absence_counts[is_used]
        present_counts = repeat_count - absent_counts

        summed_counts = np.maximum(absent_counts, 1)
        absent_duals = self._dual_sums[is_used] / summed_counts[:, None]
        absent_losses = self._loss_sums[is_used] / summed_counts
        present_dual_sums = moments.dual_sum[row_indices] - absent_counts[:, None] * absent_duals
        present_loss_sums = moments.truth_loss[row_indices] - absent_counts * absent_losses
        divergences = loss.compute_divergence(
            loss.to_primal(present_dual_sums / present_counts[:, None]),
            loss.to_primal(absent_duals),
        )
        loss_changes = absent_losses - present_loss_sums / present_counts

        observed_variances = absent_counts * present_counts / (repeat_count * (repeat_count - 1))
        spreads = (probabilities * (1 - probabilities) - observed_variances) * divergences
        totals = (probabilities - absent_counts / repeat_count) * loss_changes
        return Shortfalls(
            self._points.sum_by_subset(spreads * weights[is_used], row_indices),
            self._points.sum_by_subset(totals * weights[is_used], row_indices),
        )

    def _evaluate_predictions(
        self, predictions: Array, occurrence_indices: Array
    ) -> tuple[Array, Array]:
        """Return the duals and losses of ``predictions``, as `RunningMoments` sums them."""
        points = self._points
        loss = points.loss
        row_indices = self._row_indices[occurrence_indices]
        labels = points.labels[row_indices]
        relative = loss.to_relative(predictions, labels)
        if points.truth is None:
            return loss.to_dual(relative), loss.compute_observed_loss(labels, relative)
        truth = loss.to_relative(points.truth[row_indices], labels)
        return loss.to_dual(relative), loss.compute_divergence(truth, relative)
