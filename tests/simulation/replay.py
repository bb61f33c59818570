"""Experiments that replay precomputed fits, to evaluate the statistics without fitting again.

Replicates are independent, so a run with a new seed can sample its replicates from a large pool.
The estimate from the whole pool is then exactly the value that those runs estimate.
"""

import os
import pickle
import re
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytest_bv import Problem
from pytest_bv._analyses.compare import CompareExperiment
from pytest_bv._analyses.decompose import DecomposeExperiment

#: Delete this directory after a change to a cell, to resampling, or to how models are fitted.
CACHE_DIRECTORY = Path(__file__).parents[2] / ".benchmark_cache"
_POOL_SEED = 10**6
#: On a `Problem`, the pool's test set has this many times the rows of one run's test set.
_TEST_SET_MULTIPLE = 5
#: The most replicates of one kind that a replayed run can request.
_MAX_REPLICATES = 5000


@dataclass(frozen=True)
class Cell:
    """One case of a simulation study: a model, its data, and options for `decompose`.

    ``data`` is ``(X, y)`` or ``(problem,)``. ``pool_size`` is the number of fits in its `FitPool`.
    """

    model: object
    data: tuple
    options: dict = field(default_factory=dict)
    pool_size: int = 10_000


class FitPool:
    """The fits of ``cell``, each computed on first use. ``fits`` holds any computed earlier."""

    def __init__(self, cell, fits=None):
        self.cell = cell
        self.fits = {} if fits is None else fits
        self._replicate_counts = {}
        self._result = None
        if isinstance(cell.data[0], Problem):
            self.problem = cell.data[0]
            data = (replace(self.problem, n_test=_TEST_SET_MULTIPLE * self.problem.n_test), None)
        else:
            self.problem = None
            data = cell.data
        options = {**cell.options, "seed": _POOL_SEED, "fits": cell.pool_size}
        self._experiment = DecomposeExperiment(cell.model, *data, options)

    def get_fit(self, task):
        """Return the fit for ``task``, ignoring its arm, and compute it if it is missing."""
        task = task._replace(arm=0)
        if task not in self.fits:
            self.fits[task] = self._experiment.job.fit(task)
        return self.fits[task]

    def select_level_counts(self, fit, levels):
        """Return ``fit`` with the counts of ``levels``, those of one run's test set on a `Problem`.

        The pool's larger test set may not track such a level, which is then given as frequent.
        """
        pool_levels = self._experiment.rare_levels.levels if self._experiment.rare_levels else []
        if fit.task.is_auxiliary or levels == pool_levels:
            return fit
        counts = dict(zip(pool_levels, fit.level_counts if pool_levels else [], strict=True))
        level_counts = np.array([counts.get(level, self.problem.n_train) for level in levels])
        return replace(fit, level_counts=level_counts)

    def _run_experiment(self):
        """Decompose the whole pool on the first call, and return that `Decomposition`."""

        def get_counted_fit(task):
            self._replicate_counts[task.kind] = task.number + 1
            return self.get_fit(task)

        if self._result is None:
            self._experiment.open_stream = lambda: _ReplayStream(get_counted_fit)
            self._result = self._experiment.run()
        return self._result

    @cached_property
    def true_terms(self):
        """The value of each term over the whole pool, omitting those that are None or 0."""
        result = self._run_experiment()
        values = {term: getattr(result, term) for term in ("bias", "variance", "noise", "total")}
        return {term: value for term, value in values.items() if value}

    @cached_property
    def true_stability(self):
        """The churn and the instability over the whole pool, if measured and not 0."""
        self._run_experiment()
        estimates = self._experiment.measurements[0].stability.compute_estimates()
        return {term: estimate.value for term, estimate in estimates.items() if estimate.value}

    def count_replicates(self, kind):
        """Return the number of replicates of ``kind`` that replayed runs sample from."""
        self._run_experiment()
        # The whole pool may use no swaps and, on a `Problem`, few reduced-size fits.
        return max(self._replicate_counts.get(kind, 0), self.cell.pool_size // 20)

    def build_run_data(self):
        """Return the ``(X, y)`` arguments for a replayed run.

        On a `Problem`, ``X`` is a copy that samples its test rows from the pool's, and ``y`` is None.
        """
        if self.problem is None:
            return self.cell.data
        n_test = self.problem.n_test
        pool_rng = np.random.default_rng(_POOL_SEED)
        pool_test_set = self.problem.sample(pool_rng, _TEST_SET_MULTIPLE * n_test)

        def sample(rng, row_count):
            if row_count != n_test:
                return self.problem.sample(rng, row_count)
            row_indices = self.sample_test_indices(rng)
            return tuple(array[row_indices] for array in pool_test_set)

        return replace(self.problem, sample=sample), None

    def sample_test_indices(self, rng):
        """Sample one run's test rows, as indices into the pool's test set."""
        return rng.integers(_TEST_SET_MULTIPLE * self.problem.n_test, size=self.problem.n_test)


@contextmanager
def open_cached_pool(name, cell):
    """Yield the `FitPool` of ``cell`` from the cache file for ``name``, and save any new fits."""
    path = CACHE_DIRECTORY / (re.sub(r"\W+", "-", name) + ".pickle")
    pool = FitPool(cell, pickle.loads(path.read_bytes()) if path.exists() else None)
    loaded_count = len(pool.fits)
    yield pool
    if len(pool.fits) > loaded_count:
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        # Replace the file atomically, since another process may be reading it.
        temporary_path = path.with_suffix(f".{os.getpid()}")
        temporary_path.write_bytes(pickle.dumps(pool.fits))
        temporary_path.replace(path)


class _ReplayStream:
    """A substitute for `FitStream` that gets each fit from ``get_fit(task)``."""

    notes = ()

    def __init__(self, get_fit):
        self._get_fit = get_fit

    def iter_fits(self, tasks, future_task_count):
        return map(self._get_fit, tasks)

    def close(self):
        pass


class ReplayArm(NamedTuple):
    """One model of a replayed experiment.

    ``transform(values, rng)`` modifies each array of predictions from ``pool``, to simulate a
    slightly different model.
    """

    pool: FitPool
    transform: Callable | None = None


def create_replay(arms, seed, **options):
    """Return an experiment whose replicates are sampled, with replacement, from fit pools.

    One `ReplayArm` in ``arms`` gives a decomposition, and two give a comparison. The data is that
    of the first arm's cell, and ``options`` are added to that cell's.
    """
    first_pool = arms[0].pool
    experiment_class = DecomposeExperiment if len(arms) == 1 else CompareExperiment
    models = [arm.pool.cell.model for arm in arms]
    options = {**first_pool.cell.options, **options, "seed": seed}
    experiment = experiment_class(*models, *first_pool.build_run_data(), options)
    if first_pool.problem is None:
        row_indices = slice(None)
    else:
        row_indices = first_pool.sample_test_indices(np.random.default_rng(seed))
    replicate_numbers = {}

    def replay_fit(task):
        pool, transform = arms[task.arm]
        if task.kind == "diagnostic":
            # Its rows may depend on the seed, so no pool holds it.
            return apply_transform(experiment.job.fit(task), transform)
        if task.kind not in replicate_numbers:
            rng = np.random.default_rng([seed, *task.kind.encode()])
            count = min(arm.pool.count_replicates(task.kind) for arm in arms)
            replicate_numbers[task.kind] = rng.integers(count, size=_MAX_REPLICATES).tolist()
        fit = pool.get_fit(task._replace(number=replicate_numbers[task.kind][task.number]))
        if len(arms) == 1 and transform is None and first_pool.problem is None:
            return fit
        fit = map_predictions(replace(fit, task=task), lambda values: values[row_indices])
        if first_pool.problem is not None and experiment.rare_levels is not None:
            fit = pool.select_level_counts(fit, experiment.rare_levels.levels)
        return apply_transform(fit, transform)

    def apply_transform(fit, transform):
        if transform is None:
            return fit
        rng = fit.task.create_rng(seed, "model")
        return map_predictions(fit, lambda values: transform(values, rng))

    experiment.open_stream = lambda: _ReplayStream(replay_fit)
    return experiment


def map_predictions(fit, function):
    """Return a copy of ``fit`` with ``function`` applied to each of its arrays of predictions."""
    predictions = [
        {response: function(values) for response, values in prediction.items()}
        for prediction in fit.predictions
    ]
    return replace(fit, predictions=predictions)
