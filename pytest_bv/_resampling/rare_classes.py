"""Fallback training sets for a fit that fails because it drew too few rows of a rare class.

Stratified folds would prevent the failure, but would also remove the variance that comes from the
class proportions. So only a failed fit gets more rows, and only as many as it needs.
"""

from collections.abc import Iterator

import numpy as np

from .._types import Array
from .units import SamplingUnits

#: The indices of the rows to train on and of the rows to predict. None means the whole test set.
type RowSplit = tuple[Array, Array | None]

#: A class with this many training rows is not rare: no usual n_neighbors or inner cv needs more.
_RARE_CLASS_ROW_COUNT = 25


def iter_enlarged_splits(
    units: SamplingUnits, split: RowSplit, rng: np.random.Generator
) -> Iterator[list[RowSplit]]:
    """Yield replacements for ``split`` with increasing numbers of training rows of rare classes.

    The last has as many as a stratified training set. The added rows may have to come from the rows
    that ``split`` predicts, so each replacement is a list of splits that together predict each of
    those rows once. Nothing is yielded unless ``units`` has class codes for exactly one output.
    """
    if units.class_codes is None or units.class_codes.shape[1] > 1:
        return
    class_codes = units.class_codes[:, 0]
    train_indices, _ = split
    total_counts = np.bincount(class_codes)
    train_counts = np.bincount(class_codes[train_indices], minlength=len(total_counts))
    proportional_counts = np.round(total_counts * len(train_indices) / len(class_codes))
    stratified_counts = np.minimum(proportional_counts, total_counts - 1).astype(int)
    is_underrepresented = train_counts < np.minimum(stratified_counts, _RARE_CLASS_ROW_COUNT)
    for min_count in range(1, _RARE_CLASS_ROW_COUNT + 1):
        target_counts = np.where(is_underrepresented, np.minimum(min_count, stratified_counts), 0)
        deficits = target_counts - train_counts
        # Skip a min_count that raises no class's target, since it would repeat the last attempt.
        if not ((target_counts == min_count) & (deficits > 0)).any():
            continue
        if splits := _add_training_rows(units.unit_codes, class_codes, split, deficits, rng):
            yield splits


def _add_training_rows(
    unit_codes: Array,
    class_codes: Array,
    split: RowSplit,
    deficits: Array,
    rng: np.random.Generator,
) -> list[RowSplit]:
    """Return splits that add ``deficits[c]`` training rows of each class ``c`` to ``split``.

    Whole units are added. A row that one split adds to its training set is predicted by a later
    split. The list is empty if some row can't be predicted without being trained on.
    """
    train_indices, pending_indices = split
    candidates = rng.permutation(np.setdiff1d(np.arange(len(unit_codes)), train_indices))
    splits: list[RowSplit] = []
    while True:
        if pending_indices is not None:
            # Prefer candidates that no longer need a prediction.
            is_pending = np.isin(candidates, pending_indices)
            candidates = candidates[np.argsort(is_pending, kind="stable")]
        is_added = np.zeros(len(unit_codes), dtype=bool)
        for class_code in np.flatnonzero(deficits > 0):
            for row_index in candidates[class_codes[candidates] == class_code]:
                if (class_codes[is_added] == class_code).sum() < deficits[class_code]:
                    is_added |= unit_codes == unit_codes[row_index]
        enlarged_indices = np.sort(np.concatenate([train_indices, np.flatnonzero(is_added)]))
        if pending_indices is None:
            return [(enlarged_indices, None)]
        is_deferred = is_added[pending_indices]
        if is_deferred.all():
            return []
        splits.append((enlarged_indices, pending_indices[~is_deferred]))
        pending_indices = pending_indices[is_deferred]
        if not len(pending_indices):
            return splits
