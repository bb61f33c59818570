"""The variance that pytest-bv and mlxtend estimate from one data set, over the true variance."""

from functools import partial

import numpy as np
from scipy import stats

from tests.simulation import distributions
from tests.simulation.accuracy import (
    DEPENDENT_SCENARIOS,
    HELD_OUT_SCENARIOS,
    LOSS_SCENARIOS,
    Scenario,
    compute_cv_losses,
    is_slow_model,
    measure_accuracy,
    measure_mlxtend_accuracy,
)
from tests.simulation.estimators import (
    CLASSIFIERS,
    LINEAR_CLASSIFIERS,
    LINEAR_REGRESSORS,
    REGRESSORS,
)

from .runner import print_table, run_command_line, run_parallel

_CLASSIFICATION_SUFFIX = ", classes"


def _create_wide_scenarios(sample_regression, sample_classification, row_count, feature_ratios):
    """Return linear-model scenarios of ``row_count`` rows, by name.

    Each of ``feature_ratios``, in features per row, gives a regression and a classification.
    """
    scenarios = {}
    for feature_ratio in feature_ratios:
        feature_count = round(feature_ratio * row_count)
        regressors = dict(LINEAR_REGRESSORS)
        if feature_ratio == 0.8:
            # With as many features as training rows, its true variance is infinite.
            del regressors["least squares"]
        name = f"{row_count} × {feature_count}"
        scenarios[name] = Scenario(
            partial(sample_regression, feature_count=feature_count), row_count, regressors
        )
        scenarios[name + _CLASSIFICATION_SUFFIX] = Scenario(
            partial(sample_classification, feature_count=feature_count),
            row_count,
            LINEAR_CLASSIFIERS,
            "zero_one",
        )
    return scenarios


#: The estimator of the variance was tuned on these, so they are reported separately.
TUNING_SCENARIOS = {
    "sine": Scenario(distributions.sample_sine, 200, REGRESSORS),
    "60 features": Scenario(distributions.sample_dense_linear, 400, REGRESSORS),
    "balanced classes": Scenario(
        distributions.sample_balanced_classes, 300, CLASSIFIERS, "zero_one"
    ),
    **_create_wide_scenarios(
        distributions.sample_dense_linear,
        distributions.sample_dense_logistic,
        row_count=100,
        feature_ratios=(0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 3),
    ),
}
WIDE_SCENARIOS = _create_wide_scenarios(
    distributions.sample_sparse_linear,
    distributions.sample_sparse_logistic,
    row_count=120,
    feature_ratios=(0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.5, 3),
)


def _choose_dataset_count(scenario, model_name, base_count):
    """Return a multiple of ``base_count`` that is larger for cheaper cells.

    The variation between data sets exceeds the estimator's error, so each cell uses as many data
    sets as its cost allows.
    """
    if scenario.dependence_options:
        return 8 * base_count
    return base_count if is_slow_model(scenario.models[model_name]) else 2 * base_count


def _measure_cell(scenario, model_name, base_count):
    """Return estimated / true variance per data set, and total / cross-validated loss.

    The second is None for dependent rows, where shuffled cross-validation is not a reference.
    """
    dataset_count = _choose_dataset_count(scenario, model_name, base_count)
    variance_ratios, totals = measure_accuracy(scenario, model_name, dataset_count)
    if scenario.dependence_options:
        return variance_ratios, None
    cv_losses = compute_cv_losses(scenario, model_name, dataset_count=2)
    return variance_ratios, totals[:2].mean() / cv_losses.mean()


def _measure_mlxtend_cell(scenario, model_name, base_count):
    """Return mlxtend's estimated / true variance per data set, and None for the total."""
    dataset_count = _choose_dataset_count(scenario, model_name, base_count)
    return measure_mlxtend_accuracy(scenario, model_name, dataset_count), None


def _print_ratio_table(ratios_by_cell):
    """Print the mean ratio ± standard error of each (scenario name, model name) cell.

    Whichever of scenarios and models are more numerous become the table's rows.
    """
    texts = {}
    for (scenario_name, model_name), ratios in ratios_by_cell.items():
        key = (scenario_name.removesuffix(_CLASSIFICATION_SUFFIX), model_name)
        texts[key] = f"{ratios.mean():.2f} ± {stats.sem(ratios):.2f}"
    row_labels, column_labels = (list(dict.fromkeys(labels)) for labels in zip(*texts, strict=True))
    if len(column_labels) > len(row_labels):
        row_labels, column_labels = column_labels, row_labels
        texts = {key[::-1]: text for key, text in texts.items()}
    table_rows = [
        [row_label, *(texts.get((row_label, column_label), "") for column_label in column_labels)]
        for row_label in row_labels
    ]
    print_table(["", *column_labels], table_rows)


def report_accuracy(measure_cell, scenarios, options):
    """Print the ratios from ``measure_cell`` for every model of ``scenarios``, and a summary."""
    cells = [(name, model_name) for name in scenarios for model_name in scenarios[name].models]
    results = run_parallel(
        measure_cell,
        [(scenarios[name], model_name, options.datasets) for name, model_name in cells],
    )
    ratios_by_cell = {
        cell: ratios for cell, (ratios, _) in zip(cells, results, strict=True) if ratios is not None
    }
    _print_ratio_table(ratios_by_cell)
    mean_ratios = np.array([ratios.mean() for ratios in ratios_by_cell.values()])
    error_factors = np.maximum(mean_ratios, 1 / mean_ratios)
    print(
        f"median error {np.median(abs(mean_ratios - 1)):.1%}, worst {error_factors.max():.2f}×,"
        f" {(error_factors > 1.25).sum()} of {len(mean_ratios)} cells beyond 1.25×"
    )
    total_errors = [abs(total_ratio - 1) for _, total_ratio in results if total_ratio is not None]
    if total_errors:
        median_error = np.median(total_errors)
        print(f"total against CV: median {median_error:.1%}, worst {max(total_errors):.1%}")
    print()


if __name__ == "__main__":
    parts = {
        "held-out": partial(report_accuracy, _measure_cell, HELD_OUT_SCENARIOS),
        "wide": partial(report_accuracy, _measure_cell, WIDE_SCENARIOS),
        "losses": partial(report_accuracy, _measure_cell, LOSS_SCENARIOS),
        "dependent": partial(report_accuracy, _measure_cell, DEPENDENT_SCENARIOS),
        "tuning": partial(report_accuracy, _measure_cell, TUNING_SCENARIOS),
        "mlxtend": partial(report_accuracy, _measure_mlxtend_cell, HELD_OUT_SCENARIOS),
        "mlxtend-dependent": partial(report_accuracy, _measure_mlxtend_cell, DEPENDENT_SCENARIOS),
    }
    run_command_line(__doc__, parts, ["held-out", "wide", "losses", "dependent"], datasets=7)
