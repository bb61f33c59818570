"""Simulation of ``noise="estimate"`` on data whose true noise is known."""

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from pytest_bv import decompose, problems


def _sample_sparse_nonlinear(rng, row_count):
    """Sample 25 features, of which four enter through a sine, an absolute value and a product."""
    X = rng.normal(size=(row_count, 25))
    truth = 2 * np.sin(1.5 * X[:, 0]) + 1.5 * np.abs(X[:, 1]) + X[:, 2] * (X[:, 3] > 0)
    return X, truth + rng.normal(size=row_count), truth


#: Each is called as ``sample(rng, row_count)``, and returns ``(X, y, truth)``.
NOISE_SAMPLERS = {
    "sine": problems.sine().sample,
    "linear": problems.linear().sample,
    "friedman1": problems.friedman1().sample,
    "logistic": problems.logistic().sample,
    "blobs": problems.blobs().sample,
    "4 features of 25": _sample_sparse_nonlinear,
}


def compute_noise_bound_ratio(name, repeat_count, seed):
    """Return ``noise_bound`` / true noise on 2,000 rows from ``NOISE_SAMPLERS[name]``.

    Each distinct row occurs ``repeat_count`` times among the 2,000.
    """
    X, y, truth = NOISE_SAMPLERS[name](np.random.default_rng(seed), 2000 // repeat_count)
    if truth.ndim > 1:
        model = DummyClassifier()
        noise = (1 - (truth**2).sum(axis=1)).mean() / 2
    else:
        model = DummyRegressor()
        noise = ((y - truth) ** 2).mean()
    row_indices = np.repeat(np.arange(len(y)), repeat_count)
    result = decompose(model, X[row_indices], y[row_indices], noise="estimate", fits=10, n_jobs=1)
    return result.noise_bound / noise
