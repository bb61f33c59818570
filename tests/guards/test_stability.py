"""The markers on churn and instability, and how failures and reports show them."""

import json

import pytest

STABILITY_MODULE = """
    from sklearn.naive_bayes import GaussianNB

    # The mean of 80 rows has a standard deviation of exactly y.std() / sqrt(80), at every row.
    def fit_mean(X, y): return lambda X, value=y.mean(): np.full(len(X), value)
    X, y = X[:100], y[:100] / y[:100].std() * 80**0.5

    # Each fit predicts random labels in one slice, so the churn of that slice is 0.5.
    labels = np.arange(100) % 2
    is_random = X[:, 0] > np.quantile(X[:, 0], 0.8)
    def fit_random(X, y, seed, threshold=X[is_random, 0].min()):
        rng = np.random.default_rng([seed, int(1e9 * X[:, 0].std())])
        return lambda X: (X[:, 0] >= threshold) * rng.integers(2, size=len(X))
    def run_random(bv):
        bv(fit_random, X, labels, loss="zero_one", slices=is_random, resampling="bootstrap")

    @pytest.mark.max_instability(2)
    def test_stable(bv): bv(fit_mean, X, y)
    @pytest.mark.max_instability(0.5, quantile=0.5)
    def test_unstable(bv): bv(fit_mean, X, y)
    @pytest.mark.max_churn(0.15)
    def test_overall_churn(bv): run_random(bv)
    @pytest.mark.max_churn(0.3, per="slice")
    def test_slice_churn(bv): run_random(bv)
    @pytest.mark.max_churn(0.01)
    def test_another_loss(bv): bv(GaussianNB(), X, labels, loss="log_loss")
    @pytest.mark.max_variance(0.01)
    def test_variance(bv): run_random(bv)
"""


def test_verdicts_are_reported_in_prediction_units(project):
    pytest.importorskip("jinja2")
    pytest.importorskip("matplotlib")
    project.write_module(STABILITY_MODULE)
    result = project.run_pytest(*(f"--bv-report=bv.{kind}" for kind in ("html", "json", "md")))
    result.assert_outcomes(passed=2, failed=4)
    result.stdout.fnmatch_lines(
        [
            "E *LimitExceeded: instability * is over max_instability(0.5, quantile=0.5)",
            "E *instability *0.5  FAILED",
            "E *a row's prediction has a standard deviation of up to *, in nine rows of ten.",
            "E *LimitExceeded: churn 0.[45]* of slice True (19 rows) is over max_churn(0.3, per='slice')",
            "E *LimitExceeded: churn * is over max_churn(0.01)",
            "E *LimitExceeded: variance * is over max_variance(0.01)",
            "E *Fits on two training sets give *% of the rows different labels.",
        ]
    )
    tests = json.loads((project.path / "bv.json").read_bytes())["tests"]
    records = {test["test"].partition("::")[2]: test["results"][0] for test in tests}
    churn = records["test_overall_churn"]["stability"]["figures"]["churn"]
    assert churn["low"] < 0.19 / 2 < churn["high"]
    assert [len(series) for series in records["test_stable"]["stability"]["bands"]] == [20, 20]
    page = (project.path / "bv.html").read_text(encoding="utf-8")
    assert page.count('<polygon class="band"') == 3
    assert "churn in slice True (19 rows)" in page


def test_invalid_stability_markers_are_rejected(project):
    project.write_module("""
        @pytest.mark.max_churn(5)
        def test_per_cent(bv): bv(ridge, X, y)
        @pytest.mark.max_churn(0.1, relative=True)
        def test_relative(bv): bv(ridge, X, y)
        @pytest.mark.max_instability(1, quantile=90)
        def test_quantile(bv): bv(ridge, X, y)
        @pytest.mark.max_churn(0.1)
        def test_no_labels(bv): bv(ridge, X, y)
        @pytest.mark.max_instability(0.1)
        def test_no_probabilities(bv): bv(RidgeClassifier(), X, y > 140)
    """)
    result = project.run_pytest()
    result.assert_outcomes(errors=3, failed=2)
    for message in (
        "*the limit must be a fraction of the rows, such as 0.05 for 5%, got 5*",
        "*there is no keyword 'relative'*",
        "*quantile must be a number between 0 and 1*",
        "*BVError: Churn needs class labels*",
        "*BVError: Instability needs numbers or probabilities*",
    ):
        result.stdout.fnmatch_lines([message])


def test_rare_outlier_fits_prevent_passing_a_tight_limit(project):
    project.write_module("""
        # One fit in 50 moves nearly every row by 1, which gives a standard deviation of 0.14.
        def fit_with_outliers(X, y):
            is_outlier = X[0, 0] < 0.02
            return lambda X: np.where(X[:, 0] > 0.9, y.mean(), is_outlier)

        def sample(rng, n): return rng.uniform(size=(n, 1)), rng.normal(size=n)

        @pytest.mark.max_instability(0.05, quantile=0.5)
        @pytest.mark.parametrize("seed", range(6))
        def test_it(bv, seed): bv(fit_with_outliers, pytest_bv.Problem(sample, 10, 100), seed=seed, max_fits=40)
    """)
    exception_types = project.collect_failures()
    assert len(exception_types) == 6
    assert set(exception_types.values()) <= {"Unresolved", "LimitExceeded"}
