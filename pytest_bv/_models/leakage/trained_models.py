"""Checks for a fit that uses a model, a transformer or a study that was trained beforehand."""

import warnings
from typing import Any

import numpy as np

from ..._data.containers import count_rows, take_rows
from ..cloning import copy_unfitted
from ..leakage_errors import (
    create_earlier_trials_error,
    create_shared_state_error,
    create_trained_model_error,
)
from ..tags import requires_labels
from .observation import FitObservation

#: The most rows on which a transformer is refitted to see whether it needs labels.
_MAX_TRIAL_ROWS = 500


def reject_trained_models(first: FitObservation) -> None:
    """Raise `BVError` if the ``first`` fit used a model that it did not train from scratch."""
    name = first.learner.name
    for model in first.tracer.warm_started:
        raise create_shared_state_error(name, f"{type(model).__name__} with warm_start=True")
    # The outermost predictor is the last to return.
    used_models = first.tracer.predictors[::-1]
    for transformer, X in first.tracer.transformer_inputs.values():
        if _is_supervised_transformer(transformer, X, first.fold.y):
            used_models.append(transformer)
    if not used_models:
        return
    # A model that the fit trained in a loop, and not through a method, is left to the NaN test.
    trained_ids = set(map(id, first.trained_models))
    for value in first.before.find_altered_values(first.after):
        trained_ids -= {id(owner.value) for owner in value.get_owners()}
    for model in used_models:
        if id(model) in trained_ids:
            raise create_trained_model_error(name, type(model).__name__)


def reject_continued_studies(first: FitObservation) -> None:
    """Raise `BVError` if the ``first`` fit added trials to a study that had some or is shared."""
    for study in () if first.learner.pretrained else first.before:
        if study.trial_count and study.has_new_trials():
            raise create_earlier_trials_error(first.learner.name, study.trial_count)
    # The copy of a study in a database still writes to the caller's study.
    for study in first.original_before:
        if study.has_new_trials():
            raise create_shared_state_error(first.learner.name, type(study.value).__name__)


def _is_supervised_transformer(transformer: Any, X: Any, y: Any) -> bool:
    """Return whether ``transformer`` declares that it needs labels, or fits only with them.

    ``X`` is an input of ``transformer``. ``y`` need not belong to the same rows.
    """
    if requires_labels(transformer):
        return True
    return not _can_fit(transformer, X, None) and _can_fit(transformer, X, y)


def _can_fit(transformer: Any, X: Any, y: Any) -> bool:
    """Return whether an unfitted copy of ``transformer`` fits the first rows without an error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            row_indices = np.arange(min(count_rows(X), _MAX_TRIAL_ROWS))
            labels = None if y is None else take_rows(y, row_indices % count_rows(y))
            copy_unfitted(transformer).fit(take_rows(X, row_indices), labels)
    except Exception:
        return False
    return True
