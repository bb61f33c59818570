"""Encoding of several outputs, rare classes and zero probabilities."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from pytest_bv import decompose

from ..helpers import get_terms, make_classification_data, make_regression_data

#: The log loss of a zero probability, which is clipped to machine epsilon.
MAX_LOG_LOSS = -np.log(np.finfo(float).eps)


def test_multi_output_terms_are_means_over_outputs():
    pd = pytest.importorskip("pandas")
    X, y = make_regression_data()
    outputs = {"a": y, "b": make_regression_data(seed=1)[1]}
    options = {"fits": 30, "resampling": "bootstrap"}
    output_terms = [get_terms(decompose(Ridge(), X, y, **options)) for y in outputs.values()]
    result = decompose(Ridge(), X, pd.DataFrame(outputs), **options)
    assert get_terms(result) == pytest.approx(np.mean(output_terms, axis=0))


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log_loss"])
def test_multilabel_terms_are_means_over_labels(loss):
    X, y = make_classification_data()
    labels = np.column_stack([y, X[:, 0] > 0])
    model = KNeighborsClassifier()
    options = {"fits": 30, "resampling": "bootstrap", "loss": loss}
    label_terms = [get_terms(decompose(model, X, column, **options)) for column in labels.T]
    result = decompose(model, X, labels, **options)
    assert get_terms(result) == pytest.approx(np.mean(label_terms, axis=0))


@pytest.mark.parametrize("loss", ["zero_one", "log_loss"])
def test_class_with_two_rows_is_in_every_training_set(loss):
    class CountingClassifier(LogisticRegression):
        def fit(self, X, y):
            positive_counts.append(np.count_nonzero(y))
            return super().fit(X, y)

    positive_counts = []
    X, _ = make_regression_data()
    y = np.arange(100) < 2
    result = decompose(CountingClassifier(), X[:100], y, loss=loss, fits=30, n_jobs=1)
    assert min(positive_counts) == 1
    assert result.by_class[True].total > 0.9
    assert result.by_class[False].total < 0.1


def test_class_absent_from_training_set_has_zero_probability():
    X, y = make_classification_data()
    y = np.array(["a", "c"])[y]
    y[5] = "b"
    result = decompose(LogisticRegression(), X, y, loss="log_loss", fits=30)
    assert result.by_class["b"].total == pytest.approx(MAX_LOG_LOSS)
    assert result.by_class["c"].total < 0.5


def test_zero_probability_is_clipped_to_epsilon():
    X, y = make_classification_data()
    error_rate = decompose(DecisionTreeClassifier(), X, y, fits=30).total
    result = decompose(DecisionTreeClassifier(), X, y, loss="log_loss", fits=30)
    assert error_rate > 0
    assert result.total == pytest.approx(MAX_LOG_LOSS * error_rate)
