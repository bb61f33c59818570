"""Simulations of the checks for dependent rows, and of the variance estimated from such rows."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import BVError, decompose
from pytest_bv._inputs.layout import build_row_layout

from .row_structures import (
    INDEPENDENT_SAMPLERS,
    sample_duplicated_rows,
    sample_grouped_rows,
    sample_panel,
    sample_time_series,
)

#: Matches the errors for dependent rows, and for a series too short for its autocorrelation.
_DEPENDENCE_ERROR = re.compile("depend on each other|too short")


def fit_least_squares(X, y):
    """Fit least squares with an intercept, and return the predict function."""
    coefficients = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y, rcond=None)[0]
    return lambda X: X @ coefficients[:-1] + coefficients[-1]


def _fit_mean(X, y):
    return lambda X: np.full(len(X), y.mean())


def _fit_tree(X, y):
    return DecisionTreeRegressor().fit(X, y).predict


def simulate_variance(train, sample, X_test, fit_count=400):
    """Return the variance at ``X_test`` of ``train`` over training sets from ``sample(rng)``."""
    rng = np.random.default_rng(2024)
    predictions = [train(*sample(rng)[:2])(X_test) for _ in range(fit_count)]
    return np.var(predictions, axis=0, ddof=1).mean()


def try_estimate_variance(train, X, y, **options):
    """Return the variance from `decompose`, or None if it rejects the rows as dependent."""
    try:
        return decompose(train, X, y, loss="squared_error", fits=100, n_jobs=1, **options).variance
    except BVError as error:
        if not _DEPENDENCE_ERROR.search(str(error)):
            raise
        return None


def compute_panel_variance_ratios(phi, time_count, dataset_count):
    """Return estimated / true variance for each of ``dataset_count`` panels that is accepted.

    The panels have ``time_count`` times and AR(``phi``) shocks, and the model is least squares.
    """
    # The training pool has 80% of the times, and each fit uses 80% of the pool.
    sample_training_set = partial(sample_panel, phi=phi, time_count=round(0.64 * time_count))
    X_test, _, _ = sample_panel(np.random.default_rng(0), 0, 400)
    true_variance = simulate_variance(fit_least_squares, sample_training_set, X_test)
    ratios = []
    for seed in range(dataset_count):
        X, y, time = sample_panel(np.random.default_rng([1, seed]), phi, time_count)
        variance = try_estimate_variance(fit_least_squares, X, y, time=time)
        if variance is not None:
            ratios.append(variance / true_variance)
    return ratios


def count_false_detections(name, dataset_count):
    """Count the data sets from ``INDEPENDENT_SAMPLERS[name]`` that are rejected or grouped."""
    detection_count = 0
    for seed in range(dataset_count):
        X, y = INDEPENDENT_SAMPLERS[name](np.random.default_rng(seed))
        try:
            if build_row_layout(X, y, None, {}).unit_name != "rows":
                detection_count += 1
        except BVError:
            detection_count += 1
    return detection_count


def _sample_series_with_time_feature(rng, **options):
    X, y = sample_time_series(rng, **options)
    return np.column_stack([X, np.linspace(-1, 1, len(y))]), y


def _sample_grouped_classes(rng, noise_correlation):
    X, y = sample_grouped_rows(rng, noise_correlation=noise_correlation)
    return X, (y - 0.8 * X.sum(axis=1) > 0).astype(float)


class DependentCase(NamedTuple):
    """A training function, and a sampler ``sample(rng)`` of dependent rows."""

    train: Callable
    sample: Callable


def _create_case(sample, train=fit_least_squares, **sample_options):
    return DependentCase(train, partial(sample, **sample_options) if sample_options else sample)


#: Dependent rows that are passed to `decompose` without ``groups`` or ``time``.
DEPENDENT_CASES = {
    "40 groups of 15": _create_case(sample_grouped_rows),
    "40 groups of 15, weak": _create_case(sample_grouped_rows, noise_correlation=0.2),
    "40 groups of 15, weak, in y alone": _create_case(
        sample_grouped_rows, _fit_mean, noise_correlation=0.8, feature_correlation=0
    ),
    "40 groups of 15, two classes": _create_case(_sample_grouped_classes, noise_correlation=0.5),
    "40 groups of 15, two classes, weak": _create_case(
        _sample_grouped_classes, noise_correlation=0.3
    ),
    "12 groups of 20": _create_case(sample_grouped_rows, group_count=12, group_size=20),
    "50 groups of 5": _create_case(
        sample_grouped_rows, group_count=50, group_size=5, noise_correlation=0.7
    ),
    "30 groups of 50, faint": _create_case(
        sample_grouped_rows, group_count=30, group_size=50, noise_correlation=0.06
    ),
    "AR(0.95), 600 rows": _create_case(sample_time_series, phi=0.95),
    "AR(0.95), with the time as a feature": _create_case(
        _sample_series_with_time_feature, phi=0.95
    ),
    "AR(0.9) in y alone, with the time as a feature": _create_case(
        _sample_series_with_time_feature, phi=0.9, autocorrelated_features=False
    ),
    "AR(0.9), 100 rows": _create_case(sample_time_series, phi=0.9, row_count=100),
    "AR(0.7), 200 rows": _create_case(sample_time_series, phi=0.7, row_count=200),
    "200 rows four times, tree": _create_case(sample_duplicated_rows, _fit_tree),
    "200 rows four times, least squares": _create_case(sample_duplicated_rows),
}
