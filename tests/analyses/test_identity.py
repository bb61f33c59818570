"""The decomposition identity, as properties of generated predictions and problems."""

import dataclasses
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_bv import (
    BVError,
    Problem,
    assert_identity,
    decompose,
    decompose_predictions,
    problems,
    strategies,
)
from pytest_bv._analyses.result_access import get_measurement
from pytest_bv._statistics.losses import LOSSES_BY_NAME, SquaredError

from ..helpers import get_terms

parametrize_losses = pytest.mark.parametrize("loss", LOSSES_BY_NAME)


def decompose_case(case, **overrides):
    """Call `decompose_predictions` with the fields of ``case``, replaced by any ``overrides``."""
    return decompose_predictions(**{**vars(case), **overrides})


def approx_to_rounding(expected, magnitude=1.0):
    """Match ``expected`` up to the rounding error of numbers of the given ``magnitude``."""
    return pytest.approx(expected, rel=1e-8, abs=1e-9 * magnitude)


@parametrize_losses
@given(data=st.data(), ddof=st.sampled_from([0, 1]), has_truth=st.booleans())
def test_terms_sum_to_total(loss, data, ddof, has_truth):
    case = data.draw(strategies.prediction_sets(loss=loss, max_outputs=3))
    result = decompose_case(case, ddof=ddof, truth=case.truth if has_truth else None)
    assert result.bias + result.variance + (result.noise or 0) == approx_to_rounding(result.total)
    pointwise = result.pointwise
    row_sums = pointwise.bias + pointwise.variance + (pointwise.noise if has_truth else 0)
    assert row_sums == approx_to_rounding(pointwise.total)
    for term in ("bias", "variance", "total"):
        assert getattr(pointwise, term) @ case.weights == approx_to_rounding(getattr(result, term))
    assert result.observed == approx_to_rounding(result.total + result.cross, 1 + result.total)


@parametrize_losses
@given(data=st.data())
def test_model_cross_term_is_zero(loss, data):
    case = data.draw(strategies.prediction_sets(loss=loss, max_outputs=3))
    result = decompose_case(case, truth=None)
    assert result.cross == approx_to_rounding(0, 1 + result.total)
    assert_identity(result)


@parametrize_losses
@given(data=st.data())
def test_total_equals_scikit_learn_metric(loss, data):
    case = data.draw(strategies.prediction_sets(loss=loss, min_points=2))
    metric = {
        "squared_error": metrics.mean_squared_error,
        "zero_one": metrics.zero_one_loss,
        "brier": metrics.brier_score_loss,
        "log_loss": metrics.log_loss,
        "poisson": metrics.mean_poisson_deviance,
        "gamma": metrics.mean_gamma_deviance,
    }[loss]
    options = {"sample_weight": case.weights}
    if loss in ("brier", "log_loss"):
        options["labels"] = case.classes
    expected = np.mean([metric(case.y, prediction, **options) for prediction in case.predictions])
    assert decompose_case(case, truth=None).total == approx_to_rounding(expected)


@parametrize_losses
@given(data=st.data())
def test_noise_cross_term_is_zero_on_enumerated_label_distribution(loss, data):
    case = data.draw(strategies.prediction_sets(loss=loss))
    row_count = len(case.y)
    if case.classes is None:
        # Each row has two possible labels, whose probabilities make the truth their mean.
        labels = np.column_stack([case.truth * 0.25, case.truth * 3.25])
        probabilities = np.tile([0.75, 0.25], (row_count, 1))
    else:
        labels = np.tile(case.classes, (row_count, 1))
        probabilities = case.truth
    row_indices = np.repeat(np.arange(row_count), labels.shape[1])
    result = decompose_case(
        case,
        predictions=case.predictions[:, row_indices],
        y=labels.ravel(),
        truth=case.truth[row_indices],
        weights=(case.weights[:, None] * probabilities).ravel(),
    )
    assert result.cross == approx_to_rounding(0, 1 + result.total)
    assert result.observed == approx_to_rounding(result.total)


def test_enumerating_all_training_sets_gives_exact_terms():
    """Labels are 0 or 3 with mean 1, and the model predicts half the mean of two of them."""
    training_sets = itertools.product([0, 0, 3], repeat=2)
    predictions = [[sum(labels) / 4] * 2 for labels in training_sets]
    result = decompose_predictions(predictions, [0, 3], truth=[1, 1], weights=[2, 1], ddof=0)
    assert get_terms(result) == approx_to_rounding([1 / 4, 2 / 2 / 4, 2, 2.5])
    assert result.cross == approx_to_rounding(0)


@given(strategies.prediction_sets(max_outputs=2), st.floats(-1e3, 1e3), st.floats(0.01, 100))
def test_squared_error_terms_are_shift_invariant_and_quadratic_in_scale(case, shift, scale):
    fields = {name: getattr(case, name) * scale + shift for name in ("predictions", "y", "truth")}
    original = decompose_case(case)
    rescaled_terms = np.array(get_terms(decompose_case(case, **fields))) / scale**2
    assert rescaled_terms == approx_to_rounding(get_terms(original), 1e3 + original.total)


@pytest.mark.parametrize(("loss", "degree"), [("poisson", 1), ("gamma", 0)])
@given(data=st.data(), scale=st.floats(0.01, 100))
def test_deviance_terms_are_homogeneous_in_scale(loss, degree, data, scale):
    case = data.draw(strategies.prediction_sets(loss=loss))
    fields = {name: getattr(case, name) * scale for name in ("predictions", "y", "truth")}
    rescaled_terms = np.array(get_terms(decompose_case(case, **fields))) / scale**degree
    assert rescaled_terms == approx_to_rounding(get_terms(decompose_case(case)), 100)


@parametrize_losses
@given(data=st.data())
def test_terms_are_invariant_to_order_of_fits_and_rows(loss, data):
    case = data.draw(strategies.prediction_sets(loss=loss, max_outputs=2))
    fit_count, row_count = case.predictions.shape[:2]
    fit_order = data.draw(st.permutations(range(fit_count)))
    row_order = data.draw(st.permutations(range(row_count)))
    fields = {name: getattr(case, name)[row_order] for name in ("y", "truth", "weights")}
    original = decompose_case(case)
    permuted = decompose_case(case, predictions=case.predictions[fit_order][:, row_order], **fields)
    magnitude = 1 + original.total
    assert get_terms(permuted) == approx_to_rounding(get_terms(original), magnitude)
    expected_variances = original.pointwise.variance[row_order]
    assert permuted.pointwise.variance == approx_to_rounding(expected_variances, magnitude)


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log_loss"])
@given(data=st.data())
def test_terms_are_invariant_to_class_names(loss, data):
    case = data.draw(strategies.prediction_sets(loss=loss))
    names = np.array(data.draw(st.permutations(["b", "10", "é", "2"][: len(case.classes)])))
    order = names.argsort()
    predictions = names[case.predictions] if loss == "zero_one" else case.predictions[..., order]
    renamed = decompose_case(
        case,
        predictions=predictions,
        y=names[case.y],
        truth=case.truth[:, order],
        classes=names[order],
    )
    assert get_terms(renamed) == approx_to_rounding(get_terms(decompose_case(case)))


@settings(max_examples=20)
@given(
    strategies.problems(),
    st.sampled_from([Ridge(), DecisionTreeRegressor(), KNeighborsRegressor(3)]),
    st.integers(0, 1000),
)
def test_identity_holds_for_regressors_on_generated_problems(problem, model, seed):
    assert_identity(decompose(model, problem, fits=8, seed=seed))


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log_loss"])
@settings(max_examples=12)
@given(
    strategies.problems(kind="classification"),
    st.sampled_from([LogisticRegression(), DecisionTreeClassifier(), KNeighborsClassifier(3)]),
    st.integers(0, 1000),
)
def test_identity_holds_for_classifiers_on_generated_problems(loss, problem, model, seed):
    assert_identity(decompose(model, problem, loss=loss, fits=6, seed=seed))


@pytest.mark.parametrize(
    ("problem", "model"),
    [
        (problems.sine(30, n_test=300), DecisionTreeRegressor()),
        (problems.logistic(30, n_test=300), DecisionTreeClassifier()),
    ],
)
def test_noise_cross_term_standard_error_is_calibrated(problem, model):
    seed_count = 150
    z_scores = []
    for seed in range(seed_count):
        result = decompose(model, problem, fits=4, seed=seed)
        _, standard_error = get_measurement(result).primary.estimator.estimate_noise_cross_term()
        z_scores.append(result.cross / standard_error)
    assert abs(np.mean(z_scores)) < 3 / np.sqrt(seed_count)
    assert 0.8 < np.std(z_scores) < 1.2


def test_identity_holds_when_rare_class_is_unobserved():
    truth = np.tile([0.995, 0.005], (100, 1))
    assert_identity(
        decompose_predictions(np.zeros((3, 100), int), [0] * 100, loss="zero_one", truth=truth)
    )


class TestViolationsAreDetected:
    @pytest.mark.parametrize(
        ("problem", "model"),
        [(problems.sine(), KNeighborsRegressor(1)), (problems.logistic(), KNeighborsClassifier(1))],
    )
    def test_leaked_test_labels(self, problem, model):
        rng = np.random.default_rng(0)
        X, y, _ = problem.sample(rng, 100)
        X_test, y_test, truth = problem.sample(rng, 1000)
        options = {"test": (X_test, y_test), "truth": truth, "resampling": "bootstrap", "fits": 10}
        assert_identity(decompose(model, X, y, **options))
        leaked = decompose(model, np.vstack([X, X_test]), np.concatenate([y, y_test]), **options)
        with pytest.raises(AssertionError, match="noise's cross term"):
            assert_identity(leaked)

    def test_shifted_truth(self):
        def sample_with_shifted_truth(rng, row_count):
            X, y, truth = problems.linear().sample(rng, row_count)
            return X, y, truth + 0.3

        result = decompose(Ridge(), Problem(sample_with_shifted_truth, 50), fits=10)
        with pytest.raises(AssertionError, match="noise's cross term"):
            assert_identity(result)

    @pytest.mark.parametrize("term", ["bias", "variance", "noise"])
    @pytest.mark.parametrize("factor", [0, -1, np.nan])
    def test_zeroed_negated_or_nan_term(self, term, factor):
        result = decompose(Ridge(alpha=30), problems.linear(), fits=10)
        values = {name: getattr(result, name) for name in ("total", "bias", "variance", "noise")}
        assert_identity(SimpleNamespace(**values))
        values[term] *= factor
        for corrupted in (SimpleNamespace(**values), dataclasses.replace(result, **values)):
            with pytest.raises(AssertionError, match=r"^total - \(bias \+ variance \+ noise\) is"):
                assert_identity(corrupted)

    def test_centroid_that_differs_from_mean(self, monkeypatch):
        monkeypatch.setattr(SquaredError, "to_primal", lambda self, dual: dual + 0.01)
        result = decompose(Ridge(alpha=30), problems.linear(), fits=10)
        estimator = get_measurement(result).primary.estimator
        assert abs(estimator.compute_model_cross_term().mean()) > 1e-5
        with pytest.raises(AssertionError, match=r"^total - \(bias \+ variance \+ noise\) is"):
            assert_identity(result)


def test_calibrated_result_is_rejected(diabetes):
    result = decompose(Ridge(), *diabetes, fits=20)
    with pytest.raises(BVError, match=r"could not fail.*bootstrap"):
        assert_identity(result)


def test_object_without_terms_is_rejected():
    with pytest.raises(BVError, match="must have total, bias and variance, got SimpleNamespace"):
        assert_identity(SimpleNamespace(total=1.0, bias=1.0))
