"""The ``cv`` option: user-defined train/test splits."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)

from pytest_bv import BVError, Problem, decompose, learning_curve

from ..helpers import (
    ROW_ORDER_FIT_COUNT,
    assert_same_terms,
    fit_mean_model,
    make_classification_data,
    make_recording_trainer,
    make_regression_data,
)

X, y = make_regression_data(240)
INDICES = np.arange(240)
GROUPS = np.random.default_rng(0).integers(15, size=240)


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (TimeSeriesSplit(3, gap=5), None),
        (GroupKFold(3), GROUPS),
        (LeaveOneGroupOut(), GROUPS),
        (PredefinedSplit(INDICES % 4 - 1), None),
        (ShuffleSplit(3, test_size=0.4, random_state=0), None),
    ],
    ids=lambda argument: type(argument).__name__,
)
def test_each_fit_trains_and_predicts_within_one_split(cv, groups):
    train_by_test = {tuple(np.sort(test)): set(train) for train, test in cv.split(X, y, groups)}
    calls = []
    options = {"cv": cv, "groups": groups, "max_fits": 50, "n_jobs": 1}
    result = decompose(make_recording_trainer(calls), INDICES[:, None], y, **options)
    if isinstance(cv, TimeSeriesSplit):
        del calls[:ROW_ORDER_FIT_COUNT]
    assert {tuple(test_indices) for _, test_indices, _ in calls} == train_by_test.keys()
    for train_indices, test_indices, _ in calls:
        assert set(train_indices) < train_by_test[tuple(test_indices)]
        if groups is not None:
            # Every group in the training set is complete.
            assert np.isin(groups, groups[train_indices]).sum() == len(train_indices)
    assert len(result.pointwise.total) == sum(map(len, train_by_test))
    assert "may be too high" not in repr(result)


@pytest.mark.parametrize(
    "split",
    [
        (INDICES[:200], INDICES[200:]),
        (INDICES < 200, INDICES >= 200),
        (range(200), INDICES[:199:-1]),
    ],
    ids=["indices", "masks", "unsorted"],
)
def test_single_split_equals_separate_test_set(split):
    expected = decompose(Ridge(), X[:200], y[:200], test=(X[200:], y[200:]), fits=22)
    assert_same_terms(decompose(Ridge(), X, y, cv=iter([split]), fits=22), expected)


def test_terms_are_pooled_over_splits_of_different_sizes():
    splits = list(TimeSeriesSplit(3).split(X))
    result = decompose(fit_mean_model, X, y, cv=splits, slices=INDICES // 60, fits=1500, n_jobs=1)
    # The mean of m rows has variance σ² / m, and a fit uses 80% of its split's training rows.
    expected_variances = [y[train].var(ddof=1) / (0.8 * len(train)) for train, _ in splits]
    assert result.variance == pytest.approx(np.mean(expected_variances), rel=0.2)
    slice_variances = [result.by_slice[label].variance for label in (1, 2, 3)]
    assert slice_variances == pytest.approx(expected_variances, rel=0.35)
    squared_errors = [np.mean((y[test] - y[train].mean()) ** 2) for train, test in splits]
    assert result.total == pytest.approx(np.mean(squared_errors), rel=0.01)


def test_total_matches_cross_val_score():
    X, y = make_classification_data(400)
    model = LogisticRegression()
    cv = StratifiedKFold(4)
    expected = -cross_val_score(model, X, y, cv=cv, scoring="neg_log_loss").mean()
    result = decompose(model, X, y, cv=cv, loss="log_loss", fits=22)
    assert result.total == pytest.approx(expected, rel=0.02)


def test_time_series_split_divides_times_instead_of_positions():
    calls = []
    time = INDICES % 80
    cv = TimeSeriesSplit(2, test_size=10, gap=2)
    options = {"time": time, "block_size": 4, "cv": cv, "fits": 22, "n_jobs": 1}
    decompose(make_recording_trainer(calls), time[:, None], y, **options)
    assert {(test_times.min(), len(test_times)) for _, test_times, _ in calls} == {
        (60, 30),
        (70, 30),
    }
    assert all(train_times.max() < test_times.min() - 2 for train_times, test_times, _ in calls)


def test_differences_between_splits_are_not_row_dependence():
    site = INDICES // 20
    y_with_site_effects = y + 3 * np.random.default_rng(0).normal(size=12)[site]
    with pytest.raises(BVError, match="neighbouring rows depend on each other"):
        decompose(fit_mean_model, X, y_with_site_effects)
    result = decompose(fit_mean_model, X, y_with_site_effects, cv=PredefinedSplit(site), fits=36)
    assert result.variance > 0


def test_per_row_fit_params_stay_aligned_within_splits():
    def train(X, y, sample_weight):
        assert np.array_equal(sample_weight, X[:, 0] ** 2)
        return fit_mean_model(X, y)

    fit_params = {"sample_weight": X[:, 0] ** 2}
    assert decompose(train, X, y, cv=KFold(3), fit_params=fit_params, fits=22).variance > 0


def test_learning_curve_scales_every_split():
    cv = TimeSeriesSplit(3)
    curve = learning_curve(fit_mean_model, X, y, train_sizes=[0.5, 1.0], cv=cv, fits=22)
    assert [result.n_train for result in curve.results] == [48, 96]


def test_unseeded_splitter_gives_same_splits_for_every_seed():
    def collect_test_sets(seed):
        calls = []
        cv = KFold(2, shuffle=True)
        decompose(make_recording_trainer(calls), X, y, cv=cv, seed=seed, fits=4, n_jobs=1)
        return {tuple(test_values) for _, test_values, _ in calls}

    test_sets = collect_test_sets(seed=0)
    assert len(test_sets) == 2
    assert collect_test_sets(seed=1) == test_sets


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 5}, "got 5.*name the splitter"),
        ({"cv": KFold}, "cv must be a scikit-learn splitter"),
        ({"cv": iter([])}, "cv has no splits"),
        ({"cv": (INDICES[:200], INDICES[200:])}, "split 0 is not such a pair"),
        ({"cv": [(INDICES[:200], INDICES[190:])]}, "trains on 10 of the rows that it measures"),
        ({"cv": [(INDICES[:200], INDICES[200:] + 1)]}, "positions from 0 to 239"),
        ({"cv": [(INDICES[:200] // 2, INDICES[200:])]}, "lists a row twice"),
        ({"cv": [(INDICES, [])]}, "rows to measure"),
        ({"cv": GroupKFold()}, "cv=GroupKFold could not split.*Pass groups="),
        ({"cv": [(INDICES[:200], INDICES[200:])], "groups": GROUPS}, "groups on both sides"),
        ({"cv": KFold(), "test": (X, y)}, "test can't be combined with cv"),
        (
            {"cv": KFold(), "X": Problem(make_regression_data, 50), "y": None},
            "cv is for a data set",
        ),
    ],
)
def test_invalid_cv_is_rejected(options, message):
    with pytest.raises(BVError, match=message):
        decompose(**{"model": fit_mean_model, "X": X, "y": y, **options})
