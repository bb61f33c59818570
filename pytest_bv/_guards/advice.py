"""Diagnosis of why an estimate's bounds still contain a threshold."""

from .._checks.advice import Advice, UnresolvedCause
from .._statistics.budget import PrecisionRequest
from .._statistics.estimates import UNMEASURABLE, Estimate
from .._statistics.projection import estimate_required_fits

#: Outlier fits are considered only if the margin of error is at least this multiple of the
#: distance from the estimate to the threshold.
_OUTLIER_MIN_MARGIN_TO_DISTANCE = 5
#: A wide interval is attributed to outlier fits if, after this many fits, the standard error or
#: the rare-event margin is still at least this fraction of the estimate.
_OUTLIER_MIN_FIT_COUNT = 100
_OUTLIER_MIN_RELATIVE_ERROR = 0.25


def diagnose_unresolved(estimate: Estimate, threshold: float, fit_count: int) -> Advice:
    """Return the main reason why, after ``fit_count`` fits, ``threshold`` is within the bounds."""
    if not PrecisionRequest(estimate, threshold).is_reducible:
        margins = estimate.compute_margins(threshold)
        if margins.get(UNMEASURABLE, 0) > margins.get("points", 0):
            return Advice(UnresolvedCause.HIDDEN_VARIANCE)
        return Advice(UnresolvedCause.TEST_SET_SAMPLING)
    if threshold == 0:
        return Advice(UnresolvedCause.ZERO_THRESHOLD)

    required_fit_count = estimate_required_fits(estimate, threshold, fit_count)
    if _is_widened_by_outliers(estimate, threshold, fit_count):
        return Advice(UnresolvedCause.OUTLIER_FITS, required_fit_count)
    if required_fit_count is None:
        return Advice(UnresolvedCause.NEAR_THRESHOLD)
    return Advice(UnresolvedCause.TOO_FEW_FITS, required_fit_count)


def _is_widened_by_outliers(estimate: Estimate, threshold: float, fit_count: int) -> bool:
    """Return whether many fits have left errors that are large for the estimate and ``threshold``."""
    bounds = estimate.compute_bounds()
    facing_bound = bounds.high if threshold >= estimate.value else bounds.low
    margin = abs(facing_bound - estimate.value)
    _, upward_margin = estimate.rare_event_margin
    error = max(estimate.standard_error, upward_margin)
    return (
        fit_count >= _OUTLIER_MIN_FIT_COUNT
        and error >= _OUTLIER_MIN_RELATIVE_ERROR * estimate.value
        and margin >= _OUTLIER_MIN_MARGIN_TO_DISTANCE * abs(threshold - estimate.value)
    )
