"""The noise term from a truth, from a stated value, and from ``noise="estimate"``."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import BVError, decompose, problems

from ..simulation import distributions

X, y, truth = problems.sine(noise=0.25).sample(np.random.default_rng(0), 2000)


def test_bias_includes_noise_without_truth():
    result = decompose(Ridge(), X, y, fits=20)
    assert result.noise is result.noise_bound is result.pointwise.noise is None
    assert "bias² + noise" in repr(result)
    with pytest.raises(BVError, match=r"term='noise' is unknown.*truth="):
        result.interval("noise")


def test_truth_separates_noise_from_bias():
    result = decompose(Ridge(), X, y, truth=truth, fits=20)
    assert result.noise == pytest.approx(np.mean((y - truth) ** 2))
    # The mean squared error of the best linear fit to a sine wave is 1/2 - 3/π².
    assert result.bias == pytest.approx(0.5 - 3 / np.pi**2, rel=0.05)
    assert result.observed == pytest.approx(result.total + result.cross)


def test_stated_noise_is_subtracted_from_bias():
    default = decompose(Ridge(), X, y, fits=20)
    stated = decompose(Ridge(), X, y, noise=0.25, fits=20)
    assert (stated.noise, stated.bias, stated.total) == pytest.approx(
        (0.25, default.bias - 0.25, default.total)
    )
    assert stated.interval("bias") == pytest.approx(np.array(default.interval("bias")) - 0.25)


def test_standard_deviation_as_noise_is_rejected():
    with pytest.raises(BVError, match=r"noise=0\.5 exceeds.*a variance, not a deviation"):
        decompose(DecisionTreeRegressor(max_depth=4), X, y, noise=0.5)


def test_population_noise_is_accepted_on_small_samples():
    for seed in range(30):
        X, y, _ = problems.linear(noise=0.25).sample(np.random.default_rng(seed), 60)
        assert decompose(Ridge(), X, y, noise=0.25, fits=30).noise == 0.25


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_noise_bound_is_tight_on_one_feature_and_is_not_subtracted(repeat_count):
    data = np.repeat(X, repeat_count, axis=0), np.repeat(y, repeat_count)
    result = decompose(Ridge(), *data, noise="estimate", fits=20)
    assert result.noise_bound == pytest.approx(0.25, rel=0.15)
    assert result.noise is None
    assert result.bias == decompose(Ridge(), *data, fits=20).bias


def test_noise_bound_holds_out_whole_groups():
    X, y = distributions.sample_grouped(np.random.default_rng(0), 4000)
    result = decompose(Ridge(), X, y, groups=np.arange(4000) // 20, noise="estimate", fits=20)
    # The noise is 0.09 within a group, and 1.09 across groups.
    assert result.noise_bound == pytest.approx(np.mean((y - X.sum(axis=1)) ** 2), rel=0.05)


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log_loss"])
def test_noise_bound_is_tight_for_classification_losses(loss):
    X, y, truth = problems.logistic(n_features=2).sample(np.random.default_rng(0), 3000)
    noise = decompose(LogisticRegression(), X, y, loss=loss, truth=truth, fits=10).noise
    bound = decompose(LogisticRegression(), X, y, loss=loss, noise="estimate", fits=10).noise_bound
    assert 0.92 * noise < bound < 1.2 * noise


def test_noise_bound_is_tight_for_poisson_deviance():
    X, y = distributions.sample_poisson_counts(np.random.default_rng(0), 2000)
    result = decompose(PoissonRegressor(alpha=0), X, y, loss="poisson", noise="estimate", fits=10)
    # The model is correctly specified, so its total is close to the noise.
    assert 0.98 * result.total < result.noise_bound < 1.25 * result.total
