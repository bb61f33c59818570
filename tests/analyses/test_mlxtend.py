"""On the same predictions, the plug-in estimates (``ddof=0``) equal mlxtend's."""

import numpy as np
import pytest
from hypothesis import assume, given

from pytest_bv import decompose_predictions, strategies

evaluate = pytest.importorskip("mlxtend.evaluate")


class ReplayEstimator:
    """Returns the next row of ``predictions`` from each call of `predict`."""

    def __init__(self, predictions):
        self.predictions = iter(predictions)

    def fit(self, X, y):
        return self

    def predict(self, X):
        return next(self.predictions)


def decompose_with_mlxtend(predictions, y, loss):
    """Return mlxtend's (total, bias, variance) for ``predictions`` of shape (fits, rows)."""
    X = np.zeros((len(y), 1))
    estimator = ReplayEstimator(predictions)
    return evaluate.bias_variance_decomp(estimator, X, y, X, y, loss, len(predictions))


@given(strategies.prediction_sets())
def test_squared_error_terms_match(case):
    result = decompose_predictions(case.predictions, case.y, ddof=0)
    expected = decompose_with_mlxtend(case.predictions, case.y, "mse")
    assert (result.total, result.bias, result.variance) == pytest.approx(expected, abs=1e-9)


@given(strategies.prediction_sets(loss="zero_one", max_points=4))
def test_domingos_terms_match_without_tied_votes(case):
    vote_counts = np.sort([np.bincount(labels, minlength=4) for labels in case.predictions.T])
    assume((vote_counts[:, -1] > vote_counts[:, -2]).all())
    result = decompose_predictions(case.predictions, case.y, loss="zero_one", ddof=0)
    total, bias, variance = decompose_with_mlxtend(case.predictions, case.y, "0-1_loss")
    actual = (result.total, result.domingos.bias, result.domingos.variance)
    assert actual == pytest.approx((total, bias, variance), abs=1e-12)
    assert result.domingos.net_variance == pytest.approx(total - bias, abs=1e-12)


def test_zero_one_terms_sum_to_total_unlike_mlxtend():
    predictions = np.array([[1], [0], [0]])
    y = np.array([1])
    result = decompose_predictions(predictions, y, loss="zero_one", ddof=0)
    assert (result.total, result.bias + result.variance) == pytest.approx((2 / 3, 2 / 3))
    _, bias, variance = decompose_with_mlxtend(predictions, y, "0-1_loss")
    assert bias + variance == pytest.approx(4 / 3)
