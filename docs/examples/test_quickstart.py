"""A ridge regression that passes its guards, and a tree that fails one; see it with --xfail-tb."""

import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import LimitExceeded


@pytest.mark.max_variance(0.05, relative=True)
@pytest.mark.max_total(0.6, relative=True)  # variance alone would reward a constant model
def test_ridge_is_stable(bv):
    X, y = load_diabetes(return_X_y=True)
    bv(Ridge(alpha=0.1), X, y)


@pytest.mark.xfail(raises=LimitExceeded, strict=True, reason="an unpruned tree memorizes")
@pytest.mark.max_variance(0.05, relative=True)
def test_tree_is_stable(bv):
    X, y = load_diabetes(return_X_y=True)
    bv(DecisionTreeRegressor(), X, y)
