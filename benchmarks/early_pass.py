"""The verdicts and fits of a limit on the total at 5,000 rows, with and without an early pass."""

from unittest import mock

import numpy as np

from pytest_bv._analyses import early_pass
from tests.simulation.large_cells import LARGE_CELLS, run_total_limit
from tests.simulation.replay import open_cached_pool
from tests.simulation.verdicts import PASSING_STATUSES

from .runner import print_table, run_command_line, run_parallel


def _count_passes(pool, limit, options, is_total_only):
    """Return the number of seeds on which the total of ``pool`` passes ``limit``."""
    statuses = [
        run_total_limit(pool, limit, seed, options.max_fits, is_total_only)[0]
        for seed in range(options.seeds)
    ]
    return sum(status in PASSING_STATUSES for status in statuses)


def _measure_cell(name, options):
    """Return the table row of the cell ``name``."""
    with open_cached_pool(name, LARGE_CELLS[name]) as pool:
        total = pool.true_terms["total"]
        false_passes = [
            _count_passes(pool, total / 1.25, options, is_total_only)
            for is_total_only in (False, True)
        ]
        with mock.patch.object(early_pass, "compute_small_fit_margin", return_value=0.0):
            false_passes.append(_count_passes(pool, total / 1.25, options, is_total_only=True))
        fit_counts = [
            run_total_limit(pool, 1.5 * total, seed, options.max_fits, is_total_only=True)[1]
            for seed in range(options.seeds // 4)
        ]
    return [name, f"{total:.3g}", *false_passes, int(np.median(fit_counts))]


def report_verdicts(options):
    """Print each cell's false passes at 1.25 times the limit, and its fits under a loose limit."""
    table_rows = run_parallel(_measure_cell, [(name, options) for name in LARGE_CELLS])
    print(
        f"False passes out of {options.seeds} seeds, with the total at 1.25× its limit and "
        f"max_fits={options.max_fits}. Fits include diagnostic ones, and are the median for a limit "
        "of 1.5× the total.\n"
    )
    header = ["cell", "total", "no early pass", "early pass", "without small fits", "fits"]
    print_table(header, table_rows)


if __name__ == "__main__":
    run_command_line(__doc__, {"verdicts": report_verdicts}, seeds=100, max_fits=22)
