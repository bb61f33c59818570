"""The intervals of whole analyses, in the situations that the safeguards are designed for."""

from itertools import count
from unittest import mock

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

from pytest_bv import decompose, decompose_predictions, problems
from pytest_bv._statistics import safeguards
from pytest_bv._statistics.budget import FitBudget
from pytest_bv._statistics.estimates import compute_look_alpha

from ..helpers import make_regression_data

#: Training sets below this size are subsample fits, for 120 rows or a problem of 100.
MIN_FULL_SIZE = 60


def make_constant_trainer(draw_constant):
    """Return a training function whose model predicts ``draw_constant(y, rng)`` for every row."""

    def train(X, y, seed):
        return lambda X: np.full(len(X), draw_constant(y, np.random.default_rng(seed)))

    return train


def make_unstable_trainer(draw_subsample_error):
    """Return a constant trainer of variance 1, plus ``draw_subsample_error(rng)`` on subsamples."""

    def draw_constant(y, rng):
        constant = rng.normal()
        return constant + draw_subsample_error(rng) if len(y) < MIN_FULL_SIZE else constant

    return make_constant_trainer(draw_constant)


def test_variance_capped_at_total_leaves_bias_bound_positive():
    # A category of two rows is missing from 4% of the folds, and from far more half-samples.
    rng = np.random.default_rng(0)
    codes = np.r_[np.arange(192) % 4, np.arange(4, 8).repeat(2)]
    y = 3.0 * codes + 0.1 * rng.normal(size=200)
    result = decompose(Ridge(alpha=0.01), np.eye(8)[codes], y, fits=1000)
    assert result.variance == pytest.approx(result.total)
    assert result.interval("bias")[1] > 0.1**2
    assert "variance exceeds the total" in result.notes[0]


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_interval_has_nominal_coverage_without_early_stopping(level):
    rng = np.random.default_rng(0)
    y = rng.normal(size=30)
    true_terms = {"variance": 1, "total": 1 + np.mean(y**2), "bias": np.mean(y**2)}
    results = [decompose_predictions(rng.normal(size=(20, 30)), y) for _ in range(500)]
    for term, true_value in true_terms.items():
        intervals = [result.interval(term, level) for result in results]
        coverage = np.mean([low < true_value <= high for low, high in intervals])
        assert coverage == pytest.approx(level, abs=0.08), term


@pytest.mark.parametrize("seed", range(3))
def test_bounds_stay_within_range_of_zero_one_loss(seed):
    X, y = make_regression_data(40)
    result = decompose(DecisionTreeClassifier(), X, np.sin(99 * y) > 0, max_fits=10, seed=seed)
    assert result.interval("bias", 0.9999)[1] <= 1
    assert result.interval("total", 0.9999)[1] <= 1
    # With two classes, two fits disagree with a probability of at most 1/2.
    assert result.interval("variance", 0.9999)[1] <= 0.25
    assert result.pointwise.variance.max() <= 0.25
    assert result.pointwise.variance.mean() == pytest.approx(result.variance)


def test_outliers_among_half_sample_fits_raise_upper_bound():
    def compute_upper_bound(outlier_size):
        def draw_constant(y, rng):
            is_subsample = len(y) < MIN_FULL_SIZE
            return y.mean() + (outlier_size * rng.integers(2) if is_subsample else 0)

        result = decompose(make_constant_trainer(draw_constant), *make_regression_data(), fits=40)
        return result.interval("variance")[1]

    assert compute_upper_bound(0) < 0.2
    assert compute_upper_bound(3) > 1


def test_long_run_keeps_outlier_margin_only_for_discrete_outliers():
    def compute_upper_bound(draw_subsample_error):
        model = make_unstable_trainer(draw_subsample_error)
        return decompose(model, *make_regression_data(), fits=400).interval("variance")[1]

    # Every full-size fit has a variance of 1, and κ is at most 5.
    assert compute_upper_bound(lambda rng: 100 * rng.normal()) < 7
    assert compute_upper_bound(lambda rng: 100 * (rng.random() < 0.1)) > 50


@pytest.mark.parametrize(("min_row_count", "can_fit_half"), [(0, True), (40, True), (60, False)])
def test_failed_third_falls_back_to_half_and_then_to_note(min_row_count, can_fit_half):
    def draw_constant(y, rng):
        if len(y) < min_row_count:
            raise ValueError("too few rows")
        constant = rng.normal()
        return constant + 100 * rng.integers(2) if len(y) < MIN_FULL_SIZE else constant

    model = make_constant_trainer(draw_constant)
    result = decompose(model, problems.linear(100, n_test=50), fits=40)
    assert (result.interval("variance")[1] > 100) == can_fit_half
    assert any("on half the rows" in note for note in result.notes) != can_fit_half


def test_failed_half_sample_fit_keeps_outlier_margin_of_earlier_fits():
    subsample_counter = count()

    def draw_constant(y, rng):
        subsample_index = next(subsample_counter) if len(y) < MIN_FULL_SIZE else None
        if subsample_index == 8:
            raise ZeroDivisionError
        return 100.0 if subsample_index == 0 else rng.normal()

    model = make_constant_trainer(draw_constant)
    result = decompose(model, *make_regression_data(), fits=40, n_jobs=1)
    assert "can't be fitted on half the rows (ZeroDivisionError)" in result.notes[0]
    assert result.interval("variance")[1] > 100


def test_zero_spread_has_wide_bound_until_nine_half_sample_replicates():
    model = make_constant_trainer(lambda y, rng: 0.0)
    X, y = make_regression_data()
    assert decompose(model, X, y, fits=22).interval("variance")[1] > y.var()
    assert 0 < decompose(model, X, y, fits=100).interval("variance")[1] < y.var() / 10


def test_heavy_tail_raises_upper_bound_beyond_largest_score():
    """The square of a Cauchy variable has no mean, so no bound within the scores' range holds."""
    levels = np.random.default_rng(0).permutation((np.arange(400) + 0.5) / 400)
    cauchy = decompose_predictions(stats.cauchy.ppf(levels)[:, None], [0.0])
    normal = decompose_predictions(stats.norm.ppf(levels)[:, None], [0.0])
    assert cauchy.interval("variance")[1] > 100 * cauchy.variance
    assert normal.interval("variance")[1] < 1.3 * normal.variance


def test_metric_with_two_repeats_is_bounded_by_variance_of_folds():
    result = decompose(Ridge(), *make_regression_data(), loss="neg_median_absolute_error", fits=22)
    assert result.interval("total", 0.999)[1] < 2 * result.total


def test_upper_bound_allows_for_hard_row_missing_from_test_sample():
    separable = problems.blobs(60, n_classes=2, radius=9, n_test=100)
    result = decompose(DecisionTreeClassifier(), separable, fits=200)
    assert result.variance == 0
    # One row in 100 could get either class with equal probability, which is a variance of 1/4.
    assert result.interval("variance")[1] > 0.25 / 100


def test_lower_bound_excludes_dominant_score():
    predictions = np.random.default_rng(0).normal(size=(40, 50))
    predictions[-1] += 1000
    assert 0.05 < decompose_predictions(predictions, np.zeros(50)).interval("variance")[0] < 1


def test_upper_bound_on_total_allows_for_another_loss_jump():
    predictions = np.zeros((2, 100))
    predictions[0, 0] = predictions[1, 1] = 1
    assert decompose_predictions(predictions, np.zeros(100)).interval("total")[1] > 0.02


def test_upper_bound_under_log_loss_allows_for_drift():
    """At each point, the second class has probability 0 in one fit of ten, and otherwise 1/2."""
    probabilities = 0.5 * (np.random.default_rng(0).uniform(size=(6, 2000)) > 0.1)
    result = decompose_predictions(probabilities, np.arange(2000) % 2, loss="log_loss")
    true_variance = -np.log(0.5**0.9 * (1 + np.finfo(float).eps ** 0.1))
    assert 1.5 * result.variance < true_variance < result.interval("variance")[1]


def exercise_safeguards():
    """Make calls that between them meet the trigger of every safeguard."""
    model = make_unstable_trainer(lambda rng: 100 * rng.normal())
    X, y = make_regression_data()
    decompose(model, X, y, fits=400, n_jobs=1)
    decompose(make_constant_trainer(lambda y, rng: 0.0), X, y, fits=22, n_jobs=1)
    decompose(Ridge(), np.column_stack([X, np.arange(len(X)) % 30 == 0]), y, fits=10, n_jobs=1)
    decompose_predictions([[1.0], [2.0], [4.0]], [1.0], loss="poisson")
    compute_look_alpha(22)
    assert FitBudget(5, has_half_samples=True, corrects_overlap=True, repeats=2).needs_half_samples


def test_every_safeguard_can_be_replaced_through_its_table_row(monkeypatch):
    """The safeguards benchmark relies on this to disable each one."""
    spies = {}
    for safeguard in safeguards.SAFEGUARDS:
        spies[safeguard] = mock.Mock(wraps=safeguard.formula)
        monkeypatch.setattr(safeguards, safeguard.formula.__name__, spies[safeguard])
    exercise_safeguards()
    for safeguard, spy in spies.items():
        assert spy.called, safeguard.name
        arguments, keywords = spy.call_args
        result_type = type(safeguard.formula(*arguments, **keywords))
        assert issubclass(result_type, type(safeguard.ablation(*arguments, **keywords)))
