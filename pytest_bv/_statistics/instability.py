"""The standard deviation of each point's prediction over training sets, and quantiles of it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._types import Array
from .estimates import ALPHA, Estimate, Interval, compute_deviations
from .evaluation_set import ALL_ROWS

#: The number of batches of repeats that the jackknife leaves out in turn.
_JACKKNIFE_BATCH_COUNT = 8
#: The maximum number of points that the jackknife tracks.
_MAX_JACKKNIFE_POINTS = 2000


def compute_weighted_quantile(values: Array, level: float, weights: Array | None = None) -> float:
    """Return the linearly interpolated ``level`` quantile of ``values``, under ``weights``.

    A value's position is the fraction of the other values' weight that lies below it, so equal
    weights give NumPy's default quantile. `np.quantile` itself doesn't interpolate with weights.
    """
    if weights is None:
        return float(np.quantile(values, level))
    order = np.argsort(np.where(weights > 0, values, np.inf))[: np.count_nonzero(weights)]
    if len(order) == 1:
        return float(values[order[0]])
    sorted_weights = weights[order]
    weight_below = np.cumsum(sorted_weights) - sorted_weights
    weight_above = np.cumsum(sorted_weights[::-1])[::-1] - sorted_weights
    positions = weight_below / np.maximum(weight_below + weight_above, 1e-300)
    return float(np.interp(level, positions, values[order]))


class BatchedSums:
    """The sum and sum of squares of each predicted value, in ``batch_count`` batches of repeats.

    The first repeat's prediction is subtracted, so that a large offset costs no precision.
    """

    def __init__(self, point_count: int, column_count: int, batch_count: int = 1) -> None:
        self._first_predictions = np.zeros((point_count, column_count))
        self._sums = np.zeros((batch_count, 2, point_count, column_count))
        self._repeat_counts = np.zeros(batch_count)

    @property
    def repeat_count(self) -> int:
        """The number of repeats that have been started."""
        return int(self._repeat_counts.sum())

    def add_fit(self, predictions: Array, row_indices: Array | slice, repeat_index: int) -> None:
        """Add the ``predictions`` for ``row_indices`` of a fit of repeat ``repeat_index``."""
        if repeat_index == 0:
            self._first_predictions[row_indices] = predictions
        earlier_repeat_count, batch = divmod(repeat_index, len(self._repeat_counts))
        self._repeat_counts[batch] = earlier_repeat_count + 1
        differences = predictions - self._first_predictions[row_indices]
        self._sums[batch, 0, row_indices] += differences
        self._sums[batch, 1, row_indices] += np.square(differences)

    def compute_variances(self, excluded_batch: int | None = None) -> Array:
        """Return each value's sample variance over the repeats outside ``excluded_batch``."""
        is_included = np.arange(len(self._repeat_counts)) != excluded_batch
        sums, squares = self._sums[is_included].sum(axis=0)
        count = self._repeat_counts[is_included].sum()
        return np.asarray(np.maximum(squares - np.square(sums) / count, 0) / (count - 1))


class ShapeUncertainty(NamedTuple):
    """The jackknife's error of a shape factor, which is a quantile divided by a root mean square.

    ``factor`` is an estimate of 1 that carries the relative random error.
    """

    factor: Estimate
    relative_bias: float


class QuantileJackknife:
    """Tracks a sample of the points, to estimate the error of a quantile of their deviations."""

    def __init__(self, point_count: int, column_count: int, weights: Array | None) -> None:
        row_indices = np.arange(point_count) if weights is None else np.flatnonzero(weights)
        if len(row_indices) > _MAX_JACKKNIFE_POINTS:
            rng = np.random.default_rng(0)
            row_indices = np.sort(rng.choice(row_indices, _MAX_JACKKNIFE_POINTS, replace=False))
        self._row_indices = row_indices
        self._weights = None if weights is None else weights[row_indices]
        self._is_tracked = np.zeros(point_count, dtype=bool)
        self._is_tracked[row_indices] = True
        self.sums = BatchedSums(len(row_indices), column_count, _JACKKNIFE_BATCH_COUNT)

    def add_fit(self, predictions: Array, row_indices: Array | None, repeat_index: int) -> None:
        """Add a fit's ``predictions`` for ``row_indices``, or for all points if None."""
        if row_indices is None:
            self.sums.add_fit(predictions[self._row_indices], ALL_ROWS, repeat_index)
            return
        tracked = np.flatnonzero(self._is_tracked[row_indices])
        sample_indices = np.searchsorted(self._row_indices, row_indices[tracked])
        self.sums.add_fit(predictions[tracked], sample_indices, repeat_index)

    def estimate_shape_factor(self, level: float) -> ShapeUncertainty | None:
        """Return the delete-a-group jackknife's error of the shape factor at quantile ``level``.

        Returns None if there are fewer repeats than batches, or if the quantile is zero.
        """
        if self.sums.repeat_count < _JACKKNIFE_BATCH_COUNT:
            return None
        shape = self._compute_shape(level, None)
        if not shape:
            return None
        leave_one_out = [
            self._compute_shape(level, batch) for batch in range(_JACKKNIFE_BATCH_COUNT)
        ]
        changes = (_JACKKNIFE_BATCH_COUNT - 1) * (np.array(leave_one_out) / shape - 1)
        factor = Estimate(value=1.0, errors={"repeats": compute_deviations(changes)}, positive=True)
        return ShapeUncertainty(factor, float(changes.mean()))

    def _compute_shape(self, level: float, excluded_batch: int | None) -> float:
        """Return the ``level`` quantile of the points' deviations over their root mean square."""
        variances = self.sums.compute_variances(excluded_batch).max(axis=1)
        mean_variance = float(np.average(variances, weights=self._weights))
        if not mean_variance:
            return 0.0
        return math.sqrt(compute_weighted_quantile(variances, level, self._weights) / mean_variance)


@dataclass(frozen=True, kw_only=True, eq=False)
class Instability(Estimate):
    """The ``level`` quantile of the points' standard deviations.

    Its bounds treat it as the square root of ``mean_variance`` times a shape factor.

    Attributes
    ----------
    shape
        The result of `QuantileJackknife.estimate_shape_factor`.
    max_deviation, repeat_count
        The largest standard deviation at any point, and the number of repeats behind it.
    """

    level: float
    mean_variance: Estimate
    shape: ShapeUncertainty | None
    max_deviation: float
    repeat_count: int

    def compute_bounds(self, alpha: float = ALPHA) -> Interval:
        """Return the lower and upper confidence bounds, each with the error rate ``alpha``."""
        variance_bounds = [max(bound, 0.0) for bound in self.mean_variance.compute_bounds(alpha)]
        # Markov's inequality holds for any shape.
        markov_bound = math.sqrt(variance_bounds[1] / (1 - self.level))
        if self.value == 0 and self.max_deviation > 0:
            # Points that have been constant may all jump as far as any has, too rarely to have been
            # observed. A jump of J with probability p has a deviation of J √p, and at most J / 2.
            jump_probability = -math.log(alpha) / self.repeat_count
            jump_bound = 2 * self.max_deviation * math.sqrt(jump_probability)
            return Interval(0.0, min(markov_bound, jump_bound))
        if self.shape is None or self.value == 0:
            return Interval(0.0, markov_bound)
        shape_bounds = self.shape.factor.compute_bounds(alpha)
        log_downward, log_upward = (
            math.hypot(_to_log(variance / self.mean_variance.value) / 2, _to_log(shape))
            for variance, shape in zip(variance_bounds, shape_bounds, strict=True)
        )
        log_downward += max(self.shape.relative_bias, 0)
        log_upward += max(-self.shape.relative_bias, 0)
        with np.errstate(over="ignore"):
            high = self.value * float(np.exp(log_upward))
        return Interval(self.value * math.exp(-log_downward), min(high, markov_bound))

    def compute_margins(self, target: float | None = None) -> dict[str, float]:
        """Return each error source's contribution to the width of the bounds near ``target``."""
        if self.shape is None or self.value == 0:
            # Markov's bound needs a precise variance and the shape needs repeats, so they tie.
            margins = self.mean_variance.compute_margins()
            shape_margin = math.hypot(*margins.values()) or 1.0
        else:
            variance = self.mean_variance.value
            variance_target = None if target is None else variance * (target / self.value) ** 2
            # The relative error of a square root is half that of its argument.
            slope = self.value / (2 * variance)
            margins = {
                source: slope * margin
                for source, margin in self.mean_variance.compute_margins(variance_target).items()
            }
            relative_margin = self.shape.factor.compute_margins()["repeats"]
            shape_margin = self.value * (relative_margin + abs(self.shape.relative_bias))
        return {**margins, "repeats": math.hypot(margins.get("repeats", 0), shape_margin)}


def _to_log(ratio: float) -> float:
    """Return the natural logarithm of ``ratio``, or -inf if it is not positive."""
    return math.log(ratio) if ratio > 0 else -math.inf
