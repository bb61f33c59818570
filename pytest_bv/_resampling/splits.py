"""Training sets for several train/test splits of one data set, whose terms are pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from .._statistics.training_sizes import Overlap, TrainingSize
from .._types import Array
from .rare_classes import RowSplit
from .sources import DataSource, Fold
from .tasks import Task


@dataclass(frozen=True)
class SplitSource:
    """A `Source` that pools several train/test splits, such as those of ``cv=``.

    A repeat has one fit for each split. An auxiliary replicate uses a single split, and successive
    replicates cycle through the splits. Sizes are means over the splits.

    Attributes
    ----------
    sources
        One source for each split, which measures on that split's test set.
    measured_indices
        For each split, the indices of its test rows among all measured rows.
    """

    sources: Sequence[DataSource]
    measured_indices: Sequence[Array]

    @property
    def method(self) -> str:
        return self.sources[0].method

    @property
    def fold_count(self) -> int:
        return len(self.sources)

    @property
    def n_rows(self) -> int:
        return round(fmean(source.n_rows for source in self.sources))

    def resolve_n_train(self, n_train: int | None) -> int:
        """Return the mean over the splits of the training rows that ``n_train`` gets."""
        row_counts = [
            source.resolve_n_train(self._scale_n_train(source, n_train)) for source in self.sources
        ]
        return round(fmean(row_counts))

    def compute_overlap(self, n_train: int | None) -> Overlap | None:
        """Return the mean of the splits' overlaps, or None if their scheme has none."""
        overlaps = []
        for split_index in self._auxiliary_split_order:
            source = self.sources[split_index]
            overlap = source.compute_overlap(self._scale_n_train(source, n_train))
            if overlap is not None:
                overlaps.append(overlap)
        if not overlaps:
            return None
        return Overlap(
            _average_sizes([overlap.full for overlap in overlaps]),
            _average_sizes([overlap.half for overlap in overlaps]),
            fmean(overlap.features_per_row for overlap in overlaps),
        )

    def build_fold(
        self, task: Task, n_train: int | None, pairwise: bool, split: RowSplit | None = None
    ) -> Fold:
        """Return the fold from the task's split, indexed among the pooled measured rows."""
        split_index = self._get_split_index(task)
        source = self.sources[split_index]
        fold = source.build_fold(task, self._scale_n_train(source, n_train), pairwise, split)
        if task.rows is not None and task.rows.predicted_indices is not None:
            return fold
        return fold._replace(measured_indices=self.measured_indices[split_index])

    def build_remaining_rows_fold(
        self, task: Task, n_train: int | None, pairwise: bool, split: RowSplit | None = None
    ) -> Fold:
        """Return a fold that predicts every row of ``X`` outside the task's test set."""
        source = self.sources[self._get_split_index(task)]
        scaled_n_train = self._scale_n_train(source, n_train)
        return source.build_remaining_rows_fold(task, scaled_n_train, pairwise, split)

    def iter_fallback_splits(self, task: Task, n_train: int | None) -> Iterator[list[RowSplit]]:
        """Yield the fallback splits of the source that ``task`` uses."""
        source = self.sources[self._get_split_index(task)]
        return source.iter_fallback_splits(task, self._scale_n_train(source, n_train))

    def _get_split_index(self, task: Task) -> int:
        """Return the index in ``sources`` of the split that ``task`` uses."""
        if task.is_auxiliary and task.kind != "diagnostic":
            return self._auxiliary_split_order[task.number % self.fold_count]
        return task.part

    @cached_property
    def _auxiliary_split_order(self) -> list[int]:
        """The split indices, nearest to the mean size first, since a run may not reach them all."""
        mean_row_count = self.n_rows
        return sorted(
            range(self.fold_count),
            key=lambda index: abs(self.sources[index].n_rows - mean_row_count),
        )

    @cached_property
    def _full_n_train(self) -> int:
        return self.resolve_n_train(None)

    def _scale_n_train(self, source: DataSource, n_train: int | None) -> int | None:
        """Return the training rows for ``source`` such that the splits average ``n_train``."""
        if n_train is None or n_train >= self._full_n_train:
            return None
        return round(source.resolve_n_train(None) * n_train / self._full_n_train)


def _average_sizes(sizes: Sequence[TrainingSize]) -> TrainingSize:
    """Return the mean unit count and pool size of ``sizes``, with the swap size of the first."""
    return TrainingSize(
        fmean(size.unit_count for size in sizes),
        fmean(size.pool_size for size in sizes),
        sizes[0].swap,
    )
