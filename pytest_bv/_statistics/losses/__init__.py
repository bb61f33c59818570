"""The exact losses, which are Bregman divergences, and the metrics, which are not."""

from .base import Loss
from .classification import Brier, LogLoss, ZeroOne
from .deviances import Gamma, Poisson
from .quadratic import SquaredError

#: The exact losses that take no parameters, by the name that ``loss=`` accepts.
LOSSES_BY_NAME: dict[str, Loss] = {
    loss.name: loss for loss in (SquaredError(), ZeroOne(), Brier(), LogLoss(), Poisson(), Gamma())
}

__all__ = ["LOSSES_BY_NAME", "Brier", "SquaredError", "ZeroOne"]
