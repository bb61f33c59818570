"""The copy that is fitted is the model that was passed, even where `clone` would not give that."""

import threading
import warnings
from functools import partial

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor

from pytest_bv import BVError, decompose, validation_curve, variance_sources

from ..helpers import assert_same_terms, fit_mean_model, make_regression_data

X, y = make_regression_data()


class Delegator(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = self.build().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


class StoresKwargs(Delegator):
    def __init__(self, **kwargs):
        self.kwargs = kwargs

    def build(self):
        return Ridge(**self.kwargs)


class ConvertsArgument(Delegator):
    def __init__(self, alphas):
        self.alphas = list(alphas)

    def build(self):
        return Ridge(sum(self.alphas))


class RenamesArgument(Delegator):
    def __init__(self, alpha):
        self.penalty = alpha

    def build(self):
        return Ridge(self.penalty)


def build_with_later_setting():
    model = StoresKwargs()
    model.kwargs = {"alpha": 50}
    return model


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        lambda: StoresKwargs(alpha=50),
        lambda: ConvertsArgument((20, 30)),
        lambda: RenamesArgument(50),
        build_with_later_setting,
    ],
)
def test_settings_that_clone_drops_or_rejects_are_kept(build, fitted, wrap):
    model = wrap(build().fit(X, -y) if fitted else build())
    assert_same_terms(decompose(model, X, y, fits=10), decompose(Ridge(50), X, y, fits=10))


def test_wrapper_that_clones_keeps_its_own_behaviour():
    model = TransformedTargetRegressor(StoresKwargs(alpha=50))
    expected = decompose(lambda X, y: TransformedTargetRegressor(Ridge()).fit(X, y), X, y, fits=10)
    assert_same_terms(decompose(model, X, y, fits=10), expected)


class ListsOnlySetParams(Delegator):
    def __init__(self, depth=None, random_seed=None):
        self.depth = depth
        self.random_seed = random_seed

    def get_params(self, deep=True):
        return {key: value for key, value in super().get_params().items() if value is not None}

    def set_params(self, **params):
        vars(self).update(params)
        return self

    def build(self):
        return ExtraTreeRegressor(max_depth=self.depth, random_state=self.random_seed or 0)


class Holder:
    def __init__(self, contents):
        self.contents = contents

    def fit(self, X, y):
        self.predict = fit_mean_model(X, y)


def test_a_model_may_hold_a_lock_or_a_module():
    model = Holder([threading.Lock(), threading.RLock(), np])
    assert_same_terms(decompose(model, X, y, fits=10), decompose(fit_mean_model, X, y, fits=10))
    with pytest.raises(BVError, match=r"own Holder.*can't be copied.*train\(X, y\)"):
        decompose(Holder(item for item in X), X, y)


def test_fit_params_are_copied_for_each_fit():
    model = SGDRegressor(max_iter=1, tol=None, random_state=0)
    start = np.zeros(3)
    expected = decompose(model, X, y, fits=10)
    assert_same_terms(decompose(model, X, y, fits=10, fit_params={"coef_init": start}), expected)
    options = {"fits": 10, "fit_params": {"model": model}}
    assert_same_terms(
        decompose(lambda X, y, model: model.partial_fit(X, y), X, y, **options), expected
    )
    assert not start.any()
    assert not hasattr(model, "coef_")


def test_uncopied_arguments_of_a_partial_are_not_seeded():
    tree = ExtraTreeRegressor()
    decompose(partial(lambda X, y, models: models[0].fit(X, y), models=[tree]), X, y, fits=10)
    assert tree.random_state is None


def test_parameters_that_get_params_hides_are_found():
    assert variance_sources(ListsOnlySetParams(), X, y, fits=10).seed > 0.5
    assert variance_sources(ListsOnlySetParams(random_seed=1), X, y, fits=10).seed == 0
    model = ListsOnlySetParams(random_seed=1)
    options = {"param_range": [1, 4], "fits": 10}
    curve = validation_curve(
        make_pipeline(model), X, y, param_name="listsonlysetparams__depth", **options
    )
    expected = decompose(ExtraTreeRegressor(max_depth=4, random_state=1), X, y, fits=10)
    assert_same_terms(curve.results[1], expected)


def test_constructor_draws_again_for_each_fit():
    class DrawsInConstructor(Delegator):
        def __init__(self):
            self.state = np.random.randint(1000)

        def build(self):
            return ExtraTreeRegressor(random_state=self.state)

    assert variance_sources(DrawsInConstructor(), X, y, fits=10).seed > 0.5


def test_warning_with_a_custom_constructor_is_reissued():
    versions = {"current_sklearn_version": "2", "original_sklearn_version": "1"}
    warning = InconsistentVersionWarning(estimator_name="Ridge", **versions)

    def train(X, y):
        warnings.warn(warning, stacklevel=1)
        return fit_mean_model(X, y)

    with pytest.warns(InconsistentVersionWarning) as log:
        decompose(train, X, y, fits=10)
    assert [str(item.message) for item in log] == [str(warning)]


def test_a_column_of_labels_reaches_the_model_as_a_column():
    def train(X, y):
        weights = np.linalg.lstsq(X, y, rcond=None)[0]
        return lambda X: (X @ weights)[:, 0]

    expected = decompose(Ridge(0, fit_intercept=False), X, y, fits=10)
    assert_same_terms(decompose(train, X, y[:, None], fits=10), expected)
