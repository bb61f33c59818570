"""The status of a limit at each boundary, when fitting stops, and which checks are reported."""

import math
from types import SimpleNamespace
from unittest import mock

import pytest

from pytest_bv import BVError
from pytest_bv._analyses.measurement import ModelMetadata
from pytest_bv._checks.advice import Advice, UnresolvedCause
from pytest_bv._checks.labels import SubsetDescriptor
from pytest_bv._checks.notes import SubsetsExcluded
from pytest_bv._guards.advice import diagnose_unresolved
from pytest_bv._guards.limits import LimitVerdict
from pytest_bv._guards.markers import BaselineMarker, LimitMarker, StabilityMarker
from pytest_bv._guards.stability import StabilityVerdict
from pytest_bv._guards.verdict import (
    bind_guard_to_loss,
    fit_until_resolved,
    require_prediction_source,
)
from pytest_bv._reporting.check_records import build_check_record
from pytest_bv._statistics.budget import MAX_FITS_GUARDED
from pytest_bv._statistics.estimates import UNMEASURABLE, Estimate

from .stubs import (
    StubMeasurement,
    StubSubset,
    compute_t_quantile,
    count_requests,
    get_statuses,
    get_subset_statuses,
    make_bounded_estimate,
    make_student_estimate,
)

LIMIT = 80
# (estimate, lower bound, upper bound) against LIMIT.
PASSED = (60, 50, 70)
CLOSE = (70, 65, 90)
UNRESOLVED_UNDER = (75, 50, 120)
UNRESOLVED_OVER = (90, 50, 120)
FAILED = (100, 90, 110)


def check_variance(estimate, **measurement_fields):
    measurement = StubMeasurement({"variance": estimate}, **measurement_fields)
    return LimitVerdict(LimitMarker("variance", LIMIT), measurement)


def make_slice(bounded_value, row_count=50):
    return StubSubset({"variance": make_bounded_estimate(*bounded_value)}, row_count)


def check_slices(slices, min_rows=None):
    marker = LimitMarker("variance", LIMIT, per="slice", min_rows=min_rows)
    return LimitVerdict(marker, StubMeasurement({}, slices=slices))


@pytest.mark.parametrize(
    ("value", "low", "high", "status", "needs_more_fits"),
    [
        (70, 0, 80, "passed", False),
        (70, 64, 80.5, "close", False),
        (70, 63.5, 80.5, "close", True),
        (80, 64, 100, "close", False),
        (80, 64, 100.5, "unresolved", True),
        (80.5, 79, 81, "unresolved", True),
        (90, 80, 95, "unresolved", True),
        (90, 80.5, 95, "failed", False),
        (1, 0, math.inf, "unresolved", True),
        (math.nan, None, None, "unresolved", True),
    ],
)
def test_status_at_each_boundary(value, low, high, status, needs_more_fits):
    verdict = check_variance(make_bounded_estimate(value, low, high))
    assert get_statuses(verdict) == [status]
    assert count_requests(verdict) == needs_more_fits


def test_unresolved_limit_requests_fits_up_to_the_guarded_cap():
    estimate = make_bounded_estimate(*UNRESOLVED_UNDER)
    (request,) = check_variance(estimate).request_precision()
    assert tuple(request) == (estimate, LIMIT, MAX_FITS_GUARDED, None)


def test_early_looks_use_a_lower_error_rate():
    estimate = make_student_estimate(LIMIT - 1.01 * compute_t_quantile(0.002), 1)
    assert get_statuses(check_variance(estimate, n_fits=200)) == ["passed"]
    assert get_statuses(check_variance(estimate, n_fits=100)) == ["close"]


@pytest.mark.parametrize(("multiple", "status"), [(0.5, "passed"), (0.25, "failed")])
def test_relative_limit_is_a_multiple_of_the_constant_loss(multiple, status):
    measurement = StubMeasurement({"total": make_bounded_estimate(0.25)}, constant_loss=0.5)
    (check,) = LimitVerdict(LimitMarker("total", multiple, True), measurement).build_checks()
    assert (check.status, check.limit, check.estimate) == (status, multiple * 0.5, 0.25)


def test_unknown_noise_is_checked_by_its_upper_bound():
    noise_bound = SimpleNamespace(noise=make_bounded_estimate(*FAILED))
    measurement = StubMeasurement({"total": make_bounded_estimate(1)}, noise_bound=noise_bound)
    (check,) = LimitVerdict(LimitMarker("noise", LIMIT), measurement).build_checks()
    assert build_check_record(check)["message"] == "the bound on noise 100 is over max_noise(80)"


@pytest.mark.parametrize(
    ("marker", "measurement_fields", "message"),
    [
        (LimitMarker("bias", 1), {"has_labels": False}, "needs labels"),
        (LimitMarker("noise", 1), {"has_labels": False}, "needs labels"),
        (LimitMarker("total", 1), {"has_labels": False}, "needs labels"),
        (LimitMarker("variance", 1, relative=True), {"has_labels": False}, "needs labels"),
        (LimitMarker("variance", 1, per="class"), {"has_labels": False}, "needs labels"),
        (LimitMarker("total", 1, relative=True), {"constant_loss": 0}, "y is constant"),
        (LimitMarker("variance", 1), {"split": "total"}, "has no such term"),
        (LimitMarker("noise", 1), {"split": "effect"}, "Only an exact loss"),
        (LimitMarker("noise", 1), {}, "needs the noise, which is unknown"),
        (LimitMarker("total", 1, per="slice"), {}, "needs slices="),
        (LimitMarker("total", 1, per="class"), {}, "needs a loss on classes"),
        (
            LimitMarker("noise", 1, per="slice"),
            {"slices": {"a": make_slice(PASSED)}, "noise_bound": object()},
            "With per='slice', pass truth=",
        ),
        (
            LimitMarker("total", 1, per="slice"),
            {"slices": {"a": StubSubset({}, row_count=1)}},
            "no slice on whose labels the loss is defined",
        ),
        (
            LimitMarker("variance", 1, per="slice", min_rows=51),
            {"slices": {"a": make_slice(PASSED)}},
            "the largest has 50 rows",
        ),
    ],
)
def test_limit_that_cannot_be_checked_is_an_error(marker, measurement_fields, message):
    measurement = StubMeasurement({"total": make_bounded_estimate(0)}, **measurement_fields)
    with pytest.raises(BVError, match=message):
        LimitVerdict(marker, measurement)


@pytest.mark.parametrize(
    ("slices", "expected", "request_count"),
    [
        ({"a": (40, 30, 50), "b": PASSED}, [("b", "passed")], 0),
        ({"a": (79, 78, 80), "b": (66, 65, 90), "c": CLOSE}, [("c", "close")], 0),
        (
            {"a": CLOSE, "b": UNRESOLVED_UNDER, "c": UNRESOLVED_OVER},
            [("c", "unresolved"), ("b", "unresolved")],
            2,
        ),
        (
            {"a": UNRESOLVED_UNDER, "b": UNRESOLVED_OVER, "c": FAILED, "d": PASSED},
            [("c", "failed"), ("b", "open")],
            0,
        ),
    ],
)
def test_limit_per_slice_reports_the_worst_slices(slices, expected, request_count):
    verdict = check_slices({label: make_slice(value) for label, value in slices.items()})
    assert get_subset_statuses(verdict) == expected
    assert count_requests(verdict) == request_count


def test_slice_without_an_estimate_is_unresolved_unless_min_rows_is_set():
    slices = {
        "one row": make_slice(PASSED, row_count=1),
        "empty": StubSubset({}, row_count=0),
        "undefined": StubSubset({}),
    }
    verdict = check_slices(slices)
    assert get_subset_statuses(verdict) == [
        ("one row", "passed"),
        ("empty", "unresolved"),
        ("undefined", "unresolved"),
    ]
    assert verdict.build_notes() == []
    assert get_subset_statuses(check_slices(slices, min_rows=1)) == [("one row", "passed")]


def test_min_rows_excludes_only_smaller_slices():
    slices = {"small": make_slice(FAILED, row_count=9), "large": make_slice(PASSED)}
    assert get_subset_statuses(check_slices(slices, min_rows=9)) == [("small", "failed")]
    verdict = check_slices(slices, min_rows=10)
    assert get_subset_statuses(verdict) == [("large", "passed")]
    assert verdict.build_notes() == [
        SubsetsExcluded(
            "max_variance(80, per='slice', min_rows=10)", (SubsetDescriptor("slice", "small", 9),)
        )
    ]


@pytest.mark.parametrize(
    ("estimate", "threshold", "fit_count", "expected"),
    [
        (make_student_estimate(10, 1, "points"), 11, 100, UnresolvedCause.TEST_SET_SAMPLING),
        (
            Estimate(value=10, systematic_error={UNMEASURABLE: (0, 5)}),
            11,
            100,
            UnresolvedCause.HIDDEN_VARIANCE,
        ),
        (make_student_estimate(1, 1), 0, 100, UnresolvedCause.ZERO_THRESHOLD),
        (make_bounded_estimate(10, 9, 15), 10.1, 100, UnresolvedCause.NEAR_THRESHOLD),
        (make_bounded_estimate(10, 9, 15), 11, 100, UnresolvedCause.TOO_FEW_FITS),
        (make_student_estimate(10, 2.5), 11, 99, UnresolvedCause.TOO_FEW_FITS),
        (make_student_estimate(10, 2.4), 11, 100, UnresolvedCause.TOO_FEW_FITS),
        (make_student_estimate(10, 2.5), 11, 100, UnresolvedCause.OUTLIER_FITS),
    ],
)
def test_advice_names_the_dominant_cause(estimate, threshold, fit_count, expected):
    assert diagnose_unresolved(estimate, threshold, fit_count).cause == expected


@pytest.mark.parametrize(
    ("threshold", "required_fit_count"), [(11, 2400), (9, 600), (12, 600), (15, 150)]
)
def test_required_fits_grow_with_the_square_of_the_margin(threshold, required_fit_count):
    advice = diagnose_unresolved(make_bounded_estimate(10, 8, 14), threshold, fit_count=100)
    assert advice == Advice(UnresolvedCause.TOO_FEW_FITS, required_fit_count)


@pytest.mark.parametrize(("high", "text"), [(500, "500"), (1e30, "∞"), (math.inf, "∞")])
def test_extreme_upper_bound_is_displayed_as_infinite(high, text):
    (check,) = check_variance(make_bounded_estimate(70, 60, high)).build_checks()
    assert f"after 200 fits it could be as high as {text}. " in build_check_record(check)["message"]


def make_model_measurement(method="predictions", source=None, split="exact"):
    metadata = ModelMetadata("M()", method, source=source)
    return SimpleNamespace(metadata=metadata, select_loss=lambda _: SimpleNamespace(split=split))


@pytest.mark.parametrize(
    "marker", [LimitMarker("bias", 1), LimitMarker("variance", 1), BaselineMarker()]
)
def test_bias_and_variance_of_predictions_require_a_source(marker):
    markers = [LimitMarker("total", 1), marker]
    with pytest.raises(BVError, match="needs to know how these predictions were made"):
        require_prediction_source(make_model_measurement(), markers)
    require_prediction_source(make_model_measurement(source="seeds"), markers)
    require_prediction_source(make_model_measurement(method="calibrated"), markers)
    require_prediction_source(make_model_measurement(split="total"), markers)
    require_prediction_source(make_model_measurement(), [BaselineMarker(terms=("noise", "total"))])


def test_marker_on_a_total_only_loss_does_not_exempt_later_markers_from_the_source():
    measurement = make_model_measurement()
    measurement.select_loss = lambda loss: SimpleNamespace(split="total" if loss else "exact")
    markers = [LimitMarker("total", 1, loss="f1"), LimitMarker("variance", 1)]
    with pytest.raises(BVError, match=r"max_variance\(1\) needs to know how"):
        require_prediction_source(measurement, markers)


@pytest.mark.parametrize(("method", "check_count"), [("predictions", 1), ("calibrated", 0)])
def test_guard_checks_the_consistency_of_a_loss_only_for_predictions(method, check_count):
    measurement = mock.Mock(metadata=ModelMetadata("M()", method))
    guard = bind_guard_to_loss(None, lambda selected: selected)
    assert guard(SimpleNamespace(select_loss=lambda _: measurement)) is measurement
    assert measurement.points.loss.check_consistency.call_count == check_count


def test_fitting_requests_no_extra_precision_by_default():
    experiment = mock.Mock()
    assert fit_until_resolved(experiment, []) == []
    experiment.run_fits.assert_called_once_with(mock.ANY, False, None, None)


@pytest.mark.parametrize(
    ("marker", "status", "estimate"),
    [
        (StabilityMarker.from_max_churn(0.2), "passed", 0.1),
        (StabilityMarker.from_max_churn(0.2, per="slice"), "failed", 0.3),
        (StabilityMarker.from_max_instability(6, quantile=0.5), "passed", 5),
        (StabilityMarker.from_max_instability(6), "failed", 9),
    ],
)
def test_stability_limit_uses_the_requested_slice_or_quantile(marker, status, estimate):
    measurement = StubMeasurement({}, slices={"a": make_slice(PASSED)})
    churn_by_subset = {(None, None): 0.1, ("slice", "a"): 0.3}
    stability = SimpleNamespace(
        get_measurement=lambda _: measurement,
        estimate_churn=lambda per, label: make_bounded_estimate(churn_by_subset[per, label]),
        estimate_instability=lambda quantile: make_bounded_estimate(10 * quantile),
    )
    model_measurement = SimpleNamespace(stability=stability, select_loss=lambda _: measurement)
    (check,) = StabilityVerdict(marker, model_measurement).build_checks()
    assert (check.status, check.estimate) == (status, estimate)
