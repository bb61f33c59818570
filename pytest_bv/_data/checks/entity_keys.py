"""Detection of a column of ``X`` that identifies entities with several rows each, in any order.

A key has many repeated values, and one of two properties that an ordinary category or count lacks:

1. *Attributes.* Rows that share its value are alike in other columns, as a patient's visits are in
   age and weight. Rows with adjacent values are not, so those columns are no transforms of the key.
2. *Balance.* Its values have more equal counts than independent draws would give, and rows that
   share a value have similar residuals.
"""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._types import Array
from ..hashing import hash_rows
from . import surrogate
from .columns import TableColumn, rank_as_identifier, read_columns, sample_row_indices, take_ends

#: The minimum number of a key's values that occur more than once.
_MIN_ENTITY_COUNT = 20
#: The minimum number of distinct combinations of a key's attributes.
_MIN_ATTRIBUTE_VALUE_COUNT = 10
#: The minimum number of rows that are sampled from a long table.
_MIN_SAMPLE_SIZE = 2000
#: A sample of ``c √n`` rows has ``c² (m - 1) / 2`` pairs from entities of ``m`` rows, whatever the
#: row count ``n``. This ``c`` gives 50 pairs for ``m = 2``.
_SAMPLE_SIZE_FACTOR = 10
#: The maximum numbers of columns that are tested as keys, and of other columns as their attributes.
_MAX_CANDIDATE_COUNT = 32
_MAX_ATTRIBUTE_COUNT = 64
#: The maximum number of pairs of rows that are compared for each candidate.
_MAX_PAIR_COUNT = 400
#: The maximum distance within entities, as a fraction of that between them. An intraclass
#: correlation ``ρ`` gives about ``√(1 - ρ)``, so these are ρ = 0.75 and ρ = 0.44. Memorizing
#: entities can halve a squared error only if the residuals have ρ > 0.5.
_MAX_ATTRIBUTE_DISTANCE_RATIO = 0.5
_MAX_RESIDUAL_DISTANCE_RATIO = 0.75
#: The one-sided tail probability is 3e-7, or 0.001 over all candidates and attributes.
_CRITICAL_Z_SCORE = 5
#: The significance level of the χ² test for counts that are more equal than multinomial ones.
_BALANCE_SIGNIFICANCE_LEVEL = 0.001
#: Keys whose residual variances within entities differ by less than this factor are tied.
_TIED_VARIANCE_FACTOR = 1.5


class EntityKey(NamedTuple):
    """A key ``column`` with all the rows of ``X``, and the expressions of its ``attributes``."""

    column: TableColumn
    attributes: tuple[str, ...]


@dataclass(frozen=True)
class _RowPairs:
    """Pairs of rows, each an array of shape (2, pairs), that are compared for one candidate.

    Attributes
    ----------
    within, adjacent
        The rows of a pair have the same value of the candidate, or consecutive values.
    unrelated
        The rows of ``within``, paired at random.
    """

    within: Array
    adjacent: Array
    unrelated: Array

    @classmethod
    def from_codes(cls, codes: Array) -> _RowPairs:
        """Return the pairs for a candidate with ``codes``."""
        rng = np.random.default_rng(0)
        # The shuffle keeps the table's own order out of the pairs.
        shuffled = rng.permutation(len(codes))
        order = shuffled[np.argsort(codes[shuffled], kind="stable")]
        is_same = np.diff(codes[order]) == 0
        within_starts = sample_row_indices(np.flatnonzero(is_same), _MAX_PAIR_COUNT)
        ends_repeated_value = np.flatnonzero(is_same[:-1] & ~is_same[1:]) + 1
        adjacent_starts = sample_row_indices(ends_repeated_value, _MAX_PAIR_COUNT)
        within = order[[within_starts, within_starts + 1]]
        adjacent = order[[adjacent_starts, adjacent_starts + 1]]
        partners = np.concatenate([rng.permutation(within[1]) for _ in range(2)])
        return cls(within, adjacent, np.stack([np.tile(within[0], 2), partners]))

    def find_clustered(self, ranks: Array, max_distance_ratios: Array) -> Array:
        """Return a mask of the columns of ``ranks`` that are alike only within the candidate's values.

        ``ranks`` is from `_compute_ranks`, and ``max_distance_ratios`` bound the mean distance of
        ``within`` relative to that of ``adjacent``.
        """
        within, _, pair_counts = _summarize_distances(ranks, self.within)
        adjacent, _, _ = _summarize_distances(ranks, self.adjacent)
        unrelated, deviations, _ = _summarize_distances(ranks, self.unrelated)
        is_significant = (unrelated - within) * np.sqrt(
            pair_counts
        ) > _CRITICAL_Z_SCORE * deviations
        # A monotone or smooth transform of the candidate changes little between adjacent values.
        is_irregular = adjacent > unrelated / 2
        return np.asarray(
            is_significant & is_irregular & (within <= max_distance_ratios * adjacent)
        )


def find_entity_key(X: Any, y: Array, row_indices: Array) -> EntityKey | None:
    """Return the key among ``row_indices`` of ``X`` that best explains ``y``, or None.

    Only the keys that a sample of the rows shows are read in full.
    """
    sample_size = max(_MIN_SAMPLE_SIZE, _SAMPLE_SIZE_FACTOR * math.isqrt(len(row_indices)))
    sample_indices = sample_row_indices(row_indices, sample_size)
    columns = read_columns(X, sample_indices)
    candidates = take_ends(list(filter(_is_candidate, columns)), _MAX_CANDIDATE_COUNT)
    fit = surrogate.fit_least_squares(X, y, sample_indices) if candidates else None
    if fit is None:
        return None
    columns = list(dict.fromkeys([*candidates, *take_ends(columns, _MAX_ATTRIBUTE_COUNT)]))
    residual_columns = [TableColumn(values, 0) for values in fit.residuals.T]
    ranks = np.column_stack([_compute_ranks(column) for column in [*columns, *residual_columns]])
    max_ratios = np.full(ranks.shape[1], _MAX_RESIDUAL_DISTANCE_RATIO)
    max_ratios[: len(columns)] = _MAX_ATTRIBUTE_DISTANCE_RATIO

    attributes_by_key = {}
    for candidate in candidates:
        is_clustered = _RowPairs.from_codes(candidate.codes).find_clustered(ranks, max_ratios)
        attributes = _select_attributes(candidate, list(compress(columns, is_clustered)))
        if attributes or is_clustered[len(columns) :].any():
            attributes_by_key[candidate] = attributes

    for candidate in _sort_keys(list(attributes_by_key), fit.residuals):
        column = candidate.read_from(X)
        counts = column.take_rows(row_indices).value_counts
        attributes = attributes_by_key[candidate]
        # If most rows are their entity's only one, the ordinary total is mostly for new entities.
        has_repeats = 2 * counts[counts > 1].sum() > len(row_indices)
        if has_repeats and (attributes or _is_balanced(counts)):
            return EntityKey(column, tuple(attribute.expression for attribute in attributes))
    return None


def _is_candidate(column: TableColumn) -> bool:
    """Return whether ``column`` has many repeated values, and none in over a third of the rows."""
    counts = column.value_counts
    return bool(
        np.count_nonzero(counts > 1) >= _MIN_ENTITY_COUNT and 3 * counts.max() <= counts.sum()
    )


def _compute_ranks(column: TableColumn) -> Array:
    """Return values whose differences, capped at 1, are the distances between rows in ``column``.

    Numbers become their mid-ranks between 0 and 1, or NaN if missing. Categories become integers,
    so that any two are at distance 1.
    """
    if column.numbers is None:
        return column.codes.astype(float)
    counts = column.value_counts
    mid_ranks = (counts.cumsum() - counts / 2) / counts.sum()
    return np.asarray(np.where(np.isnan(column.numbers), np.nan, mid_ranks[column.codes]))


def _summarize_distances(ranks: Array, pairs: Array) -> tuple[Array, Array, Array]:
    """Return the mean, standard deviation and count of the known distances, for each column."""
    distances = np.minimum(abs(ranks[pairs[0]] - ranks[pairs[1]]), 1)
    is_missing = np.isnan(distances)
    distances[is_missing] = 0
    counts = np.maximum(len(distances) - is_missing.sum(axis=0), 1)
    means = distances.sum(axis=0) / counts
    variances = np.square(distances).sum(axis=0) / counts - means**2
    return means, np.sqrt(np.maximum(variances, 0)), counts


def _select_attributes(key: TableColumn, clustered: list[TableColumn]) -> list[TableColumn]:
    """Return the ``clustered`` columns that describe ``key``, or none if they have few values."""
    attributes = [column for column in clustered if not _is_recoding(column, key)]
    if not attributes:
        return []
    combinations = np.unique(hash_rows(*(column.sort_keys for column in attributes)))
    return attributes if len(combinations) >= _MIN_ATTRIBUTE_VALUE_COUNT else []


@np.errstate(over="ignore", invalid="ignore")
def _is_recoding(column: TableColumn, key: TableColumn) -> bool:
    """Return whether ``column`` is ``key`` itself, or other names or serial numbers for its values."""
    if column is key:
        return True
    value_count = len(key.value_counts)
    if len(column.value_counts) != value_count or column.is_fractional:
        return False
    return column.numbers is None or bool(np.ptp(column.numbers) < 2 * value_count)


def _sort_keys(keys: list[TableColumn], residuals: Array) -> list[TableColumn]:
    """Return ``keys``, first those within whose entities ``residuals`` vary least.

    An attribute often divides the rows as its key does, so ties go to the likeliest identifier.
    """
    variances = {}
    for key in keys:
        deviations = surrogate.center_columns(residuals, key.codes)
        variances[key] = np.square(deviations).sum() / (len(residuals) - len(key.value_counts))
    # The residuals have variance 1, and the constant covers a variance of zero.
    max_tied_variance = _TIED_VARIANCE_FACTOR * min(variances.values(), default=0) + 1e-9
    return sorted(
        keys,
        key=lambda key: (-max(variances[key], max_tied_variance), rank_as_identifier(key)),
        reverse=True,
    )


def _is_balanced(counts: Array) -> bool:
    """Return whether ``counts`` are significantly more equal than independent draws would be."""
    chi_squared = np.square(counts - counts.mean()).sum() / counts.mean()
    return bool(special.chdtr(len(counts) - 1, chi_squared) < _BALANCE_SIGNIFICANCE_LEVEL)
