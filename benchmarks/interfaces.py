"""The time of each function, input type and pytest option, relative to a plain reference.

The models are trivial, so almost all of the measured time is pytest-bv's overhead.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_score

import pytest_bv as bv
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._fitting.cache.directory import CacheDirectory
from pytest_bv._fitting.cache.job_cache import CacheUsage

from .projects import create_project, run_pytest
from .runner import measure_seconds, print_table, run_command_line

FIT_COUNT = 40
#: Inputs that are also timed against the matching scorer. The default scorer, accuracy, neither
#: predicts probabilities nor sorts.
_MATCHING_SCORERS = {"50 classes, log loss": "neg_log_loss", "roc_auc": "roc_auc"}


class StagedMeanRegressor(DummyRegressor):
    """Predicts the mean at every stage, so that `training_curve` accepts it."""

    def staged_predict(self, X):
        while True:
            yield self.predict(X)


def _measure_best_seconds(function, *arguments, **keywords):
    """Return the seconds of one call or, if that is 0.3 or less, the minimum of three."""
    time_call = partial(measure_seconds, function, *arguments, **keywords)
    first_seconds = time_call()
    if first_seconds > 0.3:
        return first_seconds
    return min(first_seconds, time_call(), time_call())


def _time_cross_validation(model, X, y, scoring=None):
    """Return the seconds that `cross_val_score` takes for `FIT_COUNT` fits."""
    splitter = RepeatedKFold(n_repeats=FIT_COUNT // 5, random_state=0)
    return _measure_best_seconds(cross_val_score, model, X, y, cv=splitter, scoring=scoring)


def _create_inputs(row_count):
    """Return ``(model, X, y, options)`` for `decompose`, by the name of the case."""
    rng = np.random.default_rng(row_count)
    X = rng.normal(size=(row_count, 20))
    y = rng.normal(size=row_count)
    codes = rng.integers(50, size=row_count)
    binary_labels = codes % 2
    names = np.array([f"kind {code}" for code in codes], dtype=object)
    texts = [f"{name} of row {index}, " * 10 for index, name in enumerate(names)]
    frame = pd.DataFrame(X).rename(columns=str).assign(kind=names, date=pd.to_datetime(codes))
    n_test = row_count // 4
    regressor = StagedMeanRegressor()
    classifier = DummyClassifier(strategy="stratified")
    return {
        "an array": (regressor, X, y, {}),
        "a pandas frame": (regressor, frame, y, {}),
        "a polars frame": (regressor, pl.from_pandas(frame), y, {}),
        "a sparse matrix": (regressor, sparse.csr_matrix(np.where(X > 1, X, 0)), y, {}),
        "a list of texts": (regressor, texts, y, {}),
        "a list of lists": (regressor, X.tolist(), y, {}),
        "20 outputs": (regressor, X, X, {}),
        "2 classes": (classifier, X, binary_labels, {}),
        "50 named classes": (classifier, X, names, {}),
        "50 classes, log loss": (DummyClassifier(), X, codes, {"loss": "log_loss"}),
        "poisson": (regressor, X, codes, {"loss": "poisson"}),
        "test=": (regressor, frame, y, {"test": (frame[:n_test], -y[:n_test])}),
        "groups=": (regressor, X, y, {"groups": names}),
        "block_size=": (regressor, X, y, {"block_size": 10}),
        "bootstrap": (regressor, X, y, {"resampling": "bootstrap"}),
        "truth=, weights=": (regressor, X, y, {"truth": np.zeros(row_count), "weights": codes}),
        "50 slices": (regressor, X, y, {"slices": names}),
        "noise='estimate'": (regressor, X, y, {"noise": "estimate"}),
        "fit_params=": (regressor, X, y, {"fit_params": {"sample_weight": codes + 1}}),
        "time=": (regressor, X, y, {"time": np.arange(row_count) // 5}),
        "cv=": (regressor, X, y, {"cv": KFold(5)}),
        "independent=True": (regressor, X, y, {"independent": True}),
        "unlabelled test rows": (regressor, X, y, {"test": (-X[:n_test], None)}),
        "a frame of slices": (regressor, X, y, {"slices": {"kind": names, "odd": binary_labels}}),
        "absolute_error": (regressor, X, y, {"loss": "absolute_error"}),
        "roc_auc": (classifier, X, binary_labels, {"loss": "roc_auc"}),
        "f1": (classifier, X, binary_labels, {"loss": "f1"}),
        "three losses": (classifier, X, binary_labels, {"loss": ["zero_one", "brier", "log_loss"]}),
    }


def _decompose_with_empty_cache(model, X, y, **options):
    """Run a decomposition that writes its fits to a new cache, as the ``bv`` fixture does."""
    with tempfile.TemporaryDirectory() as directory:
        experiment = DecomposeExperiment(model, X, y, options)
        cache_usage = CacheUsage(CacheDirectory(partial(Path, directory)), include_user_code=True)
        experiment.cache_usage = cache_usage
        experiment.run()
        assert cache_usage.computed_count > 0
        assert cache_usage.skip_reasons == []


def _time_inputs(decompose, row_count):
    """Yield (name, seconds of ``decompose``, seconds of the reference) for each input."""
    for name, (model, X, y, options) in _create_inputs(row_count).items():
        seconds = _measure_best_seconds(decompose, model, X, y, fits=FIT_COUNT, n_jobs=1, **options)
        yield name, seconds, _time_cross_validation(model, X, y)
        if name in _MATCHING_SCORERS:
            reference_seconds = _time_cross_validation(model, X, y, _MATCHING_SCORERS[name])
            yield f"{name}, against that score", seconds, reference_seconds


def _time_functions(row_count):
    """Yield (name, seconds, seconds of the reference) for each other public function.

    The reference is one cross-validation per model, or scoring for functions that fit nothing.
    """
    model, X, y, _ = _create_inputs(row_count)["an array"]
    cv_seconds = _time_cross_validation(model, X, y)
    quantile_options = {"param_name": "quantile", "param_range": np.linspace(0.1, 0.9, 5)}
    fit_options = {"fits": FIT_COUNT, "n_jobs": 1}
    for function, models, model_count, options in (
        (bv.compare, [model, DummyRegressor(strategy="median")], 2, {}),
        (bv.validation_curve, [model], 5, quantile_options),
        (bv.learning_curve, [model], 5, {"train_sizes": np.linspace(0.2, 1, 5)}),
        (bv.training_curve, [model], 5, {"steps": range(1, 6)}),
        (bv.variance_sources, [model], 2, {}),
        (bv.diversity, [VotingRegressor([(name, model) for name in "abc"])], 3, {}),
    ):
        seconds = _measure_best_seconds(function, *models, X, y, **fit_options, **options)
        yield function.__name__, seconds, model_count * cv_seconds

    problem = bv.problems.friedman1(row_count, n_test=row_count)
    result = bv.decompose(model, problem, **fit_options)
    seconds = _measure_best_seconds(bv.decompose, model, problem, **fit_options)
    yield "a Problem", seconds, cv_seconds

    predictions = np.random.default_rng(0).normal(size=(FIT_COUNT, row_count))
    scoring_seconds = _measure_best_seconds(
        lambda: [mean_squared_error(y, predicted) for predicted in predictions]
    )
    for function, arguments in (
        (bv.decompose_predictions, [predictions, y]),
        (bv.assert_identity, [result]),
        (repr, [result]),
    ):
        yield function.__name__, _measure_best_seconds(function, *arguments), scoring_seconds


def report_timings(iter_timings, options):
    """Print the (name, seconds, reference seconds) that ``iter_timings(row_count)`` yields."""
    table_rows = [
        [name, f"{1000 * seconds:.0f} ms", f"{seconds / reference_seconds:.1f}×"]
        for name, seconds, reference_seconds in iter_timings(options.rows)
    ]
    print_table([f"{options.rows:,} rows", "time", "over the reference"], table_rows)


_SUITE_TEMPLATE = """
import numpy as np, pytest
from sklearn.tree import ExtraTreeRegressor

import pytest_bv

X, y = np.random.default_rng(0).normal(size=(2, 300, 1))

@pytest.mark.parametrize("case", range({test_count}))
class TestIt:
    def test_plain(self, case): pytest_bv.decompose(ExtraTreeRegressor(), X, y, fits=22)

    @pytest.mark.max_variance(10, relative=True)
    def test_limit(self, case, bv): bv(ExtraTreeRegressor(), X + case, y, fits=22)

    @pytest.mark.bv_baseline(rel=100)
    def test_baseline(self, case, bv): bv(ExtraTreeRegressor(), X, y, fits=22)
"""
#: These run in order in one directory, so later ones use the cache and baselines of earlier ones.
_PYTEST_ARGUMENTS = {
    "a limit": "-k limit",
    "an empty cache": "-k limit --bv-reuse=library --cache-clear",
    "a full cache": "-k limit --bv-reuse=library",
    "--bv-update": "-k baseline --bv-update",
    "a baseline": "-k baseline",
    "--bv-prune": "-k baseline --bv-prune",
    "--bv-suggest": "-k limit --bv-suggest",
    "--bv-seed, --bv-max-fits": "-k limit --bv-seed=1 --bv-max-fits=50",
    "--bv-jobs=2": "-k limit --bv-jobs=2",
    "--junitxml": "-k limit --junitxml=report.xml",
    "--bv-report, json": "-k limit --bv-report=r.json",
    "--bv-report, md": "-k limit --bv-report=r.md",
    "--bv-report, html": "-k limit --bv-report=r.html",
}


def _time_pytest_options(test_count):
    """Return the time of each of `_PYTEST_ARGUMENTS`, over that of as many plain decompositions."""
    with create_project(_SUITE_TEMPLATE.format(test_count=test_count)) as directory:
        time_run = partial(_measure_best_seconds, run_pytest, directory, "-o", "bv_reuse=off")
        plain_seconds = time_run("-k", "plain")
        return {
            name: time_run(*arguments.split()) / plain_seconds
            for name, arguments in _PYTEST_ARGUMENTS.items()
        }


def report_pytest_options(options):
    """Print the relative time of a pytest run with each option, for 1 test and for 200."""
    small_run = _time_pytest_options(1)
    large_run = _time_pytest_options(200)
    table_rows = [
        [name, f"{small_run[name]:.2f}×", f"{large_run[name]:.2f}×"] for name in small_run
    ]
    print_table(["", "1 test", "200 tests"], table_rows)


if __name__ == "__main__":
    parts = {
        "inputs": partial(report_timings, partial(_time_inputs, bv.decompose)),
        "cached": partial(report_timings, partial(_time_inputs, _decompose_with_empty_cache)),
        "functions": partial(report_timings, _time_functions),
        "options": report_pytest_options,
    }
    run_command_line(__doc__, parts, ["inputs", "functions"], rows=200_000)
