"""The levels of a table's categorical, indicator and sparse columns, and the rows that have them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._types import Array
from .containers import is_sparse, iter_columns
from .numeric import convert_to_floats

#: The most rows, or sampling units, of a rare level. Five-fold cross-validation leaves a level of
#: c rows out of a training set with probability 0.2^(c - 1), which is about 10⁻⁵ at this count.
MAX_RARE_COUNT = 8
#: The number of evenly spaced rows from which a numeric column is recognized as continuous.
_SCREENED_ROW_COUNT = 64


class Level(NamedTuple):
    """The rows whose column at ``column_index`` equals ``value``, or differs if ``is_complement``.

    A number is a float, with infinity for a missing one. Any other value is its ``str``.
    """

    column_index: int
    value: float | str
    is_complement: bool = False


class Occurrences(NamedTuple):
    """Pairs of a row and a level that it has, as two aligned arrays of indices."""

    row_indices: Array
    level_indices: Array

    def select_levels(self, is_selected: Array) -> Occurrences:
        """Return the occurrences of the levels in the mask ``is_selected``, renumbered from 0."""
        is_kept = is_selected[self.level_indices]
        new_indices = np.cumsum(is_selected) - 1
        return Occurrences(self.row_indices[is_kept], new_indices[self.level_indices[is_kept]])


#: Receives the occurrences of some levels and their number, and returns a mask of those to keep.
type LevelFilter = Callable[[Occurrences, int], Array]


def find_levels(X: Any, select_levels: LevelFilter) -> tuple[list[Level], Occurrences]:
    """Return the levels of ``X`` that ``select_levels`` keeps, and their occurrences in ``X``.

    - Each value of a column that isn't numeric is a level.
    - So is each value of a column of integers, if most rows have a value that isn't rare. Such a
      column may hold category codes, which an identifier or a finely divided quantity doesn't.
    - If most rows of a column have one value, all the other rows form a level. In a sparse matrix,
      those are the column's nonzero rows.
    """
    if is_sparse(X):
        occurrences = _find_nonzero_entries(X)
        is_selected = select_levels(occurrences, X.shape[1])
        levels = [Level(index, 0.0, True) for index in np.flatnonzero(is_selected).tolist()]
        return levels, occurrences.select_levels(is_selected)
    levels = []
    parts = []
    for column_index, values, is_complement, occurrences in _iter_dense_levels(X):
        is_selected = select_levels(occurrences, len(values))
        if is_selected.any():
            row_indices, level_indices = occurrences.select_levels(is_selected)
            parts.append(Occurrences(row_indices, level_indices + len(levels)))
            levels += [
                Level(column_index, value, is_complement) for value in values[is_selected].tolist()
            ]
    return levels, _concatenate_occurrences(parts)


def find_occurrences(X: Any, levels: Sequence[Level]) -> Occurrences:
    """Return the occurrences in ``X`` of ``levels``, which come from a table of the same columns."""
    indexed_levels_by_column = defaultdict(list)
    for level_index, level in enumerate(levels):
        indexed_levels_by_column[level.column_index].append((level_index, level))
    if is_sparse(X):
        level_by_column = np.full(X.shape[1], -1)
        for level_index, level in enumerate(levels):
            if level.is_complement and level.value == 0 and level.column_index < X.shape[1]:
                level_by_column[level.column_index] = level_index
        row_indices, column_indices = _find_nonzero_entries(X)
        level_indices = level_by_column[column_indices]
        return Occurrences(row_indices[level_indices >= 0], level_indices[level_indices >= 0])
    parts: list[Occurrences] = []
    for column_index, column in enumerate(iter_columns(X)):
        if column_index in indexed_levels_by_column:
            parts += _match_levels(column, indexed_levels_by_column[column_index])
    return _concatenate_occurrences(parts)


def _match_levels(column: Array, indexed_levels: list[tuple[int, Level]]) -> Iterator[Occurrences]:
    """Yield the occurrences in ``column`` of the levels in ``indexed_levels``."""
    factorized = _factorize_column(column)
    if factorized is None:
        return
    values, codes = factorized
    code_by_value = {value: code for code, value in enumerate(values.tolist())}
    level_by_code = np.full(len(values), -1)
    for level_index, level in indexed_levels:
        code = code_by_value.get(level.value, -1)
        if level.is_complement:
            row_indices = np.flatnonzero(codes != code)
            yield Occurrences(row_indices, np.full(len(row_indices), level_index))
        elif code >= 0:
            level_by_code[code] = level_index
    row_indices = np.flatnonzero(level_by_code[codes] >= 0)
    yield Occurrences(row_indices, level_by_code[codes[row_indices]])


def _iter_dense_levels(X: Any) -> Iterator[tuple[int, Array, bool, Occurrences]]:
    """Yield ``(column_index, values, is_complement, occurrences)`` for each column's levels."""
    for column_index, column in _iter_discrete_columns(X):
        factorized = _factorize_column(column)
        if factorized is None:
            continue
        values, codes = factorized
        counts = np.bincount(codes)
        if len(counts) == 1:
            continue
        mode_code = counts.argmax()
        if 2 * counts[mode_code] > len(codes):
            row_indices = np.flatnonzero(codes != mode_code)
            occurrences = Occurrences(row_indices, np.zeros_like(row_indices))
            yield column_index, values[[mode_code]], True, occurrences
            if len(counts) == 2:
                continue
        if values.dtype.kind == "O" or (
            np.array_equal(values, values.round())
            and 2 * counts[counts > MAX_RARE_COUNT].sum() > len(codes)
        ):
            yield column_index, values, False, Occurrences(np.arange(len(codes)), codes)


def _iter_discrete_columns(X: Any) -> Iterator[tuple[int, Array]]:
    """Yield ``(column_index, column)``, except for the columns that a few rows show are continuous.

    Nothing is yielded for rows that have several axes, such as images.
    """
    if len(getattr(X, "shape", ())) > 2:
        return
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f":
        # One vectorized screen is far faster than a loop over the columns of a wide matrix.
        for column_index in np.flatnonzero(_detect_discrete_columns(X)).tolist():
            yield column_index, X[:, column_index]
        return
    for column_index, column in enumerate(iter_columns(X)):
        if column.dtype.kind != "f" or _detect_discrete_columns(column[:, None])[0]:
            yield column_index, column


def _detect_discrete_columns(matrix: Array) -> Array:
    """Return a mask of the columns whose sampled rows are all integers, or mostly one value."""
    sample = matrix[:: max(len(matrix) // _SCREENED_ROW_COUNT, 1)]
    sample = np.sort(np.where(np.isnan(sample), np.inf, sample), axis=0)
    median_counts = (sample == sample[len(sample) // 2]).sum(axis=0)
    return np.asarray((sample == sample.round()).all(axis=0) | (2 * median_counts > len(sample)))


def _factorize_column(column: Array) -> tuple[Array, Array] | None:
    """Return the distinct values of ``column`` as `Level` has them, and each row's index in them.

    Return None for a column of dates, complex numbers or unhashable objects.
    """
    numbers = convert_to_floats(column)
    if numbers is not None and numbers.ndim == 1:
        return _factorize_numbers(np.where(np.isnan(numbers), np.inf, numbers))
    if column.dtype.kind not in "OSTU":
        return None
    cells = column.tolist()
    try:
        code_by_cell = dict.fromkeys(cells, 0)
    except TypeError:
        return None
    # Two NaN objects are unequal, but have the same text.
    code_by_text: dict[str, int] = {}
    for cell in code_by_cell:
        code_by_cell[cell] = code_by_text.setdefault(str(cell), len(code_by_text))
    codes = np.fromiter(map(code_by_cell.__getitem__, cells), np.intp, len(cells))
    return np.array(list(code_by_text), dtype=object), codes


def _factorize_numbers(numbers: Array) -> tuple[Array, Array]:
    """Return ``np.unique(numbers, return_inverse=True)``, without sorting for small integers."""
    if numbers.min() >= 0 and numbers.max() <= len(numbers):
        integers = numbers.astype(np.intp)
        if np.array_equal(integers, numbers):
            is_present = np.bincount(integers) > 0
            return np.flatnonzero(is_present).astype(float), (np.cumsum(is_present) - 1)[integers]
    return np.unique(numbers, return_inverse=True)


def _find_nonzero_entries(X: Any) -> Occurrences:
    """Return the row and column indices of the nonzero entries of the sparse matrix ``X``."""
    row_indices, column_indices = sparse.coo_array(X).nonzero()
    return Occurrences(row_indices, column_indices)


def _concatenate_occurrences(parts: Sequence[Occurrences]) -> Occurrences:
    empty = np.zeros(0, dtype=np.intp)
    return Occurrences(
        np.concatenate([empty, *(part.row_indices for part in parts)]),
        np.concatenate([empty, *(part.level_indices for part in parts)]),
    )
