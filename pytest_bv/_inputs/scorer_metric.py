"""A scikit-learn scorer as a `Metric`, evaluated on recorded predictions instead of a model."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import BVError
from .._statistics.losses.base import Response
from .._statistics.losses.metrics import Metric
from .._types import Array
from .scorers import Scorer
from .stub_estimator import StubEstimator

#: A difference in loss below this is attributed to rounding.
_ROUNDING_TOLERANCE = 1e-9
#: The maximum number of rows on which the direction of a scorer is checked.
_MAX_DIRECTION_CHECK_ROWS = 1000


@dataclass(frozen=True, eq=False)
class ScorerMetric(Metric):
    """The loss that a scorer defines.

    Attributes
    ----------
    scorer
        The scorer.
    requested_response
        The kind of prediction that it requests, from `Scorer.detect_response`.
    classes
        The class label for each code in the targets and predictions. It is empty for regression.
    uses_weights
        False if the weights only select rows, so that the scorer needs no ``sample_weight``.
    """

    scorer: Scorer
    requested_response: Response
    classes: tuple[Hashable, ...] = ()
    uses_weights: bool = True

    @property
    def name(self) -> str:
        return self.scorer.name

    @property
    def label(self) -> str:
        return self.name if self.scorer.is_negated else f"1 − {self.name}"

    @property
    def response(self) -> Response:
        return self.requested_response

    @property
    def is_rank_based(self) -> bool:
        # A binary scorer that accepts both scores and probabilities can depend only on their order.
        is_binary_ranking = self.response == "ranking" and len(self.classes) == 2
        return is_binary_ranking or self.name.startswith(("roc_auc", "average_precision"))

    def compute_loss(self, targets: Array, prediction: Array, weights: Array | None) -> float:
        """Return the loss of ``prediction``, or NaN if ``targets`` lack a class that it requires.

        Raise `BVError` if the scorer fails for another reason.
        """
        if weights is not None:
            # Some scorers read the labels of rows of weight 0, as a macro average does.
            is_counted = weights > 0
            targets = targets[is_counted]
            prediction = prediction[is_counted]
            weights = weights[is_counted] if self.uses_weights else None
        try:
            loss = self._compute_unchecked_loss(targets, prediction, weights)
        except BVError:
            if self._is_undefined_on(targets, weights):
                return np.nan
            raise
        if not np.isfinite(loss):
            if self._is_undefined_on(targets, weights):
                return np.nan
            raise BVError(f"loss={self.name!r} must return a finite score, got {-loss}.")
        return loss if loss < -_ROUNDING_TOLERANCE else max(loss, 0.0)

    def check_reported_loss(self, loss: float) -> float:
        """Return ``loss``, or raise `BVError` if it is negative."""
        if loss < 0:
            raise BVError(
                f"loss={self.name!r} can't be negative, but {self.label} is {loss:.4g}. Write it "
                "as a cost that is 0 at best, with make_scorer(cost, greater_is_better=False)."
            )
        return loss

    def check_direction(self, targets: Array, perfect_prediction: Array) -> None:
        """Raise `BVError` if the scorer prefers wrong predictions, and so worse models.

        It compares ``perfect_prediction``, sorted by ``targets``, with the same values reversed.
        """
        stride = len(targets) // _MAX_DIRECTION_CHECK_ROWS + 1
        row_indices = np.argsort(targets[:, 0], kind="stable")[::stride]
        y = targets[row_indices]
        correct_predictions = [perfect_prediction[row_indices]]
        if self.response == "numbers":
            # A coverage scorer is best when a fraction of the predictions are just below the label.
            alternating_directions = np.resize([np.inf, -np.inf], (len(y), 1))
            correct_predictions.append(np.nextafter(y, -np.inf))
            correct_predictions.append(np.nextafter(y, alternating_directions))
        try:
            correct_loss = min(
                self._compute_unchecked_loss(y, prediction, None)
                for prediction in correct_predictions
            )
            reversed_loss = self._compute_unchecked_loss(y, correct_predictions[0][::-1], None)
        except BVError:
            # A scorer need not be defined for predictions that no model would make.
            return
        if reversed_loss < correct_loss - _ROUNDING_TOLERANCE * abs(correct_loss):
            raise BVError(
                f"loss={self.name!r} scores wrong predictions higher than correct ones. Check "
                "greater_is_better in its make_scorer."
            )

    def _is_undefined_on(self, targets: Array, weights: Array | None) -> bool:
        """Return whether ``targets`` explain a failure: an output lacks a class, or is constant."""
        # Outputs with several classes may each have their own, so a missing one proves nothing.
        required_count = max(len(self.classes), 2) if targets.shape[1] == 1 else 2
        return any(len(np.unique(column)) < required_count for column in targets.T)

    def _compute_unchecked_loss(
        self, targets: Array, prediction: Array, weights: Array | None
    ) -> float:
        """Call the scorer on a stub that returns ``prediction``, and return the loss."""
        output_count = targets.shape[1]
        stub_classes: Array | list[Array] | None = None
        if self.response != "numbers":
            classes = np.array(self.classes)
            stub_classes = classes if output_count == 1 else [classes] * output_count
        method_name, method_result = self._decode_prediction(prediction, output_count)
        estimator = StubEstimator({method_name: lambda: method_result}, stub_classes)
        score = self.scorer.compute_score(estimator, self._decode_targets(targets), weights)
        return -score if self.scorer.is_negated else 1 - score

    def _decode_targets(self, targets: Array) -> Any:
        """Return the encoded ``targets`` as the scorer's ``y``."""
        if self.response != "numbers":
            targets = np.array(self.classes)[targets]
        return _squeeze_single_column(targets)

    def _decode_prediction(self, prediction: Array, output_count: int) -> tuple[str, Any]:
        """Return the estimator method that the scorer calls, and ``prediction`` in its format."""
        if self.response == "probabilities":
            probabilities = np.hsplit(prediction, output_count)
            return "predict_proba", probabilities if output_count > 1 else probabilities[0]
        if self.response in ("scores", "ranking"):
            return "decision_function", _squeeze_single_column(prediction)
        if self.response == "labels":
            prediction = np.array(self.classes)[prediction]
        return "predict", _squeeze_single_column(prediction)


def _squeeze_single_column(values: Array) -> Array:
    """Return a two-dimensional array as a vector if it has one column, as scikit-learn expects."""
    return values[:, 0] if values.shape[1] == 1 else values
