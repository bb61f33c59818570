"""Diagnostic fits: their rows, their independence of the ordinary fits, and their caching."""

from contextlib import closing

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.tree import ExtraTreeRegressor

from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._fitting.cache.directory import CacheDirectory
from pytest_bv._fitting.cache.job_cache import CacheUsage
from pytest_bv._resampling.tasks import Task, create_diagnostic_task

from ..helpers import make_recording_trainer, make_regression_data

X, y = make_regression_data(60)
REPEAT_TASKS = [Task(0, "repeat", number, part) for number in range(2) for part in range(5)]
DIAGNOSTIC_TASKS = [
    create_diagnostic_task(0, train_indices, np.arange(50, 60))
    for train_indices in (np.arange(50), np.arange(50)[::-1], np.arange(40))
]


def run_batches(model, batches, cache_usage=None, **options):
    """Return the fit of each task, with each of ``batches`` requested from the same stream."""
    experiment = DecomposeExperiment(model, X, y, {"n_jobs": 1, **options})
    experiment.cache_usage = cache_usage
    with closing(experiment.open_stream()) as stream:
        return {fit.task: fit for tasks in batches for fit in stream.iter_fits(tasks, 0)}


@pytest.mark.parametrize(
    ("options", "predicted_indices", "expected_features"),
    [
        ({}, [9, 2], X[[9, 2], 0]),
        ({"cv": KFold(3)}, [9, 2], X[[9, 2], 0]),
        ({"cv": KFold(3)}, None, X[20:40, 0]),
        ({"test": (X[:7] + 1, y[:7])}, None, X[:7, 0] + 1),
    ],
)
def test_rows_reach_model_in_given_order(options, predicted_indices, expected_features):
    calls = []
    task = create_diagnostic_task(0, [55, 3, 41], predicted_indices, split_index=1)
    run_batches(make_recording_trainer(calls), [[task]], **options)
    ((training_features, predicted_features, labels),) = calls
    assert training_features.tolist() == X[[55, 3, 41], 0].tolist()
    assert labels.tolist() == y[[55, 3, 41]].tolist()
    assert predicted_features.tolist() == expected_features.tolist()


def test_diagnostic_fits_share_a_seed_that_no_ordinary_fit_has():
    def train(X, y):
        value = np.random.rand()
        return lambda X: np.full(len(X), value)

    fits = run_batches(train, [DIAGNOSTIC_TASKS, REPEAT_TASKS])
    values = {task: fit.predictions[0]["numbers"].flat[0] for task, fit in fits.items()}
    assert len({values[task] for task in DIAGNOSTIC_TASKS}) == 1
    assert len(set(values.values())) == len(REPEAT_TASKS) + 1
    for task, fit in run_batches(train, [REPEAT_TASKS]).items():
        assert fit.matches(fits[task])


def test_model_error_is_returned_as_failure():
    (fit,) = run_batches(Ridge(alpha=-1), [DIAGNOSTIC_TASKS[:1]]).values()
    assert "InvalidParameterError" in fit.failure


def test_unchanged_model_costs_one_fit_in_either_order(tmp_path):
    orders = [[DIAGNOSTIC_TASKS, REPEAT_TASKS], [REPEAT_TASKS, DIAGNOSTIC_TASKS]]
    expected_fits = run_batches(ExtraTreeRegressor(), orders[0])
    counts = []
    for batches in orders * 2:
        usage = CacheUsage(CacheDirectory(lambda: tmp_path), include_user_code=False)
        fits = run_batches(ExtraTreeRegressor(), batches, usage)
        assert all(fit.matches(fits[task]) for task, fit in expected_fits.items())
        counts.append((usage.computed_count, usage.reused_count))
    assert counts == [(13, 0), (1, 12), (1, 12), (1, 12)]


def test_probe_error_is_raised_only_when_its_task_is_requested(tmp_path):
    usage = CacheUsage(CacheDirectory(lambda: tmp_path), include_user_code=False)
    (fit,) = run_batches(Ridge(alpha=-1), [DIAGNOSTIC_TASKS[:1]], usage).values()
    assert "InvalidParameterError" in fit.failure
    with pytest.raises(ValueError, match="'alpha' parameter"):
        run_batches(Ridge(alpha=-1), [DIAGNOSTIC_TASKS, REPEAT_TASKS], usage)


@pytest.mark.slow
def test_workers_reproduce_diagnostic_fits():
    expected_fits = run_batches(ExtraTreeRegressor(), [DIAGNOSTIC_TASKS])
    fits = run_batches(ExtraTreeRegressor(), [DIAGNOSTIC_TASKS], n_jobs=2)
    assert all(fit.matches(fits[task]) for task, fit in expected_fits.items())
