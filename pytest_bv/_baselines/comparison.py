"""The verdict on one set of terms against their baseline: those of all rows, or of one subset."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._analyses.measurement import Measurement
from .._checks.advice import Advice, UnresolvedCause
from .._checks.check import FAILING_STATUSES, Check, has_failed_check, mark_unresolved_as_open
from .._checks.findings import REPORTED_CONFIDENCE, BaselineFinding, Finding, OutdatedEstimator
from .._checks.labels import TermDescriptor
from .._checks.notes import (
    DetectableIncreases,
    IncreaseAttributed,
    IncreaseWithinRowError,
    Note,
    PossibleLeak,
    TermImproved,
    TermIncrease,
)
from .._guards.advice import diagnose_unresolved
from .._guards.markers import BaselineMarker
from .._guards.verdict import Verdict
from .._statistics.budget import MAX_FITS_GUARDED, MAX_FITS_PLAIN, PrecisionRequest
from .._statistics.estimates import ALPHA
from .data_changes import DataComparison, DataFingerprint
from .deltas import BaselineDelta, build_delta, select_reported_delta
from .fit_errors import FitErrorEstimator
from .looks import Look
from .row_errors import RowErrorEstimator
from .schema import BaselineEntry, SubsetEntry
from .serialization import deserialize_bounds
from .tolerance import compute_tolerances

#: A total that falls by more than this fraction of its baseline is reported as a possible leak.
LEAK_FRACTION = 0.5
#: An unresolved check is attributed to the recording if its lower margin alone exceeds this
#: fraction of the detectable increase.
_MAX_RECORDED_MARGIN_FRACTION = 0.7
#: Beyond this multiple of the recorded fits, the recording's error is most of a difference's.
_MAX_FIT_COUNT_MULTIPLE = 2


class BaselineVerdict(Verdict):
    """Compares the terms of ``measurement`` with those in ``entry``, under ``marker``.

    Parameters
    ----------
    looks
        The run's looks so far, for the same rows as ``measurement``.
    subset_entry
        The part of ``entry`` to compare with, if ``measurement`` is that of a class or slice.
    alpha
        The one-sided error rate at which the bounds were recorded.
    """

    def __init__(
        self,
        marker: BaselineMarker,
        entry: BaselineEntry,
        measurement: Measurement,
        data: DataComparison,
        looks: Sequence[Look],
        subset_entry: SubsetEntry | None = None,
        alpha: float = ALPHA,
    ) -> None:
        self._marker = marker
        self._entry = entry
        self._measurement = measurement
        self._data = data
        recorded = subset_entry or entry
        self._recorded_terms = recorded["terms"]
        self._fit_errors = FitErrorEstimator(
            recorded["terms"],
            recorded["pairing"],
            looks,
            has_same_splits=data.has_same_splits,
            alpha=alpha,
            guarded_term_count=len(marker.terms),
        )
        row_errors = _create_row_error_estimator(entry, subset_entry, measurement, data)
        self._deltas_by_term: dict[str, list[BaselineDelta]] = {}
        for term in marker.terms:
            baseline = self._recorded_terms[term]["estimate"]
            difference = self._fit_errors.estimate_difference(term)
            tolerances = compute_tolerances(
                marker, term, self._recorded_terms, subset_entry is not None
            )
            self._deltas_by_term[term] = [
                build_delta(term, baseline, difference, tolerance, row_errors, alpha)
                for tolerance in tolerances
            ]
        self._reported_deltas = list(map(select_reported_delta, self._deltas_by_term.values()))

    @property
    def imprecise_terms(self) -> list[str]:
        """The terms whose recorded bounds are too wide for their tolerances."""
        return [
            term
            for term, (delta, *_) in self._deltas_by_term.items()
            if delta.tolerance.compute_width_ratio(self._recorded_terms[term]) > 1
        ]

    @property
    def row_limited_terms(self) -> list[str]:
        """The terms for which other rows could explain the increase that a pass should reject."""
        return [
            term
            for term, (delta, *_) in self._deltas_by_term.items()
            if delta.threshold > delta.tolerance.detectable_increase
        ]

    def request_precision(self) -> Iterator[PrecisionRequest]:
        if any(delta.status == "failed" for delta in self._reported_deltas):
            return
        for term, deltas in self._deltas_by_term.items():
            if any(map(self._needs_more_fits, deltas)):
                yield self.build_request(term)

    def build_request(self, term: str) -> PrecisionRequest:
        """Return a request to narrow ``term``, with the recorded replicates where those pair."""
        replicates = self._fit_errors.find_next_replicates(self._measurement.replicate_counts)
        return PrecisionRequest(self._measurement[term], None, MAX_FITS_GUARDED, replicates)

    def build_checks(self) -> list[Check]:
        checks = [self._build_check(delta) for delta in self._reported_deltas]
        return mark_unresolved_as_open(checks) if has_failed_check(checks) else checks

    def build_notes(self) -> list[Note]:
        return list(self._iter_improvement_notes())

    def _needs_more_fits(self, delta: BaselineDelta) -> bool:
        """Return whether ``delta`` would fail as unresolved, or is close and can be narrowed."""
        if delta.status != "close":
            return delta.status == "unresolved"
        max_fit_count = _MAX_FIT_COUNT_MULTIPLE * self._entry["n_fits"]
        if not delta.tolerance.is_fine:
            max_fit_count = max(max_fit_count, MAX_FITS_PLAIN)
        return self._measurement.n_fits < max_fit_count

    def _iter_improvement_notes(self) -> Iterator[Note]:
        """Yield a note on each term that has clearly decreased, or one on a possible leak."""
        improvements = [delta for delta in self._reported_deltas if delta.is_improvement]
        if "total" in self._recorded_terms and "total" in self._measurement.estimates:
            baseline = self._recorded_terms["total"]["estimate"]
            total = self._fit_errors.estimate_difference("total")
            if total.bounds.high < 0 and -total.change > LEAK_FRACTION * baseline > 0:
                yield PossibleLeak(baseline, float(self._measurement["total"].value))
                return
        for delta in improvements:
            if self._may_be_estimator_artifact(delta.term):
                yield OutdatedEstimator(self._describe_term(delta.term))
            else:
                yield TermImproved(self._describe_term(delta.term))

    def iter_row_notes(self, checks: Sequence[Check]) -> Iterator[Note]:
        """Yield the notes that tell a worse model from other rows, given all the call's ``checks``."""
        data = self._data
        if has_failed_check(checks):
            has_same_rows = data.has_same_labels and data.has_same_training_rows
            if data.has_other_rows or (has_same_rows and data.are_rows_identified):
                yield IncreaseAttributed(data.has_other_rows)
        if not data.has_other_rows or any(check.is_failing for check in checks):
            return
        finest_deltas = [deltas[-1] for deltas in self._deltas_by_term.values()]
        explained = [
            self._describe_increase(delta, delta.change)
            for delta in finest_deltas
            if delta.tolerance.amount < delta.change <= delta.threshold
        ]
        if explained:
            yield IncreaseWithinRowError(tuple(explained))
        detectable = [
            self._describe_increase(delta, delta.smallest_failing_increase)
            for delta in finest_deltas
        ]
        yield DetectableIncreases(tuple(detectable), has_other_rows=True)

    def _build_check(self, delta: BaselineDelta) -> Check:
        """Return the check on ``delta``. A failure that the estimator may explain is unresolved."""
        estimate = self._measurement[delta.term]
        status = delta.status
        if delta.tolerance.is_fine and status == "close" and delta.change <= delta.threshold:
            # The fine tolerance need not be resolved, so the other one gives the status.
            status = self._deltas_by_term[delta.term][0].status
        finding: Finding
        if status in FAILING_STATUSES and self._may_be_estimator_artifact(delta.term):
            status = "unresolved"
            finding = OutdatedEstimator(self._describe_term(delta.term))
        else:
            finding = BaselineFinding(
                term=self._describe_term(delta.term),
                interval=estimate.compute_interval(REPORTED_CONFIDENCE),
                change_bounds=delta.bounds,
                advice=self._diagnose_unresolved(delta) if status == "unresolved" else None,
            )
        return Check(
            kind="baseline",
            marker=str(self._marker),
            term=delta.term,
            status=status,
            finding=finding,
            estimate=float(estimate.value),
            limit=float(delta.baseline + delta.threshold),
            baseline=delta.baseline,
            change=float(delta.change),
            is_paired=delta.difference.is_paired,
        )

    def _diagnose_unresolved(self, delta: BaselineDelta) -> Advice:
        """Return why ``delta`` is unresolved: the recording's error, or the current run's."""
        recorded_margin = delta.baseline - deserialize_bounds(self._recorded_terms[delta.term]).low
        if recorded_margin > _MAX_RECORDED_MARGIN_FRACTION * delta.detectable_increase:
            return Advice(UnresolvedCause.IMPRECISE_BASELINE)
        return diagnose_unresolved(
            self._measurement[delta.term],
            delta.baseline + delta.detectable_increase,
            self._measurement.n_fits,
        )

    def _may_be_estimator_artifact(self, term: str) -> bool:
        """Return whether corrections that the recorded ``term`` lacks could have moved it.

        They affect how the total is split into bias and variance. They matter for wide data and
        non-quadratic losses, and are the only explanation if the total is unchanged.
        """
        estimator = self._measurement.estimator
        if term not in self._entry.get("approximate_terms", ()) or not estimator.correction:
            return False
        return (
            estimator.needs_swaps
            or not self._measurement.points.loss.quadratic
            or self._fit_errors.is_first_look_unchanged("total")
        )

    def _describe_term(self, term: str) -> TermDescriptor:
        return TermDescriptor.from_estimates(
            term, self._measurement.split, self._measurement.estimates
        )

    def _describe_increase(self, delta: BaselineDelta, amount: float) -> TermIncrease:
        return TermIncrease(self._describe_term(delta.term), float(amount), delta.baseline)


def compute_member_digest(measurement: Measurement, fingerprint: DataFingerprint) -> str | None:
    """Return a digest of the row indices of the subset of ``measurement``, or None for all rows."""
    if measurement.subset is None:
        return None
    return fingerprint.compute_digest(np.asarray(measurement.subset.row_indices))


def _create_row_error_estimator(
    entry: BaselineEntry,
    subset_entry: SubsetEntry | None,
    measurement: Measurement,
    data: DataComparison,
) -> RowErrorEstimator:
    """Return the estimator for all rows or, with ``subset_entry``, for one class or slice."""
    has_other_rows = data.has_other_rows
    subset = measurement.subset
    if subset_entry is None or subset is None or subset.per is None:
        row_count = measurement.points.n_rows
        recorded_row_count = entry["n_measured"]
    else:
        row_count = measurement.points.row_counts[subset.per][subset.label]
        recorded_row_count = subset_entry["n_rows"]
        # A slice can have other rows although the table has not. On a Problem with another seed,
        # the bounds already include that error.
        if data.has_same_labels and not has_other_rows:
            digests = (None, compute_member_digest(measurement, data.fingerprint))
            has_other_members = subset_entry["pairing"]["members"] not in digests
            has_other_rows = has_other_members or row_count != recorded_row_count
    return RowErrorEstimator(
        (subset_entry or entry)["pairing"],
        measurement,
        data,
        row_count_ratio=row_count / (recorded_row_count or row_count),
        has_other_rows=has_other_rows,
    )
