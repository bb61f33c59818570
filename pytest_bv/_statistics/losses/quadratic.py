"""The losses that are squared distances between numbers or between decision scores."""

from typing import ClassVar

import numpy as np

from ..._errors import BVError
from ..._types import Array
from ..array_ops import sum_rows
from .base import Loss, Response


class QuadraticLoss(Loss):
    """A scaled squared distance. Its dual map is the identity, which allows faster updates."""

    quadratic = True

    def compute_divergence(self, target: Array, prediction: Array) -> Array:
        return self._compute_squared_norm(target - prediction)

    def to_dual(self, prediction: Array) -> Array:
        return prediction

    def to_primal(self, dual: Array) -> Array:
        return dual

    def compute_inner_product(self, first: Array, second: Array) -> Array:
        return 2 * super().compute_inner_product(first, second)

    def compute_welford_update(self, mean: Array, dual: Array, count: int) -> tuple[Array, Array]:
        step = dual - mean
        step *= 1 / count
        increment = self._compute_squared_norm(step)
        increment *= count * (count - 1)
        return step, increment

    def compute_disagreement(self, first: Array, second: Array) -> Array:
        return self._compute_squared_norm(first - second) / 2

    def _compute_squared_norm(self, difference: Array) -> Array:
        """Return the sum of squares of each row of ``difference``, times `scale`."""
        squares = sum_rows(np.square(difference))
        return squares if self.scale == 1 else self.scale * squares


class SquaredError(QuadraticLoss):
    """The squared error, as ``sklearn.metrics.mean_squared_error`` gives it."""

    name = "squared_error"

    def to_relative(self, values: Array, labels: Array) -> Array:
        """Return ``values - labels``, which keeps full precision under a large common offset."""
        return np.asarray(values - labels)

    def compute_observed_loss(self, labels: Array, relative: Array) -> Array:
        return self._compute_squared_norm(relative)


class SquaredScores(QuadraticLoss):
    """The squared distance between decision scores. Two classes have one column per output."""

    name = "squared_scores"
    response: ClassVar[Response] = "scores"
    unbounded = False

    def encode_targets(self, values: Array) -> Array:
        """Return indicators of the class indices ``values``; for two classes, only the second."""
        class_indices = np.arange(1 if self.class_count == 2 else 0, self.class_count)
        return np.asarray(values[..., None] == class_indices, dtype=float).reshape(len(values), -1)

    def encode_predictions(self, prediction: Array) -> Array:
        """Return ``prediction``, or raise `BVError` if it has the wrong number of columns."""
        column_count = self.output_count * (1 if self.class_count == 2 else self.class_count)
        if prediction.shape[1] != column_count:
            raise BVError(
                f"model returned {prediction.shape[1]} scores per row, but {self.class_count} "
                f"classes require {column_count}. Every training set must contain every class."
            )
        return prediction


class SquaredRanking(SquaredScores):
    """`SquaredScores` for a ranking metric, which also accepts probabilities."""

    response = "ranking"
