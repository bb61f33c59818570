"""The comparison of one class or slice with its baseline, by the rule for all rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._checks.check import Check, has_failed_check
from .._checks.findings import REPORTED_CONFIDENCE
from .._statistics.budget import PrecisionRequest
from .comparison import BaselineVerdict
from .data_changes import DataComparison
from .looks import Look
from .schema import BaselineEntry, SubsetEntry
from .subsets import GuardedSubset


class SubsetComparison:
    """Compares ``subset`` with ``subset_entry``, which is one of the subsets of ``call_entry``.

    ``looks`` are the subset's looks so far, and ``alpha`` is the error rate of its bounds.

    Attributes
    ----------
    inconclusive_terms
        The unresolved terms that more fits can't resolve, because the recording is too imprecise.
        They fail the test only on a significant increase.
    has_failure
        Whether a term has the status "failed".
    """

    def __init__(
        self,
        subset: GuardedSubset,
        call_entry: BaselineEntry,
        subset_entry: SubsetEntry,
        data: DataComparison,
        looks: Sequence[Look],
        alpha: float,
    ) -> None:
        self.descriptor = subset.descriptor
        self._measurement = subset.measurement
        self._recorded_fit_count = call_entry["n_fits"]
        self._verdict = BaselineVerdict(
            subset.marker, call_entry, subset.measurement, data, looks, subset_entry, alpha
        )
        self._checks = self._verdict.build_checks()
        self.has_failure = has_failed_check(self._checks)
        self.inconclusive_terms = [
            check.term
            for check in self._checks
            if check.status == "unresolved" and check.term in self._verdict.imprecise_terms
        ]

    @property
    def undetectable_terms(self) -> list[str]:
        """The terms in which the fits' or the rows' error could hide a large increase."""
        return self.inconclusive_terms + self._verdict.row_limited_terms

    def request_precision(self) -> Iterator[PrecisionRequest]:
        """Yield a request for each term that would fail the test as unresolved.

        Until the recorded number of fits, any term that hasn't passed gets one too. Beyond that
        number, the recording's error dominates.
        """
        is_below_recorded_fits = self._measurement.n_fits < self._recorded_fit_count
        for check in self._checks:
            would_fail = check.status == "unresolved" and check.term not in self.inconclusive_terms
            if would_fail or (is_below_recorded_fits and check.status != "passed"):
                yield self._verdict.build_request(check.term)

    def build_checks(self, stopped_early: bool) -> list[Check]:
        """Return the checks to report, without those on inconclusive terms.

        If a failure ``stopped_early`` the fitting, any unresolved check is reported if, and only
        if, its 95% interval is above the limit.
        """
        if stopped_early:
            checks = [
                check
                for check in self._checks
                if check.status != "unresolved" or self._is_interval_above_limit(check)
            ]
        else:
            checks = [check for check in self._checks if check.term not in self.inconclusive_terms]
        return [replace(check, subset=self.descriptor) for check in checks]

    def _is_interval_above_limit(self, check: Check) -> bool:
        interval = self._measurement[check.term].compute_interval(REPORTED_CONFIDENCE)
        return interval.low > (check.limit or 0)
