"""Targets that only the model and the scorer can read, such as survival records."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold

from pytest_bv import BVError, Problem, decompose


def sample_survival(rng, row_count):
    """Return features, and a structured array of exponential times of which a third are censored."""
    X = rng.normal(size=(row_count, 2))
    event_times = rng.exponential(np.exp(-X[:, 0]))
    censoring_times = rng.exponential(2, row_count)
    y = np.zeros(row_count, dtype=[("event", bool), ("time", float)])
    y["event"] = event_times < censoring_times
    y["time"] = np.minimum(event_times, censoring_times)
    return X, y


X, RECORDS = sample_survival(np.random.default_rng(0), 200)
COLUMNS = {name: RECORDS[name] for name in ("event", "time")}
CONTAINERS = {
    "structured": RECORDS,
    "recarray": RECORDS.view(np.recarray),
    "pandas": pd.DataFrame(COLUMNS),
    "polars": pl.DataFrame(COLUMNS),
    "struct": pl.DataFrame(COLUMNS).to_struct(),
    "dicts": pl.DataFrame(COLUMNS).to_dicts(),
}


def get_field(y, name):
    """Return one field of ``y``, which is in any of `CONTAINERS`."""
    if isinstance(y, list):
        return np.array([row[name] for row in y])
    return np.asarray(y.struct.field(name) if isinstance(y, pl.Series) else y[name])


def compute_concordance(y, risks):
    """Return Harrell's index, or raise `ValueError` if no pair of rows is comparable."""
    times = get_field(y, "time")
    is_comparable = get_field(y, "event")[:, None] & (times[:, None] < times)
    if not is_comparable.any():
        raise ValueError("All samples are censored")
    return (1 + np.sign(risks[:, None] - risks)[is_comparable].mean()) / 2


def train_risk_model(X, y):
    coefficients = np.linalg.lstsq(X, -np.log(get_field(y, "time")))[0]
    return lambda X: X @ coefficients


def run_decomposition(*data, model=train_risk_model, **options):
    options = {"loss": make_scorer(compute_concordance), "fits": 10, "n_jobs": 1, **options}
    return decompose(model, *data, **options)


@pytest.mark.parametrize(
    "container",
    [
        name if name == "structured" else pytest.param(name, marks=pytest.mark.slow)
        for name in CONTAINERS
    ],
)
def test_total_is_mean_loss_of_folds(container):
    scores = []

    def train(X_train, y):
        assert type(y) is type(CONTAINERS[container])

        def predict(X_test):
            risks = train_risk_model(X_train, y)(X_test)
            scores.append(compute_concordance(RECORDS[np.isin(X[:, 0], X_test[:, 0])], risks))
            return risks

        return predict

    result = run_decomposition(X, CONTAINERS[container], model=train)
    # The leakage audit may repeat the first fit, so it is taken from the start.
    assert result.total == pytest.approx(1 - np.mean([scores[0], *scores[-9:]]))
    assert (result.bias, result.variance) == (None, None)
    low, high = result.interval("total")
    assert result.total - 0.1 < low < result.total < high < result.total + 0.1
    assert result.constant_loss == 0.5


@pytest.mark.slow
def test_test_set_cv_and_problem_give_loss_of_true_ranking():
    X_test, y_test = sample_survival(np.random.default_rng(1), 1000)
    best_loss = 1 - compute_concordance(y_test, X_test[:, 0])
    result = run_decomposition(X, RECORDS, test=(X_test, y_test), fits=2)
    assert result.total == pytest.approx(best_loss, abs=0.01)
    result = run_decomposition(Problem(sample_survival, 200, 1000), fits=2)
    assert result.total == pytest.approx(best_loss, abs=0.03)

    class EventKFold(KFold):
        def split(self, X, y, groups):
            assert y.dtype.names == ("event", "time")
            return super().split(X)

    fold_losses = [1 - compute_concordance(RECORDS[i], X[i, 0]) for _, i in KFold(2).split(X)]
    result = run_decomposition(X, RECORDS, cv=EventKFold(2))
    assert result.total == pytest.approx(np.mean(fold_losses), abs=0.02)


def test_slice_of_censored_rows_has_no_total():
    result = run_decomposition(X, RECORDS, slices=RECORDS["event"])
    assert result.by_slice[False].total is None
    assert 0 < result.by_slice[True].total < 0.5


def test_placeholder_records_of_weight_zero_are_removed():
    records = RECORDS.copy()
    records[150:] = (False, 0)
    result = run_decomposition(X, records, weights=np.arange(200) < 150)
    assert result.total == run_decomposition(X[:150], RECORDS[:150]).total


def test_clustered_records_are_refused():
    records = RECORDS.copy()
    records["time"] = np.repeat(np.abs(X[:20, 1]) * 10, 10) + RECORDS["time"] / 100
    records["event"] = np.repeat(RECORDS["event"][:20], 10)
    with pytest.raises(BVError, match="depend on each other"):
        run_decomposition(X, records)


def fail_on_negative_risk(y, risks):
    if risks.min() < 0:
        raise ValueError("negative risk")
    return 1.0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": None}, "class labels for loss=None.*make_scorer"),
        ({"loss": "r2"}, "class labels for loss='r2'"),
        ({"loss": "squared_error"}, "class labels for loss='squared_error'"),
        (
            {"loss": make_scorer(fail_on_negative_risk)},
            r"'fail_on_negative_risk' failed \(ValueError",
        ),
        ({"loss": make_scorer(lambda y, risks: y["status"])}, r"'lambda' failed \(ValueError"),
        ({"model": lambda X, y: lambda X: X}, r"predictions must have shape \(40,\)"),
    ],
)
def test_unsupported_loss_or_prediction_raises_bv_error(options, message):
    with pytest.raises(BVError, match=message):
        run_decomposition(X, RECORDS, **options)
