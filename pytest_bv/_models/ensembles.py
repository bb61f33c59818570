"""The members of an ensemble, each treated as a model of its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._data.evaluation import encode_prediction
from .._errors import BVError
from .._resampling.sources import Fold
from .._statistics.losses.base import Loss, Response
from .._types import Array
from .estimators import resolve_final_estimator
from .learner import Learner
from .responses import EnsembleComposition, ModelOutput, Prediction, PredictionCollector


class EnsembleLearner(Learner):
    """A learner whose output is the ensemble's prediction, followed by one for each member.

    The members of a forest, or of bagging, are draws from one learner. They are pooled as one
    member, whose prediction is their centroid under ``loss``, so the output doesn't grow with them.
    """

    loss: Loss

    def collect_output(
        self, fitted: Any, fold: Fold, collector: PredictionCollector
    ) -> ModelOutput:
        response = self.loss.response
        if isinstance(fitted, list | tuple):
            if not fitted:
                raise BVError("A training function must return one member or more, got none.")
            collector = replace(collector, optional_responses=())
            outputs = [next(self.predict(member, fold, collector)) for member in fitted]
            ensemble = {name: self._combine_members(name, outputs) for name in collector.responses}
            weights: Array | None = np.ones(len(outputs))
            member_predictions: Iterable[Array] = (output[response] for output in outputs)
        else:
            members, weights = _get_members(*resolve_final_estimator(fitted, fold.X_measured))
            ensemble = next(self.predict(fitted, fold, collector))
            collector = PredictionCollector(collector.encoder, (response,))
            member_predictions = (
                collector.collect(member, fold._replace(X_measured=X))[response]
                for member, X in members
            )
        if weights is None:
            centroid, spread = self._pool_members(member_predictions)
            return ModelOutput([ensemble, centroid], EnsembleComposition(np.ones(1), spread))
        predictions = [ensemble, *({response: array} for array in member_predictions)]
        spread = np.zeros(len(predictions[1][response]))
        return ModelOutput(predictions, EnsembleComposition(weights / weights.sum(), spread))

    def _pool_members(self, predictions: Iterable[Array]) -> tuple[Prediction, Array]:
        """Return the centroid of ``predictions``, and each row's mean divergence from it."""
        loss = self.loss
        duals = (loss.to_dual(encode_prediction(loss, array)) for array in predictions)
        dual_mean = np.array(next(duals), dtype=float)
        divergence_sum = np.zeros(len(dual_mean))
        member_count = 1
        for member_count, dual in enumerate(duals, 2):
            mean_step, divergence_step = loss.compute_welford_update(dual_mean, dual, member_count)
            dual_mean += mean_step
            divergence_sum += divergence_step
        # The centroid of labels is each class's share of the votes.
        response = "probabilities" if loss.discrete else loss.response
        return {response: loss.to_primal(dual_mean)}, divergence_sum / member_count

    def _combine_members(self, response: Response, members: Sequence[Prediction]) -> Array:
        """Return the prediction of a list of members: the loss's centroid, or a vote on labels."""
        arrays = [member[response] for member in members]
        if response == "labels":
            classes = np.arange(max(array.max() for array in arrays) + 1)
            votes = sum(array[..., None] == classes for array in arrays)
            return np.asarray(np.argmax(votes, axis=2))
        if response != self.loss.response:
            return np.asarray(sum(arrays) / len(arrays))
        duals = (self.loss.to_dual(encode_prediction(self.loss, array)) for array in arrays)
        return self.loss.to_primal(np.asarray(sum(duals)) / len(arrays))


def _get_members(model: Any, X: Any) -> tuple[Iterator[tuple[Any, Any]], Array | None]:
    """Return each member of ``model`` with its input, and their weights (None if pooled)."""
    weights = None
    inputs: Iterable[Any]
    if _is_ensemble_of(model, "RandomForest", "ExtraTrees"):
        X = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
        inputs = [X] * len(model.estimators_)
    elif _is_ensemble_of(model, "Bagging"):
        X = check_array(X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False)
        inputs = (X[:, features] for features in model.estimators_features_)
    elif _is_ensemble_of(model, "Voting", "Stacking"):
        inputs = [X] * len(model.estimators_)
        is_kept = [member != "drop" for _, member in model.estimators]
        weights = getattr(model, "weights", None)
        weights = np.array(is_kept if weights is None else weights, dtype=float)[is_kept]
    else:
        raise BVError(
            f"diversity needs members that each predict alone, and {type(model).__name__} has none "
            "that can be read. It takes scikit-learn's forests, extra trees, bagging, voting and "
            "stacking, or a training function that returns a list of members. The stages of "
            "boosting are corrections to each other; see training_curve."
        )
    members = model.estimators_
    if hasattr(model, "classes_"):
        members = [_MemberClassifier(member, model.classes_) for member in members]
    return zip(members, inputs, strict=True), weights


def _is_ensemble_of(model: Any, *families: str) -> bool:
    """Return whether ``model`` is the regressor or classifier of a family such as "Bagging"."""
    from sklearn import ensemble  # It is slow to import, and only this needs it.

    names = (family + kind for family in families for kind in ("Regressor", "Classifier"))
    return isinstance(model, tuple(getattr(ensemble, name) for name in names))


class _MemberClassifier:
    """A proxy that gives ``classes`` for a member which was trained on their indices."""

    def __init__(self, member: Any, classes: Any) -> None:
        self._member = member
        self._classes = classes
        self.classes_ = self._decode_classes(member.classes_)

    def predict(self, X: Any) -> Any:
        labels = self._decode_classes(np.transpose(self._member.predict(X)))
        return np.column_stack(labels) if isinstance(labels, list) else labels

    def predict_proba(self, X: Any) -> Any:
        if hasattr(self._member, "predict_proba"):
            return self._member.predict_proba(X)
        # Bagging counts the votes of members that have no probabilities.
        return (self.predict(X)[:, None] == self.classes_).astype(float)

    def _decode_classes(self, indices: Any) -> Any:
        """Return the classes at ``indices``. With several outputs, both are lists by output."""
        if not isinstance(self._classes, list):
            return self._classes[np.asarray(indices, dtype=int)]
        return [
            classes[np.asarray(output_indices, dtype=int)]
            for classes, output_indices in zip(self._classes, indices, strict=True)
        ]
