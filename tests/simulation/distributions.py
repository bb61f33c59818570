"""Synthetic data distributions.

Each sampler is called as ``sample(rng, row_count)`` and returns ``(X, y)``.
"""

import numpy as np
from scipy import signal, special

#: Rows per group in `sample_grouped`.
GROUP_SIZE = 20


def sample_sine(rng, row_count):
    """Sample a noisy sine of one feature, which is uniform on [-1.7, 1.7]."""
    X = rng.uniform(-1.7, 1.7, size=(row_count, 1))
    return X, np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=row_count)


def sample_dense_linear(rng, row_count, feature_count=60):
    """Sample a linear target with equal coefficients, and unit signal and noise variance."""
    X = rng.normal(size=(row_count, feature_count))
    return X, X.sum(axis=1) / feature_count**0.5 + rng.normal(size=row_count)


def sample_dense_logistic(rng, row_count, feature_count):
    """Sample two classes whose log odds have an equal coefficient for every feature."""
    X = rng.normal(size=(row_count, feature_count))
    return X, _sample_labels(rng, 3 * X.sum(axis=1) / feature_count**0.5)


def sample_sparse_linear(rng, row_count, feature_count):
    """Sample a linear target of correlated features, of which eight are informative."""
    X = _sample_correlated_features(rng, row_count, feature_count)
    return X, _compute_sparse_signal(X) + 0.7 * rng.normal(size=row_count)


def sample_sparse_logistic(rng, row_count, feature_count):
    """Sample two classes from correlated features, of which eight are informative."""
    X = _sample_correlated_features(rng, row_count, feature_count)
    return X, _sample_labels(rng, 2 * _compute_sparse_signal(X))


def sample_three_features(rng, row_count):
    """Sample a target with a sine of the first feature and a product of the other two."""
    X = rng.uniform(-1.7, 1.7, size=(row_count, 3))
    return X, np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=row_count)


def sample_forty_features(rng, row_count):
    """Sample a linear target of 40 correlated features, of which ten are informative."""
    X = _sample_correlated_features(rng, row_count, 40)
    return X, X[:, :10] @ np.linspace(0.6, -0.3, 10) + 0.7 * rng.normal(size=row_count)


def sample_heavy_tailed_noise(rng, row_count):
    """Sample a target with Student's t noise (5 d.f.) whose scale grows with the first feature."""
    X = rng.uniform(-1.7, 1.7, size=(row_count, 5))
    noise_scale = 0.25 + 0.2 * (X[:, 0] + 1.7)
    return X, np.abs(X[:, 0]) + 0.6 * X[:, 1] + noise_scale * rng.standard_t(5, size=row_count)


def sample_balanced_classes(rng, row_count):
    """Sample two equally frequent classes from eight features, of which four are informative."""
    X = rng.normal(size=(row_count, 8))
    return X, _sample_labels(rng, X[:, :4].sum(axis=1))


def sample_imbalanced_classes(rng, row_count):
    """Sample two classes, with about one positive row in eight."""
    X = rng.normal(size=(row_count, 5))
    return X, _sample_labels(rng, 2 * X[:, 0] + 1.5 * X[:, 1] + 0.5 * X[:, 2] ** 2 - 4)


def sample_three_classes(rng, row_count):
    """Sample three equally frequent Gaussian classes in four dimensions."""
    y = rng.integers(3, size=row_count)
    return 1.6 * np.eye(4)[y] + rng.normal(size=(row_count, 4)), y


def sample_poisson_counts(rng, row_count):
    """Sample Poisson counts with a log-linear mean."""
    X = rng.uniform(-1.7, 1.7, size=(row_count, 4))
    return X, rng.poisson(np.exp(1.2 + 0.4 * X[:, 0] - 0.3 * X[:, 1])).astype(float)


def sample_gamma_amounts(rng, row_count):
    """Sample positive amounts from a gamma distribution of shape 4."""
    X = rng.uniform(-1.7, 1.7, size=(row_count, 4))
    return X, rng.gamma(4, np.exp(0.5 * X[:, 0] + 0.2 * X[:, 1] ** 2) / 4)


def sample_three_outputs(rng, row_count):
    """Sample three regression targets with different noise levels."""
    X = rng.normal(size=(row_count, 4))
    truth = np.column_stack([X[:, 0], np.tanh(X[:, 1] + X[:, 2]), X[:, 0] * X[:, 3] / 2])
    return X, truth + rng.normal(size=(row_count, 3)) * [0.3, 0.6, 1]


def sample_grouped(rng, row_count, feature_count=3):
    """Sample consecutive groups of `GROUP_SIZE` rows that share most feature and noise variance."""
    groups = np.arange(row_count) // GROUP_SIZE
    group_count = groups[-1] + 1
    group_features = rng.normal(size=(group_count, feature_count))
    X = group_features[groups] + 0.2 * rng.normal(size=(row_count, feature_count))
    group_noise = rng.normal(size=group_count)
    return X, X.sum(axis=1) + group_noise[groups] + 0.3 * rng.normal(size=row_count)


def sample_autoregressive(rng, row_count):
    """Sample a linear target whose three features and noise are stationary AR(0.9) series."""
    burn_in = 100
    innovations = rng.normal(size=(row_count + burn_in, 4)) * (1 - 0.9**2) ** 0.5
    columns = signal.lfilter([1], [1, -0.9], innovations, axis=0)[burn_in:]
    return columns[:, :3], columns.sum(axis=1)


def _sample_correlated_features(rng, row_count, feature_count):
    """Sample Gaussian features with a pairwise correlation of 0.2."""
    independent_part = 0.9 * rng.normal(size=(row_count, feature_count))
    return independent_part + 0.45 * rng.normal(size=(row_count, 1))


def _compute_sparse_signal(X):
    return X[:, :8] @ np.linspace(0.9, -0.5, 8)


def _sample_labels(rng, log_odds):
    """Sample a label of 0 or 1 for each entry of ``log_odds``."""
    return (rng.uniform(size=len(log_odds)) < special.expit(log_odds)).astype(int)
