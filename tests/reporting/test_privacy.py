"""No cell, index label or row of the user's data appears in a log or a report."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from pytest_bv import BVError, decompose
from pytest_bv._analyses.result_access import build_record

from ..helpers import fit_mean_model

X = np.random.default_rng(0).normal(size=(100, 1))
y = X[:, 0] + np.random.default_rng(1).normal(size=100)

# The index labels are assembled at run time, so that source lines in tracebacks contain none.
MODULE_WITH_PRIVATE_INDEX = """
    import pandas as pd
    emails = [f"person{index}" + chr(64) + "example.org" for index in range(442)]
    frame = pd.DataFrame(X, index=emails)
    labels = pd.Series(y, index=emails)

    class FailsOnFewRows(Ridge):
        def fit(self, X, y):
            if len(X) < 300:
                raise ValueError(f"unknown: {X.index[0]}")
            return super().fit(X, y)

    @pytest.mark.max_variance(1)
    def test_over_limit(bv): bv(tree, frame, labels)
    def test_half_sample_error(bv): bv(FailsOnFewRows(), frame, labels, fits=22)
    def test_invalid_weights(bv): bv(ridge, frame, labels, weights=-labels)

    @pytest.fixture
    def bv_model(): return ridge
    @pytest.fixture
    def bv_data(): return frame, labels[:5]
    def test_invalid_data(bv_result): pass

    def test_model_error(bv): bv(FailsOnFewRows(), frame[:99], labels[:99])
"""


def test_fitted_curves_contain_only_binned_means():
    curves = build_record(decompose(KNeighborsRegressor(1), X, y, fits=10))["fan"]
    coordinates = np.concatenate([np.ravel(curve) for curve in (curves["labels"], *curves["fits"])])
    assert not np.isin(coordinates, X).any()
    assert not np.isin(curves["labels"], y).any()
    order = np.argsort(X[:, 0])
    expected = [values[order].reshape(20, 5).mean(axis=1) for values in (X[:, 0], y)]
    np.testing.assert_allclose(curves["labels"], expected)


def test_fitted_curves_are_omitted_with_too_few_rows_to_bin():
    assert build_record(decompose(Ridge(), X[:20], y[:20], fits=10))["fan"] is None


@pytest.mark.parametrize(
    ("labels", "loss", "message"),
    [
        (np.full(100, -7531.5), "poisson", "y must be non-negative"),
        (np.full(100, 7531.5), "zero_one", "needs class labels"),
        (np.array(["patient 7531"] * 100), "squared_error", "y must be real numbers"),
        (7531 + np.arange(100), None, "y has integer values"),
    ],
)
def test_error_on_invalid_labels_quotes_no_label(labels, loss, message):
    with pytest.raises(BVError, match=message) as exception_info:
        decompose(fit_mean_model, X, labels, loss=loss)
    assert "7531" not in str(exception_info.value)


def test_logs_and_reports_contain_no_index_label(project):
    pytest.importorskip("pandas")
    pytest.importorskip("matplotlib")
    project.write_module(MODULE_WITH_PRIVATE_INDEX)
    report_options = [f"--bv-report=out/r.{suffix}" for suffix in ("json", "md", "html")]
    result = project.run_pytest(
        *report_options, "--junitxml=out/r.xml", "-l", "--tb=long", "-k", "not model_error"
    )
    result.assert_outcomes(passed=1, failed=2, errors=1)
    assert "@example" not in result.stdout.str()
    for suffix in ("json", "md", "html", "xml"):
        report = (project.path / f"out/r.{suffix}").read_text(encoding="utf-8")
        assert "test_over_limit" in report
        assert "@example" not in report
    result.stdout.fnmatch_lines(["*BVError: y must have one entry*", ">*weights=-labels)"])
    result.stdout.no_fnmatch_line("*pytest_bv?_inputs*")


def test_report_gives_only_type_of_model_exception(project):
    pytest.importorskip("pandas")
    project.write_module(MODULE_WITH_PRIVATE_INDEX)
    result = project.run_pytest("--bv-report=r.md", "-k", "model_error")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *unknown: person*@example.org"])
    report = (project.path / "r.md").read_text(encoding="utf-8")
    assert "raised ValueError" in report
    assert "@example" not in report
