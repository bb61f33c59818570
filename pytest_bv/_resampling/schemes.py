"""Resampling schemes, which draw training sets from the sampling units of one data set."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from .._statistics.training_sizes import Overlap, TrainingSize
from .._types import Array
from .rare_classes import RowSplit
from .swaps import FITS_PER_SWAP_SIZE, draw_swap, plan_swap
from .tasks import SIZE_DIVISORS, Task
from .units import SamplingUnits, shuffle_indices

#: The number of cross-validation folds.
FOLD_COUNT = 5
#: The fraction of the units in a full-size training set.
TRAIN_FRACTION = 1 - 1 / FOLD_COUNT


@dataclass(frozen=True)
class Scheme(ABC):
    """Base class of resampling schemes. A ``train_size`` counts units, and ``n_train`` counts rows.

    Attributes
    ----------
    units
        The sampling units to draw from.
    held_out
        True if the model is measured on held-out folds of ``units``, False if on a test set.
    seed
        The run's seed.
    """

    units: SamplingUnits
    held_out: bool
    seed: int
    #: The most recent partition of the units, which all the fits of a replicate share.
    _partition_cache: dict[object, Array] = field(default_factory=dict, repr=False)

    #: The value of ``resampling=`` that selects the scheme.
    name: ClassVar[str]

    @abstractmethod
    def draw_units(self, task: Task, train_size: float) -> tuple[Array, Array]:
        """Return the unit indices that ``task`` trains on, and a mask of the measurable units."""

    @property
    def full_train_size(self) -> float:
        """The mean number of units in a full-size training set."""
        train_size = TRAIN_FRACTION * self.units.count
        return train_size if self.held_out else round(train_size)

    @property
    def fold_count(self) -> int:
        """The number of fits that predict every measured row once."""
        return FOLD_COUNT if self.held_out else 1

    def compute_overlap(self, train_size: float) -> Overlap | None:
        """Return the overlap of training sets, or None if the variance is not corrected for it."""
        return None

    def to_train_size(self, n_train: int | None) -> float:
        """Convert ``n_train`` rows to units, up to the full size. None means the full size."""
        if n_train is None or n_train >= self.to_row_count(self.full_train_size):
            return self.full_train_size
        train_size = round(n_train * self.units.count / self.units.row_count)
        return max(1, min(train_size, int(self.full_train_size)))

    def to_row_count(self, train_size: float) -> int:
        """Return the mean number of rows in ``train_size`` units."""
        return round(train_size * self.units.row_count / self.units.count)

    def split_rows(self, task: Task, n_train: int | None) -> RowSplit:
        """Return the indices of the rows that ``task`` trains on and of those that it predicts."""
        train_units, is_measurable = self.draw_units(task, self.to_train_size(n_train))
        train_indices = self.units.expand_to_rows(train_units)
        if not self.held_out:
            return train_indices, None
        return train_indices, np.flatnonzero(is_measurable[self.units.unit_codes])

    def _get_partition(self, key: object, rng: np.random.Generator, part_count: int) -> Array:
        """Return each unit's part in the partition ``key``, drawn with ``rng`` unless cached."""
        if key not in self._partition_cache:
            self._partition_cache.clear()
            self._partition_cache[key] = self.units.partition(rng, part_count)
        return self._partition_cache[key]

    def _get_fold_mask(self, key: object, rng: np.random.Generator, fold_index: int) -> Array:
        """Return a mask of the units in a fold of the partition ``key``; empty with a test set."""
        if not self.held_out:
            return np.zeros(self.units.count, dtype=bool)
        return np.asarray(self._get_partition(key, rng, FOLD_COUNT) == fold_index)

    def _mask_complement(self, unit_indices: Array) -> Array:
        """Return a mask of the units that are not in ``unit_indices``."""
        mask = np.ones(self.units.count, dtype=bool)
        mask[unit_indices] = False
        return mask


class Subsampling(Scheme):
    """Repeated cross-validation, with fits on disjoint halves for the overlap correction."""

    name = "calibrated"

    def draw_units(self, task: Task, train_size: float) -> tuple[Array, Array]:
        """Draw without replacement: from the other folds, from one half, or as a swap."""
        if task.kind == "swaps":
            overlap = self.compute_overlap(train_size)
            size = overlap.full if task.part < FITS_PER_SWAP_SIZE else overlap.half
            return draw_swap(self.units, size.swap, task, self.seed)

        partition_key = (task.kind, task.number)
        split_rng = task.create_rng(self.seed, "split")
        row_rng = task.create_rng(self.seed, "rows")
        if task.kind == "halves":
            # Parts 0 and 1 draw from one half of the units, and parts 2 and 3 from the other.
            is_in_half = self._get_partition(partition_key, split_rng, 2) == task.part // 2
            candidates = shuffle_indices(np.flatnonzero(is_in_half), row_rng)
            half_size = self._compute_half_size(train_size)
            train_units = self.units.take_covering_classes(half_size, candidates)
            return train_units, self._mask_complement(train_units)

        is_measurable = self._get_fold_mask(partition_key, split_rng, task.part)
        train_units = np.flatnonzero(~is_measurable)
        if not self.held_out or train_size < self.full_train_size:
            candidates = shuffle_indices(train_units, row_rng)
            train_units = self.units.take_covering_classes(int(train_size), candidates)
        return train_units, is_measurable

    def compute_overlap(self, train_size: float) -> Overlap:
        """Return the training, pool and swap sizes at ``train_size`` and at half of it."""
        unit_count = self.units.count
        half_size = self._compute_half_size(train_size)
        # The fits that predict a held-out row can't have drawn that row's own unit.
        pool_size = unit_count - int(self.held_out)
        return Overlap(
            TrainingSize(train_size, pool_size, plan_swap(train_size, unit_count, self.held_out)),
            TrainingSize(
                half_size, unit_count / 2, plan_swap(half_size, unit_count, self.held_out)
            ),
        )

    def _compute_half_size(self, train_size: float) -> int:
        """Return half of ``train_size``, capped so that two draws from one half can differ."""
        return max(1, min(round(train_size / 2), self.units.count // 2 - 1))


class Bootstrap(Scheme):
    """Sampling with replacement, for comparison with other bias-variance tools."""

    name = "bootstrap"

    @property
    def full_train_size(self) -> float:
        """The mean number of draws in a full-size training set: one for each available unit."""
        return super().full_train_size if self.held_out else self.units.count

    def draw_units(self, task: Task, train_size: float) -> tuple[Array, Array]:
        """Draw with replacement: from the other folds, or from all units for an auxiliary fit."""
        rng = task.create_rng(self.seed, "rows")
        if task.is_auxiliary:
            draw_count = max(1, round(train_size / SIZE_DIVISORS[task.kind]))
            train_units = self._resample(np.arange(self.units.count), draw_count, rng)
            return train_units, self._mask_complement(train_units)
        # The folds are fixed, since redrawing them would add their variance to the bootstrap's.
        is_measurable = self._get_fold_mask("fixed", np.random.default_rng(0), task.part)
        pool = np.flatnonzero(~is_measurable)
        draw_count = len(pool) if train_size == self.full_train_size else int(train_size)
        return self._resample(pool, draw_count, rng), is_measurable

    def _resample(self, pool: Array, draw_count: int, rng: np.random.Generator) -> Array:
        """Draw ``draw_count`` unit indices from ``pool`` with replacement, covering every class."""
        # The permutation supplies a unit for any class that the draws with replacement miss.
        candidates = np.concatenate([rng.choice(pool, len(pool)), rng.permutation(pool)])
        return self.units.take_covering_classes(draw_count, candidates)


#: The schemes, by their value of ``resampling=``.
SCHEMES: dict[str, type[Scheme]] = {scheme.name: scheme for scheme in (Subsampling, Bootstrap)}
