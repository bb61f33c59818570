"""The levels of the measured rows that a training set may lack, and the probability that it does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.containers import count_rows
from .._data.levels import MAX_RARE_COUNT, Level, Occurrences, find_levels, find_occurrences
from .._types import Array
from .schemes import Bootstrap, Subsampling
from .sources import DataSource, Fold, ProblemSource, Source
from .splits import SplitSource
from .tasks import Task, create_diagnostic_task

#: The most levels that are tracked, which bounds the time and the cache space that a fit spends.
_MAX_TRACKED_LEVELS = 1000
#: The number of samples of a `Problem` from which a level's count is recognized as fixed. Poisson
#: counts with any mean lie within two adjacent positive values this often in under 0.3% of runs.
_MIN_FIXED_DESIGN_SAMPLES = 10


class LevelCounter(ABC):
    """Counts the training rows of each tracked level, in the process that makes the fit."""

    @abstractmethod
    def count_levels(self, fold: Fold) -> Array:
        """Return the number of training rows of ``fold`` that have each level."""


class RareLevels(ABC):
    """The tracked levels of one source.

    Attributes
    ----------
    occurrences
        The levels' occurrences among the measured rows.

    In the methods, ``level_counts`` has the `LevelCounter`'s result for each full-size fit so far.
    """

    levels: Sequence[Level]
    occurrences: Occurrences
    counter: LevelCounter

    @abstractmethod
    def estimate_absence_probabilities(self, level_counts: Array) -> Array:
        """Return, per occurrence, the probability that a fit that predicts it lacks its level."""

    @abstractmethod
    def estimate_shares(self, level_counts: Array) -> Array:
        """Return the fraction of the training rows that a fit must omit to lack each level."""

    def compute_population_weights(self, level_counts: Array) -> Array:
        """Return, per occurrence, the factor by which the measured rows underrepresent its level."""
        return np.ones(len(self.occurrences.row_indices))

    @abstractmethod
    def create_task(
        self,
        arm_index: int,
        level_indices: Array,
        row_indices: Array,
        build_fold: Callable[[Task], Fold],
    ) -> tuple[Task, Array]:
        """Return a diagnostic task that lacks ``level_indices``, and predicts ``row_indices``.

        The second value has the index of each of those measured rows in the fit's predictions.
        ``build_fold`` returns the data that the fit of a task gets.
        """


def find_rare_levels(source: Source, get_row_scores: Callable[[], Array]) -> RareLevels | None:
    """Return the levels that a full-size training set of ``source`` may lack, or None if none.

    Of more than `_MAX_TRACKED_LEVELS`, those are kept whose measured rows have the largest sum of
    ``get_row_scores()``.
    """
    rare_levels: RareLevels
    if isinstance(source, ProblemSource):
        rare_levels = _ProblemLevels(source, get_row_scores)
    elif pools := list(_iter_pools(source)):
        rare_levels = _DataSetLevels(pools, get_row_scores)
    else:
        return None
    return rare_levels if rare_levels.levels else None


def _select_highest_scores(scores: Array) -> Array:
    """Return a mask of the `_MAX_TRACKED_LEVELS` highest ``scores``."""
    is_selected = np.zeros(len(scores), dtype=bool)
    is_selected[np.argsort(-scores, kind="stable")[:_MAX_TRACKED_LEVELS]] = True
    return is_selected


@dataclass(frozen=True)
class _SampleCounter(LevelCounter):
    """Searches each training set for ``levels``."""

    levels: Sequence[Level]

    def count_levels(self, fold: Fold) -> Array:
        level_indices = find_occurrences(fold.X, self.levels).level_indices
        return np.bincount(level_indices, minlength=len(self.levels)).astype(np.int32)


class _ProblemLevels(RareLevels):
    """All the levels of a `Problem`'s test set. Their counts in the fits show which are rare."""

    def __init__(self, source: ProblemSource, get_row_scores: Callable[[], Array]) -> None:
        self._source = source
        levels, occurrences = find_levels(
            source.X_test,
            lambda found, level_count: np.bincount(found.level_indices, minlength=level_count) > 0,
        )
        if len(levels) > _MAX_TRACKED_LEVELS:
            scores = np.bincount(
                occurrences.level_indices, get_row_scores()[occurrences.row_indices]
            )
            # The mean, since a sum would prefer the frequent levels.
            is_selected = _select_highest_scores(scores / np.bincount(occurrences.level_indices))
            levels = list(compress(levels, is_selected))
            occurrences = occurrences.select_levels(is_selected)
        self.levels = levels
        self.occurrences = occurrences
        self.counter = _SampleCounter(levels)

    def estimate_absence_probabilities(self, level_counts: Array) -> Array:
        """Return ``(1 - share) ** n_train``, or 0 if the sampler fixes the level's count."""
        probabilities = (1 - self.estimate_shares(level_counts)) ** self._source.problem.n_train
        if len(level_counts) >= _MIN_FIXED_DESIGN_SAMPLES:
            # A grid or a stratified sample has the same count every time, up to rounding.
            probabilities[(np.ptp(level_counts, axis=0) <= 1) & level_counts.all(axis=0)] = 0
        return np.asarray(probabilities[self.occurrences.level_indices])

    def estimate_shares(self, level_counts: Array) -> Array:
        return np.asarray(level_counts.mean(axis=0) / self._source.problem.n_train)

    def compute_population_weights(self, level_counts: Array) -> Array:
        """Return each level's share of the training rows over that of the test rows, at least 1."""
        if self._source.method != "problem":
            return super().compute_population_weights(level_counts)
        level_indices = self.occurrences.level_indices
        test_shares = np.bincount(level_indices) / count_rows(self._source.X_test)
        weights = np.maximum(self.estimate_shares(level_counts) / test_shares, 1)
        return np.asarray(weights[level_indices])

    def create_task(
        self,
        arm_index: int,
        level_indices: Array,
        row_indices: Array,
        build_fold: Callable[[Task], Fold],
    ) -> tuple[Task, Array]:
        sample_indices = np.arange(self._source.problem.n_train)
        sample = build_fold(create_diagnostic_task(arm_index, sample_indices, None))
        omitted = find_occurrences(sample.X, [self.levels[index] for index in level_indices])
        train_indices = np.setdiff1d(sample_indices, omitted.row_indices)
        return create_diagnostic_task(arm_index, train_indices, None), row_indices


class _Pool(NamedTuple):
    """The rows of ``source.X`` that the fits which predict some of the measured rows draw from.

    Attributes
    ----------
    split_index
        The index of ``source`` among the call's splits.
    unit_codes
        The sampling unit of each row of ``X``, or -1 for a row outside the pool.
    measured_indices
        The indices, among all measured rows, of the rows that those fits predict.
    table_indices
        The indices of the same rows in ``X``, or None if they are a separate test set.
    absence_probabilities
        At index c, the probability that such a fit lacks a level that c units of the pool have.
        The last entry is 0, and stands for all counts above `MAX_RARE_COUNT`.
    """

    source: DataSource
    split_index: int
    unit_codes: Array
    measured_indices: Array
    table_indices: Array | None
    absence_probabilities: Array

    def compute_probabilities(self, occurrences: Occurrences, level_count: int) -> Array:
        """Return each level's probability of being absent, given its ``occurrences`` in ``X``."""
        units = self.source.scheme.units
        unit_codes = self.unit_codes[occurrences.row_indices]
        level_indices = occurrences.level_indices[unit_codes >= 0].astype(np.int64)
        if units.count < units.row_count:
            pair_codes = np.sort(level_indices * units.count + unit_codes[unit_codes >= 0])
            level_indices = pair_codes[np.diff(pair_codes, prepend=-1) > 0] // units.count
        unit_counts = np.bincount(level_indices, minlength=level_count)
        return np.asarray(self.absence_probabilities[np.minimum(unit_counts, MAX_RARE_COUNT + 1)])


def _iter_pools(source: Source) -> Iterator[_Pool]:
    """Yield the pools of ``source``, or nothing if it doesn't draw its training sets at random."""
    if isinstance(source, SplitSource):
        for split_index, split_source in enumerate(source.sources):
            for pool in _iter_pools(split_source):
                measured_indices = source.measured_indices[split_index]
                yield pool._replace(split_index=split_index, measured_indices=measured_indices)
    if not isinstance(source, DataSource):
        return
    scheme = source.scheme
    unit_count = scheme.units.count
    table_indices: Array | None
    if scheme.held_out:
        table_indices = np.flatnonzero(source.unit_codes >= 0)
        measured_indices = np.arange(len(table_indices))
    else:
        table_indices = source.test_indices
        measured_indices = np.arange(count_rows(source.X_test))
    create_pool = partial(_Pool, source, 0)
    if isinstance(scheme, Subsampling):
        probabilities = _compute_subsampling_absences(
            unit_count, scheme.full_train_size, scheme.held_out
        )
        yield create_pool(source.unit_codes, measured_indices, table_indices, probabilities)
    elif isinstance(scheme, Bootstrap) and not scheme.held_out:
        probabilities = _compute_bootstrap_absences(unit_count)
        yield create_pool(source.unit_codes, measured_indices, table_indices, probabilities)
    elif isinstance(scheme, Bootstrap):
        # The folds are fixed, so each is predicted from a pool of its own.
        for part in range(scheme.fold_count):
            _, is_held_out = scheme.draw_units(Task(0, "repeat", 0, part), scheme.full_train_size)
            is_measured = (source.unit_codes >= 0) & is_held_out[source.unit_codes]
            yield create_pool(
                np.where(is_measured, -1, source.unit_codes),
                np.flatnonzero(is_measured[source.unit_codes >= 0]),
                np.flatnonzero(is_measured),
                _compute_bootstrap_absences(unit_count - int(is_held_out.sum())),
            )


def _compute_subsampling_absences(unit_count: int, train_size: float, held_out: bool) -> Array:
    """Return `_Pool.absence_probabilities` for ``train_size`` draws without replacement.

    They are hypergeometric, and about 0.2^c. If the measured row is ``held_out`` from the pool, its
    own unit is absent for certain, which gives about 0.2^(c - 1).
    """
    earlier_counts = np.arange(MAX_RARE_COUNT)
    omitted_counts = np.maximum(unit_count - train_size - earlier_counts, 0)
    factors = omitted_counts / np.maximum(unit_count - earlier_counts, 1)
    if held_out:
        factors[0] = 1
    return np.concatenate([[1.0], np.cumprod(factors), [0.0]])


def _compute_bootstrap_absences(unit_count: int) -> Array:
    """Return `_Pool.absence_probabilities` for ``unit_count`` draws with replacement."""
    shares = np.minimum(np.arange(MAX_RARE_COUNT + 1) / unit_count, 1)
    return np.append((1 - shares) ** unit_count, 0.0)


@dataclass(frozen=True)
class _RowCounter(LevelCounter):
    """Looks up a training set's rows among the ``occurrences`` of the levels in ``X``."""

    occurrences: Occurrences
    level_count: int
    row_count: int

    def count_levels(self, fold: Fold) -> Array:
        assert fold.train_indices is not None
        multiplicities = np.bincount(fold.train_indices, minlength=self.row_count)
        row_indices, level_indices = self.occurrences
        counts = np.bincount(level_indices, multiplicities[row_indices], self.level_count)
        return counts.astype(np.int32)


class _DataSetLevels(RareLevels):
    """The levels of a data set that are in `MAX_RARE_COUNT` or fewer units of one of ``pools``."""

    def __init__(self, pools: Sequence[_Pool], get_row_scores: Callable[[], Array]) -> None:
        self._pools = pools
        #: Diagnostic fits train on the rows of the largest split.
        self._largest_pool = max(pools, key=lambda pool: pool.source.n_rows)
        source = self._largest_pool.source
        self.levels, self._table_occurrences = find_levels(source.X, self._select_rare_levels)
        if not self.levels:
            return
        self._table_indices = self._find_table_indices()
        self.occurrences = self._find_measured_occurrences()

        row_indices, level_indices = self.occurrences
        probabilities = self._compute_probabilities()
        variances = probabilities * (1 - probabilities)
        is_selected = np.bincount(level_indices, variances, len(self.levels)) > 0
        is_selected &= ~self._find_levels_with_whole_class()
        if is_selected.sum() > _MAX_TRACKED_LEVELS:
            row_variances = variances * get_row_scores()[row_indices]
            scores = np.bincount(level_indices, row_variances, len(self.levels))
            is_selected &= _select_highest_scores(np.where(is_selected, scores, -1))

        self.levels = list(compress(self.levels, is_selected))
        self.occurrences = self.occurrences.select_levels(is_selected)
        self._table_occurrences = self._table_occurrences.select_levels(is_selected)
        self._probabilities: Array = probabilities[is_selected[level_indices]]
        self.counter = _RowCounter(self._table_occurrences, len(self.levels), count_rows(source.X))

    def estimate_absence_probabilities(self, level_counts: Array) -> Array:
        return self._probabilities

    def estimate_shares(self, level_counts: Array) -> Array:
        units = self._largest_pool.source.scheme.units
        row_counts = self._build_unit_matrix() @ np.bincount(units.unit_codes)
        return np.asarray(row_counts / units.row_count)

    def create_task(
        self,
        arm_index: int,
        level_indices: Array,
        row_indices: Array,
        build_fold: Callable[[Task], Fold],
    ) -> tuple[Task, Array]:
        """Return a task that trains on every unit that has none of the levels."""
        split_index = self._largest_pool.split_index
        unit_codes = self._largest_pool.source.unit_codes
        is_omitted = np.isin(self._table_occurrences.level_indices, level_indices)
        omitted_units = unit_codes[self._table_occurrences.row_indices[is_omitted]]
        train_indices = np.flatnonzero((unit_codes >= 0) & ~np.isin(unit_codes, omitted_units))
        if self._table_indices is None:
            return create_diagnostic_task(arm_index, train_indices, None), row_indices
        predicted_indices, positions = np.unique(
            self._table_indices[row_indices], return_inverse=True
        )
        task = create_diagnostic_task(arm_index, train_indices, predicted_indices, split_index)
        return task, positions

    def _select_rare_levels(self, occurrences: Occurrences, level_count: int) -> Array:
        """Return a mask of the levels that the training sets of some pool only sometimes have."""
        is_rare = np.zeros(level_count, dtype=bool)
        for pool in self._pools:
            probabilities = pool.compute_probabilities(occurrences, level_count)
            is_rare |= (probabilities > 0) & (probabilities < 1)
        return is_rare

    def _find_table_indices(self) -> Array | None:
        """Return the index in ``X`` of each measured row, or None for a separate test set."""
        table_indices = np.zeros(sum(len(pool.measured_indices) for pool in self._pools), dtype=int)
        for pool in self._pools:
            if pool.table_indices is None:
                return None
            table_indices[pool.measured_indices] = pool.table_indices
        return table_indices

    def _find_measured_occurrences(self) -> Occurrences:
        source = self._largest_pool.source
        if self._table_indices is None:
            return find_occurrences(source.X_test, self.levels)
        shape = (count_rows(source.X), len(self.levels))
        matrix = _build_indicator_matrix(*self._table_occurrences, shape)
        return Occurrences(*matrix[self._table_indices].nonzero())

    def _compute_probabilities(self) -> Array:
        """Return the absence probability of each measured occurrence, from its row's pool."""
        row_indices, level_indices = self.occurrences
        probabilities = np.zeros(len(row_indices))
        for pool in self._pools:
            is_in_pool = np.isin(row_indices, pool.measured_indices)
            by_level = pool.compute_probabilities(self._table_occurrences, len(self.levels))
            probabilities[is_in_pool] = by_level[level_indices[is_in_pool]]
        return probabilities

    def _build_unit_matrix(self) -> sparse.csr_array:
        """Return the indicators of the largest split's units that have a level, by level."""
        source = self._largest_pool.source
        row_indices, level_indices = self._table_occurrences
        unit_codes = source.unit_codes[row_indices]
        shape = (len(self.levels), source.scheme.units.count)
        is_in_pool = unit_codes >= 0
        return _build_indicator_matrix(level_indices[is_in_pool], unit_codes[is_in_pool], shape)

    def _find_levels_with_whole_class(self) -> Array:
        """Return a mask of the levels whose units hold all the rows of some class.

        Every training set has every class, so it never lacks such a level.
        """
        units = self._largest_pool.source.scheme.units
        has_whole_class = np.zeros(len(self.levels), dtype=bool)
        if units.class_codes is not None:
            unit_codes = np.repeat(units.unit_codes, units.class_codes.shape[1])
            shape = (units.count, int(units.class_codes.max()) + 1)
            classes = _build_indicator_matrix(unit_codes, units.class_codes.ravel(), shape)
            unit_counts = sparse.coo_array(self._build_unit_matrix() @ classes)
            is_whole = unit_counts.data == classes.sum(axis=0)[unit_counts.col]
            has_whole_class[unit_counts.row[is_whole]] = True
        return has_whole_class


def _build_indicator_matrix(
    row_indices: Array, column_indices: Array, shape: tuple[int, int]
) -> sparse.csr_array:
    """Return the matrix of ``shape`` that is 1 at the given indices, which may repeat."""
    matrix = sparse.csr_array((np.ones(len(row_indices)), (row_indices, column_indices)), shape)
    matrix.data[:] = 1
    return matrix
