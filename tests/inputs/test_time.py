"""The ``time`` and ``block_size`` options, on time series and panels."""

import numpy as np
import pytest
from scipy.signal import lfilter

from pytest_bv import BVError, decompose

from ..helpers import ROW_ORDER_FIT_COUNT, assert_same_terms, fit_mean_model, make_recording_trainer
from ..simulation.dependent_rows import compute_panel_variance_ratios, fit_least_squares
from ..simulation.row_structures import sample_panel, sample_time_series

pd = pytest.importorskip("pandas")

# A panel of 5 members at 300 times, sorted by member.
X, y, time = sample_panel(np.random.default_rng(0), 0.5, 300)
days = pd.Timestamp("2020-01-01") + pd.to_timedelta(time, "D")


def sample_daily_sales(rng):
    """Return ``(X, y, day)`` for 6 shops over 730 days, with AR(0.7) demand and a lagged label."""
    price = rng.uniform(1, 3, (6, 731))
    demand = lfilter([2], [1, -0.7], rng.normal(size=price.shape))
    sales = 30 - 4 * price + demand + rng.gamma(2, size=price.shape)
    features = np.column_stack([price[:, 1:].ravel(), sales[:, :-1].ravel()])
    return features, sales[:, 1:].ravel(), np.tile(np.arange(730), 6)


def test_panel_variance_matches_independent_panels():
    ratios = compute_panel_variance_ratios(0.8, 1000, dataset_count=8)
    assert len(ratios) == 8
    assert 1 / 1.5 < np.mean(ratios) < 1.5


def test_two_years_of_daily_data_with_lag_feature_are_rarely_rejected():
    # The autocorrelation requires blocks of about 15 days, and the length allows up to 58.
    error_messages = []
    for seed in range(50):
        features, sales, day = sample_daily_sales(np.random.default_rng(seed))
        try:
            decompose(fit_least_squares, features, sales, time=day, fits=2).interval("variance")
        except BVError as error:
            error_messages.append(str(error))
    assert len(error_messages) <= 8
    assert all("allows block_size <= 58" in message for message in error_messages)


def test_training_sets_are_whole_blocks_and_last_fifth_is_measured():
    calls = []
    options = {"time": time, "block_size": 20, "fits": 22, "n_jobs": 1}
    result = decompose(make_recording_trainer(calls), time[:, None], y, **options)
    del calls[:ROW_ORDER_FIT_COUNT]
    assert len(calls) >= 22
    for train_times, test_times, _ in calls:
        assert set(np.bincount(train_times // 20)) <= {0, 20 * 5}
        assert train_times.max() < 240
        assert test_times.tolist() == time[time >= 240].tolist()
    assert len(result.pointwise.total) == 60 * 5


def test_result_does_not_depend_on_row_order():
    order = np.random.default_rng(0).permutation(len(y))
    weights = 1 + np.arange(len(y)) % 3
    result = decompose(fit_least_squares, X, y, time=time, weights=weights, fits=22)
    shuffled_result = decompose(
        fit_least_squares, X[order], y[order], time=time[order], weights=weights[order], fits=22
    )
    assert_same_terms(result, shuffled_result)
    assert "block_size=" in repr(result)
    row_totals = np.full(len(y), np.nan)
    row_totals[time >= 240] = result.pointwise.total
    assert shuffled_result.pointwise.total == pytest.approx(row_totals[order][time[order] >= 240])


@pytest.mark.parametrize(
    "time_argument",
    [
        days,
        days.tz_localize("UTC"),
        days.to_period("D"),
        days.date,
        days.strftime("%Y-%m-%d").tolist(),
        pd.Series(pd.Categorical.from_codes(time, [f"day {i}" for i in range(300)], ordered=True)),
        time**2 / 7,
    ],
    ids=["naive", "time zone", "periods", "dates", "text", "ordered categorical", "uneven"],
)
def test_every_time_type_gives_same_result(time_argument):
    options = {"block_size": 20, "fits": 10}
    expected = decompose(fit_mean_model, X, y, time=time, **options)
    assert_same_terms(decompose(fit_mean_model, X, y, time=time_argument, **options), expected)


def test_separate_test_set_leaves_all_times_for_training():
    X_test, y_test, _ = sample_panel(np.random.default_rng(1), 0.5, 20)
    options = {"time": time, "block_size": 20, "fits": 10}
    result = decompose(fit_mean_model, X, y, test=(X_test, y_test), **options)
    assert result.n_train == 1200
    assert len(result.pointwise.total) == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": days.strftime("%d/%m/%Y")}, "time must be numbers, dates.*order is ambiguous"),
        ({"time": days.where(time > 0)}, "time must be free of missing"),
        ({"time": time[1:]}, "time must have one entry per row"),
        ({"time": time, "groups": time}, "groups can't be combined with time"),
        ({"time": time, "independent": "yes"}, "independent must be True or False"),
    ],
)
def test_invalid_time_is_rejected(options, message):
    with pytest.raises(BVError, match=message):
        decompose(fit_mean_model, X, y, **options)


def test_strong_autocorrelation_requires_large_blocks_and_long_series():
    series = sample_time_series(np.random.default_rng(0), 0.95)
    with pytest.raises(BVError, match=r"block_size=10 is too small.*Use a larger block_size"):
        decompose(fit_least_squares, *series, block_size=10).interval("variance")
    with pytest.raises(BVError, match=r"time has 480 .*block_size <= 48, .*block_size >= \d+"):
        decompose(fit_least_squares, *series, time=np.arange(600)).interval("variance")
    for options in ({"block_size": 60}, {"block_size": 10, "independent": True}):
        assert decompose(fit_least_squares, *series, fits=10, **options).variance > 0


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(X, index=days),
        pd.DataFrame(X, index=pd.MultiIndex.from_arrays([np.arange(1500) // 300, days])),
        pd.DataFrame(X).assign(day=days),
        np.column_stack([X, 1990 + time // 10]),
    ],
    ids=["index", "index level", "date column", "year column"],
)
def test_block_size_rejects_panel_sorted_by_member(table):
    with pytest.raises(BVError, match=r"^block_size=100 .*go backwards 4 times.*time="):
        decompose(fit_mean_model, table, y, block_size=100)


def test_unordered_date_features_are_not_read_as_row_times():
    birth_dates = np.random.default_rng(0).permutation(days)
    table = pd.DataFrame(X).assign(birth_date=birth_dates, month=np.arange(1500) % 12)
    assert decompose(fit_mean_model, table, y, block_size=100, fits=10).variance > 0
