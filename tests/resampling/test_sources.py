"""The fold that predicts the rows which a task's own fold does not."""

import numpy as np
import pytest

from pytest_bv import problems
from pytest_bv._resampling.schemes import Subsampling
from pytest_bv._resampling.sources import DataSource, ProblemSource
from pytest_bv._resampling.splits import SplitSource
from pytest_bv._resampling.tasks import Task
from pytest_bv._resampling.units import SamplingUnits

ROW_INDICES = np.arange(50)
#: The only feature of each row is its index.
X = ROW_INDICES[:, None]


def make_source(X_test=None, test_indices=None):
    """Return a source over ``X`` that measures on folds, on ``X_test``, or on ``test_indices``."""
    pool_indices = None
    row_count = len(X)
    if test_indices is not None:
        X_test = X[test_indices]
        pool_indices = np.setdiff1d(ROW_INDICES, test_indices)
        row_count = len(pool_indices)
    scheme = Subsampling(SamplingUnits(np.arange(row_count), None), X_test is None, seed=0)
    row_params = {"offset": 10 * ROW_INDICES}
    return DataSource(
        X, -ROW_INDICES, X_test, scheme, row_params, {}, False, test_indices, pool_indices
    )


def make_split_source():
    test_sets = [np.arange(10), np.arange(10, 20)]
    return SplitSource([make_source(test_indices=indices) for indices in test_sets], test_sets)


@pytest.mark.parametrize(
    ("source", "task_part", "expected_row_count"),
    [
        pytest.param(make_source(), 1, 40, id="folds"),
        pytest.param(make_source(X_test=X + 100), 0, 50, id="test set"),
        pytest.param(make_source(test_indices=np.arange(5)), 0, 45, id="one split"),
        pytest.param(make_split_source(), 1, 40, id="pooled splits"),
    ],
)
@pytest.mark.parametrize("n_train", [None, 20])
def test_remaining_rows_fold_predicts_complement(source, task_part, expected_row_count, n_train):
    task = Task(0, "repeat", 0, task_part)
    fold = source.build_fold(task, n_train, False)
    remaining_fold = source.build_remaining_rows_fold(task, n_train, False)

    expected_indices = np.setdiff1d(ROW_INDICES, fold.X_measured)
    assert len(expected_indices) == expected_row_count
    assert np.array_equal(remaining_fold.X_measured[:, 0], expected_indices)
    assert np.array_equal(remaining_fold.measured_params["offset"], 10 * expected_indices)
    assert np.array_equal(remaining_fold.X, fold.X)
    assert np.array_equal(remaining_fold.y, fold.y)


def test_problem_source_has_no_remaining_rows_fold():
    source = ProblemSource(problems.sine(), X, {}, {}, seed=0)
    assert source.build_remaining_rows_fold(Task(0, "repeat", 0, 0), None, False) is None
