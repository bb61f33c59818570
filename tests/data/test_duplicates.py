"""Duplicate rows are resampled as one unit, and rows that repeat by chance are not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_bv import BVError, Problem, decompose
from pytest_bv._data.checks.duplicates import find_duplicate_rows
from pytest_bv._data.checks.identifiers import find_duplicates

from ..helpers import (
    fit_mean_model,
    make_classification_data,
    make_recording_trainer,
    make_regression_data,
)
from ..simulation.row_structures import INDEPENDENT_SAMPLERS

TREE = DecisionTreeRegressor(random_state=0)
X, y = make_regression_data(200)
#: The rows of a join that repeats each of the 200 rows four times, in random order.
JOIN_INDICES = np.random.default_rng(0).permutation(np.repeat(np.arange(200), 4))
JOIN_NOTE = "600 of the 800 rows are exact duplicates"
LEAKAGE_MESSAGE = "measured rows are exact duplicates of training rows"


def make_oversampled_data():
    """Return 500 rows with random labels, with the 20 of class 1 oversampled to balance."""
    X, _ = make_regression_data(500)
    row_indices = np.concatenate([np.arange(500), np.repeat(np.arange(20), 23)])
    row_indices = np.random.default_rng(0).permutation(row_indices)
    return X[row_indices], (row_indices < 20).astype(int)


def assert_no_fit_predicts_training_row(row_indices, **options):
    """Decompose the given rows of ``X``, and assert that no fit predicts a row it trained on."""
    calls = []
    trainer = make_recording_trainer(calls)
    result = decompose(trainer, X[row_indices], y[row_indices], fits=22, n_jobs=1, **options)
    assert len(calls) == result.n_fits
    for train_values, measured_values, _ in calls:
        assert set(train_values).isdisjoint(measured_values)


def test_joined_table_has_loss_of_distinct_rows():
    folds = KFold(5, shuffle=True, random_state=0)
    expected = -cross_val_score(TREE, X, y, cv=folds, scoring="neg_mean_squared_error").mean()
    result = decompose(TREE, X[JOIN_INDICES], y[JOIN_INDICES], fits=40)
    assert result.total == pytest.approx(expected, rel=0.15)
    assert JOIN_NOTE in repr(result)

    ungrouped = decompose(TREE, X[JOIN_INDICES], y[JOIN_INDICES], fits=20, independent=True)
    assert ungrouped.total < expected / 20


def test_adjacent_duplicates_are_grouped_not_rejected_as_dependent():
    assert_no_fit_predicts_training_row(np.sort(JOIN_INDICES))


def test_groups_with_common_rows_are_merged():
    assert_no_fit_predicts_training_row(np.tile(np.arange(200), 2), groups=np.arange(400) // 5)


@pytest.mark.parametrize(
    "features",
    [
        X[:, :1],
        sparse.csr_array(X),
        np.random.default_rng(0).integers(2, size=(200, 30)),
        np.array([f"the ticket with number {index}" for index in range(200)], dtype=object),
        np.array([{"height": height} for height in X[:, 0].tolist()]),
    ],
    ids=["one feature", "sparse", "binary", "text", "dicts"],
)
def test_duplicates_are_detected_for_any_feature_type(features):
    def fit_first_label(X, y):
        return lambda X_measured: np.full(X_measured.shape[0], y[0])

    labels = make_classification_data(200)[1][JOIN_INDICES]
    result = decompose(fit_first_label, features[JOIN_INDICES], labels, loss="zero_one", fits=10)
    assert JOIN_NOTE in repr(result)


def test_duplicates_map_to_first_occurrence():
    _, first_indices = np.unique(JOIN_INDICES, return_index=True)
    original_indices = find_duplicate_rows((X[JOIN_INDICES], y[JOIN_INDICES]))
    assert np.array_equal(original_indices, first_indices[JOIN_INDICES])


def test_single_repeated_pair_is_not_duplicate():
    X, y = load_iris(return_X_y=True)
    assert len(np.unique(X, axis=0)) == len(X) - 1
    assert find_duplicate_rows((X, y)) is None


def test_frequent_all_zero_row_is_not_duplicate():
    features = X.copy()
    features[::3] = 0
    _, labels = make_classification_data(200, seed=1)
    assert find_duplicate_rows((features, labels)) is None


def test_oversampled_class_has_out_of_sample_error():
    """The labels are independent of the features, so the rare class is seldom predicted."""
    result = decompose(DecisionTreeClassifier(), *make_oversampled_data(), fits=20)
    assert result.by_class[1].total > 0.8


def test_duplicates_across_split_are_rejected():
    X, y = make_oversampled_data()
    with pytest.raises(BVError, match=LEAKAGE_MESSAGE):
        decompose(DecisionTreeClassifier(), X[:700], y[:700], test=(X[700:], y[700:]))
    with pytest.raises(BVError, match=LEAKAGE_MESSAGE):
        decompose(DecisionTreeClassifier(), X, y, cv=KFold(3))


def test_few_duplicates_in_test_set_add_note():
    X_test, y_test = make_regression_data(200, seed=1)
    X_test[:4] = X[:4]
    y_test[:4] = y[:4]
    result = decompose(fit_mean_model, X, y, test=(X_test, y_test), fits=10)
    assert f"4 of the 200 {LEAKAGE_MESSAGE}." in result.notes


@pytest.mark.parametrize("replace", [True, False])
def test_problem_sampling_from_small_table_is_rejected(replace):
    def sample(rng, n):
        row_indices = rng.choice(200, n, replace=replace)
        return X[row_indices], y[row_indices]

    problem = Problem(sample, 150, n_test=200)
    with pytest.raises(BVError, match="pass the table itself"):
        decompose(TREE, problem)
    assert decompose(TREE, problem, independent=True, fits=10).variance > 0


def test_joined_table_with_row_identifier_has_loss_of_distinct_rows():
    def train(frame, labels):
        tree = DecisionTreeRegressor(random_state=0).fit(frame.to_numpy()[:, 1:], labels)
        return lambda frame: tree.predict(frame.to_numpy()[:, 1:])

    folds = KFold(5, shuffle=True, random_state=0)
    expected = -cross_val_score(TREE, X, y, cv=folds, scoring="neg_mean_squared_error").mean()
    frame = pd.DataFrame(X[JOIN_INDICES]).reset_index(names="row_id")
    result = decompose(train, frame, y[JOIN_INDICES], fits=40)
    assert result.total == pytest.approx(expected, rel=0.15)
    assert "600 of the 800 rows are duplicates of others except in X['row_id']" in repr(result)

    test_set = (frame[600:], y[JOIN_INDICES][600:])
    with pytest.raises(BVError, match=r"duplicates of training rows except in X\['row_id'\]"):
        decompose(train, frame[:600], y[JOIN_INDICES][:600], test=test_set)


ROW_NUMBERS = np.arange(len(JOIN_INDICES))
JOINED_FRAME = pd.DataFrame(X[JOIN_INDICES], columns=list("abc"))


@pytest.mark.parametrize(
    "features",
    [
        np.insert(X[JOIN_INDICES], 1, ROW_NUMBERS, axis=1),
        np.insert(X[JOIN_INDICES], 0, (ROW_NUMBERS - 400) / ROW_NUMBERS.std(), axis=1),
        sparse.csr_array(np.insert(X[JOIN_INDICES], 3, ROW_NUMBERS, axis=1)),
        JOINED_FRAME.assign(uuid=[f"{number * 2654435761:x}" for number in ROW_NUMBERS]),
        JOINED_FRAME.assign(row=ROW_NUMBERS, loaded=pd.to_datetime(ROW_NUMBERS, unit="s")),
        pl.DataFrame(JOINED_FRAME.to_dict("list")).with_row_index(),
    ],
    ids=["array", "standardized", "sparse", "text", "number and timestamp", "polars"],
)
def test_duplicates_are_detected_beside_any_identifier(features):
    _, first_indices = np.unique(JOIN_INDICES, return_index=True)
    duplicates = find_duplicates((features, y[JOIN_INDICES]))
    assert np.array_equal(duplicates.first_occurrences, first_indices[JOIN_INDICES])


def test_rows_that_differ_in_measurement_are_not_duplicates():
    measurements = np.random.default_rng(0).normal(size=len(JOIN_INDICES))
    assert find_duplicates((JOINED_FRAME.assign(dose=measurements), y[JOIN_INDICES])) is None


@pytest.mark.parametrize("name", INDEPENDENT_SAMPLERS)
def test_independent_rows_with_identifier_are_not_duplicates(name):
    features, labels = INDEPENDENT_SAMPLERS[name](np.random.default_rng(0))
    assert find_duplicates((np.column_stack([np.arange(len(labels)), features]), labels)) is None


def test_questionnaire_scores_with_identifier_are_not_duplicates():
    ratings, _ = INDEPENDENT_SAMPLERS["correlated ratings"](np.random.default_rng(0))
    scores = ratings @ np.random.default_rng(1).uniform(size=ratings.shape[1])
    assert find_duplicates((np.column_stack([np.arange(len(scores)), ratings]), scores)) is None


def test_discrete_rows_with_identifier_and_measured_label_are_duplicates():
    features = np.column_stack([ROW_NUMBERS, np.sign(X[JOIN_INDICES])])
    duplicates = find_duplicates((features, y[JOIN_INDICES]))
    assert len(np.unique(duplicates.first_occurrences)) == len(y)
