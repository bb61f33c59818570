"""The disagreement of fits on subsamples, where outliers are more frequent than at full size."""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .array_ops import get_rows, iter_row_blocks
from .evaluation_set import ALL_ROWS, EvaluationSet
from .safeguards import SubsampleDisagreement

#: Fits per half-sample replicate: two on each half of the data.
HALF_SAMPLE_FITS = 4
#: The value of ``failure`` after a disagreement that is not finite.
OVERFLOW_FAILURE = "its predictions overflow"

#: Index pairs of a replicate's fits that were trained on different halves.
_BETWEEN_PAIRS = ((0, 2), (0, 3), (1, 2), (1, 3))
#: Index pairs of a replicate's fits that were trained on the same half.
_WITHIN_PAIRS = ((0, 1), (2, 3))


class _IndexedPredictions(NamedTuple):
    """A fit's predictions, and each point's index into them, or -1 if it was not predicted."""

    predictions: Array
    prediction_indices: Array

    def get_predictions(self, row_indices: Array) -> Array:
        return get_rows(self.predictions, self.prediction_indices[row_indices])


class HalfSamples:
    """Accumulates the disagreement of fits between two halves of the data, and within each half.

    Parameters
    ----------
    points
        The points on which the fits are compared.
    size_ratio
        The full training size divided by that of these fits. Fresh training sets and the bootstrap
        use thirds instead of halves.
    ceiling
        The upper limit of κ, the ratio of the between-half to the within-half disagreement. It is 1
        if the spread needs no overlap correction.
    """

    def __init__(self, points: EvaluationSet, size_ratio: float, ceiling: float = 1) -> None:
        self.points = points
        #: Per replicate, an array of shape (between/within, disagreement/weight, subsets).
        self.replicates: list[Array] = []
        #: A summary of the error, if the model could not be fitted on half the data.
        self.failure: str | None = None
        self._size_ratio = size_ratio
        self._between_discount = min(2 / ceiling, 1)
        #: Per replicate without overflow, the mean disagreements, of shape (pairs, subsets).
        self._pair_means: list[Array] = []
        self._pending_fits: list[_IndexedPredictions] = []

    @property
    def fit_count(self) -> int:
        """The number of fits in completed replicates."""
        return HALF_SAMPLE_FITS * len(self.replicates)

    @property
    def can_detect_outliers(self) -> bool:
        """Whether there is at least one replicate, and no fit has failed."""
        return self.failure is None and bool(self.replicates)

    def add_fit(self, predictions: Array, row_indices: Array | None) -> None:
        """Add a fit's encoded ``predictions`` for ``row_indices``, or for all points if None.

        The fits of a replicate must arrive in order: two on one half, then two on the other.
        """
        prediction_indices = np.full(len(self.points), -1, dtype=np.int32)
        predicted_rows = ALL_ROWS if row_indices is None else row_indices
        prediction_indices[predicted_rows] = np.arange(len(predictions))
        self._pending_fits.append(_IndexedPredictions(predictions, prediction_indices))
        if len(self._pending_fits) == HALF_SAMPLE_FITS:
            fits = self._pending_fits
            self._pending_fits = []
            self._add_replicate(fits)

    def _add_replicate(self, fits: list[_IndexedPredictions]) -> None:
        """Record the disagreement of every pair of one replicate's ``fits``."""
        pairs = (*_BETWEEN_PAIRS, *_WITHIN_PAIRS)
        with np.errstate(over="ignore", invalid="ignore"):
            pair_sums = np.array([self._compare_fits(fits[i], fits[j]) for i, j in pairs])
            self.replicates.append(np.add.reduceat(pair_sums, [0, len(_BETWEEN_PAIRS)]))
            pair_means = pair_sums[:, 0] / np.maximum(pair_sums[:, 1], 1e-300)
        if np.isfinite(self.replicates[-1]).all():
            self._pair_means.append(pair_means)
        else:
            self.failure = OVERFLOW_FAILURE

    def _compare_fits(self, first: _IndexedPredictions, second: _IndexedPredictions) -> Array:
        """Return per-subset sums of disagreement and weight, where both fits have predictions."""
        is_shared = np.minimum(first.prediction_indices, second.prediction_indices) >= 0
        row_indices = is_shared.nonzero()[0]
        disagreements = np.empty(len(row_indices))
        for block in iter_row_blocks(len(row_indices), first.predictions.shape[1]):
            disagreements[block] = self.points.loss.compute_disagreement(
                first.get_predictions(row_indices[block]),
                second.get_predictions(row_indices[block]),
            )
        disagreement_sums = self.points.sum_by_subset(disagreements, row_indices)
        weight_sums = self.points.sum_by_subset(np.ones(len(row_indices)), row_indices)
        return np.array([disagreement_sums, weight_sums])

    def summarize_disagreement(self, column: int) -> SubsampleDisagreement | None:
        """Return the disagreement on the subset in ``column``, if any replicate is finite."""
        if not self._pair_means:
            return None
        disagreements, weights = self._stack_replicates(column)[:, : len(self._pair_means)]
        between, within = disagreements.sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        pair_means = np.array([means[:, column] for means in self._pair_means])
        return SubsampleDisagreement(
            between_pairs=pair_means[:, : len(_BETWEEN_PAIRS)],
            within_pairs=pair_means[:, len(_BETWEEN_PAIRS) :],
            between=between,
            within=within,
            between_discount=self._between_discount,
            size_ratio=self._size_ratio,
        )

    def has_disagreement(self, column: int) -> bool:
        """Return whether any two fits of a replicate have disagreed on the subset in ``column``."""
        return any(replicate[:, 0, column].any() for replicate in self.replicates)

    def _stack_replicates(self, column: int) -> Array:
        """Return one subset's sums, of shape (disagreement/weight, replicates, between/within)."""
        stacked = np.array([replicate[..., column] for replicate in self.replicates])
        return stacked.transpose(2, 0, 1)
