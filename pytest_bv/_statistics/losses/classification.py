"""The exact losses on class probabilities and class labels."""

from typing import ClassVar

import numpy as np
from scipy import special

from ..._types import Array
from ..array_ops import compute_row_maxima, sum_rows
from .base import Loss, Response
from .quadratic import QuadraticLoss


class _ClassificationLoss(Loss):
    """A loss between one-hot targets and a probability distribution for each output."""

    response: ClassVar[Response] = "probabilities"
    unbounded = False

    def encode_targets(self, values: Array) -> Array:
        """Return the one-hot encoding of the class indices ``values``."""
        indicators: Array = values[..., None] == np.arange(self.class_count)
        return indicators.reshape(len(values), -1).astype(float)

    def encode_predictions(self, prediction: Array) -> Array:
        """Return the probabilities ``prediction`` in double precision, rescaled to sum to 1."""
        return self._normalize(prediction.astype(float, copy=False))

    def compute_loss_jump(
        self, step: Array, losses: Array, summed_losses: Array, count: int
    ) -> Array:
        """Return the jump in loss under the worst-case label, which similar points may have."""
        largest_steps = compute_row_maxima(np.abs(step))
        return self.compute_inner_product(largest_steps[:, None], np.array(count))

    def compute_typical_change(self, constant_loss: float) -> float:
        return 1.0

    def compute_noise_cross_term(self, labels: Array, truth: Array, mean_dual: Array) -> Array:
        # The noise for classes is an expectation, so the dual of the truth cancels.
        return -self.compute_inner_product(labels - truth, mean_dual)

    def compute_noise_cross_std(self, truth: Array, mean_dual: Array) -> Array:
        """Return the noise cross term's standard deviation for labels drawn from ``truth``."""
        probabilities = self._split_outputs(truth)
        dual = self._split_outputs(mean_dual)
        centred = dual - (probabilities * dual).sum(axis=2, keepdims=True)
        stds = np.sqrt((probabilities * np.square(centred)).sum(axis=2))
        return self.compute_inner_product(stds, np.ones_like(stds))

    def _split_outputs(self, values: Array) -> Array:
        """Reshape the encoded ``values`` to (points, outputs, classes)."""
        return values.reshape(len(values), self.output_count, self.class_count)

    def _sum_classes(self, values: Array) -> Array:
        """Return the sums of the encoded ``values`` over classes, of shape (points, outputs)."""
        return sum_rows(self._split_outputs(values))

    def _normalize(self, odds: Array) -> Array:
        """Rescale the encoded ``odds`` to sum to 1 for each point and output."""
        return (self._split_outputs(odds) / self._sum_classes(odds)[..., None]).reshape(odds.shape)


class Brier(_ClassificationLoss, QuadraticLoss):
    """The Brier score, as ``sklearn.metrics.brier_score_loss`` gives it."""

    name = "brier"

    @property
    def scale(self) -> float:
        # scikit-learn halves the score of a binary problem, so that it lies in [0, 1].
        return (0.5 if self.class_count == 2 else 1) / self.output_count

    @property
    def max_loss(self) -> float:
        return 2 * self.scale * self.output_count

    @property
    def max_variance(self) -> float:
        # The maximum is reached when the fits predict each class with certainty equally often.
        return self.max_loss / 2 * (1 - 1 / self.class_count)

    def compute_noise(self, labels: Array, truth: Array) -> Array:
        return self.scale * sum_rows(truth * (1 - truth))


class ZeroOne(Brier):
    """0-1 loss as half the squared distance between one-hot vectors (Kohavi and Wolpert)."""

    name = "zero_one"
    response = "labels"
    discrete = True
    floor_name = "Bayes error"

    @property
    def scale(self) -> float:
        return 0.5 / self.output_count

    def encode_predictions(self, prediction: Array) -> Array:
        """Return the one-hot encoding of the class indices ``prediction``."""
        return self.encode_targets(prediction)

    def compute_best_prediction(self, truth: Array) -> Array:
        """Return the one-hot encoding of the most probable class in ``truth``."""
        return self.encode_targets(self._split_outputs(truth).argmax(axis=2))

    def compute_vote_terms(self, labels: Array, mean_dual: Array) -> tuple[Array, Array, Array]:
        """Return Domingos's bias, variance and net variance, from the vote shares ``mean_dual``."""
        majority = self.compute_best_prediction(mean_dual)
        majority_share = sum_rows(mean_dual * majority) / self.output_count
        mean_accuracy = sum_rows(mean_dual * labels) / self.output_count
        majority_accuracy = sum_rows(majority * labels) / self.output_count
        return 1 - majority_accuracy, 1 - majority_share, majority_accuracy - mean_accuracy


class LogLoss(_ClassificationLoss):
    """The Kullback-Leibler divergence, whose centre is the normalized geometric mean.

    Against one-hot labels it equals ``sklearn.metrics.log_loss``.
    """

    name = "log_loss"

    def compute_divergence(self, target: Array, prediction: Array) -> Array:
        return self.scale * sum_rows(special.rel_entr(target, prediction))

    def to_dual(self, prediction: Array) -> Array:
        return np.asarray(np.log(prediction))

    def to_primal(self, dual: Array) -> Array:
        return self._normalize(np.exp(dual))

    def encode_predictions(self, prediction: Array) -> Array:
        """Normalize ``prediction`` and clip it at its dtype's epsilon, as scikit-learn does."""
        epsilon = float(np.finfo(prediction.dtype).eps)
        probabilities = super().encode_predictions(prediction)
        if epsilon <= probabilities.min(initial=1) and self.class_count > 1:
            return probabilities
        return self._normalize(np.clip(probabilities, epsilon, 1 - epsilon, out=probabilities))

    def compute_observed_loss(self, labels: Array, relative: Array) -> Array:
        return self.scale * sum_rows(-np.log(self._sum_class_products(labels, relative)))

    def compute_divergence_from_mean(self, mean: Array, prediction: Array, dual: Array) -> Array:
        odds = np.exp(mean)
        normalizers = self._sum_classes(odds)
        log_ratios = self._sum_class_products(odds, mean - dual)
        # Where the prediction equals the mean, the log normalizer is only rounding error.
        log_normalizers = np.log(normalizers) * (log_ratios != 0)
        return self.scale * sum_rows(log_ratios / normalizers - log_normalizers)

    def compute_disagreement(self, first: Array, second: Array) -> Array:
        """Return twice the Bhattacharyya distance, which is exactly 0 for equal predictions."""
        coefficients = self._sum_classes(np.sqrt(first * second))
        normalizers = self._sum_classes(first) * self._sum_classes(second)
        return self.scale * sum_rows(np.log(normalizers / np.square(coefficients)))

    def compute_welford_update(self, mean: Array, dual: Array, count: int) -> tuple[Array, Array]:
        # The summed divergence is Jensen's gap of the log normalizer, which needs no log per class.
        step = dual - mean
        step /= count
        new_normalizers = self._sum_classes(np.exp(mean + step))
        centre_shift = np.log(self._sum_classes(np.exp(mean)) / new_normalizers)
        divergence = np.log(self._sum_classes(np.exp(dual)) / new_normalizers)
        return step, self.scale * sum_rows((count - 1) * centre_shift + divergence)

    def compute_noise(self, labels: Array, truth: Array) -> Array:
        return self.scale * sum_rows(special.entr(truth))

    def _sum_class_products(self, first: Array, second: Array) -> Array:
        """Return the dot products over classes of two encoded arrays, as (points, outputs)."""
        products = np.einsum("ijk,ijk->ij", self._split_outputs(first), self._split_outputs(second))
        return np.asarray(products)
