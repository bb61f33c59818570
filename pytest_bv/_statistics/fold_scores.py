"""Scores under a metric that can only be evaluated on a whole set of rows, such as a scorer."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from .._errors import BVError
from .._types import Array
from .estimates import compute_deviations
from .evaluation_set import ALL_ROWS, EvaluationSet, Subset
from .losses.metrics import Metric
from .metric_scores import Gap, MetricScores

#: The maximum number of blocks of points from which the sampling error is estimated.
_MAX_BLOCK_COUNT = 10
#: The number of initial repeats that are also scored on each block.
_BLOCK_SCORED_REPEAT_COUNT = 20
#: The number of most frequent classes that are tried as the best constant prediction.
_CONSTANT_CLASS_COUNT = 10
#: The levels of the target quantiles that are tried as the best constant prediction.
_CONSTANT_QUANTILE_LEVELS = np.linspace(0.05, 0.95, 19)


class FoldScores(MetricScores):
    """Scores each fit on its own fold for the total, as `cross_val_score` does.

    The gap instead compares whole repeats with their mean prediction. Within a fold, the mean
    prediction at one row has been trained on the other rows and the fit has not, which would
    penalize the mean as much as variance penalizes the fit. Slices are scored on whole repeats too,
    because they are small.
    """

    def __init__(self, metric: Metric, points: EvaluationSet, fold_count: int) -> None:
        super().__init__(metric, points, fold_count)
        self._repeat_predictions: Array = np.empty(0)
        self._mean_predictions: Array = np.empty(0)
        self._first_repeat_folds: list[Array | slice] = []
        self._current_folds: list[Array | slice] = []
        self._fit_losses: list[float] = []
        #: Per fit, the weight of its fold, or 0 if its loss is undefined.
        self._fit_weights: list[float] = []
        #: Per repeat, the loss of each subset by its column.
        self._subset_losses: list[dict[int, float]] = []
        #: Per initial repeat, the loss of each block.
        self._block_losses: list[list[float]] = []

    def add_fit(self, prediction: Array, row_indices: Array | slice) -> None:
        """Add one fit's ``prediction`` for the points at ``row_indices``."""
        if not self._fit_count:
            shape = (len(self._points), prediction.shape[1])
            self._repeat_predictions = np.empty(shape, prediction.dtype)
        self._current_folds.append(row_indices)
        self._repeat_predictions[row_indices] = prediction
        loss = self._compute_loss(self._repeat_predictions, row_indices)
        self._fit_losses.append(self.metric.check_reported_loss(loss))
        self._fit_weights.append(0.0 if np.isnan(loss) else self._sum_weights(row_indices))
        self._fit_count += 1
        if self._fit_count % self._fold_count == 0:
            self._finish_repeat()

    def compute_losses(self, subset: Subset) -> Array:
        """Return the contributions to the loss: per fit for all points, or else per repeat."""
        if subset.per is None:
            return self._weight_by_fold(np.array(self._fit_losses))
        return self._get_repeat_losses(subset)[:, None]

    def compute_gap(self, subset: Subset) -> Gap:
        """Return the gap on ``subset``, from whole repeats and their mean prediction."""
        repeat_losses = self._get_repeat_losses(subset)
        mean_prediction_loss = self._compute_loss(self._mean_predictions, subset.row_indices)
        gaps = (repeat_losses - mean_prediction_loss) * self.repeat_count / (self.repeat_count - 1)
        if repeat_losses.any():
            # A metric that sums over rows is larger on a whole repeat than on a fold.
            gaps *= self.compute_losses(subset).sum() / repeat_losses.sum()
        return Gap(float(gaps.mean()), compute_deviations(gaps), "repeats")

    def compute_sampling_errors(self) -> tuple[Array, Array]:
        """Return the deviations of the loss and of the gap, over disjoint blocks of points."""
        losses = np.mean(self._block_losses, axis=0)
        gaps = np.zeros(len(losses))
        if self.metric.split == "effect":
            gaps = losses - self._compute_block_losses(self._mean_predictions)
        is_defined = ~np.isnan(losses)
        losses = losses[is_defined]
        # A metric that sums over rows is smaller on a block than on a fold, and so are its errors.
        total = float(self.compute_losses(self._points.subsets[0]).sum(axis=1).mean())
        factor = max(total / losses.mean(), 1) if losses.any() else 1
        return factor * compute_deviations(losses), factor * compute_deviations(gaps[is_defined])

    def compute_pooled_loss(self, row_indices: Array) -> float:
        """Return the metric on ``row_indices`` together, or NaN if it is undefined there.

        The predictions are the mean of the repeats or, if they can't be averaged, the first.
        """
        predictions = self._mean_predictions.astype(self._repeat_predictions.dtype, copy=False)
        return self._compute_loss(predictions, row_indices)

    @cached_property
    def constant_loss(self) -> float:
        """The lowest loss of the candidate constants, scored on the folds of the first repeat."""
        folds = self._first_repeat_folds
        candidate_losses = []
        for constant in self._iter_candidate_constants():
            # Some metrics, such as a correlation, are undefined for a constant.
            with suppress(BVError):
                predictions = np.broadcast_to(constant, self._repeat_predictions.shape)
                losses = np.array([self._compute_loss(predictions, fold) for fold in folds])
                losses = self._adjust_for_missing_classes(losses, predictions, folds)
                candidate_losses.append(float(self._weight_by_fold(losses).sum()))
        return min((loss for loss in candidate_losses if loss >= 0), default=0.0)

    @cached_property
    def row_error_loss(self) -> float | None:
        """The loss that one wrong row adds to a perfect prediction of labels or scores.

        It is the larger of mistaking the rarest class for the most frequent, and the reverse.
        """
        if self.metric.response in ("numbers", "probabilities"):
            return None
        weights = self._points.weights
        row_indices = np.arange(len(self._targets)) if weights is None else np.flatnonzero(weights)
        labels = self._targets[row_indices, 0]
        classes, counts = np.unique(labels, return_counts=True)
        classes_by_frequency = classes[np.argsort(counts, kind="stable")]
        rare_row = row_indices[np.argmax(labels == classes_by_frequency[0])]
        frequent_row = row_indices[np.argmax(labels == classes_by_frequency[-1])]
        perfect = self._targets if self.metric.response == "labels" else self._points.labels
        losses = [self._compute_loss(perfect.copy(), ALL_ROWS)]
        for row, source_row in ((rare_row, frequent_row), (frequent_row, rare_row)):
            predictions = perfect.copy()
            predictions[row] = perfect[source_row]
            losses.append(self._compute_loss(predictions, ALL_ROWS))
        return float(np.nan_to_num(max(losses) - losses[0]))

    def _finish_repeat(self) -> None:
        """Score the repeat that has just been completed, and update the mean prediction."""
        self._check_loss_is_defined()
        predictions = self._repeat_predictions
        fold_losses = np.array(self._fit_losses[-self._fold_count :])
        fold_losses = self._adjust_for_missing_classes(
            fold_losses, predictions, self._current_folds
        )
        self._fit_losses[-self._fold_count :] = map(self.metric.check_reported_loss, fold_losses)
        if self.repeat_count == 1:
            self._mean_predictions = predictions.astype(float)
            self._first_repeat_folds = self._current_folds
        elif self.metric.split == "effect":
            self._mean_predictions += (predictions - self._mean_predictions) / self.repeat_count
        self._subset_losses.append(self._compute_subset_losses(predictions))
        if self.repeat_count <= _BLOCK_SCORED_REPEAT_COUNT:
            self._block_losses.append(self._compute_block_losses(predictions))
        self._current_folds = []

    def _check_loss_is_defined(self) -> None:
        """Raise `BVError` if the metric is undefined on all points or on every fold of a repeat."""
        has_defined_fold = any(self._fit_weights[-self._fold_count :])
        if has_defined_fold and self._points.subsets[0].column not in self._undefined_columns:
            return
        if self.metric.response == "numbers":
            cause_and_remedy = "have one value of y. Evaluate each fit on more rows."
        else:
            cause_and_remedy = "lack a class. Pass a test= that contains every class."
        raise BVError(
            f"loss={self.metric.name!r} is undefined, because the test rows of each fit "
            f"{cause_and_remedy}"
        )

    def _compute_loss(self, predictions: Array, row_indices: Array | slice) -> float:
        """Return the metric of ``predictions[row_indices]``, or NaN if it is undefined there."""
        weights = None if self._points.weights is None else self._points.weights[row_indices]
        targets = self._targets[row_indices]
        if not len(targets) or (weights is not None and not weights.any()):
            return np.nan
        # With one class per output there is nothing to rank, yet average precision gives a score.
        if self.metric.is_rank_based and self._count_classes(row_indices) == targets.shape[1]:
            return np.nan
        return self.metric.compute_loss(targets, predictions[row_indices], weights)

    def _compute_subset_losses(self, predictions: Array) -> dict[int, float]:
        """Return the loss of a whole repeat's ``predictions``, by the column of each subset.

        The loss on all points is included only if the gap needs it.
        """
        overall, *slices = self._points.subsets
        losses = {
            subset.column: self.metric.check_reported_loss(
                self._compute_loss(predictions, subset.row_indices)
            )
            for subset in slices
        }
        losses |= dict.fromkeys(self._undefined_columns, np.nan)
        if self.metric.split == "effect":
            if self._fold_count > 1:
                losses[overall.column] = self._compute_loss(predictions, ALL_ROWS)
            else:
                losses[overall.column] = self._fit_losses[-1]
        return losses

    def _compute_block_losses(self, predictions: Array) -> list[float]:
        return [self._compute_loss(predictions, block) for block in self._blocks]

    def _get_repeat_losses(self, subset: Subset) -> Array:
        return np.array([losses[subset.column] for losses in self._subset_losses])

    def _weight_by_fold(self, fit_values: Array) -> Array:
        """Return each fit value's contribution to its repeat's mean, as (repeats, folds)."""
        weights = np.reshape(self._fit_weights[: len(fit_values)], (-1, self._fold_count))
        weighted = np.where(weights > 0, fit_values.reshape(weights.shape), 0) * weights
        return np.asarray(weighted / weights.sum(axis=1, keepdims=True))

    def _adjust_for_missing_classes(
        self, losses: Array, predictions: Array, folds: list[Array | slice]
    ) -> Array:
        """If one of ``folds`` lacks a class, rescale their ``losses`` to average the pooled loss.

        On such a fold, recall is 0 for a perfect model and balanced accuracy is 1 for a constant.
        Pooling the counts of all ``predictions`` avoids that (Forman and Scholz, 2010).
        """
        if self.metric.response != "labels":
            return losses
        if all(self._count_classes(fold) == self._class_count for fold in folds):
            return losses
        pooled_loss = self._compute_loss(predictions, ALL_ROWS)
        # A metric that sums over rows changes when they are duplicated, and needs no adjustment.
        duplicated_rows = np.tile(np.arange(len(predictions)), 2)
        if not np.isclose(pooled_loss, self._compute_loss(predictions, duplicated_rows)):
            return losses
        weights = np.array([self._sum_weights(fold) for fold in folds]) * ~np.isnan(losses)
        if not weights.any():
            return losses
        mean_loss = np.average(np.nan_to_num(losses), weights=weights)
        return np.asarray(losses * pooled_loss / mean_loss if mean_loss else losses + pooled_loss)

    def _sum_weights(self, row_indices: Array | slice) -> float:
        """Return the total weight of the points at ``row_indices``."""
        if self._points.weights is None:
            return len(self._targets[row_indices])
        return float(self._points.weights[row_indices].sum())

    def _count_classes(self, row_indices: Array | slice) -> int:
        """Return the number of classes with weight among ``row_indices``, summed over outputs."""
        targets = self._targets[row_indices]
        if self._points.weights is not None:
            targets = targets[self._points.weights[row_indices] > 0]
        return sum(len(np.unique(column)) for column in targets.T)

    @cached_property
    def _class_count(self) -> int:
        return self._count_classes(ALL_ROWS)

    @cached_property
    def _undefined_columns(self) -> list[int]:
        """The columns of subsets on which a metric on labels is meaningless, even if finite."""
        if self.metric.response != "labels":
            return []
        subsets = self._points.subsets
        return [subset.column for subset in subsets if self._is_missing_required_class(subset)]

    def _is_missing_required_class(self, subset: Subset) -> bool:
        """Return whether ``subset`` lacks a class without which the metric can't rank models."""
        class_count = self._count_classes(subset.row_indices)
        output_count = self._targets.shape[1]
        if class_count == output_count * self._points.loss.class_count:
            return False
        if subset.per is None and class_count == output_count:
            # A constant would have a perfect balanced accuracy.
            return True
        # Without a positive row, recall is the same for the true labels as for any constant.
        perfect_loss = self._compute_loss(self._targets, subset.row_indices)
        return all(
            self._compute_loss(np.broadcast_to(constant, self._targets.shape), subset.row_indices)
            == perfect_loss
            for constant in self._iter_candidate_constants()
        )

    @cached_property
    def _blocks(self) -> list[Array]:
        """The row indices of disjoint blocks: whole sampling units, or else stratified by class."""
        points = self._points
        block_count = _MAX_BLOCK_COUNT
        order = np.random.default_rng(0).permutation(len(points))
        if self.metric.response != "numbers":
            classes = self._targets[:, 0]
            rarest_class_size = int(np.unique(classes, return_counts=True)[1].min())
            block_count = min(block_count, max(2, rarest_class_size))
            order = order[np.argsort(classes[order], kind="stable")]
        if points.units is None:
            return [np.sort(order[block::block_count]) for block in range(block_count)]
        return [np.flatnonzero(points.units % block_count == block) for block in range(block_count)]

    def _iter_candidate_constants(self) -> Iterator[Array]:
        """Yield candidates for the best constant: frequent classes, or the mean and quantiles."""
        points = self._points
        if self.metric.response == "labels":
            counts = np.bincount(self._targets.ravel(), minlength=points.loss.class_count)
            yield from map(np.asarray, np.argsort(-counts, kind="stable")[:_CONSTANT_CLASS_COUNT])
            return
        yield np.average(points.labels, axis=0, weights=points.weights)
        if self.metric.response == "numbers":
            yield from self._compute_target_quantiles(_CONSTANT_QUANTILE_LEVELS)
