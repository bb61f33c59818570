"""The change in κ from half the training size to the full size, measured by 2×2 swaps.

A swap is four fits on a common base of rows. They cross two choices of one further block of rows
with two choices of another. I is the interaction of the two blocks, and D the disagreement of
fits that differ in both. docs/method.md derives the formulas.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._types import Array
from .estimates import Estimate
from .evaluation_set import ALL_ROWS, EvaluationSet
from .half_samples import OVERFLOW_FAILURE
from .training_sizes import Overlap, TrainingSize

_FITS_PER_SWAP = 4
#: Fits per swap replicate: a swap at the full size, and then one at half the size.
SWAP_FITS = 2 * _FITS_PER_SWAP
#: The minimum number of replicates from which the jackknife estimates an error.
MIN_SWAPS = 4

#: Index pairs of a swap's fits that differ in one block of rows.
_ADJACENT_PAIRS = ((0, 1), (0, 2), (1, 3), (2, 3))
#: Index pairs of a swap's fits that differ in both blocks.
_OPPOSITE_PAIRS = ((0, 3), (1, 2))


class _SwapSums:
    """Accumulates I and D over ``points``, under the pointwise ``distance`` between two fits."""

    def __init__(self, points: EvaluationSet, distance: Callable[[Array, Array], Array]) -> None:
        self._points = points
        self._distance = distance
        #: Per swap: I, D, and the number of points at which each of them is nonzero.
        self.sums: list[list[float]] = []

    def add_swap(self, predictions: Sequence[Array], row_indices: Array | slice) -> None:
        """Add the ``predictions`` that the four fits of one swap made for ``row_indices``."""
        with np.errstate(over="ignore", invalid="ignore"):
            adjacent, opposite = (
                np.sum([self._distance(predictions[i], predictions[j]) for i, j in pairs], axis=0)
                for pairs in (_ADJACENT_PAIRS, _OPPOSITE_PAIRS)
            )
            terms = (adjacent - opposite, opposite)
            totals = [self._points.sum_by_subset(term, row_indices)[0] for term in terms]
            nonzero_counts = [float((np.abs(term) > 1e-9 * adjacent).sum()) for term in terms]
        self.sums.append(totals + nonzero_counts)

    def compute_interaction_ratios(self) -> Array | None:
        """Return I / D with a column per size, or None if too few fits have disagreed.

        Row 0 pools all the replicates, row 1 adds a Poisson standard error, and each later row
        leaves out one replicate. The Poisson error matters for trees and nearest neighbours, where
        I comes from few points or none, so that replicates can agree by chance.
        """
        replicates = np.array(self.sums[: len(self.sums) // 2 * 2]).reshape(-1, 2, 4)
        if len(replicates) < MIN_SWAPS or not np.isfinite(replicates).all():
            return None
        totals = replicates.sum(axis=0)
        leave_one_out = totals - replicates
        interaction, disagreement, interaction_count, disagreement_count = totals.T
        if not ((leave_one_out[..., 1] > 0).all() and disagreement_count.all()):
            return None
        mean_event_size = disagreement / disagreement_count
        poisson_error = (interaction + mean_event_size) / np.sqrt(interaction_count + 1)
        pooled = np.array([interaction, interaction + poisson_error]) / disagreement
        return np.concatenate([pooled, leave_one_out[..., 0] / leave_one_out[..., 1]])


class SizeFactor:
    """Accumulates swaps, to estimate κ at the full size divided by κ at half the size."""

    def __init__(self, points: EvaluationSet, overlap: Overlap) -> None:
        #: A summary of the error, if a swap could not be fitted.
        self.failure: str | None = None
        self._overlap = overlap
        self._loss_sums = _SwapSums(points, points.loss.compute_disagreement)
        self._decision_sums = _SwapSums(points, _compute_squared_distance)
        self._pending_fits: list[tuple[Array, Array | None]] = []

    @property
    def fit_count(self) -> int:
        """The number of fits in completed swaps."""
        return _FITS_PER_SWAP * len(self._loss_sums.sums)

    def add_fit(
        self, predictions: Array, row_indices: Array | None, decision: Array | None = None
    ) -> None:
        """Add a fit's encoded ``predictions`` for ``row_indices``, or for all points if None.

        ``decision`` has the values of a classifier's decision function, if it has one.
        """
        self._pending_fits.append((predictions, decision))
        if len(self._pending_fits) < _FITS_PER_SWAP:
            return
        fits = self._pending_fits
        self._pending_fits = []
        predicted_rows = ALL_ROWS if row_indices is None else row_indices
        self._loss_sums.add_swap([values for values, _ in fits], predicted_rows)
        if not np.isfinite(self._loss_sums.sums[-1]).all():
            self.failure = OVERFLOW_FAILURE
        decisions = [values for _, values in fits if values is not None]
        if len(decisions) == _FITS_PER_SWAP and len({values.shape for values in decisions}) == 1:
            self._decision_sums.add_swap(decisions, predicted_rows)

    def estimate_factor(self) -> Estimate | None:
        """Return the factor with jackknife errors, or None if too few swaps are usable."""
        # The probability of a label flip grows as the square root of the decision's variance.
        ratios = self._decision_sums.compute_interaction_ratios()
        exponent = 0.5
        if ratios is None or len(self._decision_sums.sums) < len(self._loss_sums.sums):
            ratios = self._loss_sums.compute_interaction_ratios()
            exponent = 1.0
        if ratios is None or self.failure is not None:
            return None
        log_full = np.log(_compute_swap_kappa(self._overlap.full, ratios[:, 0], exponent))
        log_half = np.log(_compute_swap_kappa(self._overlap.half, ratios[:, 1], exponent))
        value = math.exp(log_full[0] - log_half[0])
        leave_one_out = log_full[2:] - log_half[2:]
        deviations = (leave_one_out.mean() - leave_one_out) * math.sqrt(1 - 1 / len(leave_one_out))
        poisson_error = math.hypot(log_full[1] - log_full[0], log_half[1] - log_half[0])
        deviations = _scale_to_minimum_error(deviations, poisson_error)
        return Estimate(value=value, errors={"swaps": value * deviations})


def _compute_swap_kappa(size: TrainingSize, interaction_ratios: Array, exponent: float) -> Array:
    """Return κ at ``size`` for each value of I / D in ``interaction_ratios``.

    Fits that share a fraction ρ of their rows are assumed to disagree by
    V ((1 - ρ) / (1 - qρ)) ** ``exponent``. Then I / D = qδ / (1 - q + qδ), where δ is the fraction
    of rows in a swapped block.
    """
    delta = size.swap.share / size.swap.size
    ratios = np.clip(interaction_ratios, 0, 1)
    q = ratios / (delta + ratios * (1 - delta))
    kappa = ((1 - size.shared_fraction * q) / (1 - size.shared_fraction)) ** exponent
    return np.asarray(kappa / size.distinct_probability)


def _compute_squared_distance(first: Array, second: Array) -> Array:
    """Return the squared Euclidean distance between corresponding rows."""
    return np.asarray(np.square(first - second).sum(axis=1))


def _scale_to_minimum_error(deviations: Array, minimum_error: float) -> Array:
    """Return ``deviations``, scaled up if their standard error is below ``minimum_error``."""
    if not deviations.any():
        return np.full(len(deviations), minimum_error / math.sqrt(len(deviations)))
    return deviations * max(minimum_error / math.sqrt(deviations @ deviations), 1)
