"""Selection of the classes or slices that a marker applies to."""

from collections.abc import Hashable

from .._analyses.measurement import Measurement
from .._checks.check import Check
from .._checks.findings import Finding, UnmeasurableSubset
from .._checks.labels import SubsetDescriptor
from .._checks.notes import Note, SubsetsExcluded
from .._errors import BVError
from .markers import BaselineMarker, LimitMarker

#: The maximum number of checks that a guard reports on classes or slices that it can't measure.
MAX_UNMEASURED_CHECKS = 10

#: What a call must have for each value of ``per``.
_REQUIREMENTS = {
    "class": "a loss on classes, with one output, that is not a scorer",
    "slice": "slices=, with a label for each row",
}


class SubsetSelection:
    """The classes or the slices of ``measurement``, partitioned by whether ``marker`` checks them.

    The constructor raises `BVError` if there is none to check.

    Attributes
    ----------
    per
        "class" or "slice".
    included
        By label, those with at least ``marker.min_rows`` measured rows and a defined loss.
    excluded
        By label, all the others.
    """

    def __init__(
        self, marker: LimitMarker | BaselineMarker, per: str, measurement: Measurement
    ) -> None:
        if per == "class" and not measurement.points.has_labels:
            raise BVError(f"{marker} needs labels, and test has none.")
        row_counts = measurement.points.row_counts[per]
        if not row_counts:
            raise BVError(f"{marker} needs {_REQUIREMENTS[per]}.")

        self._marker = marker
        self.per = per
        self.included: dict[Hashable, SubsetDescriptor] = {}
        self.excluded: dict[Hashable, SubsetDescriptor] = {}
        min_rows = marker.min_rows or 1
        estimates_by_label = measurement.subset_estimates[per]
        for label, row_count in row_counts.items():
            subset = SubsetDescriptor(per, label, row_count)
            if row_count >= min_rows and estimates_by_label[label]:
                self.included[label] = subset
            else:
                self.excluded[label] = subset

        if not self.included:
            max_row_count = max(row_counts.values())
            if max_row_count >= min_rows:
                raise BVError(f"{marker} has no {per} on whose labels the loss is defined.")
            unit = "row" if max_row_count == 1 else "rows"
            raise BVError(
                f"{marker} leaves out every {per}: the largest has {max_row_count:,} {unit}. "
                "Lower min_rows."
            )

    def build_checks(self, term: str) -> list[Check]:
        """Return an unresolved check on ``term`` per excluded subset, unless ``min_rows`` is set."""
        if self._marker.min_rows is not None:
            return []
        return [
            build_unmeasured_check(self._marker, term, subset, UnmeasurableSubset())
            for subset in list(self.excluded.values())[:MAX_UNMEASURED_CHECKS]
        ]

    def build_notes(self) -> list[Note]:
        """Return a note that lists the excluded subsets, if ``min_rows`` is set."""
        if self._marker.min_rows is None or not self.excluded:
            return []
        return [SubsetsExcluded(str(self._marker), tuple(self.excluded.values()))]


def build_unmeasured_check(
    marker: LimitMarker | BaselineMarker, term: str, subset: SubsetDescriptor, finding: Finding
) -> Check:
    """Return an unresolved check with no estimate. ``finding`` says why ``subset`` has none."""
    return Check(
        kind="limit" if isinstance(marker, LimitMarker) else "baseline",
        marker=str(marker),
        term=term,
        status="unresolved",
        finding=finding,
        subset=subset,
    )
