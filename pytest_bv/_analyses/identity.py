"""Checks that a decomposition's terms sum to its total, and that its cross terms are zero."""

from typing import Any

import numpy as np
from scipy import special

from .._errors import BVError, check_probability
from .diversity import Diversity
from .measurement import Measurement, require_resampling
from .result import Decomposition

#: The rounding error that is tolerated, as a fraction of the magnitude of the terms.
_RELATIVE_TOLERANCE = 1e-9


def assert_identity(result: Any, *, alpha: float = 1e-6) -> None:
    """Assert that ``total == bias + variance + noise``, and that the cross terms vanish.

    Parameters
    ----------
    result : Decomposition, or any object with ``total``, ``bias`` and ``variance``
        If it has them, ``noise``, ``observed``, ``cross`` and ``pointwise`` are checked too. For
        a `Diversity`, so is ``total == member_bias + member_variance - diversity + noise``.
    alpha : float, default 1e-6
        Given a truth and a separate test set, the significance level at which the noise's cross
        term is tested over the test rows. That detects memorized test labels or a shifted truth.

    Raises
    ------
    AssertionError
        If the identity doesn't hold, or the functions of a `Bregman` are inconsistent.
    BVError
        For a calibrated result or a loss that isn't exact, whose bias is defined as the remainder
        of the total.
    """
    __tracebackhide__ = True
    check_probability("alpha", alpha)
    if isinstance(result, Diversity):
        assert_identity(result.decomposition, alpha=alpha)
        _assert_member_terms_sum(result)
        return
    if not isinstance(result, Decomposition):
        if not all(hasattr(result, term) for term in ("total", "bias", "variance")):
            raise BVError(
                f"result must have total, bias and variance, got {type(result).__name__}."
            )
        _assert_sums(result, base_magnitude=0.0)
        return
    measurement = result._measurement
    _check_identity_applies(measurement)
    points = measurement.points
    magnitude = _assert_sums(result, points.loss.compute_rounding_scale(points.labels))
    _assert_cross_terms_vanish(result, magnitude, alpha)


def _check_identity_applies(measurement: Measurement) -> None:
    """Raise `BVError` if ``measurement`` has no identity that could fail.

    Raise `AssertionError` if its loss is inconsistent.
    """
    __tracebackhide__ = True
    points = measurement.points
    if not points.has_labels:
        raise BVError(
            "assert_identity needs labels, and test has none. Pass test=(X_test, y_test)."
        )
    require_resampling(measurement.metadata.total_only_cause, "assert_identity")
    if measurement.split != "exact":
        raise BVError(
            f"loss={measurement.loss!r} has no exact decomposition, so there is no identity to "
            "check."
        )
    # The terms sum to the total under any gradient, so the sums can't detect a wrong one.
    if inconsistency := points.loss.find_inconsistency(points.labels):
        raise AssertionError(f"In the loss {measurement.loss!r}, {inconsistency}.")
    if measurement.estimator.correction is not None:
        raise BVError(
            "resampling='calibrated' defines the bias by the identity, so the check could not "
            "fail. Use a Problem, resampling='bootstrap' or decompose_predictions."
        )


def _assert_sums(result: Any, base_magnitude: float) -> Any:
    """Assert the sums among the attributes of ``result``, and return the magnitude of its terms.

    ``base_magnitude`` is added to that magnitude, which scales the rounding tolerance.
    """
    __tracebackhide__ = True
    magnitude = _assert_terms_sum(result, base_magnitude, message_prefix="")
    pointwise = getattr(result, "pointwise", None)
    if pointwise is not None:
        _assert_terms_sum(pointwise, base_magnitude + magnitude, message_prefix="At some row, ")
    if hasattr(result, "observed") and hasattr(result, "cross"):
        residual = result.observed - result.total - result.cross
        _assert_zero("observed - total - cross", residual, magnitude + abs(result.observed))
    return magnitude


def _assert_terms_sum(terms: Any, base_magnitude: float, message_prefix: str) -> Any:
    """Assert ``total == bias + variance + noise`` for scalar or array ``terms``.

    Return ``base_magnitude`` plus the absolute values of the three summands.
    """
    __tracebackhide__ = True
    noise = getattr(terms, "noise", None)
    summands = [terms.bias, terms.variance, 0.0 if noise is None else noise]
    magnitude = sum(np.abs(summand) for summand in summands) + base_magnitude
    description = f"{message_prefix}total - (bias + variance + noise)"
    _assert_zero(description, terms.total - sum(summands), magnitude)
    return magnitude


def _assert_cross_terms_vanish(result: Decomposition, magnitude: float, alpha: float) -> None:
    """Assert that the model's cross term is zero, and that the noise's is insignificant at ``alpha``."""
    __tracebackhide__ = True
    measurement = result._measurement
    estimator = measurement.estimator
    model_cross = measurement.points.compute_mean(estimator.compute_model_cross_term())
    _assert_zero("The model's cross term", model_cross, magnitude)
    noise_cross = estimator.estimate_noise_cross_term()
    if noise_cross is None:
        _assert_zero("Without a truth, the cross term", result.cross, magnitude)
        return
    if estimator.moments.fold_count > 1:
        # Each fold's labels train the other folds' fits, so the rows' cross terms are dependent.
        return
    _, standard_error = noise_cross
    threshold = -special.ndtri(alpha / 2) * standard_error + _RELATIVE_TOLERANCE * magnitude
    if not abs(result.cross) <= threshold:
        raise AssertionError(
            f"The noise's cross term is {result.cross:.4g}, outside the acceptance region of "
            f"±{threshold:.4g} at alpha={alpha:g}. Test labels may have leaked into training, or "
            "the truth may not be the mean of the labels."
        )


def _assert_member_terms_sum(result: Diversity) -> None:
    """Assert ``total == member_bias + member_variance - diversity + noise``."""
    __tracebackhide__ = True
    points = result.decomposition._measurement.points
    summands = [result.member_bias, result.member_variance, -result.diversity, result.noise or 0.0]
    # The ensemble averages its members itself, with a rounding error proportional to the labels.
    averaging_magnitude = 1e-5 * np.abs(points.labels).max() * abs(result.total) ** 0.5
    magnitude = (
        sum(map(abs, summands))
        + points.loss.compute_rounding_scale(points.labels)
        + averaging_magnitude
    )
    description = "total - (member_bias + member_variance - diversity + noise)"
    _assert_zero(description, result.total - sum(summands), magnitude)


def _assert_zero(description: str, value: Any, magnitude: Any) -> None:
    """Assert that ``value`` is finite, and zero up to the rounding of numbers of ``magnitude``."""
    __tracebackhide__ = True
    is_zero = np.isfinite(value) & (np.abs(value) <= _RELATIVE_TOLERANCE * magnitude + 1e-300)
    if not np.all(is_zero):
        first_violation = np.asarray(value)[~is_zero].flat[0]
        raise AssertionError(
            f"{description} is {first_violation:.4g}, and should be zero up to rounding."
        )
