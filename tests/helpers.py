"""Data generators, training functions and assertions that several test modules share."""

import numpy as np
import pytest

#: The diagnostic fits that decide whether a model reads row order.
ROW_ORDER_FIT_COUNT = 3


def get_terms(result):
    """Return the bias, variance, noise (0 if unknown) and total of the decomposition ``result``."""
    return [result.bias, result.variance, result.noise or 0, result.total]


def assert_same_terms(actual, expected, rel=1e-9):
    """Assert that two decompositions agree to ``rel`` of the total, and have nonzero variance."""
    assert get_terms(actual) == pytest.approx(
        get_terms(expected), rel=rel, abs=rel * expected.total
    )
    assert expected.variance > 0


def make_regression_data(row_count=120, feature_count=3, seed=0):
    """Return standard normal ``X``, and ``y`` as its row sums plus standard normal noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, feature_count))
    return X, X.sum(axis=1) + rng.normal(size=row_count)


def make_classification_data(row_count=120, class_count=2, seed=0):
    """Return `make_regression_data` with ``y`` binned by rank into classes of equal size."""
    X, scores = make_regression_data(row_count, seed=seed)
    ranks = scores.argsort().argsort()
    return X, ranks * class_count // row_count


def fit_mean_model(X, y):
    """Return a prediction function that predicts the mean of ``y`` for every row."""
    mean = np.mean(y)
    return lambda X: np.full(len(X), mean)


def make_recording_trainer(calls):
    """Return a training function whose model appends a tuple to ``calls`` for each prediction.

    The tuple holds the first column of the training rows, the first column of the predicted rows,
    and the training labels. On a series, the first `ROW_ORDER_FIT_COUNT` are of diagnostic fits.
    """

    def train(X, y):
        def predict(X_test):
            calls.append((np.asarray(X)[:, 0], np.asarray(X_test)[:, 0], np.asarray(y)))
            return np.full(len(X_test), np.sort(y, axis=0)[len(y) // 2])

        return predict

    return train
