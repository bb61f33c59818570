"""The rows that each fit trains on, and the rows that it predicts."""

from typing import NamedTuple

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from pytest_bv import decompose

from ..helpers import ROW_ORDER_FIT_COUNT, make_recording_trainer, make_regression_data

#: The only feature of each row is its index.
X_INDICES = np.arange(100.0)[:, None]


class RecordedFit(NamedTuple):
    train_indices: np.ndarray
    measured_indices: np.ndarray
    train_labels: np.ndarray


def record_fits(y=X_INDICES[:, 0] + 0.5, **options):
    """Decompose ``X_INDICES`` and ``y``, and return a `RecordedFit` per fit, and the result."""
    calls = []
    options = {"fits": 60, "n_jobs": 1, **options}
    result = decompose(make_recording_trainer(calls), X_INDICES, y, **options)
    if "block_size" in options:
        del calls[:ROW_ORDER_FIT_COUNT]
    assert len(calls) == result.n_fits > 0
    fits = [
        RecordedFit(train_values.astype(int), measured_values.astype(int), labels)
        for train_values, measured_values, labels in calls
    ]
    return fits, result


def test_training_rows_are_distinct_ordered_and_not_measured():
    fits, result = record_fits()
    for fit in fits:
        assert (np.diff(fit.train_indices) > 0).all()
        assert set(fit.train_indices).isdisjoint(fit.measured_indices)
    assert {len(fit.train_indices) for fit in fits} == {80, 40}
    assert result.n_train == 80
    assert len(result.pointwise.total) == 100


@pytest.mark.parametrize("resampling", ["calibrated", "bootstrap"])
def test_groups_are_not_split(resampling):
    groups = np.random.default_rng(0).integers(20, size=100)
    fits, _ = record_fits(groups=[f"p{group}" for group in groups], resampling=resampling)
    for fit in fits:
        train_groups = set(groups[fit.train_indices])
        assert train_groups.isdisjoint(groups[fit.measured_indices])
        assert len(set(fit.train_indices)) == np.isin(groups, list(train_groups)).sum()


def test_blocks_are_not_split_and_last_fifth_is_measured():
    fits, result = record_fits(block_size=10, independent=True, weights=np.arange(100) >= 90)
    for fit in fits:
        assert set(np.bincount(fit.train_indices // 10)) <= {0, 10}
        assert fit.train_indices.max() < 80
        assert fit.measured_indices.tolist() == list(range(80, 100))
    assert result.total == pytest.approx(result.pointwise.total[10:].mean())


def test_bootstrap_draws_with_replacement_at_full_and_third_size():
    test = (X_INDICES[:7] + 0.5, X_INDICES[:7, 0] + 0.1)
    fits, result = record_fits(test=test, resampling="bootstrap")
    assert {len(fit.train_indices) for fit in fits} == {33, 100}
    assert result.n_train == 100
    for size in (33, 100):
        distinct_counts = [
            len(set(fit.train_indices)) for fit in fits if len(fit.train_indices) == size
        ]
        assert np.mean(distinct_counts) == pytest.approx(100 * (1 - 0.99**size), abs=1.5)


@pytest.mark.parametrize("resampling", ["calibrated", "bootstrap"])
def test_every_training_set_contains_every_class(resampling):
    y = np.zeros(100, int)
    y[[3, 50]] = 1
    y[[7, 8]] = 2
    y[[20, 21, 22]] = 3
    fits, _ = record_fits(y, loss="zero_one", resampling=resampling, fits=400)
    for fit in fits:
        assert set(fit.train_labels) == {0, 1, 2, 3}


def test_class_proportions_have_hypergeometric_variance():
    fits, _ = record_fits(np.arange(100) % 2, loss="zero_one", fits=600)
    proportions = [fit.train_labels.mean() for fit in fits if len(fit.train_labels) == 80]
    assert np.var(proportions) == pytest.approx(0.25 / 80 * 20 / 99, rel=0.25)


@pytest.mark.parametrize("fit_count", [10, 20, 45, 200])
def test_fits_and_max_fits_limit_fit_count(fit_count):
    _, fixed_result = record_fits(fits=fit_count)
    assert fit_count - 5 < fixed_result.n_fits <= fit_count
    _, capped_result = record_fits(fits=None, max_fits=fit_count)
    assert capped_result.n_fits <= fit_count


def test_total_matches_repeated_cross_validation(diabetes):
    folds = RepeatedKFold(n_splits=5, n_repeats=20, random_state=0)
    scores = cross_val_score(Ridge(), *diabetes, cv=folds, scoring="neg_mean_squared_error")
    assert decompose(Ridge(), *diabetes).total == pytest.approx(-scores.mean(), rel=0.01)


def test_failed_half_size_fits_add_note_with_exception_type():
    X, y = load_iris(return_X_y=True)
    result = decompose(KNeighborsClassifier(70), X, y, fits=100)
    assert "can't be fitted on half the rows" in result.notes[0]
    assert "(ValueError)" in repr(result)
    assert result.variance > 0


def test_result_depends_on_seed_but_not_on_global_rng():
    X, y = make_regression_data()
    result = decompose(Ridge(), X, y, seed=1)
    np.random.seed(5)
    assert decompose(Ridge(), X, y, seed=1) == result
    assert decompose(Ridge(), X, y, seed=2).variance != result.variance


def test_terms_are_builtin_floats():
    result = decompose(Ridge(), *make_regression_data(), fits=20)
    for name in ("total", "bias", "variance", "observed", "cross"):
        assert type(getattr(result, name)) is float


def test_overestimated_variance_does_not_lower_upper_bound_on_bias():
    """All variance comes from the seed, so κ is 1 and the true bias is the mean of ``y**2``."""

    def train(X, y, seed):
        if len(y) < 90:
            raise ValueError("too few rows")
        return lambda X: np.random.default_rng(seed).normal(scale=0.5, size=len(X))

    X, y = make_regression_data()
    result = decompose(train, X, y, fits=200)
    _, upper_bound = result.interval("bias")
    assert result.bias < np.mean(y**2) < upper_bound
