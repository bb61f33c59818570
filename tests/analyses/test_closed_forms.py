"""Estimates against values that have a closed form."""

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from pytest_bv import Problem, decompose, decompose_predictions, problems

from ..helpers import fit_mean_model, get_terms, make_regression_data


def assert_interval_covers(result, term, expected, max_width):
    """Assert that the 99.9% interval contains ``expected`` and is narrower than ``max_width``."""
    low, high = result.interval(term, level=0.999)
    assert low <= expected <= high
    assert high - low < max_width


def sample_pure_noise(rng, row_count):
    """Sample labels with mean 0 and variance 4, which are independent of the features."""
    X = rng.uniform(size=(row_count, 2))
    return X, rng.normal(scale=2, size=row_count), np.zeros(row_count)


def sample_bernoulli_labels(rng, row_count):
    """Sample Bernoulli(0.3) labels, which are independent of the feature."""
    X = rng.uniform(size=(row_count, 1))
    return X, (rng.uniform(size=row_count) < 0.3).astype(int), np.full(row_count, 0.3)


def test_least_squares_terms_on_gaussian_features():
    problem = problems.linear(40, n_features=5, noise=2.0, n_test=5000)
    result = decompose(LinearRegression(fit_intercept=False), problem, fits=1000)
    # The variance is noise × p / (n - p - 1).
    assert_interval_covers(result, "variance", 2 * 5 / (40 - 5 - 1), max_width=0.06)
    assert_interval_covers(result, "bias", 0, max_width=0.006)
    assert_interval_covers(result, "noise", 2, max_width=0.3)


@pytest.mark.parametrize("n_train", [1, 25])
def test_sample_mean_variance_on_problem(n_train):
    result = decompose(fit_mean_model, problems.linear(n_train, noise=1.0, n_test=200), fits=4000)
    assert_interval_covers(result, "variance", 2 / n_train, max_width=0.35 / n_train)


def test_sample_mean_variance_on_data_set():
    X, y = make_regression_data(200)
    result = decompose(fit_mean_model, X, y, fits=6000)
    assert result.n_train == 160
    assert result.variance == pytest.approx(y.var(ddof=1) / 160, rel=0.12)


@pytest.mark.parametrize("k", [1, 5])
def test_knn_variance_is_noise_over_k_on_problem(k):
    result = decompose(KNeighborsRegressor(k), Problem(sample_pure_noise, 100, 500), fits=200)
    assert_interval_covers(result, "variance", 4 / k, max_width=0.8 / k)


@pytest.mark.parametrize("k", [1, 5])
def test_knn_variance_is_noise_over_k_on_data_set(k):
    X, y, _ = sample_pure_noise(np.random.default_rng(0), 5000)
    result = decompose(KNeighborsRegressor(k), X, y, fits=60)
    assert result.variance == pytest.approx(4 / k, rel=0.1)


def test_one_neighbour_variance_equals_bernoulli_noise():
    problem = Problem(sample_bernoulli_labels, 200, 1000)
    result = decompose(KNeighborsClassifier(1), problem, fits=200)
    assert result.noise == pytest.approx(0.21)
    assert_interval_covers(result, "variance", 0.21, max_width=0.02)
    assert_interval_covers(result, "bias", 0, max_width=0.01)


def test_class_frequency_variance_under_log_loss():
    """The centroid is the frequency whose log odds equal the mean log odds."""
    positive_counts = np.arange(1, 60)
    frequencies = positive_counts / 60
    probabilities = stats.binom.pmf(positive_counts, 60, 0.3)
    expected = -np.log(
        np.exp(probabilities @ np.log(frequencies))
        + np.exp(probabilities @ np.log(1 - frequencies))
    )
    problem = Problem(sample_bernoulli_labels, 60, 20)
    result = decompose(DummyClassifier(), problem, loss="log_loss", fits=2000)
    assert_interval_covers(result, "variance", expected, max_width=0.3 * expected)
    assert result.noise == pytest.approx(stats.bernoulli(0.3).entropy())


def test_poisson_centroid_is_geometric_mean():
    result = decompose_predictions([[1.0], [4.0]], [2.0], loss="poisson", ddof=0)
    assert get_terms(result) == pytest.approx([0, 1, 0, 1])


def test_gamma_centroid_is_harmonic_mean():
    result = decompose_predictions([[1.0], [4.0]], [1.6], loss="gamma", ddof=0)
    assert (result.bias, result.variance) == pytest.approx((0, 2 * np.log(2 / 1.6)))


def test_default_ddof_subtracts_variance_of_mean_from_bias():
    result = decompose_predictions([[1.0], [2.0], [6.0]], [0.0])
    assert get_terms(result) == pytest.approx([9 - 7 / 3, 7, 0, 41 / 3])


def test_negative_bias_is_not_clipped_and_displays_as_approximately_zero():
    result = decompose_predictions([[1.0], [-1.0], [0.0]], [0.0])
    assert result.bias == pytest.approx(-1 / 3)
    assert "≈0" in repr(result)


def test_constant_model_has_zero_variance():
    X, y = make_regression_data()
    result = decompose(DummyRegressor(strategy="constant", constant=1.0), X, y)
    squared_error = np.mean((y - 1) ** 2)
    assert get_terms(result) == pytest.approx([squared_error, 0, 0, squared_error])
    assert "Every fit gave the same predictions." in result.notes
