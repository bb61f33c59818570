"""Each step of a training curve is what a fit of that length predicts."""

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import SGDRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_bv import BVError, training_curve, validation_curve

from ..helpers import assert_same_terms, make_regression_data

X, y = make_regression_data()


class StagedDescent(RegressorMixin, BaseEstimator):
    """Gradient descent. With ``scales_rate``, the size of its steps depends on their number."""

    fit_count = 0

    def __init__(self, n_estimators=3, scales_rate=False):
        self.n_estimators = n_estimators
        self.scales_rate = scales_rate

    def fit(self, X, y):
        StagedDescent.fit_count += 1
        rate = 1 / self.n_estimators if self.scales_rate else 0.1
        self.path_ = [np.zeros(3)]
        for _ in range(self.n_estimators):
            self.path_.append(self.path_[-1] + rate * X.T @ (y - X @ self.path_[-1]) / len(y))
        return self

    def staged_predict(self, X):
        return (X @ weights for weights in self.path_[1:])

    def predict(self, X):
        return X @ self.path_[-1]


class RoundsDescent(StagedDescent):
    def __init__(self, rounds=3):
        self.rounds = rounds

    n_estimators = property(lambda self: self.rounds)
    scales_rate = False


class DescentWithUnusedMaxIter(RoundsDescent):
    def __init__(self, rounds=3, max_iter=100):
        self.rounds = rounds
        self.max_iter = max_iter


def assert_stages_match_refits(model, name, param_name_argument, **options):
    options |= {"fits": 10, "n_jobs": 1}
    refits = validation_curve(model, X, y, param_name=name, param_range=[2, 5, 9], **options)
    StagedDescent.fit_count = 0
    curve = training_curve(model, X, y, steps=[2, 5, 9], param_name=param_name_argument, **options)
    for actual, expected in zip(curve.results, refits.results, strict=True):
        assert_same_terms(actual, expected)


def test_stages_that_equal_refits_cost_two_more_fits():
    assert_stages_match_refits(StagedDescent(), "n_estimators", None)
    assert StagedDescent.fit_count == 12


def test_stages_that_differ_from_refits_are_not_used():
    assert_stages_match_refits(StagedDescent(scales_rate=True), "n_estimators", None)


def test_subclass_of_a_staged_classifier_gives_the_same_curve():
    class Booster(AdaBoostClassifier):
        pass

    actual, expected = (
        training_curve(model_class(), X, y > 0, steps=[1, 3], fits=10, n_jobs=1).results
        for model_class in (Booster, AdaBoostClassifier)
    )
    assert_same_terms(actual[1], expected[1])


def test_partial_fit_that_runs_to_convergence_is_refused():
    with pytest.raises(BVError, match="Pass param_name"):
        training_curve(MLPRegressor(solver="lbfgs"), X, y, steps=[1, 3])


def test_nonstandard_step_parameter_needs_param_name():
    assert_stages_match_refits(RoundsDescent(), "rounds", "rounds")
    with pytest.raises(BVError, match=r"has 3 stages, and steps go up to 9. Pass param_name"):
        training_curve(RoundsDescent(), X, y, steps=[2, 5, 9])
    with pytest.raises(BVError, match="max_iter doesn't count the model's steps"):
        training_curve(DescentWithUnusedMaxIter(), X, y, steps=[5, 9])


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_every_step_of_a_pipeline(routing):
    weights = np.random.default_rng(0).exponential(size=120) ** 2
    steps = StandardScaler(), SGDRegressor(shuffle=False, tol=None)
    params = {f"{name}__sample_weight": weights for name in ("standardscaler", "sgdregressor")}
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            params = {"sample_weight": weights}
            steps = [step.set_fit_request(sample_weight=True) for step in steps]
        assert_stages_match_refits(
            make_pipeline(*steps), "sgdregressor__max_iter", None, fit_params=params
        )
