"""Columns of a table with their names, for the checks whose messages name a column."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._types import Array
from ..containers import (
    count_rows,
    get_column_names,
    is_pandas,
    is_sparse,
    iter_columns,
    take_rows,
)
from ..hashing import hash_rows
from ..numeric import convert_to_floats

#: The maximum number of a table's columns that are read, which bounds the time on wide tables.
_MAX_COLUMN_COUNT = 1024
#: The same maximum for a sparse matrix, whose columns are made dense.
_MAX_SPARSE_COLUMN_COUNT = 32


@dataclass(frozen=True, eq=False)
class TableColumn:
    """Some rows of one column of ``X``, or of one level of its pandas index.

    Attributes
    ----------
    position
        The index among the columns that `iter_columns` yields or, if ``is_index_level``, the level.
    name
        The label of the column or level, or None if it has none.
    """

    values: Array
    position: int
    name: Hashable | None = None
    is_index_level: bool = False

    @property
    def expression(self) -> str:
        """The Python expression that selects the column from ``X``, for messages."""
        if self.is_index_level:
            level = self.position if self.name is None else self.name
            return f"X.index.get_level_values({level!r})"
        return f"X[:, {self.position}]" if self.name is None else f"X[{self.name!r}]"

    @cached_property
    def numbers(self) -> Array | None:
        """The values as floats with NaN for missing ones, or None unless numbers or dates."""
        numbers = convert_to_floats(self.values, coerce=self.is_date)
        return numbers if numbers is not None and numbers.ndim == 1 else None

    @property
    def is_date(self) -> bool:
        """Whether the values are dates, times or periods."""
        return self.values.dtype.kind == "M" or hasattr(self.values[0], "year")

    @property
    def is_fractional(self) -> bool:
        """Whether some value is a number that is not an integer, as a measurement is."""
        if self.numbers is None or self.is_date:
            return False
        return bool(np.any(np.floor(self.numbers) < self.numbers))

    @cached_property
    def sort_keys(self) -> Array:
        """A number for each row, which is equal for equal values and NaN for a missing number.

        It has the order of the values if those are numbers, and otherwise an arbitrary order.
        """
        if self.numbers is None:
            return hash_rows(self.values)
        # Floats can't distinguish large integers.
        return self.values if self.values.dtype.kind in "iu" else self.numbers

    @cached_property
    def codes(self) -> Array:
        """The rank of each row's `sort_keys` among the distinct ones. Each NaN is distinct."""
        return np.asarray(np.unique(self.sort_keys, return_inverse=True, equal_nan=False)[1])

    @cached_property
    def value_counts(self) -> Array:
        """The number of rows with each of `codes`."""
        # This is several times faster than computing `codes`, which most columns don't need.
        keys = np.sort(self.sort_keys)
        return np.diff(np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]])))

    def read_from(self, X: Any) -> TableColumn:
        """Return this column with all the rows of ``X``, which has the same columns."""
        if self.is_index_level:
            values = np.asarray(X.index.get_level_values(self.position))
        elif is_sparse(X):
            values = X[:, [self.position]].toarray().ravel()
        elif is_pandas(X) and X.ndim == 2:
            values = np.asarray(X.iloc[:, self.position])
        else:
            values = next(
                column for index, column in enumerate(iter_columns(X)) if index == self.position
            )
        return TableColumn(values, self.position, self.name, self.is_index_level)

    def take_rows(self, row_indices: Array) -> TableColumn:
        """Return this column restricted to ``row_indices``."""
        return TableColumn(self.values[row_indices], self.position, self.name, self.is_index_level)


def read_columns(X: Any, row_indices: Array) -> list[TableColumn]:
    """Return the columns of ``X`` at ``row_indices``, then its named or dated index levels.

    Of a wide table, only the columns at either end are read, where identifiers and times tend to
    be. Of a sparse matrix, only the densest are.
    """
    if len(row_indices) < count_rows(X) or np.any(np.diff(row_indices) != 1):
        X = take_rows(X, row_indices)
    if is_sparse(X):
        return _read_sparse_columns(X)
    arrays = list(iter_columns(X))
    names = get_column_names(X)
    # An array or struct column has one name and several arrays.
    if names is None or len(names) != len(arrays):
        names = [None] * len(arrays)
    positions = take_ends(list(range(len(arrays))), _MAX_COLUMN_COUNT)
    columns = [TableColumn(arrays[position], position, names[position]) for position in positions]
    return [*columns, *_iter_index_levels(X)]


def take_ends[Item](items: list[Item], max_count: int) -> list[Item]:
    """Return the first and last of ``items``, up to the even number ``max_count`` in all."""
    if len(items) <= max_count:
        return items
    return items[: max_count // 2] + items[-(max_count // 2) :]


def sample_row_indices(row_indices: Array, max_count: int) -> Array:
    """Return up to ``max_count`` of ``row_indices`` in their order, sampled with a fixed seed."""
    if len(row_indices) <= max_count:
        return row_indices
    positions = np.random.default_rng(0).choice(len(row_indices), max_count, replace=False)
    return row_indices[np.sort(positions)]


def rank_as_identifier(column: TableColumn) -> tuple[bool, int, int, float]:
    """Return a key that is greatest for the column that best identifies entities.

    That is a column without fractions, then the one with the most distinct values, then the one
    with the fewest missing values, then text or the numbers with the smallest range.
    """
    if column.numbers is None:
        return True, len(column.value_counts), 0, 0.0
    is_missing = np.isnan(column.numbers)
    missing_count = int(is_missing.sum())
    numbers = column.numbers[~is_missing]
    value_range = float(numbers.max()) - float(numbers.min()) if len(numbers) else 0.0
    distinct_count = len(column.value_counts) - missing_count
    return not column.is_fractional, distinct_count, -missing_count, -value_range


def _read_sparse_columns(X: Any) -> list[TableColumn]:
    """Return the densest columns of the sparse matrix ``X`` that are mostly nonzero."""
    X = X.tocsr()
    positions, nonzero_counts = np.unique(X.indices, return_counts=True)
    densest = np.argsort(-nonzero_counts, kind="stable")[:_MAX_SPARSE_COLUMN_COUNT]
    positions = np.sort(positions[densest[2 * nonzero_counts[densest] > X.shape[0]]])
    arrays = X[:, positions].toarray().T
    return list(map(TableColumn, arrays, positions.tolist(), strict=True))


def _iter_index_levels(X: Any) -> Iterator[TableColumn]:
    """Yield the levels of the pandas index of ``X`` that have a name or hold dates."""
    if not is_pandas(X):
        return
    for level, name in enumerate(X.index.names):
        values = np.asarray(X.index.get_level_values(level))
        column = TableColumn(values, level, name, is_index_level=True)
        if name is not None or column.is_date:
            yield column
