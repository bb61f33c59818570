"""Whether dependent rows are estimated correctly or rejected, and independent rows accepted."""

from itertools import product

import numpy as np
from sklearn.dummy import DummyRegressor

from pytest_bv import decompose
from pytest_bv._inputs.layout import build_row_layout
from tests.simulation.dependent_rows import (
    DEPENDENT_CASES,
    compute_panel_variance_ratios,
    count_false_detections,
    simulate_variance,
    try_estimate_variance,
)
from tests.simulation.row_structures import (
    INDEPENDENT_SAMPLERS,
    sample_duplicated_rows,
    sample_iid_rows,
)

from .runner import measure_seconds, print_table, run_command_line, run_parallel


def report_panels(options):
    """Print how often a panel is rejected as too short, and the accuracy on the others."""
    cells = list(product((0.8, 0.9, 0.95), (50, 100, 200, 500, 1000, 3000)))
    dataset_count = max(options.datasets // 4, 1)
    results = run_parallel(
        compute_panel_variance_ratios, [(*cell, dataset_count) for cell in cells]
    )
    table_rows = []
    for (phi, time_count), ratios in zip(cells, results, strict=True):
        rejection_rate = 1 - len(ratios) / dataset_count
        accuracy = f"{np.mean(ratios):.2f} ± {np.std(ratios):.2f}" if ratios else ""
        table_rows.append([f"AR({phi})", time_count, f"{rejection_rate:.0%}", accuracy])
    header = ["shocks", "times", "rejected as too short", "estimated ÷ true, of the rest"]
    print_table(header, table_rows)


def _measure_dependent_case(name, dataset_count):
    """Run `decompose` on ``dataset_count`` data sets from ``DEPENDENT_CASES[name]``.

    Returns the design effect (the true variance over that of independent rows), the number of data
    sets that were rejected, and the number whose variance was within 1.5× of the true value.
    """
    train, sample = DEPENDENT_CASES[name]

    def sample_dependent_training_set(rng):
        X, y = sample(rng)
        if sample is sample_duplicated_rows:
            # The first 80% of the shuffled rows would include almost every distinct row.
            return sample_duplicated_rows(rng, distinct_count=160)
        n_train = len(y) * 4 // 5
        return X[:n_train], y[:n_train]

    datasets = [sample(np.random.default_rng([2, seed])) for seed in range(200)]
    X_pooled, y_pooled = (np.concatenate(arrays) for arrays in zip(*datasets, strict=True))

    def sample_independent_training_set(rng):
        # 1/250 of the rows of 200 data sets is 80% of one data set.
        row_indices = rng.choice(len(y_pooled), len(y_pooled) // 250)
        return X_pooled[row_indices], y_pooled[row_indices]

    X_test = X_pooled[:: len(X_pooled) // 1000]
    true_variance = simulate_variance(train, sample_dependent_training_set, X_test)
    independent_variance = simulate_variance(train, sample_independent_training_set, X_test)
    variances = [
        try_estimate_variance(train, *sample(np.random.default_rng([1, seed])))
        for seed in range(dataset_count)
    ]
    accurate_count = sum(
        1 / 1.5 <= variance / true_variance <= 1.5 for variance in variances if variance is not None
    )
    return true_variance / independent_variance, variances.count(None), accurate_count


def report_dependent_rows(options):
    """Print how often undeclared dependence is rejected, or leaves the variance accurate."""
    arguments = [(name, options.datasets) for name in DEPENDENT_CASES]
    results = run_parallel(_measure_dependent_case, arguments)
    table_rows = []
    for name, result in zip(DEPENDENT_CASES, results, strict=True):
        design_effect, rejected_count, accurate_count = result
        success_rate = (rejected_count + accurate_count) / options.datasets
        table_rows.append(
            [name, f"{design_effect:.1f}×", rejected_count, accurate_count, f"{success_rate:.0%}"]
        )
    header = ["rows", "true ÷ independent variance", "rejected", "within 1.5×", "either"]
    print_table(header, table_rows)


def report_independent_rows(options):
    """Print the false positive rate of the checks on each kind of independent rows."""
    dataset_count = 5 * options.datasets
    arguments = [(name, dataset_count) for name in INDEPENDENT_SAMPLERS]
    detection_counts = run_parallel(count_false_detections, arguments)
    table_rows = [
        [name, f"{count / dataset_count:.1%}"]
        for name, count in zip(INDEPENDENT_SAMPLERS, detection_counts, strict=True)
    ]
    print_table(["independent rows", "rejected or regrouped"], table_rows)


def report_cost(options):
    """Print the time of the checks, as a fraction of a decomposition of a dummy model."""
    rng = np.random.default_rng(0)
    X = np.hstack([sample_iid_rows(rng, options.rows)[0] for _ in range(3)])
    y = rng.normal(size=options.rows)
    datasets = {"continuous": (X, y), "discrete, with repeats": (np.sign(X), np.sign(y))}
    table_rows = []
    for name, data in datasets.items():
        check_seconds = min(measure_seconds(build_row_layout, *data, None, {}) for _ in range(3))
        cells = [name]
        for fits in (22, None):
            run_seconds = measure_seconds(decompose, DummyRegressor(), *data, fits=fits, n_jobs=1)
            cells.append(f"{check_seconds / run_seconds:.1%}")
        table_rows.append(cells)
    header = [f"checks on {options.rows:,} × 9", "of the shortest run", "of a default run"]
    print_table(header, table_rows)


if __name__ == "__main__":
    parts = {
        "panels": report_panels,
        "dependent": report_dependent_rows,
        "independent": report_independent_rows,
        "cost": report_cost,
    }
    run_command_line(__doc__, parts, datasets=200, rows=10**6)
