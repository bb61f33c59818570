"""Simulations of a limit's verdicts, and of the coverage of intervals, over many seeds."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from pytest_bv._guards.limits import LimitVerdict
from pytest_bv._guards.markers import LimitMarker
from pytest_bv._guards.verdict import bind_guard_to_loss, fit_until_resolved

from .replay import ReplayArm, create_replay

PASSING_STATUSES = ("passed", "close")


class VerdictSummary(NamedTuple):
    """The outcomes of one guard over many seeds.

    ``status_counts`` counts the runs by status, with "close" counted as "passed".
    ``coverage_counts`` counts, by term, the runs whose 95% interval contains the true value.
    """

    status_counts: Counter
    coverage_counts: Counter
    median_fit_count: int


class IntervalSummary(NamedTuple):
    """The 95% intervals of one term over many seeds.

    ``relative_width`` is their median width over 2 × 1.96 standard deviations of the estimates.
    ``coverage`` is the fraction of them that contain the true value.
    """

    relative_width: float
    coverage: float


def create_guard(verdict_class, *arguments):
    """Return a guard that calls ``verdict_class(*arguments, measurement)`` on the first loss."""
    return bind_guard_to_loss(None, partial(verdict_class, *arguments))


def get_status(verdict):
    """Return the status of the first check of ``verdict``."""
    return verdict.build_checks()[0].status


def count_statuses(statuses):
    """Return a `Counter` of ``statuses``, with "close" counted as "passed"."""
    return Counter("passed" if status in PASSING_STATUSES else status for status in statuses)


def run_limit_guard(experiment, term, limit):
    """Run ``experiment`` under a limit on ``term``. Return (status, final `ModelMeasurement`)."""
    (verdict,) = fit_until_resolved(
        experiment, [create_guard(LimitVerdict, LimitMarker(term, limit))]
    )
    return get_status(verdict), experiment.measurements[0]


def simulate_verdicts(pool, term, limit_ratio, seed_count, **options):
    """Replay a limit on ``term`` for ``seed_count`` seeds, and return a `VerdictSummary`.

    The limit is set so that the true value in ``pool`` is ``limit_ratio`` times it: the guard
    should fail above 1, and pass below. ``options`` are arguments of `decompose`.
    """
    limit = pool.true_terms[term] / limit_ratio
    statuses = []
    fit_counts = []
    coverage_counts = Counter()
    for seed in range(seed_count):
        experiment = create_replay([ReplayArm(pool)], seed, **options)
        status, measurement = run_limit_guard(experiment, term, limit)
        statuses.append(status)
        fit_counts.append(measurement.n_fits)
        for measured_term, true_value in pool.true_terms.items():
            low, high = measurement.primary[measured_term].compute_interval(0.95)
            if low <= true_value <= high:
                coverage_counts[measured_term] += 1
    return VerdictSummary(count_statuses(statuses), coverage_counts, int(np.median(fit_counts)))


def _run_first_look(experiment):
    """Make only the initial fits of ``experiment``, and return its result."""
    experiment.run_initial_fits()
    return experiment.build_result()


def simulate_first_intervals(pool, seed_count):
    """Return an `IntervalSummary` for "variance" and for "total", at the first look."""
    results = [
        _run_first_look(create_replay([ReplayArm(pool)], seed)) for seed in range(seed_count)
    ]
    summaries = {}
    for term in ("variance", "total"):
        lows, highs = np.array([result.interval(term) for result in results]).T
        ideal_width = 2 * 1.96 * np.std([getattr(result, term) for result in results], ddof=1)
        true_value = pool.true_terms[term]
        summaries[term] = IntervalSummary(
            relative_width=np.median(highs - lows) / ideal_width,
            coverage=np.mean((lows <= true_value) & (true_value <= highs)),
        )
    return summaries
