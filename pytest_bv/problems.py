"""Ready-made problems whose truth is known.

Each function returns a `Problem` with ``n_train`` rows in each training set and ``n_test`` measured
rows. In each regression, ``noise`` is the variance of the Gaussian noise, and so equals the noise
term.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from ._errors import check_integer, check_non_negative
from ._resampling.problem import Problem
from ._types import Array

__all__ = ["blobs", "friedman1", "linear", "logistic", "sine"]

#: A sample's ``(X, y, truth)``.
type _Sample = tuple[Array, Array, Array]
#: A function of a generator and a row count that returns ``X`` and the mean of ``y`` at each row.
type _SignalSampler = Callable[[np.random.Generator, int], tuple[Array, Array]]


def sine(n_train: int = 100, *, noise: float = 0.1, n_test: int = 2000) -> Problem:
    """Return a regression on ``sin(2πx)``, with ``x`` uniform on [0, 1]."""
    return _build_regression(_draw_sine_signal, noise, n_train, n_test)


def linear(
    n_train: int = 100, *, n_features: int = 5, noise: float = 1.0, n_test: int = 2000
) -> Problem:
    """Return a regression on the sum of ``n_features`` standard normals, scaled to variance 1."""
    check_integer("n_features", n_features, 1)
    return _build_regression(partial(_draw_linear_signal, n_features), noise, n_train, n_test)


def friedman1(
    n_train: int = 200, *, n_features: int = 10, noise: float = 1.0, n_test: int = 2000
) -> Problem:
    """Return Friedman's first regression, a smooth function of five of ``n_features`` uniforms."""
    check_integer("n_features", n_features, 5)
    return _build_regression(partial(_draw_friedman1_signal, n_features), noise, n_train, n_test)


def logistic(
    n_train: int = 200,
    *,
    n_features: int = 5,
    strength: float = 2.0,
    intercept: float = 0.0,
    n_test: int = 2000,
) -> Problem:
    """Return a problem with classes 0 and 1, whose log odds are linear in ``n_features`` features.

    The log odds have a mean of ``intercept`` and a standard deviation of ``strength``. A negative
    ``intercept`` makes class 1 rare.
    """
    check_integer("n_features", n_features, 1)
    strength = check_non_negative("strength", strength)
    return Problem(partial(_draw_logistic_sample, n_features, strength, intercept), n_train, n_test)


def blobs(
    n_train: int = 200, *, n_classes: int = 3, radius: float = 1.5, n_test: int = 2000
) -> Problem:
    """Return a problem with ``n_classes`` equally likely classes, each a 2-D unit Gaussian.

    The class means are evenly spaced on a circle of the given ``radius``.
    """
    check_integer("n_classes", n_classes, 2)
    radius = check_non_negative("radius", radius)
    return Problem(partial(_draw_blobs_sample, n_classes, radius), n_train, n_test)


def _build_regression(
    draw_signal: _SignalSampler, noise: float, n_train: int, n_test: int
) -> Problem:
    """Return a problem whose labels are a signal plus Gaussian noise of variance ``noise``."""
    noise = check_non_negative("noise", noise)
    return Problem(partial(_draw_regression_sample, draw_signal, noise), n_train, n_test)


def _draw_regression_sample(
    draw_signal: _SignalSampler, noise: float, rng: np.random.Generator, n: int
) -> _Sample:
    """Draw ``n`` rows with ``draw_signal``, and add Gaussian noise of variance ``noise``."""
    X, truth = draw_signal(rng, n)
    return X, truth + rng.normal(scale=noise**0.5, size=n), truth


def _draw_sine_signal(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    """Return ``n`` rows of the features of `sine`, and their noiseless labels."""
    X = rng.uniform(size=(n, 1))
    return X, np.sin(2 * np.pi * X[:, 0])


def _draw_linear_signal(n_features: int, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    """Return ``n`` rows of the features of `linear`, and their noiseless labels."""
    X = rng.normal(size=(n, n_features))
    return X, X.sum(axis=1) / n_features**0.5


def _draw_friedman1_signal(
    n_features: int, rng: np.random.Generator, n: int
) -> tuple[Array, Array]:
    """Return ``n`` rows of the features of `friedman1`, and their noiseless labels."""
    X = rng.uniform(size=(n, n_features))
    x1, x2, x3, x4, x5 = X.T[:5]
    return X, 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5


def _draw_logistic_sample(
    n_features: int, strength: float, intercept: float, rng: np.random.Generator, n: int
) -> _Sample:
    """Return ``n`` rows of the features, labels and class probabilities of `logistic`."""
    X, signal = _draw_linear_signal(n_features, rng, n)
    probabilities = special.expit(strength * signal + intercept)
    y = (rng.uniform(size=n) < probabilities).astype(int)
    return X, y, np.column_stack([1 - probabilities, probabilities])


def _draw_blobs_sample(n_classes: int, radius: float, rng: np.random.Generator, n: int) -> _Sample:
    """Return ``n`` rows of the features, labels and class probabilities of `blobs`."""
    angles = 2 * np.pi * np.arange(n_classes) / n_classes
    class_means = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    y = rng.integers(n_classes, size=n)
    X = class_means[y] + rng.normal(size=(n, 2))
    # The means have equal norms, so the log posterior is `X @ mean` up to a constant.
    return X, y, special.softmax(X @ class_means.T, axis=1)
