"""Reads the labels of a call's data set, and sets aside the rows that don't count.

A row doesn't count if its ``weights`` or its ``sample_weight`` is 0, or if a semi-supervised
classifier takes it as unlabelled. Such a row is still passed to ``fit``, and gets a weight of 0 in
the terms. Only if its label is a placeholder is it removed from the data set.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._data.containers import (
    convert_target_list,
    count_rows,
    make_indexable,
    take_columns,
    take_rows,
)
from .._data.opaque_targets import OpaqueTargets
from .._data.placeholders import (
    find_missing_labels,
    find_zero_weights,
    has_sentinel_label,
    has_shared_label,
    substitute_labels,
)
from .._data.validation import build_partition, check_row_count
from .._errors import BVError
from .._models.learner import Learner
from .._resampling.fit_params import find_zero_sample_weights, split_fit_params, take_param_rows
from .._types import Array
from .holdout import RowRemoval
from .labels import LabelReader, create_label_reader, exclude_rows
from .options import Options
from .splits import resolve_splits
from .times import encode_times


@dataclass(frozen=True, kw_only=True)
class DataSet:
    """A call's table without the rows that have placeholder labels.

    Attributes
    ----------
    X, y
        The features and targets, as the model receives them.
    labels
        A valid label for every row, from `LabelReader`.
    options
        The call's options, restricted to these rows. ``weights`` is 0 at each row that isn't
        measured.
    is_pairwise
        Whether ``X`` is a precomputed kernel or distance matrix.
    is_informative
        For each row, whether the model can learn from its label.
    is_checked
        For each row, whether the checks for dependence read it.
    is_substituted
        For each row, whether its entry in ``labels`` is that of another row.
    removal
        The user's table and the position in it of each row, or None if no row was removed.
    has_time_gaps
        Whether the removed rows leave a gap in the rows' order, or before a separate test set.
    notes
        Sentences for the user on the rows that don't count.
    """

    X: Any
    y: Any
    labels: Array
    options: Options
    reader: LabelReader
    is_pairwise: bool
    is_informative: Array
    is_checked: Array
    is_substituted: Array
    removal: RowRemoval | None = None
    has_time_gaps: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def opaque_targets(self) -> OpaqueTargets | None:
        """The targets, if they are opaque."""
        return OpaqueTargets.from_values(self.y) if self.reader.is_opaque else None


def read_data_set(learners: Sequence[Learner], X: Any, y: Any, options: Options) -> DataSet:
    """Validate the labels of the rows of ``X`` and ``y`` that count, and return the data set."""
    X = make_indexable("X", X)
    row_count = count_rows(X)
    y = check_row_count("y", y, row_count, "X")
    is_pairwise = any(learner.is_pairwise for learner in learners)
    if is_pairwise and np.shape(X) != (row_count, row_count):
        raise BVError(f"X must be square for a precomputed kernel, got shape {np.shape(X)}.")

    # With a test set, weights describes its rows instead.
    has_test_set = options.get("test") is not None
    weights = None if has_test_set else options.get("weights")
    has_zero_weight = find_zero_weights(weights, row_count, "X")
    has_zero_sample_weight = find_zero_sample_weights(options.get("fit_params") or {}, row_count)
    reader = create_label_reader(learners, X, y, options, has_zero_weight)
    values = reader.read_values("y", y)
    is_unlabelled = reader.find_unlabelled(values)
    # An explicit positive weight asks for a row to be measured, whatever its sample_weight.
    is_unmeasured = has_zero_sample_weight if weights is None else has_zero_weight
    is_removed = _find_placeholders(
        values,
        has_zero_weight & ~is_unlabelled,
        has_zero_sample_weight & ~is_unlabelled,
        is_unmeasured,
    )

    is_substituted = is_unlabelled | is_removed
    labels = substitute_labels("y", values, is_substituted)
    if not has_test_set:
        options = exclude_rows(options, "X", is_unmeasured | is_substituted, is_unlabelled)
    is_informative = ~(has_zero_sample_weight | is_unlabelled)
    # Blocks must be long enough for all the labels that are trained on, measured or not.
    is_series = options.get("time") is not None or options.get("block_size") is not None
    data_set = DataSet(
        X=X,
        y=y if reader.is_opaque else convert_target_list(y),
        labels=labels,
        options=options,
        reader=reader,
        is_pairwise=is_pairwise,
        is_informative=is_informative,
        is_checked=is_informative if is_series else is_informative & ~has_zero_weight,
        is_substituted=is_unlabelled,
    )
    if is_removed.any():
        data_set = _remove_rows(data_set, is_removed)
    elif reader.is_opaque and options.get("cv") is not None:
        # A splitter must receive the user's targets, and not their identifiers.
        data_set = replace(data_set, options=options | {"cv": _resolve_cv(data_set)})

    notes = []
    if is_removed.any():
        notes.append(
            f"{is_removed.sum():,} rows have weight 0 and a placeholder label, so they were "
            "neither trained on nor measured."
        )
    if is_unlabelled.any():
        notes.append(
            f"{is_unlabelled.sum():,} rows have the label -1, which the model takes as unlabelled, "
            "so they were trained on but not measured."
        )
    unmeasured_count = np.count_nonzero(has_zero_sample_weight & ~is_substituted)
    if unmeasured_count and weights is None and not has_test_set:
        notes.append(
            f"{unmeasured_count:,} rows have sample_weight 0, so they were not measured. To "
            "measure them, pass weights=."
        )
    return replace(data_set, notes=notes)


def _find_placeholders(
    values: Array, has_zero_weight: Array, has_zero_sample_weight: Array, is_unmeasured: Array
) -> Array:
    """Return a mask of the rows of weight 0 whose label in ``values`` is a placeholder."""
    has_any_zero = has_zero_weight | has_zero_sample_weight
    if not has_any_zero.any():
        return has_any_zero
    is_missing = find_missing_labels(values, has_any_zero)
    # The other labels are validated first, since the comparisons below fail on pandas.NA.
    counted_labels = values[~has_any_zero]
    if find_missing_labels(values, ~has_any_zero).any():
        return is_missing
    is_placeholder = is_missing.copy()
    for has_zero in (has_zero_weight & ~is_missing, has_zero_sample_weight & ~is_missing):
        if has_sentinel_label(values, has_zero, counted_labels):
            is_placeholder |= has_zero
    # Removing rows that affect neither the fit nor the terms is safe, so any constant is enough.
    is_inert = has_zero_sample_weight & is_unmeasured & ~is_missing
    if has_shared_label(values, is_inert):
        is_placeholder |= is_inert
    return is_placeholder


def _remove_rows(data_set: DataSet, is_removed: Array) -> DataSet:
    """Return ``data_set`` without the rows in ``is_removed``, in the table and in every option."""
    row_count = len(is_removed)
    kept_indices = np.flatnonzero(~is_removed)
    options = data_set.options.copy()

    def select_rows(name: str, values: Any) -> Any:
        """Return the kept rows of the argument ``name``, or of each column if it is a dict."""
        if isinstance(values, Mapping):
            return {key: select_rows(f"{name}[{key!r}]", value) for key, value in values.items()}
        return take_rows(check_row_count(name, values, row_count, "X"), kept_indices)

    test_set = options.get("test")
    row_options = ["groups", "time"]
    if test_set is None:
        row_options += ["truth", "weights", "slices"]
    for name in row_options:
        if options.get(name) is not None:
            options[name] = select_rows(name, options.get(name))  # type: ignore[literal-required]
    if test_set is None and not np.ptp(options["weights"]):
        # The weights only marked the removed rows, so a scorer needs no sample_weight.
        options["weights"] = None
    row_params, other_params = split_fit_params(options.get("fit_params") or {}, row_count)
    options["fit_params"] = other_params | take_param_rows(row_params, kept_indices)
    if options.get("cv") is not None:
        new_indices = np.cumsum(~is_removed) - 1
        splits = [
            tuple(new_indices[indices[~is_removed[indices]]] for indices in split)
            for split in _resolve_cv(data_set)
        ]
        options["cv"] = [(train, test) for train, test in splits if len(test)]

    X = take_rows(data_set.X, kept_indices)
    if data_set.is_pairwise:
        X = take_columns(X, kept_indices)
        if test_set is not None:
            X_test = take_columns(make_indexable("X_test", test_set[0]), kept_indices)
            options["test"] = (X_test, test_set[1])
    return replace(
        data_set,
        X=X,
        y=take_rows(data_set.y, kept_indices),
        labels=data_set.labels[kept_indices],
        options=options,
        is_informative=data_set.is_informative[kept_indices],
        is_checked=data_set.is_checked[kept_indices],
        is_substituted=data_set.is_substituted[kept_indices],
        removal=RowRemoval(data_set.X, kept_indices),
        has_time_gaps=_leaves_time_gaps(is_removed, data_set.options),
    )


def _leaves_time_gaps(is_removed: Array, options: Options) -> bool:
    """Return whether a row in ``is_removed`` is later than one kept row and earlier than another.

    The rows of a separate test set are later than all others.
    """
    times = np.arange(len(is_removed))
    if options.get("time") is not None:
        try:
            times = encode_times(options["time"], len(is_removed))
        except BVError:
            # Rows without a valid time aren't part of the series. The others are validated later.
            return False
    kept_times = times[~is_removed]
    last_time = kept_times.max() if options.get("test") is None else np.inf
    return bool(np.any((kept_times.min() < times[is_removed]) & (times[is_removed] < last_time)))


def _resolve_cv(data_set: DataSet) -> list[tuple[Array, Array]]:
    """Return the splits of the ``cv`` option, whose positions refer to the user's whole table."""
    options = data_set.options
    row_count = len(data_set.labels)
    group_codes = None
    if options.get("groups") is not None:
        group_codes = build_partition("groups", options["groups"], row_count, "X").codes
    times = None if options.get("time") is None else encode_times(options["time"], row_count)
    y = data_set.y if data_set.reader.is_opaque else data_set.labels
    return resolve_splits(options["cv"], data_set.X, y, group_codes, times)
