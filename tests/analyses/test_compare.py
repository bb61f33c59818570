"""Paired comparisons of two models, and the division of the variance by source."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from pytest_bv import (
    BVError,
    LimitExceeded,
    Problem,
    Unresolved,
    compare,
    decompose,
    problems,
    variance_sources,
)

from ..helpers import (
    assert_same_terms,
    fit_mean_model,
    make_classification_data,
    make_regression_data,
)


def test_comparison_agrees_with_separate_decompositions(diabetes):
    comparison = compare(Ridge(alpha=0.1), DecisionTreeRegressor(), *diabetes, fits=50)
    assert_same_terms(comparison.incumbent, decompose(DecisionTreeRegressor(), *diabetes, fits=50))
    for term in ("variance", "total"):
        expected = getattr(comparison.candidate, term) - getattr(comparison.incumbent, term)
        assert comparison.difference(term) == pytest.approx(expected)
        comparison.assert_lower(term)
        comparison.assert_no_worse(term, rel=0)
    with pytest.raises(Unresolved, match="bias is lower; more measured rows"):
        compare(Ridge(alpha=0.1), Ridge(alpha=0.01), *diabetes, fits=200).assert_lower("bias")
    with pytest.raises(BVError, match="term must be one of"):
        comparison.assert_lower("error")


def test_false_claim_raises_with_the_comparison_table(diabetes):
    comparison = compare(DecisionTreeRegressor(), Ridge(alpha=0.1), *diabetes, fits=50)
    with pytest.raises(LimitExceeded, match=r"(?s)variance is lower.*candidate +incumbent"):
        comparison.assert_lower("variance")
    with pytest.raises(LimitExceeded, match="at most 5% over"):
        comparison.assert_no_worse("total")
    comparison.assert_no_worse("total", rel=2)


@pytest.mark.parametrize("loss", ["zero_one", "log_loss"])
def test_identical_models_pass_no_worse_and_fail_lower(loss):
    comparison = compare(
        KNeighborsClassifier(),
        KNeighborsClassifier(),
        *make_classification_data(),
        loss=loss,
        fits=22,
    )
    for term in ("bias", "variance", "total"):
        comparison.assert_no_worse(term)
        with pytest.raises(LimitExceeded, match=f"false that the candidate's {term} is lower"):
            comparison.assert_lower(term)


def test_paired_interval_resolves_overlapping_estimates():
    """Shrinking the mean by 2% takes 1 - 0.98² of its variance of 2/n."""
    comparison = compare(
        lambda X, y: fit_mean_model(X, 0.98 * y), fit_mean_model, problems.linear(20), fits=300
    )
    low, high = comparison.interval("variance", 0.999)
    assert low < -(1 - 0.98**2) * 2 / 20 < high < 0
    assert comparison.candidate.interval("variance")[1] > comparison.incumbent.variance


def test_overlap_correction_is_estimated_per_slice():
    """One slice is predicted by a mean, with κ = 5, and the other at random, with κ = 1."""

    def train(X, y, seed):
        sample_normal = np.random.default_rng(seed).normal
        return lambda X: np.where(X[:, 0] > 0, y.mean(), sample_normal(size=len(X)))

    X, y = make_regression_data(200)
    slices = decompose(train, X, y, slices=X[:, 0] > 0, fits=3000).by_slice
    assert slices[True].variance == pytest.approx(y.var() / 160, rel=0.2)
    assert slices[False].variance == pytest.approx(1, rel=0.05)


def test_per_class_bias_includes_the_noise():
    result = decompose(KNeighborsClassifier(), problems.blobs(), fits=20)
    for terms in result.by_class.values():
        assert terms.noise is None
    biases = [terms.bias for terms in result.by_class.values()]
    assert np.mean(biases) == pytest.approx(result.bias + result.noise, rel=0.1)
    assert np.mean([terms.total for terms in result.by_class.values()]) == pytest.approx(
        result.observed, rel=0.02
    )


class TestVarianceSources:
    def test_data_and_seed_variance_match_closed_form(self):
        def train(X, y, seed):
            return fit_mean_model(X, y + np.random.default_rng(seed).normal(scale=0.3))

        problem = Problem(problems.linear().sample, n_train=10, n_test=5)
        sources = variance_sources(train, problem, fits=3000)
        assert (sources.data, sources.seed) == pytest.approx((0.2, 0.09), rel=0.12)
        assert sources.variance == pytest.approx(0.29, rel=0.12)
        low, high = sources.interval("seed", 0.999)
        assert low < 0.09 < high

    def test_deterministic_model_has_zero_seed_variance(self):
        sources = variance_sources(LinearRegression(), *make_regression_data(), fits=30)
        assert (sources.seed, sources.data) == (
            0,
            decompose(LinearRegression(), *make_regression_data(), fits=30).variance,
        )

    def test_seed_variance_on_a_data_set_matches_fresh_samples(self):
        problem = problems.friedman1(800)
        X, y, _ = problem.sample(np.random.default_rng(0), 1000)
        on_problem, on_data_set = (
            variance_sources(ExtraTreeRegressor(), *data, fits=40) for data in ([problem], [X, y])
        )
        assert on_data_set.seed == pytest.approx(on_problem.seed, rel=0.12)
        assert "variance from" in repr(on_data_set)
