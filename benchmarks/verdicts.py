"""The error rates of limit verdicts, and the width and coverage of intervals, over many seeds."""

from functools import partial

from tests.simulation.cells import ALL_CELLS
from tests.simulation.replay import open_cached_pool
from tests.simulation.verdicts import simulate_first_intervals, simulate_verdicts

from .runner import print_table, run_command_line, run_parallel


def _measure_verdicts(name, term, seed_count, max_fits):
    """Return the table row of cell ``name`` for a limit on ``term``.

    Returns None if the true term is about 0, since no limit can then be a multiple of it.
    """
    with open_cached_pool(name, ALL_CELLS[name]) as pool:
        if pool.true_terms.get(term, 0) < 1e-3 * pool.true_terms["total"]:
            return None
        over_limit = simulate_verdicts(pool, term, 1.25, seed_count, max_fits=max_fits)
        under_limit = simulate_verdicts(pool, term, 0.8, seed_count, max_fits=max_fits)
    coverage = min(over_limit.coverage_counts[term], under_limit.coverage_counts[term]) / seed_count
    return [
        name,
        over_limit.status_counts["passed"],
        under_limit.status_counts["failed"],
        under_limit.status_counts["unresolved"],
        f"{over_limit.median_fit_count}, {under_limit.median_fit_count}",
        f"{coverage:.0%}",
    ]


def report_verdicts(term, options):
    """Print each cell's incorrect verdicts, with ``term`` at 1.25 and 0.8 times its limit."""
    arguments = [(name, term, options.seeds, options.max_fits) for name in ALL_CELLS]
    table_rows = run_parallel(_measure_verdicts, arguments)
    header = [
        "cell",
        "passes at 1.25×",
        "fails at 0.8×",
        "unresolved at 0.8×",
        "median fits",
        "coverage",
    ]
    print(f"Counts are out of {options.seeds} seeds, with max_fits={options.max_fits}.\n")
    print_table(header, [row for row in table_rows if row is not None])


def _measure_widths(name, seed_count):
    """Return the table row of cell ``name``: relative width and coverage for each term."""
    with open_cached_pool(name, ALL_CELLS[name]) as pool:
        summaries = simulate_first_intervals(pool, seed_count)
    return [name, *(f"{width:.1f}×, {coverage:.0%}" for width, coverage in summaries.values())]


def report_widths(options):
    """Print the relative width and the coverage of each cell's intervals at the first look."""
    seed_count = 2 * options.seeds
    table_rows = run_parallel(_measure_widths, [(name, seed_count) for name in ALL_CELLS])
    print(f"Width ÷ ideal width, and coverage, at the first look, over {seed_count} seeds.\n")
    print_table(["cell", "variance", "total"], table_rows)


if __name__ == "__main__":
    parts = {term: partial(report_verdicts, term) for term in ("variance", "bias", "total")}
    run_command_line(__doc__, parts | {"widths": report_widths}, seeds=100, max_fits=200)
