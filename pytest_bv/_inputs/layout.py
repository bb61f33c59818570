"""The division of a table's rows into sampling units, training rows and measured rows."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._data.checks.autocorrelation import detect_block_dependence
from .._data.checks.identifiers import Duplicates, find_duplicates
from .._data.validation import build_partition
from .._errors import BVError
from .._resampling.schemes import TRAIN_FRACTION
from .._types import Array
from .data_checks import check_test_set_overlap, check_unit_count
from .independence import (
    check_block_dependence,
    check_duplicate_leakage,
    check_row_dependence,
    describe_duplicates,
)
from .options import Options, is_unlabelled
from .splits import resolve_splits
from .times import check_time_order, choose_block_size, compute_fallback_block_size, encode_times


@dataclass
class RowLayout:
    """The sampling units and the train/test splits of a data set.

    A sampling unit is a set of rows that enters or leaves a training set as a whole.

    Attributes
    ----------
    unit_name
        What the units are, as a plural for messages: "rows", "groups", "blocks" and so on.
    unit_codes
        The integer code of each row's unit.
    train_indices
        For each split, the indices of the rows from which its training sets are drawn.
    test_indices
        For each split, the indices of the rows that it measures. The list is empty with a separate
        test set, and with ``uses_folds``.
    uses_folds
        Whether every row is measured, by repeated cross-validation.
    test_unit_codes
        The unit of each row of a separate test set, unless those rows are independent.
    is_checked
        For each row, whether the checks for dependence read it. None means that they read all.
    notes
        Sentences for the user on how the rows are drawn.
    block_note
        The sentence on an estimated block size, which applies only if blocks are drawn.
    time_codes
        The rank of each row's time, if the options or the splits make the rows a series.
    total_only_cause
        Why training sets can't be drawn from these rows, and the remedy. None if they can.
    """

    unit_name: str
    unit_codes: Array
    train_indices: list[Array]
    test_indices: list[Array]
    uses_folds: bool
    test_unit_codes: Array | None = None
    is_checked: Array | None = None
    notes: list[str] = field(default_factory=list)
    block_note: str | None = None
    time_codes: Array | None = None
    total_only_cause: str | None = None

    @contextmanager
    def defer_variance_error(self) -> Iterator[None]:
        """Catch the `BVError` of a check that concerns only the variance, and keep the first one."""
        try:
            yield
        except BVError as error:
            self.total_only_cause = self.total_only_cause or str(error)

    @cached_property
    def measured_indices(self) -> Array:
        """All ``test_indices``, sorted. A row occurs once for each split that measures it."""
        return np.sort(np.concatenate(self.test_indices))

    @property
    def split_positions(self) -> list[Array]:
        """For each split, the positions of its ``test_indices`` in ``measured_indices``."""
        ranks = np.argsort(np.argsort(np.concatenate(self.test_indices), kind="stable"))
        split_ends = np.cumsum([len(indices) for indices in self.test_indices])
        return np.split(ranks, split_ends[:-1])

    @property
    def measured_unit_codes(self) -> Array | None:
        """The unit of each measured row, or None if each row is a unit by itself."""
        if self.uses_folds:
            return None if self.unit_name == "rows" else self.unit_codes
        if not self.test_indices:
            return self.test_unit_codes
        # A row that several splits measure is one unit with several entries.
        codes = self.get_unit_codes(self.measured_indices)
        return None if self.unit_name == "rows" and codes.max() + 1 == len(codes) else codes

    @property
    def trained_indices(self) -> Array:
        """The sorted indices of the rows that at least one split trains on."""
        if len(self.train_indices) == 1:
            return self.train_indices[0]
        return np.flatnonzero(np.bincount(np.concatenate(self.train_indices)))

    @property
    def checked_indices(self) -> Array:
        """The `trained_indices` that the checks for dependence read, or all if they'd read none."""
        row_indices = self.trained_indices
        if self.is_checked is None or not self.is_checked[row_indices].any():
            return row_indices
        return np.asarray(row_indices[self.is_checked[row_indices]])

    def get_unit_codes(self, row_indices: Array) -> Array:
        """Return the unit of each row in ``row_indices``, renumbered consecutively from 0."""
        if self.uses_folds:
            # The only split has every row, so the codes are already consecutive.
            return self.unit_codes
        codes = self.unit_codes[row_indices]
        consecutive_codes = np.cumsum(np.bincount(codes) > 0) - 1
        return np.asarray(consecutive_codes[codes])


def build_row_layout(
    X: Any,
    y: Array,
    test_set: tuple[Any, Array] | None,
    options: Options,
    is_checked: Array | None = None,
) -> RowLayout:
    """Build the layout that ``options`` specify for ``X``, ``y`` and any separate ``test_set``.

    There must be enough sampling units and, unless ``independent=True``, the data must not
    contradict their independence. A violation raises `BVError` if it would make the total wrong,
    and otherwise sets ``total_only_cause``.
    """
    times = None
    group_codes = None
    if options.get("groups") is not None:
        group_codes = build_partition("groups", options["groups"], len(y), "X").codes
    if options.get("time") is not None:
        times = encode_times(options["time"], len(y))
    elif options.get("block_size") is not None:
        times = np.arange(len(y))

    layout = _split_rows(X, y, group_codes, times, test_set is not None, options.get("cv"))
    layout.is_checked = is_checked
    layout.time_codes = times
    if times is None and group_codes is None and _has_forward_splits(layout):
        layout.time_codes = np.arange(len(y))
    if times is not None:
        _assign_blocks(layout, X, y, times, test_set, options)
    _check_smallest_split(layout, options)

    # A leak can't understate the error on unlabelled rows, since they have none.
    labelled_test_set = None if is_unlabelled(options) else test_set
    # With truth=, a leak may be deliberate: assert_identity exists to detect one.
    checks_test_leakage = not options.get("independent") and options.get("truth") is None
    if labelled_test_set is not None:
        check_test_set_overlap(X, y, *labelled_test_set, reject_partial_overlap=checks_test_leakage)
    if options.get("independent"):
        return _replace_unusable_folds(layout)

    checked_test_set = labelled_test_set if checks_test_leakage else None
    first_occurrences = _resolve_duplicates(layout, X, y, checked_test_set, options)
    if times is not None:
        _check_explicit_block_size(layout, X, y, times, options)
    elif group_codes is None:
        # Dependent rows lower the total only if the splits separate neighbours.
        is_total_valid = test_set is not None or layout.time_codes is not None
        with layout.defer_variance_error() if is_total_valid else nullcontext():
            _check_row_independence(layout, X, y, first_occurrences)
    return _replace_unusable_folds(layout)


def _has_forward_splits(layout: RowLayout) -> bool:
    """Return whether every split trains on consecutive rows and measures later ones."""
    return bool(layout.test_indices) and all(
        train[-1] < test[0] and train[-1] - train[0] + 1 == len(train)
        for train, test in zip(layout.train_indices, layout.test_indices, strict=True)
    )


def _replace_unusable_folds(layout: RowLayout) -> RowLayout:
    """Return ``layout``, with each group held out in turn if they are too few for random folds."""
    if layout.uses_folds and layout.total_only_cause is not None:
        masks = [layout.unit_codes == code for code in range(layout.unit_codes.max() + 1)]
        layout.train_indices = [np.flatnonzero(~mask) for mask in masks]
        layout.test_indices = [np.flatnonzero(mask) for mask in masks]
        layout.uses_folds = False
    return layout


def _split_rows(
    X: Any, y: Array, group_codes: Array | None, times: Array | None, has_test_set: bool, cv: Any
) -> RowLayout:
    """Return a layout with rows or groups as units, and the splits that the arguments imply.

    They are those of ``cv`` if it is given. Otherwise there is one, which holds out the latest
    ``times`` of a series without a test set, and else trains on all rows.
    """
    row_indices = np.arange(len(y))
    unit_name = "rows" if group_codes is None else "groups"
    unit_codes = row_indices if group_codes is None else group_codes
    if cv is not None:
        splits = resolve_splits(cv, X, y, group_codes, times)
        train_indices = [train for train, _ in splits]
        test_indices = [test for _, test in splits]
    elif times is not None and not has_test_set:
        if times.max() == 0:
            raise BVError("time must have two distinct values or more, got 1.")
        is_past = times < min(round(TRAIN_FRACTION * (times.max() + 1)), times.max())
        train_indices = [row_indices[is_past]]
        test_indices = [row_indices[~is_past]]
    else:
        return RowLayout(unit_name, unit_codes, [row_indices], [], uses_folds=not has_test_set)
    return RowLayout(unit_name, unit_codes, train_indices, test_indices, uses_folds=False)


def _assign_blocks(
    layout: RowLayout,
    X: Any,
    y: Array,
    times: Array,
    test_set: tuple[Any, Array] | None,
    options: Options,
) -> None:
    """Set the units of ``layout`` to blocks of consecutive ``times``.

    Their length is the ``block_size`` option, or else is estimated from the autocorrelation.
    """
    block_size = options.get("block_size")
    if block_size is None:
        check_length = not options.get("independent")
        block_size = compute_fallback_block_size(times, layout.train_indices)
        with layout.defer_variance_error():
            block_size = choose_block_size(
                X, y, times, layout.checked_indices, layout.train_indices, check_length
            )
        layout.block_note = f"Training sets are drawn in blocks, with block_size={block_size}."
    layout.unit_name = "blocks"
    layout.unit_codes = times // block_size
    if test_set is not None:
        # The test rows have no times, so they are cut into runs as long as a training block.
        rows_per_block = block_size
        if options.get("time") is not None:
            rows_per_block = int(np.bincount(layout.unit_codes).max())
        layout.test_unit_codes = np.arange(len(test_set[1])) // rows_per_block


def _check_smallest_split(layout: RowLayout, options: Options) -> None:
    """Check that every split of ``layout`` has enough sampling units to draw training sets from.

    Too few concern only the variance, unless the splits would be folds of a few rows or one group.
    """
    unit_count = min(
        int(layout.get_unit_codes(indices).max(initial=-1)) + 1 for indices in layout.train_indices
    )
    has_cv = options.get("cv") is not None
    has_splits = not layout.uses_folds or (options.get("groups") is not None and unit_count > 1)
    with layout.defer_variance_error() if has_splits else nullcontext():
        check_unit_count(layout.unit_name, unit_count, layout.uses_folds, has_cv)


def _resolve_duplicates(
    layout: RowLayout, X: Any, y: Array, test_set: tuple[Any, Array] | None, options: Options
) -> Array | None:
    """Check the splits of ``layout`` for leaked duplicates, and put duplicate rows in one unit.

    Return `Duplicates.first_occurrences` for the rows of ``X`` and then of ``test_set``.
    """
    tables = [(X, y)] if test_set is None else [(X, y), test_set]
    duplicates = find_duplicates(*tables)
    if duplicates is None:
        return None
    first_occurrences = duplicates.first_occurrences
    row_count = len(y)
    notes = []
    if test_set is None:
        parameter = _get_split_parameter(options)
        for train, test in zip(layout.train_indices, layout.test_indices, strict=False):
            notes += check_duplicate_leakage(parameter, duplicates, train, test, y[test])
    else:
        train = layout.train_indices[0]
        test = np.arange(row_count, len(first_occurrences))
        notes += check_duplicate_leakage("test", duplicates, train, test, test_set[1])
        if layout.test_unit_codes is None:
            layout.test_unit_codes = np.unique(first_occurrences[test], return_inverse=True)[1]
    layout.notes += notes[:1]
    _group_duplicate_rows(layout, duplicates)
    _check_smallest_split(layout, options)
    return first_occurrences


def _get_split_parameter(options: Options) -> str:
    """Return the name of the option that splits a table into training rows and measured rows."""
    if options.get("cv") is not None:
        return "cv"
    return "block_size" if options.get("time") is None else "time"


def _group_duplicate_rows(layout: RowLayout, duplicates: Duplicates) -> None:
    """Merge the units of ``layout`` that contain duplicates of the same row.

    Blocks aren't merged, since duplicates at different times would chain a whole series into one.
    """
    row_count = len(layout.unit_codes)
    first_occurrences = duplicates.first_occurrences[:row_count]
    duplicate_count = np.count_nonzero(first_occurrences != np.arange(row_count))
    if duplicate_count == 0 or layout.unit_name == "blocks":
        return
    unit_codes = layout.unit_codes
    unit_count = unit_codes.max() + 1
    adjacency = sparse.coo_matrix(
        (np.ones(row_count), (unit_codes, unit_codes[first_occurrences])), (unit_count, unit_count)
    )
    component_count, component_codes = connected_components(adjacency, directed=False)
    if component_count == unit_count:
        return
    layout.unit_name = "distinct rows" if layout.unit_name == "rows" else "groups that share no row"
    layout.unit_codes = component_codes[unit_codes].astype(np.intp)
    layout.notes.append(
        f"{duplicate_count:,} of the {row_count:,} rows are "
        f"{describe_duplicates(duplicates, 'others')}, and were kept with them."
    )


def _check_explicit_block_size(
    layout: RowLayout, X: Any, y: Array, times: Array, options: Options
) -> None:
    """If the user set ``block_size``, check the rows' time order and the blocks' independence."""
    block_size = options.get("block_size")
    if block_size is None:
        return
    has_time = options.get("time") is not None
    if not has_time:
        check_time_order(X, block_size)
    if layout.total_only_cause is None:
        evidence = detect_block_dependence(X, y, layout.checked_indices, times, block_size)
        with layout.defer_variance_error():
            check_block_dependence(evidence, block_size, has_time)


def _check_row_independence(
    layout: RowLayout, X: Any, y: Array, first_occurrences: Array | None
) -> None:
    """Check the training rows for autocorrelation, ignoring duplicates, which are in one unit."""
    row_indices = layout.checked_indices
    if first_occurrences is not None:
        row_indices = row_indices[first_occurrences[row_indices] == row_indices]
    layout.notes += check_row_dependence(X, y, row_indices, _build_strata(layout))


def _build_strata(layout: RowLayout) -> Array | None:
    """Return the number, from 1, of the split that measures each row, or 0 if none does.

    Differences between the splits' rows are fixed rather than sampled, so they aren't evidence of
    dependence. The result is None without such splits, or if they overlap.
    """
    if not layout.test_indices or not np.diff(layout.measured_indices).all():
        return None
    strata = np.zeros(len(layout.unit_codes), dtype=np.intp)
    for split_number, indices in enumerate(layout.test_indices, 1):
        strata[indices] = split_number
    return strata
