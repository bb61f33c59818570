"""The exact losses that take parameters: the Tweedie deviances and a user-defined divergence."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real

import numpy as np
from scipy import special

from ..._errors import BVError
from ..._types import Array
from ..array_ops import sum_rows
from .base import Domain, Loss

#: The ranges that are tried in turn, to find one on which a user's generator is defined.
_CANDIDATE_RANGES = (
    (-10.0, 10.0),
    (0.01, 10.0),
    (0.01, 0.99),
    (-0.99, 0.99),
    (-10.0, -0.01),
    (1.01, 10.0),
)


@dataclass(frozen=True)
class Tweedie(Loss):
    """The Tweedie deviance, as ``sklearn.metrics.mean_tweedie_deviance`` gives it.

    Parameters
    ----------
    power : float
        At most 0, or at least 1. A power between 1 and 2 suits amounts that are often exactly
        zero, such as insurance claims. 0, 1 and 2 mean "squared_error", "poisson" and "gamma".
    """

    power: float

    def __post_init__(self) -> None:
        power: object = self.power
        is_number = isinstance(power, Real) and not isinstance(power, bool)
        if not is_number or not math.isfinite(self.power) or 0 < self.power < 1:
            raise BVError(
                f"power={power!r} is not a Tweedie power. Pass a finite number that is at most 0 "
                "or at least 1."
            )
        object.__setattr__(self, "power", float(self.power))

    @property
    def name(self) -> str:
        return f"tweedie({self.power:.12g})"

    @property
    def target_domain(self) -> Domain:
        if self.power < 1:
            return "finite"
        return "non-negative" if self.power < 2 else "positive"

    @property
    def prediction_domain(self) -> Domain:
        return "positive"

    @property
    def scale(self) -> float:
        return 2 / self.output_count

    def compute_divergence(self, target: Array, prediction: Array) -> Array:
        # Box-Cox transforms keep the precision as the power approaches 1 or 2.
        ratio = target / prediction
        clipped_ratio = np.maximum(ratio, 0)
        first_term = ratio * special.boxcox(np.where(ratio == 0, 1, clipped_ratio), 1 - self.power)
        unit_deviance = first_term - special.boxcox(clipped_ratio, 2 - self.power)
        return self.scale * sum_rows(prediction ** (2 - self.power) * unit_deviance)

    def to_dual(self, prediction: Array) -> Array:
        exponent = 1 - self.power
        if self._uses_box_cox:
            return np.asarray(special.boxcox(prediction, exponent))
        return np.asarray(prediction**exponent / exponent)

    def to_primal(self, dual: Array) -> Array:
        exponent = 1 - self.power
        if self._uses_box_cox:
            return np.asarray(special.inv_boxcox(dual, exponent))
        return np.asarray((dual * exponent) ** (1 / exponent))

    def compute_rounding_scale(self, labels: Array) -> float:
        magnitude = (labels[labels > 0] ** (2 - self.power)).max(initial=0)
        return super().compute_rounding_scale(labels) * (1 + float(magnitude))

    @property
    def _uses_box_cox(self) -> bool:
        """Whether ``power`` is so near 1 that a plain power is almost constant and loses precision.

        For other powers, the offset in the Box-Cox transform loses more.
        """
        return abs(1 - self.power) < 0.1


@dataclass(frozen=True)
class Bregman(Loss):
    """The divergence ``generator(y) - generator(p) - gradient(p) * (y - p)`` of a prediction ``p``.

    Parameters
    ----------
    generator, gradient, inverse : callable
        A strictly convex function, its derivative, and the inverse of that derivative. Each maps
        an array to an array, element by element.
    name : str
        What results, reports and baselines call the loss.
    """

    generator: Callable[[Array], Array]
    gradient: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    _: KW_ONLY
    name: str = "bregman"

    def __post_init__(self) -> None:
        for parameter in ("generator", "gradient", "inverse"):
            function = getattr(self, parameter)
            if not callable(function):
                raise BVError(
                    f"{parameter}={function!r} is not callable. Pass a function of an array."
                )
        if not isinstance(self.name, str) or not self.name:
            raise BVError(f"name={self.name!r} is invalid. Pass a non-empty string.")

    def compute_divergence(self, target: Array, prediction: Array) -> Array:
        increase = self._evaluate("generator", target) - self._evaluate("generator", prediction)
        return self.scale * sum_rows(increase - self.to_dual(prediction) * (target - prediction))

    def to_dual(self, prediction: Array) -> Array:
        return self._evaluate("gradient", prediction)

    def to_primal(self, dual: Array) -> Array:
        return self._evaluate("inverse", dual)

    def encode_targets(self, values: Array) -> Array:
        """Return ``values``, or raise `BVError` if ``generator`` is not finite on them."""
        self._check_finite("generator", values, "y")
        return values

    def encode_predictions(self, prediction: Array) -> Array:
        """Return ``prediction``, or raise `BVError` if generator or gradient is not finite."""
        for parameter in ("generator", "gradient"):
            self._check_finite(parameter, prediction, "the predictions")
        return prediction

    def compute_best_constant(self, mean: Array) -> Array:
        return mean

    def compute_rounding_scale(self, labels: Array) -> float:
        magnitude = np.abs(self._evaluate("generator", labels)).max()
        return super().compute_rounding_scale(labels) * (1 + float(magnitude))

    def find_inconsistency(self, labels: Array) -> str | None:
        """Check the three functions against each other on a grid over the range of ``labels``.

        Returns a description of the first inconsistency, or None.
        """
        low = float(labels.min())
        high = float(labels.max())
        if low == high:
            low, high = self.find_valid_range()
        grid = np.linspace(low, high, 18)[1:-1]
        shifted_grid = grid + (high - low) * 1e-4
        values, shifted_values = self._evaluate("generator", np.array([grid, shifted_grid]))
        slopes, shifted_slopes = self._evaluate("gradient", np.array([grid, shifted_grid]))
        # A convex function's mean slope over a step lies between its slopes at the two ends.
        increase = shifted_values - values
        step = shifted_grid - grid
        tolerance = 1e-12 * (1 + np.abs(values) + np.abs(slopes * grid))
        min_increase = slopes * step - tolerance
        max_increase = shifted_slopes * step + tolerance
        if not ((min_increase <= increase) & (increase <= max_increase)).all():
            return "gradient is not the derivative of generator, or generator is not convex"
        round_trip = self.to_dual(self.to_primal(slopes))
        if not np.allclose(round_trip, slopes, rtol=1e-7, atol=1e-9 * np.abs(slopes).max() + 1e-14):
            return "inverse is not the inverse of gradient"
        return None

    def find_valid_range(self) -> tuple[float, float]:
        """Return a range on which the functions are finite and ``gradient`` increases.

        Raises `BVError` if there is none.
        """
        for low, high in _CANDIDATE_RANGES:
            grid = np.linspace(low, high, 41)
            slopes = self.to_dual(grid)
            values = np.array([self._evaluate("generator", grid), slopes, self.to_primal(slopes)])
            if np.isfinite(values).all() and (np.diff(slopes) > 0).all():
                return low, high
        raise BVError(
            f"loss={self.name!r} has no usable range. Its functions must be finite, and its "
            f"gradient increasing, on one of {_CANDIDATE_RANGES}."
        )

    def _evaluate(self, parameter: str, values: Array) -> Array:
        """Apply the user's function called ``parameter`` to ``values``, and check the shape."""
        with np.errstate(all="ignore"):
            result = np.asarray(getattr(self, parameter)(values), dtype=float)
        if result.shape != values.shape:
            raise BVError(
                f"{parameter} returned shape {result.shape} for an input of shape {values.shape}. "
                "Pass a function that works element by element."
            )
        return result

    def _check_finite(self, parameter: str, values: Array, values_name: str) -> None:
        """Raise `BVError` unless the function called ``parameter`` is finite at all ``values``."""
        invalid_count = np.count_nonzero(~np.isfinite(self._evaluate(parameter, values)))
        if invalid_count:
            raise BVError(
                f"loss={self.name!r} has a {parameter} that is not finite at {invalid_count} of "
                f"{values.size} values of {values_name}. Use a loss whose domain contains them."
            )
