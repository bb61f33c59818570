"""Predicts how many fits it would take for the bounds of an estimate to exclude a threshold.

The prediction only serves as advice. It assumes that the estimate keeps its value.
"""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from .._types import Array
from . import safeguards
from .estimates import ALPHA, UNMEASURABLE, Estimate, compute_look_alpha
from .half_samples import HALF_SAMPLE_FITS

#: The counts that are searched. The smallest is that of a first look, which measures every error.
_MIN_FIT_COUNT = 22
_MAX_FIT_COUNT = 100_000
#: The factor applied to the predicted number of fits, since the errors are themselves estimates.
_FIT_COUNT_SAFETY_FACTOR = 1.5
#: Beyond this many replicates, Student's quantiles are within 1% of the normal ones.
_MAX_PROJECTED_REPLICATE_COUNT = 1000
#: The fits that include enough half-sample replicates to remove their systematic error.
_HALF_SAMPLE_QUOTA_FIT_COUNT = (
    safeguards.MIN_AGREEING_HALF_SAMPLES * HALF_SAMPLE_FITS / safeguards.HALF_SAMPLE_FRACTION
)


def estimate_required_fits(
    estimate: Estimate, threshold: float, fit_count: int, alpha: float = ALPHA
) -> int | None:
    """Return the fits, to two digits, after which a look's bounds should exclude ``threshold``.

    ``estimate`` is from ``fit_count`` fits, and ``alpha`` is the error rate of a late look. Returns
    None if `_MAX_FIT_COUNT` fits would not do it.
    """

    def excludes_threshold(future_count: int) -> bool:
        projected = _project_estimate(estimate, fit_count, future_count)
        low, high = projected.compute_bounds(compute_look_alpha(future_count, alpha))
        return high <= threshold if estimate.value <= threshold else low >= threshold

    counts = range(max(fit_count, _MIN_FIT_COUNT), _MAX_FIT_COUNT + 1)
    index = bisect_left(counts, True, key=excludes_threshold)
    if index == len(counts):
        return None
    return round(float(f"{_FIT_COUNT_SAFETY_FACTOR * counts[index]:.2g}"))


def _project_estimate(estimate: Estimate, fit_count: int, future_count: int) -> Estimate:
    """Return ``estimate`` with the errors that it would have after ``future_count`` fits.

    Standard errors and systematic errors fall with the square root of the count. The weight of one
    rare event falls in proportion to it. The sampling error of the measured rows stays.
    """
    growth = future_count / fit_count
    errors = {
        source: deviations if source == "points" else _project_deviations(deviations, growth)
        for source, deviations in estimate.errors.items()
    }
    # An unmeasured κ is set to its ceiling, so the total may cap the variance. The error of that
    # cap has the key UNMEASURABLE, but it shrinks once half-sample fits measure κ.
    is_kappa_unmeasured = estimate.systematic_error.get("halves", (0.0, 0.0))[0] > 0
    systematic_error = {}
    for source, (downward, upward) in estimate.systematic_error.items():
        if source == "halves" and fit_count < _HALF_SAMPLE_QUOTA_FIT_COUNT <= future_count:
            continue
        is_fixed = source == UNMEASURABLE and not is_kappa_unmeasured
        divisor = 1.0 if is_fixed else math.sqrt(growth)
        systematic_error[source] = (downward / divisor, upward / divisor)
    downward_margin, upward_margin = estimate.rare_event_margin
    return replace(
        estimate,
        errors=errors,
        systematic_error=systematic_error,
        rare_event_margin=(downward_margin / growth, upward_margin / growth),
        floor=estimate.floor and _project_estimate(estimate.floor, fit_count, future_count),
        ceiling=estimate.ceiling and _project_estimate(estimate.ceiling, fit_count, future_count),
    )


def _project_deviations(deviations: Array, growth: float) -> Array:
    """Return deviations with the variance and the count of ``growth`` times as many replicates."""
    count = min(int(len(deviations) * growth), _MAX_PROJECTED_REPLICATE_COUNT)
    return np.full(count, math.sqrt(deviations @ deviations / (growth * count)))
