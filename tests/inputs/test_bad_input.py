"""Invalid input raises a `BVError` that names the cause, before any fit where that is possible."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pytest_bv import BVError, Problem, decompose, decompose_predictions, problems

from ..helpers import make_classification_data, make_regression_data

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")

X, y = make_regression_data()
labels = make_classification_data()[1]
frame = pd.DataFrame(X, columns=list("abc"))
frozen_ridge = FrozenEstimator(Ridge().fit(X, y))


def fail_if_fitted(X, y):
    pytest.fail("The input should have been rejected before any fit.")


def corrupt_row_7(values, invalid_value):
    """Return a copy of ``values`` with ``invalid_value`` at position 7."""
    values = np.array(values, dtype=object if invalid_value is None else None)
    values[7] = invalid_value
    return values


# The arguments that replace those of a valid call, and a pattern for the error message.
INVALID_CALLS = [
    ({"y": corrupt_row_7(y, np.nan)}, "y must be free of missing.*nan at position 7"),
    ({"y": corrupt_row_7(y, np.inf)}, "inf at position 7"),
    ({"y": corrupt_row_7(y, None)}, "None at position 7"),
    ({"y": np.ma.masked_where(np.arange(120) == 7, y)}, "position 7"),
    ({"y": pd.Series(corrupt_row_7(labels, None), dtype="Int64")}, "position 7"),
    ({"y": pd.Series(corrupt_row_7(labels.astype(str), None), dtype="string")}, "position 7"),
    ({"y": ["a"] * 7 + [np.nan] + ["b"] * 112}, "position 7"),
    ({"y": pl.Series(corrupt_row_7(y, None).tolist())}, "position 7"),
    ({"y": ["a", 1] * 60}, "labels of one type, got int, str"),
    ({"y": y.astype(str), "loss": "squared_error"}, "y must be real numbers"),
    ({"y": y + 1j, "loss": "squared_error"}, "y must be real numbers"),
    ({"y": y[:-1]}, r"one entry per row of X \(120\), got 119"),
    ({"y": y.reshape(-1, 1, 1)}, "y must have shape"),
    ({"y": None}, "y is missing"),
    ({"y": labels}, "Pass loss='zero_one'.*or loss='squared_error'"),
    ({"y": labels.astype(float)}, "Pass loss='zero_one'"),
    ({"y": labels.astype(bool)}, "Pass loss='zero_one'"),
    ({"y": ["a"] * 120}, "two classes or more"),
    ({"y": ["rare"] + ["common"] * 119}, "y has class 'rare' in only one of the rows"),
    (
        {"y": labels, "loss": "zero_one", "groups": np.where(labels, 0, np.arange(120))},
        "y has class 1 in only one of the groups",
    ),
    ({"loss": "zero_one"}, "needs class labels"),
    ({"loss": "mse"}, "loss must be one of"),
    ({"loss": "logloss"}, "Maybe you meant 'log_loss'"),
    ({"loss": "poisson"}, "y must be non-negative"),
    ({"y": labels, "loss": "gamma"}, "y must be positive"),
    ({"X": dict(enumerate(X.T))}, "X must be an array.*Convert it to a data frame"),
    ({"X": iter(X)}, "X must be an array"),
    ({"X": pl.DataFrame(X).lazy()}, "Collect it"),
    ({"X": X[:9], "y": y[:9]}, "X must provide at least 10 rows to train on, got 9"),
    ({"X": X[:0], "y": y[:0]}, "X must provide at least 10 rows to train on, got 0"),
    ({"groups": np.zeros(120)}, "groups must provide at least 10 groups.*got 1"),
    ({"groups": corrupt_row_7(y, np.nan)}, "groups must be free of missing"),
    ({"groups": [1, 2]}, "groups must have one entry per row"),
    ({"block_size": 0}, "block_size must be a whole number"),
    ({"block_size": 5, "groups": labels}, "groups can't be combined with block_size"),
    ({"weights": corrupt_row_7(y**2, np.nan)}, "weights must be free of missing"),
    ({"weights": y}, "weights must be non-negative"),
    ({"weights": 0 * y}, "only zeros"),
    ({"weights": X}, "weights must have shape"),
    ({"truth": y[:50]}, "truth must have one entry per row"),
    ({"truth": y, "noise": 1}, "noise=1 can't be combined with truth"),
    ({"y": labels, "loss": "brier", "truth": np.full((120, 2), 0.7)}, "sum of 1"),
    (
        {"y": labels, "loss": "zero_one", "noise": 0.1},
        "noise=0.1 is not supported with loss='zero_one'",
    ),
    ({"noise": -1}, "must be a finite number"),
    ({"noise": "estimated"}, "unless 'estimate'"),
    ({"X": [f"text {i}" for i in range(120)], "noise": "estimate"}, "free text"),
    ({"test": (X, y)}, "test is the training set"),
    ({"test": (frame[::-1], y[::-1])}, "test is the training set"),
    ({"test": (X[:30], y[:30])}, "test is mostly taken from the training set"),
    (
        {"X": Problem(lambda rng, n: make_regression_data(n), 50), "y": None},
        "same training set twice",
    ),
    ({"model": lambda X, y, alpha: Ridge(alpha).fit(X, y)}, "missing a required argument: 'alpha'"),
    ({"model": VotingRegressor([("a", frozen_ridge)])}, "FrozenEstimator"),
    ({"model": TransformedTargetRegressor(frozen_ridge)}, "FrozenEstimator"),
    ({"test": X}, "test must be a pair"),
    ({"test": (X[:10], y[:9])}, "y_test must have one entry per row of X_test"),
    ({"test": (X[:0], y[:0])}, "at least one row"),
    ({"test": (X[:10, :2], y[:10])}, r"X_test must have rows of shape \(3,\).* got \(2,\)"),
    ({"test": (X[:10], X[:10])}, "y_test must have as many outputs as y"),
    ({"test": make_regression_data(10, seed=1), "weights": y**2}, r"per row of X_test \(10\)"),
    ({"X": frame, "test": (frame[list("cba")][:9], y[:9])}, "columns of X, in order"),
    ({"fit_params": {"sample_weight": np.ones(50)}}, "sample_weight.*one entry per row"),
    ({"fit_params": [1]}, "fit_params must be a dict"),
    ({"fits": 1}, "fits must be a whole number, 2 or more"),
    ({"fits": 5}, "fits must be at least 10"),
    ({"max_fits": 5}, "max_fits must be at least 10"),
    ({"fits": 20, "max_fits": 30}, "fits=20 can't be combined with max_fits=30"),
    ({"seed": -1}, "seed must be"),
    ({"seed": None}, "seed must be"),
    ({"n_jobs": 0}, "n_jobs must be a non-zero integer, got 0"),
    ({"resampling": "bootstrapped"}, "Maybe you meant 'bootstrap'"),
    (
        {"X": np.zeros((2000, 1)), "y": np.arange(2000) + 0.5, "slices": np.arange(2000)},
        "at most 1000",
    ),
    ({"X": np.zeros((10**6, 1)), "y": np.arange(10**6) // 2, "loss": "brier"}, "GiB of memory"),
    ({"X": problems.sine(n_test=10**13), "y": None}, "GiB of memory"),
    ({"X": problems.sine()}, "y is for a data set"),
    ({"X": problems.sine(), "y": None, "groups": labels}, "groups is for a data set"),
    ({"X": Problem(lambda rng, n: X, 10), "y": None}, "sample must return"),
    (
        {"X": Problem(lambda rng, n: (X, y), 10), "y": None},
        "one entry per row of the requested sample",
    ),
    ({"model": Ridge}, r"Pass Ridge\(\)"),
    ({"model": "ridge"}, "must have fit and predict"),
    ({"model": Ridge().fit(X, y).predict}, r"must be train\(X, y\)"),
    ({"model": frozen_ridge}, "FrozenEstimator"),
    ({"model": make_pipeline(StandardScaler(), frozen_ridge)}, "FrozenEstimator"),
    ({"model": GridSearchCV(frozen_ridge, {})}, "FrozenEstimator"),
    ({"model": SVC(kernel="precomputed"), "y": labels}, "must be square"),
    ({"model": SVC(), "y": labels, "loss": "log_loss"}, "no predict_proba"),
    ({"model": StandardScaler()}, "must have predict"),
    ({"model": lambda X, y: None}, "must return a predict function"),
    ({"model": lambda X, y: lambda X: 1.0}, r"predictions must have shape \(24,\)"),
    ({"model": lambda X, y: lambda X: X}, r"must have shape \(24,\), to match y, got \(24, 3\)"),
    ({"model": lambda X, y: lambda X: X[:, 0] * np.nan}, "predictions must be free of missing"),
    ({"model": lambda X, y: lambda X: X[:, 0] * 1e200}, "overflows"),
    ({"model": Ridge(), "y": labels, "loss": "zero_one"}, "must be among the classes"),
    ({"model": Ridge(), "y": labels, "loss": "brier"}, "predictions must be"),
    (
        {"model": LogisticRegression(), "y": labels, "loss": "poisson"},
        "predictions must be positive",
    ),
]


@pytest.mark.parametrize(
    ("overrides", "message"), INVALID_CALLS, ids=[message for _, message in INVALID_CALLS]
)
def test_decompose_rejects_invalid_input(overrides, message):
    with pytest.raises(BVError, match=message):
        decompose(**{"model": fail_if_fitted, "X": X, "y": y, **overrides})


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ([1.0, 2.0], {}, r"must have shape \(fits, 2"),
        ([[1.0, 2.0]], {}, "two fits or more"),
        ([[1.0], [2.0]], {}, r"got \(2, 1\)"),
        ([[1.0, 2.0], [1.0]], {}, "same number of values"),
        ([[1.0, 2.0], [1.0, np.nan]], {}, "free of missing"),
        ([[0, 1], [1, 1]], {"ddof": 2}, "ddof must be 0 or 1"),
        ([[0, 1], [1, 1]], {"noise": "estimate"}, "needs X"),
        ([[0, 1], [1, 1]], {"classes": [0, 1]}, "classes is not supported with loss="),
        ([["0", "1"], ["1", "1"]], {"loss": "zero_one"}, "both be text"),
        ([[0.2, 0.9], [0.1, 0.8]], {"loss": "zero_one"}, "needs class labels"),
        ([[0, 1], [1, 1]], {"loss": "zero_one", "classes": [0, 0]}, "distinct"),
        ([[0.2, 1.9], [0.1, 0.8]], {"loss": "brier"}, "must be probabilities"),
    ],
)
def test_decompose_predictions_rejects_invalid_input(predictions, options, message):
    with pytest.raises(BVError, match=message):
        decompose_predictions(predictions, [0, 1], **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sample", 10), "^sample must be"),
        ((fail_if_fitted, 0), "^n_train must be .* got 0"),
        ((fail_if_fitted, 2.5), r"^n_train must be .* got 2\.5"),
        ((fail_if_fitted, 10, 0), "^n_test must be .* got 0"),
    ],
)
def test_problem_rejects_invalid_arguments(arguments, message):
    with pytest.raises(BVError, match=message):
        Problem(*arguments)


def test_probability_columns_need_classes_when_labels_lack_one():
    predictions = [[[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]]] * 2
    with pytest.raises(BVError, match="pass classes= to name the columns"):
        decompose_predictions(predictions, [1, 2], loss="log_loss")
    result = decompose_predictions(predictions, [1, 2], loss="log_loss", classes=[1, 2, 3])
    assert result.total == pytest.approx(-np.log(0.8))
