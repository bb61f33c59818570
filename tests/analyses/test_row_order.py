"""Models that read the order of a series' rows, which are trained without gaps."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import pytest_bv
from pytest_bv import BVError, decompose
from pytest_bv._fitting.job import Job

from ..helpers import assert_same_terms, fit_mean_model, make_regression_data
from ..simulation.forecasters import (
    compute_holdout_loss,
    make_lag_pipeline,
    sample_lagged_series,
    sample_weekly_series,
    train_autoregression,
    train_last_value,
    train_seasonal_means,
)

X, y = sample_weekly_series(np.random.default_rng(0))
DAYS = np.arange(500)
CAUSE = "model reads the order of its rows.*compute its lags as columns of X"


@pytest.fixture
def tasks(monkeypatch):
    """The task of every fit that is made in this process."""
    recorded_tasks = []
    fit = Job.fit

    def record_fit(job, task):
        recorded_tasks.append(task)
        return fit(job, task)

    monkeypatch.setattr(Job, "fit", record_fit)
    return recorded_tasks


@pytest.mark.parametrize("options", [{"time": DAYS}, {"block_size": 14}], ids=["time", "blocks"])
@pytest.mark.parametrize("train", [train_seasonal_means, train_last_value, train_autoregression])
def test_forecaster_total_equals_manual_holdout(train, options):
    if train is train_autoregression:
        pytest.importorskip("statsmodels")
    result = decompose(train, X, y, **options)
    assert result.total == pytest.approx(compute_holdout_loss(train, X, y))
    assert result.interval("total") == (result.total, result.total)
    assert [result.bias, result.variance, result.pointwise.variance] == [None] * 3
    assert (result.n_train, result.n_fits) == (400, 5)
    assert "reads the order of its rows" in repr(result)
    assert "drawn in blocks" not in repr(result)


def test_lag_inside_pipeline_equals_manual_holdout():
    X, y = sample_lagged_series(np.random.default_rng(0))
    expected = compute_holdout_loss(make_lag_pipeline().fit, X, y)
    assert decompose(make_lag_pipeline(), X, y, time=DAYS).total == pytest.approx(expected)


def test_lag_from_library_function_is_detected():
    pd = pytest.importorskip("pandas")
    X, y = sample_lagged_series(np.random.default_rng(0))
    lag = FunctionTransformer(pd.DataFrame.shift, kw_args={"periods": 7, "fill_value": 0})
    result = decompose(make_pipeline(lag, LinearRegression()), pd.DataFrame(X), y, time=DAYS)
    assert result.total == pytest.approx(compute_holdout_loss(make_lag_pipeline().fit, X, y))


@pytest.mark.parametrize("options", [{"time": DAYS}, {}], ids=["time", "cv alone"])
@pytest.mark.parametrize("phi", [0, 0.9])
def test_rolling_origin_equals_manual_holdouts(phi, options):
    X, y = sample_weekly_series(np.random.default_rng(0), phi=phi)
    cv = TimeSeriesSplit(4, test_size=30, max_train_size=300)
    expected = compute_holdout_loss(train_seasonal_means, X, y, list(cv.split(X)))
    assert decompose(train_seasonal_means, X, y, cv=cv, **options).total == pytest.approx(expected)


def test_separate_test_set_follows_all_training_rows():
    test = (X[400:], y[400:])
    result = decompose(train_seasonal_means, X[:400], y[:400], time=DAYS[:400], test=test)
    assert result.total == pytest.approx(compute_holdout_loss(train_seasonal_means, X, y))


def test_unsorted_table_is_passed_in_time_order():
    order = np.random.default_rng(1).permutation(500)
    result = decompose(train_seasonal_means, X[order], y[order], time=DAYS[order])
    errors = np.square(train_seasonal_means(X[:400], y[:400])(X[400:]) - y[400:])
    assert result.pointwise.total == pytest.approx(errors[order[order >= 400] - 400])


def test_panel_sorted_by_member_keeps_its_order():
    def train(X, y):
        last_values = y.reshape(2, -1)[:, -1]
        return lambda X: np.repeat(last_values, len(X) // 2)

    labels = np.concatenate([y, y + 50])
    result = decompose(train, np.vstack([X, -X]), labels, time=np.tile(DAYS, 2))
    assert result.total == pytest.approx(compute_holdout_loss(train_last_value, X, y))


def test_model_that_fails_on_shuffled_rows_never_gets_gaps():
    received_days = []

    def train(X, y):
        received_days.append(np.sort(X[:, 0]))
        if (np.diff(X[:, 0]) != 1).any():
            raise ValueError("The index must be regular.")
        return fit_mean_model(X, y)

    result = decompose(train, DAYS[:, None], y, time=DAYS)
    assert result.total == pytest.approx(compute_holdout_loss(fit_mean_model, X, y))
    assert len(received_days) == result.n_fits + 3
    assert all((np.diff(days) == 1).all() and days[-1] == 399 for days in received_days)


def test_last_value_of_sparse_counts_is_detected():
    for seed in range(8):
        counts = np.random.default_rng(seed).poisson(0.3, 500).astype(float)
        result = decompose(train_last_value, X, counts, time=DAYS, loss="squared_error", fits=2)
        assert result.variance is None


def test_seeded_forecaster_has_interval_over_seeds():
    def train(X, y, seed):
        predict = train_seasonal_means(X, y)
        return lambda X: predict(X) + np.random.default_rng(seed).normal(0, 0.3, len(X))

    result = decompose(train, X, y, time=DAYS)
    low, high = result.interval("total", 0.999)
    assert result.n_fits >= 20
    assert low < compute_holdout_loss(train_seasonal_means, X, y) + 0.3**2 < high < 1.3 * low


def test_metrics_and_slices_have_total_only():
    losses = ["absolute_error", "neg_root_mean_squared_error"]
    result = decompose(train_seasonal_means, X, y, time=DAYS, loss=losses, slices=DAYS % 2)
    errors = train_seasonal_means(X[:400], y[:400])(X[400:]) - y[400:]
    totals = [by_loss.total for by_loss in result.by_loss.values()]
    assert totals == pytest.approx([np.abs(errors).mean(), np.sqrt(np.square(errors).mean())])
    assert result.by_slice[1].total == pytest.approx(np.abs(errors[1::2]).mean())
    assert result.by_slice[1].variance is None


def test_seasonal_classifier_equals_manual_holdout():
    def train(X, labels):
        predict = train_seasonal_means(X, labels)
        return lambda X: predict(X) > 0.5

    labels = y > 10
    result = decompose(train, X, labels, time=DAYS, loss="zero_one")
    expected = np.mean(train(X[:400], labels[:400])(X[400:]) != labels[400:])
    assert result.total == pytest.approx(expected)
    assert [result.variance, result.churn, result.domingos] == [None] * 3


def test_library_model_makes_no_extra_fit(tasks):
    model = make_pipeline(StandardScaler(), FunctionTransformer(np.tanh), Ridge())
    result = decompose(model, X, y, time=DAYS, fits=22, n_jobs=1)
    assert len(tasks) == result.n_fits


def test_training_function_makes_no_extra_fit_without_time(tasks):
    result = decompose(fit_mean_model, *make_regression_data(), fits=22, n_jobs=1)
    assert len(tasks) == result.n_fits


def test_training_function_that_ignores_order_keeps_its_figures(tasks):
    result = decompose(lambda X, y: Ridge().fit(X, y), X, y, time=DAYS, fits=22, n_jobs=1)
    assert len(tasks) == result.n_fits + 3
    assert_same_terms(result, decompose(Ridge(), X, y, time=DAYS, fits=22))


def test_random_and_classifying_functions_are_not_flagged():
    def train_forest(X, y, seed):
        return RandomForestRegressor(5, random_state=seed).fit(X, y)

    def train_classifier(X, y):
        return LogisticRegression().fit(X, y)

    X, y = make_regression_data(500)
    assert decompose(train_forest, X, y, time=DAYS, fits=2).variance > 0
    assert decompose(train_classifier, X, y > 0, time=DAYS, fits=4, loss="zero_one").variance > 0


def test_first_diagnostic_fit_is_audited_for_shared_state():
    cache = {}

    def train(X, y):
        mean = cache.setdefault("mean", float(np.mean(y)))
        return lambda X: mean + X[:, 0]

    with pytest.raises(BVError, match="fits share one variable"):
        decompose(train, X, y, time=DAYS)


def test_error_on_ordered_rows_is_raised():
    def train(X, y):
        raise KeyError("price")

    with pytest.raises(KeyError, match="price"):
        decompose(train, X, y, time=DAYS)


def test_split_with_gap_is_rejected():
    with pytest.raises(BVError, match=r"^cv split 1 leaves a gap.*TimeSeriesSplit"):
        decompose(train_seasonal_means, X, y, time=DAYS, cv=KFold(3))


def test_comparison_trains_both_models_on_unbroken_rows():
    comparison = pytest_bv.compare(fit_mean_model, train_seasonal_means, X, y, time=DAYS)
    assert comparison.candidate.total == pytest.approx(compute_holdout_loss(fit_mean_model, X, y))
    assert "incumbent reads the order" in repr(comparison)
    with pytest.raises(pytest_bv.LimitExceeded):
        comparison.assert_no_worse("total")
    with pytest.raises(BVError, match="incumbent reads the order"):
        comparison.assert_lower("variance")


def test_learning_curve_trains_on_latest_rows():
    curve = pytest_bv.learning_curve(train_seasonal_means, X, y, train_sizes=[0.1, 1.0], time=DAYS)
    expected = [
        compute_holdout_loss(train_seasonal_means, X, y, [(slice(start, 400), slice(400, None))])
        for start in (360, 0)
    ]
    assert [result.total for result in curve.results] == pytest.approx(expected)
    assert "reads the order" in repr(curve)


def test_requests_for_variance_name_cause_and_remedy():
    result = decompose(train_seasonal_means, X, y, time=DAYS)
    for request in (
        lambda: result.interval("variance"),
        result.instability,
        lambda: pytest_bv.assert_identity(result),
        lambda: pytest_bv.variance_sources(train_seasonal_means, X, y, time=DAYS),
        lambda: pytest_bv.diversity(lambda X, y: [train_seasonal_means(X, y)], X, y, time=DAYS),
        lambda: decompose(train_seasonal_means, X, y, time=DAYS, test=(X[:50] + 1, None)),
    ):
        with pytest.raises(BVError, match=CAUSE):
            request()


FORECASTER_MODULE = """
    day = np.arange(500)
    sales = 3 * np.sin(2 * np.pi * day / 7) + np.random.default_rng(0).normal(size=500)

    def train(X, y):
        means = np.array([y[position::{period}].mean() for position in range({period})])
        return lambda X: means[(len(y) + np.arange(len(X))) % {period}]
"""


def test_guards_on_forecaster(project):
    pytest.importorskip("jinja2")
    pytest.importorskip("matplotlib")
    tests = """
    @pytest.mark.max_total(1.5)
    def test_loose_total(bv): bv(train, day[:, None], sales, time=day)

    @pytest.mark.max_total(0.5)
    def test_tight_total(bv): bv(train, day[:, None], sales, time=day)

    @pytest.mark.max_variance(100)
    def test_variance(bv): bv(train, day[:, None], sales, time=day)

    @pytest.mark.max_bias(100)
    def test_bias(bv): bv(train, day[:, None], sales, time=day)

    @pytest.mark.max_instability(100)
    def test_instability(bv): bv(train, day[:, None], sales, time=day)
    """
    project.write_module(FORECASTER_MODULE.format(period=7) + tests)
    assert project.collect_failures("--bv-report=report.html", "--bv-suggest", passed=1) == {
        "test_tight_total": "LimitExceeded",
        "test_variance": "BVError",
        "test_bias": "BVError",
        "test_instability": "BVError",
    }
    result = project.run_pytest("-k", "variance")
    result.stdout.re_match_lines([rf".*max_variance\(100\) needs .*{CAUSE}.*max_total"])


def test_default_baseline_fails_when_seasonality_is_removed(project):
    def write_forecaster(period):
        project.write_module(
            FORECASTER_MODULE.format(period=period)
            + """
    @pytest.mark.bv_baseline
    def test_sales(bv): bv(train, day[:, None], sales, time=day, slices=day % 2)
    """
        )

    write_forecaster(period=7)
    project.run_pytest("--bv-update").assert_outcomes(passed=1)
    project.run_pytest().assert_outcomes(passed=1)

    # Without its seasons, the forecaster ignores row order and is resampled.
    write_forecaster(period=1)
    result = project.run_pytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *LimitExceeded: total *"])

    project.run_pytest("--bv-update").assert_outcomes(passed=1)
    write_forecaster(period=7)
    project.run_pytest().assert_outcomes(passed=1)
