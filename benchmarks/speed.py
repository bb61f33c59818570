"""The time of a guard relative to mlxtend, and the fits that the cache saves.

Each timing covers one call to ``bv`` in its own pytest run, including the start of any worker
processes and all cache access. Like mlxtend's, it excludes the start of Python and the imports.
"""

import json
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from mlxtend.evaluate import bias_variance_decomp
from scipy import stats
from sklearn.base import is_classifier

from pytest_bv import decompose
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._fitting.cache.job_cache import EXTRA_RESPONSES
from pytest_bv._resampling.tasks import Task

from .projects import create_project, run_pytest
from .runner import measure_seconds, print_table, run_command_line
from .workloads import (
    OPTIONAL_WORKLOADS,
    SKLEARN_WORKLOADS,
    list_available_workloads,
    load_workload,
    run_in_new_process,
    split_train_test,
)

#: A test module that makes the same call twice, and writes each `Timing` to timings.json.
_TIMED_GUARD_TEMPLATE = """
import json, pathlib, time
import pytest
from pytest_bv import LimitExceeded, Unresolved
from pytest_bv._fitting.cache.job_cache import JobCache
from benchmarks.workloads import load_workload

timing = dict()
timings = []

def wrap_with_timer(method, key, fit_count):
    def call_timed(*arguments, **keywords):
        start = time.perf_counter()
        result = method(*arguments, **keywords)
        timing[key] += time.perf_counter() - start
        timing["fit_count"] += fit_count
        return result
    return call_timed

JobCache.__init__ = wrap_with_timer(JobCache.__init__, "key_seconds", fit_count=0)
JobCache.save = wrap_with_timer(JobCache.save, "write_seconds", fit_count=1)
model, X, y = load_workload({name!r})

@pytest.mark.max_variance({limit!r})
@pytest.mark.parametrize("position", ["first", "second"])
def test_guard(bv, position):
    timing.update(key_seconds=0, write_seconds=0, fit_count=0, verdict="passed")
    start = time.perf_counter()
    try:
        bv(model, X, y)
    except (LimitExceeded, Unresolved) as error:
        timing["verdict"] = type(error).__name__
    timings.append(dict(timing, seconds=time.perf_counter() - start))
    pathlib.Path("timings.json").write_text(json.dumps(timings))
"""
#: A test module with one guard for each (option index, marker name, limit) in ``guards``.
_MANY_GUARDS_TEMPLATE = """
import pytest
from benchmarks.speed import create_option_sets
from benchmarks.workloads import load_workload

model, X, y = load_workload({name!r})
CASES = [
    pytest.param(index, marks=getattr(pytest.mark, marker_name)(limit))
    for index, marker_name, limit in {guards!r}
]

@pytest.mark.parametrize("index", CASES)
def test_guard(bv, index):
    bv(model, X, y, **create_option_sets(model, y)[index])
"""
#: mlxtend takes a fraction of a second on this workload, so the geometric means exclude it.
_TRIVIAL_WORKLOAD = "ridge, diabetes"
#: mlxtend's default ``num_rounds``.
_MLXTEND_ROUND_COUNT = 200
#: The seed for the reference values that set the limits. No timed run uses it.
_REFERENCE_SEED = 1000


class Timing(NamedTuple):
    """One call to ``bv``.

    ``key_seconds`` and ``write_seconds`` are the parts of ``seconds`` that the cache took.
    ``verdict`` is "passed" or the exception's name, and ``fit_count`` excludes cached fits.
    """

    seconds: float
    key_seconds: float
    write_seconds: float
    verdict: str
    fit_count: int


def _time_guard(name, limit, seed, rerun):
    """Return the `Timing` of ``max_variance(limit)`` on an empty cache, in a list.

    With ``rerun``, the list also has those of the first and second guard of a later pytest run.
    They differ because the first guard of a run also reads the versions of installed libraries.
    """
    options = [f"--bv-seed={seed}"]
    if name.startswith("PyTorch"):
        options.append("--bv-reuse=all")
    selections = ["first", "first or second"] if rerun else ["first"]
    timings = []
    with create_project(_TIMED_GUARD_TEMPLATE.format(name=name, limit=limit)) as directory:
        for selection in selections:
            run_pytest(directory, "-k", selection, *options)
            records = json.loads((directory / "timings.json").read_text())
            timings += [Timing(**record) for record in records]
    return timings


def _time_mlxtend(name, round_count):
    """Return the seconds that mlxtend takes for ``round_count`` rounds of workload ``name``."""
    model, X, y = load_workload(name)
    X_train, X_test, y_train, y_test = map(np.asarray, split_train_test(X, y))
    loss = "0-1_loss" if is_classifier(model) else "mse"
    return measure_seconds(
        bias_variance_decomp, model, X_train, y_train, X_test, y_test, loss, round_count
    )


def _estimate_reference_variance(name):
    """Return a precise variance of workload ``name``. A classifier needs more fits for that."""
    model, X, y = load_workload(name)
    fits = 1500 if is_classifier(model) else 300
    return decompose(model, X, y, seed=_REFERENCE_SEED, fits=fits).variance


def _measure_extra_response_overhead(name):
    """Return the relative CPU time that a fit adds by predicting probabilities for the cache."""
    model, X, y = load_workload(name)
    if not is_classifier(model):
        return 0.0
    plain_job = DecomposeExperiment(model, X, y, {}).job
    jobs = (plain_job, replace(plain_job, extra_responses=EXTRA_RESPONSES))
    tasks = [Task(0, "repeat", 1, fold) for fold in range(5)]
    cpu_seconds = [[job.fit(task).cpu_seconds for job in jobs] for task in tasks]
    plain_seconds, extra_seconds = np.median(cpu_seconds, axis=0)
    return extra_seconds / plain_seconds - 1


def _measure_workload(name, seed_count):
    """Time workload ``name`` for ``seed_count`` seeds.

    Returns its row of the speed table, the four speedups in that row, and its row of the table of
    cache overheads.
    """
    variance = run_in_new_process(_estimate_reference_variance, name)
    mlxtend_seconds = 0
    passing_timings = []
    failing_timings = []
    # Alternate between the tools, so that drift in the machine's speed affects both equally.
    for seed, rounds in enumerate(np.array_split(range(_MLXTEND_ROUND_COUNT), seed_count)):
        mlxtend_seconds += run_in_new_process(_time_mlxtend, name, len(rounds))
        timings = _time_guard(name, 2 * variance, seed, rerun=True)
        assert len({timing.verdict for timing in timings}) == 1, "the cache changed a verdict"
        passing_timings.append(timings)
        if seed % 2 == 0:
            failing_timings += _time_guard(name, variance / 2, seed, rerun=False)
    empty_cache, first_guard, second_guard = zip(*passing_timings, strict=True)

    speed_row = [name, f"{mlxtend_seconds:.2f}"]
    speedups = []
    for timings, expected_verdict in (
        (empty_cache, "passed"),
        (first_guard, "passed"),
        (second_guard, "passed"),
        (failing_timings, "LimitExceeded"),
    ):
        speedup = mlxtend_seconds / np.mean([timing.seconds for timing in timings])
        details = [f"{np.mean([timing.fit_count for timing in timings]):.0f}"]
        details += [timing.verdict for timing in timings if timing.verdict != expected_verdict]
        speedups.append(speedup)
        speed_row.append(f"{speedup:.1f}× ({', '.join(details)})")
    return speed_row, speedups, _build_overhead_row(name, empty_cache)


def _build_overhead_row(name, timings):
    """Return the row of cache overheads for workload ``name``, from empty-cache ``timings``."""
    total_seconds = np.mean([timing.seconds for timing in timings])
    key_seconds = np.mean([timing.key_seconds for timing in timings])
    write_seconds = np.mean([timing.write_seconds for timing in timings])
    cells = [
        f"{1000 * seconds:.0f} ms, {seconds / total_seconds:.1%}"
        for seconds in (key_seconds, write_seconds)
    ]
    return [name, *cells, f"{_measure_extra_response_overhead(name):.0%}"]


def report_verdicts(options):
    """Print each workload's speedup over mlxtend, and the overhead of an empty cache."""
    names = list_available_workloads()
    speed_rows = []
    overhead_rows = []
    speedups_by_name = {}
    for name in names:
        speed_row, speedups_by_name[name], overhead_row = _measure_workload(name, options.seeds)
        speed_rows.append(speed_row)
        overhead_rows.append(overhead_row)
    for title, group in (("scikit-learn's", SKLEARN_WORKLOADS), ("all", names)):
        means = stats.gmean([speedups_by_name[name] for name in group if name != _TRIVIAL_WORKLOAD])
        speed_rows.append([f"geometric mean of {title}", "", *(f"{mean:.1f}×" for mean in means)])
    header = [
        "over mlxtend (fits made)",
        "mlxtend's seconds",
        "empty cache",
        "unchanged",
        "as a second guard",
        "empty, limit at half",
    ]
    print_table(header, speed_rows)
    print_table(["from an empty cache", "keys", "writing", "extra responses"], overhead_rows)
    for name in OPTIONAL_WORKLOADS.keys() - set(names):
        print(f"Skipped, since its library isn't installed: {name}\n")


def create_option_sets(model, y):
    """Return ten dicts of options for `decompose`, which differ in loss, weights or slices."""
    losses = ("zero_one", "brier") if is_classifier(model) else ("squared_error", "poisson")
    row_indices = np.arange(len(y))
    variants = [
        {},
        {"weights": 1 + row_indices % 2},
        {"weights": 1 + (y > np.median(y))},
        {"slices": row_indices % 2},
        {"slices": row_indices % 3},
    ]
    return [{"loss": loss, **variant} for loss in losses for variant in variants]


def _parse_fit_counts(output):
    """Return the numbers of computed and of reused fits, from pytest's ``output``."""
    match = re.search(r"Fits: ([\d,]+) made, ([\d,]+) reused", output)
    return [int(number.replace(",", "")) for number in match.groups()]


def report_guards(options):
    """Print the fits of 30 guards on one model, with limits at multiples of the overall terms."""
    table_rows = []
    for name in ("ridge, diabetes", "forest, cancer"):
        model, X, y = load_workload(name)
        losses = [option_set["loss"] for option_set in create_option_sets(model, y)]
        reference = decompose(model, X, y, seed=_REFERENCE_SEED, fits=100, loss=sorted(set(losses)))
        for multiple in (10, 2):
            guards = [
                (index, f"max_{term}", multiple * getattr(reference.by_loss[loss], term))
                for index, loss in enumerate(losses)
                for term in ("bias", "variance", "total")
            ]
            source = _MANY_GUARDS_TEMPLATE.format(name=name, guards=guards)
            with create_project(source) as directory:
                computed_count, reused_count = _parse_fit_counts(run_pytest(directory))
            # Each guard after the first repeats one fit, to validate the cache.
            distinct_count = computed_count - (len(guards) - 1)
            fit_counts = [computed_count + reused_count, distinct_count, computed_count]
            table_rows.append([name, f"{multiple}×", *fit_counts])
    print_table(["30 guards", "limits", "fits requested", "distinct", "made"], table_rows)


def main():
    run_command_line(__doc__, {"verdicts": report_verdicts, "guards": report_guards}, seeds=10)


if __name__ == "__main__":
    # New processes import functions by module name, so these must not belong to "__main__".
    from . import speed

    speed.main()
