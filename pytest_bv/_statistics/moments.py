"""Running sums over fits, in memory proportional to points plus fits, not to their product."""

from enum import IntEnum

import numpy as np

from .._types import Array
from .array_ops import add_to_rows, get_rows, iter_row_blocks, set_rows
from .evaluation_set import EvaluationSet
from .safeguards import TRACKED_REPEAT_COUNT


class Score(IntEnum):
    """The index of each quantity in a fit's scores."""

    #: The loss against the labels.
    OBSERVED_LOSS = 0
    #: The loss against the true function, or against the labels if it is unknown.
    TRUTH_LOSS = 1
    #: The increment to the summed divergence of the predictions from their centre.
    SPREAD = 2
    #: The divergence from the centre of the earlier fits. Only non-quadratic losses use it.
    DIVERGENCE = 3
    #: The observed loss minus the mean loss of the other repeats on the same rows.
    EXCESS_LOSS = 4


class RunningMoments:
    """Accumulates per-point sums and per-fit scores from predictions, one fit at a time.

    A repeat consists of ``fold_count`` fits, and predicts each of ``points`` once. ``truth``,
    ``mean`` and ``dual_sum`` are in the coordinates of `Loss.to_relative`.

    Attributes
    ----------
    scores
        Per fit, weighted sums of shape (`Score`, subsets), from which the bounds are computed.
    mean
        Each point's mean prediction, in dual coordinates.
    dual_sum
        Each point's summed dual prediction. It is accumulated independently of ``mean``, so that
        the cross term is measured and not zero by construction.
    spread
        Each point's summed divergence of its predictions from their centre.
    observed, truth_loss
        Each point's summed loss against the label, and against the true function.
    max_loss_jumps
        Each point's largest change in loss between repeats. None under 0-1 loss.
    max_divergences
        Each point's largest divergence from the centre of its earlier predictions. None under a
        quadratic loss, where the sample variance of the scores reflects it.
    """

    def __init__(self, points: EvaluationSet, fold_count: int = 1) -> None:
        self.points = points
        self.fold_count = fold_count
        self.scores: list[Array] = []
        self.truth = points.truth
        if self.truth is not None:
            self.truth = points.loss.to_relative(self.truth, points.labels)
        self.mean = np.zeros(points.labels.shape)
        self.dual_sum = np.zeros(points.labels.shape)
        self.spread = np.zeros(len(points))
        self.observed = np.zeros(len(points))
        self.truth_loss = self.observed if self.truth is None else np.zeros(len(points))
        self.max_loss_jumps = None if points.loss.discrete else np.zeros(len(points))
        self.max_divergences = None if points.loss.quadratic else np.zeros(len(points))
        self._first_repeat_folds: list[Array] = []

    @property
    def repeat_count(self) -> int:
        """The number of completed repeats."""
        return len(self.scores) // self.fold_count

    def add_fit(self, predictions: Array, row_indices: Array | None = None) -> None:
        """Add a fit's encoded ``predictions`` for ``row_indices``, or for all points if None."""
        block_scores = [
            self._add_block(
                predictions[block], block if row_indices is None else row_indices[block]
            )
            for block in iter_row_blocks(*predictions.shape)
        ]
        if row_indices is not None and self.repeat_count == 0:
            self._first_repeat_folds.append(row_indices)
        self.scores.append(np.sum(block_scores, axis=0))
        if len(self.scores) == 2 * self.fold_count:
            self._fill_first_repeat_scores()

    def _fill_first_repeat_scores(self) -> None:
        """Set the scores of the first repeat that are defined only once there is a second one."""
        for scores, fold in zip(self.scores, self._first_repeat_folds, strict=False):
            scores[Score.SPREAD] = self.points.sum_by_subset(self.spread[fold], fold)
            both_repeats_loss = self.points.sum_by_subset(self.observed[fold], fold)
            scores[Score.EXCESS_LOSS] = 2 * scores[Score.OBSERVED_LOSS] - both_repeats_loss

    def _add_block(self, predictions: Array, row_indices: Array | slice) -> list[Array]:
        """Update the sums at ``row_indices``, and return the block's scores in `Score` order."""
        points = self.points
        loss = points.loss
        repeat_number = self.repeat_count + 1
        labels = get_rows(points.labels, row_indices)
        predictions = loss.to_relative(predictions, labels)

        losses = loss.compute_observed_loss(labels, predictions)
        self.observed[row_indices] += losses
        observed_score = points.sum_by_subset(losses, row_indices)
        truth_score = observed_score
        if self.truth is not None:
            truth_losses = loss.compute_divergence(get_rows(self.truth, row_indices), predictions)
            self.truth_loss[row_indices] += truth_losses
            truth_score = points.sum_by_subset(truth_losses, row_indices)

        dual = loss.to_dual(predictions)
        add_to_rows(self.dual_sum, row_indices, dual)
        if repeat_number == 1:
            set_rows(self.mean, row_indices, dual)
            zeros = np.zeros_like(observed_score)
            return [observed_score, truth_score, zeros, zeros, zeros]

        is_tracked = repeat_number <= TRACKED_REPEAT_COUNT
        mean = get_rows(self.mean, row_indices)
        step, increments = loss.compute_welford_update(mean, dual, repeat_number)
        spread_score = points.sum_by_subset(increments, row_indices)
        divergence_score = spread_score
        if self.max_divergences is not None:
            divergences = loss.compute_divergence_from_mean(mean, predictions, dual)
            divergence_score = points.sum_by_subset(divergences, row_indices)
            if is_tracked:
                corrected = divergences * (repeat_number - 1) / repeat_number
                _update_maxima(self.max_divergences, row_indices, corrected)

        summed_losses = self.observed[row_indices]
        # With a single fold, all fits predict the same rows and the excess loss is unused.
        excess_score = observed_score
        if self.fold_count > 1:
            earlier_score = points.sum_by_subset(summed_losses, row_indices) - observed_score
            excess_score = observed_score - earlier_score / (repeat_number - 1)
        if self.max_loss_jumps is not None and is_tracked:
            jumps = loss.compute_loss_jump(step, losses, summed_losses, repeat_number)
            _update_maxima(self.max_loss_jumps, row_indices, jumps)

        set_rows(self.mean, row_indices, np.add(mean, step, out=step))
        self.spread[row_indices] += increments
        return [observed_score, truth_score, spread_score, divergence_score, excess_score]


def _update_maxima(maxima: Array, row_indices: Array | slice, values: Array) -> None:
    """Raise ``maxima[row_indices]`` to ``values`` wherever those are larger."""
    maxima[row_indices] = np.maximum(maxima[row_indices], values)
