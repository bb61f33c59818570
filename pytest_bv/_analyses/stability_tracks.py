"""The running sums behind churn and instability, each for one kind of model output."""

from dataclasses import replace

import numpy as np

from .._errors import BVError
from .._fitting.fit import Fit
from .._models.responses import Prediction
from .._statistics.evaluation_set import ALL_ROWS
from .._statistics.instability import BatchedSums, QuantileJackknife
from .accumulator import LossAccumulator


class ResponseTrack:
    """Accumulates one response (labels, numbers or probabilities) under a quadratic loss.

    If ``owns_accumulator``, the track adds each fit to ``accumulator``. Otherwise ``accumulator``
    belongs to one of the call's losses, and has received the fit already.
    """

    def __init__(self, accumulator: LossAccumulator, owns_accumulator: bool) -> None:
        self.accumulator = accumulator
        self.points = accumulator.holdout.points
        self.response = self.points.loss.response
        self._owns_accumulator = owns_accumulator

    def add_fit(self, fit: Fit, prediction_index: int) -> None:
        """Accumulate ``fit.predictions[prediction_index]``.

        Raise `BVError` if a full-size fit's `response` is missing or invalid.
        """
        if not fit.task.is_auxiliary:
            self._add_repeat_prediction(fit.predictions[prediction_index], fit)
        elif self._owns_accumulator:
            if fit.failure is None and self.response not in fit.predictions[prediction_index]:
                fit = replace(fit, failure=f"it returned no {self.response}")
            self.accumulator.add_fit(fit, prediction_index)

    def _add_repeat_prediction(self, prediction: Prediction, fit: Fit) -> None:
        """Accumulate ``prediction``, which is one of the predictions of the full-size ``fit``."""
        if self.response not in prediction:
            raise BVError(f"The model returned no {self.response}.")
        if self._owns_accumulator:
            self.accumulator.add_repeat_prediction(prediction[self.response], fit)


class InstabilityTrack(ResponseTrack):
    """A track of numbers or probabilities, with the extra sums that instability needs.

    Attributes
    ----------
    columns
        The prediction columns that are tracked. With two classes, these are the second class's.
    jackknife
        Estimates the error of a quantile of the rows' standard deviations.
    column_sums
        Splits each row's variance among several columns, since the accumulator keeps only one
        variance per row. It is None if there is one column.
    """

    def __init__(
        self, accumulator: LossAccumulator, owns_accumulator: bool, fold_count: int
    ) -> None:
        super().__init__(accumulator, owns_accumulator)
        points = self.points
        self.columns = slice(1, None, 2) if points.loss.class_count == 2 else slice(None)
        column_count = points.labels[:, self.columns].shape[1]
        self.jackknife = QuantileJackknife(len(points), column_count, points.weights)
        self.column_sums = BatchedSums(len(points), column_count) if column_count > 1 else None
        self._fold_count = fold_count
        self._fit_count = 0

    def _add_repeat_prediction(self, prediction: Prediction, fit: Fit) -> None:
        super()._add_repeat_prediction(prediction, fit)
        row_indices = fit.row_indices
        values = prediction[self.response][:, self.columns]
        repeat_index = self._fit_count // self._fold_count
        self._fit_count += 1
        with np.errstate(over="ignore", invalid="ignore"):
            self.jackknife.add_fit(values, row_indices, repeat_index)
            if self.column_sums is not None:
                self.column_sums.add_fit(
                    values, ALL_ROWS if row_indices is None else row_indices, repeat_index
                )
