"""A model whose inner group splitter can't be given the groups is refused, with a remedy."""

import numpy as np
import pytest
import sklearn
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from pytest_bv import BVError, decompose

from ..helpers import assert_same_terms, make_regression_data

X, y = make_regression_data(feature_count=2)
GROUPS = np.arange(120) % 30
SPLITTER = GroupKFold(2)
SELECTOR = SequentialFeatureSelector(Ridge(), n_features_to_select=1, cv=SPLITTER)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SELECTOR, Ridge()),
        make_pipeline(RFECV(Ridge(), cv=SPLITTER), LassoCV(cv=SPLITTER)),
        GridSearchCV(make_pipeline(SELECTOR, Ridge()), {"ridge__alpha": [1]}, cv=SPLITTER),
    ],
    ids=["selector", "second_step", "inside_search"],
)
def test_unreachable_splitter_is_refused(model):
    with pytest.raises(BVError, match=r"its GroupKFold\. Turn on .*enable_metadata_routing=True"):
        decompose(model, X, y, groups=GROUPS, fits=10)


def test_selector_gets_groups_with_metadata_routing():
    model = make_pipeline(SELECTOR, Ridge())

    def train(X, y, row_groups):
        return sklearn.clone(model).fit(X, y, groups=row_groups)

    options = {"groups": GROUPS, "fits": 10}
    with sklearn.config_context(enable_metadata_routing=True):
        expected = decompose(train, X, y, fit_params={"row_groups": GROUPS}, **options)
        assert_same_terms(decompose(model, X, y, **options), expected)
