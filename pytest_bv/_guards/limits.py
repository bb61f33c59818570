"""The verdict on a term against an upper limit."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from .._analyses.measurement import (
    TOTAL_ONLY_HINT,
    UNKNOWN_NOISE_HINT,
    Estimates,
    Measurement,
    require_resampling,
)
from .._checks.check import FAILING_STATUSES, Check, mark_unresolved_as_open
from .._checks.findings import REPORTED_CONFIDENCE, LimitFinding
from .._checks.labels import SubsetDescriptor, TermDescriptor
from .._checks.notes import Note
from .._errors import BVError
from .._statistics.budget import MAX_FITS_GUARDED, PrecisionRequest
from .._statistics.estimates import Estimate, Interval, compute_look_alpha
from .._types import Status
from .advice import diagnose_unresolved
from .markers import LimitMarker
from .subsets import SubsetSelection
from .verdict import Verdict

#: An estimate under the limit passes as "close" if its upper bound is at most this multiple of it.
_CLOSE_UPPER_RATIO = 1.25
#: A "close" result needs no more fits once its lower bound is at least this multiple of the limit.
_CLOSE_LOWER_RATIO = 1 / _CLOSE_UPPER_RATIO


@dataclass(frozen=True, kw_only=True)
class LimitComparison:
    """An estimate and its ``bounds`` at the current look, against a ``limit`` in the loss's units.

    ``subset`` is the class or slice, or None for all rows.
    """

    term: TermDescriptor
    estimate: Estimate
    bounds: Interval
    limit: float
    subset: SubsetDescriptor | None = None

    @property
    def status(self) -> Status:
        """The status if no more fits are made."""
        if self.bounds.low > self.limit:
            return "failed"
        if self.bounds.high <= self.limit:
            return "passed"
        is_under_limit = self.estimate.value <= self.limit
        if is_under_limit and self.bounds.high <= _CLOSE_UPPER_RATIO * self.limit:
            return "close"
        return "unresolved"

    @property
    def is_final(self) -> bool:
        """Whether this comparison needs no more fits."""
        if self.status == "close":
            return self.bounds.low >= _CLOSE_LOWER_RATIO * self.limit
        return self.status != "unresolved"


class LimitVerdict(Verdict):
    """Compares a term with the limit of ``marker``, in all rows or in each class or slice.

    The constructor raises `BVError` if ``measurement`` lacks something that the marker needs.
    """

    def __init__(self, marker: LimitMarker, measurement: Measurement) -> None:
        self._marker = marker
        self._measurement = measurement
        self._selection = SubsetSelection(marker, marker.per, measurement) if marker.per else None
        self._comparisons = list(self._compare_with_limit())
        self._has_failure = any(comparison.status == "failed" for comparison in self._comparisons)

    def request_precision(self) -> Iterable[PrecisionRequest]:
        if self._has_failure:
            return []
        return [
            PrecisionRequest(comparison.estimate, comparison.limit, MAX_FITS_GUARDED)
            for comparison in self._comparisons
            if not comparison.is_final
        ]

    def build_checks(self) -> list[Check]:
        checks = [self._build_check(comparison) for comparison in self._select_reported()]
        if self._has_failure:
            checks = mark_unresolved_as_open(checks)
        if self._selection is not None:
            checks += self._selection.build_checks(self._marker.term)
        return checks

    def build_notes(self) -> list[Note]:
        return [] if self._selection is None else self._selection.build_notes()

    def _compare_with_limit(self) -> Iterator[LimitComparison]:
        """Yield one comparison for all rows, or one for each selected class or slice."""
        limit = self._compute_absolute_limit()
        alpha = compute_look_alpha(self._measurement.n_fits)
        for label, estimates in self._collect_estimates().items():
            estimate = self._get_guarded_estimate(estimates)
            yield LimitComparison(
                term=TermDescriptor.from_estimates(
                    self._marker.term, self._measurement.split, estimates
                ),
                estimate=estimate,
                bounds=estimate.compute_bounds(alpha),
                limit=limit,
                subset=None if self._selection is None else self._selection.included[label],
            )

    def _compute_absolute_limit(self) -> float:
        """Return the marker's limit in the loss's units, after checking for required labels."""
        marker = self._marker
        measurement = self._measurement
        needs_labels = marker.relative or marker.term in ("bias", "noise", "total")
        if needs_labels and not measurement.points.has_labels:
            raise BVError(f"{marker} needs labels, and test has none.")
        if not marker.relative:
            return marker.limit
        constant_loss = measurement.constant_loss
        if constant_loss <= 0:
            if measurement.split == "exact":
                reason = "the measured y is constant"
            else:
                reason = "a constant prediction has a loss of 0"
            raise BVError(f"{marker} has nothing to be relative to: {reason}.")
        return marker.limit * constant_loss

    def _collect_estimates(self) -> Mapping[Hashable, Estimates]:
        """Return the estimates of each selected label, or those of all rows under the key None."""
        if self._selection is None:
            return {None: self._measurement.estimates}
        estimates_by_label = self._measurement.subset_estimates[self._selection.per]
        return {label: estimates_by_label[label] for label in self._selection.included}

    def _get_guarded_estimate(self, estimates: Estimates) -> Estimate:
        """Return the marker's term from ``estimates``, or else the upper bound on unknown noise."""
        marker = self._marker
        measurement = self._measurement
        if marker.term in estimates:
            return estimates[marker.term]
        if marker.term != "noise":
            require_resampling(measurement.metadata.total_only_cause, str(marker))
        if marker.term != "noise" or measurement.split != "exact":
            hint = "Only an exact loss has one." if marker.term == "noise" else TOTAL_ONLY_HINT
            raise BVError(
                f"{marker} needs the {marker.term}, and {measurement.loss!r} has no such term. "
                f"{hint}"
            )
        noise_bound = measurement.noise_bound
        if noise_bound is not None and marker.per is None:
            return noise_bound.noise
        hint = UNKNOWN_NOISE_HINT if noise_bound is None else "With per='slice', pass truth=."
        raise BVError(f"{marker} needs the noise, which is unknown. {hint}")

    def _select_reported(self) -> list[LimitComparison]:
        """Return the comparisons that don't pass, or else the highest, preferring a "close" one.

        After a failure, unresolved comparisons whose estimate is under the limit are omitted.
        """
        ranked = sorted(self._comparisons, key=lambda comparison: -comparison.estimate.value)
        failing = [comparison for comparison in ranked if comparison.status in FAILING_STATUSES]
        if self._has_failure:
            return [
                comparison for comparison in failing if comparison.estimate.value > comparison.limit
            ]
        close = [comparison for comparison in ranked if comparison.status == "close"]
        return failing or close[:1] or ranked[:1]

    def _build_check(self, comparison: LimitComparison) -> Check:
        estimate = comparison.estimate
        fit_count = self._measurement.n_fits
        advice = None
        if comparison.status == "unresolved":
            # An estimate under the limit needs only the upper bound of a "close" pass.
            ratio = _CLOSE_UPPER_RATIO if estimate.value <= comparison.limit else 1
            advice = diagnose_unresolved(estimate, ratio * comparison.limit, fit_count)
        finding = LimitFinding(
            term=comparison.term,
            interval=estimate.compute_interval(REPORTED_CONFIDENCE),
            bounds=comparison.bounds,
            fit_count=fit_count,
            is_relative=self._marker.relative,
            is_noise_bound=comparison.term.name not in comparison.term.measured_terms,
            advice=advice,
        )
        return Check(
            kind="limit",
            marker=str(self._marker),
            term=self._marker.term,
            status=comparison.status,
            finding=finding,
            subset=comparison.subset,
            estimate=float(estimate.value),
            limit=comparison.limit,
        )
