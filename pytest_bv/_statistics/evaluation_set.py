"""The points at which a model is evaluated, and the subsets over which terms are averaged."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._types import Array
from .losses.base import Loss

#: The ``row_indices`` that select every point.
ALL_ROWS = slice(None)


class ColumnLabel(NamedTuple):
    """The label of a slice, qualified by its column when ``slices`` has several columns."""

    column: Hashable
    label: Hashable


@dataclass(frozen=True)
class Partition:
    """A division of the points into classes or slices. ``codes`` indexes ``labels`` per point."""

    labels: Sequence[Hashable]
    codes: Array


@dataclass(frozen=True)
class Subset:
    """All the points, one class or one slice.

    Attributes
    ----------
    per
        None, "class" or "slice".
    column
        The subset's index in the result of `EvaluationSet.sum_by_subset`.
    weight
        The summed weight of its points.
    """

    per: str | None
    label: Hashable
    column: int
    row_indices: Array | slice
    weight: float


@dataclass(frozen=True)
class EvaluationSet:
    """The encoded labels of the evaluated points, and everything else that is known about them.

    In the methods, ``values`` has one entry for each of ``row_indices``.

    Attributes
    ----------
    truth, stated_noise
        The encoded true function at each point, or the noise level that the user stated.
    weights
        The points' weights, with a mean of 1.
    units
        Each point's sampling unit. Points in one unit are not independent.
    partitions
        One partition under "class", and any number under "slice".
    has_labels
        If False, ``labels`` is a placeholder, and no term that depends on it is reported.
    """

    loss: Loss
    labels: Array
    truth: Array | None = None
    stated_noise: float | None = None
    weights: Array | None = None
    units: Array | None = None
    partitions: Mapping[str, Sequence[Partition]] = field(default_factory=dict)
    has_labels: bool = True

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_rows(self) -> int:
        """The number of points with nonzero weight."""
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    @cached_property
    def max_weight(self) -> float:
        """The largest weight of any point."""
        return 1.0 if self.weights is None else float(self.weights.max())

    @cached_property
    def subsets(self) -> list[Subset]:
        """The subset of all points, followed by every class and slice with positive weight."""
        weights = self.sum_by_subset(np.ones(len(self))).tolist()
        return [
            Subset(per, label, column, row_indices, weights[column])
            for column, (per, label, row_indices) in enumerate(self._iter_subset_rows())
            if weights[column] > 0
        ]

    @cached_property
    def subsets_by_label(self) -> dict[tuple[str | None, Hashable], Subset]:
        """`subsets`, keyed by ``(per, label)``."""
        return {(subset.per, subset.label): subset for subset in self.subsets}

    @cached_property
    def row_counts(self) -> dict[str, dict[Hashable, int]]:
        """Under "class" and "slice", the number of points with positive weight for each label."""
        selection = ALL_ROWS if self.weights is None else self.weights > 0
        row_counts: dict[str, dict[Hashable, int]] = {"class": {}, "slice": {}}
        for per, partition in self._flat_partitions:
            counts = np.bincount(partition.codes[selection], minlength=len(partition.labels))
            row_counts[per].update(zip(partition.labels, counts.tolist(), strict=True))
        return row_counts

    @cached_property
    def noise(self) -> Array | None:
        """The noise at each point, or None if it is unknown."""
        if self.truth is not None:
            return self.loss.compute_noise(self.labels, self.truth)
        return None if self.stated_noise is None else np.full(len(self), self.stated_noise)

    @cached_property
    def best_loss(self) -> float | None:
        """The lowest total of any model: the noise or, for 0-1 loss, the Bayes error."""
        if self.noise is None or self.truth is None:
            return self.stated_noise
        best_prediction = self.loss.compute_best_prediction(self.truth)
        excess_loss = self.loss.compute_divergence(self.truth, best_prediction)
        return self.compute_mean(self.noise + excess_loss)

    @cached_property
    def constant_loss(self) -> float:
        """The loss of the best constant prediction."""
        if (self.labels == self.labels[0]).all():
            return 0.0
        mean_label = np.average(self.labels, axis=0, weights=self.weights)[None]
        best_constant = self.loss.compute_best_constant(mean_label)
        return self.compute_mean(self.loss.compute_divergence(self.labels, best_constant))

    def drop_labels(self) -> EvaluationSet:
        """Return a copy that is marked as unlabelled, and has no partition by class."""
        partitions = {per: group for per, group in self.partitions.items() if per != "class"}
        return replace(self, partitions=partitions, has_labels=False)

    def sum_by_subset(self, values: Array, row_indices: Array | slice = ALL_ROWS) -> Array:
        """Return the weighted sums of ``values``: over all of them, then per class and slice."""
        if self.weights is not None:
            values = values * self.weights[row_indices]
        partition_sums = [
            np.bincount(partition.codes[row_indices], values, len(partition.labels))
            for _, partition in self._flat_partitions
        ]
        overall_sum = values.sum(keepdims=True)
        return np.concatenate([overall_sum, *partition_sums]) if partition_sums else overall_sum

    def compute_mean(self, values: Array, row_indices: Array | slice = ALL_ROWS) -> float:
        """Return the weighted mean of ``values``."""
        weights = None if self.weights is None else self.weights[row_indices]
        return float(np.average(values, weights=weights))

    def compute_unit_contributions(
        self, values: Array, row_indices: Array | slice = ALL_ROWS
    ) -> Array:
        """Return each sampling unit's contribution to the weighted mean of ``values``."""
        if self.weights is None:
            contributions = values / len(values)
        else:
            weights = self.weights[row_indices]
            contributions = values * (weights / weights.sum())
        if self.units is None:
            return contributions
        return np.bincount(self.units[row_indices], contributions)

    def compute_sampling_errors(
        self, values: Array, row_indices: Array | slice = ALL_ROWS
    ) -> Array:
        """Return the deviations of the mean of ``values`` that are due to the sampling of units."""
        centred = values - self.compute_mean(values, row_indices)
        contributions = self.compute_unit_contributions(centred, row_indices)
        unit_count = len(contributions)
        if unit_count < 2:
            return np.array([np.inf])
        return np.asarray(contributions * (unit_count / (unit_count - 1)) ** 0.5)

    @cached_property
    def _flat_partitions(self) -> list[tuple[str, Partition]]:
        """``(per, partition)`` for every partition, in the order of the subsets' columns."""
        return [(per, partition) for per, group in self.partitions.items() for partition in group]

    def _iter_subset_rows(self) -> Iterator[tuple[str | None, Hashable, Array | slice]]:
        """Yield ``(per, label, row_indices)`` for every column, including empty subsets."""
        yield None, None, ALL_ROWS
        for per, partition in self._flat_partitions:
            ends = np.bincount(partition.codes, minlength=len(partition.labels)).cumsum()
            indices_by_label = np.split(np.argsort(partition.codes, kind="stable"), ends[:-1])
            for label, row_indices in zip(partition.labels, indices_by_label, strict=True):
                yield per, label, row_indices
