"""Parsing of ``slices=``, the labels by which results are broken down."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .._errors import BVError
from .._statistics.evaluation_set import ColumnLabel, Partition
from .._types import Array
from .containers import get_column_names, make_indexable, to_dense_array
from .validation import check_row_count, factorize, find_missing

#: The maximum number of slices with a measured row, over all the columns of ``slices``.
MAX_SLICES = 1000


def build_slice_partitions(
    slices: Any,
    row_count: int,
    table_name: str,
    measured_indices: Array | slice,
    *,
    include_unused_categories: bool,
) -> list[Partition]:
    """Return a partition of the rows at ``measured_indices`` for each column of ``slices``.

    ``slices`` has one entry for each of the ``row_count`` rows of the table ``table_name``. A label
    that occurs only in unmeasured rows becomes an empty slice. With ``include_unused_categories``,
    so does a category that the column's dtype declares and no row has.
    """

    def partition_column(name: str, column: Any) -> Partition:
        """Validate ``column``, and partition the measured rows by its labels."""
        column_values = check_row_count(name, column, row_count, table_name)
        categories = _get_categories(name, column) if include_unused_categories else []
        labels, codes = _encode_slice_labels(name, column_values, row_count, categories)
        return Partition(labels, codes[measured_indices])

    named_columns = _get_named_columns(slices)
    if named_columns is None:
        partitions = [partition_column("slices", slices)]
    else:
        partitions = []
        for column_name, column in named_columns.items():
            partition = partition_column(f"slices[{column_name!r}]", column)
            labels = [ColumnLabel(column_name, label) for label in partition.labels]
            partitions.append(Partition(labels, partition.codes))

    slice_count = sum(np.count_nonzero(np.bincount(partition.codes)) for partition in partitions)
    if slice_count > MAX_SLICES:
        raise BVError(
            f"slices must have at most {MAX_SLICES} distinct labels, got {slice_count}. "
            "Group the values into bins."
        )
    return partitions


def _get_named_columns(slices: Any) -> Mapping[Hashable, Any] | None:
    """Return the columns of a data frame or a dict by name, or None for any other ``slices``."""
    is_mapping = isinstance(slices, Mapping)
    names = list(slices) if is_mapping else get_column_names(make_indexable("slices", slices))
    if names is None:
        return None
    if not names or len(set(names)) < len(names):
        raise BVError(f"slices must have one or more columns, with distinct names, got {names}.")
    return {name: slices[name] for name in names}


def _encode_slice_labels(
    name: str, column: Any, row_count: int, categories: list[Hashable]
) -> tuple[list[Hashable], Array]:
    """Return the slice labels of ``column``, and each row's index among them.

    The labels are the column's sorted values, then any other ``categories``, and then None if a
    value is missing.
    """
    values = to_dense_array(name, column)
    if values.size != row_count:
        raise BVError(
            f"{name} must have shape ({row_count},), got {values.shape}. To slice by several "
            "columns, pass a data frame or a dict of columns."
        )
    values = values.reshape(row_count)
    is_missing = find_missing(values)
    labels, present_codes = factorize(name, values[~is_missing])
    present_labels = set(labels)
    labels += [label for label in categories if label not in present_labels]
    codes = np.full(row_count, len(labels))
    codes[~is_missing] = present_codes
    if is_missing.any():
        labels.append(None)
    return labels, codes


def _get_categories(name: str, column: Any) -> list[Hashable]:
    """Return the sorted categories of a pandas categorical or a polars enum; else no labels."""
    dtype: Any = getattr(column, "dtype", None)
    if type(dtype).__name__ not in ("CategoricalDtype", "Enum"):
        return []
    categories, _ = factorize(name, to_dense_array(name, dtype.categories))
    return categories
