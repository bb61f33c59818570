"""The overlap correction κ when it depends on the training size, or can't be measured."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import Unresolved, compare, decompose
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._data.containers import count_features
from pytest_bv._resampling.swaps import draw_swap, plan_swap
from pytest_bv._resampling.tasks import Task
from pytest_bv._resampling.units import SamplingUnits
from pytest_bv._statistics.estimates import Estimate, compute_deviations
from pytest_bv._statistics.evaluation_set import EvaluationSet
from pytest_bv._statistics.losses import SquaredError, ZeroOne
from pytest_bv._statistics.overlap import OverlapCorrection
from pytest_bv._statistics.swaps import SWAP_FITS, SizeFactor
from pytest_bv._statistics.training_sizes import Overlap, SwapSize, TrainingSize

from ..helpers import make_regression_data
from ..simulation import distributions, ground_truth, verdicts

HALF_SIZE = TrainingSize(40, 50, SwapSize(40, 4))


def fit_least_squares(X, y):
    coefficients = np.linalg.lstsq(X, y, rcond=None)[0]
    return lambda X: X @ coefficients


def fit_only_at_full_size(X, y):
    """Fit least squares, but fail on half of the 120 rows of `make_regression_data`."""
    if len(X) < 90:
        raise ValueError("too few rows")
    return fit_least_squares(X, y)


def make_wide_data(feature_count, seed=0):
    """Return 100 rows of Gaussian features, and a linear target with unit noise."""
    return distributions.sample_dense_linear(np.random.default_rng(seed), 100, feature_count)


def compute_least_squares_variance(feature_count):
    """Return the exact variance of least squares on 80 rows of `make_wide_data`."""
    return feature_count / (80 - feature_count - 1)


def run_guard(model, X, y, term, limit, **options):
    """Return the status of a guard that limits ``term`` to ``limit``."""
    return verdicts.run_limit_guard(DecomposeExperiment(model, X, y, options), term, limit)[0]


def test_replicates_with_equal_ratios_leave_kappa_uncertain():
    # For a sample mean, κ is 5 and a replicate's scores are χ² distributed. These all give 1.2.
    overlap = Overlap(TrainingSize(80, 100, SwapSize(80, 7)), HALF_SIZE)
    correction = OverlapCorrection(EvaluationSet(SquaredError(), np.zeros((1, 1))), overlap)
    for within in (0.3, 1.0, 3.5):
        correction.replicates.append(np.array([[[1.2 * within], [1]], [[within], [1]]]))
    deviations = compute_deviations(np.linspace(0.9, 1.1, 10))
    spread = Estimate(value=1, errors={"fits": deviations}, positive=True)
    variance = correction.estimate_kappa(spread, 0).scale_spread(spread)
    assert variance.value < 1.3
    assert variance.compute_bounds().high > 5
    assert variance.compute_margins()["halves"] > variance.compute_margins()["fits"]


@pytest.mark.parametrize(
    ("feature_count", "options"),
    [(25, {}), (40, {"fits": 200}), (60, {}), (40, {"groups": np.arange(100) % 10})],
)
def test_least_squares_variance_matches_closed_form_on_wide_data(feature_count, options):
    variances = []
    for seed in range(8):
        X, y = make_wide_data(feature_count, seed)
        variances.append(
            decompose(fit_least_squares, X, y, seed=seed, n_jobs=1, **options).variance
        )
    assert 0.8 < np.mean(variances) / compute_least_squares_variance(feature_count) < 1.25


def test_bias_limit_below_noise_does_not_pass_on_wide_data():
    # The bias term includes the noise, which is 1.
    statuses = {
        run_guard(fit_least_squares, *make_wide_data(40, seed), "bias", 0.6, max_fits=200)
        for seed in range(6)
    }
    assert statuses <= {"failed", "unresolved"}


def test_variance_limit_below_true_lda_variance_fails_on_wide_data():
    def sample(rng, row_count):
        return distributions.sample_dense_logistic(rng, row_count, feature_count=40)

    model = LinearDiscriminantAnalysis()
    true_variance = ground_truth.compute_true_variance(model, sample, 80, "zero_one", 200)
    assert true_variance == pytest.approx(0.17, abs=0.01)
    datasets = [sample(np.random.default_rng(seed), 100) for seed in range(4)]
    assert [run_guard(model, X, y, "variance", 0.13) for X, y in datasets] == ["failed"] * 4


def test_no_swaps_are_fitted_for_narrow_data_or_distant_limit():
    tree = DecisionTreeRegressor(max_depth=3)
    narrow = DecomposeExperiment(tree, *make_regression_data(200), {"fits": 100})
    assert not narrow.run().notes
    wide = DecomposeExperiment(tree, *make_wide_data(30), {})
    status, _ = verdicts.run_limit_guard(wide, "variance", 20)
    assert status == "passed"
    for experiment in (narrow, wide):
        correction = experiment.measurements[0].primary.estimator.correction
        assert correction.size_factor.fit_count == 0


def test_swaps_without_interaction_leave_size_factor_uncertain():
    overlap = Overlap(TrainingSize(80, 99, SwapSize(80, 7)), HALF_SIZE)
    one_hot = np.eye(2)
    size_factor = SizeFactor(EvaluationSet(ZeroOne(class_count=2), one_hot[[0]]), overlap)
    # The label depends only on the first swapped block, as is usual for 1-NN on a few rows.
    for fit_index in range(4 * SWAP_FITS):
        size_factor.add_fit(one_hot[[fit_index // 2 % 2]], None)
    estimate = size_factor.estimate_factor()
    # The replicates are identical, so their jackknife error alone would be zero.
    assert estimate.standard_error > 0.3 * estimate.value


def test_wide_features_generated_inside_model_are_detected():
    X, y = make_wide_data(40)

    def fit_on_row_indices(train_indices, y):
        predict = fit_least_squares(X[train_indices[:, 0]], y)
        return lambda test_indices: predict(X[test_indices[:, 0]])

    result = decompose(fit_on_row_indices, np.arange(100)[:, None], y, fits=200)
    expected = decompose(fit_least_squares, X, y, fits=200)
    assert result.variance == pytest.approx(expected.variance, rel=0.3)


def test_bounds_cover_true_variance_with_too_few_fits_for_swaps():
    for seed in range(5):
        result = decompose(fit_least_squares, *make_wide_data(70, seed), fits=22, seed=seed)
        low, high = result.interval("variance")
        assert low < compute_least_squares_variance(70) < high
        assert "κ" not in repr(result)


def test_unmeasured_kappa_spans_its_range_and_does_not_cancel_in_comparison():
    X, y = make_regression_data()
    result = decompose(fit_only_at_full_size, X, y)
    low, high = result.interval("variance")
    assert low < result.variance / 5
    assert high > result.variance
    assert result.n_fits < 300
    assert result.interval("bias")[1] > result.total - result.variance / 5
    limits = [ratio * result.variance for ratio in (0.1, 0.5, 2)]
    statuses = [run_guard(fit_only_at_full_size, X, y, "variance", limit) for limit in limits]
    assert statuses == ["failed", "unresolved", "passed"]

    def fit_random_constant(X, y, seed):
        fit_only_at_full_size(X, y)
        constant = np.random.default_rng(seed).normal(scale=(result.variance / 2) ** 0.5)
        return lambda X: np.full(len(X), constant)

    # Its κ is 1 and that of least squares near 5: it has the higher spread and the lower variance.
    comparison = compare(fit_only_at_full_size, fit_random_constant, X, y, fits=500)
    with pytest.raises(Unresolved, match="variance"):
        comparison.assert_lower("variance")


@pytest.mark.parametrize(
    ("unit_count", "held_out"), [(6, False), (10, True), (11, True), (300, True)]
)
def test_swap_crosses_two_blocks_and_is_measured_on_remaining_units(unit_count, held_out):
    # Unit 0 is the only one of its class.
    classes = np.r_[1, np.zeros(unit_count - 1, dtype=int)][:, None]
    units = SamplingUnits(np.arange(unit_count), classes)
    swap = plan_swap(0.8 * unit_count, unit_count, held_out)
    draws = [draw_swap(units, swap, Task(0, "swaps", 3, part), seed=0) for part in range(4)]
    training_sets = [set(train_indices) for train_indices, _ in draws]
    assert [len(training_set) for training_set in training_sets] == [swap.size] * 4
    changed_counts = [len(training_set - training_sets[0]) for training_set in training_sets]
    assert changed_counts == [0, swap.share, swap.share, 2 * swap.share]
    assert all(0 in training_set for training_set in training_sets)
    unused_units = set(range(unit_count)) - set.union(*training_sets)
    assert unused_units or not held_out
    for _, is_measurable in draws:
        assert set(np.flatnonzero(is_measurable)) == unused_units


def test_feature_count_is_independent_of_container():
    X = np.ones((4, 2, 3))
    flat = X.reshape(4, 6)
    containers = (X, X.tolist(), list(X), flat, flat.tolist(), sparse.csr_array(flat))
    assert {count_features(container) for container in containers} == {6}
    assert count_features(["some text"]) == 1
