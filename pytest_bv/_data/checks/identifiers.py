"""Detection of rows that are duplicates except in a column that numbers the rows.

A row number that is added after a join makes every row distinct, although the copies still leak
each other's labels.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from ..containers import (
    count_features,
    count_rows,
    is_pandas,
    is_sparse,
    take_columns,
    to_dense_array,
    wrap_in_narwhals,
)
from ..hashing import hash_rows
from .columns import TableColumn, read_columns, sample_row_indices
from .duplicates import find_duplicate_rows

#: The number of rows in which a column must be unique before all its rows are read.
_SAMPLE_SIZE = 1000
#: A table with more unique columns than this holds measurements, and not several identifiers.
_MAX_IDENTIFIER_COUNT = 3
#: The minimum fraction of the rows that are duplicates except in an identifier. Fewer lower a total
#: by under this fraction, and in public tables they are usually coincidences.
_MIN_DUPLICATE_FRACTION = 0.05
#: The labels are not a function of the features if the distinct rows outnumber the distinct
#: feature vectors by this factor.
_MIN_LABEL_CONFLICT_FACTOR = 1.1


class Duplicates(NamedTuple):
    """The duplicate rows of a table.

    Attributes
    ----------
    first_occurrences
        For each row, the index of the first row that it duplicates, or else its own index.
    ignored_columns
        The expressions of the identifier columns in which duplicates differ.
    """

    first_occurrences: Array
    ignored_columns: tuple[str, ...] = ()


def find_duplicates(*tables: tuple[Any, Array]) -> Duplicates | None:
    """Apply `find_duplicate_rows` to ``tables`` with and without their row identifiers.

    Distinct identifiers are evidence of distinct rows, so the remaining columns must pass stricter
    tests than a table that has no identifier.
    """
    exact = find_duplicate_rows(*tables)
    exact_duplicates = None if exact is None else Duplicates(exact)
    identifiers = _find_row_identifiers(tables[0][0])
    if not identifiers:
        return exact_duplicates
    positions = [column.position for column in identifiers]
    inexact = _find_frequent_duplicates([(_drop_columns(X, positions), y) for X, y in tables])
    if inexact is None:
        return exact_duplicates
    if exact is not None:
        inexact = inexact[exact]
        if np.array_equal(inexact, exact):
            return exact_duplicates
    return Duplicates(inexact, tuple(column.expression for column in identifiers))


def _find_frequent_duplicates(tables: list[tuple[Any, Array]]) -> Array | None:
    """Return the result of `find_duplicate_rows` if duplicates are frequent and not coincidences."""
    first_occurrences = find_duplicate_rows(*tables)
    if first_occurrences is None:
        return None
    is_first = first_occurrences == np.arange(len(first_occurrences))
    if 1 - is_first.mean() < _MIN_DUPLICATE_FRACTION:
        return None
    feature_count = len(np.unique(np.concatenate([hash_rows(X) for X, _ in tables])))
    row_count = len(np.unique(np.concatenate([hash_rows(X, y) for X, y in tables])))
    if row_count > _MIN_LABEL_CONFLICT_FACTOR * feature_count:
        return first_occurrences
    # A label that is computed from the features, such as the score of a questionnaire, repeats
    # whenever they do. The features alone must then show the duplicates.
    unlabelled_tables = [(X, np.zeros(len(y))) for X, y in tables]
    return None if find_duplicate_rows(*unlabelled_tables) is None else first_occurrences


def _find_row_identifiers(X: Any) -> list[TableColumn]:
    """Return the columns of ``X`` that could be row numbers, UUIDs or timestamps.

    The result is empty if no other column remains.
    """
    if count_rows(X) < 2:
        return []
    sample_indices = sample_row_indices(np.arange(count_rows(X)), _SAMPLE_SIZE)
    identifiers = []
    for column in read_columns(X, sample_indices):
        if column.is_index_level or len(column.value_counts) < len(sample_indices):
            continue
        # Most tables end here, at their first continuous column. On a long table the sample can
        # miss every duplicate, so that column proves nothing.
        if column.is_fractional and not _is_scaled_row_number(column, count_rows(X)):
            if len(sample_indices) == count_rows(X):
                return []
            continue
        if _is_unique(column.read_from(X)):
            identifiers.append(column)
        if len(identifiers) > _MAX_IDENTIFIER_COUNT:
            return []
    return identifiers if len(identifiers) < count_features(X) else []


@np.errstate(over="ignore", invalid="ignore")
def _is_scaled_row_number(column: TableColumn, row_count: int) -> bool:
    """Return whether ``column``, a sample of ``row_count`` rows, lies on an evenly spaced grid."""
    gaps = np.diff(np.sort(column.sort_keys))
    if not np.isfinite(gaps).all():
        return False
    multiples = gaps / gaps.min()
    return bool(
        multiples.sum() < row_count and np.allclose(multiples, multiples.round(), atol=0.05)
    )


def _is_unique(column: TableColumn) -> bool:
    """Return whether no value of ``column`` occurs twice, and at most one is a missing number."""
    if column.numbers is not None:
        is_distinct = len(column.value_counts) == len(column.values)
        return bool(is_distinct and np.count_nonzero(np.isnan(column.numbers)) <= 1)
    try:
        # On a long column, this is several times faster than hashing the text.
        return len(set(column.values.tolist())) == len(column.values)
    except TypeError:
        # The values are containers, such as lists of tokens.
        return False


def _drop_columns(X: Any, positions: list[int]) -> Any:
    """Return ``X`` without the columns at ``positions``, which count as `iter_columns` does."""
    if is_pandas(X) or is_sparse(X):
        return take_columns(X, np.delete(np.arange(X.shape[1]), positions))
    frame = wrap_in_narwhals(X)
    if frame is not None and not any(dtype.is_nested() for dtype in frame.schema.dtypes()):
        return frame.drop([frame.columns[position] for position in positions]).to_native()
    array = to_dense_array("X", X)
    return np.delete(array.reshape(len(array), -1), positions, axis=1)
