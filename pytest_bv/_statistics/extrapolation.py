"""The training size at which the variance would reach a target, from a learning curve."""

import math
from collections.abc import Sequence

import numpy as np

from .estimates import Estimate

#: The cap on p in variance ∝ size⁻ᵖ. A sample mean has p = 1, and a steeper curve only reflects
#: sizes at which the model can barely be fitted.
_MAX_EXPONENT = 1.0
#: Below this p the curve counts as flat: halving the variance takes over 1,000 times the rows.
_MIN_EXPONENT = 0.1
#: The exponent is fitted to the sizes within this factor of the largest.
_FITTED_SIZE_RATIO = 5


def estimate_required_size(
    target: float, sizes: Sequence[int], variances: Sequence[Estimate]
) -> int | None:
    """Return the training size at which the variance falls to ``target``.

    ``variances`` are those at the increasing ``sizes``. Beyond the largest size, a power law is
    extrapolated. Returns None if the curve is not clearly falling, or can't reach ``target``.
    """
    values = np.array([variance.value for variance in variances])
    if values[-1] <= target:
        return _interpolate_size(target, sizes, values.tolist())
    if target == 0:
        return None
    first = min(int(np.searchsorted(sizes, sizes[-1] / _FITTED_SIZE_RATIO)), len(sizes) - 2)
    first_if_flat = variances[-1].scale((sizes[-1] / sizes[first]) ** _MIN_EXPONENT)
    if variances[first].subtract(first_if_flat).compute_bounds(0.05).low <= 0:
        return None
    log_sizes = np.log(sizes[first:])
    log_values = np.log(np.maximum(values[first:], 1e-300))
    exponent = min(-np.polyfit(log_sizes, log_values, 1)[0], _MAX_EXPONENT)
    # A curve may fall and then level off, as for k nearest neighbours, so also check the exponent
    # since about half the largest size.
    half = max(int(np.searchsorted(log_sizes, log_sizes[-1] - math.log(1.9))) - 1, 0)
    final_exponent = (log_values[half] - log_values[-1]) / (log_sizes[-1] - log_sizes[half])
    if min(exponent, final_exponent) < _MIN_EXPONENT:
        return None
    # `math.exp` overflows above 709.
    size_ratio = math.exp(min((log_values[-1] - math.log(target)) / exponent, 700))
    return math.ceil(sizes[-1] * size_ratio)


def _interpolate_size(target: float, sizes: Sequence[int], values: Sequence[float]) -> int:
    """Return the size at which ``values`` last falls to ``target``, interpolated on log scales.

    The last crossing is used because a curve may have a peak.
    """
    indices_above = [index for index, value in enumerate(values) if value > target]
    if not indices_above:
        return sizes[0]
    before = indices_above[-1]
    after = before + 1
    if values[after] <= 0:
        return sizes[after]
    fraction = math.log(values[before] / target) / math.log(values[before] / values[after])
    return round(float(sizes[before] * (sizes[after] / sizes[before]) ** fraction))
