"""Time and memory as fits, rows and steps grow. Each timing runs in a new process."""

import re
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from mlxtend.evaluate import bias_variance_decomp
from sklearn import ensemble
from sklearn.base import clone
from sklearn.dummy import DummyRegressor

from pytest_bv import decompose, training_curve

from .runner import measure_seconds, print_table, run_command_line
from .workloads import (
    SKLEARN_WORKLOADS,
    load_workload,
    make_friedman_data,
    run_in_new_process,
    split_train_test,
)

#: mlxtend's default ``num_rounds``.
_FIT_COUNT = 200


def _predict_from_bootstrap_sample(model, X, y, X_test, seed):
    """Fit a clone of ``model`` on one bootstrap sample of ``X`` and ``y``, and predict."""
    row_indices = np.random.default_rng(seed).integers(len(y), size=len(y))
    X_sample = X.iloc[row_indices] if hasattr(X, "iloc") else X[row_indices]
    return clone(model).fit(X_sample, y[row_indices]).predict(X_test)


def _time_plain_loop(name, n_jobs):
    """Return the seconds of `_FIT_COUNT` bootstrap fits of workload ``name``, by joblib alone."""
    model, X, y = load_workload(name)
    X_train, X_test, y_train, _ = split_train_test(X, y)
    predict = delayed(_predict_from_bootstrap_sample)
    calls = (predict(model, X_train, y_train, X_test, seed) for seed in range(_FIT_COUNT))
    return measure_seconds(Parallel(n_jobs), calls)


def _time_decompose(name, n_jobs):
    """Return the seconds of `_FIT_COUNT` bootstrap fits of workload ``name``, by `decompose`."""
    model, X, y = load_workload(name)
    X_train, X_test, y_train, y_test = split_train_test(X, y)
    options = {"test": (X_test, y_test), "resampling": "bootstrap", "n_jobs": n_jobs}
    return measure_seconds(decompose, model, X_train, y_train, fits=_FIT_COUNT, **options)


def report_overhead(options):
    """Print the time of `decompose` over that of a plain loop, serially and by default."""
    runs = [
        (_time_plain_loop, 1),
        (_time_decompose, 1),
        (_time_plain_loop, -1),
        (_time_decompose, None),
    ]
    table_rows = []
    for name in SKLEARN_WORKLOADS:
        if name in ("ridge, diabetes", "frame pipeline"):
            continue
        timings = [
            [run_in_new_process(time_run, name, n_jobs) for time_run, n_jobs in runs]
            for _ in range(3)
        ]
        serial_loop, serial_decompose, parallel_loop, default_decompose = np.median(timings, axis=0)
        table_rows.append(
            [
                name,
                f"{1000 * serial_loop / _FIT_COUNT:.0f}",
                f"{serial_decompose / serial_loop:.2f}",
                f"{default_decompose / min(serial_loop, parallel_loop):.2f}",
            ]
        )
    header = ["workload", "ms per fit", "serial ÷ plain loop", "default ÷ faster loop"]
    print_table(header, table_rows)


class ResourceUsage(NamedTuple):
    """The duration of one run, and the process's peak resident memory after and before it."""

    seconds: float
    peak_megabytes: float
    initial_megabytes: float

    @property
    def added_megabytes(self):
        return self.peak_megabytes - self.initial_megabytes


def _read_peak_megabytes():
    """Return this process's peak resident memory, on Linux.

    ``getrusage`` is unsuitable, since it includes the peak of the parent process.
    """
    status = Path("/proc/self/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def _measure_large_run(mode, row_count):
    """Return the `ResourceUsage` of decomposing a dummy model on ``row_count`` measured rows.

    With a ``mode`` of "mlxtend" or "test", those rows are a test set and 100 others are trained on.
    With "data", they are the whole data set, which `decompose` cross-validates.
    """
    rng = np.random.default_rng(0)
    small_set = (rng.normal(size=(100, 1)), rng.normal(size=100))
    large_set = (rng.normal(size=(row_count, 1)), rng.normal(size=row_count))
    model = DummyRegressor()
    initial_megabytes = _read_peak_megabytes()
    start = time.perf_counter()
    if mode == "mlxtend":
        bias_variance_decomp(model, *small_set, *large_set, "mse")
    elif mode == "test":
        decompose(model, *small_set, test=large_set, resampling="bootstrap", fits=_FIT_COUNT)
    else:
        decompose(model, *large_set, fits=100, n_jobs=1)
    return ResourceUsage(time.perf_counter() - start, _read_peak_megabytes(), initial_megabytes)


def report_scale(options):
    """Print time and memory on a million test rows, and their growth with ten times the rows."""
    usage = run_in_new_process(_measure_large_run, "test", 10**6)
    mlxtend_usage = run_in_new_process(_measure_large_run, "mlxtend", 10**6)
    print(
        f"{_FIT_COUNT} fits × 1,000,000 points: "
        f"{mlxtend_usage.seconds / usage.seconds:.1f}× mlxtend's speed ({usage.seconds:.2f} s), "
        f"peak {usage.peak_megabytes:.0f} MB against {mlxtend_usage.peak_megabytes:.0f} MB, "
        f"of which {usage.initial_megabytes:.0f} MB before the run"
    )
    for mode in ("test", "data"):
        small, large = (
            min(run_in_new_process(_measure_large_run, mode, row_count) for _ in range(3))
            for row_count in (300_000, 3_000_000)
        )
        print(
            f"Ten times the {mode} rows: {large.seconds / small.seconds:.1f}× the time, "
            f"{large.added_megabytes / small.added_megabytes:.1f}× the memory"
        )
    print()


def _time_training_curve(model):
    X, y = make_friedman_data(2000)
    return measure_seconds(training_curve, model, X, y, steps=range(5, 101, 5), fits=40)


def _time_single_decomposition(model):
    X, y = make_friedman_data(2000)
    return measure_seconds(decompose, model, X, y, fits=40)


def report_curves(options):
    """Print the time of a 20-step `training_curve` over that of one decomposition."""
    from lightgbm import LGBMRegressor
    from xgboost import XGBRegressor

    models = [
        ensemble.GradientBoostingRegressor(),
        ensemble.HistGradientBoostingRegressor(),
        XGBRegressor(),
        LGBMRegressor(verbose=-1),
    ]
    table_rows = []
    for model in models:
        curve_seconds = run_in_new_process(_time_training_curve, model)
        single_seconds = run_in_new_process(_time_single_decomposition, model)
        table_rows.append([type(model).__name__, f"{curve_seconds / single_seconds:.2f}"])
    print_table(["model", "20 steps ÷ one decomposition"], table_rows)


def main():
    parts = {"overhead": report_overhead, "scale": report_scale, "curves": report_curves}
    run_command_line(__doc__, parts)


if __name__ == "__main__":
    # New processes import functions by module name, so these must not belong to "__main__".
    from . import scaling

    scaling.main()
