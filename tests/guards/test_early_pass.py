"""A limit on the total alone, which may pass on a large data set without half-sample fits."""

import numpy as np
import pytest
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

from pytest_bv import BVError
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._analyses.result_access import get_measurement
from pytest_bv._guards.limits import LimitVerdict
from pytest_bv._guards.markers import LimitMarker
from pytest_bv._guards.verdict import fit_until_resolved

from ..simulation.large_cells import fit_least_squares, make_cluster_data, make_linear_data
from ..simulation.verdicts import create_guard, get_status

X, y = make_linear_data()


def run_guard(model, X, y, limit, is_total_only=True, **options):
    """Return the status of a ``limit`` on the total, and the result."""
    options = {"independent": True, "n_jobs": 1, "max_fits": 22, **options}
    experiment = DecomposeExperiment(model, X, y, options)
    guards = [create_guard(LimitVerdict, LimitMarker("total", limit))]
    (verdict,) = fit_until_resolved(experiment, guards, is_total_only=is_total_only)
    return get_status(verdict), experiment.build_result()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": KFold(5, shuffle=True, random_state=0)},
        {"cv": [(np.arange(1000, 5000), np.arange(1000))]},
        {"test": (X[:900] + 0.001, y[:900])},
        {"groups": np.arange(5000) // 10},
        {"loss": "absolute_error"},
    ],
    ids=["folds", "cv", "one split", "test", "groups", "metric"],
)
def test_loose_limit_passes_in_twelve_fits(options):
    sizes = []

    def train(X, y):
        sizes.append(len(y))
        return fit_least_squares(X, y)

    status, result = run_guard(train, X, y, 1.5, **options)
    assert status == "passed"
    assert sizes == pytest.approx([result.n_train] * 10 + [0.05 * result.n_train] * 2, rel=0.02)
    assert result.total == run_guard(train, X, y, 1.5, False, **options)[1].total


@pytest.mark.parametrize("loss", ["zero_one", "log_loss", "roc_auc"])
def test_classifier_passes_early_without_churn(loss):
    status, result = run_guard(GaussianNB(), X, y > 0, 0.6, loss=loss)
    assert (status, result.n_fits, result.churn) == ("passed", 10, None)


def test_early_result_has_no_variance_anywhere():
    _, result = run_guard(fit_least_squares, X, y, 1.5, slices=X[:, 0] > 0)
    for terms in (result, result.by_slice[True], result.pointwise):
        assert terms.bias is None
        assert terms.variance is None
    assert result.pointwise.std is None
    assert set(result.to_frame()["term"]) == {"total"}
    assert "it passed early" in repr(result)
    with pytest.raises(BVError, match="it passed early"):
        result.interval("variance")
    with pytest.raises(BVError, match="it passed early"):
        LimitVerdict(LimitMarker("variance", 1), get_measurement(result).primary)


@pytest.mark.parametrize(
    ("row_count", "limit", "options"),
    [(4999, 1.5, {}), (5000, 0.5, {}), (5000, 1.5, {"stability": True})],
    ids=["few rows", "failure", "stability"],
)
def test_other_runs_keep_their_fits_and_terms(row_count, limit, options):
    arguments = (fit_least_squares, X[:row_count], y[:row_count], limit)
    status, result = run_guard(*arguments, **options)
    assert (status, result) == run_guard(*arguments, is_total_only=False, **options)
    assert result.n_fits == 22


def test_model_that_fails_on_a_small_subsample_does_not_pass_early():
    def train(X, y):
        assert len(y) > 1000
        return fit_least_squares(X, y)

    status, result = run_guard(train, X, y, 1.5)
    assert (status, result.n_fits) == ("passed", 22)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_model_that_depends_on_three_rows_does_not_pass_early(loss):
    """One repeat in 25 holds out all three rows, and then errs by about 500 on each."""
    X, y = make_cluster_data(3, effect=500, background_scale=1e-3)
    for seed in range(4):
        assert run_guard(fit_least_squares, X, y, 1.5, loss=loss, seed=seed)[1].n_fits == 22


def test_only_limits_on_the_overall_total_pass_early(project):
    project.write_module(
        """
import numpy as np
large_X = np.random.default_rng(0).normal(size=(5000, 2))
large_y = large_X[:, 0] + np.random.default_rng(1).normal(size=5000)

def count_fits(bv):
    return bv(ridge, large_X, large_y, slices=large_X[:, 1] > 0, max_fits=22).n_fits

@pytest.mark.max_total(1.5)
def test_total(bv):
    assert count_fits(bv) == 10

@pytest.mark.max_total(1.5, per="slice")
def test_slices(bv):
    assert count_fits(bv) == 22

@pytest.mark.max_total(1.5)
@pytest.mark.max_variance(1)
def test_variance(bv):
    assert count_fits(bv) == 22
"""
    )
    project.run_pytest().assert_outcomes(passed=3)
    output = project.run_pytest("--bv-suggest", "-k", "test_total").stdout.str()
    assert "assert 22 == 10" in output
    assert "@pytest.mark.max_variance(" in output
