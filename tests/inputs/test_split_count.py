"""A ``cv`` with too many splits is refused before they are held in memory."""

import tracemalloc

import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut

from pytest_bv import BVError, decompose
from pytest_bv._data import memory

from ..helpers import make_regression_data

X, y = make_regression_data(20_000)


def test_leave_one_out_on_many_rows_is_refused_without_splitting():
    with pytest.raises(BVError, match=r"20,000 splits of 20,000 rows.*cv=KFold"):
        decompose(Ridge(), X, y, cv=LeaveOneOut())
    tracemalloc.start()
    try:
        with pytest.raises(BVError, match="20,000 splits"):
            decompose(Ridge(), X, y, cv=LeaveOneOut())
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # The training indices of all the splits would take 3.2 GB.
    assert peak_bytes < 20e6


def test_generator_of_splits_is_stopped_at_the_memory_limit(monkeypatch):
    monkeypatch.setattr(memory, "_iter_memory_limits", lambda: [(2**27, "this machine has")])
    splits = LeaveOneOut().split(X)
    with pytest.raises(BVError, match=r"this machine has 0\.1 GiB\. Use fewer splits"):
        decompose(Ridge(), X, y, cv=splits)
    _, (next_test_index,) = next(splits)
    assert next_test_index < 300
