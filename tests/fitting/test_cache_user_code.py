"""Cached fits of user code, which only ``--bv-reuse=all`` stores."""

import sys
import warnings

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ..helpers import fit_mean_model, make_classification_data, make_regression_data
from .cache_runner import FIT_COUNT, FOLD_COUNT

ALL_COMPUTED = (FIT_COUNT, 0)
ONE_REPEAT_COMPUTED = (FOLD_COUNT, FIT_COUNT - FOLD_COUNT)


def test_user_code_is_not_cached_by_default(run_cached):
    models = {
        "fit_mean_model": fit_mean_model,
        "<lambda>": make_pipeline(FunctionTransformer(lambda X: X), Ridge()),
    }
    for name, model in models.items():
        expected_reason = f"{name} is user code; --bv-reuse=all would cache them"
        assert run_cached(model).skip_reasons == [expected_reason]
    assert run_cached.list_cache_files() == []


def test_compiled_function_of_unlisted_package_is_user_code(run_cached):
    compiled_function = pytest.importorskip("markupsafe._speedups")._escape_inner  # noqa: SLF001
    model = make_pipeline(FunctionTransformer(inverse_func=compiled_function), Ridge())
    assert "_escape_inner is user code" in run_cached(model).skip_reasons[0]


@pytest.mark.parametrize("options", [{}, {"test": make_regression_data(20, seed=1)}])
def test_unchanged_user_code_costs_five_fits(run_cached, options):
    runs = [run_cached(fit_mean_model, include_user_code=True, **options) for _ in range(2)]
    assert [run.counts for run in runs] == [ALL_COMPUTED, ONE_REPEAT_COMPUTED]


def test_lambdas_on_one_line_have_different_keys(run_cached):
    for function in (lambda X: X, lambda X: X + 0):
        model = make_pipeline(FunctionTransformer(function), Ridge())
        assert run_cached(model, include_user_code=True).counts == ALL_COMPUTED


def test_model_that_names_unpicklable_global_is_not_cached(run_cached, helpers):
    source = """
import threading

LOCK = threading.Lock()

def train(X, y):
    with LOCK:
        return lambda X: X[:, 0] * 0 + y.mean()
"""
    run = run_cached(helpers(bv_training=source).train, include_user_code=True)
    assert run.skip_reasons == ["the model or the data can't be pickled (TypeError)"]
    assert run_cached.list_cache_files() == []


class UnreliableProbabilities(ClassifierMixin, BaseEstimator):
    """``predict_proba`` raises, or warns if the first class had an odd number of training rows."""

    def __init__(self, raises=False):
        self.raises = raises

    def fit(self, X, y):
        self.model_ = GaussianNB().fit(X, y)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.model_.predict(X)

    def predict_proba(self, X):
        if self.raises:
            raise RuntimeError
        if self.model_.class_count_[0] % 2:
            warnings.warn("odd", stacklevel=1)
        return self.model_.predict_proba(X)


def test_error_or_warning_from_extra_response_changes_no_result(run_cached):
    data = make_classification_data(60)
    run = run_cached(UnreliableProbabilities(raises=True), *data, include_user_code=True)
    assert run.counts == ALL_COMPUTED
    for seed, losses in enumerate([("zero_one", "brier"), ("brier", "zero_one")]):
        for loss in losses:
            run = run_cached(
                UnreliableProbabilities(), *data, include_user_code=True, loss=loss, seed=seed
            )
            assert run.skip_reasons == []


HELPER_SOURCE = """
FACTOR = {factor}

def shrink(mean):
    return mean * FACTOR if mean == {affected_mean!r} else mean {suffix}
"""
#: The start of a training module, for each way in which it can reach the helper's function.
TRAINING_SOURCES = {
    "name": "from bv_shrinking import shrink\ndef train(X, y):\n    mean = shrink(y.mean())",
    "module": "import bv_shrinking as s\ndef train(X, y):\n    mean = s.shrink(y.mean())",
    "local import": "def train(X, y):\n    import bv_shrinking as s\n    mean = s.shrink(y.mean())",
    "relative import in a package": """
def train(X, y):
    if True: from bv_package import (  # (a comment)
        relative,
    )
    mean = relative.shrink(y.mean())""",
    "module with annotations": """
import dataclasses
import bv_training as this_module, bv_shrinking

type Rows = list[float]

@dataclasses.dataclass
class Box[T]:
    content: T
    frame: KnownOnlyToATypeChecker | None = None

def train(X, y):
    mean = this_module.bv_shrinking.shrink(y.mean())""",
    "formula": """
import sys, typing
from bv_shrinking import shrink

FORMULA = "y ~ shrink(x)"
Row = typing.TypeVar("Row")

def train(X, y):
    mean = sys._getframe().f_globals[FORMULA[4:10]](typing.cast(Row, y.mean()))""",
    "class": """
import collections, dataclasses, functools
import bv_shrinking

Statistics = collections.namedtuple("Statistics", "mean")

@dataclasses.dataclass
class Base:
    digits: int = 12
    frame: KnownOnlyToATypeChecker | None = None

    @staticmethod
    @functools.cache
    def apply(mean):
        return bv_shrinking.shrink(mean)

class Shrinker(Base):
    @functools.cached_property
    def function(self):
        return self.apply

def train(X, y):
    mean = Shrinker().function(Statistics(y.mean()).mean)""",
}
if sys.version_info >= (3, 15):
    TRAINING_SOURCES["lazy name"] = f"lazy {TRAINING_SOURCES['name']}"
    TRAINING_SOURCES["lazy module"] = f"lazy {TRAINING_SOURCES['module']}"
    TRAINING_SOURCES["lazy package"] = """
lazy import bv_package.inner

def train(X, y):
    mean = bv_package.inner.shrink(y.mean())"""


@pytest.mark.parametrize("route", TRAINING_SOURCES)
def test_edit_to_helper_is_detected_although_probes_are_unchanged(run_cached, helpers, route):
    means = []
    run_cached(lambda X, y: means.append(y.mean()) or fit_mean_model(X, y), fits=22)
    affected_mean = float(means[FOLD_COUNT + 2])
    assert affected_mean not in means[:FOLD_COUNT]

    def run_with_helper(factor=1.0, suffix=""):
        helper_source = HELPER_SOURCE.format(
            factor=factor, affected_mean=affected_mean, suffix=suffix
        )
        module = helpers(
            bv_training=TRAINING_SOURCES[route] + "\n    return lambda X: X[:, 0] * 0 + mean",
            bv_shrinking=helper_source,
            **{
                "bv_package.__init__": "",
                "bv_package.inner": "from bv_shrinking import shrink",
                "bv_package.relative": "from .inner import shrink",
            },
        )
        return run_cached(module.train, include_user_code=True, fits=22)

    original_run = run_with_helper()
    assert original_run.skip_reasons == []
    assert run_with_helper().counts == (FOLD_COUNT, 22 - FOLD_COUNT)
    edited_run = run_with_helper(factor=3.0)
    assert edited_run.reused_count == 0
    assert edited_run.result.variance != original_run.result.variance
    assert run_with_helper(suffix="+ 0").reused_count == 0


MODEL_SOURCE = """
import importlib, importlib.resources, os, pathlib, sys, tomllib
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

SHIFT = {constant}
PREFIX = "BV_TEST_"

def get_shift():
    helper = importlib.import_module("bv_team" + ".helper")
    return (
        SHIFT
        + helper.get_shift()
        + getattr(helper, "attribute".upper())
        + tomllib.loads((pathlib.Path("config") / "settings.toml").read_text())["shift"]
        + float(importlib.resources.files("bv_team").joinpath("shift.txt").read_text())
        + float(os.environ[PREFIX + "SHIFT"])
    )

class Model(RegressorMixin, BaseEstimator):
    def __init__(self, step, first_feature):
        self.step = step
        self.first_feature = first_feature

    def get_offsets(self, X, step):
        is_affected = X[:, 0] == self.first_feature if self.first_feature else np.ones(len(X))
        return get_shift() * is_affected * (step == self.step)

    def fit(self, X, y):
        self.ridge_ = Ridge().fit(X, y + self.get_offsets(X, "fit"))
        return self

    def predict(self, X):
        return self.ridge_.predict(X) + self.get_offsets(X, "predict")
"""
#: The model adds these up. Only the constant is visible to the key.
INPUT_NAMES = ("constant", "helper", "attribute", "config", "resource", "environment")


@pytest.mark.parametrize("seed", range(8))
def test_figures_equal_uncached_ones_after_any_single_edit(
    run_cached, helpers, tmp_path, monkeypatch, seed
):
    rng = np.random.default_rng(seed)
    X, y = make_regression_data(60, seed=seed)
    # The seeds cover each step with an effect on all rows, and three times on a single row.
    step = ("fit", "predict")[seed % 2]
    first_feature = float(rng.choice(X[:, 0])) if seed >= 2 else None
    (tmp_path / "config").mkdir()
    monkeypatch.chdir(tmp_path)

    def measure_total(inputs):
        module = helpers(**{
            "bv_team.model": MODEL_SOURCE.format(constant=inputs["constant"]),
            "bv_team.__init__": "",
            "bv_team.helper": f"ATTRIBUTE = 0\ndef get_shift(): return {inputs['helper']}",
        })  # fmt: skip
        monkeypatch.setattr("bv_team.helper.ATTRIBUTE", inputs["attribute"])
        (tmp_path / "config" / "settings.toml").write_text(f"shift = {inputs['config']}")
        (tmp_path / "bv_team" / "shift.txt").write_text(str(inputs["resource"]))
        monkeypatch.setenv("BV_TEST_SHIFT", str(inputs["environment"]))
        model = module.Model(step, first_feature)
        assert run_cached(model, X, y, seed=seed).counts == ALL_COMPUTED
        runs = [run_cached(model, X, y, include_user_code=True, seed=seed) for _ in range(2)]
        assert [run.counts for run in runs] == [ALL_COMPUTED, ONE_REPEAT_COMPUTED]
        return runs[0].result.total

    inputs = dict.fromkeys(INPUT_NAMES, 0.0)
    totals = {measure_total(inputs)}
    for name in rng.permutation(INPUT_NAMES):
        inputs[str(name)] = float(rng.uniform(0.1, 2))
        totals.add(measure_total(inputs))
    assert len(totals) == 1 + len(INPUT_NAMES)
