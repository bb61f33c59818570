"""CatBoost, XGBoost and LightGBM: steps, offsets, queries, threads and continued training."""

import catboost
import lightgbm
import numpy as np
import psutil
import pytest
import xgboost
from scipy.special import expit
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from pytest_bv import BVError, decompose, training_curve, validation_curve, variance_sources

from ..helpers import assert_same_terms, make_regression_data

pytestmark = pytest.mark.filterwarnings("ignore")

X, y = make_regression_data(300)
OPTIONS = {"fits": 10, "n_jobs": 1}


def build_catboost(model_class=catboost.CatBoostRegressor, **params):
    return model_class(
        **{"iterations": 10, "depth": 3, **params}, verbose=0, allow_writing_files=False
    )


def build_lightgbm(model_class=lightgbm.LGBMRegressor, **params):
    return model_class(**{"n_estimators": 10, "num_leaves": 4, "verbose": -1, **params})


def build_xgboost(model_class=xgboost.XGBRegressor, **params):
    return model_class(**{"n_estimators": 10, "max_depth": 2, **params})


@pytest.mark.parametrize(
    ("model", "name", "params"),
    [
        (build_catboost(), "iterations", {}),
        (build_catboost(learning_rate=0.1), "iterations", {}),
        (build_catboost(learning_rate=0.1, model_shrink_rate=0.5), "iterations", {}),
        (build_lightgbm(boosting="dart"), "n_estimators", {}),
        (build_xgboost(rate_drop=0.3), "n_estimators", {}),
        (
            build_xgboost(early_stopping_rounds=20, learning_rate=1),
            "n_estimators",
            {"eval_set": [make_regression_data(30, seed=1)], "verbose": False},
        ),
    ],
)
def test_steps_equal_refits(model, name, params):
    options = {**OPTIONS, "fit_params": params}
    curve = training_curve(model, X, y, steps=[5, 12, 30], **options)
    refits = validation_curve(model, X, y, param_name=name, param_range=[5, 12, 30], **options)
    for actual, expected in zip(curve.results, refits.results, strict=True):
        assert_same_terms(actual, expected, rel=1e-5)


def test_a_catboost_parameter_that_is_unset_can_be_varied():
    model = catboost.CatBoostRegressor(10, verbose=0, allow_writing_files=False)
    curve = validation_curve(model, X, y, param_name="depth", param_range=[1, 3], **OPTIONS)
    assert_same_terms(curve.results[1], decompose(build_catboost(), X, y, **OPTIONS))
    with pytest.raises(BVError, match="Maybe you meant 'depth'"):
        validation_curve(model, X, y, param_name="dept", param_range=[1, 3])


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (build_xgboost(objective="count:poisson", n_estimators=40), "base_margin"),
        (build_lightgbm(objective="poisson", n_estimators=60), "init_score"),
        (build_catboost(loss_function="Poisson", iterations=40, learning_rate=0.02), "baseline"),
    ],
)
def test_an_exposure_reaches_the_prediction(model, key, counts):
    """A model that is near the truth has a deviance a little over 1."""
    X, y, exposure = counts
    options = {"loss": "poisson", "fit_params": {key: np.log(exposure)}, **OPTIONS}
    result = decompose(model, X, y, **options)
    assert 1 < result.total < 1.5
    steps = [5, model.get_params().get("n_estimators", 40)]
    assert_same_terms(
        training_curve(model, X, y, steps=steps, **options).results[1], result, rel=1e-5
    )


@pytest.mark.parametrize("loss", ["log_loss", "zero_one"])
def test_init_score_reaches_a_classifiers_prediction(loss):
    labels = (y > 0).astype(int)
    score = 2 * X[:, 0]

    def train_by_hand(X, y):
        model = build_lightgbm(lightgbm.LGBMClassifier).fit(X, y, init_score=2 * X[:, 0])

        def predict(X):
            probabilities = expit(model.predict(X, raw_score=True) + 2 * X[:, 0])
            return probabilities if loss == "log_loss" else (probabilities > 0.5).astype(int)

        return predict

    model = build_lightgbm(lightgbm.LGBMClassifier)
    options = {"loss": loss, **OPTIONS}
    result = decompose(model, X, labels, fit_params={"init_score": score}, **options)
    assert_same_terms(result, decompose(train_by_hand, X, labels, **options))


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (build_lightgbm(lightgbm.LGBMRanker, random_state=0), "group"),
        (build_xgboost(xgboost.XGBRanker, random_state=0), "qid"),
        (build_catboost(catboost.CatBoostRanker, random_seed=0), "group_id"),
    ],
)
def test_a_ranker_is_given_its_queries(model, key):
    queries = np.arange(300) % 30
    grades = np.digitize(y, [0, 2])

    def train_by_hand(X, y, query):
        order = np.argsort(query, kind="stable")
        query_argument = np.unique(query, return_counts=True)[1] if key == "group" else query[order]
        return clone(model).fit(X[order], y[order], **{key: query_argument})

    options = {"groups": queries, "loss": "squared_error", **OPTIONS}
    expected = decompose(train_by_hand, X, grades, fit_params={"query": queries}, **options)
    assert_same_terms(decompose(model, X, grades, **options), expected)
    with pytest.raises(BVError, match="Pass each row's query as groups="):
        decompose(model, X, grades, loss="squared_error", fit_params={"group": [10] * 30})


@pytest.mark.parametrize(
    "build",
    [
        lambda n: build_lightgbm(data_sample_strategy="goss", learning_rate=0.5, n_jobs=n),
        lambda n: build_lightgbm(use_quantized_grad=True, n_jobs=n),
        lambda n: (
            lambda X, y: build_lightgbm(boosting="goss", learning_rate=0.5, n_jobs=n).fit(X, y)
        ),
        lambda n: xgboost.XGBRegressor(booster="gblinear", n_estimators=5, n_jobs=n),
        lambda n: build_xgboost(subsample=0.5, n_jobs=n),
        lambda n: build_catboost(subsample=0.5),
        lambda n: build_xgboost(subsample=0.5, sampling_method="gradient_based", n_jobs=n),
    ],
)
def test_threads_do_not_change_the_numbers(build, monkeypatch):
    monkeypatch.setattr("pytest_bv._fitting.multithreading._MIN_REMAINING_SECONDS", 0)
    results = []
    for count in (1, 2):
        with threadpool_limits(count):
            results.append(decompose(build(count), *make_regression_data(5000), **OPTIONS))
    assert_same_terms(*results)


@pytest.mark.parametrize("is_in_function", [False, True])
def test_lightgbm_respects_the_thread_limit(is_in_function, monkeypatch):
    """OpenMP starts a thread for each one that a fit asks for, and keeps it."""
    model = build_lightgbm(n_jobs=64)
    process = psutil.Process()
    if not is_in_function:
        monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", str(psutil.cpu_count()))
    before = process.num_threads()
    decompose((lambda X, y: clone(model).fit(X, y)) if is_in_function else model, X, y, **OPTIONS)
    assert process.num_threads() <= before


@pytest.mark.parametrize(
    ("build", "key"),
    [(build_xgboost, "xgb_model"), (build_lightgbm, "init_model"), (build_catboost, "init_model")],
)
def test_training_that_continues_from_another_model_is_refused(build, key):
    trained = build().fit(X, y)
    with pytest.raises(BVError, match="already trained"):
        decompose(build(), X, y, fit_params={key: trained}, **OPTIONS)
    with pytest.raises(BVError, match="already trained"):
        decompose(lambda X, y: build().fit(X, y, **{key: trained}), X, y, **OPTIONS)
    tuned = decompose(build(), X, y, fit_params={key: trained}, pretrained=True, **OPTIONS)
    assert tuned.total < decompose(build(), X, y, **OPTIONS).total


def test_refitting_the_leaves_of_a_trained_booster_is_refused():
    old = build_lightgbm().fit(X, y).booster_
    with pytest.raises(BVError, match="already trained Booster"):
        decompose(lambda X, y: old.refit(X, y), X, y, **OPTIONS)


def test_early_stopping_callback_is_reset():
    def build():
        return xgboost.XGBRegressor(max_depth=2, callbacks=[xgboost.callback.EarlyStopping(2)])

    params = {"eval_set": [make_regression_data(seed=1)], "verbose": False}
    fitted, fresh = (
        decompose(model, X, y, fit_params=params, **OPTIONS)
        for model in (build().fit(X, y, **params), build())
    )
    assert_same_terms(fitted, fresh)


def test_booster_shared_between_fits_is_refused():
    booster = None

    def train(X, y):
        nonlocal booster
        booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y), 3, init_model=booster)
        return booster

    with pytest.raises(BVError, match="fits share one Booster"):
        decompose(train, X, y, **OPTIONS)


def build_catboost_base(**params):
    settings = {"iterations": 10, "depth": 3, "verbose": 0, "allow_writing_files": False}
    return catboost.CatBoost(settings | {"loss_function": "RMSE"} | params)


def test_catboost_base_class_is_seeded_like_its_regressor():
    options = {"loss": "squared_error", **OPTIONS}
    expected = variance_sources(build_catboost(), X, y, **options).seed
    assert expected > 0.01
    assert variance_sources(build_catboost_base(), X, y, **options).seed == pytest.approx(expected)
    assert variance_sources(build_catboost_base(random_seed=1), X, y, **options).seed == 0


@pytest.mark.parametrize("build", [build_catboost, build_catboost_base])
@pytest.mark.parametrize(
    ("name", "alias", "values"),
    [("l2_leaf_reg", "reg_lambda", [1, 300]), ("loss_function", "objective", ["RMSE", "MAE"])],
)
def test_catboost_validation_curve_overrides_a_parameter_alias(build, name, alias, values):
    options = {"loss": "squared_error", **OPTIONS}
    model = build(**{alias: values[0]})
    curve = validation_curve(model, X, y, param_name=name, param_range=values, **options)
    assert_same_terms(curve.results[1], decompose(build(**{name: values[1]}), X, y, **options))
    assert curve.results[0].total != pytest.approx(curve.results[1].total, rel=0.001)
