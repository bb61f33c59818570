"""``compare(X_incumbent=)``, which fits the incumbent on other features of the same rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from pytest_bv import BVError, compare, decompose, problems

from ..helpers import assert_same_terms, make_regression_data

X, y = make_regression_data(200)
IS_PLACEHOLDER = np.arange(200) % 7 == 0


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (y, {}),
        (y, {"cv": KFold(2)}),
        (y, {"time": np.arange(200), "block_size": 5}),
        (np.where(IS_PLACEHOLDER, np.nan, y), {"weights": 1.0 - IS_PLACEHOLDER}),
    ],
    ids=["folds", "cv", "time", "removed rows"],
)
def test_each_model_has_the_terms_of_its_own_features(labels, options):
    options = {"fits": 22, **options}
    result = compare(Ridge(), Ridge(), X, labels, X_incumbent=pd.DataFrame(X[:, :2]), **options)
    assert_same_terms(result.candidate, decompose(Ridge(), X, labels, **options))
    assert_same_terms(result.incumbent, decompose(Ridge(), X[:, :2], labels, **options))


def test_wide_incumbent_gets_the_wider_interval_of_its_own_features():
    wide_X = np.column_stack([X, np.random.default_rng(1).normal(size=(200, 50))])
    result = compare(Ridge(), Ridge(), X, y, X_incumbent=wide_X, fits=22)
    expected = decompose(Ridge(), wide_X, y, fits=22).interval("variance")
    assert result.incumbent.interval("variance") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, y), {"X_incumbent": X[:50]}, "X_incumbent.*200"),
        ((X, y), {"X_incumbent": X, "test": (X + 1, y)}, "can't be combined with test"),
        ((problems.linear(),), {"X_incumbent": X}, "X is a Problem"),
        ((pd.DataFrame(X), y), {"X_incumbent": pd.DataFrame(X)[::-1]}, "in another order"),
    ],
)
def test_invalid_features_are_rejected(arguments, options, message):
    with pytest.raises(BVError, match=message):
        compare(Ridge(), Ridge(), *arguments, **options)


def test_cached_fits_are_not_shared_between_features(project):
    project.write_module(
        """
def test_columns(bv):
    helpful = bv.compare(ridge, ridge, X, y, X_incumbent=X[:, :2], fits=22)
    helpful.assert_lower("total")
    assert bv.compare(ridge, ridge, X, y, X_incumbent=X, fits=22).difference("total") == 0
"""
    )
    for _ in range(2):
        project.run_pytest().assert_outcomes(passed=1)
