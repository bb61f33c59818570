"""Training sets that are not resampled: every fit trains on all the training rows of its split."""

from dataclasses import replace

import numpy as np

from .._data.containers import take_rows
from .._types import Array
from .schemes import Scheme
from .sources import DataSource, Source
from .splits import SplitSource
from .tasks import Task
from .units import SamplingUnits


class FixedRows(Scheme):
    """Trains on every unit, or on the last ones if a learning curve requests fewer rows."""

    name = "holdout"

    @property
    def full_train_size(self) -> float:
        """The number of units, all of which are trained on."""
        return self.units.count

    def draw_units(self, task: Task, train_size: float) -> tuple[Array, Array]:
        """Return the last ``train_size`` units for every ``task``. No unit is measurable."""
        unit_count = self.units.count
        return np.arange(unit_count - int(train_size), unit_count), np.zeros(unit_count, dtype=bool)


def fix_training_rows(source: Source, time_codes: Array | None) -> DataSource | SplitSource:
    """Return a source with the splits of ``source`` that doesn't resample their training rows.

    ``time_codes`` has the rank of each row's time, if the rows are a series. A model then receives
    both its training rows and the rows to predict in the order of `sort_by_time`.
    """
    if isinstance(source, SplitSource):
        splits = list(zip(source.sources, source.measured_indices, strict=True))
    else:
        assert isinstance(source, DataSource)
        if source.test_indices is None:
            return _fix_split(source, time_codes)
        splits = [(source, np.arange(len(source.test_indices)))]

    sources = []
    measured_indices = []
    for split_source, positions in splits:
        test_indices = split_source.test_indices
        if time_codes is not None and test_indices is not None:
            order = sort_by_time(time_codes[test_indices])
            positions = positions[order]
            split_source = replace(
                split_source,
                X_test=take_rows(split_source.X, test_indices[order]),
                test_indices=test_indices[order],
            )
        sources.append(_fix_split(split_source, time_codes))
        measured_indices.append(positions)
    return SplitSource(sources, measured_indices)


def sort_by_time(time_codes: Array) -> Array:
    """Return the permutation that puts rows with these ``time_codes`` in time order.

    A panel that lists one member's series after another keeps its order, on which a model's lags
    may rely. It has at most as many ascending runs as there are rows at one time.
    """
    run_count = np.count_nonzero(np.diff(time_codes) < 0) + 1
    if run_count <= np.bincount(time_codes).max():
        return np.arange(len(time_codes))
    return np.argsort(time_codes, kind="stable")


def get_train_indices(source: DataSource) -> Array:
    """Return the indices in ``source.X`` of the rows that ``source`` can train on."""
    return np.arange(source.n_rows) if source.pool_indices is None else source.pool_indices


def _fix_split(source: DataSource, time_codes: Array | None) -> DataSource:
    """Return ``source`` with `FixedRows` as its scheme, whose units are times if there are any."""
    train_indices = get_train_indices(source)
    unit_codes = source.scheme.units.unit_codes
    if time_codes is not None:
        train_indices = train_indices[sort_by_time(time_codes[train_indices])]
        unit_codes = np.unique(time_codes[train_indices], return_inverse=True)[1]
    scheme = FixedRows(SamplingUnits(unit_codes, None), held_out=False, seed=source.scheme.seed)
    return replace(source, scheme=scheme, pool_indices=train_indices)
