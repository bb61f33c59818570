"""Checks for a fit that reads what earlier fits wrote, or data other than its training set."""

from typing import Any

import numpy as np

from ..._data.containers import count_rows, is_pandas, take_rows, to_dense_array
from ..._data.validation import factorize
from ..._resampling.sources import Fold
from ..estimators import has_method
from ..leakage_errors import create_ignored_data_error, create_shared_state_error
from .observation import FitObservation
from .refits import Refitter, Sandbox, create_sandbox
from .snapshots import Snapshot


def reject_shared_state(first: FitObservation, refitter: Refitter) -> None:
    """Raise `BVError` if fits pass state to each other, or if the ``first`` ignores its data."""
    learner = first.learner
    earlier_state = first.original_before
    state = first.original_after
    written = state.find_new_values(earlier_state)
    may_ignore_data = _may_ignore_data(first)
    if not written and not may_ignore_data:
        return
    is_unaffected = False
    other = None
    if sandbox := create_sandbox(state, written):
        sandbox_state = Snapshot(sandbox.model, sandbox.fit_params)
        # A pretrained model may be loaded by the first fit, and kept for the others.
        watch = not learner.pretrained
        for build_fold in (_build_shuffled_fold, _build_low_label_fold):
            other = refitter.refit(sandbox, build_fold(refitter, bool(written)), watch=watch)
            # A classifier may give one label to every row whatever it has learned.
            is_single_label = first.outcome.is_constant and first.outcome.has_only_labels
            is_unaffected = bool(other and not is_single_label and other.matches(first.outcome))
            if not is_unaffected:
                break
        if other and not is_unaffected:
            # What only the first fit writes is a cache of features, which is harmless.
            earlier_state = sandbox_state
            state = Snapshot(sandbox.model, sandbox.fit_params)
            written = state.find_new_values(earlier_state)
    is_read = written and refitter.is_input_of_fit(first, state, written, earlier_state)
    if is_read and (
        is_unaffected or not _is_reproducible(first, refitter, sandbox if other else None)
    ):
        owners = written[0].get_owners()
        raise create_shared_state_error(learner.name, written[0].describe(owners[::-1]))
    if is_unaffected and may_ignore_data and not first.outcome.is_constant:
        raise create_ignored_data_error(learner.name, learner.pretrained)


def _is_reproducible(first: FitObservation, refitter: Refitter, sandbox: Sandbox | None) -> bool:
    """Return whether the ``first`` fit gives the same numbers after a fit on other rows.

    Then the NaN test failed for another reason, such as a progress bar's timestamps. ``sandbox``
    has had that other fit. It is None if no copy of the model works, and the model itself is used.
    """
    digests = _get_digests(first.fitted_state)
    if sandbox is None:
        sandbox = Sandbox(first.learner.model, {}, [], [])
        other = refitter.refit(sandbox, _build_other_rows_fold(refitter, has_shared_state=True))
        if other is None or other.matches(first.outcome):
            return False
    repeat = refitter.refit(sandbox, refitter.build_fold())
    if repeat is None or not repeat.matches(first.outcome):
        return False
    if first.outcome.is_constant or first.outcome.has_only_labels:
        # Labels can stay the same while the weights behind them change.
        return bool(digests) and digests == _get_digests(Snapshot(repeat.fitted))
    return True


def _get_digests(state: Snapshot) -> set[int]:
    """Return the digest of each float, table, array and network in ``state``."""
    return {value.digest for value in state if value.shapes}


def _may_ignore_data(first: FitObservation) -> bool:
    """Return whether the ``first`` fit gives a reason to test that it uses its training set."""
    row_count = count_rows(first.fold.y)
    # What the model holds before the fit, apart from the logs that the fit appends to.
    values = [
        value
        for value in first.before
        if value.is_informative or _get_row_count(value.value) >= row_count
        if not any(map(first.after.has_grown, value.iter_ancestors()))
    ]
    for value in values:
        # It may be a data set, unless it is part of a trained model.
        is_in_model = any(owner.value is not first.model_copy for owner in value.get_owners())
        if (
            _get_row_count(value.value) >= row_count
            and not is_in_model
            and first.after.has_equal(value)
        ):
            return True
    if first.learner.pretrained:
        return False
    # Numbers among the fit_params, which are the second root, are most often a validation set.
    has_weights = any(
        value.is_informative and [*value.iter_ancestors()][-1].node.key == 0 for value in values
    )
    if first.tracer.reads_labels:
        is_trained = has_weights and hasattr(first.model_copy, "fit")
        return is_trained and not first.after.find_new_values(first.before)
    # A formula that has learned nothing is measured correctly, with no variance.
    return has_weights or any(
        value.is_model or value.is_informative
        for value in first.fitted_state
        if value.value is not first.model_copy and not first.original_after.contains(value.value)
    )


def _get_row_count(value: Any) -> int:
    """Return the length of a list, an array or a frame, and 0 for any other ``value``."""
    if issubclass(type(value), list):
        return len(value)
    shape = value.shape if has_method(value, "shape") else None
    return shape[0] if isinstance(shape, tuple) and shape and isinstance(shape[0], int) else 0


def _build_other_rows_fold(refitter: Refitter, has_shared_state: bool) -> Fold:
    """Return a fold with other training rows than the first fit's, and the same measured rows."""
    first_fold = refitter.build_fold()
    row_count = count_rows(first_fold.y)
    if has_shared_state:
        # A shared lookup table is read only at the measured rows, so they have to be trained on.
        fold = refitter.build_other_fold()
    else:
        fold = first_fold.select_training_rows(np.arange(row_count // 10, row_count))
    return fold._replace(
        X_measured=first_fold.X_measured, measured_params=first_fold.measured_params
    )


def _build_shuffled_fold(refitter: Refitter, has_shared_state: bool) -> Fold:
    """Return a fold of other rows with shuffled labels, which changes any model that reads y."""
    fold = _build_other_rows_fold(refitter, has_shared_state)
    y = take_rows(fold.y, np.random.default_rng(0).permutation(count_rows(fold.y)))
    return fold._replace(y=y.set_axis(fold.y.index) if is_pandas(y) else y)


def _build_low_label_fold(refitter: Refitter, has_shared_state: bool) -> Fold:
    """Return a fold with the lower half of the labels, for a model that reads them from X."""
    fold = _build_other_rows_fold(refitter, has_shared_state)
    labels = to_dense_array("y", fold.y).reshape(count_rows(fold.y), -1)
    codes = factorize("y", labels[:, 0])[1]
    return fold.select_training_rows(np.flatnonzero(codes <= (codes.max() - 1) // 2))
