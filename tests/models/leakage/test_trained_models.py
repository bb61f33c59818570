"""A fit may not use a model that was trained on labels beforehand, unless it is pretrained."""

import copy
import queue
import sys
import sysconfig
import threading
import weakref
from collections import ChainMap, OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSSVD
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import (
    SelectFromModel,
    SelectKBest,
    SequentialFeatureSelector,
    VarianceThreshold,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import BVError, decompose

from ...helpers import assert_same_terms
from .examples import X, labels, run_decompose, y

forest = RandomForestClassifier(3, random_state=0).fit(X, labels)
warm_forest = RandomForestClassifier(3, warm_start=True).fit(X, labels)
frozen_forest = FrozenEstimator(forest)
tree = DecisionTreeRegressor().fit(X, y)


class Stacker:
    def __init__(self, base):
        self.base = base

    def fit(self, X, y):
        self.top = LogisticRegression().fit(self.base.predict_proba(X), y)

    def predict(self, X):
        return self.top.predict(self.base.predict_proba(X))


@dataclass(slots=True)
class SlottedStacker:
    base: object
    top: object = None
    fit = Stacker.fit
    predict = Stacker.predict


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(frozen_forest),
        VotingClassifier([("old", frozen_forest), ("new", LogisticRegression())]),
        make_pipeline(
            StandardScaler(), TunedThresholdClassifierCV(frozen_forest, cv=2, thresholds=5)
        ),
        CalibratedClassifierCV(FrozenEstimator(LinearDiscriminantAnalysis().fit(X, labels))),
        StackingClassifier([("old", forest)], cv="prefit"),
        Stacker(forest),
        SlottedStacker(forest),
        lambda X, y: CalibratedClassifierCV(FrozenEstimator(forest)).fit(X, y),
        lambda X, y: forest,
        lambda X, y: copy.deepcopy(warm_forest).set_params(n_estimators=4).fit(X, y),
        partial(lambda predict, X, y: predict, forest.predict),
    ],
)
def test_trained_predictor_is_refused_at_any_depth(model):
    with pytest.raises(BVError, match=r"already trained (Random|Linear).*pretrained=True"):
        run_decompose(model, labels, loss="zero_one")
    assert run_decompose(model, labels, loss="zero_one", pretrained=True).total < 0.3


class UnpicklableHolder:
    def __init__(self, model):
        self.model = model

    def __getstate__(self):
        return {}


def hold_in_thread_local(model):
    local = threading.local()
    local.model = model
    return local


def hold_in_queue(model):
    models = queue.Queue()
    models.put(model)
    return models


def hold_in_nested_lists(model):
    for _ in range(50):
        model = [model]
    return model


def unwrap_nested_lists(value):
    return unwrap_nested_lists(value[0]) if isinstance(value, list) else value


def import_pandas():
    return pytest.importorskip("pandas")


#: For each container, a function that puts a model in it, and one that gets the model back.
CONTAINERS = {
    "deque": (lambda model: deque([model]), lambda held: held[0]),
    "series": (lambda model: import_pandas().Series([model]), lambda held: held[0]),
    "frame": (lambda model: import_pandas().DataFrame({"m": [model]}), lambda held: held.m[0]),
    "object array": (lambda model: np.array([model, None]), lambda held: held[0]),
    "large dict": (lambda model: {0: model} | dict.fromkeys(range(1, 5000)), lambda held: held[0]),
    "long list": (lambda model: [model, *range(5000)], lambda held: held[0]),
    "dict key": (lambda model: {model: 1}, lambda held: next(iter(held))),
    "set": (lambda model: {model}, lambda held: next(iter(held))),
    "ordered dict": (lambda model: OrderedDict(m=model), lambda held: held["m"]),
    "chain map": (lambda model: ChainMap({"m": model}), lambda held: held["m"]),
    "mapping proxy": (lambda model: MappingProxyType({"m": model}), lambda held: held["m"]),
    "weak reference": (weakref.ref, lambda held: held()),
    "weak dict": (lambda model: weakref.WeakValueDictionary(m=model), lambda held: held["m"]),
    "thread-local": (hold_in_thread_local, lambda held: held.model),
    "queue": (hold_in_queue, lambda held: held.queue[0]),
    "nested lists": (hold_in_nested_lists, unwrap_nested_lists),
    "omitted from pickles": (UnpicklableHolder, lambda held: held.model),
}


def stack_on(get_base):
    """Return a training function that fits a ridge on the predictions of ``get_base()``."""

    def train(X, y):
        top = Ridge().fit(get_base().predict(X)[:, None], y)
        return lambda X: top.predict(get_base().predict(X)[:, None])

    return train


@pytest.mark.parametrize("name", CONTAINERS)
def test_trained_model_is_refused_in_any_container(name):
    wrap, unwrap = CONTAINERS[name]
    container = wrap(tree)
    with pytest.raises(BVError, match="already trained DecisionTreeRegressor"):
        run_decompose(stack_on(lambda: unwrap(container)))


def test_trained_model_that_predicts_in_another_thread_is_refused():
    def train(X, y):
        return lambda X: ThreadPoolExecutor(1).submit(tree.predict, X).result()

    with pytest.raises(BVError, match="already trained DecisionTreeRegressor"):
        run_decompose(train)


def test_trained_model_that_is_held_but_unused_is_allowed():
    models = deque([tree])
    result = run_decompose(lambda X, y: Ridge(len(models)).fit(X, y))
    assert_same_terms(result, run_decompose(Ridge()))


def test_trained_model_in_fit_params_is_refused():
    with pytest.raises(BVError, match="already trained RandomForest"):
        run_decompose(
            lambda X, y, old: old[0], labels, loss="zero_one", fit_params={"old": [forest]}
        )


class CorrelationSelector(TransformerMixin, BaseEstimator):
    """A supervised transformer whose tags and signature don't say so."""

    def fit(self, X, y=None):
        self.column_ = np.argmax(np.abs(X.T @ (y - y.mean())))
        return self

    def transform(self, X):
        return X[:, [self.column_]]


class Centerer(TransformerMixin, BaseEstimator):
    """An unsupervised transformer whose signature requires y."""

    def fit(self, X, y):
        self.mean_ = X.mean(axis=0)
        return self

    def transform(self, X):
        return X - self.mean_


@pytest.mark.parametrize(
    "transformer",
    [
        SelectKBest(k=2),
        TargetEncoder(),
        LinearDiscriminantAnalysis(),
        PLSSVD(1),
        SelectFromModel(Ridge()),
        SequentialFeatureSelector(Ridge(), n_features_to_select=1, cv=2),
        CorrelationSelector(),
        make_pipeline(StandardScaler(), SelectKBest(k=2)),
        make_column_transformer((TargetEncoder(), [0]), remainder="passthrough"),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
@pytest.mark.parametrize("is_frozen", [True, False])
def test_transformer_fitted_on_labels_is_refused(transformer, is_frozen):
    fitted = clone(transformer).fit(X, labels)

    def train(X, y):
        top = Ridge().fit(fitted.transform(X), y)
        return lambda X: top.predict(fitted.transform(X))

    model = make_pipeline(FrozenEstimator(fitted), Ridge()) if is_frozen else train
    with pytest.raises(BVError, match=r"already trained.*seen the labels.*pretrained=True"):
        run_decompose(model)
    expected = decompose(Ridge(), fitted.transform(X), y, fits=10, independent=True)
    assert run_decompose(model, pretrained=True).total == pytest.approx(expected.total, rel=0.05)


def test_selector_on_a_frozen_predictor_is_refused():
    with pytest.raises(BVError, match="already trained RandomForestClassifier in a Frozen"):
        run_decompose(make_pipeline(SelectFromModel(frozen_forest), Ridge()))


@pytest.mark.parametrize(
    "transformer",
    [
        StandardScaler(),
        KMeans(4, n_init=1, random_state=0),
        VarianceThreshold(),
        Centerer(),
        make_pipeline(StandardScaler(), PCA(2)),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_frozen_unsupervised_transformer_is_allowed(transformer):
    fitted = clone(transformer).fit(X, y)
    result = run_decompose(make_pipeline(FrozenEstimator(fitted), Ridge()))
    assert_same_terms(result, decompose(Ridge(), fitted.transform(X), y, fits=10))


FOREST_MODULE = """
from sklearn.ensemble import RandomForestClassifier
from tests.helpers import make_classification_data

forest = RandomForestClassifier(3, random_state=0).fit(*make_classification_data())
"""
TRAINING_MODULE = """
{module_import}
from sklearn.linear_model import LogisticRegression

def train(X, y):
    {local_import}
    top = LogisticRegression().fit({name}.predict_proba(X), y)
    return lambda X: top.predict({name}.predict_proba(X))
"""
IMPORTS = {
    "import bv_package.saved": "bv_package.saved.forest",
    "import bv_package.saved as saved": "saved.forest",
    "from bv_package.saved import forest": "forest",
}
MODULE_IMPORTS = dict(IMPORTS)
if sys.version_info >= (3, 15):
    MODULE_IMPORTS |= {f"lazy {statement}": name for statement, name in IMPORTS.items()}
    MODULE_IMPORTS["from bv_package.saved import *; held = frozendict(old=forest)"] = "held['old']"


def assert_module_is_refused(helpers, source):
    module = helpers(
        bv_training=source, **{"bv_package.__init__": "", "bv_package.saved": FOREST_MODULE}
    )
    with pytest.raises(BVError, match=r"(already trained|fits share one) RandomForest"):
        run_decompose(module.train, labels, loss="zero_one")


@pytest.mark.parametrize("statement", MODULE_IMPORTS)
def test_trained_model_from_another_module_is_refused(helpers, statement):
    name = MODULE_IMPORTS[statement]
    source = TRAINING_MODULE.format(module_import=statement, local_import="", name=name)
    assert_module_is_refused(helpers, source)


@pytest.mark.parametrize("statement", IMPORTS)
def test_trained_model_imported_within_the_function_is_refused(helpers, statement):
    source = TRAINING_MODULE.format(
        module_import="", local_import=statement, name=IMPORTS[statement]
    )
    assert_module_is_refused(helpers, source)


def test_trained_model_in_an_installed_package_is_refused(tmp_path, monkeypatch):
    site_directory = tmp_path / Path(sysconfig.get_path("purelib")).name
    site_directory.mkdir()
    source = TRAINING_MODULE.format(module_import=FOREST_MODULE, local_import="", name="forest")
    (site_directory / "bv_installed.py").write_text(source)
    monkeypatch.syspath_prepend(site_directory)
    train = __import__("bv_installed").train
    del sys.modules["bv_installed"]
    with pytest.raises(BVError, match="already trained RandomForest"):
        run_decompose(train, labels, loss="zero_one")


def test_modules_that_import_each_other_are_each_searched_once(helpers):
    names = [f"bv_part_{index}" for index in range(14)]
    imports = f"import {', '.join(names)}\nfrom sklearn.linear_model import Ridge\n"
    train = f"def train(X, y):\n    {', '.join(names)}\n    return Ridge().fit(X, y)"
    module = helpers(bv_training=imports + train, **dict.fromkeys(names, imports))
    assert_same_terms(run_decompose(module.train), run_decompose(Ridge()))
