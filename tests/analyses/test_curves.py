"""Validation, learning and training curves, and the assertions on their trends."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import (
    BVError,
    LimitExceeded,
    Problem,
    Unresolved,
    decompose,
    learning_curve,
    problems,
    training_curve,
    validation_curve,
)

from ..helpers import (
    assert_same_terms,
    get_terms,
    make_classification_data,
    make_recording_trainer,
    make_regression_data,
)


def assert_trends(curve, rising_term, falling_term):
    """Assert both trends, and that each opposite assertion fails and shows the curve's table."""
    curve.assert_rises(rising_term)
    curve.assert_falls(falling_term)
    table_pattern = rf"{curve.parameter} +bias.*best"
    with pytest.raises(
        LimitExceeded, match=rf"(?s)false that {rising_term} falls.*{table_pattern}"
    ):
        curve.assert_falls(rising_term)
    with pytest.raises(
        LimitExceeded, match=rf"(?s)false that {falling_term} rises.*{table_pattern}"
    ):
        curve.assert_rises(falling_term)


def test_regularization_raises_bias_and_lowers_variance():
    problem = problems.linear(30, n_features=15, n_test=500)
    curve = validation_curve(
        Ridge(), problem, param_name="alpha", param_range=np.logspace(-1, 3, 5), fits=60
    )
    assert_trends(curve, rising_term="bias", falling_term="variance")
    # For this problem's coefficients, the optimal alpha is the number of features.
    assert curve.best == 10
    curve.assert_near_best(10)
    with pytest.raises(
        LimitExceeded, match=r"total at alpha=0\.1 is within 5% of the least, at 10"
    ):
        curve.assert_near_best(0.1)
    for assert_trend in (curve.assert_rises, curve.assert_falls):
        with pytest.raises(LimitExceeded, match="goes the other way between"):
            assert_trend("total")


def test_ridge_on_fixed_design_matches_closed_form():
    design, _ = make_regression_data(40, feature_count=8)
    truth = design @ np.linspace(-1, 1, 8)

    def sample_labels(rng, row_count):
        return design, truth + rng.normal(size=row_count), truth

    alphas = [0.1, 10, 100]
    model = Ridge(fit_intercept=False)
    curve = validation_curve(
        model, Problem(sample_labels, 40, 40), param_name="alpha", param_range=alphas, fits=500
    )
    for alpha, result in zip(alphas, curve.results, strict=True):
        hat_matrix = design @ np.linalg.solve(design.T @ design + alpha * np.eye(8), design.T)
        mean_residuals = truth - hat_matrix @ truth
        assert result.variance == pytest.approx((hat_matrix**2).sum() / 40, rel=0.07)
        assert result.bias == pytest.approx((mean_residuals**2).mean(), rel=0.07, abs=0.002)


def test_variance_falls_with_training_size():
    problem = problems.linear(80, n_features=3, n_test=1000)
    curve = learning_curve(
        LinearRegression(fit_intercept=False), problem, train_sizes=[0.25, 40, 1.0], fits=400
    )
    assert curve.values == tuple(result.n_train for result in curve.results) == (20, 40, 80)
    assert [result.variance for result in curve.results] == pytest.approx(
        [3 / 16, 3 / 36, 3 / 76], rel=0.17
    )
    curve.assert_falls("variance")
    with pytest.raises(LimitExceeded, match="false that variance rises"):
        curve.assert_rises("variance")


def test_learning_curve_on_data_set_is_calibrated_at_each_size():
    X, y = make_regression_data(1000, feature_count=10)
    curve = learning_curve(LinearRegression(), X, y, train_sizes=[60, 300, 800], fits=250)
    assert [result.variance for result in curve.results] == pytest.approx(
        [11 / 48, 11 / 288, 11 / 788], rel=0.2
    )


def test_best_tree_depth_increases_with_training_size():
    options = {"param_name": "max_depth", "param_range": [2, 3, 4, 5, 6, 8], "fits": 20}
    small_curve = validation_curve(DecisionTreeRegressor(), problems.sine(100), **options)
    large_curve = validation_curve(DecisionTreeRegressor(), problems.sine(5000), **options)
    assert small_curve.best < large_curve.best


def test_learning_curve_training_sets_are_nested():
    calls = []
    row_ids = np.arange(100.0)
    train = make_recording_trainer(calls)
    learning_curve(train, row_ids[:, None], row_ids + 0.5, train_sizes=[20, 50], fits=10, n_jobs=1)
    training_ids = [set(call[0]) for call in calls[:10]]
    assert [len(ids) for ids in training_ids] == [20, 50] * 5
    for small_ids, large_ids in zip(training_ids[::2], training_ids[1::2], strict=True):
        assert small_ids < large_ids


def test_learning_curve_is_unbiased_when_sampler_sorts_rows():
    def sample_sorted_labels(rng, row_count):
        y = np.sort(rng.normal(size=row_count))
        return rng.normal(size=(row_count, 1)), y, np.zeros(row_count)

    problem = Problem(sample_sorted_labels, 40, n_test=50)
    curve = learning_curve(DummyRegressor(), problem, train_sizes=[10, 40], fits=400)
    variances = [result.variance for result in curve.results]
    assert variances == pytest.approx([1 / 10, 1 / 40], rel=0.25)
    assert curve.results[0].bias < 0.01


def test_boosting_rounds_lower_bias_and_raise_variance():
    curve = training_curve(
        GradientBoostingRegressor(), problems.sine(60, n_test=300), steps=[1, 10, 100], fits=20
    )
    assert_trends(curve, rising_term="variance", falling_term="bias")
    first, _, last = curve.results
    assert first.bias > first.variance
    assert last.variance > last.bias


@pytest.mark.parametrize(
    ("model", "param_name", "make_data"),
    [
        (GradientBoostingRegressor(), "n_estimators", make_regression_data),
        (
            HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=1, tol=0.5),
            "max_iter",
            make_regression_data,
        ),
        (
            make_pipeline(StandardScaler(), AdaBoostClassifier()),
            "adaboostclassifier__n_estimators",
            make_classification_data,
        ),
        (
            make_pipeline(StandardScaler(), SGDRegressor(shuffle=False, tol=None)),
            "sgdregressor__max_iter",
            make_regression_data,
        ),
        (SGDClassifier(shuffle=False, tol=None), "max_iter", make_classification_data),
        (RandomForestRegressor(), "n_estimators", make_regression_data),
        (SGDClassifier(class_weight="balanced", tol=None), "max_iter", make_classification_data),
    ],
)
def test_training_curve_equals_refitting_at_each_step(model, param_name, make_data):
    X, y = make_data()
    steps = [1, 3, 8]
    staged = training_curve(model, X, y, steps=steps, param_name=param_name, fits=10)
    refitted = validation_curve(model, X, y, param_name=param_name, param_range=steps, fits=10)
    assert len(staged.results) == len(steps)
    for actual, expected in zip(staged.results, refitted.results, strict=True):
        assert get_terms(actual) == pytest.approx(get_terms(expected))


@pytest.mark.parametrize(
    "model", [MLPClassifier(learning_rate_init=0.02), MultiOutputClassifier(SGDClassifier())]
)
def test_training_curve_supports_multilabel_partial_fit(model):
    X, _ = make_regression_data()
    curve = training_curve(model, X, (X[:, :2] > 0).astype(int), steps=[1, 10], fits=10)
    assert curve.results[-1].total < 0.15


def test_staged_model_is_fitted_once_per_training_set(monkeypatch):
    fit_count = 0
    original_fit = GradientBoostingRegressor.fit

    def count_fit(self, X, y):
        nonlocal fit_count
        fit_count += 1
        return original_fit(self, X, y)

    monkeypatch.setattr(GradientBoostingRegressor, "fit", count_fit)
    X, y = make_regression_data()
    curve = training_curve(GradientBoostingRegressor(), X, y, steps=range(1, 6), fits=22, n_jobs=1)
    assert fit_count == 22
    expected = decompose(GradientBoostingRegressor(n_estimators=3), X, y, fits=22)
    assert_same_terms(curve.results[2], expected)


def test_insignificant_trend_raises_unresolved(diabetes):
    curve = validation_curve(
        DecisionTreeRegressor(), *diabetes, param_name="random_state", param_range=[0, 1], fits=30
    )
    with pytest.raises(Unresolved, match="variance rises as random_state"):
        curve.assert_rises("variance")
    with pytest.raises(BVError, match="one of the curve's"):
        curve.assert_near_best(2)


@pytest.mark.parametrize(
    ("curve_function", "options", "message"),
    [
        (
            validation_curve,
            {"param_name": "n_neighbours", "param_range": [1, 2]},
            "Maybe you meant 'n_neighbors'",
        ),
        (validation_curve, {"param_name": "p", "param_range": [1]}, "two values or more"),
        (learning_curve, {"train_sizes": [50, 100]}, "counts from 1 to 96"),
        (learning_curve, {"train_sizes": [0.5, 1.5]}, "fractions in"),
        (learning_curve, {"train_sizes": [0.5, 48]}, "different sizes"),
        (training_curve, {"steps": [1, 2]}, "Pass param_name"),
        (training_curve, {"steps": [2, 1]}, "must increase"),
        (training_curve, {"steps": [0, 1]}, "each of steps must be"),
    ],
)
def test_invalid_arguments_raise(curve_function, options, message):
    with pytest.raises(BVError, match=message):
        curve_function(KNeighborsRegressor(), *make_regression_data(), **options)
