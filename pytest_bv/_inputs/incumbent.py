"""Validates ``X_incumbent``, the features on which the incumbent of a comparison is fitted."""

from typing import Any

import numpy as np

from .._data.containers import count_rows, make_indexable, take_columns, take_rows
from .._data.validation import check_row_count
from .._errors import BVError
from .._models.learner import Learner
from .._resampling.problem import Problem
from .alignment import check_index_order
from .preparation import Inputs


def prepare_incumbent_features(
    X_incumbent: Any, incumbent: Learner, X: Any, y: Any, inputs: Inputs
) -> Any:
    """Return the rows of ``X_incumbent`` that ``inputs`` has of ``X``, or None if it is None."""
    if X_incumbent is None:
        return None
    if isinstance(X, Problem):
        raise BVError(
            "X_incumbent is for a data set, but X is a Problem, which draws its own rows. Select "
            "the incumbent's features in a pipeline instead."
        )
    if inputs.options.get("test") is not None:
        raise BVError(
            "X_incumbent can't be combined with test, whose rows have only the candidate's "
            "features. Append the test rows to X, X_incumbent and y, and pass "
            "cv=[(train_positions, test_positions)]."
        )
    check_index_order({"X": X, "y": y, "X_incumbent": X_incumbent})
    row_count = count_rows(make_indexable("X", X))
    features = check_row_count("X_incumbent", X_incumbent, row_count, "X")
    if incumbent.is_pairwise and np.shape(features) != (row_count, row_count):
        raise BVError(
            f"X_incumbent must be square for a precomputed kernel, got shape {np.shape(features)}."
        )
    if inputs.kept_indices is None:
        return features
    features = take_rows(features, inputs.kept_indices)
    return take_columns(features, inputs.kept_indices) if incumbent.is_pairwise else features
