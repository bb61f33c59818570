"""Any kind of model is copied, seeded and fitted rightly, and its owner's state is left alone."""

import pickle
import random
import warnings
from collections import deque
from functools import partial

import numpy as np
import pytest
import sklearn
from sklearn.ensemble import RandomForestRegressor, StackingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import ExtraTreeRegressor

from pytest_bv import BVError, Problem, decompose, variance_sources
from pytest_bv._models.libraries import get_library

from ..helpers import (
    assert_same_terms,
    fit_mean_model,
    make_classification_data,
    make_regression_data,
)

X, y = make_regression_data()


def run_decompose(model, X=X, y=y, **options):
    return decompose(model, X, y, **{"fits": 22, "n_jobs": 1, **options})


class PlainModel:
    def __init__(self, returns):
        self.returns = returns
        self.rows = []

    def fit(self, X, y):
        self.rows.append((X, y))
        self.model = Ridge().fit(
            np.vstack([X for X, _ in self.rows]), np.hstack([y for _, y in self.rows])
        )
        return self if self.returns == "self" else self.returns

    def predict(self, X):
        return self.model.predict(X)[:, None]


@pytest.mark.parametrize(
    "model",
    [
        PlainModel("self"),
        PlainModel(None),
        PlainModel({"loss": [1.0]}),
        lambda X, y: Ridge().fit(X, y),
        lambda X, y, alpha=1.0: Ridge(alpha).fit(X, y).predict,
        partial(lambda alpha, X, y: Ridge(alpha).fit(X, y), 1.0),
        Ridge().fit(X, -y),
    ],
)
def test_every_form_of_model_gives_the_same_terms(model):
    assert_same_terms(run_decompose(model), run_decompose(Ridge()))


def test_a_function_may_hold_a_compiled_function():
    shuffle = np.random.Generator.permutation

    def train(X, y):
        rows = shuffle(np.random.default_rng(0), len(y))
        return Ridge().fit(X[rows], y[rows])

    assert get_library(shuffle) is get_library(object())
    assert_same_terms(run_decompose(train), run_decompose(Ridge()))


def test_a_function_can_give_probabilities():
    data = make_classification_data()
    expected = run_decompose(LogisticRegression(), *data, loss="brier")
    for columns in (slice(None), 1):

        def train(X, y, columns=columns):
            model = LogisticRegression().fit(X, y)
            return lambda X: model.predict_proba(X)[:, columns]

        assert_same_terms(run_decompose(train, *data, loss="brier"), expected)


#: The mean of a training set's labels has a variance of 0.1.
TEN_ROWS = Problem(lambda rng, n: (rng.normal(size=(n, 1)), rng.normal(size=n)), n_train=10)


class NoiseSource:
    def __init__(self):
        self.rng = np.random.default_rng()


class JitteredMean:
    __slots__ = ("noise", "predict")

    def __init__(self):
        self.noise = NoiseSource()

    def fit(self, X, y):
        self.predict = fit_mean_model(X, y + 5 * self.noise.rng.normal())


def test_rng_of_a_helper_object_is_seeded_for_each_fit():
    assert_same_terms(run_decompose(JitteredMean()), run_decompose(JitteredMean()))
    assert run_decompose(JitteredMean(), TEN_ROWS, None, fits=200).variance == pytest.approx(
        25.1, rel=0.3
    )


@pytest.mark.parametrize(
    "create_rng", [np.random.default_rng, np.random.RandomState, random.Random]
)
def test_rng_in_a_closure_is_seeded_and_restored(create_rng):
    rng = create_rng(0)

    def train(X, y):
        return fit_mean_model(X, y + 6 * rng.random())

    assert_same_terms(run_decompose(train), run_decompose(train))
    assert run_decompose(train, TEN_ROWS, None, fits=200).variance == pytest.approx(3.1, rel=0.3)
    assert rng.random() == create_rng(0).random()


def test_a_sampler_may_draw_from_the_same_generator_as_the_model():
    rng = np.random.default_rng(0)
    problem = Problem(lambda _, n: (rng.normal(size=(n, 1)), rng.normal(size=n)), n_train=10)
    result = decompose(
        lambda X, y: fit_mean_model(X, rng.permutation(y)), problem, fits=200, n_jobs=1
    )
    assert result.variance == pytest.approx(1 / 10, rel=0.3)


def test_fitted_warm_start_estimator_starts_unfitted():
    fitted = RandomForestRegressor(3, warm_start=True).fit(X, y)
    before = pickle.dumps(fitted)
    assert_same_terms(run_decompose(fitted), run_decompose(RandomForestRegressor(3)))
    assert pickle.dumps(fitted) == before


class Wrapper:
    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        return self.model.fit(X, y)


class DequeWrapper(Wrapper):
    def fit(self, X, y):
        return self.model[0].fit(X, y)


@pytest.mark.parametrize(
    "wrap",
    [
        Wrapper,
        lambda model: Wrapper(make_pipeline(model)),
        lambda model: Wrapper(model).fit,
        lambda model: DequeWrapper(deque([model])),
        lambda model: partial(lambda model, X, y: model.fit(X, y), model),
    ],
)
def test_wrapped_warm_start_estimator_starts_unfitted(wrap):
    warm = RandomForestRegressor(3, warm_start=True, random_state=0).fit(X, y)
    before = pickle.dumps(warm)
    assert_same_terms(
        run_decompose(wrap(warm)), run_decompose(RandomForestRegressor(3, random_state=0))
    )
    assert pickle.dumps(warm) == before


WARM_FOREST = RandomForestRegressor(3, warm_start=True, random_state=0)


def predict_with_a_global(X, y):
    WARM_FOREST.fit(X, y)
    return lambda X: WARM_FOREST.predict(X)


@pytest.mark.filterwarnings("ignore:Warm-start")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "train",
    [
        lambda X, y: WARM_FOREST.fit(X, y),
        lambda X, y: make_pipeline(WARM_FOREST).fit(X, y).predict,
        lambda X, y, *, models=(WARM_FOREST,): models[0].fit(X, y),
        predict_with_a_global,
    ],
)
def test_a_warm_start_that_the_fits_share_is_an_error(train, n_jobs):
    with pytest.raises(BVError, match="share one RandomForestRegressor with warm_start=True"):
        run_decompose(train, n_jobs=n_jobs)


def test_estimator_in_any_container_is_seeded():
    class SeedChecker(ExtraTreeRegressor):
        def fit(self, X, y):
            assert isinstance(self.random_state, int)
            return super().fit(X, y)

    tree = SeedChecker()
    assert variance_sources(DequeWrapper(deque([tree])), X, y, fits=10, n_jobs=1).seed > 0.5
    assert tree.random_state is None


def test_a_function_may_clone_a_warm_start():
    expected = run_decompose(RandomForestRegressor(3, random_state=0))
    assert_same_terms(run_decompose(lambda X, y: sklearn.clone(WARM_FOREST).fit(X, y)), expected)


def test_a_models_own_predict_is_used_whatever_fit_returns():
    class DoublingWrapper(Wrapper):
        def predict(self, X):
            return 2 * self.model.predict(X)

    assert run_decompose(DoublingWrapper(Ridge())).variance == pytest.approx(
        4 * run_decompose(Ridge()).variance
    )


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0)])
def test_seed_attribute_varies_between_fits_reproducibly(seed):
    class Noisy:
        def __init__(self):
            self.seed = seed

        def fit(self, X, y): ...

        def predict(self, X):
            return np.random.default_rng(self.seed).normal(size=len(X))

    first, second = (variance_sources(Noisy(), X, y, fits=30).seed for _ in range(2))
    assert first == second == pytest.approx(1, rel=0.2)


def test_a_frozen_first_step_stays_frozen():
    scaler = StandardScaler().fit(X)
    assert_same_terms(
        run_decompose(make_pipeline(FrozenEstimator(scaler), Ridge())),
        run_decompose(Ridge(), scaler.transform(X)),
    )


def build_search(model, grid, cv=2):
    return GridSearchCV(Pipeline([("last", model)]), grid, cv=cv)


@pytest.mark.parametrize(
    "build",
    [
        lambda state: ExtraTreeRegressor(random_state=state),
        lambda state: make_pipeline(StandardScaler(), ExtraTreeRegressor(random_state=state)),
        lambda state: StackingRegressor([("a", ExtraTreeRegressor(random_state=state))], cv=2),
        lambda state: build_search(Ridge(), {"last": [ExtraTreeRegressor(random_state=state)]}),
        lambda state: build_search(
            KNeighborsRegressor(),
            {"last__n_neighbors": [3, 4]},
            KFold(2, shuffle=True, random_state=state),
        ),
    ],
)
def test_unset_seeds_vary_and_fixed_seeds_do_not(build):
    def measure_seed_variance(state):
        model = build(state)
        before = pickle.dumps(model)
        seed_variance = variance_sources(model, X, y, fits=10, n_jobs=1).seed
        assert pickle.dumps(model) == before
        return seed_variance

    assert measure_seed_variance(3) == 0
    assert measure_seed_variance(None) == measure_seed_variance(None) > 0
    assert measure_seed_variance(np.random.RandomState(0)) > 0


def test_global_rngs_are_seeded_and_restored():
    def train(X, y):
        return fit_mean_model(X, y + np.random.normal() + random.random())

    results = []
    for seed in (1, 2):
        np.random.seed(seed)
        random.seed(seed)
        before = pickle.dumps((np.random.get_state(), random.getstate()))
        results.append(run_decompose(train))
        assert pickle.dumps((np.random.get_state(), random.getstate())) == before
    assert results[0] == results[1]
    assert results[0].variance > 0.3


def test_fit_params_reach_a_pipeline_with_routing_off_and_on():
    weights = np.random.default_rng(0).exponential(size=120)
    expected = run_decompose(Ridge(), fit_params={"sample_weight": weights})
    assert_same_terms(
        run_decompose(make_pipeline(Ridge()), fit_params={"ridge__sample_weight": weights}),
        expected,
    )
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(Ridge().set_fit_request(sample_weight=True))
        assert_same_terms(run_decompose(routed, fit_params={"sample_weight": weights}), expected)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_an_inner_search(routing):
    groups = np.arange(120) // 4
    with sklearn.config_context(enable_metadata_routing=routing):
        model = GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=GroupKFold(2))
        result = run_decompose(model, groups=groups, fit_params={"groups": groups})
    assert_same_terms(result, run_decompose(Ridge(), groups=groups))


def test_inner_search_sees_no_duplicate_rows():
    """Duplicate rows would make one neighbour look best on pure noise."""
    neighbor_counts = []

    def train(X, y):
        folds = KFold(3, shuffle=True)
        model = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 15]}, cv=folds).fit(X, y)
        neighbor_counts.append(model.best_params_["n_neighbors"])
        return model

    run_decompose(train, y=make_regression_data(seed=5)[1])
    assert set(neighbor_counts) == {15}


def test_model_exception_propagates_with_a_note():
    categories = np.array([["rare"]] + [["a"], ["b"]] * 20)
    with pytest.raises(ValueError, match="unknown categories") as caught:
        run_decompose(make_pipeline(OneHotEncoder(), LinearRegression()), categories, y[:41])
    assert "pytest-bv: raised in fit" in caught.value.__notes__[0]
    assert caught.traceback[-1].path.name == "_encoders.py"


class TestWarnings:
    @staticmethod
    def train(X, y):
        warnings.warn(f"off by {y.mean():.3e}", RuntimeWarning, stacklevel=1)
        if len(y) < 60:
            warnings.warn("few rows", UserWarning, stacklevel=1)
        return fit_mean_model(X, y)

    def test_each_warning_is_issued_once(self):
        with pytest.warns(RuntimeWarning, match="off by") as log:
            result = run_decompose(self.train)
        assert [warning.filename for warning in log] == [__file__]
        assert result.notes == ("Extra fits on fewer rows warned: UserWarning.",)

    @pytest.mark.filterwarnings("error")
    def test_warning_can_be_an_error(self):
        with pytest.raises(RuntimeWarning, match="off by"):
            run_decompose(self.train)

    @pytest.mark.filterwarnings(f"ignore::RuntimeWarning:{__name__}", "error:few")
    def test_warning_can_be_ignored_by_module(self):
        with warnings.catch_warnings(record=True) as log:
            run_decompose(self.train)
        assert not log


def test_annotations_may_name_what_only_a_type_checker_imports(helpers):
    module = helpers(
        bv_training="""
from sklearn.linear_model import Ridge

def train(X: Frame, y: Series) -> Predictor:
    return Ridge().fit(X, y)

class Model:
    def __init__(self, alpha: Penalty = 1.0):
        self.alpha = alpha

    def fit(self, X: Frame, y: Series, sample_weight: Series = None):
        self.ridge = Ridge(self.alpha).fit(X, y, sample_weight)

    def predict(self, X: Frame):
        return self.ridge.predict(X)

def neg_error(estimator: Predictor, X: Frame, y: Series):
    return -abs(estimator.predict(X) - y).mean()
"""
    )
    expected = run_decompose(Ridge(), loss=["squared_error", "absolute_error"])
    assert_same_terms(run_decompose(module.train), expected)
    assert_same_terms(
        run_decompose(module.Model(), fit_params={"sample_weight": np.ones(len(y))}), expected
    )
    error = run_decompose(Ridge(), loss=module.neg_error).total
    assert error == pytest.approx(expected.by_loss["absolute_error"].total)
