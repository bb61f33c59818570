"""Losses that are not Bregman divergences, and so have no exact decomposition.

A metric on numbers or scores is split by effect: its variance is the loss that predicting the mean
of the fits would save (James, 2003). A metric on labels or on a ranking has only a total.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..._errors import check_probability
from ..._types import Array
from .base import Loss, Response
from .classification import Brier, ZeroOne
from .quadratic import SquaredError, SquaredRanking, SquaredScores

#: How a loss is split into terms: exactly, by effect, or not at all.
type Split = Literal["exact", "effect", "total"]

_SQUARED_LOSS_BY_RESPONSE = {
    loss.response: loss
    for loss in (SquaredError(), ZeroOne(), Brier(), SquaredScores(), SquaredRanking())
}


class Metric(ABC):
    """A loss that maps the targets and predictions of a set of rows to one number."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name under which results and baselines list the metric."""

    @property
    def label(self) -> str:
        """The name that is displayed."""
        return self.name

    @property
    def response(self) -> Response:
        """The kind of prediction that the metric needs."""
        return "numbers"

    @property
    def split(self) -> Split:
        """How the metric is split into terms."""
        # Against fresh training sets, a ranking's estimated effect is as low as half the true one.
        return "total" if self.response == "labels" or self.is_rank_based else "effect"

    @property
    def is_rank_based(self) -> bool:
        """Whether the metric depends only on the order of the rows' scores."""
        return False

    @property
    def has_opaque_targets(self) -> bool:
        """Whether the targets are only identifiers of values that the metric looks up."""
        return False

    @property
    def squared_loss(self) -> Loss:
        """The squared distance between two predictions of this `response`, which measures κ."""
        return _SQUARED_LOSS_BY_RESPONSE[self.response]

    def check_reported_loss(self, loss: float) -> float:
        """Return the ``loss`` of a fold or a slice, or raise `BVError` if it is invalid.

        Other losses aren't checked: a perfect prediction's mutual information may exceed 1 although
        no model's does.
        """
        return loss

    @abstractmethod
    def compute_loss(self, targets: Array, prediction: Array, weights: Array | None) -> float:
        """Return the loss of ``prediction`` under row ``weights``, or NaN if it is undefined.

        ``targets`` has a number or a class index for each row and output.
        """


@dataclass(frozen=True)
class Pinball(Metric):
    """The loss of a quantile forecast, as ``sklearn.metrics.mean_pinball_loss`` gives it.

    Parameters
    ----------
    quantile : float
        Between 0 and 1. A forecast that is too low costs ``quantile`` per unit, and one that is
        too high costs ``1 - quantile``.
    """

    quantile: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "quantile", check_probability("quantile", self.quantile))

    @property
    def name(self) -> str:
        return f"pinball({self.quantile:.12g})"

    def compute_row_losses(self, residuals: Array) -> Array:
        """Return each row's loss from ``residuals``, the targets minus the predictions."""
        return np.asarray((residuals * (self.quantile - (residuals < 0))).mean(axis=1))

    def compute_loss(self, targets: Array, prediction: Array, weights: Array | None) -> float:
        return float(np.average(self.compute_row_losses(targets - prediction), weights=weights))


@dataclass(frozen=True)
class AbsoluteError(Pinball):
    """The absolute error, which is twice the pinball loss of the median."""

    quantile: float = 0.5
    name = "absolute_error"

    def compute_row_losses(self, residuals: Array) -> Array:
        return np.asarray(np.abs(residuals).mean(axis=1))


type AnyLoss = Loss | Metric


def get_exact_loss(loss: AnyLoss) -> Loss:
    """Return the loss that running moments use: ``loss`` itself, or a metric's `squared_loss`."""
    return loss.squared_loss if isinstance(loss, Metric) else loss
