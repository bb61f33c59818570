"""A model that cross-validates under stratified folds has enough rows of a rare class here."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from pytest_bv import decompose

from ..helpers import make_regression_data

ROW_INDICES = np.arange(150.0)[:, None]


def make_trainer(min_positive_count, calls):
    def train(X, y):
        if y.sum() < min_positive_count:
            raise ValueError("too few rows of class 1")

        def predict(measured):
            calls.append((X[:, 0].astype(int), measured[:, 0].astype(int)))
            return measured[:, 0] % 2

        return predict

    return train


@pytest.mark.parametrize(
    "options",
    [{}, {"groups": np.arange(150) // 2}, {"test": (ROW_INDICES[:20] + 200, np.arange(20) % 2)}],
)
def test_only_a_failed_fit_gets_more_rows(options):
    y = (np.arange(150) % 19 == 0).astype(int)
    calls = []
    result = decompose(
        make_trainer(6, calls), ROW_INDICES, y, loss="zero_one", fits=150, n_jobs=1, **options
    )
    assert {y[trained].sum() for trained, _ in calls} == {6, 7, 8}
    units = options.get("groups", np.arange(220))
    for trained, measured in calls:
        assert len(set(trained)) == len(trained)
        assert not set(units[trained]) & set(units[measured])
    # The model predicts each row's parity, so a prediction at the wrong index would show.
    expected = np.zeros(20) if "test" in options else abs(np.arange(150) % 2 - y)
    assert result.pointwise.total == pytest.approx(expected)


def test_error_is_raised_if_stratified_folds_would_also_fail():
    y = (np.arange(150) % 19 == 0).astype(int)
    with pytest.raises(ValueError, match="too few rows of class 1"):
        decompose(make_trainer(7, []), ROW_INDICES, y, loss="zero_one")


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_calibration_works_with_eight_rows_of_a_class():
    X, score = make_regression_data(150)
    y = score.argsort().argsort() >= 142
    model = CalibratedClassifierCV(GaussianNB(), cv=6)
    folds = StratifiedKFold(shuffle=True, random_state=0)
    expected = -cross_val_score(model, X, y, cv=folds, scoring="neg_log_loss").mean()
    assert decompose(model, X, y, loss="log_loss", fits=25).total == pytest.approx(
        expected, rel=0.2
    )
