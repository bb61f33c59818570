"""Disable each safeguard of the intervals in turn, and measure the cell that requires it."""

from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from pytest_bv._resampling.tasks import SIZE_DIVISORS
from pytest_bv._statistics import safeguards
from tests.simulation.cells import ALL_CELLS
from tests.simulation.replay import FitPool, open_cached_pool
from tests.simulation.verdicts import simulate_first_intervals, simulate_verdicts

from .runner import print_table, run_command_line, run_parallel

_DEFAULT_MAX_FITS = 100
_VERB_BY_STATUS = {"passed": "passes", "failed": "fails", "unresolved": "is unresolved"}


class Outcome(NamedTuple):
    """What is measured with and without a safeguard: ``measure(pool, seed_count)``."""

    description: str
    measure: Callable


def _create_verdict_outcome(status, limit_ratio, max_fits=_DEFAULT_MAX_FITS):
    """Return an `Outcome` that counts ``status``, with true variance / limit of ``limit_ratio``."""

    def count_verdicts(pool, seed_count):
        summary = simulate_verdicts(pool, "variance", limit_ratio, seed_count, max_fits=max_fits)
        return summary.status_counts[status]

    description = f"variance {_VERB_BY_STATUS[status]} at {limit_ratio}×"
    if max_fits != _DEFAULT_MAX_FITS:
        description += f", within {max_fits} fits"
    return Outcome(description, count_verdicts)


def _count_uncovered_totals(pool, seed_count):
    coverage = simulate_first_intervals(pool, seed_count)["total"].coverage
    return round(seed_count * (1 - coverage))


def _measure_total_width(pool, seed_count):
    return f"{simulate_first_intervals(pool, seed_count)['total'].relative_width:.1f}×"


_FALSE_PASSES = _create_verdict_outcome("passed", 1.25)
#: By safeguard name. Any other safeguard is measured by `_FALSE_PASSES`.
_OUTCOMES = {
    "moderated variance": Outcome("total's first interval ÷ ideal width", _measure_total_width),
    "loss jump": Outcome("total is outside its first interval", _count_uncovered_totals),
    "well-sampled tail": _create_verdict_outcome("unresolved", 0.5, max_fits=200),
    "outlier probability": _create_verdict_outcome("passed", 1.25, max_fits=200),
    "rare level": _create_verdict_outcome("passed", 1.25, max_fits=200),
    "heavy tail": _create_verdict_outcome("passed", 1.25, max_fits=30),
    "dominant score": _create_verdict_outcome("failed", 0.8),
}


def _measure_safeguard(safeguard, cell_name, seed_count):
    """Return the table row for ``safeguard`` on one cell, with it enabled and then disabled."""
    outcome = _OUTCOMES.get(safeguard.name, _FALSE_PASSES)
    with open_cached_pool(cell_name, ALL_CELLS[cell_name]) as pool:
        enabled = outcome.measure(pool, seed_count)
        with mock.patch.object(safeguards, safeguard.formula.__name__, safeguard.ablation):
            disabled = outcome.measure(pool, seed_count)
    return [safeguard.name, cell_name, outcome.description, enabled, disabled]


def _measure_subsample_size(seed_count):
    """Return the table row that compares subsample fits on a third and on half of the rows.

    The size changes the training sets and no formula, so it is not in `safeguards.SAFEGUARDS`, and
    the second measurement needs a new pool that keeps only the full-size fits.
    """
    cell_name = "degree 12, bootstrap"
    with open_cached_pool(cell_name, ALL_CELLS[cell_name]) as pool:
        with_thirds = _FALSE_PASSES.measure(pool, seed_count)
    full_size_fits = {task: fit for task, fit in pool.fits.items() if not task.is_auxiliary}
    with mock.patch.dict(SIZE_DIVISORS, thirds=2):
        with_halves = _FALSE_PASSES.measure(FitPool(pool.cell, full_size_fits), seed_count)
    return ["thirds, not halves", cell_name, _FALSE_PASSES.description, with_thirds, with_halves]


def report_safeguards(options):
    """Print the outcome with and without each safeguard, on each of its benchmark cells."""
    unknown_names = _OUTCOMES.keys() - {safeguard.name for safeguard in safeguards.SAFEGUARDS}
    assert not unknown_names, f"_OUTCOMES has names that SAFEGUARDS lacks: {unknown_names}"
    arguments = [
        (safeguard, cell_name, options.seeds)
        for safeguard in safeguards.SAFEGUARDS
        for cell_name in safeguard.benchmark_cells
    ]
    table_rows = run_parallel(_measure_safeguard, arguments)
    table_rows.append(_measure_subsample_size(options.seeds))
    print(f"Counts are out of {options.seeds} seeds.\n")
    print_table(["safeguard", "cell", "count", "with it", "without"], table_rows)


if __name__ == "__main__":
    run_command_line(__doc__, {"safeguards": report_safeguards}, seeds=200)
