"""Sums of each term over buckets of rows. Rows that two runs share cancel in their difference."""

import zlib

import numpy as np

from .._analyses.measurement import Measurement
from .._checks.labels import format_label
from .._statistics.effects import EffectEstimator
from .._statistics.fold_scores import FoldScores
from .._types import Array

#: The maximum number of buckets. A metric that isn't a mean over rows is evaluated once per
#: bucket, so it gets fewer.
_MAX_BUCKET_COUNT = 64
_MAX_METRIC_BUCKET_COUNT = 16
#: With fewer buckets, Student's quantile would exceed the gain from pairing, so none are stored.
_MIN_BUCKET_COUNT = 6
#: The minimum number of rows in a stored bucket, so that no row's loss can be read from a file.
_MIN_BUCKET_ROWS = 10
#: The multipliers of SplitMix64's finalizer. Baseline files depend on them.
_MIX_MULTIPLIERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))


class RowBuckets:
    """Assigns the rows of ``measurement``, or of its subset, to buckets.

    ``row_keys`` has a ``uint64`` hash of each measured row. If it is None, positions are used.
    """

    def __init__(self, measurement: Measurement, row_keys: Array | None) -> None:
        self._measurement = measurement
        #: The scores of a metric that has no value at a single row, and otherwise None.
        self._fold_scores: FoldScores | None = None
        estimator = measurement.estimator
        if isinstance(estimator, EffectEstimator) and isinstance(estimator.scores, FoldScores):
            self._fold_scores = estimator.scores
        points = measurement.points
        subset = measurement.subset
        self._row_indices = np.arange(len(points.labels))
        keys = self._row_indices.astype(np.uint64) if row_keys is None else row_keys
        # Each subset has its own assignment. Otherwise the buckets of all rows minus those of the
        # stored subsets would be sums over the few remaining rows.
        salt = "" if subset is None else format_label(subset.label)
        keys = _mix_keys(keys + np.uint64(zlib.crc32(salt.encode(errors="replace"))))
        if points.units is not None:
            # A unit's smallest key rarely changes when the unit gains or loses a few rows.
            unit_keys = np.full(points.units.max() + 1, np.iinfo(np.uint64).max, dtype=np.uint64)
            np.minimum.at(unit_keys, points.units, keys)
            keys = unit_keys[points.units]
        if subset is not None:
            self._row_indices = self._row_indices[subset.row_indices]
        self._keys = keys[self._row_indices]
        self._weights = np.ones(len(self._keys))
        if points.weights is not None:
            self._weights = points.weights[self._row_indices]

    def assign_buckets(self, bucket_count: int) -> Array:
        """Return the index of each row's bucket, of ``bucket_count``."""
        return (self._keys % np.uint64(bucket_count)).astype(np.intp)

    def choose_bucket_count(self) -> int | None:
        """Return the most buckets of which none has 1 to 9 rows, or None if too few are occupied."""
        is_counted = self._weights > 0
        max_count = _MAX_BUCKET_COUNT if self._fold_scores is None else _MAX_METRIC_BUCKET_COUNT
        for count in range(
            min(max_count, int(is_counted.sum()) // _MIN_BUCKET_ROWS), _MIN_BUCKET_COUNT - 1, -1
        ):
            sizes = np.bincount(self.assign_buckets(count)[is_counted])
            sizes = sizes[sizes > 0]
            if len(sizes) >= _MIN_BUCKET_COUNT and sizes.min() >= _MIN_BUCKET_ROWS:
                return count
        return None

    def compute_deviations(self, bucket_count: int) -> dict[str, Array] | None:
        """Return each bucket's contribution to the sampling error of each term.

        Returns None if a contribution is undefined, as for a metric that lacks a class without
        one of the buckets.
        """
        codes = self.assign_buckets(bucket_count)
        if self._fold_scores is None:
            weights = self._weights / self._weights.sum()
            deviations = {
                term: np.bincount(codes, weights * (values - weights @ values), bucket_count)
                for term, values in self._measurement.compute_pointwise().items()
            }
        else:
            deviations = self._compute_jackknife_deviations(self._fold_scores, codes, bucket_count)
        return deviations if np.isfinite(np.array([*deviations.values()])).all() else None

    def _compute_jackknife_deviations(
        self, scores: FoldScores, codes: Array, bucket_count: int
    ) -> dict[str, Array]:
        """Return the deviations of a metric's terms, from its value without each bucket in turn.

        Each term gets the relative deviations of the metric.
        """
        loss = scores.compute_pooled_loss(self._row_indices)
        relative_deviations = np.zeros(bucket_count)
        if loss:
            occupied_codes = np.unique(codes)
            remaining_losses = np.array(
                [
                    scores.compute_pooled_loss(self._row_indices[codes != code])
                    for code in occupied_codes
                ]
            )
            influences = (remaining_losses.mean() - remaining_losses) / loss
            relative_deviations[occupied_codes] = influences * (1 - 1 / len(occupied_codes))
        return {
            term: estimate.value * relative_deviations
            for term, estimate in self._measurement.estimates.items()
        }


def _mix_keys(keys: Array) -> Array:
    """Return a hash of each of ``keys``, in which every bit depends on all the bits of the key."""
    for shift, multiplier in zip((30, 27), _MIX_MULTIPLIERS, strict=True):
        keys = (keys ^ (keys >> np.uint64(shift))) * multiplier
    return np.asarray(keys ^ (keys >> np.uint64(31)))
