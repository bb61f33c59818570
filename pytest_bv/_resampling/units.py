"""Sampling units: the rows, groups or blocks that are drawn as a whole."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._types import Array

#: The maximum number of passes that `SamplingUnits.partition` makes to separate a class's units.
_MAX_REPAIR_PASSES = 100


def shuffle_indices(indices: Array, rng: np.random.Generator) -> Array:
    """Return a random permutation of the non-negative integers ``indices``."""
    # Shuffling is bound by CPU cache misses, which the narrowest integer dtype reduces.
    narrow_indices = indices.astype(np.min_scalar_type(indices.max()))
    return rng.permutation(narrow_indices).astype(np.intp)


@dataclass(frozen=True)
class SamplingUnits:
    """The assignment of a data set's rows to independent sampling units.

    Attributes
    ----------
    unit_codes
        The index of each row's unit, from 0 to ``count - 1``.
    class_codes
        The class codes of each row, with shape ``(rows, outputs)``, if every training set must
        contain every class. Otherwise None.
    """

    unit_codes: Array
    class_codes: Array | None

    @cached_property
    def count(self) -> int:
        """The number of units."""
        return int(self.unit_codes.max()) + 1

    @property
    def row_count(self) -> int:
        """The number of rows in all units."""
        return len(self.unit_codes)

    def expand_to_rows(self, unit_indices: Array) -> Array:
        """Return the sorted indices of the rows of ``unit_indices``.

        A row is repeated as many times as its unit occurs in ``unit_indices``.
        """
        multiplicities = np.bincount(unit_indices, minlength=self.count)[self.unit_codes]
        row_indices = np.flatnonzero(multiplicities > 0)
        if multiplicities.max() > 1:
            return np.repeat(row_indices, multiplicities[row_indices])
        return row_indices

    def partition(self, rng: np.random.Generator, part_count: int) -> Array:
        """Assign the units at random to ``part_count`` equal parts, and return each unit's part.

        If all the units of a class fall in one part, one of them is exchanged with a unit of
        another part, so that holding out any one part leaves the class in the training set.
        """
        cycle = np.tile(np.arange(part_count, dtype=np.int8), self.count // part_count + 1)
        part_codes = rng.permutation(cycle[: self.count])
        pair_classes, pair_units = self._class_unit_pairs
        if not len(pair_classes):
            return part_codes
        cell_count = (pair_classes[-1] + 1) * part_count
        for _ in range(_MAX_REPAIR_PASSES):
            cells = pair_classes * part_count + part_codes[pair_units]
            unit_counts = np.bincount(cells, minlength=cell_count).reshape(-1, part_count)
            class_totals = unit_counts.sum(axis=1)
            is_confined = (unit_counts.max(axis=1) == class_totals) & (class_totals > 1)
            if not is_confined.any():
                break
            for class_code in np.flatnonzero(is_confined):
                unit = rng.choice(pair_units[pair_classes == class_code])
                other_unit = rng.choice(np.flatnonzero(part_codes != part_codes[unit]))
                part_codes[[unit, other_unit]] = part_codes[[other_unit, unit]]
        return part_codes

    def take_covering_classes(self, unit_count: int, candidates: Array) -> Array:
        """Return the first ``unit_count`` unit indices of ``candidates``, covering every class.

        If that prefix lacks a class, the first candidate with the class replaces the last
        dispensable unit of the prefix.
        """
        pair_classes, pair_units = self._class_unit_pairs
        if not len(pair_classes):
            return candidates[:unit_count]
        absent = len(candidates)
        first_index_by_unit = np.full(self.count, absent)
        np.minimum.at(first_index_by_unit, candidates, np.arange(len(candidates)))
        first_index_by_class = np.full(pair_classes[-1] + 1, absent)
        np.minimum.at(first_index_by_class, pair_classes, first_index_by_unit[pair_units])
        required = np.unique(first_index_by_class[first_index_by_class < absent])
        return np.concatenate([candidates[required], np.delete(candidates, required)])[:unit_count]

    @cached_property
    def _class_unit_pairs(self) -> tuple[Array, Array]:
        """The class codes and unit indices of the distinct (class, unit) pairs, sorted by class."""
        if self.class_codes is None:
            return np.zeros(0, dtype=int), np.zeros(0, dtype=int)
        pair_codes = self.class_codes * self.count + self.unit_codes[:, None]
        # return_counts=True makes NumPy sort. Otherwise it hashes, which is slower when most
        # values are distinct.
        distinct_codes, _ = np.unique(pair_codes, return_counts=True)
        return np.divmod(distinct_codes, self.count)
