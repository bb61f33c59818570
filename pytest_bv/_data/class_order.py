"""The class that each column of probabilities belongs to, where the user's data declares it."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as nw

from .._errors import BVError
from .containers import flatten_column, get_column_names, to_dense_array, wrap_in_narwhals
from .validation import factorize


def match_columns_to_classes(
    name: str, data: Any, classes: Sequence[Hashable]
) -> list[Hashable] | None:
    """Return the class of each column of ``data``, or None if the columns are not named by class.

    A column matches a class if its name is the label or contains it as a word, as "p_low" does. For
    a single column and two ``classes``, the result is the other class and then the column's.
    Raises `BVError`, naming the parameter ``name``, if only some of the columns match.
    """
    column_names = get_column_names(data)
    if column_names is None and isinstance(getattr(data, "name", None), str):
        column_names = [data.name]
    if not column_names or _has_default_names(column_names):
        return None
    matches = [_match_class(column_name, classes) for column_name in column_names]
    if None not in matches and len(set(matches)) == len(matches):
        if len(matches) == 1 and len(classes) == 2:
            return sorted(classes, key=lambda label: label in matches)
        return matches
    if set(map(str, column_names)) & set(map(str, classes)):
        raise BVError(
            f"{name} has the columns {column_names[:10]}, of which only some are named by class, "
            f"so their order is ambiguous. Name each column by one of {list(classes[:10])}."
        )
    return None


def check_class_order(name: str, data: Any, y: Any, classes: Sequence[Hashable]) -> None:
    """Raise `BVError` if the class order of the probabilities ``data`` is ambiguous.

    Unnamed columns are read in the sorted order of ``classes``. That is ambiguous if ``y`` is an
    ordered categorical that declares a different order.
    """
    declared_order = [label for label in _get_declared_order(flatten_column(y)) if label in classes]
    sorted_order = [label for label in classes if label in declared_order]
    if data is None or declared_order == sorted_order:
        return
    if not match_columns_to_classes(name, data, classes):
        raise BVError(
            f"{name} has no class names, and y's categories are ordered {declared_order[:10]} but "
            f"sort as {list(classes[:10])}, so its column order is ambiguous. Use a data frame "
            "whose columns are named by class."
        )


def list_present_classes(y: Any, classes: Sequence[Hashable]) -> list[Hashable]:
    """Return those of ``classes`` that occur in ``y``, which may also have unlabelled rows."""
    if not classes:
        return []
    values = to_dense_array("y", y)
    labels = set(values.flat) if values.dtype.kind == "O" else set(factorize("y", values)[0])
    return [label for label in classes if label in labels]


def _has_default_names(column_names: list[Hashable]) -> bool:
    """Return whether these are the names that pandas or polars gives to an array's columns."""
    indices = list(range(len(column_names)))
    return column_names in (indices, [f"column_{index}" for index in indices])


def _match_class(column_name: Hashable, classes: Sequence[Hashable]) -> Hashable:
    """Return the class that ``column_name`` equals or contains as a word, or None."""
    for label in classes:
        if column_name == label or str(column_name) == str(label):
            return label
    contained_labels = [
        label
        for label in classes
        # The label must not be adjacent to a letter or a digit.
        if re.search(rf"(?<![^\W_]){re.escape(str(label))}(?![^\W_])", str(column_name))
    ]
    # The longest label wins, since "p_very_low" contains both "low" and "very_low".
    return max(contained_labels, key=lambda label: len(str(label)), default=None)


def _get_declared_order(y: Any) -> list[Hashable]:
    """Return the categories of an ordered pandas categorical or a polars enum; else no labels."""
    dtype: Any = getattr(y, "dtype", None)
    if getattr(dtype, "ordered", False) and hasattr(dtype, "categories"):
        return list(dtype.categories)
    series = wrap_in_narwhals(y)
    if isinstance(series, nw.Series) and isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    return []
