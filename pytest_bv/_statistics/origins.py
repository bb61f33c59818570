"""The procedures behind user-supplied predictions, and how much variance each of them hides."""

import math
from dataclasses import dataclass, replace

from .._types import Array
from .estimates import UNMEASURABLE, Estimate
from .terms import Terms


@dataclass(frozen=True)
class PredictionOrigin:
    """A procedure whose variance is between 1 and ``ceiling`` times the spread of its predictions.

    ``name`` is the ``source`` argument of `decompose_predictions`.
    """

    name: str = "independent"
    ceiling: float = 1.0

    def adjust_terms(self, estimates: dict[str, Estimate], pointwise: dict[str, Array]) -> Terms:
        """Adjust terms that assume independent fits for the variance that this origin hides.

        Returns new ``estimates`` and ``pointwise`` terms. The variance becomes ``ceiling`` times
        the spread, or stays the spread if ``ceiling`` is infinite. Its bounds span the whole range.
        """
        if self.ceiling == 1 or "variance" not in estimates:
            return estimates, pointwise
        spread = estimates["variance"]
        bias = estimates["bias"]
        if self.ceiling < math.inf:
            hidden_ratio = self.ceiling - 1
            downward = hidden_ratio * spread.value
            upward = 0.0
        else:
            hidden_ratio = 0.0
            downward = 0.0
            upward = math.inf
        variance = spread.scale(1 + hidden_ratio)
        reduced_bias = bias.subtract(spread.scale(hidden_ratio))
        adjusted = {
            "variance": replace(
                variance,
                systematic_error={**variance.systematic_error, UNMEASURABLE: (downward, upward)},
                valid_range=spread.valid_range,
            ),
            "bias": replace(
                reduced_bias,
                systematic_error={
                    **reduced_bias.systematic_error,
                    UNMEASURABLE: (upward, downward),
                },
                ceiling=bias,
                valid_range=bias.valid_range,
            ),
        }
        if pointwise:
            hidden_variance = hidden_ratio * pointwise["variance"]
            pointwise = pointwise | {
                "variance": pointwise["variance"] + hidden_variance,
                "bias": pointwise["bias"] - hidden_variance,
            }
        return estimates | adjusted, pointwise


#: The origins, by the ``source`` argument of `decompose_predictions`.
PREDICTION_ORIGINS = {
    origin.name: origin
    for origin in (
        PredictionOrigin("independent", 1.0),
        # Two fits that predict a row share 4/5 of their rows. Hoeffding's bound is 1 / (1 - 4/5).
        PredictionOrigin("cross_validation", 5.0),
        PredictionOrigin("seeds", math.inf),
    )
}
