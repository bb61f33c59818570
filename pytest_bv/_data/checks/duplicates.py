"""Detection of duplicate rows, such as a join or oversampling creates.

Independent rows also repeat when the features take few values. So a repeated row counts as a
duplicate only if two other explanations are rejected:

1. *Chance.* If the columns were independent, a row would recur ``λ = n Π f`` times, where ``f`` is
   the fraction of the rows that have its value in a column.
2. *Dependent columns*, which make rows recur more often than that. They also produce near matches,
   which agree in most columns but not in all. Duplication does not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..._types import Array
from ..containers import count_rows, is_sparse, iter_columns, take_rows
from ..hashing import combine_hashes, hash_rows, iter_band_hashes, split_into_bands
from .columns import sample_row_indices

#: The maximum number of bands of adjacent feature columns, which bounds time and memory.
_MAX_BAND_COUNT = 12
#: The index of the labels among the bands.
_LABEL_BAND = 0
#: A row's repeats are significant if their Poisson tail probability is below this level ...
_SIGNIFICANCE_LEVEL = 0.01
#: ... and their number exceeds its expectation by this factor.
_MIN_EXCESS_FACTOR = 5
#: Fewer distinct repeated rows than this are a common value, such as all zeros with either label.
_MIN_REPEATED_ROWS = 3
#: A table with fewer distinct rows than this is discrete, so its repeats are never duplicates.
_MIN_DISTINCT_ROWS = 10
#: The number of rows that are sampled to decide whether a table has any duplicates.
_SAMPLE_SIZE = 5000


def find_duplicate_rows(*tables: tuple[Any, Array]) -> Array | None:
    """Return, for each row, the index of the first row that it duplicates, or else its own index.

    Each of ``tables`` is an ``(X, y)`` pair, and rows are indexed through their concatenation.
    Returns None if there are no duplicates.
    """
    band_hashes = []
    row_hashes = np.zeros(1, dtype=np.uint64)
    for hashes in _iter_concatenated_band_hashes(tables):
        band_hashes.append(hashes)
        row_hashes = combine_hashes(row_hashes, hashes)
        # In most tables, the labels and the first two bands already distinguish all rows.
        if len(band_hashes) <= 3 and _has_distinct_values(row_hashes):
            return None
    if _has_distinct_values(row_hashes):
        return None
    _, counts = np.unique(row_hashes, return_counts=True)
    if np.count_nonzero(counts > 1) < _MIN_REPEATED_ROWS or len(counts) < _MIN_DISTINCT_ROWS:
        return None

    _, distinct_codes = np.unique(row_hashes, return_inverse=True)
    row_indices = np.arange(len(row_hashes))
    first_indices = np.empty(len(counts), dtype=np.intp)
    # The last assignment to an element wins, so assign in reverse order.
    first_indices[distinct_codes[::-1]] = row_indices[::-1]
    continuous_bands = _find_continuous_bands(*tables[0])
    distinct_rows = _DistinctRows(band_hashes, first_indices, counts, continuous_bands)
    is_duplicated = distinct_rows.find_duplicated()
    if not is_duplicated.any():
        return None
    return np.where(is_duplicated[distinct_codes], first_indices[distinct_codes], row_indices)


@dataclass(frozen=True)
class _DistinctRows:
    """The distinct rows of a table. In the methods, ``indices`` select among these.

    Attributes
    ----------
    band_hashes
        For each band, the hashes of all the table's rows. The first band is the labels.
    first_indices
        The index in the table of each distinct row's first occurrence.
    counts
        The number of occurrences of each distinct row.
    continuous_bands
        The indices of the bands whose values are too finely spaced to recur by chance.
    """

    band_hashes: list[Array]
    first_indices: Array
    counts: Array
    continuous_bands: list[int]

    def find_duplicated(self) -> Array:
        """Return a mask of the distinct rows whose repeats are duplicates."""
        is_duplicated = np.zeros(len(self.counts), dtype=bool)
        repeated = np.flatnonzero(self.counts > 1)
        sample = sample_row_indices(repeated, _SAMPLE_SIZE)
        candidates = sample[self._has_significant_repeats(sample)]
        significant_count = len(candidates) * len(repeated) / len(sample)
        if (
            significant_count >= _MIN_REPEATED_ROWS
            and significant_count >= _MIN_EXCESS_FACTOR * self._estimate_false_positive_count()
            and not self._has_frequent_near_matches(candidates)
        ):
            is_duplicated[repeated] = self._has_significant_repeats(repeated)
        return is_duplicated

    @property
    def _row_count(self) -> int:
        """The number of rows in the table, including repeats."""
        return len(self.band_hashes[_LABEL_BAND])

    @cached_property
    def _label_conflict_mask(self) -> Array:
        """For each distinct row, whether another has the same features and different labels."""
        feature_hashes = self._hash_excluding([_LABEL_BAND])
        _, codes, counts = np.unique(feature_hashes, return_inverse=True, return_counts=True)
        return np.asarray(counts[codes] > 1)

    def _hash_excluding(self, excluded_bands: list[int]) -> Array:
        """Return a hash of each distinct row that ignores ``excluded_bands``."""
        row_hashes = np.zeros(len(self.counts), dtype=np.uint64)
        for band_index, hashes in enumerate(self.band_hashes):
            if band_index not in excluded_bands:
                row_hashes += hashes[self.first_indices]
        return row_hashes

    def _estimate_frequencies(self, indices: Array) -> Array:
        """Return the fraction of rows that share each value, as a (bands, indices) matrix."""
        sample = sample_row_indices(np.arange(self._row_count), 4 * _SAMPLE_SIZE)
        match_counts = [
            _count_occurrences(hashes[self.first_indices[indices]], hashes[sample])
            for hashes in self.band_hashes
        ]
        # The sample may miss a value, which is at least as frequent as its own row.
        min_frequencies = self.counts[indices] / self._row_count
        frequencies = np.maximum(np.array(match_counts) / len(sample), min_frequencies)
        # A label that the features determine does not make a repeat less likely.
        frequencies[_LABEL_BAND, ~self._label_conflict_mask[indices]] = 1
        return np.asarray(frequencies)

    def _estimate_expected_repeats(self, indices: Array) -> Array:
        """Return ``λ`` for each row: its expected repeats if the bands were independent."""
        frequencies = self._estimate_frequencies(indices)
        # A continuous value's frequency comes only from its own duplicates. It is counted twice, so
        # that one continuous band is enough to make a repeat significant.
        continuous_factor = frequencies[self.continuous_bands].prod(axis=0)
        return np.asarray(self._row_count * frequencies.prod(axis=0) * continuous_factor)

    def _has_significant_repeats(self, indices: Array) -> Array:
        """Return a mask of the rows that repeat significantly more often than chance explains."""
        repeat_counts = self.counts[indices] - 1
        expected_counts = self._estimate_expected_repeats(indices)
        p_values = special.pdtrc(repeat_counts - 1, expected_counts)
        exceeds_expectation = repeat_counts > _MIN_EXCESS_FACTOR * expected_counts
        return np.asarray((p_values < _SIGNIFICANCE_LEVEL) & exceeds_expectation)

    def _estimate_false_positive_count(self) -> float:
        """Return a bound on the expected number of rows with significant repeats by chance."""
        sample = sample_row_indices(np.arange(len(self.counts)), _SAMPLE_SIZE)
        probabilities = np.minimum(self._estimate_expected_repeats(sample), _SIGNIFICANCE_LEVEL)
        return float(probabilities.mean()) * len(self.counts)

    def _has_frequent_near_matches(self, indices: Array) -> bool:
        """Return whether many of the rows match another, except in the labels or a few features."""
        # A near match must share the row's rarest value, whatever else it shares.
        rarest_bands = self._estimate_frequencies(indices).argmin(axis=0)
        # Labels seldom differ when one class dominates, so the threshold for them is lower.
        differs_only_in_label = self._label_conflict_mask[indices] & (rarest_bands != _LABEL_BAND)
        if differs_only_in_label.mean() > 0.1:
            return True
        has_near_match = np.zeros(len(indices), dtype=bool)
        feature_bands = np.arange(1, len(self.band_hashes))
        for excluded_bands in np.array_split(feature_bands, 3):
            partial_hashes = self._hash_excluding(excluded_bands.tolist())
            has_match = _count_occurrences(partial_hashes[indices], partial_hashes) > 1
            has_near_match |= has_match & ~np.isin(rarest_bands, excluded_bands)
        return bool(has_near_match.mean() > 0.5)


def _iter_concatenated_band_hashes(tables: tuple[tuple[Any, Array], ...]) -> Iterator[Array]:
    """Yield the row hashes of all ``tables``: for the labels, then for each feature band."""
    yield np.concatenate([hash_rows(y) for _, y in tables])
    band_iterators = [iter_band_hashes(X, _MAX_BAND_COUNT) for X, _ in tables]
    for hashes_by_table in zip(*band_iterators, strict=False):
        yield np.concatenate(hashes_by_table)


def _has_distinct_values(values: Array) -> bool:
    """Return whether no element of ``values`` occurs twice."""
    # A repeat among the first 1,000 values saves sorting them all.
    return all(np.diff(np.sort(prefix)).all() for prefix in (values[:1000], values))


def _count_occurrences(values: Array, population: Array) -> Array:
    """Return the number of times that each of ``values`` occurs in ``population``."""
    population = np.sort(population)
    return np.searchsorted(population, values, "right") - np.searchsorted(
        population, values, "left"
    )


def _find_continuous_bands(X: Any, y: Array) -> list[int]:
    """Return the indices of the bands that contain a continuous column. Band 0 is ``y``."""
    sample = sample_row_indices(np.arange(count_rows(X)), _SAMPLE_SIZE)
    features = [] if is_sparse(X) else list(iter_columns(take_rows(X, sample)))
    bands = [list(iter_columns(y[sample]))]
    for column_indices in split_into_bands(len(features), _MAX_BAND_COUNT):
        bands.append([features[index] for index in column_indices])
    return [index for index, columns in enumerate(bands) if any(map(_is_continuous, columns))]


def _is_continuous(column: Array) -> bool:
    """Return whether ``column`` holds measurements or long text, and not counts or categories."""
    if column.dtype.kind in "iufmM":
        values = column.astype(float)
        gaps = np.diff(np.unique(values[np.isfinite(values)]))
        # Counts occupy most points of the grid that their smallest gap defines. Measurements
        # occupy under a tenth.
        return len(gaps) >= 10 and bool(gaps.mean() > 10 * gaps.min())
    # Long text has at least 10 distinct values, of 16 characters or more on average.
    texts = set(map(str, column[:500].tolist()))
    return len(texts) >= 10 and sum(map(len, texts)) >= 16 * len(texts)
