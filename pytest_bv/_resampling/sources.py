"""Sources of training sets: the rows of a data set, or the sampler of a `Problem`."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data.containers import count_features, count_rows, take_columns, take_rows
from .._data.row_cache import RowCache, protect_from_mutation
from .._statistics.training_sizes import Overlap
from .._types import Array
from .fit_params import take_param_rows
from .problem import Problem, draw_sample
from .rare_classes import RowSplit, iter_enlarged_splits
from .schemes import Scheme
from .tasks import SIZE_DIVISORS, Task


class Fold(NamedTuple):
    """The data of one fit.

    Attributes
    ----------
    X, y
        The training set.
    fit_params
        The keyword arguments of ``fit``, with per-row values restricted to the training set.
    X_measured
        The features of the rows to predict.
    measured_indices
        The indices of those rows among all measured rows, or None if they are all of them.
    measured_params
        For each per-row key of ``fit_params``, its values at the rows to predict, or None if they
        are unknown.
    groups
        The group code of each training row, if the user passed ``groups``.
    train_indices
        The index in the source's ``X`` of each training row, or None for a fresh sample.
    """

    X: Any
    y: Any
    fit_params: dict[str, Any]
    X_measured: Any
    measured_indices: Array | None
    measured_params: Mapping[str, Any]
    groups: Array | None = None
    train_indices: Array | None = None

    def select_training_rows(self, row_indices: Array) -> Fold:
        """Return the fold with its training set restricted to ``row_indices``, in that order."""
        row_params = {key: self.fit_params[key] for key in self.measured_params}
        return self._replace(
            X=take_rows(self.X, row_indices),
            y=take_rows(self.y, row_indices),
            fit_params=self.fit_params | take_param_rows(row_params, row_indices),
            groups=None if self.groups is None else self.groups[row_indices],
            train_indices=None if self.train_indices is None else self.train_indices[row_indices],
        )

    def copy(self) -> Fold:
        """Return the fold with deep copies of the data that a fit may modify in place."""
        X, y, X_measured = copy.deepcopy((self.X, self.y, self.X_measured))
        return self._replace(X=X, y=y, X_measured=X_measured)


class Source(Protocol):
    """Builds the `Fold` of each `Task`.

    In every method, ``n_train`` is the requested number of training rows, or None for the full
    size. ``pairwise`` says that the model takes a precomputed kernel or distance matrix, whose
    columns are restricted to the training rows too.
    """

    @property
    def method(self) -> str:
        """The name of the resampling method in results and baseline files."""

    @property
    def fold_count(self) -> int:
        """The number of fits that predict every measured row once."""

    @property
    def n_rows(self) -> int | None:
        """The number of rows that training sets are drawn from, or None if it is unlimited."""

    def resolve_n_train(self, n_train: int | None) -> int:
        """Return the mean number of training rows that a request for ``n_train`` gets."""

    def compute_overlap(self, n_train: int | None) -> Overlap | None:
        """Return the overlap of training sets, or None if the variance is not corrected for it."""

    def build_fold(
        self, task: Task, n_train: int | None, pairwise: bool, split: RowSplit | None = None
    ) -> Fold:
        """Return the fold of ``task``, or of a ``split`` from `iter_fallback_splits`."""

    def build_remaining_rows_fold(
        self, task: Task, n_train: int | None, pairwise: bool, split: RowSplit | None = None
    ) -> Fold | None:
        """Return a fold with `build_fold`'s training set that predicts all the other rows of ``X``.

        Those are the rows that `build_fold`'s fold does not predict, including its training rows.
        ``measured_indices`` are indices into ``X``. Returns None if there is no fixed ``X``.
        """

    def iter_fallback_splits(self, task: Task, n_train: int | None) -> Iterator[list[RowSplit]]:
        """Yield splits with more rows of rare classes, to try in order if the task's fit fails."""


@dataclass(frozen=True)
class DataSource:
    """A `Source` that resamples the rows of ``X`` and ``y`` with ``scheme``.

    Attributes
    ----------
    X_test
        The features of the test set, or None if the model is measured on held-out folds.
    row_params, other_params
        The fit parameters, as `split_fit_params` separates them.
    has_groups
        Whether the scheme's units come from the user's ``groups``.
    test_indices
        The indices in ``X`` of the rows of ``X_test``, if it is a part of ``X``.
    pool_indices
        The indices in ``X`` of the rows that ``scheme`` draws from, or None for all rows.
    feature_count
        The number of features behind a precomputed kernel ``X``, or None to count its columns.
    """

    X: Any
    y: Any
    X_test: Any
    scheme: Scheme
    row_params: Mapping[str, Any]
    other_params: Mapping[str, Any]
    has_groups: bool = False
    test_indices: Array | None = None
    pool_indices: Array | None = None
    feature_count: float | None = None

    @cached_property
    def _row_cache(self) -> RowCache:
        return RowCache(self.X)

    @cached_property
    def unit_codes(self) -> Array:
        """The scheme's unit code of each row of ``X``, or -1 for a row outside the pool."""
        if self.pool_indices is None:
            return self.scheme.units.unit_codes
        unit_codes = np.full(count_rows(self.X), -1)
        unit_codes[self.pool_indices] = self.scheme.units.unit_codes
        return unit_codes

    @property
    def method(self) -> str:
        return self.scheme.name

    @property
    def fold_count(self) -> int:
        return self.scheme.fold_count

    @property
    def n_rows(self) -> int:
        return self.scheme.units.row_count

    def resolve_n_train(self, n_train: int | None) -> int:
        """Return ``n_train`` rounded to whole units and capped at the full size."""
        return self.scheme.to_row_count(self.scheme.to_train_size(n_train))

    def compute_overlap(self, n_train: int | None) -> Overlap | None:
        """Return the scheme's overlap at ``n_train``, with the features per training row."""
        overlap = self.scheme.compute_overlap(self.scheme.to_train_size(n_train))
        if overlap is None:
            return None
        feature_count = count_features(self.X) if self.feature_count is None else self.feature_count
        features_per_row = feature_count / self.resolve_n_train(n_train)
        return replace(overlap, features_per_row=features_per_row)

    def build_fold(
        self, task: Task, n_train: int | None, pairwise: bool, split: RowSplit | None = None
    ) -> Fold:
        """Return the data at the rows of ``split``, by default the scheme's split for ``task``."""
        if task.rows is not None:
            train_indices = task.rows.train_indices
            measured_indices = task.rows.predicted_indices
        else:
            train_indices, measured_indices = split or self.scheme.split_rows(task, n_train)
            if self.pool_indices is not None:
                train_indices = self.pool_indices[train_indices]
        groups = self.unit_codes[train_indices] if self.has_groups else None

        if measured_indices is None:
            (X,) = self._row_cache.take_selections(train_indices)
            X_measured = protect_from_mutation(self.X_test)
        else:
            X, X_measured = self._row_cache.take_selections(train_indices, measured_indices)
        if pairwise:
            X = take_columns(X, train_indices)
            X_measured = take_columns(X_measured, train_indices)

        predicted_indices = self.test_indices if measured_indices is None else measured_indices
        if predicted_indices is None:
            measured_params = dict.fromkeys(self.row_params)
        else:
            measured_params = take_param_rows(self.row_params, predicted_indices)
        return Fold(
            X=X,
            y=take_rows(self.y, train_indices),
            fit_params={**self.other_params, **take_param_rows(self.row_params, train_indices)},
            X_measured=X_measured,
            measured_indices=measured_indices,
            measured_params=measured_params,
            groups=groups,
            train_indices=train_indices,
        )

    def build_remaining_rows_fold(
        self, task: Task, n_train: int | None, pairwise: bool, split: RowSplit | None = None
    ) -> Fold:
        """Return a fold with `build_fold`'s training set that predicts the other rows of ``X``."""
        train_indices, measured_indices = split or self.scheme.split_rows(task, n_train)
        predicted_indices = self.test_indices if measured_indices is None else measured_indices
        is_remaining = np.ones(count_rows(self.X), dtype=bool)
        if predicted_indices is not None:
            is_remaining[predicted_indices] = False
        remaining_split = (train_indices, np.flatnonzero(is_remaining))
        return self.build_fold(task, n_train, pairwise, remaining_split)

    def iter_fallback_splits(self, task: Task, n_train: int | None) -> Iterator[list[RowSplit]]:
        """Yield enlargements of the task's split, with more training rows of rare classes."""
        split = self.scheme.split_rows(task, n_train)
        rng = task.create_rng(self.scheme.seed, "rows")
        return iter_enlarged_splits(self.scheme.units, split, rng)


@dataclass(frozen=True)
class ProblemSource:
    """A `Source` that draws a new training set from ``problem`` for each fit.

    Every fit predicts all of ``X_test``. Training sets are independent, so there is no overlap.
    """

    problem: Problem
    X_test: Any
    row_params: Mapping[str, Any]
    other_params: Mapping[str, Any]
    seed: int
    method: str = "problem"
    fold_count: int = 1
    n_rows: None = None

    def resolve_n_train(self, n_train: int | None) -> int:
        return self.problem.n_train if n_train is None else n_train

    def compute_overlap(self, n_train: int | None) -> None:
        return None

    def build_fold(
        self, task: Task, n_train: int | None, pairwise: bool, split: RowSplit | None = None
    ) -> Fold:
        """Draw a full-size sample for ``task``, and subsample it to the task's training size."""
        rng = task.create_rng(self.seed, "rows")
        X, y, _ = draw_sample(self.problem, rng, self.problem.n_train)
        row_indices = np.arange(self.problem.n_train)
        if task.rows is not None:
            row_indices = task.rows.train_indices
        elif n_train is not None:
            # A prefix would be biased if the sampler sorts its rows by a feature or by class.
            row_indices = np.sort(rng.permutation(row_indices)[:n_train])
        divisor = SIZE_DIVISORS.get(task.kind)
        if divisor is not None and len(row_indices) >= divisor:
            # Take one of every `divisor` consecutive rows, so a fixed grid stays evenly covered.
            row_count = len(row_indices) // divisor
            offsets = rng.integers(divisor, size=row_count)
            row_indices = row_indices[divisor * np.arange(row_count) + offsets]
        return Fold(
            X=take_rows(X, row_indices),
            y=take_rows(y, row_indices),
            fit_params={**self.other_params, **take_param_rows(self.row_params, row_indices)},
            X_measured=protect_from_mutation(self.X_test),
            measured_indices=None,
            measured_params=dict.fromkeys(self.row_params),
        )

    def build_remaining_rows_fold(
        self, task: Task, n_train: int | None, pairwise: bool, split: RowSplit | None = None
    ) -> None:
        return None

    def iter_fallback_splits(self, task: Task, n_train: int | None) -> Iterator[list[RowSplit]]:
        return iter(())
