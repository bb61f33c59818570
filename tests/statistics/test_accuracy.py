"""A small, seeded subset of the accuracy benchmark."""

import pytest

from ..simulation.accuracy import (
    DEPENDENT_SCENARIOS,
    HELD_OUT_SCENARIOS,
    LOSS_SCENARIOS,
    compute_cv_losses,
    measure_accuracy,
    measure_mlxtend_accuracy,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("scenario_name", "model_name"),
    [
        ("3 features", "1-NN"),
        ("40 features, 240 rows", "linear"),
        ("heavy, uneven noise", "deep tree"),
        ("imbalanced classes", "deep tree"),
        ("log_loss", "5-NN"),
        ("poisson", "20-NN"),
        ("3 outputs", "20-NN"),
    ],
)
def test_variance_matches_simulation_and_total_matches_cross_validation(scenario_name, model_name):
    scenario = (HELD_OUT_SCENARIOS | LOSS_SCENARIOS)[scenario_name]
    variance_ratios, totals = measure_accuracy(
        scenario, model_name, dataset_count=5, truth_fit_count=200
    )
    assert 1 / 1.3 < variance_ratios.mean() < 1.3
    cv_losses = compute_cv_losses(scenario, model_name, dataset_count=5)
    assert totals.mean() == pytest.approx(cv_losses.mean(), rel=0.03)


def test_mlxtend_bootstrap_underestimates_nearest_neighbor_variance():
    pytest.importorskip("mlxtend")
    variance_ratios = measure_mlxtend_accuracy(
        HELD_OUT_SCENARIOS["3 features"], "1-NN", dataset_count=3, truth_fit_count=200
    )
    assert 0 < variance_ratios.mean() < 1 / 1.3


@pytest.mark.parametrize("scenario_name", DEPENDENT_SCENARIOS)
def test_variance_matches_simulation_with_groups_and_blocks(scenario_name):
    variance_ratios, _ = measure_accuracy(
        DEPENDENT_SCENARIOS[scenario_name], "linear", dataset_count=12, truth_fit_count=500
    )
    assert 1 / 1.5 < variance_ratios.mean() < 1.5
