"""The rules for recording a baseline, and for comparing its classes and slices."""

import math
from dataclasses import replace

import pytest

from pytest_bv import BVError
from pytest_bv._baselines.recording import Recorder
from pytest_bv._checks.findings import MissingSubset, UnmeasurableSubset, UnrecordedSubset
from pytest_bv._checks.labels import SubsetDescriptor
from pytest_bv._checks.notes import (
    InconclusiveSubsets,
    IncreaseAttributed,
    RecordedSubsetsUnchecked,
    SlicesNotRecorded,
    SubsetsExcluded,
)
from pytest_bv._guards.markers import BaselineMarker
from pytest_bv._statistics.budget import MAX_FITS_GUARDED, MAX_FITS_PLAIN

from ..guards.stubs import (
    StubSubset,
    compute_t_quantile,
    count_requests,
    get_statuses,
    get_subset_statuses,
    make_bounded_estimate,
    make_student_estimate,
)
from .stubs import OTHER_ROWS, OTHER_SEED, StubMeasurement, compare_look, record_look

MARKER = BaselineMarker(rel=0.1, terms="total")
RECORDED_FIT_COUNT = 500
# (estimate, lower bound, upper bound) of a total that was recorded as 100.
EXACT = (100, 100, 100)
IMPRECISE = (100, 50, 150)
CLOSE = (115, 95, 120)
UNRESOLVED = (105, 50, 200)
FAILED = (150, 140, 160)


def make_subset(total=EXACT, row_count=50):
    return StubSubset({"total": make_bounded_estimate(*total)}, row_count)


def make_measurement(total=EXACT, n_fits=200, **slice_totals):
    """Return a measurement with a slice for each keyword of ``slice_totals``."""
    slices = {label: make_subset(slice_total) for label, slice_total in slice_totals.items()}
    return StubMeasurement(
        {"total": make_bounded_estimate(*total)}, n_fits, slices=slices, metadata=OTHER_SEED
    )


def record_entry(**slice_totals):
    """Return an entry with another seed than `make_measurement`, so that no fits are paired."""
    measurement = make_measurement(n_fits=RECORDED_FIT_COUNT, **slice_totals)
    return record_look(MARKER, measurement).build_entry(None) | {"seed": 0}


def get_fit_caps(verdict):
    return [request.max_fits for request in verdict.request_precision()]


class TestRecording:
    @pytest.mark.parametrize(
        ("rel", "total", "fit_caps"),
        [
            (0.1, (100, 90, 115), []),
            (0.1, (100, 90, 116), [MAX_FITS_GUARDED]),
            (0.1, (100, 99, math.inf), [MAX_FITS_GUARDED]),
            (0.1, (1, 0.9, 1.1), []),
            (0, EXACT, []),
            (0, (100, 99, 101), [MAX_FITS_GUARDED]),
        ],
    )
    def test_requests_fits_until_the_bounds_span_at_most_2_5_tolerances(self, rel, total, fit_caps):
        recording = record_look(replace(MARKER, rel=rel), make_measurement(total))
        assert get_fit_caps(recording) == fit_caps
        assert get_statuses(recording) == ["recorded"]

    @pytest.mark.parametrize(
        ("width", "n_fits", "fit_caps"),
        [
            (25, 75, []),
            (26, 75, [MAX_FITS_PLAIN]),
            (49, 75, [MAX_FITS_PLAIN]),
            (50, 75, []),
            (26, 300, []),
        ],
    )
    def test_requests_fits_for_a_slice_only_if_the_lower_cap_suffices(
        self, width, n_fits, fit_caps
    ):
        measurement = make_measurement(n_fits=n_fits, a=(100, 90, 90 + width))
        assert get_fit_caps(record_look(MARKER, measurement)) == fit_caps

    def test_slices_share_the_error_rate_of_one_bound(self):
        estimates = {"total": make_student_estimate(100, 10)}
        slices = dict.fromkeys("abcd", StubSubset(estimates))
        entry = record_look(MARKER, StubMeasurement(estimates, slices=slices)).build_entry(None)
        for stored, alpha in [(entry, 0.002), (entry["subsets"][0], 0.002 / 4)]:
            margin = 10 * compute_t_quantile(alpha)
            expected = {"estimate": 100, "low": 100 - margin, "high": 100 + margin}
            assert stored["terms"]["total"] == pytest.approx(expected, abs=0.05)

    def test_reports_the_change_from_the_previous_entry(self):
        (check,) = Recorder(MARKER, record_entry())(make_measurement(FAILED)).build_checks()
        assert (check.baseline, check.change) == (100, 50)

    def test_slice_without_rows_is_unresolved(self):
        measurement = replace(
            make_measurement(), slices={"a": make_subset(), "b": StubSubset({}, 0)}
        )
        assert get_statuses(record_look(MARKER, measurement)) == ["recorded", "unresolved"]

    def test_min_rows_without_slices_is_an_error(self):
        with pytest.raises(BVError, match="needs slices="):
            record_look(replace(MARKER, min_rows=5), make_measurement())


@pytest.mark.parametrize(
    ("current", "expected", "request_count"),
    [
        ({"a": (101, 100, 102), "b": (105, 100, 110)}, [("b", "passed")], 0),
        ({"a": CLOSE, "b": (112, 95, 120)}, [("a", "close"), ("b", "close")], 2),
        ({"a": (109, 100, 110), "b": UNRESOLVED}, [("b", "unresolved")], 1),
        ({"a": UNRESOLVED, "b": FAILED}, [("b", "failed")], 0),
    ],
)
def test_reports_the_slices_that_fail_or_exceed_the_tolerance(current, expected, request_count):
    verdict = compare_look(MARKER, record_entry(a=EXACT, b=EXACT), make_measurement(**current))
    assert get_subset_statuses(verdict) == expected
    assert get_fit_caps(verdict) == request_count * [MAX_FITS_GUARDED]


def test_failure_in_one_part_leaves_the_others_open():
    entry = record_entry(a=IMPRECISE)
    verdict = compare_look(MARKER, entry, make_measurement(UNRESOLVED, a=(300, 290, 310)))
    assert get_statuses(verdict) == ["open", "failed"]
    assert count_requests(verdict) == 0

    verdict = compare_look(MARKER, entry, make_measurement(FAILED, a=(130, 120, 140)))
    assert get_statuses(verdict) == ["failed", "open"]
    assert count_requests(verdict) == 0
    assert verdict.build_notes() == [IncreaseAttributed(has_other_rows=False)]


@pytest.mark.parametrize(("low", "expected"), [(110, []), (110.5, [("a", "open")])])
def test_after_a_failure_an_unresolved_slice_is_reported_only_above_its_limit(low, expected):
    verdict = compare_look(
        MARKER, record_entry(a=IMPRECISE), make_measurement(FAILED, a=(130, low, 140))
    )
    assert get_subset_statuses(verdict) == expected


def test_unresolved_total_of_all_rows_requests_fits():
    verdict = compare_look(MARKER, record_entry(a=EXACT), make_measurement(UNRESOLVED, a=EXACT))
    assert get_statuses(verdict) == ["unresolved", "passed"]
    assert count_requests(verdict) == 1


@pytest.mark.parametrize(
    ("recorded", "current", "request_count"),
    [(EXACT, UNRESOLVED, 1), (EXACT, CLOSE, 0), (IMPRECISE, UNRESOLVED, 0)],
)
def test_beyond_the_recorded_fits_only_a_failing_slice_requests_more(
    recorded, current, request_count
):
    entry = record_entry(a=recorded)
    earlier = make_measurement(n_fits=RECORDED_FIT_COUNT - 1, a=current)
    assert count_requests(compare_look(MARKER, entry, earlier)) == 1
    later = make_measurement(n_fits=RECORDED_FIT_COUNT, a=current)
    assert count_requests(compare_look(MARKER, entry, later)) == request_count


@pytest.mark.parametrize(("recorded_high", "statuses"), [(115, ["unresolved"]), (116, [])])
def test_imprecisely_recorded_slice_is_inconclusive_and_does_not_fail(recorded_high, statuses):
    entry = record_entry(a=(100, 90, recorded_high))
    verdict = compare_look(MARKER, entry, make_measurement(a=UNRESOLVED))
    assert get_statuses(verdict) == ["passed", *statuses]
    note = InconclusiveSubsets(("total",), (SubsetDescriptor("slice", "a", 50),))
    assert verdict.build_notes() == ([] if statuses else [note])


@pytest.mark.parametrize("other_rows", [OTHER_ROWS, {"row_count": 49}])
def test_slice_with_other_rows_fails_only_beyond_the_sampling_error(other_rows):
    def compare_slice(total, row_count=50, **measurement_fields):
        measurement = replace(
            make_measurement(),
            slices={"a": make_subset((total, total, total), row_count)},
            row_sampling_error=total / 10,
            **measurement_fields,
        )
        return get_subset_statuses(compare_look(MARKER, record_entry(a=EXACT), measurement))

    # Both runs have sampled their rows, with a relative error of 10%.
    margin = 100 * math.expm1(1.4 * math.sqrt(2) * 0.1 * compute_t_quantile(0.002))
    assert compare_slice(100 + 0.99 * margin) == [("a", "failed")]
    assert compare_slice(100 + 0.98 * margin, **other_rows) == [("a", "passed")]
    assert compare_slice(100 + 1.02 * margin, **other_rows) == [("a", "failed")]


def test_slice_is_paired_by_its_own_initial_estimates():
    estimates = make_subset(IMPRECISE).estimates
    measurement = replace(make_measurement(), slices={"a": StubSubset(estimates, 50, estimates)})
    entry = record_look(MARKER, measurement).build_entry(None)
    _, slice_check = compare_look(MARKER, entry, measurement).build_checks()
    assert (slice_check.status, slice_check.is_paired) == ("passed", True)


def test_unrecorded_missing_and_unmeasurable_slices_are_unresolved():
    entry = record_entry(kept=EXACT, deleted=EXACT, emptied=EXACT)
    slices = {"kept": make_subset(CLOSE), "added": make_subset(), "emptied": StubSubset({}, 0)}
    verdict = compare_look(MARKER, entry, replace(make_measurement(), slices=slices))
    failing = [(check.subset.label, check.finding) for check in verdict.build_checks()[2:]]
    assert failing == [
        ("emptied", UnmeasurableSubset()),
        ("added", UnrecordedSubset()),
        ("'deleted'", MissingSubset()),
    ]
    assert {check.kind for check in verdict.build_checks()} == {"baseline"}
    assert get_statuses(verdict) == ["passed", "close", "unresolved", "unresolved", "unresolved"]
    assert count_requests(verdict) == 0


def test_missing_slice_is_only_a_note_with_min_rows_or_without_slices():
    entry = record_entry(a=EXACT, b=EXACT, c=EXACT)
    slices = {"a": make_subset(), "b": make_subset(FAILED, row_count=4)}
    verdict = compare_look(
        replace(MARKER, min_rows=5), entry, replace(make_measurement(), slices=slices)
    )
    assert get_statuses(verdict) == ["passed", "passed"]
    excluded_note, missing_note = verdict.build_notes()
    assert isinstance(excluded_note, SubsetsExcluded)
    assert missing_note == RecordedSubsetsUnchecked((("slice", "'c'"),))

    verdict = compare_look(MARKER, entry, make_measurement())
    assert get_statuses(verdict) == ["passed"]
    assert [type(note) for note in verdict.build_notes()] == [RecordedSubsetsUnchecked]


def test_slices_are_required_in_current_entries_but_not_in_those_from_0_1_0():
    entry = record_entry()
    measurement = replace(make_measurement(a=EXACT), classes={0: make_subset()})
    assert get_subset_statuses(compare_look(MARKER, entry, measurement)) == [("a", "unresolved")]

    entry["subsets"] = None
    verdict = compare_look(MARKER, entry, measurement)
    assert get_statuses(verdict) == ["passed"]
    assert verdict.build_notes() == [SlicesNotRecorded()]
    verdict = compare_look(replace(MARKER, per="class"), entry, measurement)
    assert get_subset_statuses(verdict) == [(0, "unresolved"), ("a", "unresolved")]


@pytest.mark.parametrize(
    ("terms", "class_term"), [("noise", "bias"), (("noise", "total"), "total")]
)
def test_noise_of_a_class_is_guarded_through_its_other_terms(terms, class_term):
    def make_class_measurement(value):
        class_terms = dict.fromkeys(("bias", "variance", "total"), make_bounded_estimate(value))
        all_terms = dict.fromkeys((*class_terms, "noise"), make_bounded_estimate(100))
        return StubMeasurement(all_terms, classes={0: StubSubset(class_terms)})

    marker = BaselineMarker(terms=terms, per="class")
    entry = record_look(marker, make_class_measurement(100)).build_entry(None)
    checks = compare_look(marker, entry, make_class_measurement(200)).build_checks()
    assert [(check.term, check.status) for check in checks if check.subset] == [
        (class_term, "failed")
    ]


@pytest.mark.parametrize(
    ("rel", "high", "status"),
    [(None, 200, "passed"), (None, 201, "unresolved"), (0.25, 170, "close")],
)
def test_default_variance_of_a_slice_passes_once_a_doubling_is_rejected(rel, high, status):
    def make_variance_measurement(high, **fields):
        estimates = {"variance": make_bounded_estimate(100, 100, high)}
        overall = {"variance": make_bounded_estimate(100)}
        return StubMeasurement(overall, slices={"a": StubSubset(estimates)}, **fields)

    marker = BaselineMarker(rel, terms="variance")
    entry = record_look(marker, make_variance_measurement(100)).build_entry(None)
    verdict = compare_look(marker, entry, make_variance_measurement(high, metadata=OTHER_SEED))
    assert get_subset_statuses(verdict) == [("a", status)]
