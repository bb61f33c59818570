"""The number of features behind a precomputed matrix, which decides whether the data is wide."""

import pytest
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import linear_kernel
from sklearn.neighbors import KNeighborsRegressor

from pytest_bv import decompose
from pytest_bv._data.kernels import estimate_feature_count

from ..helpers import assert_same_terms, make_regression_data


@pytest.mark.parametrize("compute_matrix", [pairwise_distances, linear_kernel])
@pytest.mark.parametrize("feature_count", [3, 40, 500])
def test_estimate_is_number_of_independent_features(feature_count, compute_matrix):
    X, _ = make_regression_data(400, feature_count)
    assert estimate_feature_count(compute_matrix(X + 5)) == pytest.approx(feature_count, rel=0.1)


@pytest.mark.parametrize("feature_count", [3, 100])
def test_distance_matrix_gives_terms_and_fits_of_its_features(feature_count):
    X, y = make_regression_data(120, feature_count)
    model = KNeighborsRegressor(metric="precomputed")
    result = decompose(model, pairwise_distances(X), y, fits=60, n_jobs=1)
    expected = decompose(KNeighborsRegressor(), X, y, fits=60, n_jobs=1)
    assert_same_terms(result, expected)
    assert result.interval("variance") == pytest.approx(expected.interval("variance"))
