"""Detection of semi-supervised classifiers, for which the label -1 marks an unlabelled row."""

import sys
import warnings
from numbers import Real
from typing import Any

import numpy as np

from .._data.containers import to_dense_array
from .._resampling.sources import Fold
from .._types import Array
from .estimators import get_final_step, has_method
from .learner import Learner
from .object_graph import walk_object_graph

#: The label of an unlabelled row, by scikit-learn's convention.
UNLABELLED = -1


def find_unlabelled_rows(labels: Array) -> Array:
    """Return a mask of the rows whose only label is `UNLABELLED`."""
    if labels.size != len(labels) or labels.dtype.kind not in "ifO":
        return np.zeros(len(labels), dtype=bool)
    if labels.dtype.kind == "O":
        if set(map(type, labels.flat)) == {str}:
            return np.zeros(len(labels), dtype=bool)
        # Comparing the whole array would fail on pandas.NA.
        matches = (isinstance(label, Real) and label == UNLABELLED for label in labels.flat)
        return np.fromiter(matches, dtype=bool)
    return np.asarray(labels.ravel() == UNLABELLED)


def is_semi_supervised(model: Any) -> bool:
    """Return whether ``model`` is a semi-supervised estimator, or a pipeline or search of one."""
    model, _ = get_final_step(model)
    if has_method(model, "_run_search"):
        return is_semi_supervised(model.estimator)
    return issubclass(type(model), _get_semi_supervised_classes())


def references_semi_supervised(model: Any) -> bool:
    """Return whether a semi-supervised estimator, or its class, is reachable from ``model``."""
    classes = _get_semi_supervised_classes()
    if not classes:
        return False
    values = (node.value for node in walk_object_graph(model))
    return any(
        issubclass(value if issubclass(type(value), type) else type(value), classes)
        for value in values
    )


def ignores_unlabelled_class(learner: Learner, fold: Fold) -> bool:
    """Fit ``learner`` on ``fold``, and return whether it learned every label but `UNLABELLED`.

    A predictor without ``classes_`` must give one of the other labels, or a probability for each of
    them, to the rows of ``fold.X_measured``, which are the training rows labelled -1. The result is
    False if the model fails.
    """
    classes = set(to_dense_array("y", fold.y).ravel().tolist()) - {UNLABELLED}
    try:
        with warnings.catch_warnings(action="ignore"):
            plain_learner = Learner(learner.model, pretrained=learner.pretrained)
            fitted = plain_learner.fit(fold, np.random.default_rng(0))
            predictor = getattr(fitted, "__self__", fitted)
            if hasattr(predictor, "classes_"):
                return set(np.asarray(predictor.classes_).tolist()) == classes
            output = getattr(fitted, "predict", fitted)(fold.X_measured)
            predictions = to_dense_array("predictions", output)
            if predictions.size > len(predictions):
                return bool(predictions.shape[1] == len(classes))
            return set(predictions.ravel().tolist()) <= classes
    except Exception:
        return False


def _get_semi_supervised_classes() -> tuple[type, ...]:
    """Return scikit-learn's semi-supervised estimators, or none if no code has imported them."""
    module = sys.modules.get("sklearn.semi_supervised")
    return () if module is None else tuple(getattr(module, name) for name in module.__all__)
