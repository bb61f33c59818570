"""An unresolved check names a number of fits that resolves it, and intervals are ordered."""

import re

import pytest
from sklearn.datasets import load_digits
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from pytest_bv import Unresolved, decompose
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._analyses.differences import assert_below_zero
from pytest_bv._analyses.result_access import build_record, get_measurement
from pytest_bv._guards.limits import LimitVerdict
from pytest_bv._guards.markers import LimitMarker
from pytest_bv._guards.verdict import bind_guard_to_loss, fit_until_resolved
from pytest_bv._reporting.check_messages import format_check_message
from pytest_bv._statistics.projection import estimate_required_fits

from ..helpers import make_regression_data
from .stubs import make_student_estimate


def run_guard(marker, model, X, y, **options):
    """Return the one check of ``marker``, after as many fits as it requests."""
    guard = bind_guard_to_loss(None, lambda measurement: LimitVerdict(marker, measurement))
    (verdict,) = fit_until_resolved(DecomposeExperiment(model, X, y, options), [guard])
    (check,) = verdict.build_checks()
    return check


def test_required_fits_match_the_normal_formula():
    # The one-sided normal quantile at 0.002 is 2.878, and the advice adds 50%.
    expected = 1.5 * 200 * (2.878 * 5 / 1) ** 2
    estimate = make_student_estimate(100, 5)
    assert estimate_required_fits(estimate, 101, 200) == pytest.approx(expected, rel=0.02)
    assert estimate_required_fits(estimate, 100.1, 200) is None


@pytest.mark.parametrize(("term", "limit_ratio"), [("total", 500), ("variance", 3)])
def test_advised_fits_resolve_a_guard_on_a_test_set(term, limit_ratio):
    X, y = make_regression_data(150)
    arguments = (ExtraTreeRegressor(), X[:100], y[:100])
    test_set = (X[100:], y[100:])
    reference = decompose(*arguments, test=test_set, fits=300, seed=99, n_jobs=1)
    marker = LimitMarker(term, limit_ratio * getattr(reference, term))
    unresolved_count = 0
    for seed in range(4):
        check = run_guard(marker, *arguments, test=test_set, seed=seed, max_fits=10)
        if check.status == "unresolved":
            unresolved_count += 1
            match = re.search(r"About (\d+) fits would settle it", format_check_message(check))
            assert int(match[1]) < 100
            check = run_guard(marker, *arguments, test=test_set, seed=seed, max_fits=int(match[1]))
        # The advice aims at the upper bound of a "close" pass.
        assert check.status in ("passed", "close")
    assert unresolved_count > 0


def test_variance_capped_under_an_unmeasured_kappa_gets_a_fit_count():
    # Ten fits leave no half-samples, so κ is at its ceiling and the variance equals the total.
    X, y = make_regression_data(150)
    result = decompose(ExtraTreeRegressor(), X, y, fits=10)
    assert result.variance == result.total
    variance = get_measurement(result).primary["variance"]
    assert estimate_required_fits(variance, 0.8 * result.total, 10) < 1000


def test_unresolved_claim_names_the_required_fits():
    # 1.5 × 200 × (3 × 2.576)² = 17,917, where 2.576 is the one-sided normal quantile at 0.005.
    with pytest.raises(Unresolved, match="about fits=18000"):
        assert_below_zero(make_student_estimate(-1, 3), 200, "it is lower", lambda: "")


def test_upper_bound_of_each_term_is_at_most_that_of_the_total():
    result = decompose(ExtraTreeClassifier(), *load_digits(return_X_y=True), fits=10)
    for terms in (result, *result.by_class.values()):
        for level in (0.5, 0.95, 0.9999):
            _, total_high = terms.interval("total", level)
            assert terms.interval("variance", level)[1] <= total_high
            assert terms.interval("bias", level)[1] <= total_high
    figures = build_record(result)["terms"]
    assert figures["variance"]["high"] == figures["total"]["high"]
    # A verdict's own bound is not narrowed.
    variance = get_measurement(result).primary["variance"]
    assert variance.compute_bounds(0.025).high > figures["total"]["high"]
