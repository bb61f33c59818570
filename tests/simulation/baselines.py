"""Simulations of the false positives and false negatives of baselines and comparisons."""

from collections import Counter

import numpy as np
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_bv import LimitExceeded, Unresolved, compare
from pytest_bv._baselines.call_comparison import Comparator
from pytest_bv._baselines.recording import Recorder
from pytest_bv._guards.markers import BaselineMarker
from pytest_bv._guards.verdict import bind_guard_to_loss, fit_until_resolved

from .replay import Cell, ReplayArm, create_replay

_DIABETES = datasets.load_diabetes(return_X_y=True)
_CANCER_X, _CANCER_Y = datasets.load_breast_cancer(return_X_y=True)
#: Approximately the mean of the diabetes target. Predictions are scaled around it.
_DIABETES_CENTER = 150
BASELINE_CELLS = {
    "ridge, diabetes": Cell(Ridge(alpha=0.1), _DIABETES),
    "tree, diabetes": Cell(DecisionTreeRegressor(), _DIABETES),
    "5-NN, diabetes": Cell(KNeighborsRegressor(), _DIABETES, pool_size=5000),
    "forest, diabetes": Cell(RandomForestRegressor(3, max_features=0.3), _DIABETES, pool_size=3000),
    "tree, cancer": Cell(DecisionTreeClassifier(), (_CANCER_X[:, :4], _CANCER_Y), pool_size=5000),
}


def inflate_variance(pool, relative_increase):
    """Return a `ReplayArm` with ``1 + relative_increase`` times the variance of ``pool``.

    A regressor's predictions are scaled, and a binary classifier's labels are flipped at random.
    """
    if not is_classifier(pool.cell.model):
        scale = (1 + relative_increase) ** 0.5
        return ReplayArm(
            pool, lambda values, rng: _DIABETES_CENTER + (values - _DIABETES_CENTER) * scale
        )
    # Flipping labels with probability q adds q (1 - q) (1 - 4 V) to a variance of V.
    variance = pool.true_terms["variance"]
    flip_variance = relative_increase * variance / (1 - 4 * variance)
    assert flip_variance < 0.25, f"{relative_increase=} exceeds the maximum variance of 0.25"
    flip_probability = (1 - (1 - 4 * flip_variance) ** 0.5) / 2

    def flip_labels(values, rng):
        is_flipped = rng.uniform(size=values.shape) < flip_probability
        return values ^ is_flipped if values.dtype.kind == "i" else values

    return ReplayArm(pool, flip_labels)


def find_failing_checks(verdict):
    """Return the checks of ``verdict`` that would fail a test."""
    return [check for check in verdict.build_checks() if check.is_failing]


def record_baseline(experiment, marker):
    """Fit ``experiment`` as ``--bv-update`` does under ``marker``, and return its entry."""
    (recording,) = fit_until_resolved(experiment, [bind_guard_to_loss(None, Recorder(marker))])
    return recording.build_entry(None)


def compare_with_baseline(experiment, marker, entry):
    """Fit ``experiment`` until it can be judged against ``entry``, and return the verdict."""
    guard = bind_guard_to_loss(None, Comparator(marker, entry))
    (verdict,) = fit_until_resolved(experiment, [guard])
    return verdict


def simulate_baseline(pool, recording_seed, seed_count, relative_increase=0.25):
    """Record a baseline at ``rel=0.1`` from ``pool``, and check four kinds of run against it.

    - "unchanged": the same model and seed, once.
    - "rounding": the same seed, with predictions that differ by rounding error, once.
    - "other seed": the same model, with ``seed_count`` other seeds.
    - "worse": a variance that is higher by ``relative_increase``, with ``seed_count`` seeds.

    Returns two counters by kind: the runs that failed, and the sum of their fit counts. The second
    also has the key "recording".
    """
    default_marker = BaselineMarker(rel=0.1)
    unchanged_arm = ReplayArm(pool)
    entry = record_baseline(create_replay([unchanged_arm], recording_seed), default_marker)
    failure_counts = Counter()
    fit_counts = Counter(recording=entry["n_fits"])

    def check_run(kind, arm, seed, marker=default_marker):
        experiment = create_replay([arm], seed)
        if find_failing_checks(compare_with_baseline(experiment, marker, entry)):
            failure_counts[kind] += 1
        fit_counts[kind] += experiment.measurements[0].n_fits

    check_run("unchanged", unchanged_arm, recording_seed)
    check_run("rounding", inflate_variance(pool, 1e-7), recording_seed)
    worse_arm = inflate_variance(pool, relative_increase)
    # Guard only the variance, so that an increase in the total can't cause the failure.
    variance_marker = BaselineMarker(rel=0.1, terms=("variance",))
    for index in range(seed_count):
        check_run("other seed", unchanged_arm, 1000 * (recording_seed + 1) + index)
        check_run("worse", worse_arm, recording_seed + 1000 * index, variance_marker)
    return failure_counts, fit_counts


def _is_candidate_lower(comparison, term):
    """Return whether ``comparison.assert_lower(term)`` passes."""
    try:
        comparison.assert_lower(term)
    except LimitExceeded, Unresolved:
        return False
    return True


def count_lower_variance_verdicts(
    candidate_pool, incumbent_pool, variance_ratio, seed_count, **options
):
    """Count the seeds for which ``assert_lower("variance")`` passes.

    The candidate's predictions are scaled so that its true variance is ``variance_ratio`` times the
    incumbent's. ``options`` are arguments of `compare`.
    """
    target_variance = variance_ratio * incumbent_pool.true_terms["variance"]
    relative_increase = target_variance / candidate_pool.true_terms["variance"] - 1
    arms = [inflate_variance(candidate_pool, relative_increase), ReplayArm(incumbent_pool)]
    return sum(
        _is_candidate_lower(create_replay(arms, seed, **options).run(), "variance")
        for seed in range(seed_count)
    )


def create_column_model(columns):
    """Return a training function that fits least squares on ``X[:, columns]``."""

    def train(X, y):
        model = LinearRegression().fit(X[:, columns], y)
        return lambda X: model.predict(X[:, columns])

    return train


#: Pairs of models with the same expected loss on the data of `is_total_reported_lower`.
EQUIVALENT_MODEL_PAIRS = {
    "two seeds of a forest": [
        RandomForestRegressor(3, max_features=0.5, random_state=seed) for seed in (1, 2)
    ],
    "mirrored features": [create_column_model(slice(3)), create_column_model(slice(3, 6))],
}


def is_total_reported_lower(candidate, incumbent, seed):
    """Return whether ``assert_lower("total")`` passes on the data set for ``seed``.

    The data set has 200 rows, and its target is the sum of six features and unit noise.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 6))
    y = X.sum(axis=1) + rng.normal(size=200)
    return _is_candidate_lower(compare(candidate, incumbent, X, y, n_jobs=1), "total")
