"""The interface for accumulating a metric's value for each fit and for the mean prediction."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np

from .._types import Array
from .evaluation_set import EvaluationSet, Subset
from .losses.metrics import Metric


class Gap(NamedTuple):
    """The mean loss of R repeats minus the loss of their mean prediction, times R / (R - 1).

    ``deviations`` are its errors, and ``source`` is their key in `Estimate.errors`.
    """

    value: float
    deviations: Array
    source: Literal["fits", "repeats"]


class MetricScores(ABC):
    """Accumulates ``metric`` on ``points``, fit by fit, in repeats of ``fold_count`` fits."""

    #: Whether the metric is convex in the prediction, so that the gap can't be negative.
    is_convex = False

    def __init__(self, metric: Metric, points: EvaluationSet, fold_count: int) -> None:
        self.metric = metric
        self._points = points
        self._fold_count = fold_count
        self._targets = decode_targets(points)
        self._fit_count = 0

    @property
    def repeat_count(self) -> int:
        """The number of completed repeats."""
        return self._fit_count // self._fold_count

    @property
    @abstractmethod
    def constant_loss(self) -> float:
        """The loss of the best constant prediction."""

    @property
    def row_error_loss(self) -> float | None:
        """The loss that one wrong row can add, for a metric on labels or scores. Otherwise None."""
        return None

    @abstractmethod
    def add_fit(self, prediction: Array, row_indices: Array | slice) -> None:
        """Add one fit's ``prediction`` for the points at ``row_indices``."""

    @abstractmethod
    def compute_losses(self, subset: Subset) -> Array:
        """Return each fit's contribution to the loss on ``subset``, of shape (repeats, folds).

        There is one column if the folds are scored together. The entries are NaN if the metric is
        undefined on the subset's labels.
        """

    @abstractmethod
    def compute_gap(self, subset: Subset) -> Gap:
        """Return the loss on ``subset`` that averaging the repeats' predictions would save."""

    @abstractmethod
    def compute_sampling_errors(self) -> tuple[Array, Array]:
        """Return the deviations of the loss, and of the gap, due to the sampling of points."""

    def compute_pointwise(self, row_indices: Array | slice) -> tuple[Array, Array] | None:
        """Return the loss and the gap at ``row_indices``, if the metric is a mean over rows."""
        return None

    def _compute_target_quantiles(self, levels: Array) -> Array:
        """Return the weighted quantiles of the targets, of shape (``levels``, outputs).

        This is the inverted CDF. `np.quantile` with that method is slower, and picks the adjacent
        value in some cases where a level falls exactly on a step.
        """
        weights = self._points.weights
        if weights is None:
            weights = np.ones(len(self._targets))
        quantiles = []
        for column in self._targets.T:
            order = np.argsort(column)
            cumulative_weights = weights[order].cumsum()
            ranks = np.searchsorted(cumulative_weights, levels * cumulative_weights[-1])
            quantiles.append(column[order[ranks]])
        return np.column_stack(quantiles)


def decode_targets(points: EvaluationSet) -> Array:
    """Return the labels of ``points`` as metrics take them: a number or class index per output."""
    loss = points.loss
    if loss.response == "numbers":
        return points.labels
    indicators = points.labels.reshape(len(points), loss.output_count, -1)
    # Decision scores for two classes have a single column, which is 1 for the second class.
    is_one_hot = indicators.shape[2] == loss.class_count
    class_indices = indicators.argmax(axis=2) if is_one_hot else indicators[..., 0]
    return np.asarray(class_indices, dtype=np.intp)
