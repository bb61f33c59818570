"""Offsets reach the prediction, and groups reach the models that need them."""

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_bv import BVError, decompose

from ..helpers import assert_same_terms, make_regression_data

X, y = make_regression_data()
offset = np.random.default_rng(1).normal(size=120) * 10
groups = np.arange(120) // 4


class OffsetRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y, shift):
        self.model_ = Ridge().fit(X, y - shift)
        return self

    def predict(self, X, shift=0):
        return self.model_.predict(X) + shift


def train_with_offset(X, y, shift):
    model = OffsetRegressor().fit(X, y, shift)
    return lambda X, shift: model.predict(X, shift)


@pytest.mark.parametrize("options", [{}, {"block_size": 10}])
@pytest.mark.parametrize(
    ("model", "key"),
    [
        (OffsetRegressor(), "shift"),
        (train_with_offset, "shift"),
        (lambda X, y, shift: OffsetRegressor().fit(X, y, shift).predict, "shift"),
        (
            make_pipeline(StandardScaler(with_std=False), OffsetRegressor()),
            "offsetregressor__shift",
        ),
        (GridSearchCV(OffsetRegressor(), {}, cv=2), "shift"),
    ],
)
def test_per_row_parameter_reaches_predict(model, key, options):
    result = decompose(model, X, y + offset, fit_params={key: offset}, fits=10, **options)
    assert_same_terms(result, decompose(Ridge(), X, y, fits=10, **options))


def test_offset_reaches_predict_under_a_routing_alias():
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(OffsetRegressor().set_fit_request(shift="known"))
        result = decompose(model, X, y + offset, fit_params={"known": offset}, fits=10)
    assert_same_terms(result, decompose(Ridge(), X, y, fits=10))


def test_an_offset_that_cannot_reach_predict_is_an_error():
    with pytest.raises(BVError, match=r"the test rows have none.*column of X"):
        decompose(
            OffsetRegressor(), X, y, fit_params={"shift": offset}, test=make_regression_data(seed=1)
        )
    with pytest.raises(BVError, match=r"Return a function predict\(X, offset\)"):
        decompose(
            lambda X, y, offset: Ridge().fit(X, y - offset), X, y, fit_params={"offset": offset}
        )
    for name in ("exposure", "baseline"):
        with pytest.raises(BVError, match=rf"takes no {name}.*call it sample_weight"):
            decompose(lambda X, y, **fit_params: Ridge().fit(X, y), X, y, fit_params={name: offset})


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_groups_reach_an_inner_splitter(routing, wrap):
    model = wrap(GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=GroupKFold(2)))
    with sklearn.config_context(enable_metadata_routing=routing):
        result = decompose(model, X, y, groups=groups, fits=10)
    assert_same_terms(result, decompose(Ridge(), X, y, groups=groups, fits=10))


def test_groups_that_cannot_reach_an_inner_splitter_are_an_error():
    model = LassoCV(cv=GroupKFold(2))
    with pytest.raises(BVError, match=r"GroupKFold needs each row's group. Pass groups="):
        decompose(model, X, y)
    with pytest.raises(BVError, match="enable_metadata_routing=True"):
        decompose(model, X, y, groups=groups)
