"""The coverage and width of ``interval(over="data")`` on the cells of the accuracy benchmark."""

from functools import partial

import numpy as np

from tests.simulation.accuracy import DEPENDENT_SCENARIOS, HELD_OUT_SCENARIOS, LOSS_SCENARIOS
from tests.simulation.data_intervals import (
    load_or_compute,
    run_on_dataset,
    simulate_true_terms,
    summarize_coverage,
)

from .runner import print_table, run_command_line, run_parallel

_SCENARIOS = HELD_OUT_SCENARIOS | LOSS_SCENARIOS | DEPENDENT_SCENARIOS
_TERMS = ("total", "bias", "variance")
_COMPARED_MODELS = [("shallow tree", "deep tree"), ("linear", "ridge"), ("linear", "20-NN")]


def _measure_cell(scenario_name, model_names, dataset_count):
    """Return a `CoverageSummary` for each term of one model, or of the difference of two."""
    scenario = _SCENARIOS[scenario_name]
    results = [
        load_or_compute(
            f"{scenario_name} {' minus '.join(model_names)} {seed}",
            partial(run_on_dataset, scenario, model_names, seed),
        )
        for seed in range(dataset_count)
    ]
    is_comparison = len(model_names) == 2
    n_train = (results[0].candidate if is_comparison else results[0]).n_train
    truths = [
        load_or_compute(
            f"{scenario_name} {name} truth", partial(simulate_true_terms, scenario, name, n_train)
        )
        for name in model_names
    ]
    summaries = []
    for term in _TERMS:
        if is_comparison:
            estimates = [result.difference(term) for result in results]
            true_value = truths[0][term] - truths[1][term]
        else:
            estimates = [getattr(result, term) for result in results]
            true_value = truths[0][term]
        intervals = [result.interval(term, over="data") for result in results]
        summaries.append(summarize_coverage(estimates, intervals, true_value))
    return summaries


def report_coverage(cells, options):
    """Print the coverage and relative width of ``cells``: (scenario name, model names) pairs."""
    summaries = np.array(run_parallel(_measure_cell, [(*cell, options.datasets) for cell in cells]))
    names = [f"{scenario}, {' − '.join(model_names)}" for scenario, model_names in cells]
    rows = dict(zip(names, summaries, strict=True))
    rows["median"] = np.median(summaries, axis=0)
    rows["worst"] = zip(summaries[..., 0].min(axis=0), summaries[..., 1].max(axis=0), strict=True)
    print(
        f"Coverage of 95% intervals, and width ÷ ideal width, over {options.datasets} data sets.\n"
    )
    print_table(
        ["cell", *_TERMS],
        [
            [name, *(f"{coverage:.0%}, {width:.1f}×" for coverage, width in row)]
            for name, row in rows.items()
        ],
    )


def _list_cells(scenarios):
    """Return a cell for each model of each of ``scenarios``."""
    return [(name, [model]) for name, scenario in scenarios.items() for model in scenario.models]


if __name__ == "__main__":
    comparisons = [(name, models) for name in HELD_OUT_SCENARIOS for models in _COMPARED_MODELS]
    parts = {
        "held-out": partial(report_coverage, _list_cells(HELD_OUT_SCENARIOS)),
        "losses": partial(report_coverage, _list_cells(LOSS_SCENARIOS)),
        "dependent": partial(report_coverage, _list_cells(DEPENDENT_SCENARIOS)),
        "comparisons": partial(report_coverage, comparisons),
    }
    run_command_line(__doc__, parts, datasets=40)
