"""The status of a term against its baseline at each boundary, for paired and unpaired runs."""

import math
from dataclasses import replace

import pytest
from scipy import stats

from pytest_bv._analyses.measurement import ModelMetadata
from pytest_bv._baselines.call_comparison import Comparator
from pytest_bv._baselines.deltas import BaselineDelta
from pytest_bv._baselines.fit_errors import FitDifference
from pytest_bv._baselines.recording import Recorder
from pytest_bv._baselines.tolerance import Tolerance, compute_tolerances
from pytest_bv._checks.advice import UnresolvedCause
from pytest_bv._checks.findings import IncomparableBaseline, OutdatedEstimator
from pytest_bv._checks.notes import (
    DetectableIncreases,
    ImpreciseRecording,
    IncreaseAttributed,
    IncreaseWithinRowError,
    PossibleLeak,
    TermImproved,
)
from pytest_bv._guards.markers import BaselineMarker
from pytest_bv._reporting.check_records import build_check_record
from pytest_bv._statistics.budget import MAX_FITS_GUARDED
from pytest_bv._statistics.estimates import Estimate, Interval

from ..guards.stubs import (
    compute_t_quantile,
    count_requests,
    get_statuses,
    make_bounded_estimate,
    make_student_estimate,
)
from .stubs import OTHER_ROWS, OTHER_SEED, StubMeasurement, compare_look, record_look

# The tolerance of the variance is 10.
MARKER = BaselineMarker(rel=0.1, terms="variance")
RECORDED_VALUES = {"bias": 300, "variance": 100, "total": 400}


def make_terms(**estimates):
    """Return the exact recorded values, except for the given ``estimates``."""
    exact = {term: make_bounded_estimate(value) for term, value in RECORDED_VALUES.items()}
    return exact | estimates


def make_first_look(**estimates):
    """Return a measurement after the initial fits."""
    terms = make_terms(**estimates)
    return StubMeasurement(terms, n_fits=22, initial_estimates=terms)


def record_entry(**estimates):
    """Return the entry of a 500-fit run whose initial estimates were the exact recorded values."""
    measurement = StubMeasurement(make_terms(**estimates), 500, initial_estimates=make_terms())
    return record_look(MARKER, measurement).build_entry(None)


def compare_unpaired(entry=None, marker=MARKER, **estimates):
    """Return the verdict on a run with another seed."""
    measurement = StubMeasurement(make_terms(**estimates), metadata=OTHER_SEED)
    return compare_look(marker, entry or record_entry(), measurement)


def record_outdated_entry():
    """Return an entry as the migration of a file from version 0.1.0 leaves it."""
    entry = record_entry()
    first_look, _ = entry["pairing"]["looks"]
    for look_term in first_look["terms"].values():
        look_term.update(errors=None, rare=None, systematic=None)
    entry["pairing"]["looks"] = [first_look]
    return entry | {"approximate_terms": ["bias", "variance"]}


@pytest.mark.parametrize(
    ("change", "low", "detection_bound", "high", "status"),
    [
        (10, 5, 25, 99, "passed"),
        (10.5, 0.5, 11, 12, "failed"),
        (10.5, 0, 25, 99, "close"),
        (10.5, 0, 25.5, 26, "unresolved"),
        (10, 0, 25.5, 40, "close"),
        (10, 0, 25.5, 40.5, "unresolved"),
        (-50, -math.inf, math.inf, math.inf, "unresolved"),
        (math.nan, math.nan, math.nan, math.nan, "unresolved"),
    ],
)
def test_status_at_each_boundary(change, low, detection_bound, high, status):
    delta = BaselineDelta(
        term="variance",
        baseline=100,
        difference=FitDifference(change, Interval(low, high), detection_bound, is_paired=False),
        tolerance=Tolerance(10),
    )
    assert delta.status == status


@pytest.mark.parametrize(
    ("marker", "term", "value", "tolerance"),
    [
        (BaselineMarker(rel=0.5), "variance", 2, 1),
        (BaselineMarker(rel=0.5), "variance", -2, 1),
        (BaselineMarker(rel=0.5, abs=3), "variance", 2, 3),
        (BaselineMarker(rel=0), "variance", 2, 0),
        (BaselineMarker(rel=0.5), "bias", 2, 4),
        (BaselineMarker(rel=0.5), "bias", 20, 10),
        (BaselineMarker(), "variance", 100, 25),
        (BaselineMarker(), "bias", 100, 10),
        (BaselineMarker(rel={"variance": 0.5}), "variance", 100, 50),
        (BaselineMarker(rel={"variance": 0.5}), "bias", 100, 10),
        (BaselineMarker(abs={"variance": 30}), "variance", 100, 30),
        (BaselineMarker(abs={"variance": 30}), "bias", 100, 10),
    ],
)
def test_tolerance_is_the_largest_of_rel_abs_and_the_bias_minimum(marker, term, value, tolerance):
    recorded_terms = {term: {"estimate": value}, "total": {"estimate": 400}}
    assert compute_tolerances(marker, term, recorded_terms) == [Tolerance(tolerance)]


def test_unpaired_margins_add_in_quadrature():
    entry = record_entry(variance=make_bounded_estimate(100, 94, 109))
    measurement = StubMeasurement(
        make_terms(variance=make_student_estimate(120, 2)), n_fits=100, metadata=OTHER_SEED
    )
    marker = BaselineMarker(rel=0.1, terms=("variance", "total"))
    check, _ = compare_look(marker, entry, measurement).build_checks()

    # A look at 100 fits has half of the error rate, and two terms share that of a false failure.
    z = stats.norm.isf
    lower_margin = math.hypot(2 * compute_t_quantile(0.0005), 9 * z(0.001) / z(0.002))
    upper_margin = math.hypot(2 * compute_t_quantile(0.001), 6)
    detection_margin = math.hypot(2 * compute_t_quantile(0.01), 6 * z(0.01) / z(0.002))
    assert (check.change, check.is_paired) == (20, False)
    assert check.finding.change_bounds == pytest.approx((20 - lower_margin, 20 + upper_margin))

    # The variance passes once 2.5 tolerances exceed the detection bound.
    for factor, status in [(1.001, "passed"), (0.999, "close")]:
        tolerance = factor * (2 + detection_margin) / 2.5
        measurement = replace(
            measurement, estimates=make_terms(variance=make_student_estimate(102, 2))
        )
        verdict = compare_look(BaselineMarker(0, tolerance, marker.terms), entry, measurement)
        assert get_statuses(verdict)[0] == status


@pytest.mark.parametrize(
    ("variance", "status", "request_count"),
    [
        ((110, 100, 120), "passed", 0),
        ((115, 95, 120), "close", 1),
        ((115, 95, 150), "unresolved", 1),
        ((115, 105, 150), "failed", 0),
    ],
)
def test_fits_are_requested_until_a_term_passes_or_fails(variance, status, request_count):
    estimate = make_bounded_estimate(*variance)
    verdict = compare_unpaired(variance=estimate)
    (check,) = verdict.build_checks()
    assert (check.status, check.baseline, check.limit) == (status, 100, 110)
    assert check.change == variance[0] - 100
    requests = [tuple(request) for request in verdict.request_precision()]
    assert requests == request_count * [(estimate, None, MAX_FITS_GUARDED, None)]


def test_failed_term_stops_fitting_and_leaves_unresolved_terms_open():
    verdict = compare_unpaired(
        marker=BaselineMarker(),
        variance=make_bounded_estimate(200),
        total=make_bounded_estimate(400, 300, 900),
    )
    assert get_statuses(verdict) == ["passed", "failed", "open"]
    assert count_requests(verdict) == 0


@pytest.mark.parametrize(
    ("recorded_low", "cause"),
    [
        (-math.inf, UnresolvedCause.IMPRECISE_BASELINE),
        (82, UnresolvedCause.IMPRECISE_BASELINE),
        (83, UnresolvedCause.TOO_FEW_FITS),
    ],
)
def test_unresolved_term_is_attributed_to_the_less_precise_run(recorded_low, cause):
    entry = record_entry(variance=make_bounded_estimate(100, recorded_low, 100))
    (check,) = compare_unpaired(entry, variance=make_bounded_estimate(105, 90, 150)).build_checks()
    assert (check.status, check.finding.advice.cause) == ("unresolved", cause)


@pytest.mark.parametrize(
    ("variance", "note_types"),
    [
        ((89, 80, 99), [TermImproved]),
        ((89, 80, 100), []),
        ((90, 80, 99), []),
    ],
)
def test_improvement_must_be_significant_and_exceed_the_tolerance(variance, note_types):
    notes = compare_unpaired(variance=make_bounded_estimate(*variance)).build_notes()
    assert [type(note) for note in notes] == note_types


@pytest.mark.parametrize(
    ("changed_fields", "mismatch"),
    [
        ({"loss": "poisson"}, ("loss", "squared_error", "poisson")),
        ({"metadata": ModelMetadata("M()", "bootstrap")}, ("method", "calibrated", "bootstrap")),
        ({"estimates": make_terms(noise=Estimate(value=1))}, ("noise", "unknown", "known")),
        ({"estimates": {"variance": Estimate(value=1)}}, ("test set", "labelled", "unlabelled")),
    ],
)
def test_changed_setting_fails_as_not_comparable(changed_fields, mismatch):
    verdict = compare_look(MARKER, record_entry(), replace(make_first_look(), **changed_fields))
    (check,) = verdict.build_checks()
    assert (check.status, check.finding) == ("failed", IncomparableBaseline(*mismatch))
    assert count_requests(verdict) == 0


def test_improvement_is_reported_after_an_unchanged_term():
    verdict = compare_unpaired(marker=BaselineMarker(), variance=make_bounded_estimate(50))
    (note,) = verdict.build_notes()
    assert (type(note), note.term.name) == (TermImproved, "variance")


def test_required_fits_are_those_that_exclude_the_detectable_increase():
    # The margin of 45 is 2.25 times the distance to 125, and 1.5 * 200 * 2.25² is about 1500.
    (check,) = compare_unpaired(variance=make_bounded_estimate(105, 90, 150)).build_checks()
    assert check.finding.advice.required_fit_count == 1500


class TestPairing:
    """The estimates here are too imprecise to pass unpaired."""

    @staticmethod
    def record_first_look():
        measurement = make_first_look(variance=make_student_estimate(100, 200))
        return record_look(MARKER, measurement).build_entry(None)

    def compare_first_look(self, variance=100, total=400, entry=None, **measurement_fields):
        measurement = make_first_look(
            variance=make_student_estimate(variance, 200),
            total=make_student_estimate(total, 200),
        )
        measurement = replace(measurement, **measurement_fields)
        (check,) = compare_look(
            MARKER, entry or self.record_first_look(), measurement
        ).build_checks()
        return check

    @pytest.mark.parametrize("variance", [50, 100, 110])
    def test_change_within_the_tolerance_passes_at_the_first_look(self, variance):
        check = self.compare_first_look(variance)
        assert (check.status, check.change, check.is_paired) == ("passed", variance - 100, True)
        assert build_check_record(check)["paired"] is True

    @pytest.mark.parametrize(
        "difference",
        [
            OTHER_ROWS,
            {"metadata": ModelMetadata("M()", "calibrated", seed=1)},
        ],
    )
    def test_other_splits_are_compared_unpaired(self, difference):
        check = self.compare_first_look(**difference)
        assert (check.status, check.is_paired) == ("unresolved", False)

    def test_increase_over_the_tolerance_fails_at_the_first_look(self):
        check = self.compare_first_look(110.5)
        assert (check.status, check.change, check.is_paired) == ("failed", 10.5, True)

    def test_changed_columns_keep_the_pairing(self):
        check = self.compare_first_look(105, data_checksum=1)
        assert (check.status, check.is_paired) == ("passed", True)

    def test_edited_estimate_moves_the_paired_change(self):
        entry = self.record_first_look()
        entry["terms"]["variance"] = {"estimate": 80, "low": 80, "high": 80}
        check = self.compare_first_look(entry=entry)
        assert (check.status, check.baseline, check.change) == ("failed", 80, 20)

    @pytest.mark.parametrize("field", ["rare_event_margin", "systematic_error"])
    @pytest.mark.parametrize(("margin", "status"), [(1005, "passed"), (1100, "unresolved")])
    def test_growth_of_a_margin_counts_although_the_fits_are_equal(self, field, margin, status):
        def make_look(upward_margin):
            distances = (0, upward_margin)
            value = distances if field == "rare_event_margin" else {"diagnostic": distances}
            return make_first_look(
                variance=replace(make_student_estimate(100, 20), **{field: value})
            )

        entry = record_look(MARKER, make_look(1000)).build_entry(None)
        assert get_statuses(compare_look(MARKER, entry, make_look(margin))) == [status]

    def test_later_looks_are_requested_and_paired(self):
        def make_look(fit_count, standard_error):
            return StubMeasurement(
                make_terms(variance=make_student_estimate(100, standard_error)), fit_count
            )

        recorder = Recorder(MARKER)
        for fit_count in (22, 27, 34, 43, 54, 68, 85):
            recording = recorder(make_look(fit_count, 20))
        entry = recording.build_entry(None)
        replicates = [look["replicates"] for look in entry["pairing"]["looks"]]
        assert replicates == [None, [4, 5, 0], [8, 10, 0]]

        comparator = Comparator(MARKER, entry)
        (request,) = comparator(make_look(22, -20)).request_precision()
        assert request.replicates == (4, 5, 0)
        (check,) = comparator(make_look(43, 21)).build_checks()
        assert (check.status, check.is_paired) == ("passed", True)

    def test_errors_of_the_same_replicates_cancel(self):
        recording = make_first_look(variance=make_student_estimate(100, 20))
        entry = record_look(MARKER, recording).build_entry(None)
        same_errors = make_first_look(variance=make_student_estimate(105, 20))
        opposite_errors = make_first_look(variance=make_student_estimate(105, -20))
        assert get_statuses(compare_look(MARKER, entry, same_errors)) == ["passed"]
        assert get_statuses(compare_look(MARKER, entry, opposite_errors)) == ["unresolved"]

    def test_rare_event_margins_of_both_runs_cancel(self):
        variance = replace(make_student_estimate(100, 20), rare_event_margin=(50, 50))
        entry = record_look(MARKER, make_first_look(variance=variance)).build_entry(None)
        measurement = make_first_look(variance=replace(variance, value=105))
        assert get_statuses(compare_look(MARKER, entry, measurement)) == ["passed"]

    def test_metric_without_a_variance_is_paired(self):
        marker = BaselineMarker(terms="total")
        terms = {"total": make_student_estimate(400, 100)}
        measurement = StubMeasurement(terms, initial_estimates=terms)
        entry = record_look(marker, measurement).build_entry(None)
        (check,) = compare_look(marker, entry, measurement).build_checks()
        assert (check.status, check.is_paired) == ("passed", True)

    def test_failure_after_later_fits_overrides_unchanged_initial_fits(self):
        check = self.compare_first_look(estimates=make_terms(variance=make_bounded_estimate(2000)))
        assert (check.status, check.is_paired) == ("failed", False)

    def test_identical_initial_fits_pass_although_they_exceed_the_final_recording(self):
        # The initial fits overestimated the variance, which the recording later found to be 50.
        entry = record_entry(variance=make_bounded_estimate(50))
        assert get_statuses(compare_look(MARKER, entry, make_first_look())) == ["passed"]


class TestZeroVariance:
    @pytest.mark.parametrize(("margin", "status"), [(6.0, "passed"), (6.5, "unresolved")])
    def test_zero_passes_unless_the_rare_event_margin_has_more_than_doubled(self, margin, status):
        recording = make_first_look(variance=Estimate(value=0, rare_event_margin=(0, 3.0)))
        entry = record_look(MARKER, recording).build_entry(None)
        measurement = make_first_look(variance=Estimate(value=0, rare_event_margin=(0, margin)))
        verdict = compare_look(MARKER, entry, replace(measurement, **OTHER_ROWS))
        (check,) = verdict.build_checks()
        assert (check.status, check.is_paired) == (status, False)


class TestEntryFromVersion010:
    def test_identical_initial_fits_pass_at_a_later_look(self):
        estimates = make_terms(variance=make_bounded_estimate(130, 90, 900))
        measurement = replace(make_first_look(), estimates=estimates)
        (check,) = compare_look(MARKER, record_outdated_entry(), measurement).build_checks()
        assert (check.status, check.is_paired) == ("passed", True)

    def test_changed_initial_fits_are_not_paired(self):
        measurement = make_first_look(variance=make_bounded_estimate(99, 0, 900))
        verdict = compare_look(MARKER, record_outdated_entry(), measurement)
        assert get_statuses(verdict) == ["unresolved"]

    @pytest.mark.parametrize(
        ("term", "total", "measurement_fields", "status"),
        [
            ("variance", 900, {}, "failed"),
            ("variance", 400, {}, "unresolved"),
            ("variance", 400, {"metadata": OTHER_SEED}, "failed"),
            ("variance", 900, {"needs_swaps": True}, "unresolved"),
            ("variance", 900, {"is_quadratic": False}, "unresolved"),
            ("variance", 400, {"corrects_overlap": False}, "failed"),
            ("bias", 400, {}, "unresolved"),
            ("total", 900, {"needs_swaps": True}, "failed"),
        ],
    )
    def test_increase_that_the_new_estimator_may_explain_is_unresolved(
        self, term, total, measurement_fields, status
    ):
        measurement = make_first_look(
            bias=make_bounded_estimate(600),
            variance=make_bounded_estimate(200),
            total=make_bounded_estimate(total),
        )
        measurement = replace(measurement, **measurement_fields)
        marker = BaselineMarker(rel=0.1, terms=term)
        (check,) = compare_look(marker, record_outdated_entry(), measurement).build_checks()
        assert check.status == status
        assert isinstance(check.finding, OutdatedEstimator) == (status == "unresolved")
        assert get_statuses(compare_look(marker, record_entry(), measurement)) == ["failed"]

    def test_decrease_that_the_new_estimator_may_explain_is_not_an_improvement(self):
        measurement = make_first_look(variance=make_bounded_estimate(50))
        verdict = compare_look(MARKER, record_outdated_entry(), measurement)
        assert get_statuses(verdict) == ["passed"]
        assert [type(note) for note in verdict.build_notes()] == [OutdatedEstimator]


def get_note_types(verdict):
    return [type(note) for note in verdict.build_notes()]


class TestRowError:
    """The total was recorded as 400. Without buckets, both runs' row errors add in quadrature."""

    @staticmethod
    def compare_total(total, row_margin, rel=None, **measurement_fields):
        """Return the verdict on ``total``, where the rows explain a rise of ``row_margin``."""
        is_changed = "labels" in measurement_fields
        multiple = 1.4 * compute_t_quantile(0.002) if is_changed else compute_t_quantile(0.01)
        measurement = replace(
            make_first_look(total=make_bounded_estimate(total)),
            row_sampling_error=total * math.log1p(row_margin / 400) / (math.sqrt(2) * multiple),
            **measurement_fields,
        )
        return compare_look(BaselineMarker(rel, terms="total"), record_entry(), measurement)

    @pytest.mark.parametrize(
        ("rel", "total", "row_margin", "status", "limit"),
        [
            (None, 403, 1, "passed", 404),
            (None, 405, 1, "failed", 404),
            (None, 419, 20, "passed", 420),
            (None, 421, 20, "failed", 420),
            (None, 439, 80, "passed", 440),
            (None, 441, 80, "failed", 440),
            ({}, 405, 1, "failed", 404),
            (0.1, 439, 1, "passed", 440),
            (0.01, 405, 20, "failed", 404),
            ({"total": 0.01}, 405, 20, "failed", 404),
        ],
    )
    def test_on_the_same_rows_it_applies_only_to_the_default_total(
        self, rel, total, row_margin, status, limit
    ):
        (check,) = self.compare_total(total, row_margin, rel).build_checks()
        assert (check.status, check.limit) == (status, pytest.approx(limit))

    @pytest.mark.parametrize("rel", [None, 0.01, 0.1])
    def test_on_other_rows_it_applies_to_every_tolerance(self, rel):
        passing = self.compare_total(479, 80, rel, **OTHER_ROWS)
        assert get_statuses(passing) == ["passed"]
        assert get_note_types(passing)[1:] == [IncreaseWithinRowError, DetectableIncreases]
        assert passing.build_notes()[-1].increases[0].amount == pytest.approx(80)
        failing = self.compare_total(481, 80, rel, **OTHER_ROWS)
        assert get_statuses(failing) == ["failed"]
        assert failing.build_notes()[1:] == [IncreaseAttributed(has_other_rows=True)]

    @pytest.mark.parametrize(("total", "is_improvement"), [(334, False), (333, True)])
    def test_on_other_rows_it_applies_to_a_decrease(self, total, is_improvement):
        # A rise by a factor of 1.2 corresponds to a fall to 400 / 1.2.
        verdict = self.compare_total(total, 80, 0.01, **OTHER_ROWS)
        assert (TermImproved in get_note_types(verdict)) == is_improvement


@pytest.mark.parametrize(("total", "note_type"), [(201, TermImproved), (199, PossibleLeak)])
def test_total_under_half_of_its_baseline_is_a_possible_leak(total, note_type):
    measurement = make_first_look(total=make_bounded_estimate(total))
    assert get_note_types(compare_look(BaselineMarker(), record_entry(), measurement)) == [
        note_type
    ]
    update = Recorder(BaselineMarker(), record_entry())(measurement)
    assert (PossibleLeak in get_note_types(update)) == (note_type is PossibleLeak)


@pytest.mark.parametrize(
    ("bounds", "increase", "is_imprecise"), [((97, 104), 10, False), ((88, 116), 20, True)]
)
def test_recording_states_the_smallest_detectable_increase(bounds, increase, is_imprecise):
    recording = record_look(MARKER, make_first_look(variance=make_bounded_estimate(100, *bounds)))
    assert recording.build_notes()[0].increases[0].amount == increase
    assert (ImpreciseRecording in get_note_types(recording)) == is_imprecise


@pytest.mark.parametrize(("total", "status"), [(400, "passed"), (900, "failed")])
def test_run_with_only_a_total_is_compared_with_any_method_by_its_total(total, status):
    def make_total_only(value):
        metadata = ModelMetadata("M()", "holdout", seed=0)
        return StubMeasurement({"total": Estimate(value=value)}, 2, metadata=metadata)

    marker = BaselineMarker()
    assert get_statuses(compare_look(marker, record_entry(), make_total_only(total))) == [status]
    entry = record_look(marker, make_total_only(400)).build_entry(None)
    measurement = make_first_look(total=make_bounded_estimate(total))
    assert get_statuses(compare_look(marker, entry, measurement)) == [status]
    (check,) = compare_look(MARKER, entry, measurement).build_checks()
    assert check.finding == IncomparableBaseline("variance", "not recorded", "guarded")
