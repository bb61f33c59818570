"""The bound from ``noise="estimate"`` on different kinds of features, labels and weights."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from threadpoolctl import threadpool_limits

from pytest_bv import BVError, decompose

from ..simulation.noise_bound import compute_noise_bound_ratio

NOISE = np.random.default_rng(0).normal(size=300)


@pytest.fixture
def rng():
    """A generator in the state that follows the draw of `NOISE`, and so independent of it."""
    generator = np.random.default_rng(0)
    generator.normal(size=len(NOISE))
    return generator


def compute_noise_bound(X, y, model=None, **options):
    """Return ``noise_bound``. ``model`` only selects the default loss, and defaults to a regressor."""
    options = {"noise": "estimate", "fits": 10, "n_jobs": 1, **options}
    return decompose(model or DummyRegressor(), X, y, **options).noise_bound


@pytest.mark.parametrize(
    ("sampler_name", "max_ratio"), [("friedman1", 1.8), ("4 features of 25", 1.4)]
)
def test_bound_is_tight_on_many_features(sampler_name, max_ratio):
    assert 1 < compute_noise_bound_ratio(sampler_name, repeat_count=1, seed=0) <= max_ratio


def test_datetime_columns_give_same_bound_as_numbers(rng):
    days = rng.permutation(300)
    y = days / 30 + NOISE
    is_missing = days == 7
    expected = compute_noise_bound(np.where(is_missing, np.nan, days)[:, None], y)
    assert expected == pytest.approx(NOISE.var(), rel=0.1)
    timestamps = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(int(day)) for day in days]
    columns = [timestamps, timestamps.dt.tz_localize("Asia/Tokyo"), dates, pd.array(days, "Int64")]
    for column in columns:
        frame = pd.DataFrame({"day": column})
        frame.loc[is_missing, "day"] = None
        assert compute_noise_bound(frame, y) == pytest.approx(expected, rel=0.02)


def test_identifier_column_is_ignored_and_does_not_mask_duplicate_rows(rng):
    x = np.repeat(rng.normal(size=300), 4)
    frame = pd.DataFrame({"x": x, "email": [f"user{index}@example.com" for index in range(1200)]})
    y = x + np.repeat(NOISE, 4)
    assert compute_noise_bound(frame, y) == pytest.approx(NOISE.var(), rel=0.1)
    with pytest.raises(BVError, match="only free text") as error_info:
        compute_noise_bound(frame[["email"]], y)
    assert "example.com" not in str(error_info.value)


def test_bound_is_tight_on_one_categorical_feature(rng):
    levels = rng.integers(3, size=300)
    X = levels[:, None]
    assert compute_noise_bound(X, 5 * (levels == 1) + NOISE) == pytest.approx(NOISE.var(), rel=0.05)
    assert compute_noise_bound(X, levels == 1, DummyClassifier()) < 0.001


@pytest.mark.parametrize("container", ["sparse matrix", "category"])
def test_high_cardinality_features_are_not_densified(container, rng):
    row_count = 30_000
    levels = rng.integers(900, size=row_count)
    noise = rng.normal(size=row_count)
    y = 3 * rng.normal(size=900)[levels] + noise
    if container == "category":
        X = pd.DataFrame({"shop": pd.Categorical(np.char.add(levels.astype(str), "a"))})
    else:
        X = sparse.csr_matrix((np.ones(row_count), (np.arange(row_count), levels)))
    # Trigger the lazy imports first, so that their memory isn't counted.
    compute_noise_bound(np.arange(20.0)[:, None], noise[:20])
    tracemalloc.start()
    try:
        bound = compute_noise_bound(X, y)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 1 < bound < 1.8
    # The 15,000 sampled rows would take 108 MB as a dense array.
    assert peak_bytes < 50e6


def test_bound_is_weighted_by_row_weights(rng):
    X = rng.uniform(size=(40_000, 1))
    is_noisy = X[:, 0] > 0.98
    y = rng.normal(size=40_000) * np.where(is_noisy, 3, 1)
    bound = compute_noise_bound(X, y, weights=is_noisy + 1e-9)
    assert bound == pytest.approx(y[is_noisy].var(), rel=0.05)


def test_bound_is_independent_of_thread_count_and_seed(rng):
    X = rng.integers(3, size=(600, 6))
    y = rng.integers(2, size=600)
    with threadpool_limits(1):
        expected = compute_noise_bound(X, y, DummyClassifier(), loss="log_loss")
    with threadpool_limits(4):
        assert compute_noise_bound(X, y, DummyClassifier(), loss="log_loss", seed=1) == expected
    assert expected == pytest.approx(np.log(2), rel=0.02)


def test_global_random_state_is_restored(rng):
    X = rng.normal(size=(300, 2))
    np.random.seed(0)
    expected = np.random.random()
    np.random.seed(0)
    compute_noise_bound(X, X[:, 0] + NOISE)
    assert np.random.random() == expected


def test_bound_averages_noise_over_outputs(rng):
    X = rng.normal(size=(300, 2))
    y = X + np.column_stack([NOISE, 2 * NOISE[::-1]])
    assert compute_noise_bound(X, y) == pytest.approx(2.5 * NOISE.var(), rel=0.1)


def test_log_loss_bound_is_finite_with_single_row_class(rng):
    X_test = rng.normal(size=(300, 2))
    y_test = np.append(rng.integers(2, size=299), 2)
    bound = compute_noise_bound(
        X_test + 1, np.arange(300) % 3, DummyClassifier(), test=(X_test, y_test), loss="log_loss"
    )
    assert np.log(2) < bound < 0.8


def test_each_exact_loss_has_its_own_bound(rng):
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + NOISE > 0
    losses = ["roc_auc", "brier", "log_loss"]
    results = decompose(DummyClassifier(), X, y, loss=losses, noise="estimate", fits=10).by_loss
    assert results["roc_auc"].noise_bound is None
    for loss in ("brier", "log_loss"):
        expected = compute_noise_bound(X, y, DummyClassifier(), loss=loss)
        assert results[loss].noise_bound == expected > 0
