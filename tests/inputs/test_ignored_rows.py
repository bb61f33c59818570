"""Rows of weight 0, and the unlabelled rows of a semi-supervised classifier."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import GammaRegressor, LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from pytest_bv import BVError, Problem, compare, decompose, decompose_predictions

from ..helpers import (
    assert_same_terms,
    make_classification_data,
    make_recording_trainer,
    make_regression_data,
)

X, y = make_regression_data(400)
IS_COUNTED = np.arange(400) < 300
WEIGHTS = 1.0 * IS_COUNTED
WEIGHT_OPTIONS = {
    "weights": {"weights": WEIGHTS},
    "sample_weight": {"fit_params": {"sample_weight": WEIGHTS}},
    "both": {"weights": WEIGHTS, "fit_params": {"sample_weight": WEIGHTS}},
}
_, CLASSES = make_classification_data(400)
IS_LABELLED = np.random.default_rng(1).uniform(size=400) < 0.3
PARTIAL_CLASSES = np.where(IS_LABELLED, CLASSES, -1)


def run_decomposition(model, *data, **options):
    return decompose(model, *data, fits=10, n_jobs=1, **options)


@pytest.mark.parametrize("spelling", WEIGHT_OPTIONS)
@pytest.mark.parametrize("placeholder", [0, np.nan, 1000])
def test_placeholder_rows_give_terms_of_table_without_them(placeholder, spelling):
    labels = np.where(IS_COUNTED, y, placeholder)
    result = run_decomposition(LinearRegression(), X, labels, **WEIGHT_OPTIONS[spelling])
    assert_same_terms(result, run_decomposition(LinearRegression(), X[:300], y[:300]))
    assert (result.n_rows, result.n_train) == (300, 240)
    assert any(note.startswith("100 rows have weight 0") for note in result.notes)


@pytest.mark.parametrize(
    ("labels", "placeholder", "spelling"),
    [
        (CLASSES, -1, "weights"),
        (CLASSES, 1000, "weights"),
        (CLASSES, 0, "sample_weight"),
        (np.array(["no", "yes"], dtype=object)[CLASSES], None, "weights"),
        (np.array(["no", "yes"])[CLASSES], "unknown", "sample_weight"),
    ],
)
def test_placeholder_is_not_a_class(labels, placeholder, spelling):
    padded = np.where(IS_COUNTED, labels, placeholder)
    result = run_decomposition(GaussianNB(), X, padded, loss="brier", **WEIGHT_OPTIONS[spelling])
    assert_same_terms(result, run_decomposition(GaussianNB(), X[:300], labels[:300], loss="brier"))


@pytest.mark.parametrize("option", ["groups", "time", "slices", "truth"])
def test_placeholder_rows_are_removed_from_every_option(option):
    is_counted = np.arange(400) % 4 > 0
    values = {"groups": np.arange(400) // 8, "time": np.arange(400), "slices": X[:, 0] > 0}
    column = np.where(is_counted, values.get(option, X.sum(axis=1)), np.nan)
    features = pd.DataFrame(np.where(is_counted[:, None], X, np.nan), index=np.arange(400) + 1000)
    labels = np.where(is_counted, y, np.nan)
    result = run_decomposition(
        LinearRegression(), features, labels, weights=is_counted, **{option: column}
    )
    expected = run_decomposition(
        LinearRegression(), features[is_counted], y[is_counted], **{option: column[is_counted]}
    )
    assert_same_terms(result, expected)
    pd.testing.assert_frame_equal(result.pointwise.to_frame(), expected.pointwise.to_frame())


def test_forecaster_accepts_placeholder_rows_only_outside_its_series():
    def train(X, y):
        return lambda X: np.resize(y[-7:], len(X))

    times = np.arange(400)
    series = 10 * np.sin(2 * np.pi * times / 7) + y / 10
    options = {"time": times, "weights": WEIGHTS}
    result = run_decomposition(train, X, np.where(IS_COUNTED, series, np.nan), **options)
    expected = np.mean((np.resize(series[233:240], 60) - series[240:300]) ** 2)
    assert result.total == pytest.approx(expected)
    options["weights"] = times != 100
    with pytest.raises(BVError, match="placeholder labels of weight 0 within the series"):
        run_decomposition(train, X, np.where(times != 100, series, np.nan), **options)


def test_cv_positions_refer_to_table_with_placeholder_rows():
    is_counted = IS_COUNTED[::-1]
    labels = np.where(is_counted, y, np.nan)
    result = run_decomposition(LinearRegression(), X, labels, weights=is_counted, cv=KFold(4))
    assert_same_terms(result, run_decomposition(LinearRegression(), X[100:], y[100:], cv=KFold(3)))


def test_placeholder_rows_are_removed_from_both_axes_of_distance_matrix():
    distances = metrics.pairwise_distances(X)
    model = KNeighborsRegressor(metric="precomputed")
    result = run_decomposition(model, distances, np.where(IS_COUNTED, y, np.nan), weights=WEIGHTS)
    assert_same_terms(result, run_decomposition(KNeighborsRegressor(), X[:300], y[:300]))


@pytest.mark.parametrize(
    ("labels", "weights"),
    [
        (y, X[:, 0] > 0),
        (CLASSES, CLASSES == 1),
        (np.digitize(y, [-1, 1]), y < 1),
    ],
    ids=["subpopulation", "one_class", "all_but_one_class"],
)
def test_zero_weight_rows_with_real_labels_are_trained_on(labels, weights):
    options = {"loss": "squared_error"}
    unweighted = run_decomposition(LinearRegression(), X, labels, **options)
    result = run_decomposition(LinearRegression(), X, labels, weights=weights, **options)
    assert result.total == pytest.approx(unweighted.pointwise.total[weights].mean())


def test_zero_sample_weight_rows_are_measured_only_by_explicit_weights():
    labels = np.where(IS_COUNTED, y, 50 + np.sin(np.arange(400) / 9))
    options = WEIGHT_OPTIONS["sample_weight"]
    result = run_decomposition(LinearRegression(), X, labels, **options)
    assert result.total == pytest.approx(result.pointwise.total[:300].mean())
    assert result.total == pytest.approx(1, abs=0.25)
    measured = run_decomposition(LinearRegression(), X, labels, weights=np.ones(400), **options)
    assert measured.total == pytest.approx(result.pointwise.total.mean())


def test_dependence_among_counted_rows_is_still_refused():
    labels = np.where(IS_COUNTED, y + np.repeat(3 * y[:40], 10), 0)
    with pytest.raises(BVError, match="depend on each other"):
        run_decomposition(LinearRegression(), X, labels, weights=WEIGHTS)


def test_missing_label_with_positive_weight_is_refused_at_its_position():
    labels = np.where(IS_COUNTED[::-1], y, np.nan)
    labels[250] = np.nan
    with pytest.raises(BVError, match=r"y must be free of missing.*position 250 \(1 invalid"):
        run_decomposition(LinearRegression(), X, labels, weights=WEIGHTS[::-1])


def test_label_outside_domain_is_accepted_only_at_weight_zero():
    labels = np.where(IS_COUNTED, np.exp(y / 4), -np.abs(y))
    predictions = [np.ones(400), np.full(400, 2.0)]
    result = decompose_predictions(predictions, labels, loss="gamma", weights=WEIGHTS)
    losses = [metrics.mean_gamma_deviance(labels[:300], values[:300]) for values in predictions]
    assert result.total == pytest.approx(np.mean(losses))
    with pytest.raises(BVError, match="y must be positive"):
        decompose_predictions(predictions, labels, loss="gamma", weights=WEIGHTS[::-1])


@pytest.mark.parametrize(
    ("model", "labels", "placeholder", "loss"),
    [
        (LinearRegression(), y, np.nan, "neg_max_error"),
        (GammaRegressor(), np.exp(y / 4), 0, "gamma"),
        (GaussianNB(), CLASSES, -1, "f1"),
    ],
)
def test_placeholder_rows_of_test_set_are_not_measured(model, labels, placeholder, loss):
    padded = np.where(IS_COUNTED, labels, placeholder)
    data = (model, X[:200], labels[:200])
    result = run_decomposition(
        *data, test=(X[200:], padded[200:]), weights=WEIGHTS[200:], loss=loss
    )
    expected = run_decomposition(*data, test=(X[200:300], labels[200:300]), loss=loss)
    assert result.total == pytest.approx(expected.total)


@pytest.mark.parametrize("placeholder", [np.nan, 1000])
def test_placeholder_rows_of_precomputed_predictions_are_not_measured(placeholder):
    probabilities = 1 / (1 + np.exp(-X.T))
    labels = np.where(IS_COUNTED, CLASSES, placeholder)
    result = decompose_predictions(probabilities, labels, loss="brier", weights=WEIGHTS)
    expected = decompose_predictions(probabilities[:, :300], CLASSES[:300], loss="brier")
    assert_same_terms(result, expected)
    assert np.isnan(result.pointwise.total[300:]).all()


def compute_labelled_error(model, labels):
    """Return the error on the labelled rows, in a cross-validation that trains on all rows."""
    errors = []
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        test = test[IS_LABELLED[test]]
        fitted = model.fit(X[train], labels[train]) if hasattr(model, "fit") else None
        predict = model(X[train], labels[train]) if fitted is None else fitted.predict
        errors.extend(predict(X[test]) != labels[test])
    return np.mean(errors)


def train_label_spreading(X, y):
    assert (y == -1).any()
    fitted = LabelSpreading(gamma=1).fit(X, y)
    return lambda X: fitted.predict(X)


def create_self_training():
    return SelfTrainingClassifier(GaussianNB(), max_iter=2)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (create_self_training(), PARTIAL_CLASSES),
        (create_self_training(), np.array(["no", "yes", -1], dtype=object)[PARTIAL_CLASSES]),
        (make_pipeline(StandardScaler(), LabelSpreading(gamma=1)), PARTIAL_CLASSES),
        pytest.param(
            GridSearchCV(LabelSpreading(), {"gamma": [1]}, cv=2),
            PARTIAL_CLASSES,
            marks=pytest.mark.slow,
        ),
        pytest.param(train_label_spreading, PARTIAL_CLASSES, marks=pytest.mark.slow),
    ],
    ids=["estimator", "text_labels", "pipeline", "search", "function"],
)
def test_semi_supervised_classifier_is_measured_on_labelled_rows(model, labels):
    result = run_decomposition(model, X, labels, loss="zero_one")
    # The folds differ from those of the reference, which moves a few of the 120 labelled rows.
    assert result.total == pytest.approx(compute_labelled_error(model, labels), abs=0.04)
    assert (result.n_rows, result.n_train) == (IS_LABELLED.sum(), 320)
    assert set(result.by_class) == set(labels[IS_LABELLED])
    assert np.array_equal(np.isnan(result.pointwise.total), ~IS_LABELLED)


def test_semi_supervised_scorer_needs_no_sample_weight():
    def neg_error(estimator, X, y):
        return -np.mean(estimator.predict(X) != y)

    result = run_decomposition(
        create_self_training(), X, PARTIAL_CLASSES, loss=["zero_one", neg_error, "roc_auc"]
    )
    assert result.by_loss["error"].total == pytest.approx(result.total)
    assert result.by_loss["roc_auc"].total < result.total


def test_unlabelled_rows_of_test_set_and_problem_are_not_measured():
    data = (create_self_training(), X[:200], PARTIAL_CLASSES[:200])
    result = run_decomposition(*data, test=(X[200:], PARTIAL_CLASSES[200:]))
    test_set = (X[200:][IS_LABELLED[200:]], CLASSES[200:][IS_LABELLED[200:]])
    assert_same_terms(result, run_decomposition(*data, test=test_set))

    def sample(rng, n):
        labels = rng.integers(2, size=n)
        features = rng.normal(size=(n, 1)) + 2 * labels[:, None]
        return features, np.where(rng.uniform(size=n) < 0.5, labels, -1)

    # The Bayes error is Φ(-1), and 1,000 labelled rows have a standard error of 0.012.
    result = run_decomposition(create_self_training(), Problem(sample, 200))
    assert result.total == pytest.approx(0.159, abs=0.04)


def test_semi_supervised_function_gives_probabilities_of_labelled_classes():
    def train(X, y):
        fitted = SelfTrainingClassifier(GaussianNB(), max_iter=2).fit(X, y)
        return lambda X: fitted.predict_proba(X)

    result = run_decomposition(train, X, PARTIAL_CLASSES, loss="brier")
    expected = run_decomposition(create_self_training(), X, PARTIAL_CLASSES, loss="brier")
    assert_same_terms(result, expected)


def test_unlabelled_rows_at_end_of_table_are_not_dependent_neighbours():
    labels = np.where(np.arange(400) < 120, CLASSES, -1)
    assert run_decomposition(create_self_training(), X, labels).n_rows == 120


def test_custom_semi_supervised_model_receives_unlabelled_rows_of_weight_zero():
    class CustomClassifier(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            assert (y == -1).any()
            self.model_ = GaussianNB().fit(X[y != -1], y[y != -1])
            self.classes_ = self.model_.classes_
            return self

        def predict(self, X):
            return self.model_.predict(X)

    result = run_decomposition(CustomClassifier(), X, PARTIAL_CLASSES, weights=IS_LABELLED)
    assert (result.n_rows, result.n_train) == (IS_LABELLED.sum(), 320)


def test_minus_one_is_an_ordinary_class_of_a_supervised_classifier():
    result = run_decomposition(GaussianNB(), X, PARTIAL_CLASSES)
    assert_same_terms(result, run_decomposition(GaussianNB(), X, PARTIAL_CLASSES + 1))
    calls = []
    run_decomposition(make_recording_trainer(calls), X, PARTIAL_CLASSES, loss="zero_one")
    assert sum(len(predicted) for _, predicted, _ in calls[-5:]) == 400


def test_comparison_with_classifier_that_would_learn_minus_one_is_refused():
    with pytest.raises(BVError, match="incumbent would learn the label -1 as a class"):
        compare(create_self_training(), GaussianNB(), X, PARTIAL_CLASSES)
