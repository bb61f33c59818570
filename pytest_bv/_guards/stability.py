"""The verdict on churn or instability, which follows the rule for any limit."""

from collections.abc import Hashable, Mapping

from .._analyses.measurement import Estimates
from .._analyses.model_measurement import ModelMeasurement
from .._checks.notes import Note, UncertainOverlapCorrection
from .limits import LimitVerdict
from .markers import StabilityMarker
from .verdict import select_guarded_loss


class StabilityVerdict(LimitVerdict):
    """Compares the churn or the instability of ``measurement`` with the limit of ``marker``."""

    def __init__(self, marker: StabilityMarker, measurement: ModelMeasurement) -> None:
        primary = select_guarded_loss(measurement, None)
        self._stability = measurement.stability
        self._quantile = marker.quantile
        super().__init__(marker, self._stability.get_measurement(marker.term))
        self._has_separate_estimator = self._measurement.estimator is not primary.estimator

    def _collect_estimates(self) -> Mapping[Hashable, Estimates]:
        if self._quantile is not None:
            return {None: {"instability": self._stability.estimate_instability(self._quantile)}}
        labels = [None] if self._selection is None else self._selection.included
        return {
            label: {"churn": self._stability.estimate_churn(self._marker.per, label)}
            for label in labels
        }

    def build_notes(self) -> list[Note]:
        """Add a note on this term's κ, unless it is that of the loss, which the result reports."""
        notes = super().build_notes()
        all_rows = self._measurement.points.subsets[0]
        kappa = self._measurement.estimator.estimate_kappa(all_rows)
        if self._has_separate_estimator and kappa and kappa.caveat:
            notes.append(UncertainOverlapCorrection(self._marker.term, kappa.caveat))
        return notes
