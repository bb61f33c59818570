"""A source's training sets, on other features of the same rows."""

from dataclasses import replace
from typing import Any

from .._data.containers import take_rows
from .sources import DataSource, Source
from .splits import SplitSource


def replace_features(source: Source, X: Any) -> Source:
    """Return ``source`` with ``X`` as its table. All of its measured rows must be in that table."""
    if isinstance(source, SplitSource):
        return replace(source, sources=[_replace_table(split, X) for split in source.sources])
    assert isinstance(source, DataSource)
    return _replace_table(source, X)


def _replace_table(source: DataSource, X: Any) -> DataSource:
    X_test = None if source.test_indices is None else take_rows(X, source.test_indices)
    return replace(source, X=X, X_test=X_test)
