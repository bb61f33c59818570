"""The time of a guard on a booster and a large table, in five-fold cross-validations."""

import json

from .projects import create_project, run_pytest
from .runner import print_table, run_command_line

#: A test module that times a cross-validation before each guard, and writes timings.json.
_TEST_MODULE_TEMPLATE = """
import json, pathlib, time
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score
from pytest_bv import decompose
from benchmarks.runner import measure_seconds
from benchmarks.workloads import make_friedman_data

model = {model_expression}
X, y = make_friedman_data({row_count})
# No timed guard uses this seed. The call also triggers every lazy import.
reference = decompose(model, X, y, seed=1000, fits=22)
variance_guard = pytest.mark.max_variance(2 * reference.variance)
timings = []

@pytest.mark.parametrize("seed", [
    pytest.param(0, marks=pytest.mark.max_total(1.5 * reference.total)),
    pytest.param(1, marks=variance_guard),
    pytest.param(1, marks=variance_guard),
])
def test_guard(bv, seed):
    cross_validation_seconds = measure_seconds(cross_val_score, model, X, y)
    start = time.perf_counter()
    result = bv(model, X, y, seed=seed)
    timings.append([(time.perf_counter() - start) / cross_validation_seconds, result.n_fits])
    pathlib.Path("timings.json").write_text(json.dumps(timings))
"""
_MODEL_EXPRESSIONS = ("HistGradientBoostingRegressor()", "LGBMRegressor(verbose=-1)")


def report_cost(options):
    """Print each guard's time over that of `cross_val_score`, with the fits behind its verdict."""
    table_rows = []
    for model_expression in _MODEL_EXPRESSIONS:
        source = _TEST_MODULE_TEMPLATE.format(
            model_expression=model_expression, row_count=options.rows
        )
        with create_project(source) as directory:
            run_pytest(directory)
            timings = json.loads((directory / "timings.json").read_text())
        cells = [f"{ratio:.1f} ({fit_count})" for ratio, fit_count in timings]
        table_rows.append([model_expression, *cells])
    header = [
        "cross-validations (fits)",
        "max_total at 1.5×",
        "max_variance at 2×",
        "the same, from the cache",
    ]
    print_table(header, table_rows)


if __name__ == "__main__":
    run_command_line(__doc__, {"cost": report_cost}, rows=30_000)
