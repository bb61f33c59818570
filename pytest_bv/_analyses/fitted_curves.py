"""The prediction curves of a one-feature regression, which the HTML report plots."""

from .._reporting.records import FittedCurvesRecord
from .._statistics.array_ops import compute_binned_means
from .._statistics.evaluation_set import EvaluationSet
from .._types import Array

#: The number of fits whose curves are kept, and the maximum number of points on each curve.
_MAX_CURVE_COUNT = 20
_MAX_BIN_COUNT = 60


class FittedCurves:
    """Collects the first fits' predictions at ``points``, as binned means against ``feature``."""

    def __init__(self, feature: Array, points: EvaluationSet) -> None:
        self._feature = feature
        self._points = points
        self._curves: list[list[list[float]]] = []

    def add_prediction(self, prediction: Array, row_indices: Array | None) -> None:
        """Add the curve of one fit's ``prediction`` for ``row_indices`` (None for all rows)."""
        if len(self._curves) < _MAX_CURVE_COUNT:
            self._curves.append(self._compute_curve(prediction, row_indices))

    def build_record(self) -> FittedCurvesRecord | None:
        """Return the curves of the fits, labels and truth, or None if no fit has two points."""
        fit_curves = [curve for curve in self._curves if len(curve[0]) > 1]
        if not fit_curves:
            return None
        truth = self._points.truth
        return {
            "fits": fit_curves,
            "labels": self._compute_curve(self._points.labels),
            "truth": None if truth is None else self._compute_curve(truth),
        }

    def _compute_curve(self, values: Array, row_indices: Array | None = None) -> list[list[float]]:
        """Return the binned means of the feature and of the only column of ``values``."""
        feature = self._feature if row_indices is None else self._feature[row_indices]
        return compute_binned_means(feature, values[:, 0], _MAX_BIN_COUNT)
