"""Fits may not all start from the weights that the caller's model has, unless it is pretrained."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import Ridge, RidgeCV, SGDRegressor

from pytest_bv import BVError, validation_curve, variance_sources

from ...helpers import assert_same_terms, make_regression_data
from .examples import GradientDescent, Memorizer, X, labels, run_decompose, y

trained_sgd = SGDRegressor(random_state=0).fit(X, y)


class ThresholdClassifier(GradientDescent):
    def predict(self, X):
        return (X @ self.weights > 0).astype(int)


class FineTuner(BaseEstimator):
    def __init__(self, start):
        self.start = start

    def fit(self, X, y):
        self.model_ = GradientDescent(self.start.copy()).fit(X, y)
        self.start = self.model_.weights
        return self

    def predict(self, X):
        return self.model_.predict(X)


class RunningMean:
    label_sum = 0.0
    row_count = 0

    def fit(self, X, y):
        self.label_sum += y.sum()
        self.row_count += len(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.label_sum / self.row_count)


@pytest.mark.parametrize(
    "model",
    [
        GradientDescent(np.array([0.3, -0.2, 0.5])),
        GradientDescent().fit(X, y),
        GradientDescent().fit(X, y).fit,
        Memorizer().fit(X, y),
        RunningMean().fit(X, y),
        FineTuner(np.array([0.3, -0.2, 0.5])),
    ],
)
def test_weights_that_a_copy_keeps_are_refused(model):
    before = pickle.dumps(model)
    with pytest.raises(BVError, match=r"starts every fit from the weights.*pretrained=True"):
        run_decompose(model)
    assert pickle.dumps(model) == before


def test_weights_that_the_fit_copies_itself_are_refused():
    before = pickle.dumps(trained_sgd)
    with pytest.raises(BVError, match=r"starts every fit from the weights that its SGDRegressor"):
        run_decompose(lambda X, y: copy.deepcopy(trained_sgd).partial_fit(X, y))
    assert pickle.dumps(trained_sgd) == before


def test_initial_weights_of_a_classifier_are_refused():
    with pytest.raises(BVError, match="starts every fit from the weights"):
        run_decompose(ThresholdClassifier().fit(X, labels), labels, loss="zero_one")


def test_initial_weights_in_fit_params_are_refused():
    model = SGDRegressor(max_iter=1, tol=None)
    fit_params = {"coef_init": Ridge().fit(X, y).coef_}
    with pytest.raises(BVError, match=r"starts every fit from.*coef_init"):
        run_decompose(model, fit_params=fit_params)
    assert run_decompose(model, fit_params=fit_params, pretrained=True).total < 1.5


def test_variance_sources_refuses_initial_weights():
    with pytest.raises(BVError, match="starts every fit"):
        variance_sources(GradientDescent().fit(X, y), X, y)


def test_callers_memory_mapped_weights_are_never_written(tmp_path):
    path = tmp_path / "weights.npy"
    np.save(path, [0.3, -0.2, 0.5])
    saved_contents = path.read_bytes()

    class FileReader(GradientDescent):
        def fit(self, X, y):
            with (tmp_path / "observed").open("ab") as file:
                file.write(path.read_bytes())
            return super().fit(X, y)

    with pytest.raises(BVError, match="starts every fit from the weights"):
        run_decompose(FileReader(np.load(path, mmap_mode="r+")))
    # The first fit and the fit from NaN both saw the file as it was saved.
    assert (tmp_path / "observed").read_bytes() == 2 * saved_contents


def test_pretrained_starts_every_fit_from_the_models_weights():
    other_data = make_regression_data(seed=1)
    start = GradientDescent().fit(*other_data)
    expected = run_decompose(
        lambda X, y: GradientDescent(GradientDescent().fit(*other_data).weights).fit(X, y)
    )
    assert_same_terms(run_decompose(start, pretrained=True), expected)

    def fit_warm_model():
        return SGDRegressor(warm_start=True, max_iter=1, tol=None, random_state=0).fit(*other_data)

    expected = run_decompose(lambda X, y: fit_warm_model().fit(X, y))
    assert_same_terms(run_decompose(fit_warm_model(), pretrained=True), expected)
    options = {"param_name": "max_iter", "param_range": [1, 2], "fits": 10, "pretrained": True}
    assert_same_terms(validation_curve(fit_warm_model(), X, y, **options).results[0], expected)
    assert run_decompose(fit_warm_model()).total > 1.1 * expected.total


@pytest.mark.parametrize("trained", [trained_sgd, RidgeCV(np.logspace(-1, 1, 5)).fit(X, y)])
def test_clone_of_a_trained_model_is_allowed(trained):
    result = run_decompose(lambda X, y: clone(trained).fit(X, y))
    assert_same_terms(result, run_decompose(trained))
