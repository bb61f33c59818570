"""The classes and slices that a baseline covers, each as a measurement of its own."""

from dataclasses import dataclass

from .._analyses.measurement import Measurement
from .._checks.check import Check
from .._checks.labels import SubsetDescriptor
from .._checks.notes import Note
from .._guards.markers import BaselineMarker
from .._guards.subsets import SubsetSelection
from .._statistics.estimates import ALPHA


@dataclass(frozen=True)
class GuardedSubset:
    """One class or slice, with its measurement and a ``marker`` restricted to its terms."""

    descriptor: SubsetDescriptor
    marker: BaselineMarker
    measurement: Measurement


class GuardedSubsets:
    """Every slice of ``measurement`` and, if ``marker.per`` is "class", every class.

    Attributes
    ----------
    selections
        The `SubsetSelection` of "class" and of "slice", where the marker applies to them.
    members
        The included subsets of all selections.
    alpha
        The one-sided error rate of each member's bounds. With Bonferroni's correction, the
        members together have the error rate of one bound.
    """

    def __init__(self, marker: BaselineMarker, measurement: Measurement) -> None:
        self._marker = marker
        self.selections = {
            per: SubsetSelection(marker, per, measurement)
            for per, row_counts in measurement.points.row_counts.items()
            if per == marker.per or (per == "slice" and row_counts)
        }
        if marker.min_rows is not None and not self.selections:
            # min_rows has nothing to apply to, so this raises the error that asks for slices=.
            self.selections["slice"] = SubsetSelection(marker, "slice", measurement)

        self.members: list[GuardedSubset] = []
        for per, selection in self.selections.items():
            subset_marker = _drop_noise_term(marker) if per == "class" else marker
            self.members += [
                GuardedSubset(descriptor, subset_marker, measurement.select_subset(per, label))
                for label, descriptor in selection.included.items()
            ]
        self.alpha = ALPHA / max(len(self.members), 1)

    def build_checks(self) -> list[Check]:
        """Return unresolved checks on the subsets that can't be measured."""
        term = self._marker.terms[-1]
        selections = self.selections.values()
        return [check for selection in selections for check in selection.build_checks(term)]

    def build_notes(self) -> list[Note]:
        """Return notes on the subsets that ``min_rows`` excludes."""
        return [note for selection in self.selections.values() for note in selection.build_notes()]


def _drop_noise_term(marker: BaselineMarker) -> BaselineMarker:
    """Return ``marker`` for a class, whose bias includes its noise."""
    terms = tuple(term for term in marker.terms if term != "noise")
    return marker.replace_terms(terms or ("bias",))
