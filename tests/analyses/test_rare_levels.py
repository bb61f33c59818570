"""Rare levels: the diagnostic fits that they get, and the margin that they add to upper bounds."""

import math
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from pytest_bv import Problem, decompose
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._resampling.tasks import Task

from ..fitting.cache_runner import CacheRunner
from ..helpers import make_regression_data
from ..simulation.verdicts import PASSING_STATUSES, run_limit_guard

EFFECT = 30
#: The probability that the other three rows of a level are in the same fold of 80 as a given one.
ABSENCE_PROBABILITY = math.comb(79, 3) / math.comb(399, 3)


def make_category_data(effect=EFFECT, row_count=400):
    """Return three features and an indicator of 4 rows, and a linear ``y`` with unit noise."""
    X, y = make_regression_data(row_count)
    is_rare = np.random.default_rng(1).permutation(row_count) < 4
    return np.column_stack([X, is_rare]), y + effect * is_rare


def make_category_frame(effect=EFFECT):
    X, y = make_category_data(effect)
    return pd.DataFrame(X[:, :3]).add_prefix("x").assign(kind=np.where(X[:, 3], "b", "a")), y


def make_encoding_pipeline(**encoder_options):
    encoder = OneHotEncoder(**encoder_options)
    return make_pipeline(
        make_column_transformer((encoder, ["kind"]), remainder="passthrough"), Ridge(alpha=1e-6)
    )


def fit_least_squares(X, y):
    coefficients = np.linalg.lstsq(X, y)[0]
    return lambda X: X @ coefficients


def fit_level_detector(X, y):
    """Predict `EFFECT` for the rows of the last column's level, if the training set has any."""
    effect = EFFECT * X[:, -1].any()
    return lambda X: effect * X[:, -1]


def run_experiment(model, X, y, **options):
    """Return the measurement at the first look, and the diagnostic tasks that were made."""
    experiment = DecomposeExperiment(model, X, y, {"n_jobs": 1, "loss": "squared_error", **options})
    with mock.patch.object(
        experiment, "run_diagnostic_fits", wraps=experiment.run_diagnostic_fits
    ) as spy:
        experiment.run_initial_fits()
    tasks = [task for call in spy.call_args_list for task in call.args[0]]
    return experiment.measurements[0], tasks


def get_upward_error(estimate):
    return (estimate.floor or estimate).systematic_error["fits"][1]


@pytest.mark.parametrize("seed_count", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_category_of_four_rows_does_not_pass_at_half_its_variance(seed_count):
    # The true variance is about 0.39, nearly all of it from training sets without the category.
    X, y = make_category_data()
    for seed in range(seed_count):
        options = {"seed": seed, "max_fits": 40 if seed_count == 3 else 200, "n_jobs": 1}
        experiment = DecomposeExperiment(LinearRegression(), X, y, options)
        status, _ = run_limit_guard(experiment, "variance", 0.39 / 2)
        assert status not in PASSING_STATUSES


def test_margins_are_twice_the_closed_form_shortfalls():
    X, _ = make_category_data()
    measurement, tasks = run_experiment(fit_level_detector, X, EFFECT * X[:, -1], slices=X[:, -1])
    (task,) = tasks
    assert task.rows.predicted_indices.tolist() == np.flatnonzero(X[:, -1]).tolist()
    assert task.rows.train_indices.tolist() == np.flatnonzero(X[:, -1] == 0).tolist()
    assert measurement.n_fits == 22
    total = 2 * ABSENCE_PROBABILITY * EFFECT**2
    assert get_upward_error(measurement.primary["total"]) == pytest.approx(total * 4 / 400)
    # No fit has disagreed, so κ is at its ceiling.
    kappa = measurement.primary.estimator.correction.overlap.ceiling
    assert measurement.primary["variance"].value == 0
    assert get_upward_error(measurement.primary["variance"]) == pytest.approx(
        kappa * total * (1 - ABSENCE_PROBABILITY) * 4 / 400
    )
    by_slice = measurement.primary.subset_estimates["slice"]
    assert get_upward_error(by_slice[1.0]["total"]) == pytest.approx(total)
    assert get_upward_error(by_slice[0.0]["total"]) == 0


def test_margin_ends_once_level_has_been_absent():
    X, _ = make_category_data()
    X[np.flatnonzero(X[:, -1])[:2], -1] = 0
    absence_counts = set()
    for seed in range(8):
        measurement, _ = run_experiment(fit_level_detector, X, EFFECT * X[:, -1], seed=seed)
        total = measurement.primary["total"]
        absence_count = round(2 * total.value / (EFFECT**2 * 2 / 400))
        absence_counts.add(absence_count)
        expected = 0 if absence_count else 2 * (79 / 399) * EFFECT**2 * 2 / 400
        assert get_upward_error(total) == pytest.approx(expected)
    assert absence_counts >= {0, 1}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resampling": "bootstrap"},
        {"groups": np.arange(40) % 20},
        {"cv": KFold(2)},
        {"test": (np.eye(2), np.ones(2))},
        {"test": (np.eye(2), np.ones(2)), "resampling": "bootstrap"},
    ],
    ids=["folds", "bootstrap", "groups", "cv", "test set", "bootstrap with test set"],
)
def test_absence_probability_matches_frequency_in_training_sets(options):
    X, y = make_regression_data(40, feature_count=2)
    X[:, 1] = np.isin(np.arange(40), [1, 21, 22])
    experiment = DecomposeExperiment(Ridge(), X, y, options | {"independent": True})
    source = experiment.job.source
    repeat_count = 300
    absence_count = 0
    for number in range(repeat_count):
        for part in range(source.fold_count):
            fold = source.build_fold(Task(0, "repeat", number, part), None, False)
            absence_count += 0 if fold.X[:, 1].any() else fold.X_measured[:, 1].sum()
    probabilities = experiment.rare_levels.estimate_absence_probabilities(None)
    # The occurrences of one level may be perfectly correlated.
    standard_error = np.sqrt(probabilities * (1 - probabilities) / repeat_count).sum()
    assert absence_count / repeat_count == pytest.approx(
        probabilities.sum(), abs=3 * standard_error
    )


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (make_encoding_pipeline(handle_unknown="ignore", drop="first"), make_category_frame()),
        (LinearRegression(), (sparse.csr_array(make_category_data()[0]), make_category_data()[1])),
    ],
    ids=["pandas", "sparse"],
)
def test_other_containers_get_the_same_margin(model, data):
    measurement, tasks = run_experiment(model, *data)
    assert len(tasks) == 1
    expected = 2 * ABSENCE_PROBABILITY * EFFECT**2 * 4 / 400
    total = measurement.primary["total"]
    assert get_upward_error(total) + total.standard_error == pytest.approx(expected, rel=0.15)


def test_margin_reaches_metrics_and_churn():
    X, _ = make_category_data()
    X = np.column_stack([X[:, 0] > 1, X[:, -1]])
    losses = ["log_loss", "balanced_accuracy"]
    measurement, _ = run_experiment(DecisionTreeClassifier(), X, X.any(axis=1), loss=losses)
    assert get_upward_error(measurement.by_loss["log_loss"]["total"]) > 0
    assert get_upward_error(measurement.by_loss["balanced_accuracy"]["total"]) > 0
    assert get_upward_error(measurement.stability.compute_estimates()["churn"]) > 0


def test_level_in_two_columns_counts_once():
    X, _ = make_category_data()
    y = EFFECT * X[:, -1]
    measurement, tasks = run_experiment(fit_level_detector, np.c_[1 - X[:, -1], X], y)
    assert len(tasks) == 1
    expected = 2 * ABSENCE_PROBABILITY * EFFECT**2 * 4 / 400
    assert get_upward_error(measurement.primary["total"]) == pytest.approx(expected)


def test_influential_level_is_tested_among_too_many_levels():
    X, y = make_category_data()
    words = sparse.random_array((400, 3000), density=0.01, rng=0)
    _, tasks = run_experiment(Ridge(alpha=0.1), sparse.hstack([words, X]).tocsr(), y)
    assert len(tasks) == 3
    assert all(len(task.rows.train_indices) >= 320 for task in tasks)
    assert set(np.flatnonzero(X[:, -1])).isdisjoint(tasks[0].rows.train_indices)


def test_data_without_rare_levels_gets_no_diagnostic_fit():
    X, y = make_regression_data(200)
    row_indices = np.arange(200)
    # A level of one row is always absent when it is predicted, so the ordinary fits show it.
    X = np.column_stack([X, row_indices % 4, row_indices % 23 == 0, row_indices == 7])
    assert run_experiment(fit_least_squares, X, y)[1] == []


def test_level_that_holds_a_whole_class_gets_no_diagnostic_fit():
    X, y = make_category_data(0)
    assert (
        run_experiment(LogisticRegression(), X, np.where(X[:, -1], 2, y > 0), loss="zero_one")[1]
        == []
    )


def test_harmless_level_changes_neither_figures_nor_fit_count():
    X, y = make_category_data(0)
    result = decompose(fit_least_squares, X, y, n_jobs=1)
    with mock.patch("pytest_bv._analyses.experiment.find_call_levels", return_value=None):
        expected = decompose(fit_least_squares, X, y, n_jobs=1)
    assert (result.variance, result.total) == (expected.variance, expected.total)
    assert result.n_fits == expected.n_fits
    assert result.interval("variance") == expected.interval("variance")


def test_model_that_rejects_unseen_category_does_not_fail_on_diagnostic_fit():
    measurement, tasks = run_experiment(make_encoding_pipeline(), *make_category_frame())
    assert len(tasks) == 1
    assert get_upward_error(measurement.primary["total"]) == 0


def test_nan_for_unseen_category_does_not_fail_on_diagnostic_fit():
    def train(X, y):
        mean = y[X[:, -1] == 1].mean()
        return lambda X: np.where(X[:, -1], mean, 0)

    measurement, tasks = run_experiment(train, *make_category_data())
    assert len(tasks) == 1
    assert math.isfinite(measurement.primary["total"].compute_bounds().high)


def test_unchanged_model_with_rare_level_costs_one_fit(tmp_path):
    run_cached = CacheRunner(tmp_path)
    first, second = (run_cached(Ridge(alpha=0.01), *make_category_data()) for _ in range(2))
    assert (first.counts, second.counts) == ((11, 0), (1, 10))
    assert first.result.interval("total") == second.result.interval("total")


@pytest.mark.parametrize("uses_global_rng", [False, True])
def test_problem_margin_follows_share_of_level(uses_global_rng):
    def sample(rng, row_count):
        X = ((np.random if uses_global_rng else rng).random((row_count, 1)) < 0.08).astype(float)
        return X, EFFECT * X[:, 0]

    problem = Problem(sample, 100)
    measurement, (task,) = run_experiment(fit_level_detector, problem, None, independent=True)
    assert len(task.rows.train_indices) < 100
    expected = 2 * 0.92**100 * 0.08 * EFFECT**2
    # Twenty samples give the expected count of 8 to ±0.6, so the probability to a factor of e^0.6.
    ratio = get_upward_error(measurement.primary["total"]) / expected
    assert abs(math.log(ratio)) < 3 * 0.6


@pytest.mark.parametrize("is_count_fixed", [False, True])
def test_problem_whose_samples_never_lack_a_level_gets_no_diagnostic_fit(is_count_fixed):
    def sample(rng, row_count):
        is_set = np.arange(row_count) % 50 == 0 if is_count_fixed else rng.random(row_count) < 0.4
        X, y = make_regression_data(row_count, seed=rng)
        return np.column_stack([X, is_set]), y

    assert run_experiment(fit_least_squares, Problem(sample, 100, n_test=200), None)[1] == []
