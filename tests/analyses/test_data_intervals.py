"""``interval(over="data")``, which covers a term's mean over other samples of data."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from pytest_bv import BVError, compare, decompose, decompose_predictions, problems

from ..helpers import fit_mean_model, make_classification_data, make_regression_data
from ..simulation.data_intervals import summarize_coverage
from ..simulation.large_cells import fit_least_squares

X, y = make_regression_data(200)


def compute_width(result, term, **keywords):
    low, high = result.interval(term, **keywords)
    return high - low


def test_total_has_nadeau_and_bengios_error():
    """The mean's squared errors on normal labels have a standard deviation of √2 times their mean."""
    X, y = make_regression_data(4000)
    result = decompose(fit_mean_model, X, y, fits=10)
    expected = 2 * 1.96 * result.total * np.sqrt(1.25 * 2 / 4000)
    assert compute_width(result, "total", over="data") == pytest.approx(expected, rel=0.05)


def test_predictions_have_the_error_of_their_rows():
    labels = np.random.default_rng(0).normal(size=2000)
    result = decompose_predictions(np.outer([-1e-3, 0, 1e-3], np.ones(2000)), labels)
    expected = 2 * 1.96 * np.std(labels**2) / np.sqrt(2000)
    assert compute_width(result, "total", over="data") == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"truth": X.sum(axis=1)},
        {"test": make_regression_data(200, seed=1)},
        {"groups": np.arange(200) // 4},
        {"resampling": "bootstrap"},
        {"loss": "absolute_error"},
        {"loss": "r2"},
    ],
    ids=["truth", "test", "groups", "bootstrap", "row metric", "scorer"],
)
def test_interval_contains_that_over_seeds_in_all_rows_and_slices(options):
    result = decompose(fit_least_squares, X, y, slices=np.arange(200) % 2, fits=40, **options)
    for terms in (result, result.by_slice[0]):
        for term in terms.to_frame()["term"].unique():
            low, high = terms.interval(term, over="data")
            seed_low, seed_high = terms.interval(term)
            assert -np.inf < low <= seed_low <= seed_high < high < np.inf
    slice_width = compute_width(result.by_slice[0], "total", over="data")
    assert slice_width > compute_width(result, "total", over="data")


def test_unlabelled_rows_have_an_interval_for_the_variance():
    result = decompose(fit_least_squares, X, y, test=(X + 1, None), fits=40)
    assert (
        compute_width(result, "variance") < compute_width(result, "variance", over="data") < np.inf
    )


def test_class_without_errors_allows_for_errors_in_another_sample():
    X, labels = make_classification_data(200)
    result = decompose(GaussianNB(), X + 100 * labels[:, None], labels, fits=100)
    assert result.by_class[0].total == 0
    # The rule of three: no event in 100 rows is consistent with a rate of 0.03.
    assert result.by_class[0].interval("total", over="data") == pytest.approx((0, 0.03), abs=0.002)


def test_churn_interval_is_twice_that_of_the_variance():
    result = decompose(GaussianNB(), *make_classification_data(), fits=22)
    expected = 2 * np.array(result.interval("variance", over="data"))
    assert result.interval("churn", over="data") == pytest.approx(expected)


def test_problem_has_one_interval():
    result = decompose(fit_least_squares, problems.linear(), fits=20)
    assert result.interval("total", over="data") == result.interval("total")


def test_errors_cancel_between_similar_models():
    def fit_shrunk(X, y):
        return fit_least_squares(X, 0.99 * y)

    result = compare(fit_least_squares, fit_shrunk, X, y, fits=22)
    single_width = compute_width(result.candidate, "total", over="data")
    assert compute_width(result, "total") < compute_width(result, "total", over="data")
    assert compute_width(result, "total", over="data") < 0.1 * single_width


@pytest.mark.parametrize(
    ("term", "over", "message"),
    [("total", "rows", "over must be"), ("instability", "data", "not available")],
)
def test_invalid_scope_is_rejected(term, over, message):
    with pytest.raises(BVError, match=message):
        decompose(fit_least_squares, X, y, fits=10).interval(term, over=over)


@pytest.mark.slow
def test_intervals_cover_the_closed_form_of_least_squares():
    """With p normal features, n rows and unit noise, the variance is p / (n - p - 1)."""
    variance = 3 / (160 - 3 - 1)
    results = [
        decompose(fit_least_squares, *make_regression_data(200, seed=seed), fits=100, seed=seed)
        for seed in range(40)
    ]
    for term, true_value in {"bias": 1, "variance": variance, "total": 1 + variance}.items():
        summary = summarize_coverage(
            [getattr(result, term) for result in results],
            [result.interval(term, over="data") for result in results],
            true_value,
        )
        assert summary.coverage >= 0.85
        assert summary.relative_width <= 2
