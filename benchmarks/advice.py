"""The accuracy of the noise bound, of `Curve.size_for`, of the diagnosis, and of `diversity`."""

from functools import partial

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from pytest_bv import learning_curve, problems
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._guards.limits import LimitVerdict
from pytest_bv._guards.markers import LimitMarker
from pytest_bv._guards.verdict import fit_until_resolved
from tests.simulation import ground_truth
from tests.simulation.diagnosis import DIAGNOSIS_CASES, NOISE_SOURCES, diagnose_limiting_term
from tests.simulation.ensembles import (
    ENSEMBLE_CASES,
    estimate_ensemble_terms,
    simulate_ensemble_terms,
)
from tests.simulation.noise_bound import NOISE_SAMPLERS, compute_noise_bound_ratio
from tests.simulation.verdicts import PASSING_STATUSES, create_guard, get_status

from .runner import print_table, run_command_line, run_parallel


def _format_mean_and_range(ratios):
    return f"{np.mean(ratios):.2f} ({np.min(ratios):.2f} to {np.max(ratios):.2f})"


def report_noise_bounds(options):
    """Print ``noise_bound`` / true noise, without and with duplicate rows."""
    table_rows = []
    for name in NOISE_SAMPLERS:
        cells = [name]
        for repeat_count in (1, 4):
            arguments = [(name, repeat_count, seed) for seed in range(options.datasets)]
            cells.append(_format_mean_and_range(run_parallel(compute_noise_bound_ratio, arguments)))
        table_rows.append(cells)
    print_table(["bound ÷ noise", "2,000 rows", "500 rows, each four times"], table_rows)


def _sample_normal_noise(rng, row_count):
    X = rng.normal(size=(row_count, 1))
    return X, X[:, 0] + rng.normal(size=row_count)


def _sample_student_noise(rng, row_count):
    X = rng.normal(size=(row_count, 1))
    return X, X[:, 0] + rng.standard_t(5, row_count)


def _sample_flipped_labels(rng, row_count, flip_rate):
    """Sample two separable classes, and flip each label with probability ``flip_rate``."""
    y = rng.integers(2, size=row_count)
    X = (10 * y + rng.normal(size=row_count))[:, None]
    return X, y ^ (rng.uniform(size=row_count) < flip_rate)


#: (sampler, model, true noise) for distributions on which the noise bound is tight.
NOISE_GUARD_CASES = {
    "normal noise": (_sample_normal_noise, DummyRegressor(), 1),
    "Student's noise, 5 d.f.": (_sample_student_noise, DummyRegressor(), 5 / 3),
    "20% of labels flipped": (
        partial(_sample_flipped_labels, flip_rate=0.2),
        DummyClassifier(),
        0.2 * 0.8,
    ),
    "2% of labels flipped": (
        partial(_sample_flipped_labels, flip_rate=0.02),
        DummyClassifier(),
        0.02 * 0.98,
    ),
}


def _run_noise_guards(name, seed):
    """Return whether ``max_noise`` passes on 100 rows, with noise / limit of 1.25 and of 0.25."""
    sample, model, noise = NOISE_GUARD_CASES[name]
    X, y = sample(np.random.default_rng(seed), 100)
    experiment = DecomposeExperiment(model, X, y, {"noise": "estimate", "fits": 10, "n_jobs": 1})
    guards = [
        create_guard(LimitVerdict, LimitMarker("noise", noise / ratio)) for ratio in (1.25, 0.25)
    ]
    verdicts = fit_until_resolved(experiment, guards)
    return [get_status(verdict) in PASSING_STATUSES for verdict in verdicts]


def report_noise_verdicts(options):
    """Print how often ``max_noise`` passes when it should fail, and when it should pass."""
    run_count = 8 * options.datasets
    table_rows = []
    for name in NOISE_GUARD_CASES:
        passes = run_parallel(_run_noise_guards, [(name, seed) for seed in range(run_count)])
        table_rows.append([name, *np.sum(passes, axis=0)])
    print_table([f"passes of {run_count}, 100 rows", "noise 1.25× the limit", "0.25×"], table_rows)


def _sample_pure_noise(rng, row_count):
    return rng.normal(size=(row_count, 3)), rng.normal(size=row_count), np.zeros(row_count)


#: (model, sampler) for models whose variance decreases with the training size.
DECREASING_VARIANCE_CASES = {
    "least squares": (LinearRegression(), problems.linear(n_features=10).sample),
    "logistic regression": (LogisticRegression(), problems.logistic().sample),
    "forest": (RandomForestRegressor(10, max_features=0.5), problems.friedman1().sample),
    "boosting": (
        GradientBoostingRegressor(n_estimators=20, learning_rate=0.25),
        problems.friedman1().sample,
    ),
}
#: (model, sampler) for models whose variance no training size halves.
CONSTANT_VARIANCE_CASES = {
    "1-NN, pure noise": (KNeighborsRegressor(1), _sample_pure_noise),
    "5-NN, sine": (KNeighborsRegressor(5), problems.sine().sample),
}
_SIZE_CASES = DECREASING_VARIANCE_CASES | CONSTANT_VARIANCE_CASES
#: Rows of the data set on which each learning curve is measured.
_CURVE_ROW_COUNT = 250


def _simulate_variance(name, n_train):
    """Return the variance of case ``name`` over 150 independent sets of ``n_train`` rows."""
    model, sample = _SIZE_CASES[name]
    loss = "zero_one" if name == "logistic regression" else "squared_error"
    predictions = ground_truth.simulate_predictions(
        model, lambda rng, row_count: sample(rng, row_count)[:2], n_train, loss, fit_count=150
    )
    return ground_truth.compute_variance(predictions, loss)


def _estimate_sizes(name, variances, seed):
    """Return ``size_for`` each of ``variances``, from one learning curve of case ``name``."""
    model, sample = _SIZE_CASES[name]
    X, y, _ = sample(np.random.default_rng(seed), _CURVE_ROW_COUNT)
    curve = learning_curve(model, X, y, train_sizes=[0.25, 0.5, 1.0], seed=seed, n_jobs=1)
    return [curve.size_for(variance) for variance in variances]


def report_sizes(options):
    """Print ``size_for(variance)`` over the training size that really has that variance."""
    true_sizes = [2 * _CURVE_ROW_COUNT, 4 * _CURVE_ROW_COUNT]
    seeds = range(max(options.datasets // 2, 1))
    table_rows = []
    for name in DECREASING_VARIANCE_CASES:
        variances = run_parallel(_simulate_variance, [(name, size) for size in true_sizes])
        sizes = run_parallel(_estimate_sizes, [(name, variances, seed) for seed in seeds])
        cells = [
            f"{np.nanmedian(ratios):.2f} ({np.nanmin(ratios):.2f} to {np.nanmax(ratios):.2f}); "
            f"{((ratios >= 0.5) & (ratios <= 2)).sum()} of {len(seeds)} within 2×"
            for ratios in (np.array(sizes, dtype=float) / true_sizes).T
        ]
        table_rows.append([name, *cells])
    print_table([f"size ÷ true size, from {_CURVE_ROW_COUNT} rows", *true_sizes], table_rows)

    table_rows = []
    for name in CONSTANT_VARIANCE_CASES:
        variances = [_simulate_variance(name, _CURVE_ROW_COUNT) / 2]
        sizes = run_parallel(_estimate_sizes, [(name, variances, seed) for seed in seeds])
        table_rows.append([name, f"{sizes.count([None])} of {len(seeds)}"])
    print_table(["a variance that no size reaches", "None"], table_rows)


def report_diagnoses(options):
    """Print how often the diagnosis names the limiting term, and how often another."""
    for fits in (100, 22):
        table_rows = []
        for name, case in DIAGNOSIS_CASES.items():
            cells = [name, case.limiting_term]
            for noise_source in NOISE_SOURCES:
                arguments = [(name, noise_source, seed, fits) for seed in range(options.datasets)]
                terms = run_parallel(diagnose_limiting_term, arguments)
                correct_count = terms.count(case.limiting_term)
                cells.append(f"{correct_count}, {len(terms) - correct_count - terms.count(None)}")
            table_rows.append(cells)
        title = f"{fits} fits: correct, incorrect of {options.datasets}"
        print_table([title, "limiting term", *NOISE_SOURCES], table_rows)


def report_diversity(options):
    """Print each ensemble's estimated diversity and member variance, over the true values."""
    table_rows = []
    for name in ENSEMBLE_CASES:
        arguments = [(name, seed) for seed in range(options.datasets)]
        estimates = np.array(run_parallel(estimate_ensemble_terms, arguments))
        ratios = estimates / simulate_ensemble_terms(name)
        table_rows.append([name, *map(_format_mean_and_range, ratios.T)])
    print_table(["estimate ÷ truth", "diversity", "members' variance"], table_rows)


if __name__ == "__main__":
    parts = {
        "noise": report_noise_bounds,
        "verdicts": report_noise_verdicts,
        "sizes": report_sizes,
        "diagnosis": report_diagnoses,
        "diversity": report_diversity,
    }
    run_command_line(__doc__, parts, datasets=6)
