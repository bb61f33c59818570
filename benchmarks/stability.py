"""The accuracy of churn and instability, the error rates of their guards, and their cost."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats
from sklearn.base import clone, is_classifier

from pytest_bv import decompose
from pytest_bv._guards.markers import StabilityMarker
from pytest_bv._guards.stability import StabilityVerdict
from pytest_bv._guards.verdict import fit_until_resolved
from tests.simulation import distributions
from tests.simulation.accuracy import Scenario
from tests.simulation.cells import ALL_CELLS
from tests.simulation.estimators import CLASSIFIERS, REGRESSORS
from tests.simulation.replay import ReplayArm, create_replay, open_cached_pool
from tests.simulation.verdicts import count_statuses, get_status

from .runner import print_table, run_command_line, run_parallel

SCENARIOS = {
    "3 features": Scenario(distributions.sample_three_features, 300, REGRESSORS),
    "heavy, uneven noise": Scenario(distributions.sample_heavy_tailed_noise, 300, REGRESSORS),
    "balanced classes": Scenario(distributions.sample_balanced_classes, 300, CLASSIFIERS),
    "imbalanced classes": Scenario(distributions.sample_imbalanced_classes, 400, CLASSIFIERS),
}
#: These would take most of the time of the accuracy part, which omits them unless ``--slow=1``.
SLOW_MODEL_NAMES = ("forest", "boosting", "network", "grid search")
GUARD_CELL_NAMES = (
    "ridge, diabetes",
    "tree, diabetes",
    "mean, diabetes",
    "tree, wine",
    "stump, problem",
    "LDA, iris",
    "5-NN, log loss",
    "1-NN, iris as numbers",
    "median of ratings",
    "stump, two rival features",
)
_MARKER_FACTORIES = {
    "churn": StabilityMarker.from_max_churn,
    "instability": StabilityMarker.from_max_instability,
}
_MAX_FITS = 300


def simulate_stability(model, sample, n_train, fit_count=200):
    """Return the true "churn" and "instability" of ``model``, without pytest-bv.

    The model is fitted on ``fit_count`` independent training sets from ``sample``. The instability
    is the 0.9 quantile of the rows' standard deviations. A regressor has no churn, and a classifier
    without ``predict_proba`` has no instability.
    """
    rng = np.random.default_rng(2024)
    np.random.seed(2024)
    X_test, _ = sample(rng, 1000)
    fitted_models = [clone(model).fit(*sample(rng, n_train)) for _ in range(fit_count)]
    predictions = np.array([fitted.predict(X_test) for fitted in fitted_models])
    true_values = {}
    if is_classifier(model):
        # The cyclic shifts pair every fit with every other fit.
        disagreement_rates = [
            (predictions != np.roll(predictions, shift, axis=0)).mean()
            for shift in range(1, fit_count)
        ]
        true_values["churn"] = np.mean(disagreement_rates)
        if not hasattr(model, "predict_proba"):
            return true_values
        predictions = np.array([fitted.predict_proba(X_test)[:, 1] for fitted in fitted_models])
    true_values["instability"] = np.quantile(predictions.std(axis=0, ddof=1), 0.9)
    return true_values


def _measure_accuracy(scenario_name, model_name, dataset_count):
    """Return, for each key of `simulate_stability`, estimate / true value per data set."""
    scenario = SCENARIOS[scenario_name]
    model = scenario.models[model_name]
    results = [
        decompose(model, *scenario.sample_dataset(seed), seed=seed, n_jobs=1)
        for seed in range(dataset_count)
    ]
    ratios = {}
    for term, true_value in simulate_stability(model, scenario.sample, results[0].n_train).items():
        if term == "churn":
            estimates = [result.churn for result in results]
        else:
            estimates = [result.instability(0.9) for result in results]
        ratios[term] = np.array(estimates) / true_value
    return ratios


def report_accuracy(options):
    """Print estimated / true churn and instability for each scenario and model."""
    cells = [
        (scenario_name, model_name)
        for scenario_name, scenario in SCENARIOS.items()
        for model_name in scenario.models
        if options.slow or model_name not in SLOW_MODEL_NAMES
    ]
    results = run_parallel(_measure_accuracy, [(*cell, options.datasets) for cell in cells])
    terms = ("churn", "instability")
    table_rows = []
    for cell, ratios in zip(cells, results, strict=True):
        texts = {
            term: f"{values.mean():.2f} ± {stats.sem(values):.2f}"
            for term, values in ratios.items()
        }
        table_rows.append([*cell, *(texts.get(term, "") for term in terms)])
    print(f"Means over {options.datasets} data sets, with their standard errors.\n")
    print_table(["problem", "learner", "churn ÷ truth", "instability ÷ truth"], table_rows)
    for term in terms:
        means = np.array([ratios[term].mean() for ratios in results if term in ratios])
        median_error = np.median(abs(means - 1))
        print(f"{term}: {means.min():.2f} to {means.max():.2f}, median error {median_error:.1%}")
    print()


def _simulate_verdicts(pool, term, limit, seed_count):
    """Replay a limit on ``term`` for ``seed_count`` seeds. Return (status counts, median fits)."""
    guard = partial(StabilityVerdict, _MARKER_FACTORIES[term](limit))
    statuses = []
    fit_counts = []
    for seed in range(seed_count):
        experiment = create_replay([ReplayArm(pool)], seed, max_fits=_MAX_FITS)
        (verdict,) = fit_until_resolved(experiment, [guard])
        statuses.append(get_status(verdict))
        fit_counts.append(experiment.measurements[0].n_fits)
    return count_statuses(statuses), int(np.median(fit_counts))


def _measure_guards(name, seed_count):
    """Return a table row for each stability guard that applies to cell ``name``."""
    table_rows = []
    with open_cached_pool(f"stability, {name}", replace(ALL_CELLS[name], pool_size=3000)) as pool:
        for term, true_value in pool.true_stability.items():
            over_counts, over_fits = _simulate_verdicts(pool, term, true_value / 1.25, seed_count)
            under_counts, under_fits = _simulate_verdicts(pool, term, true_value / 0.8, seed_count)
            errors = [over_counts["passed"], under_counts["failed"], under_counts["unresolved"]]
            table_rows.append([name, f"max_{term}", *errors, f"{over_fits}, {under_fits}"])
    return table_rows


def report_guards(options):
    """Print the incorrect verdicts, with the true value at 1.25 and 0.8 times the limit."""
    results = run_parallel(_measure_guards, [(name, options.seeds) for name in GUARD_CELL_NAMES])
    header = [
        "cell",
        "guard",
        "passes at 1.25×",
        "fails at 0.8×",
        "unresolved at 0.8×",
        "median fits",
    ]
    print(f"Counts are out of {options.seeds} seeds, with max_fits={_MAX_FITS}.\n")
    print_table(header, [row for table_rows in results for row in table_rows])


def _measure_cpu_seconds(model, X, y, stability):
    start = time.process_time()
    decompose(model, X, y, fits=60, n_jobs=1, stability=stability)
    return time.process_time() - start


def report_cost(options):
    """Print the CPU time of a default decomposition over one with ``stability=False``."""
    X, y = distributions.sample_balanced_classes(np.random.default_rng(0), 2000)
    table_rows = []
    for name in ("linear", "20-NN", "deep tree", "forest"):
        model = CLASSIFIERS[name]
        timings = [
            [_measure_cpu_seconds(model, X, y, stability) for stability in (None, False)]
            for _ in range(3)
        ]
        default_seconds, disabled_seconds = np.min(timings, axis=0)
        table_rows.append([name, f"{default_seconds / disabled_seconds:.2f}"])
    print_table(["classifier, 2,000 rows", "time by default ÷ with stability=False"], table_rows)


if __name__ == "__main__":
    parts = {"accuracy": report_accuracy, "guards": report_guards, "cost": report_cost}
    run_command_line(__doc__, parts, datasets=6, seeds=30, slow=0)
