"""What is seen of a model's first fit: its objects before and after, and its calls."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ..._resampling.sources import Fold
from ..._statistics.array_ops import is_close_to_rounding
from ..cloning import has_warm_start
from ..estimators import has_method
from ..learner import Learner, get_shared_fit_params
from ..libraries import get_library
from ..responses import Prediction
from .call_tracing import CallTracer
from .snapshots import Snapshot, ValueSnapshot


class FitOutcome(NamedTuple):
    """A fitted model and its prediction at each stage."""

    fitted: Any
    predictions: Sequence[Prediction]

    @property
    def is_constant(self) -> bool:
        """Whether every row got the same prediction."""
        arrays = (array for stage in self.predictions for array in stage.values())
        return all((array == array[0]).all() for array in arrays)

    @property
    def has_only_labels(self) -> bool:
        """Whether the predictions are class labels, with no probabilities or scores."""
        return self.predictions[0].keys() == {"labels"}

    def matches(self, other: FitOutcome) -> bool:
        """Return whether ``other`` has the same predictions, to rounding."""
        return all(
            is_close_to_rounding(other_stage[response], stage[response], magnitude_tolerance=0)
            for stage, other_stage in zip(self.predictions, other.predictions, strict=True)
            for response in stage
        )


class FitObservation:
    """Created just before ``model_copy`` is fitted on ``fold`` with the copied ``arguments``.

    Attributes
    ----------
    before, after
        Snapshots of ``model_copy`` and ``arguments``.
    original_before, original_after
        Snapshots of the caller's model and shared ``fit_params``.
    trained_models
        The models and transformers in ``before`` that had already been fitted.
    outcome
        The result of the fit, which must be set before an "after" snapshot is read.
    """

    outcome: FitOutcome

    def __init__(
        self, learner: Learner, model_copy: Any, arguments: dict[str, Any], fold: Fold, width: int
    ) -> None:
        self.learner = learner
        self.model_copy = model_copy
        self.fold = fold
        self._arguments = arguments
        self._is_copied = model_copy is not learner.model or bool(arguments)
        self.original_before = Snapshot(learner.model, get_shared_fit_params(fold))
        self.before = Snapshot(model_copy, arguments) if self._is_copied else self.original_before
        self.trained_models = [
            value.value
            for value in (() if learner.pretrained else self.before)
            if self.before.is_trained(value)
            or value.is_prediction_head(width)
            or (
                has_method(value.value, "transform")
                and get_library(value.value).is_fitted(value.value)
            )
        ]
        warm_starts = [value.value for value in self.original_before if has_warm_start(value.value)]
        labels = fold.y if learner.has_user_code else None
        self.tracer = CallTracer([*self.trained_models, *warm_starts], width, labels)

    @cached_property
    def original_after(self) -> Snapshot:
        return Snapshot(self.learner.model, get_shared_fit_params(self.fold))

    @cached_property
    def after(self) -> Snapshot:
        return (
            Snapshot(self.model_copy, self._arguments) if self._is_copied else self.original_after
        )

    @cached_property
    def fitted_state(self) -> Snapshot:
        """A snapshot of the predictor that the fit returned."""
        return Snapshot(self.outcome.fitted)

    def is_shared(self, value: ValueSnapshot) -> bool:
        """Return whether ``value``, of ``before``, belongs to the caller and so to every fit."""
        owners = (owner for owner in value.iter_ancestors() if not owner.is_float)
        return any(self.original_before.contains(owner.value) for owner in owners)
