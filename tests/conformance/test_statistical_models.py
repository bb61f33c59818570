"""pyGAM, glum, statsmodels and imbalanced-learn."""

import glum
import numpy as np
import pygam
import pytest
import statsmodels.api as sm
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.preprocessing import StandardScaler

from pytest_bv import decompose, training_curve, validation_curve

from ..helpers import assert_same_terms, make_regression_data

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("fitted", [False, True])
def test_a_gam_keeps_its_terms(fitted):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 2))
    y = 2 * np.sin(6 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, 400)
    model = pygam.LinearGAM(pygam.s(0) + pygam.s(1))
    total = decompose(model.fit(X, -y) if fitted else model, X, y, fits=10).total
    assert total == pytest.approx(0.3**2, rel=0.2)


def train_poisson_glm(X, y, **params):
    return sm.GLM(y, X, sm.families.Poisson(), **params).fit()


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (glum.GeneralizedLinearRegressor(family="poisson"), "offset"),
        (train_poisson_glm, "offset"),
        (train_poisson_glm, "exposure"),
        (pygam.PoissonGAM(pygam.l(0)), "exposure"),
    ],
)
def test_an_exposure_reaches_the_prediction(model, key, counts):
    X, y, exposure = counts
    params = {key: np.log(exposure) if key == "offset" else exposure}
    total = decompose(model, X, y, loss="poisson", fit_params=params, fits=10).total
    assert total == pytest.approx(1.05, abs=0.12)


def test_weights_do_not_scale_glums_predictions():
    X, y = make_regression_data()
    model = glum.GeneralizedLinearRegressor()
    weights = {"sample_weight": np.full(120, 5.0)}
    weighted = decompose(model, X, y, fit_params=weights, fits=10)
    assert_same_terms(weighted, decompose(model, X, y, fits=10))


@pytest.mark.parametrize("minority", [8, 12])
def test_smote_works_with_few_rows_of_a_class(minority):
    X, score = make_regression_data(150)
    y = score.argsort().argsort() < minority
    model = make_pipeline(SMOTE(), LogisticRegression())
    np.random.seed(0)
    folds = RepeatedStratifiedKFold(n_repeats=10, random_state=0)
    expected = 1 - cross_val_score(model, X, y, cv=folds).mean()
    for seed in range(3):
        assert decompose(model, X, y, fits=100, seed=seed).total == pytest.approx(
            expected, rel=0.15
        )


def test_passes_over_resampled_rows_equal_refits():
    X, score = make_regression_data(200)
    model = make_pipeline(StandardScaler(), SMOTE(), SGDClassifier(shuffle=False, tol=None))
    curve = training_curve(model, X, score > 1, steps=[1, 4], fits=10)
    curve_options = {"param_name": "sgdclassifier__max_iter", "param_range": [1, 4]}
    refits = validation_curve(model, X, score > 1, **curve_options, fits=10)
    for actual, expected in zip(curve.results, refits.results, strict=True):
        assert_same_terms(actual, expected)
