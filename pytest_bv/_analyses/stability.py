"""Churn and instability: how much predictions change between training sets, in their own units."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Literal

import numpy as np

from .._errors import BVError
from .._statistics.budget import PrecisionRequest
from .._statistics.estimates import Estimate
from .._statistics.evaluation_set import ALL_ROWS
from .._statistics.instability import Instability, compute_weighted_quantile
from .._types import DEFAULT_INSTABILITY_QUANTILE, Array
from .accumulator import LossAccumulator
from .measurement import Measurement, is_imprecise, require_resampling
from .stability_tracks import InstabilityTrack, ResponseTrack

_MISSING_RESPONSE_MESSAGES = {
    "churn": "Churn needs class labels, from a classifier's predict.",
    "instability": "Instability needs numbers or probabilities. For labels alone, use churn.",
}


class Stability:
    """Churn and instability at one look. Each value is computed on first use.

    ``"churn" in stability`` and ``"instability" in stability`` tell which terms were measured.

    Parameters
    ----------
    tracks
        The track of each measured term.
    measurements
        The measurements that were already computed at this look, by accumulator.
    skipped_terms
        The terms that were skipped to save time, and that ``stability=True`` would enable.
    total_only_cause
        As in `ModelMetadata`.
    """

    def __init__(
        self,
        tracks: Mapping[str, ResponseTrack],
        measurements: Mapping[LossAccumulator, Measurement],
        skipped_terms: Collection[str],
        total_only_cause: str | None = None,
    ) -> None:
        self._tracks = dict(tracks)
        self._measurements = dict(measurements)
        self._skipped_terms = skipped_terms
        self._total_only_cause = total_only_cause

    def __contains__(self, term: str) -> bool:
        return term in self._tracks

    def get_measurement(self, term: str) -> Measurement:
        """Return the measurement from whose variance "churn" or "instability" is derived.

        Raise `BVError` if ``term`` was not measured.
        """
        require_resampling(self._total_only_cause, f"The {term}")
        if term in self._skipped_terms:
            raise BVError(f"The {term} was not measured. Pass stability=True to measure it.")
        if term not in self._tracks:
            raise BVError(_MISSING_RESPONSE_MESSAGES[term])
        accumulator = self._tracks[term].accumulator
        if accumulator not in self._measurements:
            self._measurements[accumulator] = accumulator.compute_measurement()
        return self._measurements[accumulator]

    def estimate_churn(self, per: str | None = None, label: Hashable = None) -> Estimate:
        """Return the churn of all rows or, if ``per`` is "class" or "slice", of subset ``label``."""
        measurement = self.get_measurement("churn")
        if per is None:
            return measurement.estimates["variance"].scale(2)
        return measurement.subset_estimates[per][label]["variance"].scale(2)

    def estimate_instability(self, quantile: float) -> Estimate:
        """Return the weighted ``quantile`` of `largest_std` over the measured rows."""
        measurement = self.get_measurement("instability")
        points = measurement.points
        variance = measurement["variance"]
        deviations = self.largest_std
        jackknife = self._instability_track.jackknife
        # The mean squared deviation is proportional to the variance, by at most 1 / loss.scale.
        mean_square = points.compute_mean(np.square(deviations))
        factor = mean_square / variance.value if mean_square > 0 else 1 / points.loss.scale
        return Instability(
            value=compute_weighted_quantile(deviations, quantile, points.weights),
            level=quantile,
            mean_variance=variance.scale(factor),
            shape=jackknife.estimate_shape_factor(quantile),
            max_deviation=float(deviations.max()),
            repeat_count=jackknife.sums.repeat_count,
        )

    def compute_estimates(self) -> dict[str, Estimate]:
        """Return the estimate of each measured term, with instability at the default quantile."""
        estimates = {}
        if "churn" in self:
            estimates["churn"] = self.estimate_churn()
        if "instability" in self:
            estimates["instability"] = self.estimate_instability(DEFAULT_INSTABILITY_QUANTILE)
        return estimates

    def request_precision(self) -> Iterator[PrecisionRequest]:
        """Yield a request for each measured term that is not yet known to ±10%."""
        for estimate in self.compute_estimates().values():
            if is_imprecise(estimate):
                yield PrecisionRequest(estimate)

    def compute_bands(self) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each row's most variable column.

        Rows of zero weight are omitted.
        """
        means = self.mean
        if means.ndim > 1:
            means = means[np.arange(len(means)), self.std.argmax(axis=1)]
        weights = self._instability_track.points.weights
        row_mask = ALL_ROWS if weights is None else weights > 0
        return means[row_mask], self.largest_std[row_mask]

    @cached_property
    def mean(self) -> Array:
        """The mean prediction over training sets, for each row and tracked column."""
        moments = self.get_measurement("instability").estimator.moments
        labels = moments.points.labels
        # The moments are stored relative to the labels, so this is where a prediction of 0 lies.
        origin = moments.points.loss.to_relative(np.zeros_like(labels), labels)
        return _to_public_array((moments.mean - origin)[:, self._instability_track.columns])

    @cached_property
    def std(self) -> Array:
        """The standard deviation over training sets, for each row and tracked column."""
        measurement = self.get_measurement("instability")
        loss = measurement.points.loss
        # The loss sums over columns. With two classes, it counts each tracked column twice.
        multiplicity = 2 if loss.class_count == 2 else 1
        row_variances = measurement.pointwise["variance"] / (loss.scale * multiplicity)
        column_sums = self._instability_track.column_sums
        if column_sums is None:
            return _to_public_array(np.sqrt(row_variances)[:, None])
        # Rescale each row's column variances so that they sum to its corrected variance.
        column_variances = column_sums.compute_variances()
        totals = column_variances.sum(axis=1)
        factors = np.divide(row_variances, totals, out=np.zeros(len(totals)), where=totals > 0)
        return _to_public_array(np.sqrt(column_variances * factors[:, None]))

    @property
    def largest_std(self) -> Array:
        """For each row, the maximum of `std` over outputs and classes."""
        return self.std if self.std.ndim == 1 else np.asarray(self.std.max(axis=1))

    @property
    def unit(self) -> Literal["prediction", "probability"]:
        """What `mean` and `std` measure. It is "prediction" if instability was not measured."""
        if "instability" in self and self._instability_track.response == "probabilities":
            return "probability"
        return "prediction"

    @property
    def _instability_track(self) -> InstabilityTrack:
        track = self._tracks["instability"]
        assert isinstance(track, InstabilityTrack)
        return track


def _to_public_array(values: Array) -> Array:
    """Return the 2-D ``values`` as a read-only array, which is 1-D if there is one column."""
    if values.shape[1] == 1:
        values = values[:, 0]
    values.flags.writeable = False
    return values
