"""The ``test`` option with unlabelled rows, and with a `Problem`."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import pytest_bv
from pytest_bv import BVError, Problem, decompose

X_GRID = np.linspace(-2, 2, 9)[:, None]


def sample_parabola(rng, row_count):
    """Return ``(X, y, truth)`` with truth = x² and standard normal noise."""
    X = rng.normal(size=(row_count, 1))
    truth = X[:, 0] ** 2
    return X, truth + rng.normal(size=row_count), truth


X, Y, _ = sample_parabola(np.random.default_rng(0), 100)


@pytest.mark.parametrize(
    ("model", "y", "loss"),
    [
        (DecisionTreeRegressor(), Y, None),
        (LogisticRegression(), np.where(Y > 1, "a", "b"), "brier"),
    ],
)
def test_unlabelled_rows_have_same_variance_and_no_other_terms(model, y, loss):
    options = {"loss": loss, "fits": 30, "slices": X[70:, 0] > 0}
    labelled = decompose(model, X[:70], y[:70], test=(X[70:], y[70:]), **options)
    unlabelled = decompose(model, X[:70], y[:70], test=(X[70:], None), **options)
    assert unlabelled.variance == pytest.approx(labelled.variance)
    assert unlabelled.churn == pytest.approx(labelled.churn)
    assert unlabelled.pointwise.std == pytest.approx(labelled.pointwise.std)
    assert unlabelled.pointwise.mean == pytest.approx(labelled.pointwise.mean)
    assert unlabelled.by_slice[True].variance == pytest.approx(labelled.by_slice[True].variance)

    for attribute in ("total", "bias", "observed", "cross"):
        assert getattr(unlabelled, attribute) is None
    assert unlabelled.pointwise.bias is None
    assert unlabelled.by_slice[True].total is None
    assert unlabelled.by_class == {}
    assert "total " in repr(labelled)
    assert "total " not in repr(unlabelled)


def test_training_rows_are_accepted_as_unlabelled_test_set():
    y = X[:, 0] + np.random.default_rng(1).normal(size=100)
    result = decompose(LinearRegression(), X, y, test=(X, None), fits=600)
    # Least squares has an in-sample variance of σ² p / n, here with p = 2 parameters.
    assert result.variance == pytest.approx(np.var(y - X[:, 0]) * 2 / result.n_train, rel=0.25)


@pytest.mark.parametrize(
    "run_analysis",
    [
        lambda test: decompose(Ridge(), X, Y, noise=1.0, test=test),
        lambda test: decompose(Ridge(), X, Y, loss="absolute_error", test=test),
        lambda test: decompose(Ridge(), X, Y, fits=4, test=test).interval("bias"),
        lambda test: pytest_bv.learning_curve(Ridge(), X, Y, train_sizes=[0.5, 1.0], test=test),
        lambda test: pytest_bv.assert_identity(decompose(Ridge(), X, Y, fits=4, test=test)),
    ],
    ids=["noise", "metric", "bias interval", "learning curve", "identity"],
)
def test_features_that_need_labels_reject_unlabelled_rows(run_analysis):
    with pytest.raises(BVError, match="needs labels, and test has none"):
        run_analysis((X_GRID, None))


def test_problem_with_test_grid_matches_closed_form_pointwise_terms():
    x = X_GRID[:, 0]
    problem = Problem(sample_parabola, 400)
    result = decompose(LinearRegression(), problem, test=(X_GRID, x**2), fits=300)
    # The best line is the constant 1. Its residuals e have E[e²] = 3 and E[x² e²] = 11.
    expected_variance = (3 + 11 * x**2) / 400
    assert result.pointwise.variance == pytest.approx(expected_variance, rel=0.25)
    bias_error = np.sqrt(abs(result.pointwise.bias)) - abs(x**2 - 1)
    assert (abs(bias_error) < 4 * np.sqrt(expected_variance / 300)).all()
    # The grid isn't a sample, so the interval has no sampling error of rows.
    low, high = result.interval("bias")
    assert high - low < 0.1 * result.bias

    noisy = decompose(LinearRegression(), problem, test=(X_GRID, x**2 + 2), truth=x**2, fits=4)
    assert noisy.noise == 4
    unlabelled = decompose(LinearRegression(), problem, test=(X_GRID, None), fits=300)
    assert unlabelled.variance == pytest.approx(result.variance)


def test_guards_and_reports_support_unlabelled_rows(project):
    pytest.importorskip("jinja2")
    pytest.importorskip("matplotlib")
    source = """
        data = dict(X=X[:300], y=y[:300], test=(X[300:], {y_test}), slices=X[300:, 1] > 0, fits=22)

        @pytest.mark.bv_baseline
        def test_baseline(bv): bv({model}, **data)
        @pytest.mark.max_variance(1e4)
        def test_compare(bv): bv.compare(ridge, tree, **data).assert_lower("variance")
        @pytest.mark.max_total(1e6)
        def test_total(bv): bv(ridge, **data)
    """
    suffixes = ("html", "json", "md")
    report_options = [f"--bv-report=bv.{suffix}" for suffix in suffixes]
    project.write_module(source.format(y_test=None, model="ridge"))
    result = project.run_pytest("--bv-update", "--bv-suggest", *report_options)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        ["E *BVError: max_total(1000000) needs labels*", "@*max_variance(*"]
    )
    project.run_pytest("-k", "baseline").assert_outcomes(passed=1)

    project.write_module(source.format(y_test=None, model="tree"))
    failures = project.collect_failures("-k", "baseline", *report_options)
    assert failures == {"test_baseline": "LimitExceeded"}
    for suffix in suffixes:
        assert "Since the baseline" in (project.path / f"bv.{suffix}").read_text(encoding="utf-8")

    project.write_module(source.format(y_test="y[300:]", model="ridge"))
    result = project.run_pytest("-k", "baseline")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *test set was unlabelled and is now*"])
