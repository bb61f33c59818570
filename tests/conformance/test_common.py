"""One set of checks, on a real model from each library."""

from collections.abc import Callable
from typing import NamedTuple

import catboost
import cloudpickle
import glum
import imblearn
import keras
import lightgbm
import numpy as np
import pandas as pd
import pygam
import pytest
import skorch
import skrub
import statsmodels.api as sm
import torch
import xgboost
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline

from pytest_bv import decompose, training_curve, validation_curve, variance_sources

from ..helpers import assert_same_terms, make_regression_data

pytestmark = pytest.mark.filterwarnings("ignore")

X, y = make_regression_data(200)
CURVED = X, 2 * np.sin(2 * X[:, 0]) + y / 3
SINGLE = np.float32(X), np.float32(y)[:, None]
SHOPS = pd.DataFrame(X, columns=list("abc")).assign(shop=np.where(X[:, 0] > 0, "north", "south"))
QUIET = {"verbose": 0, "allow_writing_files": False}


class Case(NamedTuple):
    """``build(value)`` is the model with ``parameter``, if it has one, set to that value."""

    build: Callable
    data: tuple = (X, y)
    random: bool = True
    parameter: str | None = None
    values: tuple = (3, 10)
    counts_steps: bool = True
    loss: str = "squared_error"


def train_torch_network(X, y):
    network = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    for _ in range(30):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(network(torch.as_tensor(X)), torch.as_tensor(y)).backward()
        optimizer.step()
    return Predictor(network)


class Predictor:
    def __init__(self, network):
        self.network = network

    def predict(self, X):
        return self.network(torch.as_tensor(X)).detach().numpy()


class Module(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))


def build_keras_network(X, y):
    network = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    network.compile(keras.optimizers.SGD(0.2), "mse")
    return network


def build_keras_wrapper(_):
    fit = {"epochs": 4, "batch_size": 80, "verbose": 0}
    return keras.wrappers.SKLearnRegressor(build_keras_network, fit_kwargs=fit)


CASES = {
    "catboost": Case(
        lambda n: catboost.CatBoostClassifier(n, depth=2, cat_features=["shop"], **QUIET),
        (SHOPS, (y > 0).astype(int)),
        parameter="iterations",
        loss="log_loss",
    ),
    "xgboost": Case(
        lambda n: xgboost.XGBRegressor(n_estimators=n, max_depth=2, subsample=0.7),
        parameter="n_estimators",
    ),
    "lightgbm": Case(
        lambda n: lightgbm.LGBMRegressor(n_estimators=n, extra_trees=True, verbose=-1),
        parameter="n_estimators",
    ),
    "imbalanced-learn": Case(
        lambda n: imblearn.pipeline.make_pipeline(
            imblearn.over_sampling.SMOTE(), GradientBoostingClassifier(n_estimators=n, max_depth=2)
        ),
        (X, (y > 1.5).astype(int)),
        parameter="gradientboostingclassifier__n_estimators",
        loss="log_loss",
    ),
    "pygam": Case(
        lambda lam: pygam.LinearGAM(pygam.s(0, n_splines=10) + pygam.l(1), lam=lam),
        CURVED,
        random=False,
        parameter="lam",
        values=(100, 1),
        counts_steps=False,
    ),
    "glum": Case(
        lambda alpha: glum.GeneralizedLinearRegressor(alpha=alpha),
        random=False,
        parameter="alpha",
        values=(1, 0.01),
        counts_steps=False,
    ),
    "statsmodels": Case(lambda _: lambda X, y: sm.GLM(y, X).fit(), random=False),
    "skrub": Case(
        lambda n: make_pipeline(
            skrub.TableVectorizer(), GradientBoostingRegressor(n_estimators=n, subsample=0.7)
        ),
        (SHOPS, y),
        parameter="gradientboostingregressor__n_estimators",
    ),
    "skorch": Case(
        lambda n: skorch.NeuralNetRegressor(
            Module, max_epochs=n, lr=0.1, train_split=None, verbose=0
        ),
        SINGLE,
        parameter="max_epochs",
    ),
    "torch": Case(lambda _: train_torch_network, SINGLE),
    "keras": Case(build_keras_wrapper, SINGLE),
}
every_library = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def run_decompose(case, model, **options):
    return decompose(model, *case.data, **{"loss": case.loss, "fits": 10, "n_jobs": 1, **options})


def cross_validate(case):
    X, y = case.data
    losses = []
    for train, test in RepeatedKFold(n_repeats=3, random_state=0).split(X):
        model = case.build(case.values[-1])
        X_train, X_test = (X.take(row_indices, axis=0) for row_indices in (train, test))
        fitted = getattr(model, "fit", model)(X_train, y[train])
        if isinstance(fitted, Predictor):
            fitted.network.eval()
        if case.loss == "log_loss":
            losses.append(log_loss(y[test], fitted.predict_proba(X_test)))
        else:
            losses.append(mean_squared_error(y[test], fitted.predict(X_test)))
    return np.mean(losses)


@every_library
def test_the_total_is_that_of_cross_validation_by_hand(case):
    keras.utils.set_random_seed(0)
    total = run_decompose(case, case.build(case.values[-1]), fits=30).total
    assert total == pytest.approx(cross_validate(case), rel=0.08)


@every_library
def test_one_seed_gives_the_same_numbers_and_the_model_is_unchanged(case):
    model = case.build(case.values[-1])
    results = []
    before = cloudpickle.dumps(model)
    for global_seed in (1, 2):
        keras.utils.set_random_seed(global_seed)
        results.append(run_decompose(case, model))
    assert_same_terms(*results)
    assert cloudpickle.dumps(model) == before
    assert run_decompose(case, model, seed=1).variance != results[0].variance


@every_library
def test_the_seed_has_a_share_where_the_model_is_random(case):
    model = case.build(case.values[-1])
    sources = variance_sources(model, *case.data, loss=case.loss, fits=10, n_jobs=1)
    assert sources.seed > 0.01 * sources.variance if case.random else sources.seed < 1e-12


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.parameter])
def test_curves_equal_refits(name):
    case = CASES[name]
    model = case.build(5)
    options = {"loss": case.loss, "fits": 10, "n_jobs": 1}
    curve_options = {"param_name": case.parameter, "param_range": case.values}
    curves = [validation_curve(model, *case.data, **curve_options, **options)]
    if case.counts_steps:
        curves.append(training_curve(model, *case.data, steps=case.values, **options))
    for index, value in enumerate(case.values):
        refit = run_decompose(case, case.build(value))
        for curve in curves:
            assert_same_terms(curve.results[index], refit, rel=1e-5)


@pytest.mark.parametrize("name", ["catboost", "xgboost", "lightgbm", "glum", "skorch", "keras"])
def test_fitted_model_starts_unfitted(name):
    case = CASES[name]
    fitted = case.build(case.values[-1]).fit(*case.data)
    assert_same_terms(run_decompose(case, fitted), run_decompose(case, case.build(case.values[-1])))
