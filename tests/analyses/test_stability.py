"""Churn and instability, against closed forms and against their definitions."""

import pickle

import numpy as np
import pytest
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_bv import BVError, Problem, decompose, decompose_predictions, validation_curve


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_cancer(cancer):
    """The first 100 rows and 2 features of the breast cancer data."""
    X, y = cancer
    return X[:100, :2], y[:100]


def sample_linear_data(rng, row_count):
    X = rng.normal(size=(row_count, 1))
    return X, 3 + X[:, 0] + rng.normal(size=row_count)


class MeanThresholdClassifier:
    """Its logit is the feature minus its training mean. `predict` thresholds that at 1, not 0."""

    def fit(self, X, y):
        self.feature_mean = X.mean()
        return self

    def predict_proba(self, X):
        return special.expit(X[:, 0] - self.feature_mean)

    def predict(self, X):
        return (X[:, 0] - self.feature_mean > 1).astype(int)


class FailingProbabilityClassifier(LogisticRegression):
    def predict_proba(self, X):
        raise NotImplementedError


@pytest.mark.parametrize("loss", ["zero_one", "log_loss", "f1"])
def test_churn_is_measured_on_predict_under_any_loss(loss):
    X = np.random.default_rng(1).normal(size=(400, 1))
    y = (X[:, 0] > 0).astype(int)
    grid = np.linspace(-2, 2, 401)[:, None]
    model = MeanThresholdClassifier()
    result = decompose(model, X, y, test=(grid, grid[:, 0] > 0), loss=loss, fits=300)
    # Two thresholds are 2σ / √π apart on average, and the grid has a width of 4.
    threshold_std = X.std() / result.n_train**0.5
    assert result.churn == pytest.approx(2 * threshold_std / np.pi**0.5 / 4, rel=0.2)
    assert result.n_fits > 290
    low, high = result.interval("churn")
    assert low < result.churn < high
    probabilities = special.expit(grid[:, 0] - X.mean())
    assert result.pointwise.mean == pytest.approx(probabilities, abs=0.005)
    expected_std = probabilities * (1 - probabilities) * threshold_std
    assert result.pointwise.std == pytest.approx(expected_std, rel=0.2)


def test_decision_threshold_affects_churn_but_not_probability_std(cancer):
    def decompose_with_threshold(threshold):
        model = FixedThresholdClassifier(LogisticRegression(), threshold=threshold)
        return decompose(model, cancer[0][:200, :2], cancer[1][:200], fits=22)

    default = decompose_with_threshold(0.5)
    always_positive = decompose_with_threshold(0.0)
    assert default.churn == 2 * default.variance > 0
    assert always_positive.churn == 0
    assert default.pointwise.std.max() > 0
    assert np.array_equal(default.pointwise.std, always_positive.pointwise.std)


def test_least_squares_instability_matches_closed_form():
    def compute_expected_instability(quantile):
        # The variance at x is about (1 + x²) / n, and x is standard normal.
        return np.sqrt((1 + stats.norm.ppf((1 + quantile) / 2) ** 2) / 100)

    result = decompose(LinearRegression(), Problem(sample_linear_data, 100), fits=300)
    for quantile in (0.5, 0.9):
        instability = result.instability(quantile)
        assert instability == pytest.approx(compute_expected_instability(quantile), rel=0.1)
        assert instability == np.quantile(result.pointwise.std, quantile)
    low, high = result.interval("instability")
    assert low < compute_expected_instability(0.9) < high < 1.5 * low
    assert result.churn is None
    assert pickle.loads(pickle.dumps(result)).instability() == result.instability()


@pytest.mark.parametrize(
    ("loss", "output_shape"),
    [("squared_error", ()), ("squared_error", (3,)), ("poisson", ()), ("absolute_error", (2,))],
)
def test_mean_and_std_are_in_prediction_units(loss, output_shape, rng):
    shape = (20, *output_shape)
    predictions = 1e6 + rng.normal(size=(9, *shape)) * rng.uniform(size=shape)
    weights = np.arange(20) % 2
    result = decompose_predictions(predictions, np.full(shape, 1e6), loss=loss, weights=weights)
    expected_std = predictions.std(axis=0, ddof=1)
    assert result.pointwise.mean == pytest.approx(predictions.mean(axis=0), abs=1e-6)
    assert result.pointwise.std == pytest.approx(expected_std)
    largest_std = expected_std.reshape(20, -1).max(axis=1)
    assert result.instability(0.7) == pytest.approx(np.quantile(largest_std[weights > 0], 0.7))


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("loss", ["brier", "log_loss"])
def test_classifier_mean_and_std_describe_probabilities(loss, class_count, rng):
    predictions = rng.dirichlet(np.ones(class_count), size=(9, 20))
    result = decompose_predictions(predictions, np.arange(20) % class_count, loss=loss)
    tracked = predictions[..., 1] if class_count == 2 else predictions
    assert result.pointwise.mean == pytest.approx(tracked.mean(axis=0))
    assert result.pointwise.std == pytest.approx(tracked.std(axis=0, ddof=1))
    assert result.churn is None


@pytest.mark.parametrize("model", [RidgeClassifier(), FailingProbabilityClassifier()])
def test_classifier_without_probabilities_has_churn_but_no_instability(model, small_cancer):
    result = decompose(model, *small_cancer, fits=22)
    assert result.churn == 2 * result.variance
    assert result.pointwise.std is None
    with pytest.raises(BVError, match="needs numbers or probabilities"):
        result.instability()


def test_disabling_stability_leaves_terms_unchanged(small_cancer):
    options = {"loss": "log_loss", "fits": 22}
    enabled = decompose(LogisticRegression(), *small_cancer, **options)
    disabled = decompose(LogisticRegression(), *small_cancer, stability=False, **options)
    assert enabled == disabled
    assert enabled.churn > 0
    assert disabled.churn is None
    assert disabled.pointwise.mean is None
    with pytest.raises(BVError, match="Pass stability=True"):
        disabled.instability()


def test_non_boolean_stability_raises(diabetes):
    with pytest.raises(BVError, match="stability must be True, False or None, got 'yes'"):
        decompose(Ridge(), *diabetes, stability="yes")


def test_curve_skips_extra_stability_sums_by_default(small_cancer):
    options = {"param_name": "tol", "param_range": [1e-4, 1e-3, 1e-2], "fits": 10}
    curve = validation_curve(LogisticRegression(), *small_cancer, **options)
    assert curve.results[0].pointwise.std is None


@pytest.mark.parametrize("options", [{}, {"algorithm": "brute", "p": 1}])
def test_knn_labels_are_derived_from_probabilities_with_same_tie_breaking(
    options, rng, monkeypatch
):
    def fail_on_predict(self, X):
        raise AssertionError("predict would repeat the neighbour search of predict_proba")

    X = rng.normal(size=(60, 2))
    y = rng.choice([7, 3, 5], size=60)
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(4, **options))
    expected = decompose(model, X, y, fits=22, stability=False, n_jobs=1)
    monkeypatch.setattr(KNeighborsClassifier, "predict", fail_on_predict)
    assert decompose(model, X, y, fits=22, n_jobs=1) == expected


def test_instability_plot_has_one_band_per_row(rng):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    predictions = rng.normal(size=(9, 20))
    ax = decompose_predictions(predictions, np.zeros(20)).plot_instability(figure.subplots())
    (positions, _), (lows, highs) = np.transpose(ax.collections[0].get_segments())
    assert positions == pytest.approx(predictions.mean(axis=0))
    assert highs - lows == pytest.approx(2 * 1.96 * predictions.std(axis=0, ddof=1))


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), RandomForestClassifier(4, random_state=0)]
)
def test_pipeline_transforms_rows_once_for_labels_and_probabilities(classifier, rng):
    X = 10 + 5 * rng.normal(size=(80, 2))
    y = rng.choice([7, 3], size=80)
    # An in-place scaler would corrupt the measured rows if they were transformed twice.
    model = make_pipeline(StandardScaler(copy=False), "passthrough", make_pipeline(classifier))
    results = decompose(model, X, y, loss=["zero_one", "brier"], fits=22).by_loss
    for loss in ("zero_one", "brier"):
        expected = decompose(model, X, y, loss=loss, fits=22, stability=False)
        assert results[loss].total == expected.total
