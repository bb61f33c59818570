"""Places the fit cache in pytest's cache directory, and reports its use in the terminal summary."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import pytest

from .._reporting.cache_summary import format_cache_lines
from . import options

if TYPE_CHECKING:
    from .._fitting.cache.directory import CacheDirectory
    from .._fitting.cache.job_cache import CacheUsage

_DIRECTORY_KEY: pytest.StashKey[CacheDirectory] = pytest.StashKey()
#: The `TestReport` attribute that carries ``[computed_count, reused_count, skip_reasons]``.
_REPORT_ATTRIBUTE = "pytest_bv_fits"


def create_cache_usage(config: pytest.Config) -> CacheUsage | None:
    """Return the cache settings and counters for one test, or None if the cache is disabled."""
    # The xdist controller only formats the summary, so it must not import NumPy through these.
    from .._fitting.cache.directory import CacheDirectory
    from .._fitting.cache.job_cache import CacheUsage

    mode = config.stash[options.RUN_OPTIONS_KEY].reuse
    pytest_cache = getattr(config, "cache", None)
    if mode == "off" or pytest_cache is None:
        return None
    directory = config.stash.setdefault(
        _DIRECTORY_KEY, CacheDirectory(partial(pytest_cache.mkdir, "pytest-bv"))
    )
    return CacheUsage(directory, include_user_code=mode == "all")


def attach_cache_usage(report: pytest.TestReport, usage: CacheUsage | None) -> None:
    """Put the counters of ``usage`` on ``report``, which xdist sends to the controller.

    Nothing is attached if the test needed no fit, or if the cache directory is unusable.
    """
    if usage is None or not (usage.computed_count or usage.reused_count):
        return
    if usage.directory.path is not None:
        counters = [usage.computed_count, usage.reused_count, list(usage.skip_reasons)]
        setattr(report, _REPORT_ATTRIBUTE, counters)


def format_cache_summary(attempts: Iterable[Iterable[pytest.TestReport]]) -> list[str]:
    """Return the summary lines on the cache, given the reports of each attempt of each test."""
    final_counters = []
    for reports in attempts:
        counters = [
            getattr(report, _REPORT_ATTRIBUTE)
            for report in reports
            if hasattr(report, _REPORT_ATTRIBUTE)
        ]
        # The counters are cumulative over the setup, call and teardown reports.
        final_counters += counters[-1:]
    if not final_counters:
        return []
    computed_counts, reused_counts, reasons_by_attempt = zip(*final_counters, strict=True)
    skip_reasons = chain.from_iterable(reasons_by_attempt)
    return format_cache_lines(sum(computed_counts), sum(reused_counts), skip_reasons)
