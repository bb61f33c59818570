"""Runs an experiment with and without the fit cache, and checks that the outcomes are equal."""

import warnings
from typing import NamedTuple

from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._fitting.cache.directory import CacheDirectory
from pytest_bv._fitting.cache.job_cache import CacheUsage

from ..helpers import make_regression_data

X, y = make_regression_data(60)
FIT_COUNT = 10
FOLD_COUNT = 5


class CachedRun(NamedTuple):
    result: object
    computed_count: int
    reused_count: int
    skip_reasons: list

    @property
    def counts(self):
        """The numbers of computed and reused fits."""
        return self.computed_count, self.reused_count


class CacheRunner:
    """Calls ``decompose`` on the cache in ``path``."""

    def __init__(self, path):
        path.mkdir(exist_ok=True)
        self.directory = CacheDirectory(lambda: path)

    def __call__(self, model, X=X, y=y, include_user_code=False, **options):
        """Return the cached run, after asserting that its figures and warnings equal uncached ones."""
        options = {"fits": FIT_COUNT, "n_jobs": 1, **options}
        usage = CacheUsage(self.directory, include_user_code)
        outcomes = []
        for cache_usage in (None, usage):
            experiment = DecomposeExperiment(model, X, y, options)
            experiment.cache_usage = cache_usage
            with warnings.catch_warnings(record=True, action="always") as warning_log:
                result = experiment.run()
            emitted_warnings = [
                (record.category, str(record.message), record.filename, record.lineno)
                for record in warning_log
            ]
            outcomes.append(
                (repr(result), result.total, result.variance, result.notes, emitted_warnings)
            )
        assert outcomes[0] == outcomes[1]
        return CachedRun(result, usage.computed_count, usage.reused_count, usage.skip_reasons)

    def list_cache_files(self):
        return list(self.directory.path.glob("[!.]*"))
