"""The base class of the exact losses, each a Bregman divergence between encoded arrays.

An encoded array has one row per point. A regression has one column per output. A classification
has one column per output and class, which holds indicators or probabilities.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np

from ..._errors import BVError
from ..._types import Array
from ..array_ops import sum_rows

#: The kind of prediction that a loss needs. "scores" are the values of a classifier's decision
#: function. "ranking" means scores if the model has them, and otherwise probabilities.
type Response = Literal["numbers", "labels", "probabilities", "scores", "ranking"]
#: The values on which a loss is defined.
type Domain = Literal["finite", "non-negative", "positive"]


@dataclass(frozen=True, kw_only=True)
class Loss(ABC):
    """A divergence ``d`` with a dual map, such that for any ``a``, ``b`` and ``c``::

        d(a, c) = d(a, b) + d(b, c) + inner_product(a - b, dual(b) - dual(c))

    The last term is the cross term. Its mean is zero if ``b`` is the mean of ``a``, or if
    ``dual(b)`` is the mean of ``dual(c)``, which gives the decomposition. That ``b`` is called the
    centre of the predictions ``c``.

    A subclass must define `name`, `compute_divergence`, `to_dual` and `to_primal`. The defaults of
    the other methods suit any regression loss.
    """

    output_count: int = field(default=1, repr=False)
    class_count: int = field(default=1, repr=False)

    response: ClassVar[Response] = "numbers"
    #: Whether the loss is a squared distance, for which the sample variance is unbiased.
    quadratic: ClassVar[bool] = False
    #: Whether the loss counts misclassifications, so that its terms have the errors of counts.
    discrete: ClassVar[bool] = False
    #: Whether a prediction's loss can be arbitrarily large, so that a few fits may dominate a mean.
    unbounded: ClassVar[bool] = True
    #: The name of the lowest total that any model can reach.
    floor_name: ClassVar[str] = "noise"

    @property
    @abstractmethod
    def name(self) -> str:
        """The name under which results, reports and baselines list the loss."""

    @property
    def target_domain(self) -> Domain:
        """The targets on which the loss is defined."""
        return "finite"

    @property
    def prediction_domain(self) -> Domain:
        """The predictions on which the loss is defined."""
        return "finite"

    @property
    def scale(self) -> float:
        """The factor that puts the loss on the scale of its ``sklearn.metrics`` function."""
        return 1 / self.output_count

    @property
    def max_loss(self) -> float:
        """The largest possible loss at one point."""
        return math.inf

    @property
    def max_variance(self) -> float:
        """The largest possible variance at one point."""
        return math.inf

    @abstractmethod
    def compute_divergence(self, target: Array, prediction: Array) -> Array:
        """Return the loss of ``prediction`` against ``target``, for each row."""

    @abstractmethod
    def to_dual(self, prediction: Array) -> Array:
        """Map ``prediction`` to dual coordinates, in which the centre is the arithmetic mean."""

    @abstractmethod
    def to_primal(self, dual: Array) -> Array:
        """Map ``dual`` back to a prediction. This is the inverse of `to_dual`."""

    def with_shape(self, output_count: int, class_count: int) -> Self:
        """Return this loss for targets with ``output_count`` outputs of ``class_count`` classes."""
        return replace(self, output_count=output_count, class_count=class_count)

    def encode_targets(self, values: Array) -> Array:
        """Encode ``values``, which has a number or a class index for each point and output."""
        return values

    def encode_predictions(self, prediction: Array) -> Array:
        """Encode ``prediction``, which is the loss's `response` as a `Fit` stores it."""
        return prediction

    def to_relative(self, values: Array, labels: Array) -> Array:
        """Map ``values`` to the coordinates of the running sums, whose origin may be ``labels``."""
        return values

    def compute_observed_loss(self, labels: Array, relative: Array) -> Array:
        """Return each row's loss against ``labels``, for predictions from `to_relative`."""
        return self.compute_divergence(labels, relative)

    def compute_inner_product(self, first: Array, second: Array) -> Array:
        """Return the row-wise inner product in the cross term, on the scale of the loss."""
        return self.scale * sum_rows(first * second)

    def compute_welford_update(self, mean: Array, dual: Array, count: int) -> tuple[Array, Array]:
        """Compute Welford's update for ``dual``, the ``count``-th dual prediction at each point.

        Returns the step to add to the dual ``mean``, and the increment to the summed divergence of
        the predictions from their centre.
        """
        step = (dual - mean) / count
        centre = self.to_primal(mean + step)
        centre_shift = self.compute_divergence(centre, self.to_primal(mean))
        divergence = self.compute_divergence(centre, self.to_primal(dual))
        return step, (count - 1) * centre_shift + divergence

    def compute_divergence_from_mean(self, mean: Array, prediction: Array, dual: Array) -> Array:
        """Return the divergence of ``prediction``, whose dual is ``dual``, from a dual ``mean``."""
        return self.compute_divergence(self.to_primal(mean), prediction)

    def compute_disagreement(self, first: Array, second: Array) -> Array:
        """Return the sample variance of two predictions, for each row."""
        _, increment = self.compute_welford_update(self.to_dual(first), self.to_dual(second), 2)
        return increment

    def compute_loss_jump(
        self, step: Array, losses: Array, summed_losses: Array, count: int
    ) -> Array:
        """Return the distance of each point's ``count``-th loss from the mean of the earlier ones.

        ``summed_losses`` includes ``losses``. ``step`` is from `compute_welford_update`.
        """
        return np.asarray(np.abs(losses * count - summed_losses) / (count - 1))

    def compute_typical_change(self, constant_loss: float) -> float:
        """Return the loss between two independent labels, given the best constant's loss."""
        return 2 * constant_loss

    def compute_noise(self, labels: Array, truth: Array) -> Array:
        """Return each row's loss of ``truth`` against ``labels``; for classes, its expectation."""
        return self.compute_divergence(labels, truth)

    def compute_noise_cross_term(self, labels: Array, truth: Array, mean_dual: Array) -> Array:
        """Return each row's cross term between the label noise and the error of ``mean_dual``."""
        return self.compute_inner_product(labels - truth, self.to_dual(truth) - mean_dual)

    def compute_noise_cross_std(self, truth: Array, mean_dual: Array) -> Array:
        """Return the noise cross term's standard deviation if ``truth`` determines it, or 0."""
        return np.zeros(len(truth))

    def compute_best_prediction(self, truth: Array) -> Array:
        """Return the prediction with the lowest expected loss, given the true mean ``truth``."""
        return truth

    def compute_best_constant(self, mean: Array) -> Array:
        """Return the constant of lowest loss, from the labels' ``mean``, which may be zero."""
        return self.compute_best_prediction(mean if self.quadratic else np.maximum(mean, 1e-300))

    def compute_vote_terms(
        self, labels: Array, mean_dual: Array
    ) -> tuple[Array, Array, Array] | None:
        """Return Domingos's bias, variance and net variance per row. Only 0-1 loss has them."""
        return None

    def compute_rounding_scale(self, labels: Array) -> float:
        """Return the magnitude that sets the loss's rounding error on ``labels`` when it is tiny.

        A loss that takes logarithms has an absolute rounding error, however small its value is.
        """
        return 0.0 if self.quadratic else 1e-4

    def find_inconsistency(self, labels: Array) -> str | None:
        """Return why the loss is not a Bregman divergence on the range of ``labels``, or None."""
        return None

    def check_consistency(self, labels: Array) -> None:
        """Raise `BVError` if the loss is not a Bregman divergence on the range of ``labels``."""
        if inconsistency := self.find_inconsistency(labels):
            raise BVError(
                f"loss={self.name!r} is not a Bregman divergence: {inconsistency}. Correct the "
                "functions that are passed to Bregman."
            )
