"""Data that allows no resampling still has a total, and its variance names the cause."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, LeaveOneGroupOut, TimeSeriesSplit

from pytest_bv import BVError, decompose

from ..helpers import make_regression_data
from ..simulation.forecasters import compute_holdout_loss
from ..simulation.row_structures import sample_time_series

X_SERIES, Y_SERIES = sample_time_series(np.random.default_rng(0), 0.95)
X, y = make_regression_data(600)
ROWS = np.arange(600)
SITES = ROWS % 4
SITE_SPLITS = list(LeaveOneGroupOut().split(X, y, SITES))
ROLLING_SPLITS = list(TimeSeriesSplit(3).split(X))
LAST_FIFTH = [(ROWS[:480], ROWS[480:])]


def assert_total_only(result, expected_total, cause):
    """Assert that ``result`` has ``expected_total``, and no variance because of ``cause``."""
    assert result.total == pytest.approx(expected_total)
    assert [result.bias, result.variance] == [None, None]
    assert result.notes[0].startswith("Only the total is measured")
    with pytest.raises(BVError, match=cause):
        result.interval("variance")


@pytest.mark.parametrize(
    ("options", "splits", "cause"),
    [
        ({"time": ROWS}, LAST_FIFTH, r"time has 480 .*block_size <= 48, .*block_size >= \d+"),
        ({"block_size": 10}, LAST_FIFTH, "block_size=10 is too small.*Use a larger block_size"),
        ({"time": ROWS, "cv": TimeSeriesSplit(3)}, ROLLING_SPLITS, "in the shortest split"),
        ({"cv": TimeSeriesSplit(3)}, ROLLING_SPLITS, "assume independent rows.*time="),
    ],
    ids=["estimated blocks", "small blocks", "rolling origin", "rolling origin without time"],
)
def test_autocorrelated_series_has_total(options, splits, cause):
    expected = compute_holdout_loss(Ridge().fit, X_SERIES, Y_SERIES, splits)
    assert_total_only(decompose(Ridge(), X_SERIES, Y_SERIES, **options), expected, cause)


@pytest.mark.parametrize(
    ("options", "splits", "cause"),
    [
        ({"time": ROWS // 20}, LAST_FIFTH, "time has 24 distinct training values.*requires 60"),
        ({"time": ROWS // 300}, [(ROWS[:300], ROWS[300:])], "time has 1 distinct training"),
        ({"block_size": 100}, LAST_FIFTH, "at least 6 blocks.*smaller block_size"),
        ({"groups": SITES}, SITE_SPLITS, "at least 10 groups to train on, got 4"),
        ({"groups": SITES, "independent": True}, SITE_SPLITS, "at least 10 groups"),
        ({"groups": SITES, "cv": LeaveOneGroupOut()}, SITE_SPLITS, "got 3.*PredefinedSplit"),
        ({"cv": [(ROWS[:5], ROWS[5:])]}, [(ROWS[:5], ROWS[5:])], "at least 6 rows .* of cv, got 5"),
    ],
    ids=["few times", "two times", "few blocks", "few groups", "independent", "cv", "short split"],
)
def test_few_sampling_units_have_total(options, splits, cause):
    expected = compute_holdout_loss(Ridge().fit, X, y, splits)
    assert_total_only(decompose(Ridge(), X, y, **options), expected, cause)


def test_dependent_training_rows_with_test_set_have_total():
    test = (X_SERIES[480:], Y_SERIES[480:])
    result = decompose(Ridge(), X_SERIES[:480], Y_SERIES[:480], test=test)
    expected = compute_holdout_loss(Ridge().fit, X_SERIES, Y_SERIES)
    assert_total_only(result, expected, "assume independent rows")


@pytest.mark.parametrize("cv", [None, KFold(5, shuffle=True)], ids=["default", "shuffled"])
def test_dependence_that_would_lower_total_is_rejected(cv):
    with pytest.raises(BVError, match=r"^groups=None and time=None assume independent rows"):
        decompose(Ridge(), X_SERIES, Y_SERIES, cv=cv)


@pytest.mark.parametrize("name", ["time", "groups"])
def test_single_time_or_group_is_rejected(name):
    with pytest.raises(BVError, match=rf"^{name} must .*got 1\."):
        decompose(Ridge(), X, y, **{name: np.zeros(600)})


def test_known_noise_is_kept():
    result = decompose(Ridge(), X, y, time=ROWS // 20, truth=X.sum(axis=1))
    assert result.noise == pytest.approx(np.square(y - X.sum(axis=1))[480:].mean())


def test_max_total_has_verdict_on_short_monthly_panel(project):
    rng = np.random.default_rng(0)
    features, shocks = lfilter([1], [1, -0.95], rng.normal(size=(2, 8, 180)))
    features = features.reshape(-1, 1)
    labels = features[:, 0] + shocks.ravel()
    month = np.tile(np.arange(180), 8)
    np.savez(project.path / "panel.npz", X=features, y=labels, time=month)
    total = compute_holdout_loss(Ridge().fit, features, labels, [(month < 144, month >= 144)])
    project.write_module(f"""
        panel = dict(np.load("panel.npz"))

        @pytest.mark.max_total({1.01 * total})
        def test_loose(bv): bv(ridge, **panel)

        @pytest.mark.max_total({0.99 * total})
        def test_tight(bv): bv(ridge, **panel)

        @pytest.mark.max_variance({total})
        def test_variance(bv): bv(ridge, **panel)
    """)
    failures = project.collect_failures(passed=1)
    assert failures == {"test_tight": "LimitExceeded", "test_variance": "BVError"}
