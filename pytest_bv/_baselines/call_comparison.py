"""The verdict on a whole call against its baseline: all rows, each slice and each guarded class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from .._analyses.measurement import Measurement
from .._checks.check import Check, has_failed_check, mark_unresolved_as_open
from .._checks.findings import IncomparableBaseline, MissingSubset, UnrecordedSubset
from .._checks.labels import SubsetDescriptor
from .._checks.notes import InconclusiveSubsets, Note, RecordedSubsetsUnchecked, SlicesNotRecorded
from .._guards.markers import BaselineMarker
from .._guards.subsets import MAX_UNMEASURED_CHECKS, build_unmeasured_check
from .._guards.verdict import Verdict
from .._statistics.budget import PrecisionRequest
from .comparison import BaselineVerdict
from .data_changes import DataComparison
from .differences import find_changes, find_setting_mismatch
from .looks import LookHistory
from .schema import BaselineEntry, SubsetEntry
from .serialization import get_subset_key
from .subset_comparison import SubsetComparison
from .subsets import GuardedSubsets


class Comparator:
    """Creates the verdict against ``entry``, under ``marker``, at each look of one run."""

    def __init__(self, marker: BaselineMarker, entry: BaselineEntry) -> None:
        self._marker = marker
        self._entry = entry
        self._history = LookHistory()
        self._data: DataComparison | None = None

    def __call__(self, measurement: Measurement) -> Verdict:
        marker = self._marker.restrict_default_terms(
            measurement.estimates.keys() & self._entry["terms"].keys()
        )
        mismatch = find_setting_mismatch(self._entry, measurement, marker.terms)
        if mismatch is not None:
            return IncomparableVerdict(marker, measurement, mismatch)
        if self._data is None:
            self._data = DataComparison(self._entry, measurement)
        return CallVerdict(marker, self._entry, measurement, self._data, self._history)


@dataclass(frozen=True)
class IncomparableVerdict(Verdict):
    """Fails ``measurement``, whose terms are defined differently from the recorded ones."""

    marker: BaselineMarker
    measurement: Measurement
    mismatch: IncomparableBaseline

    def request_precision(self) -> list[PrecisionRequest]:
        return []

    def build_checks(self) -> list[Check]:
        """Return one failed check, on the last measured term."""
        term = list(self.measurement.estimates)[-1]
        check = Check(
            kind="baseline",
            marker=str(self.marker),
            term=term,
            status="failed",
            finding=self.mismatch,
            estimate=float(self.measurement[term].value),
        )
        return [check]


class CallVerdict(Verdict):
    """Compares ``measurement`` and its classes and slices with ``entry``, under ``marker``.

    They are added to ``history``, which has the earlier looks of the run.
    """

    def __init__(
        self,
        marker: BaselineMarker,
        entry: BaselineEntry,
        measurement: Measurement,
        data: DataComparison,
        history: LookHistory,
    ) -> None:
        self._marker = marker
        self._entry = entry
        self._measurement = measurement
        self._data = data
        looks = history.add_look(measurement)
        self._overall_verdict = BaselineVerdict(marker, entry, measurement, data, looks)
        self._comparisons: list[SubsetComparison] = []
        #: Failing checks on subsets that lack either a measurement or a recording.
        self._unmatched_checks: list[Check] = []
        self._subset_notes: list[Note] = []
        if entry["subsets"] is None and marker.per is None:
            # The recording considered no subsets, and remains valid for all rows.
            if measurement.points.row_counts["slice"]:
                self._subset_notes.append(SlicesNotRecorded())
            return

        subsets = GuardedSubsets(marker, measurement)
        self._unmatched_checks += subsets.build_checks()
        self._subset_notes += subsets.build_notes()
        self._compare_subsets(subsets, history)
        self._report_missing_subsets(subsets)

    def _compare_subsets(self, subsets: GuardedSubsets, history: LookHistory) -> None:
        """Compare each of ``subsets`` with its recording, or fail if it has none."""
        subset_entries: dict[tuple[str, str], SubsetEntry] = {
            (subset_entry["per"], subset_entry["label"]): subset_entry
            for subset_entry in self._entry["subsets"] or []
        }
        for subset in subsets.members:
            subset_entry = subset_entries.pop(get_subset_key(subset.descriptor), None)
            if subset_entry is None:
                term = subset.marker.terms[-1]
                self._unmatched_checks.append(
                    build_unmeasured_check(
                        self._marker, term, subset.descriptor, UnrecordedSubset()
                    )
                )
            else:
                looks = history.add_look(subset.measurement)
                self._comparisons.append(
                    SubsetComparison(
                        subset, self._entry, subset_entry, self._data, looks, subsets.alpha
                    )
                )

    def _report_missing_subsets(self, subsets: GuardedSubsets) -> None:
        """Add a note on the recorded subsets that the call lacks.

        Like any subset with no measured row, they also fail the test, unless the marker has
        ``min_rows`` or no longer applies to their kind.
        """
        current_keys = {
            get_subset_key(descriptor)
            for selection in subsets.selections.values()
            for descriptor in (*selection.included.values(), *selection.excluded.values())
        }
        recorded_keys = [
            (subset["per"], subset["label"]) for subset in self._entry["subsets"] or []
        ]
        missing_keys = tuple(key for key in recorded_keys if key not in current_keys)
        if missing_keys:
            self._subset_notes.append(RecordedSubsetsUnchecked(missing_keys))
        if self._marker.min_rows is not None:
            return
        term = self._marker.terms[-1]
        for per, label in missing_keys:
            if per in subsets.selections:
                descriptor = SubsetDescriptor(per, label, row_count=0)
                self._unmatched_checks.append(
                    build_unmeasured_check(self._marker, term, descriptor, MissingSubset())
                )

    @cached_property
    def _has_failure(self) -> bool:
        """Whether the test fails regardless of further fits."""
        return (
            bool(self._unmatched_checks)
            or has_failed_check(self._overall_verdict.build_checks())
            or any(comparison.has_failure for comparison in self._comparisons)
        )

    def request_precision(self) -> Iterator[PrecisionRequest]:
        if self._has_failure:
            return
        yield from self._overall_verdict.request_precision()
        for comparison in self._comparisons:
            yield from comparison.request_precision()

    def build_checks(self) -> list[Check]:
        """Return the checks on all rows, then those on subsets that fail or exceed the tolerance.

        If no subset does, the one check that is nearest to its tolerance represents them.
        """
        overall_checks = self._overall_verdict.build_checks()
        subset_checks = [
            check
            for comparison in self._comparisons
            for check in comparison.build_checks(stopped_early=self._has_failure)
        ]
        if self._has_failure:
            overall_checks = mark_unresolved_as_open(overall_checks)
            subset_checks = mark_unresolved_as_open(subset_checks)
        subset_checks.sort(key=lambda check: check.tolerance_fraction, reverse=True)
        exceeding_checks = [
            check for check in subset_checks if check.is_failing or check.tolerance_fraction > 1
        ]
        return [
            *overall_checks,
            *(exceeding_checks or subset_checks[:1]),
            *self._unmatched_checks[:MAX_UNMEASURED_CHECKS],
        ]

    def build_notes(self) -> list[Note]:
        changes = find_changes(self._entry, self._measurement, self._data)
        notes: list[Note] = [] if changes is None else [changes]
        notes += self._overall_verdict.build_notes()
        notes += self._overall_verdict.iter_row_notes(self.build_checks())
        notes += self._subset_notes
        if self._has_failure:
            return notes
        for per in ("class", "slice"):
            inconclusive = [
                comparison
                for comparison in self._comparisons
                if comparison.undetectable_terms and comparison.descriptor.per == per
            ]
            if inconclusive:
                terms = {term for item in inconclusive for term in item.undetectable_terms}
                descriptors = tuple(comparison.descriptor for comparison in inconclusive)
                notes.append(InconclusiveSubsets(tuple(sorted(terms)), descriptors))
        return notes
