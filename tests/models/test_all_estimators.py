"""Every scikit-learn predictor gives the loss of fits made by hand, or fails as it does under cross-validation."""

import inspect

import numpy as np
import pytest
from sklearn.base import ClassifierMixin, clone
from sklearn.model_selection import KFold
from sklearn.utils import all_estimators

from pytest_bv import decompose

from ..helpers import make_classification_data, make_recording_trainer, make_regression_data

pytestmark = pytest.mark.slow


def iter_default_estimator_classes():
    for _, estimator_class in all_estimators(["regressor", "classifier"]):
        parameters = inspect.signature(estimator_class).parameters.values()
        if all(parameter.default is not parameter.empty for parameter in parameters):
            yield estimator_class


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator_class", list(iter_default_estimator_classes()))
def test_total_matches_fits_made_by_hand(estimator_class):
    model = estimator_class()
    is_classifier = issubclass(estimator_class, ClassifierMixin)
    # The number of trees or passes is all that is cut down, to keep the sweep short.
    model.set_params(
        **{key: 10 for key in ("n_estimators", "max_iter") if model.get_params().get(key)}
    )
    X, y = make_classification_data(60) if is_classifier else make_regression_data(60)
    X, y = np.abs(X), y if is_classifier else np.exp(y / 3)
    try:
        for train, test in KFold(5, shuffle=True, random_state=0).split(X):
            clone(model).fit(X[train], y[train]).predict(X[test])
    except Exception as error:
        error_type = type(error)
        # BVError is a ValueError, so the type alone would also accept a refusal of our own.
        with pytest.raises(error_type) as raised:
            decompose(model, X, y, loss="zero_one" if is_classifier else None, fits=18, n_jobs=1)
        assert raised.type is error_type
        assert raised.value.__notes__[-1].startswith("pytest-bv: raised in fit")
    else:
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        result = decompose(model, X, y, fits=10, n_jobs=1)
        calls = []
        # The same seed gives the same rows to any model.
        decompose(make_recording_trainer(calls), X, y, loss=result.loss, fits=10, n_jobs=1)
        row_masks = [[np.isin(X[:, 0], part) for part in item[:2]] for item in calls]
        labels = np.concatenate([y[measured] for _, measured in row_masks])
        fits = (
            clone(model).fit(X[train], y[train]).predict(X[measured])
            for train, measured in row_masks
        )
        predictions = np.concatenate([item.ravel() for item in fits])
        errors = predictions != labels if is_classifier else np.square(predictions - labels)
        assert result.total == pytest.approx(errors.mean())
