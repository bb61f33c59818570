"""The coverage and width of ``interval(over="data")``, over data sets from one distribution."""

import pickle
import re
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from pytest_bv import compare, decompose

from . import ground_truth
from .accuracy import is_slow_model
from .replay import CACHE_DIRECTORY
from .scorers import create_scorer

#: The standard normal quantile of a two-sided 95% interval.
_NORMAL_QUANTILE = 1.96


class CoverageSummary(NamedTuple):
    """The 95% intervals of one term over many data sets.

    ``coverage`` is the fraction of them that contain the true value. ``relative_width`` is their
    median width over 2 × 1.96 standard deviations of the estimates.
    """

    coverage: float
    relative_width: float


def summarize_coverage(estimates, intervals, true_value):
    """Return the `CoverageSummary` of ``intervals``, which has a pair for each of ``estimates``."""
    lows, highs = np.array(intervals).T
    ideal_width = 2 * _NORMAL_QUANTILE * np.std(estimates, ddof=1)
    return CoverageSummary(
        coverage=float(np.mean((lows <= true_value) & (true_value <= highs))),
        relative_width=float(np.median(highs - lows) / ideal_width),
    )


def load_or_compute(name, compute):
    """Return the value that is cached under ``name``, or else call ``compute()`` and cache it."""
    path = CACHE_DIRECTORY / "data-intervals" / (re.sub(r"\W+", "-", name) + ".pickle")
    if path.exists():
        return pickle.loads(path.read_bytes())
    value = compute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(value))
    return value


def run_on_dataset(scenario, model_names, seed):
    """Return the decomposition of one model, or the comparison of two, on the data set ``seed``."""
    models = [scenario.models[name] for name in model_names]
    analysis = decompose if len(models) == 1 else compare
    options = {"loss": scenario.loss, "n_jobs": 1, "seed": seed, **scenario.dependence_options}
    return analysis(*models, *scenario.sample_dataset(seed), **options)


def simulate_true_terms(scenario, model_name, n_train):
    """Return the expected bias, variance and total over independent sets of ``n_train`` rows.

    The bias includes the noise. For the total, each fit is scored on a test set of its own.
    """
    model = scenario.models[model_name]
    fit_count = 60 if is_slow_model(model) else 400
    n_test = 10_000 if scenario.dependence_options else 2000
    variance = ground_truth.compute_true_variance(
        model, scenario.sample, n_train, scenario.loss, fit_count, n_test
    )
    rng = np.random.default_rng(2025)
    scorer = create_scorer(scenario.loss)
    losses = [
        scorer(clone(model).fit(*scenario.sample(rng, n_train)), *scenario.sample(rng, n_test))
        for _ in range(fit_count // 3)
    ]
    total = float(np.mean(losses))
    return {"bias": total - variance, "variance": variance, "total": total}
