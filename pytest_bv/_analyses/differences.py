"""Paired differences between measurements on the same training sets, and tests of their sign."""

from collections.abc import Callable, Iterable, Iterator

from .._errors import LimitExceeded, Unresolved, check_non_negative
from .._reporting import claims
from .._statistics.budget import PrecisionRequest
from .._statistics.estimates import Estimate, compute_look_alpha
from .._statistics.projection import estimate_required_fits
from .measurement import Measurement

#: The one-sided error rate of an ``assert_*`` method of `Comparison` or `Curve`.
CLAIM_ALPHA = 0.005


def get_comparable_terms(measurement: Measurement) -> list[str]:
    """Return the terms of ``measurement`` that depend on the model, which excludes the noise."""
    return [term for term in ("bias", "variance", "total") if term in measurement.estimates]


def estimate_difference(measurement: Measurement, reference: Measurement, term: str) -> Estimate:
    """Return the paired estimate of ``term`` in ``measurement`` minus ``term`` in ``reference``.

    A claim that one model has less bias or total generalizes beyond the measured rows, so the
    errors of these two terms include test-set sampling. Estimates on a `Problem` already do.
    """
    difference: Estimate = measurement[term].subtract(reference[term], same_term=True)
    if term in ("bias", "total") and "points" not in difference.errors:
        sampling_errors = measurement.compute_sampling_errors(term)
        # With fewer than two sampling units the error is [inf], and inf - inf is NaN.
        if len(sampling_errors) > 1:
            sampling_errors = sampling_errors - reference.compute_sampling_errors(term)
        difference = difference.add_error_source("points", sampling_errors)
    return difference


def estimate_excess(
    measurement: Measurement, reference: Measurement, term: str, rel: float
) -> Estimate:
    """Return ``term`` in ``measurement`` minus ``1 + rel`` times ``term`` in ``reference``."""
    tolerance = check_non_negative("rel", rel) * max(reference[term].value, 0)
    return estimate_difference(measurement, reference, term).add_constant(-tolerance)


def request_sign_resolution(
    estimates: Iterable[Estimate], n_fits: int
) -> Iterator[PrecisionRequest]:
    """Yield a request for each of ``estimates`` whose bounds after ``n_fits`` fits include 0."""
    for estimate in estimates:
        low, high = estimate.compute_bounds(compute_look_alpha(n_fits))
        if low < 0 < high:
            yield PrecisionRequest(estimate)


def assert_below_zero(
    estimate: Estimate,
    n_fits: int,
    claim: str,
    format_table: Callable[[], str],
    *,
    or_equal: bool = False,
) -> None:
    """Assert that the upper confidence bound of ``estimate``, from ``n_fits`` fits, is negative.

    With ``or_equal``, a bound of exactly 0 passes too. The failure message states ``claim`` and
    ends with the result of ``format_table()``.

    Raises
    ------
    LimitExceeded
        If the lower bound is positive, or the estimate is exact.
    Unresolved
        If the bounds include 0.
    """
    __tracebackhide__ = True
    low, high = estimate.compute_bounds(compute_look_alpha(n_fits, CLAIM_ALPHA))
    if high < 0 or (or_equal and high == 0):
        return
    if low > 0 or low == high:
        raise LimitExceeded(claims.format_false_claim(claim, format_table()))
    margins = estimate.compute_margins()
    is_limited_by_rows = margins.get("points", 0) >= max(margins.values())
    required_fit_count = estimate_required_fits(estimate, 0, n_fits, CLAIM_ALPHA)
    raise Unresolved(
        claims.format_unresolved_claim(
            claim, format_table(), required_fit_count, is_limited_by_rows=is_limited_by_rows
        )
    )
