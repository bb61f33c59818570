"""A small, seeded subset of the verdict and baseline benchmarks.

The thresholds on counts allow for the small number of seeds. Each test of false passes also has a
positive control, which would fail if the guard never passed.
"""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, RepeatedKFold, cross_val_predict, cross_val_score

from pytest_bv import decompose

from ..simulation.baselines import (
    BASELINE_CELLS,
    EQUIVALENT_MODEL_PAIRS,
    count_lower_variance_verdicts,
    create_column_model,
    is_total_reported_lower,
    simulate_baseline,
)
from ..simulation.cells import ALL_CELLS
from ..simulation.replay import FitPool
from ..simulation.scorers import create_scorer
from ..simulation.verdicts import simulate_first_intervals, simulate_verdicts

pytestmark = pytest.mark.slow


def create_pool(cell_name, pool_size):
    return FitPool(replace((ALL_CELLS | BASELINE_CELLS)[cell_name], pool_size=pool_size))


def count_variance_passes(pool, limit_ratio, seed_count=20, max_fits=150):
    """Count the seeds that pass ``max_variance`` when true variance / limit is ``limit_ratio``.

    The default ``max_fits`` is low, because false passes occur at the early looks.
    """
    summary = simulate_verdicts(pool, "variance", limit_ratio, seed_count, max_fits=max_fits)
    return summary.status_counts["passed"]


@pytest.mark.parametrize("cell_name", ["tree, diabetes", "10-NN, problem"])
def test_verdicts_are_correct_and_intervals_cover_true_terms(cell_name):
    pool = create_pool(cell_name, 1000)
    over_limit = simulate_verdicts(pool, "variance", limit_ratio=1.25, seed_count=20)
    under_limit = simulate_verdicts(pool, "variance", limit_ratio=0.8, seed_count=20)
    assert over_limit.status_counts == {"failed": 20}
    assert under_limit.status_counts == {"passed": 20}
    for term in pool.true_terms:
        assert over_limit.coverage_counts[term] >= 17
        assert under_limit.coverage_counts[term] >= 17


@pytest.mark.parametrize(
    ("cell_name", "control_ratio"),
    [("degree 12, 60 rows", 1e-6), ("LDA, iris", 0.01), ("5-NN, log loss", 0.25)],
)
def test_skewed_variance_passes_only_under_limit(cell_name, control_ratio):
    pool = create_pool(cell_name, 3000)
    assert count_variance_passes(pool, limit_ratio=1.25) == 0
    assert count_variance_passes(pool, control_ratio) >= 18


@pytest.mark.parametrize(
    ("cell_name", "control_ratio"),
    [
        ("1-NN, iris as numbers", 0.1),
        ("ridge, rare categories", 0.25),
        ("median of ratings", 0.1),
        ("stump, two rival features", 0.1),
        ("rival stump, problem", 0.1),
        # The tail is so heavy that only an extremely loose limit passes.
        ("degree 12, problem of 40", 1e-20),
    ],
)
def test_similar_initial_fits_pass_variance_only_under_limit(cell_name, control_ratio):
    pool = create_pool(cell_name, 2000)
    assert count_variance_passes(pool, limit_ratio=1.25) <= 1
    assert count_variance_passes(pool, control_ratio) >= 18


def test_reduced_size_fits_detect_category_missing_from_some_training_sets():
    # In 38% of runs, all 20 training sets of 100 rows contain the category. In only 0.4%, all 12
    # reduced-size sets of 33 rows contain it too.
    pool = create_pool("rare category, problem", 2000)
    assert count_variance_passes(pool, limit_ratio=1.25, seed_count=100, max_fits=32) <= 2
    assert count_variance_passes(pool, limit_ratio=0.01, max_fits=32) >= 8


def test_rare_level_margin_persists_after_100_fits_that_contain_category():
    # In a third of runs, or 20 of these 60, the first 110 training sets all contain the category.
    pool = create_pool("rarer category, problem", 3000)
    assert count_variance_passes(pool, limit_ratio=1.25, seed_count=60, max_fits=170) <= 1
    assert count_variance_passes(pool, limit_ratio=0.01, max_fits=170) >= 16


@pytest.mark.parametrize(
    "cell_name", ["1-NN, iris as numbers", "5-NN, iris, log loss", "tree, iris, Brier"]
)
def test_total_interval_covers_when_repeats_have_equal_losses(cell_name):
    cell = ALL_CELLS[cell_name]
    loss = cell.options.get("loss", "squared_error")
    splitter = RepeatedKFold(n_repeats=100, random_state=0)
    cv_losses = cross_val_score(cell.model, *cell.data, cv=splitter, scoring=create_scorer(loss))
    true_total = cv_losses.mean()
    intervals = [
        decompose(cell.model, *cell.data, loss=loss, fits=22, seed=seed).interval("total")
        for seed in range(40)
    ]
    assert sum(low <= true_total <= high for low, high in intervals) >= 38
    # Unbounded intervals would cover too.
    assert np.median([high for _, high in intervals]) < 10 * true_total


def test_zero_observed_variance_has_positive_upper_bound():
    cell = ALL_CELLS["LDA, iris"]
    results = [decompose(cell.model, *cell.data, fits=10, seed=seed) for seed in range(10)]
    assert any(result.variance == 0 for result in results)
    assert min(result.interval("variance")[1] for result in results) > 0.01


@pytest.mark.parametrize("cell_name", ["tree, diabetes", "tree, cancer"])
def test_baseline_fails_only_model_with_higher_variance(cell_name):
    pool = create_pool(cell_name, 1500)
    failure_counts, fit_counts = simulate_baseline(pool, recording_seed=0, seed_count=5)
    assert failure_counts == {"worse": 5}
    assert fit_counts["unchanged"] == 22


def test_assert_lower_total_passes_for_better_model_and_rarely_for_equivalent_one():
    candidate, incumbent = EQUIVALENT_MODEL_PAIRS["mirrored features"]
    assert sum(is_total_reported_lower(candidate, incumbent, seed) for seed in range(20)) <= 1
    full_model = create_column_model(slice(None))
    assert all(is_total_reported_lower(full_model, incumbent, seed) for seed in range(3))


@pytest.mark.parametrize("cell_name", ["tree, test set", "ridge, diabetes"])
def test_first_interval_width_matches_spread_of_estimates(cell_name):
    summaries = simulate_first_intervals(create_pool(cell_name, 1000), seed_count=40)
    assert 0.6 < summaries["variance"].relative_width < 2
    assert 0.6 < summaries["total"].relative_width < 3


def test_assert_lower_variance_passes_only_for_lower_variance():
    pools = [create_pool(cell_name, 600) for cell_name in ("5-NN, diabetes", "ridge, diabetes")]
    assert count_lower_variance_verdicts(*pools, variance_ratio=1.25, seed_count=40, fits=22) == 0
    assert count_lower_variance_verdicts(*pools, variance_ratio=0.1, seed_count=20) >= 18


def test_total_interval_is_narrow_for_few_groups_of_different_scales():
    data = pytest.importorskip("statsmodels.api").datasets.grunfeld.load_pandas().data
    X = data[["value", "capital"]].to_numpy()
    y = data["invest"].to_numpy()
    firms = data["firm"]
    cv_losses = []
    for seed in range(40):
        splitter = GroupKFold(shuffle=True, random_state=seed)
        predictions = cross_val_predict(Ridge(), X, y, groups=firms, cv=splitter)
        cv_losses.append(abs(predictions - y).mean())
    true_total = np.mean(cv_losses)
    result = decompose(Ridge(), X, y, groups=firms, loss="absolute_error", fits=146)
    low, high = result.interval("total")
    assert true_total / 1.5 < low < true_total < high < 1.5 * true_total
