"""Other libraries' models, against the same fits made by hand."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from pytest_bv import decompose, training_curve, validation_curve, variance_sources

from ..helpers import assert_same_terms, make_classification_data, make_regression_data

pd, xgboost, lightgbm = (pytest.importorskip(name) for name in ("pandas", "xgboost", "lightgbm"))
sm = pytest.importorskip("statsmodels.api")

XGB = {"n_estimators": 20, "max_depth": 2, "n_jobs": 1, "enable_categorical": True}
LGBM = {"n_estimators": 20, "num_leaves": 4, "n_jobs": 1, "verbose": -1, "min_data_per_group": 5}


def make_shop_data(row_count, seed):
    X, y = make_regression_data(row_count, seed=seed)
    shop = np.arange(row_count) % 6
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        shop=pd.Categorical.from_codes(shop, list("uvwxyz"))
    )
    return frame, y + 3 * (shop % 2)


X_VALIDATION, Y_VALIDATION = make_shop_data(60, seed=1)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (
            xgboost.XGBRegressor(**XGB, early_stopping_rounds=2),
            {"eval_set": [(X_VALIDATION, Y_VALIDATION)], "verbose": False},
        ),
        (
            lightgbm.LGBMRegressor(**LGBM),
            {
                "eval_X": X_VALIDATION,
                "eval_y": Y_VALIDATION,
                "callbacks": [lightgbm.early_stopping(2, verbose=False)],
            },
        ),
    ],
)
def test_boosters_support_categories_and_early_stopping(model, params):
    result = decompose(model, *make_shop_data(200, seed=0), fit_params=params, fits=22)
    expected = decompose(
        lambda X, y: clone(model).fit(X, y, **params), *make_shop_data(200, seed=0), fits=22
    )
    assert_same_terms(result, expected)
    assert result.total < 3.25  # The lowest loss of a model that ignores the shop.


@pytest.mark.parametrize("loss", ["zero_one", "log_loss"])
def test_xgboost_supports_a_rare_class(loss):
    X, y = make_classification_data(class_count=2)
    y = 2 * y
    y[:2] = 1
    result = decompose(xgboost.XGBClassifier(**XGB), X, y, loss=loss, fits=30)
    assert not result.notes
    assert result.by_class[1].total > 2 * result.by_class[2].total


def test_a_class_that_xgboost_misses_is_named():
    X, y = make_classification_data(class_count=2)
    with pytest.raises(ValueError, match="Invalid classes") as caught:
        decompose(xgboost.XGBClassifier(**XGB), X, np.where(np.arange(120) == 0, 1, 2 * y))
    assert "no row of class 1" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(**XGB, subsample=0.5),
        lightgbm.LGBMRegressor(**LGBM, subsample=0.5, subsample_freq=1),
    ],
)
def test_unset_booster_seed_varies_between_fits(model):
    assert variance_sources(model, *make_regression_data(), fits=10).seed > 0.01


@pytest.mark.parametrize("model", [xgboost.XGBClassifier(**XGB), lightgbm.LGBMClassifier(**LGBM)])
def test_steps_read_from_one_fit_equal_refits(model):
    X, y = make_classification_data(200)
    data = (pd.DataFrame(X, columns=list("abc")), y)
    options = {"loss": "brier", "fits": 10}
    staged = training_curve(model, *data, steps=[1, 5, 30], **options)
    refitted = validation_curve(
        model, *data, param_name="n_estimators", param_range=[1, 5, 30], **options
    )
    for actual, expected in zip(staged.results, refitted.results, strict=True):
        assert_same_terms(actual, expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore:Found `num_iterations`")
def test_lightgbm_steps_override_a_parameter_alias():
    aliased, plain = (
        training_curve(
            lightgbm.LGBMRegressor(**LGBM, **extra_params),
            *make_regression_data(),
            steps=[2, 30],
            fits=10,
        )
        for extra_params in ({"num_iterations": 2}, {})
    )
    assert_same_terms(aliased.results[-1], plain.results[-1])
    refitted = lightgbm.LGBMRegressor(**LGBM).set_params(n_estimators=30)
    assert_same_terms(plain.results[-1], decompose(refitted, *make_regression_data(), fits=10))


@pytest.mark.parametrize(
    ("model_class", "settings", "name", "alias"),
    [
        (lightgbm.LGBMRegressor, LGBM, "reg_lambda", "lambda_l2"),
        (lightgbm.LGBMRegressor, LGBM, "min_child_samples", "min_data_in_leaf"),
        (xgboost.XGBRegressor, XGB, "gamma", "min_split_loss"),
        (xgboost.XGBRegressor, XGB, "reg_lambda", "lambda"),
    ],
)
def test_validation_curve_overrides_a_parameter_alias(model_class, settings, name, alias):
    X, y = make_regression_data()
    settings = settings | {"n_estimators": 3}
    model = make_pipeline(model_class(**settings, **{alias: 5}))
    param_name = f"{model.steps[0][0]}__{name}"
    curve = validation_curve(model, X, y, param_name=param_name, param_range=[1, 30], fits=10)
    expected = decompose(model_class(**settings, **{name: 30}), X, y, fits=10)
    assert_same_terms(curve.results[1], expected)
    assert curve.results[0].total != pytest.approx(expected.total, rel=0.01)


def test_statsmodels_matches_scikit_learn():
    X, y = make_regression_data()
    design = sm.add_constant(pd.DataFrame(X, index=np.arange(120)[::-1]))
    result = decompose(lambda X, y: sm.OLS(y, X).fit(), design, y, fits=30)
    assert_same_terms(result, decompose(LinearRegression(), X, y, fits=30))
    labels = make_classification_data()[1]
    options = {"loss": "log_loss", "fits": 30}
    result = decompose(lambda X, y: sm.Logit(y, X).fit(disp=0), design, labels, **options)
    assert_same_terms(
        result, decompose(LogisticRegression(C=1e9, tol=1e-10), X, labels, **options), rel=1e-4
    )
