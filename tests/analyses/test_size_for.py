"""`Curve.size_for`, which finds the training size for a target variance."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from pytest_bv import BVError, Problem, learning_curve, problems, validation_curve


def sample_pure_noise(rng, row_count):
    """Sample standard normal labels, which are independent of the features."""
    return rng.normal(size=(row_count, 2)), rng.normal(size=row_count)


def test_size_for_interpolates_and_extrapolates_least_squares_variance():
    # Least squares on p standard normal features has a variance of p / (n - p - 1).
    problem = problems.linear(40, n_features=8, n_test=500)
    model = LinearRegression(fit_intercept=False)
    # On a Problem, a size may exceed n_train, and the sizes needn't be sorted.
    curve = learning_curve(model, problem, train_sizes=[160, 1.0, 80], fits=100)
    assert curve.values == (160, 40, 80)
    assert curve.results[0].variance == pytest.approx(8 / 151, rel=0.15)
    for size in (60, 120, 640):
        assert curve.size_for(8 / (size - 9)) == pytest.approx(size, rel=0.2)
    assert curve.size_for(10) == 40
    assert curve.size_for(0) is None
    with pytest.raises(BVError, match="variance must be"):
        curve.size_for(-1)


def test_size_for_extrapolates_sample_mean_variance_on_data_set():
    X, y = sample_pure_noise(np.random.default_rng(0), 500)
    curve = learning_curve(DummyRegressor(), X, y, train_sizes=[0.25, 0.5, 1.0])
    assert 1000 < curve.size_for(1 / 2000) < 4000


@pytest.mark.parametrize(
    ("k", "problem", "asymptotic_variance"),
    [(1, Problem(sample_pure_noise, 100, 300), 1), (5, problems.sine(n_test=300), 0.1 / 5)],
)
def test_size_for_is_none_below_asymptotic_knn_variance(k, problem, asymptotic_variance):
    curve = learning_curve(KNeighborsRegressor(k), problem, train_sizes=[25, 100, 400], fits=100)
    assert curve.size_for(asymptotic_variance / 2) is None


def test_size_for_rejects_validation_curve():
    curve = validation_curve(
        Ridge(), problems.linear(), param_name="alpha", param_range=[1, 100], fits=4
    )
    with pytest.raises(BVError, match="needs a learning curve"):
        curve.size_for(0.1)
