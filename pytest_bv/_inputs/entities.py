"""The splits that hold out whole entities, where ``X`` has an entity key that the call ignores."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._data.checks import surrogate
from .._data.checks.entity_keys import find_entity_key
from .._data.hashing import hash_rows
from .._types import Array
from .layout import RowLayout
from .options import Options, is_unlabelled

#: The number of diagnostic fits. Together they hold out every entity once, since the loss of a
#: fifth of 60 entities has a standard error of 40%, which can't tell a ratio of 3 from one of 2.
_FOLD_COUNT = 3


class EntityFold(NamedTuple):
    """The rows of one diagnostic fit.

    Attributes
    ----------
    train_indices
        The training rows of the entities that are not held out, as indices into ``X``.
    predicted_indices
        The measured rows of the held-out entities, as indices into ``X``. None with a separate test
        set, all of which is predicted.
    measured_positions
        The positions of the held-out entities' rows among the measured rows.
    """

    train_indices: Array
    predicted_indices: Array | None
    measured_positions: Array


@dataclass(frozen=True)
class EntityHoldout:
    """An entity key in ``X``, and the ``folds`` that test whether a model memorizes its entities.

    Attributes
    ----------
    key, attributes
        The expressions of the key column, and of the columns that describe its entities.
    entity_count
        The number of entities in the training rows.
    measured_codes
        The entity of each measured row, as an integer.
    split_parameter
        "cv" or "test" if that argument defines the measured rows, and otherwise None.
    """

    key: str
    attributes: tuple[str, ...]
    entity_count: int
    measured_codes: Array
    split_parameter: str | None
    folds: list[EntityFold]


def build_entity_holdout(
    X: Any, y: Array, test_set: tuple[Any, Array] | None, layout: RowLayout, options: Options
) -> EntityHoldout | None:
    """Return the holdout for an entity key whose values are both trained on and measured, or None."""
    if options.get("groups") is not None or options.get("independent") or is_unlabelled(options):
        return None
    # Splits in time order measure the future of the same entities, and a fit must not cut gaps.
    if layout.time_codes is not None or layout.total_only_cause is not None:
        return None
    trained_indices = layout.trained_indices
    key = find_entity_key(X, y, _drop_duplicates(layout.checked_indices, layout))
    if key is None or (key.column.is_index_level and test_set is not None):
        return None

    columns = [key.column] if test_set is None else [key.column, key.column.read_from(test_set[0])]
    hashes = np.concatenate([hash_rows(column.values) for column in columns])
    # The test set's rows follow those of X.
    codes = np.unique(hashes, return_inverse=True)[1]
    if test_set is not None:
        measured_indices = np.arange(len(y), len(codes))
        splits = [(trained_indices, measured_indices)]
    elif layout.uses_folds:
        measured_indices = trained_indices
        splits = [(trained_indices, trained_indices)]
    else:
        measured_indices = layout.measured_indices
        splits = list(zip(layout.train_indices, layout.test_indices, strict=True))
    is_known = np.concatenate([np.isin(codes[test], codes[train]) for train, test in splits])
    if is_known.mean() <= 0.5:
        return None

    fold_codes = _assign_folds(codes, y, trained_indices)[codes]
    folds = []
    for fold_code in range(_FOLD_COUNT):
        train_indices = trained_indices[fold_codes[trained_indices] != fold_code]
        positions = np.flatnonzero(fold_codes[measured_indices] == fold_code)
        predicted_indices = measured_indices[positions] if test_set is None else None
        if len(positions):
            folds.append(EntityFold(train_indices, predicted_indices, positions))
    return EntityHoldout(
        key=key.column.expression,
        attributes=key.attributes,
        entity_count=len(np.unique(codes[trained_indices])),
        measured_codes=codes[measured_indices],
        split_parameter=next(
            (name for name in ("cv", "test") if options.get(name) is not None), None
        ),
        folds=folds,
    )


def _drop_duplicates(row_indices: Array, layout: RowLayout) -> Array:
    """Return the first of ``row_indices`` in each unit, since copies would make any column a key."""
    if layout.unit_name == "rows":
        return row_indices
    _, first_positions = np.unique(layout.unit_codes[row_indices], return_index=True)
    return row_indices[np.sort(first_positions)]


def _assign_folds(codes: Array, y: Array, trained_indices: Array) -> Array:
    """Return the fold of each entity in ``codes``, stratified by the entity's mean label.

    Each fit then trains on every class that several entities have. The folds don't depend on the
    seed, so neither do the entities that a refusal rests on.
    """
    entity_count = int(codes.max()) + 1
    trained_codes = codes[trained_indices]
    labels = next(surrogate.iter_usable_columns(y[trained_indices])).values
    row_counts = np.bincount(trained_codes, minlength=entity_count)
    mean_labels = np.bincount(trained_codes, labels, entity_count) / np.maximum(row_counts, 1)
    # Entities of equal mean are in the order of their hashes, which is arbitrary.
    ranks = np.argsort(np.argsort(mean_labels, kind="stable"))
    return np.asarray(ranks % _FOLD_COUNT)
