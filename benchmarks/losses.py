"""The accuracy, verdicts and cost of metrics and of the Tweedie deviance."""

import tracemalloc
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.linear_model import SGDClassifier, TweedieRegressor
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, cross_validate

from pytest_bv import decompose
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._guards.limits import LimitVerdict
from pytest_bv._guards.markers import LimitMarker
from pytest_bv._guards.verdict import bind_guard_to_loss, fit_until_resolved
from pytest_bv.losses import Pinball, Tweedie
from tests.simulation import distributions
from tests.simulation.accuracy import Scenario
from tests.simulation.estimators import CLASSIFIERS, POSITIVE_REGRESSORS, REGRESSORS
from tests.simulation.verdicts import PASSING_STATUSES, run_limit_guard

from .runner import measure_seconds, print_table, run_command_line, run_parallel

TWEEDIE_POWER = 1.5


def _sample_claims(rng, row_count):
    """Sample sums of a Poisson number of gamma amounts. About a quarter of the sums are 0."""
    X = rng.uniform(-1.7, 1.7, size=(row_count, 4))
    claim_counts = rng.poisson(np.exp(0.4 + 0.4 * X[:, 0] - 0.3 * X[:, 1]))
    return X, rng.gamma(2 * claim_counts, 0.5)


class LossDefinition(NamedTuple):
    """One loss as the ``loss`` argument of `decompose`, and as scikit-learn's ``scoring``."""

    loss: object
    scoring: object


_create_negated_scorer = partial(metrics.make_scorer, greater_is_better=False)
_CLASSIFICATION_LOSSES = ("roc_auc", "average_precision", "f1", "recall")
_REGRESSION_LOSSES = ("absolute_error", "pinball(0.9)")
LOSSES = {
    "absolute_error": LossDefinition(
        "absolute_error", _create_negated_scorer(metrics.mean_absolute_error)
    ),
    "pinball(0.9)": LossDefinition(
        Pinball(0.9), _create_negated_scorer(metrics.mean_pinball_loss, alpha=0.9)
    ),
    "tweedie(1.5)": LossDefinition(
        Tweedie(TWEEDIE_POWER),
        _create_negated_scorer(metrics.mean_tweedie_deviance, power=TWEEDIE_POWER),
    ),
    **{name: LossDefinition(name, name) for name in _CLASSIFICATION_LOSSES},
}
#: The losses that are decomposed by effect, as functions of the targets and one fit's predictions.
_EFFECT_LOSSES = {
    "absolute_error": lambda y, predicted: np.abs(y - predicted).mean(),
    "pinball(0.9)": lambda y, predicted: np.maximum(
        0.9 * (y - predicted), 0.1 * (predicted - y)
    ).mean(),
}
_TWEEDIE_MODELS = {
    "linear": TweedieRegressor(power=TWEEDIE_POWER, alpha=0),
    **POSITIVE_REGRESSORS,
    # A leaf of ten rows can have only zeros, and a prediction of 0 has infinite deviance.
    "shallow tree": clone(POSITIVE_REGRESSORS["shallow tree"]).set_params(min_samples_leaf=25),
}
#: (scenario, names of the losses that are measured on it).
MAIN_CASES = {
    "3 features": (
        Scenario(distributions.sample_three_features, 300, REGRESSORS),
        _REGRESSION_LOSSES,
    ),
    "balanced classes": (
        Scenario(distributions.sample_balanced_classes, 300, CLASSIFIERS),
        _CLASSIFICATION_LOSSES,
    ),
    "claims": (Scenario(_sample_claims, 300, _TWEEDIE_MODELS), ("tweedie(1.5)",)),
}
EXTRA_CASES = {
    "heavy, uneven noise": (
        Scenario(distributions.sample_heavy_tailed_noise, 300, REGRESSORS),
        _REGRESSION_LOSSES,
    ),
    "imbalanced classes": (
        Scenario(distributions.sample_imbalanced_classes, 400, CLASSIFIERS),
        _CLASSIFICATION_LOSSES,
    ),
}
#: (name in `MAIN_CASES`, model name, loss name, term).
GUARD_CASES = [
    ("3 features", "linear", "absolute_error", "variance"),
    ("3 features", "shallow tree", "pinball(0.9)", "variance"),
    ("3 features", "shallow tree", "absolute_error", "bias"),
    ("claims", "20-NN", "tweedie(1.5)", "variance"),
    ("balanced classes", "20-NN", "roc_auc", "total"),
    ("balanced classes", "shallow tree", "roc_auc", "total"),
    ("balanced classes", "shallow tree", "average_precision", "total"),
    ("balanced classes", "ridge", "recall", "total"),
]


def _simulate_variances(model, sample, loss_names, n_train, fit_count=100, n_test=8000):
    """Return the true variance or variance effect of a regressor, by loss name, without pytest-bv.

    The model is fitted on ``fit_count`` independent training sets from ``sample``.
    """
    rng = np.random.default_rng(2024)
    np.random.seed(2024)
    X_test, y_test = sample(rng, n_test)
    predictions = np.array(
        [clone(model).fit(*sample(rng, n_train)).predict(X_test) for _ in range(fit_count)]
    )
    variances = {}
    for name in loss_names:
        if name in _EFFECT_LOSSES:
            compute_loss = _EFFECT_LOSSES[name]
            mean_loss = np.mean([compute_loss(y_test, predicted) for predicted in predictions])
            variance = mean_loss - compute_loss(y_test, predictions.mean(axis=0))
        else:
            exponent = 1 - TWEEDIE_POWER
            centroid = (predictions**exponent).mean(axis=0) ** (1 / exponent)
            compute_deviance = partial(metrics.mean_tweedie_deviance, power=TWEEDIE_POWER)
            variance = np.mean([compute_deviance(centroid, predicted) for predicted in predictions])
        variances[name] = variance * fit_count / (fit_count - 1)
    return variances


def _compute_cv_losses(model, X, y, loss_names, seed, repeat_count):
    """Return, by loss name, the mean loss of each repeat of 5-fold cross-validation."""
    splitter_class = RepeatedStratifiedKFold if is_classifier(model) else RepeatedKFold
    splitter = splitter_class(n_splits=5, n_repeats=repeat_count, random_state=seed)
    scoring = {name: LOSSES[name].scoring for name in loss_names}
    scores = cross_validate(model, X, y, cv=splitter, scoring=scoring)
    # A classification loss is 1 - score, and a regression loss is -score.
    best_score = 1 if is_classifier(model) else 0
    return {
        name: best_score - scores[f"test_{name}"].reshape(-1, 5).mean(axis=1) for name in loss_names
    }


def _measure_accuracy(scenario, loss_names, model_name, dataset_count, fits):
    """Return three values by loss name, averaged over ``dataset_count`` data sets.

    They are total / cross-validated loss, the standard error of that ratio, and estimated / true
    variance, which is NaN for a loss that has only a total.
    """
    model = scenario.models[model_name]
    losses = [LOSSES[name].loss for name in loss_names]
    results = []
    cv_losses = []
    for seed in range(dataset_count):
        X, y = scenario.sample_dataset(seed)
        results.append(decompose(model, X, y, loss=losses, fits=fits, seed=seed, n_jobs=1))
    true_variances = {}
    if not is_classifier(model):
        true_variances = _simulate_variances(model, scenario.sample, loss_names, results[0].n_train)
    for seed in range(dataset_count):
        X, y = scenario.sample_dataset(seed)
        cv_losses.append(_compute_cv_losses(model, X, y, loss_names, seed, max(fits // 10, 2)))
    ratios = {}
    for name in loss_names:
        decompositions = [result.by_loss[name] for result in results]
        reference = np.array([losses_by_name[name] for losses_by_name in cv_losses])
        total_ratio = np.mean([result.total for result in decompositions]) / reference.mean()
        # The factor 2 counts the error of both sides, which average similar numbers of repeats.
        standard_error = (2 * reference.var(axis=1, ddof=1).mean() / reference.size) ** 0.5
        variance_ratio = np.nan
        if name in true_variances:
            mean_variance = np.mean([result.variance for result in decompositions])
            variance_ratio = mean_variance / true_variances[name]
        ratios[name] = (total_ratio, standard_error / reference.mean(), variance_ratio)
    return ratios


def _print_accuracy_summary(results):
    """Print a table row per loss, from the values that `_measure_accuracy` returned."""
    table_rows = []
    for name in LOSSES:
        ratios = [result[name] for result in results if name in result]
        if not ratios:
            continue
        total_ratios, _, variance_ratios = np.transpose(ratios)
        cells = [name, len(ratios), f"{np.abs(total_ratios - 1).max():.1%}"]
        if np.isnan(variance_ratios).any():
            cells += ["", ""]
        else:
            cells.append(f"{np.median(np.abs(variance_ratios - 1)):.0%}")
            cells.append(f"{variance_ratios.min():.2f} to {variance_ratios.max():.2f}")
        table_rows.append(cells)
    header = ["loss", "cells", "total: worst error", "variance: median error", "variance ÷ truth"]
    print_table(header, table_rows)


def report_accuracy(cases, options):
    """Print the total and the variance over their reference values, for each of ``cases``."""
    cells = [
        (name, model_name)
        for name, (scenario, _) in cases.items()
        for model_name in scenario.models
    ]
    results = run_parallel(
        _measure_accuracy,
        [(*cases[name], model_name, options.datasets, options.fits) for name, model_name in cells],
    )
    table_rows = []
    for cell, ratios in zip(cells, results, strict=True):
        for loss_name, (total_ratio, standard_error, variance_ratio) in ratios.items():
            total_text = f"{total_ratio:.3f} ± {standard_error:.3f}"
            variance_text = "" if np.isnan(variance_ratio) else f"{variance_ratio:.2f}"
            table_rows.append([*cell, loss_name, total_text, variance_text])
    print_table(["scenario", "learner", "loss", "total ÷ CV", "variance ÷ truth"], table_rows)
    _print_accuracy_summary(results)


def _count_false_passes(case_name, model_name, loss_name, term, seed_count, max_fits):
    """Return how many of ``seed_count`` seeds pass a limit on ``term``, and the median fit count.

    The estimate from 1,000 fits is 1.25 times the limit, so every pass is an error.
    """
    scenario, _ = MAIN_CASES[case_name]
    model = scenario.models[model_name]
    X, y = scenario.sample_dataset(0)
    options = {"loss": LOSSES[loss_name].loss, "n_jobs": 1}
    true_value = getattr(decompose(model, X, y, fits=1000, seed=10**6, **options), term)
    pass_count = 0
    fit_counts = []
    for seed in range(seed_count):
        experiment = DecomposeExperiment(
            model, X, y, options | {"seed": seed, "max_fits": max_fits}
        )
        status, measurement = run_limit_guard(experiment, term, true_value / 1.25)
        if status in PASSING_STATUSES:
            pass_count += 1
        fit_counts.append(measurement.n_fits)
    return pass_count, int(np.median(fit_counts))


def report_guards(options):
    """Print the false passes of each of `GUARD_CASES`."""
    arguments = [(*case, options.seeds, options.max_fits) for case in GUARD_CASES]
    results = run_parallel(_count_false_passes, arguments)
    table_rows = [
        [*case, f"{pass_count} of {options.seeds}", fit_count]
        for case, (pass_count, fit_count) in zip(GUARD_CASES, results, strict=True)
    ]
    print_table(["scenario", "learner", "loss", "term", "passes at 1.25×", "fits"], table_rows)


def _measure_peak_bytes(function):
    """Return the peak memory that ``function()`` allocates, according to tracemalloc."""
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def _count_fits_to_resolve(markers):
    """Return the number of fits that one call needs to resolve all ``markers``."""
    scenario, _ = MAIN_CASES["balanced classes"]
    options = {"loss": [marker.loss for marker in markers]}
    experiment = DecomposeExperiment(scenario.models["20-NN"], *scenario.sample_dataset(0), options)
    guards = [bind_guard_to_loss(marker.loss, partial(LimitVerdict, marker)) for marker in markers]
    fit_until_resolved(experiment, guards)
    return experiment.measurements[0].n_fits


def report_several_losses(options):
    """Print the fits, time and memory of a call that guards three losses."""
    markers = [
        LimitMarker("variance", 0.025, loss="brier"),
        LimitMarker("total", 0.3, loss="roc_auc"),
        LimitMarker("total", 0.4, loss="recall"),
    ]
    losses = [marker.loss for marker in markers]
    fit_counts = [_count_fits_to_resolve([marker]) for marker in markers]
    fit_counts.append(_count_fits_to_resolve(markers))
    print_table([*(f"fits for {loss}" for loss in losses), "for all three"], [fit_counts])

    model = SGDClassifier("log_loss", max_iter=1, tol=None)
    table_rows = []
    for row_count in (options.rows // 10, options.rows):
        X, y = distributions.sample_balanced_classes(np.random.default_rng(0), row_count)
        run = partial(decompose, model, X, y, loss=losses, fits=22, n_jobs=1)
        # Two separate runs, since tracemalloc slows the one that it traces.
        microseconds_per_row = 1e6 * measure_seconds(run) / row_count
        bytes_per_row = _measure_peak_bytes(run) / row_count
        table_rows.append([f"{row_count:,}", f"{microseconds_per_row:.1f}", f"{bytes_per_row:.0f}"])
    print_table(["rows", "µs per row", "bytes per row"], table_rows)


if __name__ == "__main__":
    parts = {
        "accuracy": partial(report_accuracy, MAIN_CASES),
        "extra-accuracy": partial(report_accuracy, EXTRA_CASES),
        "guards": report_guards,
        "several": report_several_losses,
    }
    run_command_line(
        __doc__, parts, ["accuracy"], datasets=3, fits=100, seeds=10, max_fits=2000, rows=10**6
    )
