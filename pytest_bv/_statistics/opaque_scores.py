"""Scores under a metric whose targets, such as survival records, are not on any known scale."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._types import Array
from .evaluation_set import ALL_ROWS
from .fold_scores import FoldScores

#: The levels of the prediction quantiles that are tried as the best constant prediction.
_CONSTANT_QUANTILE_LEVELS = np.linspace(0.05, 0.95, 19)


class OpaqueTargetScores(FoldScores):
    """`FoldScores` that takes its scale from the first repeat's predictions instead of the labels."""

    @cached_property
    def row_error_loss(self) -> float:
        """The largest change in loss from moving one extreme prediction to the other extreme."""
        predictions = self._mean_predictions
        weights = self._points.weights
        row_indices = np.arange(len(predictions)) if weights is None else np.flatnonzero(weights)
        extreme_rows = row_indices[np.argsort(predictions[row_indices, 0])[[0, -1]]]
        loss = self._compute_loss(predictions, ALL_ROWS)
        changes = []
        for row, source_row in (extreme_rows, extreme_rows[::-1]):
            changed_predictions = predictions.copy()
            changed_predictions[row] = predictions[source_row]
            changes.append(abs(self._compute_loss(changed_predictions, ALL_ROWS) - loss))
        return float(np.nan_to_num(changes).max())

    def _iter_candidate_constants(self) -> Iterator[Array]:
        yield from np.quantile(self._mean_predictions, _CONSTANT_QUANTILE_LEVELS, axis=0)
